"""Labels and resources as the vendors' programs really leave them: stale, partial or in disagreement."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.gpu.catalogue import SHIPPED_MODELS
from plugins.module_utils.gpu.cluster_gpus import best_of, describe
from plugins.module_utils.gpu.dra import NO_DRA
from plugins.module_utils.gpu.node_reader import read_gpu_node
from plugins.module_utils.gpu.pci_scan import PREFIX
from plugins.module_utils.stack.amd.allocatable import amd_state
from plugins.module_utils.stack.nvidia.allocatable import gpu_state
from plugins.module_utils.stack.proof.pod_runner import untestable
from plugins.module_utils.stack.recipes.measure import node_facts
from plugins.plugin_utils.report.discovery import discovery_rows
from tests.unit.hardware.test_node_labels import GPU, H100, gfd, node, pci, read

AMD, SHARED, MIG, GIB = "amd.com/gpu", f"{GPU}.shared", "nvidia.com/mig-", 1024
MODE = "amd.com/gpu.compute-memory-partition"


def labeller(device="74a5", cards=2, **kinds):
    """As AMD's createLabels: a plain label where all devices agree, and a counter for each value."""
    labels = {}
    for kind, counts in {"device-id": {device: cards}, **kinds}.items():
        key = f"amd.com/gpu.{kind.replace('_', '-')}"
        for value, count in counts.items():
            labels[f"beta.{key}.{value}"] = str(count)
            labels |= {key: value, f"beta.{key}": value} if len(counts) == 1 else {f"{key}.{value}": str(count)}
    return labels


CPX = labeller(vram={"32G": 16}, cu_count={"38": 16})
SPX = labeller(vram={"256G": 2}, cu_count={"304": 2})
UNEVEN = labeller(vram={"32G": 8, "256G": 1}, cu_count={"38": 8, "304": 1})
# labels, allocatable: cards, GiB, sharing, slices, whether it warns
AMD_NODES = {
    "whole": (SPX, {AMD: 2}, 2, 256, "none", {}, False),
    "whole, named by mode": (SPX, {"amd.com/spx_nps1": 2}, 2, 256, "none", {}, False),
    "partitioned": (CPX, {AMD: 16}, 2, 256, "partition", {"cpx": 16}, False),
    "before the plugin runs": (CPX, {}, 2, 256, "partition", {"cpx": 16}, False),
    "memory counted by card": (
        *(labeller(vram={"256G": 2}, cu_count={"38": 16}), {AMD: 16}),
        *(2, 256, "partition", {"cpx": 16}, False),
    ),
    "mode in a label": (CPX | {MODE: "cpx_nps4"}, {AMD: 16}, 2, 256, "partition", {"cpx_nps4": 16}, False),
    "halves": (labeller("75a3", 8, vram={"144G": 16}), {AMD: 16}, 8, 288, "partition", {"dpx": 16}, False),
    "six to a card": (labeller("74a0", 4, cu_count={"38": 24}), {AMD: 24}, 4, 128, "partition", {"cpx": 24}, False),
    "no counters": (
        *({"amd.com/gpu.device-id": "74a5", "amd.com/gpu.vram": "256G", "amd.com/gpu.cu-count": "38"}, {AMD: 24}),
        *(3, 256, "partition", {"cpx": 24}, False),
    ),
    "uneven": (
        *(UNEVEN, {"amd.com/cpx_nps1": 8, "amd.com/spx_nps1": 1}),
        *(2, 256, "partition", {"cpx_nps1": 8}, False),
    ),
    "uneven, which `single` cannot offer": (UNEVEN, {}, 2, 256, "partition", None, True),
    "counters left from an uneven time": (UNEVEN | SPX, {AMD: 2}, 2, 256, "none", {}, False),
    "labelled before partitioning": (SPX | {MODE: "spx_nps1"}, {AMD: 16}, 2, 256, "partition", {"cpx": 16}, False),
    "labelled before undoing it": (CPX, {AMD: 2}, 2, 256, None, None, True),
    "the same, named by mode": (CPX, {"amd.com/spx_nps1": 2}, 2, 256, "none", {}, False),
    "a guest's whole cards": (labeller("74b5", 8, vram={"191G": 8}), {AMD: 8}, 8, 191, "none", {}, False),
    "a guest's partitions": (labeller("74b5", 4, vram={"24G": 4}), {AMD: 4}, None, 192, "partition", {"cpx": 4}, True),
    "an unknown card": (labeller("7fff", 1, vram={"54G": 4}), {AMD: 4}, 1, None, "partition", {"qpx": 4}, True),
    "a card that has no partitions": (labeller("740f", 1, vram={"64G": 1}), {AMD: 4}, 1, 64, None, None, True),
}


