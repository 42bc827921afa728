import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab import paths
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.affinity import node_kind
from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.gpu.cluster_gpus import unused_overrides
from plugins.module_utils.gpu.node_reader import managed_vendors, read_gpu_node
from plugins.module_utils.gpu.nvidia_labels import mig_slices_per_card
from plugins.module_utils.stack.nvidia.nodes import nvidia_card

CATALOGUE = Catalogue()
NFD = "feature.node.kubernetes.io/"
GPU, H100 = "nvidia.com/gpu", "NVIDIA-H100-80GB-HBM3"


def pci(*spellings):
    return {f"{NFD}pci-{spelling}.present": "true" for spelling in spellings}


def gfd(product, count, memory, replicas=1, more=None):
    labels = {
        "gpu.product": product,
        "gpu.count": count,
        "gpu.memory": memory,
        "gpu.replicas": replicas,
        **(more or {}),
    }
    return {f"nvidia.com/{name}": str(value) for name, value in labels.items() if value is not None}


def node(labels, allocatable=None):
    status = {"allocatable": {name: str(count) for name, count in (allocatable or {}).items()}}
    return {"metadata": {"name": "a", "labels": labels}, "status": status}


def read(labels, allocatable=None):
    return read_gpu_node(node(labels, allocatable))


SLICED, FILLED = f"{H100}-MIG-1g.10gb", {"mig.config": "all-1g.10gb"}
MIXED = {"mig.strategy": "mixed", "mig-1g.10gb.count": 7}
# labels, allocatable: cards, sharing, slices
MODES = {
    "plain": (gfd(H100, 2, 81559, 1, {"mig.strategy": "single"}), {GPU: 2}, 2, "none", {}),
    "mixed, none in use": (
        gfd(H100, 2, 81559, 1, {"mig.strategy": "mixed"}),
        {"nvidia.com/mig-1g.10gb": 0},
        2,
        "none",
        {},
    ),
    "time-slicing, old labels": (gfd(f"{H100}-SHARED", 2, 81559, 4), {GPU: 8}, 2, "time-slicing", {}),
    "renamed": (gfd(H100, 2, 81559, 4), {GPU: 0, f"{GPU}.shared": 8}, 2, "time-slicing", {}),
    "mps": (gfd(f"{H100}-SHARED", 2, 81559, 4, {"gpu.sharing-strategy": "mps"}), {GPU: 8}, 2, "mps", {}),
    "single": (gfd(SLICED, 14, 9984, 1, FILLED), {GPU: 14}, 2, "mig", {"1g.10gb": 14}),
    "single, shared": (gfd(f"{SLICED}-SHARED", 14, 9984, 2, FILLED), {GPU: 28}, 2, "mig", {"1g.10gb": 14}),
    "single, own layout": (gfd(SLICED, 14, 9984), {GPU: 14}, None, "mig", {"1g.10gb": 14}),
    "single, whole cards": (gfd(f"{H100}-MIG-7g.80gb", 3, 81000), {GPU: 3}, 3, "mig", {"7g.80gb": 3}),
    "single, one slice": (gfd(SLICED, 1, 9984), {GPU: 1}, 1, "mig", {"1g.10gb": 1}),
    "single, layout not applied": (
        gfd(SLICED, 7, 9984, 1, FILLED | {"mig.config.state": "failed"}),
        {GPU: 7},
        None,
        "mig",
        {"1g.10gb": 7},
    ),
    "single, uneven": (gfd(f"{H100}-MIG-INVALID", 0, 0, 0), {}, None, "mig", {}),
    "mixed": (gfd(H100, 2, 81559, 1, MIXED), {GPU: 1, "nvidia.com/mig-1g.10gb": 7}, 2, "mig", {"1g.10gb": 7}),
    "several models": (gfd(H100, 2, 81559), {GPU: 3}, 3, "none", {}),
    "labels lag the cluster's default": (gfd(H100, 2, 81559), {GPU: 8}, None, None, {}),
    "labels lag more replicas": (gfd(f"{H100}-SHARED", 2, 81559, 4), {GPU: 16}, None, "time-slicing", {}),
    "labels lag": (gfd(H100, 2, 81559, 1, {"device-plugin.config": "four"}), {GPU: 8}, None, None, {}),
}


@pytest.mark.parametrize(("labels", "allocatable", "cards", "sharing", "slices"), MODES.values(), ids=MODES)
def test_cards_slices_and_units_stay_apart(labels, allocatable, cards, sharing, slices):
    gpus = read(labels, allocatable)
    assert (gpus.physical_count, gpus.sharing, gpus.slices) == (cards, sharing, slices)
    assert (gpus.model, gpus.system, gpus.memory_mib) == ("H100-80GB-HBM3", "h100_sxm", 81559)


