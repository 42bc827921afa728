"""Reads vCenter's inventory, and finds things in it by the names that people type."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from ...errors import GpuFleetError
from ...wording import listing
from .connection import Session, vim
from .model import Config, Listed, Network, Offer, nics_among

_LISTED = (
    *("name", "parent", "runtime.host", "runtime.powerState", "runtime.connectionState", "config.template"),
    *("config.annotation", "guest.hostName", "network", "recentTask"),
)
DEVICES = "config.hardware.device"
NAMES_SHOWN = 10


def _listed(ref: Any, read: dict[str, Any]) -> Listed:
    return Listed(
        ref=ref,
        name=unquote(read["name"] or ""),
        folder=read["parent"],
        host=read["runtime.host"],
        power=str(read["runtime.powerState"]),
        # A VM that is still being cloned has no configuration.
        is_readable=read["runtime.connectionState"] == "connected" and read["config.template"] is not None,
        is_template=bool(read["config.template"]),
        notes=read["config.annotation"] or "",
        host_name=read["guest.hostName"] or "",
        networks=list(read["network"] or ()),
        tasks=list(read["recentTask"] or ()),
    )


def read_config(session: Session, vm: Any) -> Config:
    read = session.read([vm], "config", "snapshot")[vm]
    return Config(read["config"], bool(read["snapshot"] and read["snapshot"].rootSnapshotList))


class Inventory:
    """As it was when this was made."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.vms = [_listed(*item) for item in session.read_all(vim.VirtualMachine, *_LISTED).items()]
        self._tree: dict[Any, dict[str, Any]] = {}
        for kind in (vim.Folder, vim.Datacenter, vim.ComputeResource, vim.ResourcePool, vim.HostSystem):
            self._tree |= session.read_all(kind, "name", "parent")
        self.hosts = [ref for ref in self._tree if isinstance(ref, vim.HostSystem)]

    def name(self, ref: Any) -> str:
        return unquote(self._tree[ref]["name"]) if ref in self._tree else "an unknown place"

    def lineage(self, ref: Any) -> Iterator[Any]:
        """The object and those above it, the root folder last."""
        while ref is not None:
            yield ref
            ref = self._tree.get(ref, {}).get("parent")

    def path(self, ref: Any) -> str:
        """As install-config.yaml and govc write it: /dc/vm/folder."""
        return "".join(f"/{self.name(each)}" for each in reversed(list(self.lineage(ref))[:-1]))

    def path_of(self, vm: Listed) -> str:
        return f"{self.path(vm.folder)}/{vm.name}"

    def datacenter(self, ref: Any) -> Any:
        return next((each for each in self.lineage(ref) if isinstance(each, vim.Datacenter)), None)

    def vm(self, name: str) -> Listed | None:
        found = [vm for vm in self.vms if vm.name.lower() == name.lower()]
        if len(found) > 1:
            raise GpuFleetError(
                f"vCenter has {len(found)} VMs of this name: {listing(sorted(map(self.path_of, found)))}. "
                "Rename those that are not the node's."
            )
        return found[0] if found else None

    def host(self, typed: str) -> Any:
        found = [ref for ref in self.hosts if self.name(ref).lower() == typed.lower().removesuffix(".")]
        if len(found) != 1:
            names = listing(sorted(map(self.name, self.hosts)), NAMES_SHOWN) or "none that this account may see"
            problem = f"{typed} is not one" if typed else "It needs gpu_node_hypervisor, the name of one"
            raise GpuFleetError(f"{problem} of vCenter's hosts: {names}.")
        return found[0]

    def templates(self, typed: str) -> list[Listed]:
        return [vm for vm in self.vms if _ends(self.path_of(vm), typed)]

    def place(self, kind: Any, option: str, typed: str, within: Any) -> Any:
        """The folder or resource pool below `within` whose path ends as typed."""
        below = [ref for ref in self._tree if isinstance(ref, kind) and within in self.lineage(ref)]
        found = [ref for ref in below if _ends(self.path(ref), typed)]
        if len(found) != 1:
            problem = "fits more than one of" if found else "is none of"
            paths = listing(sorted(map(self.path, found or below)), NAMES_SHOWN)
            raise GpuFleetError(f"passthrough_vm_vsphere_{option} is {typed}, which {problem} {paths}.")
        return found[0]

    def offer(self, host: Any) -> Offer:
        cluster = self._tree[host]["parent"]
        read = self.session.read([cluster], "environmentBrowser", "resourcePool")[cluster]
        target = read["environmentBrowser"].QueryConfigTarget(host)
        networks = [Network(unquote(each.name), each.name, each.network.network) for each in target.network]
        networks += [
            Network(unquote(group.portgroupName), group.portgroupKey, group.portgroup, group.switchUuid)
            for group in target.distributedVirtualPortgroup
            if not group.uplinkPortgroup
        ]
        return Offer(
            networks,
            {unquote(each.name): each.datastore.datastore for each in target.datastore},
            {each.pciDevice.id.lower(): each for each in target.pciPassthrough},
            read["resourcePool"],
        )

    def macs(self, vms: Iterable[Listed]) -> dict[str, set[str]]:
        """By the VM's name."""
        names = {vm.ref: vm.name for vm in vms}
        found: dict[str, set[str]] = {}
        for ref, read in self.session.read(list(names), DEVICES).items():
            found.setdefault(names[ref], set()).update(
                (nic.macAddress or "").lower() for nic in nics_among(read[DEVICES] or [])
            )
        return found

    def users_of(self, disk: Any, but: Any) -> list[str]:
        """The names of the other VMs that have this disk. vCenter protects it only while one of them runs."""
        file, on_its_datastore = disk.backing.fileName, set(disk.backing.datastore.vm)
        names = {vm.ref: vm.name for vm in self.vms if vm.ref != but and vm.ref in on_its_datastore}
        return [
            names[ref]
            for ref, read in self.session.read(list(names), DEVICES).items()
            if any(getattr(device.backing, "fileName", None) == file for device in read[DEVICES] or ())
        ]


def _ends(path: str, typed: str) -> bool:
    whole = "/" + typed.strip("/").lower()
    return path.lower() == whole if typed.startswith("/") else path.lower().endswith(whole)
