"""Reads a node that gives its GPUs to virtual machines, as whole cards or as vGPUs.

No driver describes such a node's cards, so the names of its resources are most of what there is.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..kube.kinds import Object
from ..kube.objects import dig, labels_of
from ..kube.quantities import amounts
from .catalogue import Catalogue
from .node import GpuNode
from .node_labels import vendor_of_resource

PASSTHROUGH, VGPU = "vm-passthrough", "vm-vgpu"
# NVIDIA's resources are named after the vGPU type (GRID_P40-1Q), or the card's name in pci.ids (GA102GL_A10).
_VGPU = re.compile(r"nvidia\.com/(?:GRID_|NVIDIA_)?(?P<type>(?P<card>.+?)(?:-[0-9]+)?-[0-9]+[ABCQ])", re.IGNORECASE)
_CHIP = r"(?:G[KMPVAHB]|TU|AD)[0-9]{3}[A-Z]*"
_CARD = re.compile(rf"nvidia\.com/{_CHIP}_(?P<card>(?!.*(?:audio|usb|switch)).+)", re.IGNORECASE)
_OTHER_RESOURCES = {"nvidia.com/pgpu": PASSTHROUGH, "amd.com/gpu_pf": PASSTHROUGH, "amd.com/gpu_vf": VGPU}
_AMD_MODES = {"pf-passthrough": PASSTHROUGH, "vf-passthrough": VGPU}


def _workload_of(resource: str) -> str | None:
    return (
        VGPU
        if _VGPU.fullmatch(resource)
        else PASSTHROUGH
        if _CARD.fullmatch(resource)
        else _OTHER_RESOURCES.get(resource)
    )


def is_vm_resource(name: str) -> bool:
    return _workload_of(name) is not None


def vm_resources(node: Object) -> dict[str, int]:
    allocatable = dig(node, "status", "allocatable", default={})
    return {name: n for name, n in amounts({k: v for k, v in allocatable.items() if is_vm_resource(k)}).items() if n}


def _labelled_workload(labels: Mapping[str, str], vendor: str | None) -> str | None:
    if vendor == "amd":
        return _AMD_MODES.get(labels.get("amd.com/gpu.mode") or labels.get("beta.amd.com/gpu.mode", ""))
    # The label gpu.workload.config is only a wish: these show that the operator has acted on it.
    operands = {"vgpu-manager": VGPU, "vfio-manager": PASSTHROUGH}
    return next(
        (kind for name, kind in operands.items() if labels.get(f"nvidia.com/gpu.deploy.{name}") == "true"), None
    )


def _name_model(gpus: GpuNode, resources: Mapping[str, int], catalogue: Catalogue) -> None:
    matches = (_VGPU.fullmatch(name) or _CARD.fullmatch(name) for name in resources)
    names = sorted({re.sub("(?i)^tesla-", "", match["card"].replace("_", "-")) for match in matches if match})
    if names[1:]:
        gpus.warnings.append(f"it has cards of several models ({', '.join(names)}), and one is shown")
    if not gpus.card and (name := next(iter(names), re.sub(rf"^{_CHIP}-", "", gpus.model or ""))):
        gpus.model = name
        gpus.set_card(catalogue.by_name(name))


def read_vm_host(gpus: GpuNode, node: Object, catalogue: Catalogue) -> None:
    """Corrects what the labels gave, which on such a node is left over from its time with containers."""
    gpus.vm_resources = vm_resources(node)
    workload = _labelled_workload(labels_of(node), gpus.vendor)
    if workload and gpus.vendor == "amd" and gpus.advertised.get("amd.com/gpu"):
        # AMD's naming strategy `single` gives the devices for VMs the name of those for pods.
        gpus.vm_resources["amd.com/gpu"] = gpus.advertised.pop("amd.com/gpu")
    own = {name: count for name, count in gpus.vm_resources.items() if vendor_of_resource(name) == gpus.vendor}
    kinds = {_workload_of(name) or workload for name in own} or {workload}
    if gpus.allocatable and own:
        gpus.warnings.append(f"it also offers {', '.join(own)} to VMs, which its count of cards may leave out")
    if gpus.allocatable or kinds == {None}:
        return
    gpus.workload = VGPU if VGPU in kinds else PASSTHROUGH
    _name_model(gpus, own, catalogue)
    gpus.memory_mib = gpus.card.memory_mib if gpus.card else None
    gpus.sharing, gpus.replicas, gpus.slices, gpus.expected_units = "none", 1, {}, {}
    if gpus.workload == PASSTHROUGH:
        gpus.physical_count = sum(own.values()) or gpus.physical_count
        return
    gpus.sharing = "vgpu"
    gpus.slices = {
        match["type"] if (match := _VGPU.fullmatch(name)) else "vf": count
        for name, count in own.items()
        if _workload_of(name) != PASSTHROUGH
    }
    if gpus.vendor == "amd" or not gpus.product:
        gpus.physical_count = None  # AMD's labels and NFD's count virtual functions
    if not gpus.physical_count:
        gpus.warnings.append("it offers vGPUs to VMs, and does not tell how many cards those are on")
