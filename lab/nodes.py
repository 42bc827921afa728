"""Node objects as a kubelet would register them, and the hardware behind them."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from lab.api import Object, manifest, timestamp
from lab.files import write_whole
from lab.releases import Release

KUBELET_PORT = 10250


@dataclass(frozen=True)
class PciDevice:
    """Lower-case hex without a prefix: 10de, 26b9, 0302."""

    vendor: str
    device: str
    pci_class: str
    subsystem: str = "0000"


@dataclass(frozen=True)
class Slot:
    """Where a VM finds a GPU, and which of a hypervisor's cards that is."""

    address: str
    card: str


def record_slots(folder: Path, node: str, slots: Sequence[Slot]) -> None:
    """In the order of its GPUs among its devices."""
    write_whole(folder / "machines" / f"{node}.slots.json", json.dumps([asdict(slot) for slot in slots]))


def slots_of(folder: Path, node: str) -> list[Slot]:
    file = folder / "machines" / f"{node}.slots.json"
    return [Slot(**slot) for slot in json.loads(file.read_text())] if file.exists() else []


def record_devices(folder: Path, node: str, devices: Sequence[PciDevice]) -> None:
    """What the node's kernel sees on its PCI bus; NFD and the driver read it."""
    write_whole(folder / "machines" / f"{node}.json", json.dumps([asdict(device) for device in devices]))


def devices_of(folder: Path, node: str) -> list[PciDevice]:
    try:
        with open(f"{folder}/machines/{node}.json", "rb", buffering=0) as file:
            return list(_devices_in(file.read()))
    except FileNotFoundError:
        return []


@functools.cache
def _devices_in(text: bytes) -> tuple[PciDevice, ...]:
    return tuple(PciDevice(**device) for device in json.loads(text))


def ready_condition(ready: bool) -> Object:
    status, reason = ("True", "KubeletReady") if ready else ("False", "KubeletNotReady")
    return {"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": timestamp()}


def node_manifest(
    name: str,
    address: str,
    release: Release,
    roles: Sequence[str] = ("worker",),
    cpu: str = "8",
    ready: bool = True,
    architecture: str = "amd64",
) -> Object:
    resources = {"cpu": cpu, "memory": "32Gi", "pods": "250", "ephemeral-storage": "100Gi"}
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": architecture,
        **{f"node-role.kubernetes.io/{role}": "" for role in roles},
    }
    taints = [{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}] if "worker" not in roles else []
    status = {
        "capacity": resources,
        "allocatable": resources,
        "conditions": [ready_condition(ready)],
        "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET_PORT}},
        "nodeInfo": {
            "architecture": architecture,
            "operatingSystem": "linux",
            "kernelVersion": release.kernel,
            "kubeletVersion": release.kubelet,
            "osImage": f"Red Hat Enterprise Linux CoreOS {release.rhcos} (Plow)",
        },
    }
    return manifest("Node", name, metadata={"labels": labels}, spec={"taints": taints}, status=status)