@pytest.mark.parametrize(
    ("model", "per_card"),
    [
        ("A100-SXM4-40GB", {"1g.5gb": 7, "1g.5gb.me": 1, "1g.10gb": 4, "2g.10gb": 3, "3g.20gb": 2, "4g.20gb": 1}),
        ("A30", {"1g.6gb": 4, "2g.12gb": 2, "4g.24gb": 1}),
        ("H100-NVL", {"1g.12gb": 7, "1g.24gb": 4, "2g.24gb": 3, "3g.47gb": 2}),
        ("H200", {"1g.18gb": 7, "1g.35gb": 4, "2g.35gb": 3, "3g.71gb": 2}),
        ("GB200", {"1g.23gb": 7, "1g.47gb": 4, "2g.47gb": 3, "3g.93gb": 2, "1c.3g.93gb": None}),
    ],
)
def test_slices_per_card_are_those_of_nvidias_layouts(model, per_card):
    assert {profile: mig_slices_per_card(profile, CATALOGUE.by_name(model)) for profile in per_card} == per_card


@pytest.mark.parametrize(
    ("sample", "own", "sharing", "slices"),
    [
        ("disabled", gfd(H100, 1, 81559, 1, {"mig.strategy": "single"}), "none", {}),
        (
            "mixed",
            gfd(H100, 1, 81559, 0, {"mig-1g.10gb.count": 2, "mig-2g.20gb.count": 1, "mig-3g.40gb.count": 1}),
            "mig",
            {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1},
        ),
    ],
)
def test_the_h100_node_of_nvidias_documentation(sample, own, sharing, slices):
    """Its real labels with LAB_UPSTREAM, and otherwise the few that matter."""
    upstream = paths.upstream()
    labels = json.loads((upstream / f"samples/gfd-node-labels-h100-mig-{sample}.json").read_text()) if upstream else own
    gpus = read(labels)
    assert (gpus.system, gpus.physical_count, gpus.memory_mib, gpus.warnings) == ("h100_sxm", 1, 81559, [])
    assert (gpus.sharing, gpus.slices) == (sharing, slices)


@pytest.mark.parametrize(
    ("labels", "vendor", "model"),
    [
        (pci("10de"), "nvidia", None),
        (pci("0302_10de", "0680_10de"), "nvidia", None),
        (pci("10de_26b9", "10de_22ba"), "nvidia", "L40S"),
        (pci("1200_1002_74a1"), "amd", "MI300X"),
        ({f"{NFD}amd-vgpu": "true"}, "amd", None),
        (pci("0300_1002", "0302_10de"), "nvidia", None),
    ],
)
def test_a_card_without_a_driver_is_seen(labels, vendor, model):
    gpus = read(labels)
    assert (gpus.vendor, gpus.model, gpus.physical_count, gpus.memory_mib) == (vendor, model, None, None)


@pytest.mark.parametrize(
    "labels",
    [
        pci("0300_1a03", "8086", "0200_10de", "0680_10de", "0604_1002", "0300_1002_515e", "0300"),
        pci("10de_22a3"),
        {f"{NFD}pci-10de.present": "false"},
        gfd(H100, 1, 81559, 1, {"gpu.present": "false"}),
        gfd(H100, 1, 81559, 1, {"gpu.present": "true"}) | pci("1a03"),
        {"amd.com/gpu.device-id": "74a1"} | pci("1a03"),
    ],
)
def test_lookalikes_and_cards_taken_out_are_not_counted(labels):
    assert read(labels, {GPU: 0, "amd.com/nic": 2}).vendor is None


AMD_RULE, PRESENT = {f"{NFD}amd-gpu": "true"}, "nvidia.com/gpu.present"
# labels, allocatable: the vendor, and whether the stages treat it as that vendor's node
VENDOR_CASES = {
    "both, AMD's offered": (pci("10de") | AMD_RULE, {"amd.com/gpu": 8}, "amd", True),
    "both offered": (pci("10de") | AMD_RULE, {"amd.com/gpu": 1, GPU: 8}, "nvidia", True),
    "both, none offered": (pci("10de") | AMD_RULE, {}, "nvidia", True),
    "both, only AMD's known to its operator": (pci("0380_10de") | AMD_RULE, {}, "amd", True),
    "a device plugin without NFD": ({}, {GPU: 2}, "nvidia", True),
    "marked by hand without NFD": ({PRESENT: "true"}, {}, "nvidia", True),
    "a Radeon on the board": (pci("0300_1002"), {}, "amd", False),
    "a spelling that the operator ignores": (pci("0302_10de_26b9"), {}, "nvidia", False),
    "taken out, and still marked": (pci("1a03") | {PRESENT: "true"}, {GPU: 0}, None, False),
    "taken out, and still offered": (pci("1a03") | {PRESENT: "false"}, {GPU: 2}, None, False),
}


