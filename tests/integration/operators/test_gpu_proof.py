"""gpu_node_wait and gpu_smoke_test with the real scheduler and admission, against the stand-in operators."""

import json

import pytest

from lab.api import manifest
from lab.sandbox import wait_until
from tests.support.operators import offered, start_gpu_pod, wait, with_gpu_operator
from tests.support.running import run_module, run_playbook, succeeds
from tests.support.settling import kubelet_answers, wait_for_operands

PROOF = "gpufleet.openshift/smoke-test"


@pytest.fixture(scope="module")
def installed(openshift):
    """compute-0 has two cards, compute-1 has one, compute-2 has none."""
    return with_gpu_operator(openshift, {"compute-0": ["L40S", "L40S"], "compute-1": ["T4"]})


@pytest.fixture
def cluster(installed):
    """With no fault, taint, proof or pod that another test has left."""
    installed.set_faults()
    untouched = {"metadata": {"annotations": {PROOF: None}}, "spec": {"taints": None}}
    for name in ("compute-0", "compute-1"):
        installed.api.patch(manifest("Node", name), untouched)
    for pod in installed.api.list("Pod", "gpufleet") + installed.api.list("Pod", "default"):
        installed.api.delete(pod, gracePeriodSeconds=0)
    wait_until(lambda: (offered(installed, "compute-0"), offered(installed, "compute-1")) == ("2", "1"), "the GPUs")
    wait_until(lambda: kubelet_answers(installed, "compute-1"), "the serving certificate")
    wait_for_operands(installed)
    return installed


def smoke(cluster, *nodes, check=False, **options):
    return succeeds(run_module("gpu_smoke_test", {"nodes": nodes, **options}, cluster=cluster, check=check))


def proof(cluster, name):
    return json.loads(cluster.api.get("Node", name)["metadata"]["annotations"].get(PROOF, "null"))


def test_each_node_is_judged_on_its_own(cluster):
    nodes = wait(cluster, {"compute-0": 2, "compute-1": 2, "absent": 1})
    assert nodes["compute-0"]["ok"] and nodes["compute-0"]["allocatable"] == {"nvidia.com/gpu": 2}
    assert not nodes["compute-1"]["ok"] and "sees 1 GPUs, not 2" in nodes["compute-1"]["reason"]
    assert not nodes["absent"]["ok"] and "has not joined" in nodes["absent"]["reason"]


def run_role(cluster, role, **settings):
    """For compute-1 and compute-2, as if each should have one card. Returns what the one failed task said."""

    def host(number):
        node = {"name": f"compute-{number}", "ip": f"192.0.2.2{number}", "mac": f"52:54:00:aa:bb:0{number}"}
        return {f"gpu_node_{key}": v for key, v in {**node, "provider": "manual", "gpus": {"model": "T4"}}.items()}

    hosts = {f"compute-{number}.ocp4.example.com": host(number) for number in (1, 2)}
    play = {"hosts": "gpu_nodes", "gather_facts": False, "roles": [f"gpufleet.openshift.{role}"]}
    run = run_playbook([play], {"gpu_nodes": {"hosts": hosts, "vars": settings}}, cluster=cluster)
    [said] = run.failed_tasks.values()
    assert run.returncode and "fatal: [compute-2" in said and "fatal: [compute-1" not in said, run.output
    return said


def test_told_that_labels_are_managed_elsewhere_the_nfd_role_only_verifies_them(cluster):
    writes, unwanted = len(cluster.writes()), {"operand": {"imagePullPolicy": "Never"}}
    said = run_role(cluster, "nfd", nfd_verify_only="true", nfd_spec=unwanted, nfd_label_timeout="1")
    assert "no NVIDIA card" in said and len(cluster.writes()) == writes


def test_a_ready_policy_does_not_keep_a_node_without_a_working_gpu_from_failing_the_run(cluster):
    wait_until(lambda: cluster.api.list("ClusterPolicy")[0]["status"]["state"] == "ready", "the policy")
    said = run_role(cluster, "nvidia_operator", nvidia_operator_gpu_timeout=1)
    assert "is ready" in said and "no NVIDIA PCI label" in said


def test_a_card_that_the_plugin_withholds_is_missed(cluster):
    cluster.set_faults("unhealthy-card")
    wait_until(lambda: (offered(cluster, "compute-0"), offered(cluster, "compute-1")) == ("1", "0"), "the fault")
    for expected in (2, None):
        assert (
            "1 of its 2 nvidia.com/gpu" in wait(cluster, {"compute-0": expected}, wait_timeout=1)["compute-0"]["reason"]
        )


def test_a_crashing_driver_ends_the_wait_with_its_log(cluster):
    cluster.set_faults("driver-unsigned")
    wait_until(lambda: offered(cluster, "compute-0") == offered(cluster, "compute-1") == "0", "the fault")
    reason = wait(cluster, {"compute-0": 2})["compute-0"]["reason"]
    assert "Key was rejected by service" in reason and "Gave up" not in reason and "Secure Boot" in reason


