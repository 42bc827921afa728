"""Reads a Node into a GpuNode, and decides whose GPUs it has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..kube.dra.devices import Device
from ..kube.kinds import Object
from ..kube.objects import dig, is_cordoned, is_ready, labels_of, name_of
from ..kube.quantities import amounts
from .amd_labels import AmdReader
from .catalogue import SHIPPED_MODELS, Catalogue
from .dra import DRIVERS, DraGpus
from .dra_node import read_devices
from .node import GpuNode
from .node_labels import NVIDIA_PRESENT, VENDORS, GpuLabels, is_gpu_resource, labelled_vendors, vendor_of_resource
from .nvidia_labels import NvidiaReader
from .vm_hosts import read_vm_host, vm_resources

SLICES_UNREAD = "whether a DRA driver offers its GPUs is unknown: these credentials may not list resourceslices"


def _gpu_resources(node: Object, part: str) -> dict[str, int]:
    resources = dig(node, "status", part, default={})
    return amounts({name: quantity for name, quantity in resources.items() if is_gpu_resource(name)})


def _offering_vendors(node: Object) -> set[str]:
    return {vendor_of_resource(name) for name, count in _gpu_resources(node, "allocatable").items() if count}


def vendors_of(node: Object, catalogue: Catalogue = SHIPPED_MODELS) -> list[str]:
    """The vendors whose GPUs the node has. The first is the node's vendor: a second may be an integrated GPU."""
    labels, offering, labelled = GpuLabels(labels_of(node), catalogue), _offering_vendors(node), labelled_vendors(node)
    offered = offering | set(map(vendor_of_resource, vm_resources(node)))
    found = (vendor for vendor in VENDORS if labels.show_gpu(vendor, is_offered=vendor in offered))
    return sorted(found, key=lambda vendor: (vendor not in offering, vendor not in labelled))


def managed_vendors(nodes: Iterable[Object]) -> dict[str, str]:
    """By name, the vendor of each node that offers GPUs or that its vendor's operator serves.

    A PCI label that no operator acts on is not enough to change a node: it may show the server's own video.
    """
    managed: dict[str, str] = {}
    for node in nodes:
        marked = ["nvidia"] if labels_of(node).get(NVIDIA_PRESENT) == "true" else []
        if served := {*_offering_vendors(node), *labelled_vendors(node), *marked}:
            managed |= {name_of(node): vendor for vendor in vendors_of(node)[:1] if vendor in served}
    return managed


def read_gpu_node(
    node: Object, catalogue: Catalogue = SHIPPED_MODELS, prefer: str | None = None, devices: Sequence[Device] = ()
) -> GpuNode:
    """`prefer` is the vendor to describe if the node has GPUs of both. `devices` are its GPUs under DRA."""
    listed = [vendor for vendor, driver in DRIVERS.items() if any(each.id.driver == driver for each in devices)]
    vendors, labels = list(dict.fromkeys([*listed, *vendors_of(node, catalogue)])), labels_of(node)
    vendor = prefer if prefer in vendors else next(iter(vendors), None)
    advertised, capacity = _gpu_resources(node, "allocatable"), _gpu_resources(node, "capacity")
    gpus = GpuNode(name_of(node), vendor, is_ready(node), not is_cordoned(node), advertised, capacity)
    if vendor:
        units = {name: count for name, count in gpus.allocatable.items() if vendor_of_resource(name) == vendor}
        reader = NvidiaReader if vendor == "nvidia" else AmdReader
        shown = GpuLabels(labels, catalogue)
        reader(labels, units, shown.pci_model(vendor), shown.scan(vendor).count, catalogue, gpus.warnings).fill(gpus)
        read_vm_host(gpus, node, catalogue)
        if vendor in listed:
            read_devices(gpus, [device for device in devices if device.id.driver == DRIVERS[vendor]], catalogue)
    if len(vendors) > 1:
        gpus.warnings.append(f"it has GPUs of both vendors, and only its {vendor} ones are described")
    return gpus


def read_with_devices(
    node: Object, dra: DraGpus, catalogue: Catalogue = SHIPPED_MODELS, prefer: str | None = None
) -> GpuNode:
    """Without the right to read ResourceSlices, the `allocation` of a GPU node that no device plugin serves is None."""
    if not dra.dra.refusal("devices"):
        return read_gpu_node(node, catalogue, prefer, dra.on(name_of(node)))
    gpus = read_gpu_node(node, catalogue, prefer)
    if gpus.vendor and not gpus.allocatable and not gpus.vm_resources:
        gpus.allocation = None
        gpus.warnings.append(SLICES_UNREAD)
    return gpus