@pytest.mark.parametrize(("labels", "allocatable", "vendor", "is_managed"), VENDOR_CASES.values(), ids=VENDOR_CASES)
def test_a_node_has_one_vendor_for_every_stage(labels, allocatable, vendor, is_managed):
    assert read(labels, allocatable).vendor == vendor
    assert managed_vendors([node(labels, allocatable)]) == ({"a": vendor} if is_managed else {})


def test_nvidias_driver_is_chosen_for_nvidias_card_although_the_node_offers_amds():
    both = node(pci("10de") | AMD_RULE | gfd(H100, 1, 81559) | {"amd.com/gpu.device-id": "74a1"}, {"amd.com/gpu": 8})
    assert (read_gpu_node(both).model, nvidia_card(CATALOGUE, both).name) == ("MI300X", "H100-80GB-HBM3")


@pytest.mark.parametrize(
    ("typed", "vendor"), [("mi300x", "amd"), ("H100", "nvidia"), (" 1002:ABCD", "amd"), ("1234:5678", None), ("", None)]
)
def test_the_vendor_of_a_models_name(typed, vendor):
    assert CATALOGUE.vendor_of_model(typed) == vendor


def test_what_the_labels_do_not_say_is_unknown():
    unified = read(gfd("NVIDIA-GB10", 1, None, 1, {"gpu.family": "undefined"}), {GPU: 1})
    assert unified.family is None
    assert (unified.model, unified.system, unified.memory_mib, unified.warnings) == ("GB10", None, None, [])
    assert read({}, {GPU: 8}).physical_count is None
    malformed = read(gfd(H100, "-1", "80Gi"), {GPU: 2})
    assert (malformed.physical_count, malformed.memory_mib, len(malformed.warnings)) == (None, None, 2)


@pytest.mark.parametrize(
    ("more", "allocatable", "cards"),
    [
        ({"beta.amd.com/gpu.device-id.74a1": "8"}, {}, 8),
        ({}, {"amd.com/gpu": 8}, 8),
        ({"beta.amd.com/gpu.device-id.74a1": "8", "amd.com/gpu.vram": "24G"}, {"amd.com/cpx_nps4": 64}, 8),
        ({"amd.com/compute-memory-partition": "cpx_nps1"}, {"amd.com/gpu": 64}, 8),
    ],
)
def test_amd_partitions_are_not_cards(more, allocatable, cards):
    gpus = read({"amd.com/gpu.device-id": "74a1", "amd.com/gpu.vram": "192G"} | more, allocatable)
    assert (gpus.system, gpus.physical_count, gpus.memory_mib) == ("mi300x", cards, 196608)


LABELS = [*gfd(H100, 1, 1, 1, MIXED | FILLED | {"gpu.sharing-strategy": ""}), "beta.amd.com/gpu.device-id.74a1"]
VALUES = st.sampled_from(["", "0", "7", f"{H100}-MIG-0g.0gb", f"{H100}-MIG-1g.999gb"]) | st.text(
    "0179G-_.eMIx", max_size=12
)


@given(st.dictionaries(st.sampled_from([*LABELS, "amd.com/gpu.vram"]), VALUES), st.sampled_from([GPU, "amd.com/gpu"]))
def test_no_label_value_hides_the_node_or_gives_an_impossible_count(labels, resource):
    gpus = read(labels, {resource: 4})
    assert gpus.physical_count is None or gpus.physical_count > 0


@pytest.mark.parametrize("typed", [None, "", "intel", False])
def test_only_the_word_none_means_no_gpu(typed):
    assert node_kind(" None") == "none"
    with pytest.raises(GpuFleetError, match="nvidia, amd, none"):
        node_kind(typed)


def test_time_sliced_mig_slices_show_their_replicas():
    gpus = read(gfd(H100, 1, 81559, 0, MIXED | {"mig-1g.10gb.replicas": 3}), {"nvidia.com/mig-1g.10gb": 21})
    assert (gpus.physical_count, gpus.slices, gpus.replicas) == (1, {"1g.10gb": 7}, 3)


def test_amds_older_labeller_has_the_memory_in_a_key():
    labels = {"beta.amd.com/gpu.device-id.740f": "2", "beta.amd.com/gpu.vram.64G": "2"}
    assert (read(labels).physical_count, read(labels).memory_mib) == (2, 65536)
    assert read(labels | {"beta.amd.com/gpu.vram.32G": "1"}).memory_mib is None


def test_an_override_that_fits_nothing_is_a_warning():
    nodes = [{"name": "a", "model": "H100-NVL"}, {"name": "b", "model": None}]
    (warning,) = unused_overrides(["b", "nvidia h100 nvl", "H100"], nodes)
    assert "H100 is neither" in warning and "(H100-NVL)" in warning
