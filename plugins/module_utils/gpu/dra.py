"""The GPUs among a cluster's DRA devices: which each node offers, which are taken, and which pods hold them.

They are counted under the names of the vendors' device classes, where a device plugin's have a resource's name.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from ..kube.client import Cluster
from ..kube.dra.cel import selects
from ..kube.dra.claims import Grant, claims_of
from ..kube.dra.devices import Device, DeviceId
from ..kube.dra.reader import Dra
from ..kube.kinds import Object
from ..kube.objects import dig

NVIDIA_GPU, NVIDIA_MIG, NVIDIA_VFIO, AMD_GPU = "gpu.nvidia.com", "mig.nvidia.com", "vfio.gpu.nvidia.com", "gpu.amd.com"
# A vendor's driver has the name of its class for whole cards. Its compute domains and NICs have other drivers.
DRIVERS = {"nvidia": NVIDIA_GPU, "amd": AMD_GPU}
CLASS_VENDORS = {NVIDIA_GPU: "nvidia", NVIDIA_MIG: "nvidia", NVIDIA_VFIO: "nvidia", AMD_GPU: "amd"}
_NVIDIA_TYPES = {"gpu": NVIDIA_GPU, "mig": NVIDIA_MIG, "vfio": NVIDIA_VFIO}
_CARD_ATTRIBUTES = ("resource.kubernetes.io/pciBusID", "pcieBusID", "parentPciAddr", "pciAddr", "parentUUID", "uuid")


def class_of(device: Device) -> str | None:
    """None for a device that is no GPU."""
    if device.id.driver == NVIDIA_GPU:
        return _NVIDIA_TYPES.get(device.attribute("type"))
    return AMD_GPU if device.id.driver == AMD_GPU else None


def card_of(device: Device) -> str:
    """The same for all devices that are the whole or a part of one card: its PCI address, where the driver tells."""
    return str(next(filter(None, map(device.attribute, _CARD_ATTRIBUTES)), device.id.name))


def is_amd_partition(device: Device) -> bool:
    return bool(device.attribute("type") == "amdgpu-partition")


def _preference(device: Device) -> tuple[Any, ...]:
    kind = list(CLASS_VENDORS).index(class_of(device) or "")
    return kind, bool(device.taints), is_amd_partition(device), sum(device.consumes.values())


def count_by_class(devices: Iterable[Device]) -> dict[str, int]:
    return dict(Counter(filter(None, map(class_of, devices))))


def side_by_side(devices: Iterable[Device], taken: Sequence[Device] = ()) -> list[Device]:
    """Those that can all be had at once beside `taken`: a card counts whole if it can, and else by its smallest parts.

    NVIDIA's driver may list one card as a GPU, as a device for VMs, and as every MIG slice that could be cut from it.
    AMD's may list it once for each partition mode, and taints the modes that those in use rule out.
    """
    by_card: dict[str, list[Device]] = {}
    for device in taken:
        by_card.setdefault(card_of(device), []).append(device)
    chosen = []
    for device in sorted(devices, key=_preference):
        on_card = by_card.setdefault(card_of(device), [])
        is_apart = all(other is not device and class_of(other) == class_of(device) for other in on_card)
        if is_apart and device.has_counters_beside(on_card):
            on_card.append(device)
            chosen.append(device)
    return chosen


class DraGpus:
    """Reads no more than a question needs: nothing for a pod without claims. What it may not read is an ApiError."""

    def __init__(self, dra: Dra) -> None:
        self.dra = dra

    @classmethod
    def of(cls, cluster: Cluster) -> DraGpus:
        return cls(Dra.of(cluster))

    @cached_property
    def is_forbidden(self) -> bool:
        """Whether the account may not read DRA, as with the roles of 0.1.0."""
        return self.dra.refusal("classes") is not None

    @property
    def readable(self) -> DraGpus:
        """Empty for an account that may not read DRA."""
        return NO_DRA if self.is_forbidden else self

    @cached_property
    def by_node(self) -> dict[str, list[Device]]:
        found: dict[str, list[Device]] = {}
        for device in self.dra.devices.values():
            if device.node and class_of(device):
                found.setdefault(device.node, []).append(device)
        return found

    def on(self, node: str) -> list[Device]:
        """All that the node lists, also those that are tainted or overlap."""
        return self.by_node.get(node, [])

    @cached_property
    def _allocated(self) -> dict[str, set[DeviceId]]:
        found: dict[str, set[DeviceId]] = {}
        for claim in self.dra.claims.values():
            for device_id in filter(self._class_of, claim.devices):
                listed = self.dra.devices.get(device_id)
                found.setdefault(listed.node if listed else claim.node, set()).add(device_id)
        return found

    def _class_of(self, device_id: DeviceId) -> str | None:
        if device_id.driver not in DRIVERS.values():
            return None
        if listed := self.dra.devices.get(device_id):
            return class_of(listed)
        # A claim keeps its device while the driver restarts and lists none.
        return next((name for kind, name in _NVIDIA_TYPES.items() if f"-{kind}-" in device_id.name), device_id.driver)

    def count(self, device_ids: Iterable[DeviceId]) -> dict[str, int]:
        """The GPUs among these by class, each once."""
        return dict(Counter(filter(None, map(self._class_of, set(device_ids)))))

    def allocated_on(self, node: str) -> set[DeviceId]:
        return self._allocated.get(node, set())

    def free_on(self, node: str) -> list[Device]:
        """What new claims could have, all at once."""
        return self.free_beside(node, self.allocated_on(node)) if self.on(node) else []

    def free_beside(self, node: str, held: set[DeviceId]) -> list[Device]:
        devices = self.on(node)
        taken = [device for device in devices if device.id in held]
        return side_by_side((device for device in devices if not device.taints), taken)

    def held_by(self, pod: Object) -> set[DeviceId]:
        """Other pods may hold the same through a shared claim. Admin access, which monitors have, holds nothing."""
        claims = filter(None, (self.dra.claims.get(each.name) for each in claims_of(pod) if each.name))
        return {device_id for claim in claims for device_id in claim.devices if self._class_of(device_id)}

    def given_to(self, container: Object, pod: Object) -> list[Grant]:
        """The GPUs that one container can reach through claims, with admin access too."""
        names = (entry["name"] for entry in pod["spec"].get("resourceClaims") or ())
        by_name, grants = dict(zip(names, claims_of(pod))), []
        for use in dig(container, "resources", "claims", default=()):
            claim = self.dra.claims.get(by_name[use["name"]].name)
            grants += [own for own in (claim.grants if claim else ()) if use.get("request") in (None, own.request)]
        return [grant for grant in grants if self._class_of(grant.device)]

    @cached_property
    def classes(self) -> dict[str, str]:
        """The vendor of each device class that can give a GPU: the vendors' own, and those that a site has added."""
        found = {name: vendor for name, vendor in CLASS_VENDORS.items() if name in self.dra.classes}
        for name, selectors in self.dra.classes.items():
            gpus = (device for devices in self.by_node.values() for device in devices)
            if name not in found and (gpu := next((own for own in gpus if selects(selectors, own) is not False), None)):
                found[name] = CLASS_VENDORS[gpu.id.driver]
        return found

    def classes_like(self, vendors_class: str) -> list[str]:
        """That class, and those of the site's own that can give one of its devices."""
        own = [name for name in self.classes if name not in CLASS_VENDORS]
        devices = [each for each in self.dra.devices.values() if class_of(each) == vendors_class] if own else []
        alike = (name for name in own if any(selects(self.dra.classes[name], each) is not False for each in devices))
        return [vendors_class, *alike]

    def asked_by(self, pod: Object) -> set[str]:
        """The GPU classes that its claims name, whether or not it has their devices yet."""
        claims = (self.dra.claims.get(own.name) or self.dra.templates.get(own.template) for own in claims_of(pod))
        requests = (request for claim in filter(None, claims) for choices in claim.requests for request in choices)
        return {own.device_class for own in requests if not own.is_admin and own.device_class in self.classes}


NO_DRA = DraGpus(Dra(lambda _kind: ()))