@pytest.mark.parametrize("case", AMD_NODES.values(), ids=AMD_NODES)
def test_amds_cards_and_partitions(case):
    gpus = read(*case[:2])
    size = gpus.memory_mib and gpus.memory_mib / GIB
    assert (gpus.physical_count, size, gpus.sharing, gpus.slices, bool(gpus.warnings)) == case[2:]
    assert not gpus.shortfall or not gpus.allocatable or gpus.sharing is None


def mixed(replicas=0, **slices):
    more = {f"mig-{name[1:].replace('_', '.')}.count": count for name, count in slices.items()}
    return gfd(H100, 2, 81559, replicas, {"mig.strategy": "mixed", **more})


PLAIN, FOUR_WAYS = gfd(H100, 2, 81559), gfd(f"{H100}-SHARED", 2, 81559, 4)
SINGLE = gfd(f"{H100}-MIG-3g.39gb", 4, 40192, 1, {"mig.config": "all-3g.40gb"})
# labels, allocatable: cards, sharing, replicas, slices, whether it warns
NVIDIA_NODES = {
    "renamed, unknown to the labels": (PLAIN, {GPU: 0, SHARED: 20}, 2, "time-slicing", 10, {}, True),
    "renamed, uneven": (PLAIN, {SHARED: 5}, 2, "time-slicing", None, {}, True),
    "renamed, no labels": ({}, {SHARED: 6}, None, "time-slicing", None, {}, True),
    "mps, no replicas": (gfd(H100, 2, 81559, None, {"gpu.sharing-strategy": "mps"}), {GPU: 6}, 2, "mps", 3, {}, True),
    "too many to be cards": (PLAIN, {GPU: 48}, 2, "time-slicing", 24, {}, True),
    "shares or other cards": (PLAIN, {GPU: 4}, None, None, None, {}, True),
    "other replicas than labelled": (FOUR_WAYS, {GPU: 10}, 2, "time-slicing", 5, {}, True),
    "shared only in the labels": (FOUR_WAYS, {GPU: 2}, 2, "none", 1, {}, True),
    "a shared card is missing": (FOUR_WAYS, {GPU: 4}, 2, "time-slicing", 4, {}, False),
    "profile rounded otherwise": (mixed(_3g_39gb=4), {f"{MIG}3g.40gb": 4}, 2, "mig", 1, {"3g.40gb": 4}, False),
    "the same under `single`": (SINGLE, {GPU: 4}, 2, "mig", 1, {"3g.39gb": 4}, False),
    "slices shared under `single`": (SINGLE, {SHARED: 12}, 2, "mig", 3, {"3g.39gb": 4}, True),
    "slices shared": (mixed(_1g_10gb=14), {f"{MIG}1g.10gb.shared": 28}, 2, "mig", 2, {"1g.10gb": 14}, True),
    "an earlier layout": (mixed(_1g_10gb=14), {f"{MIG}1g.20gb": 8}, 2, "mig", 1, {"1g.20gb": 8}, True),
    "shared slices without labels": (PLAIN, {f"{MIG}1g.20gb.shared": 8}, 2, "mig", None, None, True),
    "a guest's vGPU": (gfd("NVIDIA-L40S-12Q-SHARED", 1, 12288, 4), {GPU: 4}, 1, "time-slicing", 4, {}, True),
}


@pytest.mark.parametrize("case", NVIDIA_NODES.values(), ids=NVIDIA_NODES)
def test_nvidias_resources_outrank_its_labels(case):
    gpus = read(*case[:2])
    assert (gpus.physical_count, gpus.sharing, gpus.replicas, gpus.slices, bool(gpus.warnings)) == case[2:]


def test_a_profile_under_another_name_is_no_shortfall_but_a_missing_slice_or_partition_is():
    assert not read(mixed(_3g_39gb=4), {f"{MIG}3g.40gb": 4}).shortfall
    assert read(mixed(_3g_39gb=4), {f"{MIG}3g.40gb": 3}).shortfall.startswith(f"3 of its 4 {MIG}3g.40gb")
    assert read(labeller(vram={"256G": 2}, cu_count={"38": 16}), {AMD: 15}).shortfall.startswith("15 of its 16")


def scanned(device, count):
    return {f"{PREFIX}card-{device}_0000": str(count)}


def test_nfds_count_settles_what_the_labels_leave_open_unless_it_counts_functions():
    shared, uneven = (read(PLAIN | scanned("0302_10de_2330", count), {GPU: 4}) for count in (2, 4))
    assert (shared.physical_count, shared.sharing, shared.replicas) == (2, "time-slicing", 2)
    assert (uneven.physical_count, uneven.sharing, uneven.replicas) == (4, "none", 1)
    sliced = read(gfd(f"{H100}-MIG-1g.10gb", 6, 9984) | scanned("0302_10de_2330", 2), {GPU: 6})
    assert (sliced.physical_count, sliced.warnings) == (2, [])
    assert read(labeller("74b5", 4, vram={"24G": 4}) | scanned("1200_1002_74b5", 4), {AMD: 4}).physical_count is None
    assert read(scanned("0302_10de_2236", 33), {"nvidia.com/NVIDIA_A10-12Q": 2}).physical_count is None


