"""nvidia_config and nvidia_sharing on the real API server, against the stand-in operator."""

import pytest

from lab.api import manifest
from lab.catalog import GPU_OPERATOR
from lab.sandbox import wait_until
from tests.support.operators import NAMESPACE, install, offered, plan_and_run, start_gpu_pod, wait, with_gpu_operator
from tests.support.running import failure_of, run_module, succeeds
from tests.support.settling import wait_for_operands
from tests.support.story import step

H100, T4, V100 = "compute-0", "compute-1", "compute-2"
ARGO = "argocd.argoproj.io/tracking-id"


@pytest.fixture(scope="module")
def cluster(openshift):
    with_gpu_operator(openshift, {H100: ["H100-80GB-HBM3"] * 2, T4: ["T4"], V100: ["V100-PCIE-32GB"]})
    return openshift


def policy(cluster):
    [only] = cluster.api.list("ClusterPolicy")
    return only


def configure(cluster, **arguments):
    return run_module("_nvidia_config", arguments, cluster=cluster)


def share(cluster, *nodes, check=False, **options):
    result = succeeds(run_module("_nvidia_sharing", {"nodes": nodes, **options}, cluster=cluster, check=check))
    return result | {"by_name": {node["name"]: node for node in result["nodes"]}}


@step
def test_settings_merge_by_key_and_an_unknown_one_is_an_error(cluster):
    before = policy(cluster)["spec"]
    first = {"toolkit": {"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]}}
    assert succeeds(configure(cluster, spec=first))["changed"]
    assert not succeeds(configure(cluster, spec=first))["changed"]
    succeeds(configure(cluster, spec={"toolkit": {"env": [{"name": "B", "value": "2"}]}}))
    after = policy(cluster)["spec"]
    guard = before["toolkit"].pop("env")
    assert after["toolkit"].pop("env") == [*guard, {"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    assert after == before
    assert "spec.tolkit (did you mean toolkit?)" in failure_of(configure(cluster, spec={"tolkit": {}}))
    wait_until(lambda: "'name': 'B', 'value': '2'" in str(cluster.api.list("DaemonSet", NAMESPACE)), "the new toolkit")
    wait_for_operands(cluster)


@step
def test_a_policy_of_argos_gets_a_patch_and_no_write(cluster):
    cluster.api.patch(policy(cluster), {"metadata": {"annotations": {ARGO: "gpu"}}})
    writes = len(cluster.writes())
    owned = configure(cluster, spec={"mig": {"strategy": "mixed"}})
    sliced = run_module("_nvidia_sharing", {"nodes": [{"name": T4, "mode": "mps", "replicas": 2}]}, cluster=cluster)
    cluster.api.patch(policy(cluster), {"metadata": {"annotations": {ARGO: None}}})
    assert "Argo CD owns" in failure_of(owned)
    assert list(owned["patches"].values()) == [{"spec": {"mig": {"strategy": "mixed"}}}]
    assert "gpufleet-sharing" in failure_of(sliced) and len(cluster.writes()) == writes


@step
def test_a_driver_that_would_do_harm_is_refused(cluster):
    writes = len(cluster.writes())
    for arguments, cause in [
        ({"driver": {"version": "595.91.07"}, "restart_drivers": True}, "ignores the V100"),
        ({"driver": {"version": "580.95.05"}}, f"restarts the driver on {H100}, {T4}, {V100}"),
        ({"spec": {"driver": {"version": "580.95.05"}}}, "repository, image and version together"),
        ({"operator_version": "26.7.0", "nodes": [{"name": "new", "model": "p100"}]}, "new: the default driver"),
    ]:
        assert cause in failure_of(configure(cluster, **arguments)) and len(cluster.writes()) == writes


@step
def test_each_node_is_shared_its_own_way_and_a_bad_wish_fails_only_that_node(cluster):
    nodes = (
        {"name": H100, "mode": "MIG", "profile": "all-3g.40gb"},
        {"name": T4, "mode": "Time Slicing", "replicas": "4"},
        {"name": V100, "mode": "mig", "profile": "1g.10gb"},
    )
    writes = len(cluster.writes())
    assert share(cluster, *nodes, check=True)["changed"] and len(cluster.writes()) == writes
    result = share(cluster, *nodes)
    assert [node["ok"] for node in result["nodes"]] == [True, True, False]
    assert "has no MIG" in result["by_name"][V100]["reason"]
    assert [offered(cluster, name) for name in (H100, T4, V100)] == ["4", "4", "1"]
    assert not share(cluster, *nodes)["changed"]
    assert all(node["ok"] for node in wait(cluster, {H100: 2, T4: 1}).values())


@step
def test_a_stale_success_is_not_taken_for_the_new_layout(cluster):
    share(cluster, {"name": H100, "mode": "mig", "profile": "7g.80gb"})
    # The same count, so only the labels can tell.
    assert share(cluster, {"name": H100, "mode": "mig", "profile": "4g.40gb"})["nodes"][0]["ok"]
    assert cluster.api.get("Node", H100)["metadata"]["labels"]["nvidia.com/gpu.product"].endswith("-MIG-4g.40gb")


@step
def test_a_mig_change_evicts_the_gpu_pods_with_consent_for_that_node(cluster):
    start_gpu_pod(cluster, "notebook", H100)
    arguments = {"nodes": [{"name": H100, "mode": "mig", "profile": "1g.10gb+me"}], "disrupt_workloads": [H100]}
    [node] = share(cluster, *arguments["nodes"], disrupt_workloads=True, force_eviction=[T4])["nodes"]
    assert not node["ok"] and "default/notebook on compute-0 has no controller" in node["reason"]
    result = plan_and_run(cluster, "_nvidia_sharing", {**arguments, "force_eviction": [H100]})
    assert result["nodes"][0]["ok"] and result["gpu_pods"] == ["default/notebook"]
    assert not cluster.api.list("Pod", "default") and not cluster.api.get("Node", H100)["spec"].get("unschedulable")


@step
def test_a_change_that_fails_is_undone(cluster):
    cluster.set_faults("mig-needs-reset", "mps-fails")
    [mig] = share(cluster, {"name": H100, "mode": "none"})["nodes"]
    [mps] = share(cluster, {"name": T4, "mode": "mps", "replicas": 3}, wait_timeout=2)["nodes"]
    cluster.set_faults()
    assert not mig["ok"] and not mps["ok"] and "is undone" in mps["reason"]
    assert "could not apply all-disabled" in mig["reason"] and "is undone" in mig["reason"]
    assert [offered(cluster, name) for name in (H100, T4)] == ["2", "4"]


@step
def test_a_layout_that_has_failed_is_tried_again(cluster):
    pod = start_gpu_pod(cluster, "in-the-way", H100)
    cluster.api.patch(cluster.api.get("Node", H100), {"metadata": {"labels": {"nvidia.com/mig.config": "all-2g.20gb"}}})
    wait_until(lambda: "failed" in cluster.api.get("Node", H100)["metadata"]["labels"].values(), "the failure")
    cluster.api.delete(pod, gracePeriodSeconds=0)
    wait_until(lambda: offered(cluster, H100) == "0", "the loss")
    seen = wait(cluster, {H100: 2}, wait_timeout=20)[H100]
    assert not seen["ok"] and seen["reason"].startswith("The MIG manager could not apply all-2g.20gb")
    assert wait(cluster, {H100: 2}, sharing_follows=[H100])[H100]["ok"]
    result = plan_and_run(cluster, "_nvidia_sharing", {"nodes": [{"name": H100, "mode": "mig", "profile": "2g.20gb"}]})
    assert result["written"] == [f"Node {H100}", "NodeFeatureRule openshift-nfd/gpufleet-sharing"]
    assert offered(cluster, H100) == "6"


@step
def test_running_gpu_pods_need_consent(cluster):
    pod, wish = start_gpu_pod(cluster, "training", T4), {"name": T4, "mode": "mps", "replicas": 2}
    [node] = share(cluster, wish)["nodes"]
    assert not node["ok"] and "default/training" in node["reason"] and offered(cluster, T4) == "4"
    result = plan_and_run(cluster, "_nvidia_sharing", {"nodes": [wish], "disrupt_workloads": True})
    assert result["nodes"][0]["ok"] and offered(cluster, T4) == "2" and result["gpu_pods"] == []
    cluster.api.delete(pod)
    wait_until(lambda: not cluster.api.list("Pod", "default"), "the pod to go")


@step
def test_the_smoke_test_uses_a_mig_instance_and_sharing_can_be_undone(cluster):
    balanced = {"name": H100, "mode": "mig", "profile": "balanced"}
    assert "mig.strategy mixed" in share(cluster, balanced)["nodes"][0]["reason"]
    succeeds(configure(cluster, spec={"mig": {"strategy": "mixed"}}))
    assert share(cluster, balanced)["nodes"][0]["allocatable"] == {
        "nvidia.com/mig-1g.10gb": 4,
        "nvidia.com/mig-2g.20gb": 2,
        "nvidia.com/mig-3g.40gb": 2,
    }
    [test] = succeeds(run_module("gpu_smoke_test", {"nodes": [H100]}, cluster=cluster))["nodes"]
    assert "Test PASSED" in test["log"]
    share(cluster, {"name": H100, "mode": "none"}, {"name": T4, "mode": "none"})
    assert [offered(cluster, name) for name in (H100, T4)] == ["2", "1"]


@step
def test_each_hardware_class_gets_its_own_driver(cluster):
    arguments = {
        "examples": install(cluster, GPU_OPERATOR, NAMESPACE)["examples"],
        "driver": {"version": "595.91.07", "kernel_module_type": "Open"},
        "driver_classes": [{"name": "volta", "models": ["v100"], "version": "580.95.05"}],
    }
    assert "Consent with restart_drivers" in failure_of(configure(cluster, **arguments))
    succeeds(configure(cluster, **arguments, restart_drivers=True))

    def drivers():
        labels = [cluster.api.get("Node", name)["metadata"]["labels"] for name in (H100, T4, V100)]
        return [each["nvidia.com/cuda.driver-version.full"] for each in labels]

    wait_until(lambda: drivers() == ["595.91.07", "595.91.07", "580.95.05"], "the new drivers", 120)
    wait_for_operands(cluster)
    assert not succeeds(configure(cluster, **arguments))["changed"]
    # One node changes its class, and the cordon for that must not hold up another's turn.
    arguments["driver_classes"][0]["models"].append("t4")
    arguments["driver"]["version"] = "580.126.20"
    succeeds(configure(cluster, **arguments, restart_drivers=True, wait_timeout=120))
    assert drivers() == ["580.126.20", "580.95.05", "580.95.05"]
    cluster.api.create(manifest("NVIDIADriver", "theirs", spec={}))
    assert "selectors may not overlap" in failure_of(configure(cluster, **arguments))
