"""A cluster module gives the same in the task's own process as when it is sent to a Python of its own."""

import sys

import pytest

from tests.support.access import token_with
from tests.support.running import run_playbook


@pytest.mark.parametrize("elsewhere", [False, True])
def test_environment_defaults_errors_secrets_and_text(openshift, elsewhere, tmp_path):
    token = token_with(openshift, [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    openshift.api.patch(
        openshift.api.get("Node", "compute-0"),
        {
            "metadata": {
                "annotations": {
                    "machineconfiguration.openshift.io/state": "Working",
                    "machineconfiguration.openshift.io/reason": "failed to drain {{ 6 * 7 }}",
                }
            }
        },
    )
    (python := tmp_path / "python").write_text(f'#!/bin/sh\ntouch {tmp_path}/started\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    proxy = {"spec": {"operand": {"workerEnvs": [{"name": "PROXY_TOKEN", "value": "pr0xy-w0rd"}]}}}
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "vars": {"ansible_python_interpreter": str(python)} if elsewhere else {},
        "environment": {"K8S_AUTH_HOST": openshift.url, "K8S_AUTH_SSL_CA_CERT": str(openshift.authority.certificate)},
        "module_defaults": {"group/gpufleet.openshift.cluster": {"api_key": token, "validate_certs": ""}},
        "tasks": [
            {"gpufleet.openshift._cluster_check": {}},
            {"gpufleet.openshift.gpu_diagnosis_info": {"nodes": "compute-0"}, "register": "found"},
            {"ansible.builtin.assert": {"that": "'6 * 7' in found.findings | string"}},
            {"name": "secret", "gpufleet.openshift.gpu_tenancy_info": {"wanted_count": token}, "ignore_errors": True},
            {"gpufleet.openshift._nfd_config": proxy, "check_mode": True, "ignore_errors": True},
            {"name": "typo", "gpufleet.openshift.gpu_cluster_info": {"lable_selector": "a"}},
        ],
    }
    run = run_playbook([play], {}, "-vvv")
    assert list(run.failed_tasks) == ["typo"] and "lable_selector" in run.failed_tasks["typo"], run.output
    assert (tmp_path / "started").exists() == elsewhere and token[-40:] not in "".join(run.output.split())
    assert "pr0xy-w0rd" not in run.output
