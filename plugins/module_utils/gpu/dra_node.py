"""Describes a node from the GPUs in its ResourceSlices. NVIDIA's operator sets no labels that would, under DRA."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ..kube.dra.devices import Device
from .catalogue import Catalogue
from .dra import NVIDIA_MIG, NVIDIA_VFIO, card_of, class_of, count_by_class, is_amd_partition, side_by_side
from .node import GpuNode
from .vm_hosts import PASSTHROUGH


def _part_name(device: Device) -> str | None:
    """The MIG profile or AMD's partition mode. None for a whole card."""
    if class_of(device) == NVIDIA_MIG:
        return str(device.attribute("profile"))
    if not is_amd_partition(device):
        return None
    # A mode that the driver sets on demand has no profile.
    on_demand = f"{device.attribute('computePartition')}_{device.attribute('memoryPartition')}"
    return str(device.attribute("partitionProfile") or on_demand)


def _name_model(gpus: GpuNode, devices: Sequence[Device], catalogue: Catalogue) -> None:
    # A device for VMs has its name from pci.ids, and not from the driver.
    named = [device for device in devices if class_of(device) != NVIDIA_VFIO]
    products = Counter(filter(None, (device.attribute("productName") for device in named)))
    if len(products) > 1:
        gpus.warnings.append(f"it has cards of several models ({', '.join(sorted(products))}), and one is shown")
    for product, _ in products.most_common(1):
        gpus.product = product.replace(" ", "-" if gpus.vendor == "nvidia" else "_")
        own = [device for device in named if device.attribute("productName") == product]
        if card := catalogue.by_name(product) or gpus.card:
            gpus.set_card(card)
        else:
            gpus.model = re.sub(r"^(NVIDIA-|Tesla-|AMD_)?(Instinct_)?", "", gpus.product)
            gpus.family = (own[0].attribute("architecture") or "").lower().replace(" ", "-") or None
        sizes = (each.capacity.get(f"{each.id.driver}/memory") for each in own if not _part_name(each))
        size = next(filter(None, sizes), None)
        gpus.memory_mib = int(size) >> 20 if size else gpus.card.memory_mib if gpus.card else None


def _driver_version(device: Device) -> str | None:
    """The attribute is a semantic version, which has lost the zero in NVIDIA's 580.65.06."""
    version = device.attribute("driverVersion")
    if version and device.id.driver.endswith("nvidia.com"):
        return re.sub(r"\.(\d)$", r".0\1", version).removesuffix(".00")
    return str(version) if version else None


def read_devices(gpus: GpuNode, devices: Sequence[Device], catalogue: Catalogue) -> None:
    """`devices` are those of the node's vendor."""
    if gpus.allocatable:
        gpus.warnings.append(
            "a device plugin and a DRA driver both offer its GPUs, so two pods can be given the same card. "
            "Only the device plugin's are counted"
        )
        return
    units = side_by_side(devices)
    healthy = side_by_side(device for device in devices if not device.taints)
    gpus.allocation, gpus.capacity = "dra", count_by_class(units)
    gpus.advertised = {**dict.fromkeys(gpus.capacity, 0), **count_by_class(healthy)}
    gpus.expected_units, gpus.physical_count = {}, len(set(map(card_of, devices)))
    gpus.slices = dict(Counter(filter(None, map(_part_name, units))))
    gpus.sharing, gpus.replicas = ("mig" if gpus.vendor == "nvidia" else "partition") if gpus.slices else "none", 1
    gpus.workload = PASSTHROUGH if gpus.capacity.keys() == {NVIDIA_VFIO} else "container"
    gpus.driver_version = next(filter(None, map(_driver_version, devices)), gpus.driver_version)
    _name_model(gpus, devices, catalogue)
    if tainted := [f"{each.id.name} ({', '.join(t['key'] for t in each.taints)})" for each in units if each.taints]:
        gpus.warnings.append(f"its devices {', '.join(tainted)} are tainted")
    if any(device.is_shareable for device in units):
        gpus.sharing, gpus.replicas = gpus.sharing if gpus.slices else None, None
        gpus.warnings.append("several claims can share each of its GPUs, and one that has any counts as taken")
    if any(device.attribute("isVF") for device in devices):
        gpus.physical_count = None
        gpus.warnings.append("it offers virtual functions to VMs, and does not tell how many cards those are on")
    if not all(device.is_pool_complete for device in devices):
        gpus.physical_count = None
        gpus.warnings.append("its DRA driver has not published all of its ResourceSlices, so it may have more GPUs")
