"""A Node's GPUs as the cluster shows them. `node_reader.read_gpu_node` makes one."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .dra import NVIDIA_VFIO
from .models import Model

# In place of a resource's name, where the labels do not tell which one it is.
ALL_UNITS = "GPUs"


@dataclass
class GpuNode:
    """None is unknown, and a node without a GPU has no vendor."""

    name: str
    vendor: str | None = None
    ready: bool = False
    schedulable: bool = False
    # By GPU resource, or under DRA by device class. The kubelet keeps a resource at 0 after its device plugin has gone.
    advertised: dict[str, int] = field(default_factory=dict)
    capacity: dict[str, int] = field(default_factory=dict)
    # What the node offers, by resource, when every device in its labels is healthy.
    expected_units: dict[str, int] = field(default_factory=dict)
    card: Model | None = None  # the catalogue's entry
    model: str | None = None
    product: str | None = None
    system: str | None = None
    family: str | None = None
    physical_count: int | None = None
    memory_mib: int | None = None  # of one whole card
    sharing: str | None = "none"
    replicas: int | None = 1
    # MIG instances by profile, AMD's partitions by mode, or vGPUs by type.
    slices: dict[str, int] | None = field(default_factory=dict)
    workload: str = "container"  # or vm-passthrough or vm-vgpu
    vm_resources: dict[str, int] = field(default_factory=dict)  # allocatable, but of no use to a container
    driver_version: str | None = None
    warnings: list[str] = field(default_factory=list)
    allocation: str | None = "device-plugin"  # or dra

    def set_card(self, card: Model | None) -> None:
        if card:
            self.card, self.model, self.system, self.family = card, card.name, card.system, card.family or self.family

    @property
    def allocatable(self) -> dict[str, int]:
        """The resources that a pod can get now."""
        return {name: count for name, count in self.advertised.items() if count}

    @property
    def vm_offer(self) -> str:
        """What a node whose GPUs all go to VMs offers them. Empty for any other."""
        if self.allocatable.keys() == {NVIDIA_VFIO}:
            return f"it offers {self.allocatable[NVIDIA_VFIO]} {NVIDIA_VFIO} to VMs"
        offered = ", ".join(f"{count} {name}" for name, count in self.vm_resources.items())
        return f"it offers {offered} to VMs" if offered and self.workload != "container" else ""

    @property
    def whole_resource(self) -> str:
        """The name under which it offers undivided cards."""
        return f"gpu.{self.vendor}.com" if self.allocation == "dra" else f"{self.vendor}.com/gpu"

    @property
    def is_divided(self) -> bool:
        """Whether those are known to be parts or shares of cards."""
        return self.sharing not in ("none", None) or bool(self.allocatable.keys() - {self.whole_resource})

    @property
    def shortfall(self) -> str:
        """What the node has and does not offer. Empty if it offers all.

        A device that the plugin finds unhealthy stays in the capacity; one that it never found shows only in labels.
        """
        counts = [(name, count, self.capacity.get(name, 0)) for name, count in self.allocatable.items()]
        for name, expected in self.expected_units.items():
            units = (n for own, n in self.allocatable.items() if name in (own.removesuffix(".shared"), ALL_UNITS))
            counts.append((name, sum(units), expected))
        return next((f"{has} of its {due} {name} are allocatable" for name, has, due in counts if has < due), "")

    def summary(self) -> dict[str, Any]:
        """Proofs store this on the Node, so a change to it makes every node's test run again."""
        return {
            "vendor": self.vendor,
            "product": self.product,
            "cards": self.physical_count,
            "driver": self.driver_version,
            "allocatable": self.allocatable,
        }
