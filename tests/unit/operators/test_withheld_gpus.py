"""A node that offers less than its labels or its capacity show."""

import pytest

from plugins.module_utils.amd.allocatable import amd_state
from plugins.module_utils.nvidia.allocatable import gpu_state
from plugins.module_utils.proof.node_gpus import offering_of

NFD = "feature.node.kubernetes.io/"


def node(labels, allocatable, capacity=None):
    status = {"allocatable": allocatable, "capacity": capacity or allocatable}
    return {"metadata": {"name": "a", "labels": {key: str(value) for key, value in labels.items()}}, "status": status}


def nvidia(product="L40S", **labels):
    own = {"gpu.product": f"NVIDIA-{product}", "gpu.count": 2, "cuda.driver-version.full": "580.126.20", **labels}
    return {f"{NFD}pci-10de.present": "true", **{f"nvidia.com/{key}": value for key, value in own.items()}}


def amd(size, count):
    return {f"{NFD}amd-gpu": "true", "beta.amd.com/gpu.device-id.74a1": 2, f"beta.amd.com/gpu.vram.{size}": count}


def passes(candidate, wanted):
    if f"{NFD}amd-gpu" in candidate["metadata"]["labels"]:
        state = amd_state(candidate, wanted, [{"metadata": {"name": "c", "namespace": "n"}, "spec": {}}], [])
    else:
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        validator = {"metadata": {"name": "v", "labels": {"app": "nvidia-operator-validator"}}, "status": ready}
        state = gpu_state(candidate, wanted, [validator], {}, lambda *_: "")
    return getattr(state, "ok", False)


SLICED = {"gpu.replicas": 4, "gpu.sharing-strategy": "time-slicing"}
MIXED = {"gpu.replicas": 0, "mig.strategy": "mixed", "mig-1g.10gb.count": 14}


@pytest.mark.parametrize("wanted", [None, 2])
@pytest.mark.parametrize(
    ("labels", "resource", "whole"),
    [
        (nvidia(), "nvidia.com/gpu", 2),
        (nvidia("L40S-SHARED", **SLICED), "nvidia.com/gpu", 8),
        (nvidia(**{**SLICED, "gpu.sharing-strategy": "mps"}), "nvidia.com/gpu.shared", 8),
        (nvidia("H100-80GB-HBM3-MIG-1g.10gb", **{"gpu.count": 14}), "nvidia.com/gpu", 14),
        (nvidia("H100-80GB-HBM3", **MIXED), "nvidia.com/mig-1g.10gb", 14),
        (nvidia("H100-80GB-HBM3", **MIXED, **{"mig-1g.10gb.replicas": 2}), "nvidia.com/mig-1g.10gb", 28),
        (amd("192G", 2), "amd.com/gpu", 2),
        (amd("24G", 16), "amd.com/gpu", 16),
        (amd("24G", 16), "amd.com/cpx_nps4", 16),
    ],
)
def test_half_of_what_the_labels_show_is_not_enough(labels, resource, whole, wanted):
    assert passes(node(labels, {resource: str(whole)}), wanted)
    assert not passes(node(labels, {resource: str(whole // 2)}), wanted)


def test_sharing_that_no_label_shows_is_held_against_the_capacity():
    short = node(nvidia(), {"nvidia.com/gpu": "4"}, {"nvidia.com/gpu": "8"})
    assert offering_of(short).shortfall == "4 of its 8 nvidia.com/gpu are allocatable" and not passes(short, None)


def test_a_proof_of_the_first_release_still_describes_the_node():
    assert offering_of(node(nvidia(), {"nvidia.com/gpu": "2"})).as_data() == {
        "vendor": "nvidia",
        "product": "NVIDIA-L40S",
        "cards": 2,
        "driver": "580.126.20",
        "allocatable": {"nvidia.com/gpu": 2},
    }
