"""A node that offers less than its labels or its capacity show."""

from types import SimpleNamespace

import pytest

from plugins.module_utils.gpu.node_reader import read_gpu_node
from plugins.module_utils.stack.proof.smoke_test import SmokeTest, smoke_test

NFD = "feature.node.kubernetes.io/"


def node(labels, allocatable, capacity=None):
    ready = [{"type": "Ready", "status": "True"}]
    status = {"allocatable": allocatable, "capacity": capacity or allocatable, "conditions": ready}
    return {
        "metadata": {"name": "a", "labels": {key: str(value) for key, value in labels.items()}},
        "spec": {},
        "status": status,
    }


def nvidia(product="L40S", **labels):
    own = {"gpu.product": f"NVIDIA-{product}", "gpu.count": 2, "cuda.driver-version.full": "580.126.20", **labels}
    return {f"{NFD}pci-10de.present": "true", **{f"nvidia.com/{key}": value for key, value in own.items()}}


def amd(size, count):
    return {f"{NFD}amd-gpu": "true", "beta.amd.com/gpu.device-id.74a1": 2, f"beta.amd.com/gpu.vram.{size}": count}


def smoke_result(candidate):
    """In check mode, where a node that is fit is `planned`."""
    cluster = SimpleNamespace(items=lambda kind, **_: [candidate] if kind.name == "Node" else [])
    [result] = smoke_test(cluster, ["a"], SmokeTest({}, "gpufleet", False, 0), check_mode=True)["nodes"]
    return result


SLICED = {"gpu.replicas": 4, "gpu.sharing-strategy": "time-slicing"}
MIXED = {"gpu.replicas": 0, "mig.strategy": "mixed", "mig-1g.10gb.count": 14}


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
def test_half_of_what_the_labels_show_is_not_enough(labels, resource, whole):
    assert smoke_result(node(labels, {resource: str(whole)}))["result"] == "planned"
    short = smoke_result(node(labels, {resource: str(whole // 2)}))
    assert not short["ok"] and f"Only {whole // 2} of its {whole} " in short["reason"]


def test_sharing_that_no_label_shows_is_held_against_the_capacity():
    short = node(nvidia(), {"nvidia.com/gpu": "4"}, {"nvidia.com/gpu": "8"})
    assert "4 of its 8 nvidia.com/gpu" in smoke_result(short)["reason"]


def test_a_proof_of_the_first_release_still_describes_the_node():
    assert read_gpu_node(node(nvidia(), {"nvidia.com/gpu": "2"})).summary() == {
        "vendor": "nvidia",
        "product": "NVIDIA-L40S",
        "cards": 2,
        "driver": "580.126.20",
        "allocatable": {"nvidia.com/gpu": 2},
    }
