"""The parts of the GPU stack, in the order in which they wait for each other.

NVIDIA's order is that of the operands' init containers, and AMD's that of Kernel Module Management.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from ...kube.kinds import Object
from ...kube.objects import labels_of, name_of
from .times import MINUTE

# Every cluster-wide operator shares this namespace.
SHARED_NAMESPACE, STACK_PREFIXES = "openshift-operators", ("nfd", "nvidia", "gpu-", "amd", "kmm")


@dataclass(frozen=True)
class Part:
    name: str
    # Matches the start of the name, or of the label `app`, of its pods and their owners.
    pattern: str
    link: str
    vendor: str | None = None
    # It serves every node, wherever it runs.
    is_controller: bool = False
    # Until it is ready, any later part may crash.
    provides_driver: bool = False
    # No GPU waits for it.
    is_optional: bool = False

    @property
    def patience(self) -> int:
        """Seconds that it may take to start. The driver's own probe gives up after 21 minutes."""
        return (25 if self.provides_driver else 10) * MINUTE

    @property
    def is_operand(self) -> bool:
        return self.link not in ("operators", "labels") and not self.is_controller


def _nvidia(name: str, pattern: str, link: str = "runtime", **traits: bool) -> Part:
    return Part(name, pattern, link, "nvidia", **traits)


NFD_OPERATOR = Part("NFD's operator", r"nfd-(controller|operator)", "operators", is_controller=True)
NFD_MASTER = Part("NFD's master", r"(nfd|.*node-feature-discovery)-master", "labels", is_controller=True)
NFD_WORKER = Part("NFD's worker", r"(nfd|.*node-feature-discovery)-worker", "labels")
GPU_OPERATOR = _nvidia("the GPU Operator", r"(nvidia-)?gpu-operator(?!-charts)", "operators", is_controller=True)
KMM = Part("KMM", r"(amd-.*-)?kmm-(operator|controller|webhook)", "operators", "amd", is_controller=True)
AMD_OPERATOR = Part("the AMD GPU Operator", r"amd-gpu-operator|gpu-operator-ch", "operators", "amd", is_controller=True)
# The driver waits for it only with RDMA.
NIC_DRIVER = _nvidia("the NIC's driver", r"mofed-", "driver", provides_driver=True)
DRIVER = _nvidia("the driver", r"nvidia-(v?gpu-)?driver|nvidia-vgpu-manager", "driver", provides_driver=True)
TOOLKIT = _nvidia("the container toolkit", r"nvidia-container-toolkit")
MIG_MANAGER = _nvidia("the MIG manager", r"nvidia-mig-manager")
VM_DEVICES = _nvidia("the manager of the VMs' devices", r"nvidia-(vgpu-device|vfio)-manager")
CUDA_TEST = _nvidia("the CUDA validator", r"nvidia-cuda-validator")
PLUGIN_TEST = _nvidia("the device plugin's validator", r"nvidia-device-plugin-validat")
MPS = _nvidia("the MPS daemon", r"nvidia-device-plugin-mps")
DEVICE_PLUGIN = _nvidia("the device plugin", r"nvidia-(sandbox-)?device-plugin(?!-(mps|validat))")
DRA_PLUGIN = _nvidia("the DRA driver", r"(nvidia-dra-driver(-gpu)?|dra-driver-nvidia-gpu)-kubelet-plugin")
VALIDATOR = _nvidia("the validator", r"nvidia-(operator|sandbox|dra)-validator")
KMM_WORKER = Part("KMM's worker", r"kmm-worker", "driver", "amd", provides_driver=True)
# KMM learns from this pod's failure that it must build the image.
IMAGE_CHECK = Part("KMM's check for the image", r".*-pull-pod-", "driver", "amd", provides_driver=True)
BUILD = Part("the driver's build", r"(?!kmm-worker).*-(build|sign)(-|$)", "driver", "amd", provides_driver=True)
AMD_PLUGIN = Part("the device plugin", r"(?!nvidia-).*device-plugin", "runtime", "amd")
AMD_DRA_PLUGIN = Part("the DRA driver", r"(?!nvidia-).*-dra-driver(-[a-z0-9]{5})?$", "runtime", "amd")
PARTITION_MANAGER = Part("the partition manager", r".*-device-config-manager", "runtime", "amd")
OTHER = Part("an operand", r"", "runtime", is_optional=True)
PARTS = (
    *(NFD_OPERATOR, NFD_MASTER, NFD_WORKER, KMM, AMD_OPERATOR, GPU_OPERATOR, NIC_DRIVER, DRIVER),
    *(
        IMAGE_CHECK,
        BUILD,
        KMM_WORKER,
        TOOLKIT,
        MIG_MANAGER,
        VM_DEVICES,
        CUDA_TEST,
        MPS,
        DEVICE_PLUGIN,
        DRA_PLUGIN,
        PLUGIN_TEST,
        VALIDATOR,
    ),
    PARTITION_MANAGER,
    AMD_PLUGIN,
    AMD_DRA_PLUGIN,
    Part(
        "an operator's helper",
        r"nfd-gc|console-plugin-nvidia|.*(controller-manager|webhook)",
        "runtime",
        is_controller=True,
        is_optional=True,
    ),
    _nvidia("GPU feature discovery", r"gpu-feature-discovery", is_optional=True),
    _nvidia("DCGM", r"nvidia-dcgm(?!-exporter)", is_optional=True),
    _nvidia("an operand", r"nvidia-", is_optional=True),
    Part("an operand", r".*-(node-labeller|metrics-exporter|test-runner)", "runtime", "amd", is_optional=True),
)
# Those that offer a node's GPUs to the kubelet.
PLUGINS = (DEVICE_PLUGIN, DRA_PLUGIN, AMD_PLUGIN, AMD_DRA_PLUGIN)
# The validator checks one part after another. A check ranks just after the part that it is about.
_CHECKED = {"driver-validation": DRIVER, "toolkit-validation": TOOLKIT, "cuda-validation": CUDA_TEST}


@functools.lru_cache(maxsize=4096)
def part_named(*names: str) -> Part:
    return next((part for name in names for part in PARTS if re.match(part.pattern, name)), OTHER)


def part_of(item: Object) -> Part:
    """Of a pod, or of what makes pods."""
    labels = labels_of(item)
    return BUILD if "openshift.io/build.name" in labels else part_named(name_of(item), labels.get("app", ""))


def is_of_stack(namespace: str, name: str) -> bool:
    return namespace != SHARED_NAMESPACE or name.startswith(STACK_PREFIXES) or part_named(name).vendor == "amd"


def rank_of(part: Part, container: str = "") -> float:
    if part in (VALIDATOR, TOOLKIT, DRA_PLUGIN) and container in _CHECKED:
        return rank_of(_CHECKED[container]) + 0.5
    return PARTS.index(part) if part in PARTS else len(PARTS)
