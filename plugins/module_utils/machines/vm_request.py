"""The VMs that the caller asks for, checked and in one spelling."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..addresses import mac_address
from ..errors import GpuFleetError
from ..gpu.gpu_request import GpuRequest, parse_gpu_request, pci_address

VM_OPTIONS: dict[str, Any] = {
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "default": "present"},
    # Checked later, so that one VM's mistake fails that VM alone.
    **{option: {"type": "raw"} for option in ("mac", "gpus", "cpus", "memory_mib", "disk_gib")},
    "delete_disk": {"type": "bool", "default": False},
    "boot_kept_disk": {"type": "bool", "default": False},
    "warn_of_drift": {"type": "bool", "default": True},
    "node": {"type": "dict"},
}
SWAP_OPTIONS: dict[str, Any] = {
    "bad_gpus": {
        "type": "list",
        "elements": "dict",
        "options": {
            **{option: {"type": "raw"} for option in ("address", "guest_address")},
            **{option: {"type": "str"} for option in ("serial", "uuid", "evidence")},
        },
    },
    "guest_gpus": {"type": "list", "elements": "raw"},
}
# These switch on a VM that exists, and leave its settings as they are.
POWER_ON_STATES = ("started", "restarted")
STATES = ("present", "stopped", "halted", "absent", *POWER_ON_STATES)
MAX_VMS = 1000
DEFAULT_CPUS, DEFAULT_MEMORY_MIB, DEFAULT_DISK_GIB = 8, 32 * 1024, 120
# option: least and most
SIZES = {"cpus": (1, 4096), "memory_mib": (256, 64 * 2**20), "disk_gib": (1, 2**20)}
# The name is also part of file names, ours and libvirt's.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")


@dataclass(frozen=True)
class NodeStatus:
    """What node_presence_info says of the VM's Node."""

    registered: bool
    ready: bool
    drained_for: str
    version: str
    name: str = ""

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> NodeStatus:
        texts = (str(entry.get(key) or "") for key in ("drained_for", "version", "name"))
        return cls(bool(entry.get("registered")), bool(entry.get("ready")), *texts)


@dataclass(frozen=True)
class BadGpu:
    """`address` is the hypervisor's. With neither address, it is a card that the guest has lost."""

    address: str
    guest_address: str
    serial: str
    uuid: str
    evidence: str

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> BadGpu:
        addresses = (pci_address(entry[key]) if _given(entry.get(key)) else "" for key in ("address", "guest_address"))
        return cls(*addresses, *(_given(entry.get(key)) or "" for key in ("serial", "uuid", "evidence")))


@dataclass(frozen=True)
class VmSpec:
    """For a field that is None, an existing VM keeps its value and a new one gets the default."""

    name: str
    state: str = "present"
    mac: str | None = None
    gpus: GpuRequest | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    disk_gib: int | None = None
    bridge: str | None = None
    network: str | None = None
    delete_disk: bool = False
    boot_kept_disk: bool = False
    warn_of_drift: bool = True
    node: NodeStatus | None = None
    bad_gpus: tuple[BadGpu, ...] = ()
    guest_gpus: tuple[str, ...] = ()

    @property
    def host_name(self) -> str:
        """What the guest must call itself. A site may name its Nodes without their domain."""
        return (self.node and self.node.name) or self.name


def _given(value: Any) -> Any:
    return (value.strip() or None) if isinstance(value, str) else value


def _size(option: str, typed: Any) -> int | None:
    least, most = SIZES[option]
    if typed is not None and not (re.fullmatch(r"[0-9]{1,12}", str(typed)) and least <= int(typed) <= most):
        raise GpuFleetError(f"{option} must be a whole number from {least} to {most}, not {str(typed)[:50]!r}")
    return None if typed is None else int(typed)


def _spec(entry: Mapping[str, Any], bridge: str | None, network: str | None) -> VmSpec:
    given = {option: _given(value) for option, value in entry.items()}
    if not _NAME.fullmatch(given["name"] or ""):
        raise GpuFleetError("a VM's name is up to 200 letters, digits, dots, hyphens and underscores")
    if re.fullmatch(r"[0-9]+|(-*[0-9a-fA-F]){32}", given["name"]):
        raise GpuFleetError("libvirt would take this name for the id or UUID of another domain")
    state = (given.get("state") or "present").lower()
    if state not in STATES:
        raise GpuFleetError(f"state must be one of {', '.join(STATES)}, not {state!r}")
    node = NodeStatus.of(given["node"]) if given.get("node") else None
    if given.get("bad_gpus") and state != "restarted":
        raise GpuFleetError("bad_gpus needs state: restarted, since a running VM cannot give a card up")
    if state in ("halted", "absent"):
        return VmSpec(given["name"], state, delete_disk=bool(given.get("delete_disk")), node=node)
    gpus = None if given.get("gpus") is None else parse_gpu_request(given["gpus"])
    if state in POWER_ON_STATES:
        return VmSpec(
            given["name"],
            state,
            gpus=gpus,
            boot_kept_disk=bool(given.get("boot_kept_disk")),
            warn_of_drift=False,
            node=node,
            bad_gpus=tuple(map(BadGpu.of, given.get("bad_gpus") or ())),
            guest_gpus=tuple(map(pci_address, given.get("guest_gpus") or ())),
        )
    return VmSpec(
        given["name"],
        state,
        mac=None if given.get("mac") is None else mac_address(given["mac"]),
        gpus=gpus,
        cpus=_size("cpus", given.get("cpus")),
        memory_mib=_size("memory_mib", given.get("memory_mib")),
        disk_gib=_size("disk_gib", given.get("disk_gib")),
        bridge=None if network else bridge,
        network=network,
        boot_kept_disk=bool(given.get("boot_kept_disk")),
        warn_of_drift=given.get("warn_of_drift") is not False,
        node=node,
    )


def read_specs(
    entries: Sequence[Mapping[str, Any]], bridge: str | None, network: str | None
) -> tuple[list[VmSpec], dict[str, str]]:
    """The valid specs, and the reason for each invalid one by VM name."""
    if len(entries) > MAX_VMS:
        raise GpuFleetError(f"vms has {len(entries)} entries; one call takes at most {MAX_VMS}.")
    names = [str(entry["name"]).strip() for entry in entries]
    if repeated := sorted(name for name, times in Counter(names).items() if times > 1):
        raise GpuFleetError(f"vms names {', '.join(repeated)} more than once.")
    specs, refusals = [], {}
    for name, entry in zip(names, entries):
        try:
            specs.append(_spec(entry, _given(bridge), _given(network)))
        except GpuFleetError as error:
            refusals[name] = f"{error}."
    return specs, refusals
