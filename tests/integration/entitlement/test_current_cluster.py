"""A cluster whose Driver Toolkit serves."""

import base64
import json

import pytest

from lab.api import manifest
from lab.legacy_workloads import entitlement_pem
from lab.standins.machine_config import files_on, reboots
from tests.integration.entitlement.role import NODE, PEM, run_role
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import wait_for_pools


@pytest.fixture(scope="module")
def cluster(openshift):
    openshift.start_standins("pods", "machine_config")
    openshift.add_node(NODE, "192.0.2.31")
    wait_for_pools(openshift)
    return openshift


def test_without_a_certificate_the_role_says_why_it_is_skipped(cluster):
    writes = cluster.writes()
    run = run_role(cluster, entitlement_certificate=None, entitlement_timeout="", entitlement_remove_old="")
    assert (run.returncode, run.changed, cluster.writes()) == (0, 0, writes), run.output
    assert " ".join(run.output.split()).count("The Driver Toolkit of OpenShift 4.21.3 builds the driver") == 1


def test_an_expired_certificate_and_a_pasted_key_are_refused(cluster):
    pem, writes = entitlement_pem(-1).decode(), cluster.writes()
    assert "expired on" in failure_of(run_module("_cluster_entitlement", {"content": pem}, cluster=cluster))
    pasted = run_module("_cluster_entitlement", {"certificate": pem}, cluster=cluster)
    assert "takes the path of a file" in failure_of(pasted)
    assert pem.splitlines()[-3] not in json.dumps(pasted)
    assert cluster.writes() == writes


def test_the_clusters_secret_reaches_only_the_gpu_node_and_can_be_removed(cluster):
    pem = entitlement_pem(10)
    at = pem.index(b"-----BEGIN EC")
    data = {
        name: base64.b64encode(part).decode()
        for name, part in (("entitlement.pem", pem[:at]), ("entitlement-key.pem", pem[at:]))
    }
    cluster.api.create(manifest("Secret", "etc-pki-entitlement", "openshift-config-managed", data=data))
    result = succeeds(run_module("_cluster_entitlement", {"from_cluster": True, "nodes": [NODE]}, cluster=cluster))
    assert (result["rebooted"], files_on(cluster.api, NODE)[PEM]) == ([NODE], pem)
    for warning in ("expires in 9 days", "no entitlement is needed", "NVIDIA no longer supports"):
        assert warning in json.dumps(result["warnings"])

    assert succeeds(run_module("_cluster_entitlement", {"state": "absent"}, cluster=cluster))["rebooted"] == [NODE]
    assert PEM not in files_on(cluster.api, NODE)
    assert {node: count for node, count in reboots(cluster.api).items() if count} == {NODE: 2}
    assert not succeeds(run_module("_cluster_entitlement", {"state": "absent"}, cluster=cluster))["changed"]
