"""Where a new VM comes from and where it goes: the template, the folder, the pool, the datastore and the network."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import GpuFleetError
from ...wording import listing
from .connection import vim
from .host import Host
from .inventory import NAMES_SHOWN, Inventory, read_config
from .model import Config, Listed, Network, network_key, passthroughs_among

DEFAULT_TEMPLATE = "rhcos"
# ESXi writes these into a VM's settings when it first starts it.
_TRACES_OF_A_BOOT = ("monitor.phys_bits_used", "softPowerOff", "vmotion.checkpointFBSize")


def typed(entry: Mapping[str, Any], option: str) -> str:
    return str(entry.get(option) or "").strip()


class Source:
    """`entry` is the VM's in the module's options. `images` are the cluster's OVAs."""

    def __init__(
        self, inventory: Inventory, host: Host, entry: Mapping[str, Any], images: Sequence[Mapping[str, Any]]
    ) -> None:
        self._inventory, self._host, self._entry = inventory, host, entry
        ova = next((image["location"] for image in images if image.get("architecture") == "x86_64"), None)
        self._import_advice = f"Deploy {ova or 'the RHCOS OVA of the cluster release'}, and never start it."

    @functools.cached_property
    def template(self) -> Listed:
        inventory, name = self._inventory, typed(self._entry, "template") or DEFAULT_TEMPLATE
        found, datacenter = inventory.templates(name), inventory.datacenter(self._host.ref)
        found = [vm for vm in found if inventory.datacenter(vm.host) == datacenter] or found
        if not found:
            raise GpuFleetError(
                f"vCenter has no template {name}. Name yours in passthrough_vm_vsphere_template, or make one. "
                f"{self._import_advice}"
            )
        if len(found) > 1:
            paths = listing(sorted(map(inventory.path_of, found)))
            raise GpuFleetError(f"The template {name} fits {paths}. Give its path in passthrough_vm_vsphere_template.")
        if not found[0].is_readable:
            raise GpuFleetError(f"vCenter cannot read the template {name}. Look at its host and its datastore.")
        return found[0]

    @functools.cached_property
    def config(self) -> Config:
        return read_config(self._inventory.session, self.template.ref)

    def check_template(self) -> None:
        template, config = self.template, self.config
        if template.running or template.host_name or any(map(config.setting, _TRACES_OF_A_BOOT)):
            raise GpuFleetError(
                f"The template {template.name} has been started, and Ignition runs only on a disk's first boot, so a "
                f"clone may never join. Make a new one. {self._import_advice}"
            )
        if len(config.disks) != 1 or not config.system_disk or passthroughs_among(config.devices):
            raise GpuFleetError(
                f"The template {template.name} must have one disk, at SCSI 0:0, and no PCI device. "
                f"{self._import_advice}"
            )

    def _network_names(self) -> str:
        return listing(sorted(network.name for network in self._host.offer.networks), NAMES_SHOWN)

    def named_network(self) -> Network | None:
        if not (name := typed(self._entry, "network")):
            return None
        found = [each for each in self._host.offer.networks if name.lower() in (each.name.lower(), each.key.lower())]
        if len(found) != 1:
            keys = listing([each.key for each in found])
            problem = f"fits several port groups. Give the key of one: {keys}" if found else "is not on its host"
            raise GpuFleetError(f"The network {name} {problem}. {self._host.name} has {self._network_names()}.")
        return found[0]

    def template_network(self) -> Network:
        key = self.config.nic and network_key(self.config.nic)
        if found := next((each for each in self._host.offer.networks if each.key == key), None):
            return found
        raise GpuFleetError(
            f"The template is on no network of {self._host.name}. Set passthrough_vm_vsphere_network to the "
            f"cluster's machine network, one of {self._network_names()}."
        )

    def folder(self) -> Any:
        inventory = self._inventory
        datacenter = inventory.datacenter(self._host.ref)
        if name := typed(self._entry, "folder"):
            return inventory.place(vim.Folder, "folder", name, datacenter.vmFolder)
        is_beside = inventory.datacenter(self.template.folder) == datacenter
        return self.template.folder if is_beside else datacenter.vmFolder

    def pool(self) -> Any:
        root, name = self._host.offer.root_pool, typed(self._entry, "resource_pool")
        return self._inventory.place(vim.ResourcePool, "resource_pool", name, root) if name else root

    def datastore(self, disk: Any) -> str:
        """The one that is named, or else that of this disk."""
        datastores = self._host.offer.datastores
        name = typed(self._entry, "datastore").rpartition("/")[2] or disk.backing.fileName[1:].partition("]")[0]
        if found := name if name in datastores else next((n for n in datastores if n.lower() == name.lower()), None):
            return found
        raise GpuFleetError(
            f"Its host {self._host.name} has no datastore {name}. Set passthrough_vm_vsphere_datastore to one of "
            f"{listing(sorted(datastores), NAMES_SHOWN)}."
        )

    def location(self, disk: Any) -> Any:
        datastore = self._host.offer.datastores[self.datastore(disk)]
        return vim.vm.RelocateSpec(host=self._host.ref, pool=self.pool(), datastore=datastore)
