"""Each rule against the lab fault that should trigger it, on a cluster that is otherwise healthy."""

import base64
import signal
import tarfile
from urllib.parse import quote

import pytest

from lab import field_faults
from lab.field_faults import FAULTS, GPU_NODE
from lab.tampering import Tampering
from plugins.module_utils.insight.diagnosis.diagnose import RULES, run_rules
from plugins.module_utils.insight.diagnosis.snapshot import Snapshot
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection
from tests.support.access import token_with
from tests.support.diagnosis_cases import CASES as STORED_CASES
from tests.support.field_failures import BY_DIAGNOSIS, BY_PLAN, OTHER_FAULTS
from tests.support.operators import wait, with_gpu_operator
from tests.support.running import failure_of, run_module, succeeds

CASES = [case for cases in (*BY_DIAGNOSIS.values(), OTHER_FAULTS) for case in cases]


@pytest.fixture(scope="module")
def cluster(openshift):
    with_gpu_operator(openshift, {GPU_NODE: ["A30"] * 2}, approval="Manual")
    assert succeeds(run_module("gpu_diagnosis_info", {}, cluster=openshift))["findings"] == []
    openshift.start_standins("machines", "package_server")
    openshift.sandbox.stop("kube-controller-manager", "kube-scheduler", how=signal.SIGKILL)
    return openshift


def diagnose(cluster, node):
    return run_rules(Snapshot(Cluster(Connection({"kubeconfig": str(cluster.kubeconfig)})), [node]))


def test_every_rule_has_a_fault_and_thirty_field_failures_are_caught():
    shown = {rule for _fault, rule, _words in CASES} | {case.rule for case in STORED_CASES.values()}
    assert shown == {rule.id for rule in RULES}
    assert {fault for fault, _rule, _words in CASES} == FAULTS.keys()
    assert len(BY_DIAGNOSIS.keys() | BY_PLAN.keys()) >= 30


@pytest.mark.parametrize(("fault", "rule", "words"), CASES)
def test_the_fault_is_found_with_its_cause_and_goes_with_it(cluster, fault, rule, words):
    node, plant = FAULTS[fault]
    with Tampering(cluster) as lab:
        plant(lab)
        findings = diagnose(cluster, node)["findings"]
    own = [finding for finding in findings if finding["id"] == rule]
    assert own and words in f"{own[0]['object']} {own[0]['evidence']}" and own[0]["remedy"], findings
    # These two faults break an earlier link as well.
    assert findings[0] == own[0] or fault in ("AMD build", "expired entitlement"), findings
    assert diagnose(cluster, GPU_NODE)["findings"] == []


@pytest.mark.deep
def test_a_wait_ends_with_a_cause_that_cannot_heal(cluster):
    with Tampering(cluster) as lab:
        FAULTS["OKD"][1](lab)
        node = wait(cluster, {GPU_NODE: 2})[GPU_NODE]
    assert not node["ok"] and node["cause"]["id"] == "no-driver-image-for-okd"
    assert node["reason"].startswith("Waiting cannot help") and "Build your own" in node["reason"]


def test_what_may_not_be_read_is_unknown(cluster):
    groups = ["", "operators.coreos.com", "nvidia.com"]
    token = token_with(cluster, [{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}])
    access = {"host": cluster.url, "api_key": token, "ca_cert": cluster.authority.certificate}
    found = succeeds(run_module("gpu_diagnosis_info", access))
    assert {finding["id"] for finding in found["findings"]} == {"unknown"} and not found["nodes"][0]["ok"]


def test_the_bundle_holds_the_evidence_and_no_secret(cluster, tmp_path):
    secrets = ["s3cr3t/in+env", "proxy-pa55word", "sha256~" + "t0ken" * 8, "MIIEvQIBADANBgkq", "innocent-value"]
    log = (
        f"Key was rejected by service via http://me:{secrets[1]}@proxy:3128 {quote(secrets[0], safe='')}\n"
        f"{secrets[2]}\n"
        f"{base64.b64encode(secrets[0].encode()).decode()}\n"
        f"-----BEGIN PRIVATE KEY-----\n{secrets[3]}\n-----END PRIVATE KEY-----"
    )
    env = [{"name": "NGC_API_KEY", "value": secrets[0]}, {"name": "LICENCE", "value": secrets[4]}]
    with Tampering(cluster) as lab:
        field_faults.operand(log)(lab)
        lab.patch(lab.one("ClusterPolicy"), spec={"driver": {"env": env}})
        result = succeeds(run_module("_gpu_support_bundle", {"dest": tmp_path / "b.tar.gz"}, cluster=cluster))
    with tarfile.open(result["path"]) as tar:
        text = "".join(tar.extractfile(member).read().decode() for member in tar) + str(result)
        assert "gpufleet-bundle/logs/nvidia-gpu-operator/nvidia-driver-daemonset-sick/main.log" in tar.getnames()
    stored = succeeds(run_module("gpu_diagnosis_info", {"source": result["path"]}))
    assert (stored["findings"], stored["nodes"]) == (result["findings"], result["nodes"])
    assert "module-unsigned" in text and "NGC_API_KEY" in text and (tmp_path / "b.tar.gz").stat().st_mode & 0o077 == 0
    forms = [form for s in secrets for form in (s, quote(s, safe=""), base64.b64encode(s.encode()).decode()[:12])]
    assert [form for form in forms if form in text] == []

    (tmp_path / "notes").write_text("mine")
    assert "not replaced" in failure_of(
        run_module("_gpu_support_bundle", {"dest": tmp_path / "notes"}, cluster=cluster)
    )
