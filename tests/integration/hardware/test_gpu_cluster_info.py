import json

import pytest

from lab.api import manifest
from lab.sandbox import wait_until
from plugins.module_utils.fleet.cluster_gpus import FEW_NODES
from tests.support.running import failure_of, run_module, succeeds

GPU = "nvidia.com/gpu"
NFD = "feature.node.kubernetes.io/"


def add_node(cluster, name, labels, allocatable=None):
    node = cluster.api.patch(cluster.add_node(name, "192.0.2.50"), {"metadata": {"labels": labels}})
    cluster.api.set_status(node, {"capacity": allocatable or {}, "allocatable": allocatable or {}})


def gfd(product, count, memory, **more):
    labels = {"gpu.product": product, "gpu.count": count, "gpu.memory": memory, **more}
    return {f"{NFD}pci-10de.present": "true"} | {f"nvidia.com/{name}": str(value) for name, value in labels.items()}


def container(name, gpus, **more):
    return {"name": name, "image": "example.com/work", "resources": {"limits": {GPU: gpus}}, **more}


def add_pod(cluster, name, *containers, **spec):
    return cluster.api.create(manifest("Pod", name, "default", spec={"containers": containers, **spec}))


@pytest.fixture(scope="module")
def fleet(openshift):
    add_node(openshift, "h100", gfd("NVIDIA-H100-80GB-HBM3", 8, 81559) | {"rack": "a"}, {GPU: "8"})
    add_node(openshift, "shared", gfd("Tesla-T4-SHARED", 2, 15360, **{"gpu.replicas": 500}), {GPU: "1k"})
    add_node(openshift, "typo", gfd("NVIDIA-L4", "two", 23034), {GPU: "2", "nvidia.com/hostdev": "4"})
    add_node(openshift, "no-driver", {f"{NFD}pci-0302_10de.present": "true", "rack": "b"})
    amd = {"amd.com/gpu.device-id": "74a1", "beta.amd.com/gpu.device-id.74a1": "8", "amd.com/gpu.vram": "192G"}
    add_node(openshift, "mi300x", amd | {f"{NFD}pci-1200_1002.present": "true"}, {"amd.com/gpu": "8"})
    return openshift


def info(cluster, **arguments):
    return succeeds(run_module("gpu_cluster_info", arguments, cluster=cluster, check=True))


def by_name(result):
    return {node["name"]: node for node in result["nodes"]}


def test_gpu_nodes_are_listed_and_the_best_is_by_cards_then_memory(fleet):
    result = info(fleet, systems={"nvidia l4": "site_l4", "h100": "dgx"})
    nodes = by_name(result)
    assert {name: (node["physical_count"], node["system"]) for name, node in nodes.items()} == {
        "h100": (8, "dgx"),
        "mi300x": (8, "mi300x"),
        "no-driver": (None, None),
        "shared": (2, "t4"),
        "typo": (None, "site_l4"),
    }
    assert result["best"] == nodes["mi300x"]
    assert (nodes["shared"]["allocatable"], nodes["typo"]["allocatable"]) == ({GPU: 1000}, {GPU: 2})
    assert [name for name, node in nodes.items() if node["warnings"]] == ["typo"]
    assert "Node typo: the label nvidia.com/gpu.count is 'two'" in json.dumps(result["warnings"])


def test_the_selector_narrows_the_list(fleet):
    assert list(by_name(info(fleet, label_selector="rack in (b, c)"))) == ["no-driver"]
    assert info(fleet, label_selector="rack=z")["best"] is None
    assert "400" in failure_of(run_module("gpu_cluster_info", {"label_selector": "rack in b"}, cluster=fleet))


def test_free_is_exactly_what_the_real_scheduler_still_places(fleet):
    on_node = {"nodeName": "h100"}
    sidecar = container("sidecar", 1, restartPolicy="Always")
    add_pod(fleet, "staged", container("main", 1), initContainers=[sidecar, container("init", 2)], **on_node)
    add_pod(fleet, "plain", container("a", 1), container("b", 1), **on_node)
    fleet.api.set_status(add_pod(fleet, "done", container("main", 4), **on_node), {"phase": "Succeeded"})
    node = by_name(info(fleet))["h100"]
    assert (node["requested"], node["free"]) == ({GPU: 5}, {GPU: 3})

    def scheduled(name):
        conditions = fleet.api.get("Pod", name, "default")["status"].get("conditions")
        return conditions and conditions[0]["status"]

    for name, gpus, verdict in (("too-large", 4, "False"), ("fitting", 3, "True")):
        add_pod(fleet, name, container("main", gpus), nodeSelector={"rack": "a"})
        assert wait_until(lambda name=name: scheduled(name), "the scheduler") == verdict

    # With many GPU nodes the pods are read in one list.
    for number in range(FEW_NODES):
        add_node(fleet, f"more-{number}", gfd("NVIDIA-L40S", 1, 46068), {GPU: "1"})
    assert by_name(info(fleet))["h100"]["free"] == {GPU: 0}
