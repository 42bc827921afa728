"""NVIDIA nodes that join while no playbook runs, on a cluster that 0.1.0 has labelled."""

import pytest

from lab.api import manifest
from lab.catalog import GPU_OPERATOR
from lab.sandbox import wait_until
from lab.standins.nvidia_drivers import REVISION
from tests.support.operators import (
    NAMESPACE,
    install,
    join_later,
    labels_on,
    offered,
    plan_and_run,
    wait_for_gpus,
    with_gpu_operator,
)
from tests.support.running import run_module, succeeds
from tests.support.story import step

H100, T4 = "compute-0", "compute-1"
CLASS, PLUGIN = "gpufleet.openshift/driver-class", "nvidia.com/device-plugin.config"
CLASSES = [{"name": "h100", "models": ["H100"], "version": "580.95.05"}]
OURS = {"labels": {"app.kubernetes.io/managed-by": "gpufleet.openshift"}}
TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
IMAGE = {"driverType": "gpu", "repository": "nvcr.io/nvidia", "image": "driver"}
MIG, SLICED = {"mode": "mig", "profile": "3g.40gb"}, {"mode": "time-slicing", "replicas": 4}


@pytest.fixture(scope="module")
def cluster(openshift):
    """With the NVIDIADrivers and the labels as 0.1.0 stored them."""
    api = openshift.api
    cards = {H100: ["H100-80GB-HBM3"], T4: ["T4"]}
    with_gpu_operator(openshift, cards, spec={"driver": {"useNvidiaDriverCRD": True}})
    for node, name, version in ((H100, "h100", "580.95.05"), (T4, "default", "580.126.20")):
        spec = {**IMAGE, "version": version, "nodeSelector": {CLASS: name}}
        api.create(manifest("NVIDIADriver", f"gpufleet-{name}", "", OURS, spec=spec))
        api.patch(manifest("Node", node), {"metadata": {"labels": {CLASS: name}}})
    wait_for_gpus(openshift, {H100: 1, T4: 1})
    return openshift


def driver_pods(cluster):
    pods = (pod for pod in cluster.api.list("Pod", NAMESPACE) if REVISION in pod["metadata"].get("annotations", {}))
    return {pod["spec"].get("nodeName"): pod["metadata"]["uid"] for pod in pods}


def share(cluster, settings, **options):
    nodes = [{"name": name, **own} for name, own in settings.items()]
    result = plan_and_run(cluster, "_nvidia_sharing", {"nodes": nodes, "wait_timeout": 90, **options})
    assert all(node["ok"] for node in result["nodes"]), result["nodes"]
    return result


def until_offered(cluster, counts):
    wait_until(lambda: {name: offered(cluster, name) for name in counts} == counts, f"the GPUs {counts}", 120)


def taints(cluster, name):
    return cluster.api.get("Node", name)["spec"].get("taints", [])


@step
def test_later_nodes_get_their_kinds_driver_and_sharing_and_no_driver_restarts_for_that(cluster):
    before, arguments = driver_pods(cluster), {"driver_classes": CLASSES}
    assert not plan_and_run(cluster, "_nvidia_config", {**arguments, "left_out_nodes": [H100, T4]})["changed"]
    result = plan_and_run(cluster, "_nvidia_config", arguments)
    assert (result["written"], result["restarts"]) == (["NodeFeatureRule openshift-nfd/gpufleet-driver-classes"], [])
    share(cluster, {H100: MIG, T4: SLICED})
    later = {"h100": ["H100-80GB-HBM3"], "t4": ["T4", "T4"], "l4": ["L4"]}
    assert [join_later(cluster, name, *cards)[CLASS] for name, cards in later.items()] == ["h100", *["default"] * 2]
    until_offered(cluster, {"h100": "2", "t4": "8", "l4": "1"})
    assert before.items() < driver_pods(cluster).items()
    assert not plan_and_run(cluster, "_nvidia_config", arguments)["changed"]
    assert not share(cluster, {H100: MIG, T4: SLICED})["changed"]


@step
def test_a_later_node_keeps_its_sharing_when_its_kinds_changes_and_can_get_its_own(cluster):
    share(cluster, {T4: {"mode": "mps", "replicas": 2}})
    assert join_later(cluster, "t4-mps", "T4")[PLUGIN] == "mps-2"
    assert labels_on(cluster, "t4")[PLUGIN] == "time-slicing-4"
    result = share(cluster, {T4: {"mode": "mps", "replicas": 2}, "t4": {"mode": "none"}, "h100": {"mode": "none"}})
    assert str(result["warnings"]).count("share it in different ways") == 2
    assert PLUGIN not in join_later(cluster, "t4-whole", "T4")
    until_offered(cluster, {"t4": "2", "t4-mps": "2", "t4-whole": "1", "h100": "1", H100: "2"})


@pytest.mark.deep
@step
def test_a_later_node_gets_the_taint_until_the_guard_is_off(cluster):
    tenancy = {"mode": "enforce"}
    assert not plan_and_run(cluster, "_nfd_config", {"tenancy": tenancy, "left_out_nodes": [T4]})["changed"]
    assert plan_and_run(cluster, "_nfd_config", {"tenancy": tenancy})["changed"]
    guard = {"state": "present", "wait_timeout": 90}
    plan_and_run(cluster, "_gpu_tenancy_guard", guard)
    join_later(cluster, "tainted", "L4")
    join_later(cluster, "plain")
    assert (taints(cluster, "tainted"), taints(cluster, "plain")) == ([TAINT], [])
    until_offered(cluster, {"tainted": "1"})
    assert not succeeds(run_module("_gpu_tenancy_guard", guard, cluster=cluster))["changed"]
    result = plan_and_run(cluster, "_gpu_tenancy_guard", {**guard, "taint": False})
    assert "take the taint off Node tainted" in result["written"]
    assert not cluster.api.get("NodeFeatureRule", "gpufleet-taints", "openshift-nfd")
    wait_until(
        lambda: not any(TAINT in node["spec"].get("taints", []) for node in cluster.api.list("Node")), "no taint"
    )


@pytest.mark.deep
@step
def test_a_node_that_a_run_adds_does_not_start_with_its_kinds_settings(cluster):
    joining = {"nodes": [{"name": "added"}], "wait": False, "skip_node_rules": True}
    assert plan_and_run(cluster, "node_csr", joining)["written"]
    assert CLASS not in join_later(cluster, "added", "L40S")
    classes = [*CLASSES, {"name": "l40s", "models": ["L40S"], "version": "580.95.05"}]
    examples = install(cluster, GPU_OPERATOR, NAMESPACE)["examples"]
    assert plan_and_run(cluster, "_nvidia_config", {"driver_classes": classes, "examples": examples})["restarts"] == []
    until_offered(cluster, {"added": "1"})
    cluster.api.delete(manifest("Node", "added"))
    assert join_later(cluster, "added", "L40S")[CLASS] == "l40s"