def test_an_unhealthy_card_does_not_change_the_replicas():
    ailing = node(PLAIN, {SHARED: 10})
    ailing["status"]["capacity"] = {SHARED: "20"}
    assert read_gpu_node(ailing).replicas == 10


VFIO = pci("10de") | {"nvidia.com/gpu.deploy.vfio-manager": "true"}
# labels, allocatable: workload, model, cards, MiB, slices
VM_HOSTS = {
    "vGPUs": (pci("10de"), {"nvidia.com/GRID_T4-2Q": 8}, "vm-vgpu", "T4", None, 15360, {"T4-2Q": 8}),
    "without NFD": ({}, {"nvidia.com/NVIDIA_A30-1-6C": 4}, "vm-vgpu", "A30", None, 24576, {"A30-1-6C": 4}),
    "cards": ({}, {"nvidia.com/TU104GL_TESLA_T4": 3}, "vm-passthrough", "T4", 3, 15360, {}),
    "once for pods": (FOUR_WAYS, {GPU: 0, "nvidia.com/pgpu": 2}, "vm-passthrough", "H100-80GB-HBM3", 2, 81559, {}),
    "the BAR as memory": (VFIO | gfd("GA102GL-A10", 1, 32768), {}, "vm-passthrough", "A10", 1, 23028, {}),
    "AMD's cards": (labeller(), {"amd.com/gpu_pf": 2}, "vm-passthrough", "MI325X", 2, 256 * GIB, {}),
    "AMD's functions, named like GPUs": (
        *(labeller("74b9", 8) | {"amd.com/gpu.mode": "vf-passthrough"}, {AMD: 8}),
        *("vm-vgpu", "MI325X", None, 256 * GIB, {"vf": 8}),
    ),
}


@pytest.mark.parametrize("case", VM_HOSTS.values(), ids=VM_HOSTS)
def test_a_node_that_gives_its_gpus_to_vms(case):
    gpus = read(*case[:2])
    assert (gpus.workload, gpus.model, gpus.physical_count, gpus.memory_mib, gpus.slices) == case[2:]
    assert describe(gpus, {})["allocatable"] == case[1] and not gpus.allocatable


def test_nics_switches_and_a_wish_make_no_vm_host():
    others = ("hostdev", "rdma_shared_a", "nvswitch", "GH100_H100_NVSWITCH", "GA102_High_Definition_Audio_Controller")
    gpus = read(pci("10de") | {"nvidia.com/gpu.workload.config": "vm-vgpu"}, {f"nvidia.com/{n}": 1 for n in others})
    assert (gpus.workload, gpus.vm_resources) == ("container", {})


def test_a_vm_host_is_neither_waited_for_nor_tested_nor_best():
    host = node(pci("10de"), {"nvidia.com/GA102GL_A10": 8})
    host["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    assert gpu_state(host, 8, [], None, print).ok and not gpu_state(host, 4, [], None, print).ok
    assert untestable("a", host, NO_DRA).details["result"] == "busy"
    assert best_of([describe(each, {}) for each in (read_gpu_node(host), read(PLAIN))])["workload"] == "container"


def test_partitions_do_not_stand_in_for_cards_or_for_a_measured_size():
    partitioned = node(CPX, {"amd.com/cpx_nps4": 16})
    config = {"metadata": {"name": "c", "namespace": "n"}, "spec": {"selector": {"amd.com/gpu.device-id": "74a5"}}}
    assert "sees 2 GPUs, not 4" in amd_state(partitioned, 4, [config], []).reason
    assert node_facts(partitioned, SHIPPED_MODELS)["gpu_memory_mib"] is None


def test_discovery_shows_unknown_sharing_by_its_warning():
    described = describe(read(PLAIN, {GPU: 4}), {}) | {"requested": {GPU: 0}, "free": {GPU: 4}}
    [row] = discovery_rows({"nodes": [described]}, {})
    assert "it offers 4 GPUs" in row["note"] and row["cards"] == "unknown"


@given(
    st.dictionaries(
        st.sampled_from(sorted({*UNEVEN, *CPX, MODE, *SINGLE, *mixed(_1g_10gb=1)})),
        st.sampled_from(["", "0", "1", "8", "38", "0G", "32G", "74a5", "cpx_nps1", "xpx_nps1", f"{H100}-MIG-1g.10gb"]),
    ),
    st.dictionaries(st.sampled_from([AMD, "amd.com/cpx_nps1", GPU, SHARED, f"{MIG}1g.10gb"]), st.integers(0, 64)),
)
def test_no_mix_of_labels_and_resources_gives_an_impossible_value(labels, allocatable):
    gpus = read(labels, allocatable)
    assert 0 not in (gpus.physical_count, gpus.replicas, gpus.memory_mib, *(gpus.slices or {}).values())
    assert gpus.sharing is not None or gpus.warnings
