import json
import re
import subprocess

import pytest
import yaml

from lab.ansible_env import ansible_environment
from lab.api import manifest
from lab.sandbox import wait_until
from lab.servers.libvirt import Hypervisor
from lab.servers.ovirt import Ovirt
from lab.standins.base import name_of
from plugins.module_utils.gpu.cluster_gpus import FEW_NODES
from tests.integration.hardware.machines import call, vm
from tests.support.running import failure_of, run_module, run_playbook, succeeds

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
def with_nodes(openshift):
    add_node(openshift, "h100", gfd("NVIDIA-H100-80GB-HBM3", 8, 81559) | {"rack": "a"}, {GPU: "8"})
    add_node(openshift, "shared", gfd("Tesla-T4-SHARED", 2, 15360, **{"gpu.replicas": 500}), {GPU: "1k"})
    add_node(openshift, "typo", gfd("NVIDIA-L4", "two", 23034), {GPU: "2", "nvidia.com/hostdev": "4"})
    add_node(openshift, "no-driver", {f"{NFD}pci-0302_10de.present": "true", "rack": "b"})
    amd = {"amd.com/gpu.device-id": "74a1", "beta.amd.com/gpu.device-id.74a1": "8", "amd.com/gpu.vram": "192G"}
    add_node(openshift, "mi300x", amd | {f"{NFD}pci-1200_1002.present": "true"}, {"amd.com/gpu": "8"})
    return openshift


@pytest.fixture
def fleet(with_nodes):
    """The nodes and pods that a test adds go with it."""
    api = with_nodes.api
    names = set(map(name_of, api.list("Node")))
    yield with_nodes
    for item in api.list("Pod") + [node for node in api.list("Node") if name_of(node) not in names]:
        api.delete(item, gracePeriodSeconds=0)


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


def inventory(cluster, folder, **settings):
    file = folder / "cluster.yml"
    file.write_text(yaml.safe_dump({"plugin": "gpufleet.openshift.gpu_nodes", **settings}))
    environment = ansible_environment(cluster.kubeconfig) | {"ANSIBLE_INVENTORY_UNPARSED_FAILED": "true"}
    command = ["ansible-inventory", "-i", file, "--list"]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_the_inventory_groups_composes_and_caches(fleet, tmp_path):
    settings = {
        "label_selector": "kubernetes.io/hostname in (mi300x, no-driver, shared, late)",
        "group": "",
        "usage": True,
        "strict": True,
        "compose": {"total_mib": "(gpu_physical_count or 0) * (gpu_memory_mib or 0)"},
        "groups": {"large": "total_mib | int > 100000"},
        "keyed_groups": [{"key": "gpu_sharing", "prefix": "sharing"}],
        "cache": True,
        "cache_plugin": "ansible.builtin.jsonfile",
        "cache_connection": str(tmp_path / "cache"),
    }
    first = inventory(fleet, tmp_path, **settings)
    assert first.returncode == 0, first.stderr
    listed = json.loads(first.stdout)
    assert {group: content["hosts"] for group, content in listed.items() if "hosts" in content} == {
        "cluster_gpu_nodes": ["mi300x", "no-driver", "shared"],
        "gpu_vendor_amd": ["mi300x"],
        "gpu_vendor_nvidia": ["no-driver", "shared"],
        "gpu_model_mi300x": ["mi300x"],
        "gpu_model_t4": ["shared"],
        "gpu_model_unknown": ["no-driver"],
        "large": ["mi300x"],
        "sharing_none": ["mi300x", "no-driver"],
        "sharing_time_slicing": ["shared"],
    }
    shared = listed["_meta"]["hostvars"]["shared"]
    assert (int(shared["total_mib"]), shared["gpu_free"]) == (30720, {GPU: 1000})

    add_node(fleet, "late", gfd("NVIDIA-L4", 1, 23034))
    assert json.loads(inventory(fleet, tmp_path, **settings).stdout).keys() == listed.keys()
    play, file = [{"hosts": "gpu_model_l4"}], tmp_path / "cluster.yml"
    assert "late" in run_playbook(play, file, "--flush-cache", "--list-hosts", cluster=fleet).output.split()
    refused = inventory(fleet, tmp_path, context="another", **settings)
    assert refused.returncode and "Cannot use the kubeconfig" in " ".join(refused.stderr.split())


def test_discover_prints_hypervisors_and_cluster_and_names_what_it_cannot_read(fleet):
    named, spare = Hypervisor(fleet.sandbox, "kvm-1"), Hypervisor(fleet.sandbox, "kvm-2")
    named.start(["L40S", "L40S"])
    spare.start(["MI300X"], iommu=False)
    succeeds(call(named, [vm(1)]))
    nodes = {f"gpu-{n}.example.com": {"gpu_node_hypervisor": name} for n, name in enumerate(["KVM-1", "kvm-9", None])}
    engine = Ovirt(fleet.sandbox)
    engine.start({"rhv-1.example.com": ["T4"]})
    on_ovirt = {"gpu_node_provider": " oVirt", "gpu_node_hypervisor": "rhv-1"}
    nodes["gpu-4.example.com"] = on_ovirt | {"passthrough_vm_ovirt_auth": engine.auth_from_outside()}
    hosts = {
        "gpu_nodes": {"hosts": nodes | {"gpu-3.example.com": {}}},
        "hypervisors": {"hosts": {"kvm-2": spare.host_vars()}},
        "others": {"hosts": {"kvm-1": named.host_vars(), "dns": fleet.sandbox.host_vars()}},
    }
    run = run_playbook("gpufleet.openshift.discover", hosts, cluster=fleet)
    assert (run.returncode, run.changed) == (0, 0), run.output
    table = re.sub(r"\s+", " ", run.output)
    for row in (
        "hypervisor kvm-1 L40S 0000:31:00.0 1 1 0 held by gpu-1",
        "hypervisor kvm-1 L40S 0000:32:00.0 1 0 1 -",
        "hypervisor kvm-2 MI300X 0000:31:00.0 1 0 0 it is in no IOMMU group",
        "hypervisor kvm-9 unknown - - - - not a host of this run's inventory",
        "ovirt rhv-1 T4 0000:31:00.0 1 0 1 -",
        "cluster shared T4 nvidia.com/gpu 2 0 1000 time-slicing",
        "cluster no-driver unknown nvidia - unknown - - offers no GPU to pods",
    ):
        assert row in table, run.output
    assert not any(f"hypervisor {name}" in table for name in ("dns", "none", "rhv-1"))

    fleet.sandbox.stop(spare.service)
    # A login is enough to have a system read.
    login = nodes.pop("gpu-4.example.com")["passthrough_vm_ovirt_auth"] | {"password": "a-wrong-s3cret"}
    hosts |= {"gpu_nodes": {"hosts": nodes}, "all": {"vars": {"passthrough_vm_ovirt_auth": login}}}
    run = run_playbook("gpufleet.openshift.discover", hosts, "-vvv", cluster=fleet)
    assert "ovirt - unknown - - - - The oVirt engine" in run.folded and "a-wrong-s3cret" not in run.output
    assert "The table lacks the GPUs of kvm-2, ovirt" in run.failed_tasks["Fail for what could not be read"]
    table = re.sub(r"\s+", " ", run.output)
    assert "kvm-2 unknown - - - - Cannot use libvirt" in table and "held by gpu-1" in table