def test_cuda_passes_in_a_restricted_namespace_and_leaves_only_its_record(cluster):
    wait(cluster, {"compute-0": 2, "compute-1": 1})
    writes = len(cluster.writes())
    assert smoke(cluster, "compute-0", check=True)["recorded"] and len(cluster.writes()) == writes
    result = smoke(cluster, "compute-0", "compute-1", "compute-2")
    assert [(node["ok"], "Test PASSED" in node["log"]) for node in result["nodes"]] == [(True, True)] * 2 + [
        (False, False)
    ]
    labels = cluster.api.get("Namespace", "gpufleet")["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    assert cluster.api.list("Pod", "gpufleet") == [] and not result["changed"]
    assert proof(cluster, "compute-0")["proved"]["cards"] == 2

    again = smoke(cluster, "compute-0")
    assert not again["recorded"] and "Test PASSED" in again["nodes"][0]["log"]
    writes = len(cluster.writes())
    assert smoke(cluster, "compute-0", reuse_proof=True)["nodes"][0]["ok"] and len(cluster.writes()) == writes


def test_a_record_for_another_driver_is_no_proof(cluster):
    smoke(cluster, "compute-1")
    record = proof(cluster, "compute-1")
    record["proved"]["driver"] = "570.0"
    cluster.api.patch(manifest("Node", "compute-1"), {"metadata": {"annotations": {PROOF: json.dumps(record)}}})
    result = smoke(cluster, "compute-1", reuse_proof=True)
    assert result["recorded"] and "Test PASSED" in result["nodes"][0]["log"]


def test_a_record_without_a_kernel_stays_valid_and_gets_one_with_no_change(cluster):
    smoke(cluster, "compute-1")
    stored = {key: value for key, value in proof(cluster, "compute-1").items() if key != "kernel"}
    cluster.api.patch(manifest("Node", "compute-1"), {"metadata": {"annotations": {PROOF: json.dumps(stored)}}})
    reused = smoke(cluster, "compute-1", reuse_proof=True)
    assert "passed earlier" in reused["nodes"][0]["reason"] and proof(cluster, "compute-1") == stored
    assert smoke(cluster, "compute-1", check=True)["recorded"] == smoke(cluster, "compute-1")["recorded"] == []
    assert proof(cluster, "compute-1")["kernel"] == cluster.release.kernel


def test_a_record_for_another_kernel_is_no_proof(cluster):
    smoke(cluster, "compute-1")
    stored = proof(cluster, "compute-1") | {"kernel": "5.14.0-427"}
    cluster.api.patch(manifest("Node", "compute-1"), {"metadata": {"annotations": {PROOF: json.dumps(stored)}}})
    [node] = smoke(cluster, "compute-1", reuse_proof=True, check=True)["nodes"]
    assert node["result"] == "planned" and "only on 5.14.0-427" in node["unproved"]
    result = smoke(cluster, "compute-1", reuse_proof=True)
    assert result["recorded"] and not result["nodes"][0]["unproved"]


def test_a_failure_keeps_its_pod_and_takes_the_record_back(cluster):
    smoke(cluster, "compute-0")
    cluster.set_faults("cuda-fails")
    [node] = smoke(cluster, "compute-0")["nodes"]
    [kept] = cluster.api.list("Pod", "gpufleet")
    assert not node["ok"] and "system not yet initialized" in node["reason"]
    assert kept["metadata"]["name"] in node["reason"] and proof(cluster, "compute-0") is None
    [found, *_] = succeeds(run_module("gpu_diagnosis_info", {"nodes": ["compute-0"]}, cluster=cluster))["findings"]
    assert found["object"].endswith(kept["metadata"]["name"]) and "not yet initialized" in found["evidence"]
    cluster.set_faults()
    assert smoke(cluster, "compute-0")["nodes"][0]["ok"] and cluster.api.list("Pod", "gpufleet") == []


def test_an_image_that_cannot_be_pulled_fails_at_once_and_frees_the_gpu(cluster):
    [node] = smoke(cluster, "compute-1", image="missing.example.com/vectoradd")["nodes"]
    assert not node["ok"] and "ImagePullBackOff" in node["reason"] and "Gave up" not in node["reason"]
    wait_until(lambda: not cluster.api.list("Pod", "gpufleet"), "the pod to go")


def test_a_log_that_cannot_be_read_is_no_pass(cluster):
    cluster.set_faults("no-serving-certificate")
    wait_until(lambda: not kubelet_answers(cluster, "compute-1"), "the fault")
    [node] = smoke(cluster, "compute-1")["nodes"]
    assert not node["ok"] and "serving certificate" in node["reason"]


def test_a_tainted_node_is_tested_and_a_full_one_is_busy(cluster):
    taint = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
    cluster.api.patch(manifest("Node", "compute-0"), {"spec": {"taints": [taint]}})
    start_gpu_pod(cluster, "tenant", "compute-1")
    nodes = smoke(cluster, "compute-0", "compute-1")["nodes"]
    assert [(node["ok"], node["result"]) for node in nodes] == [(True, "passed"), (True, "busy")]
