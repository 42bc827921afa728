"""Reads an oVirt engine through its SDK. The modules of ovirt.ovirt do all the writing."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ansible.module_utils.basic import env_fallback, missing_required_lib

from ...errors import GpuFleetError
from ...gpu.cards import PCI_BRIDGE
from ...gpu.catalogue import Catalogue
from ...gpu.models import NVSWITCH_IDS, VENDOR_IDS
from ...gpu.pci import PciFunction, address_order
from .model import Disk, Host, Template, Vm, device_address

REQUEST_SECONDS = 120
AUTH_OPTION = {
    "type": "dict",
    "apply_defaults": True,
    "options": {
        "url": {"type": "str", "fallback": (env_fallback, ["OVIRT_URL"])},
        "hostname": {"type": "str", "fallback": (env_fallback, ["OVIRT_HOSTNAME"])},
        "username": {"type": "str", "fallback": (env_fallback, ["OVIRT_USERNAME"])},
        "password": {"type": "str", "no_log": True, "fallback": (env_fallback, ["OVIRT_PASSWORD"])},
        "token": {"type": "str", "no_log": True, "fallback": (env_fallback, ["OVIRT_TOKEN"])},
        "ca_file": {"type": "path", "fallback": (env_fallback, ["OVIRT_CAFILE"])},
        "insecure": {"type": "bool", "default": False},
        "kerberos": {"type": "bool"},
        "headers": {"type": "dict", "no_log": True},
        "compress": {"type": "bool", "default": True},
        "timeout": {"type": "int", "default": 0},
    },
}


@contextlib.contextmanager
def connected(auth: Mapping[str, Any], catalogue: Catalogue) -> Iterator[Engine]:
    try:
        import ovirtsdk4
    except ImportError:
        raise GpuFleetError(missing_required_lib("ovirt-engine-sdk-python")) from None
    if not (auth["url"] or auth["hostname"]):
        raise GpuFleetError("No oVirt engine is named. Give passthrough_vm_ovirt_auth a url, or set OVIRT_URL.")
    url = auth["url"] or f"https://{auth['hostname']}/ovirt-engine/api"
    passed_on = ("username", "password", "token", "ca_file", "insecure", "kerberos", "headers", "compress")
    try:
        connection = ovirtsdk4.Connection(
            url, timeout=auth["timeout"] or REQUEST_SECONDS, **{option: auth[option] for option in passed_on}
        )
        try:
            yield Engine(connection.system_service(), catalogue)
        finally:
            with contextlib.suppress(ovirtsdk4.Error):
                connection.close(logout=not auth["token"])
    except ovirtsdk4.Error as error:
        raise GpuFleetError(
            f"The oVirt engine at {url} could not be read: {str(error).rstrip('.')}. "
            "Check the url, the credentials and the ca_file in passthrough_vm_ovirt_auth."
        ) from None


def _hex_id(thing: Any) -> str:
    return str(getattr(thing, "id", None) or "").lower().removeprefix("0x")


def _pci_class(address: str, vendor: str, product: str, driver: str | None, catalogue: Catalogue) -> str:
    """The engine does not tell it, so it is worked out for the devices whose class matters."""
    if known := catalogue.by_pci_id(vendor, product):
        return known.pci_class
    if driver == "pcieport":
        return PCI_BRIDGE
    if vendor == VENDOR_IDS["nvidia"] and address.endswith(".0"):
        return "0680" if product in NVSWITCH_IDS else "0302"
    return ""


def _function(address: str, device: Any, catalogue: Catalogue) -> PciFunction:
    vendor, product = _hex_id(device.vendor), _hex_id(device.product)
    return PciFunction(
        address=address,
        vendor_id=vendor,
        device_id=product,
        pci_class=_pci_class(address, vendor, product, device.driver, catalogue),
        subsystem_id="",
        driver=device.driver,
        iommu_group=device.iommu_group,
        numa_node=None,
        bars={},
        boot_vga=False,
        physical_function=device_address(getattr(device.physical_function, "name", None)),
        mediated_devices=(),
    )


def _host_ids(vm: Any) -> list[str]:
    return [host.id for host in getattr(vm.placement_policy, "hosts", None) or ()]


def _disk(disk: Any, bootable: bool = False) -> Disk:
    return Disk(disk.id, disk.alias or disk.name, disk.provisioned_size or 0, bootable, disk.description or "")


class Engine:
    """Names are always compared here, since the engine's search has wildcards and keywords."""

    def __init__(self, system: Any, catalogue: Catalogue) -> None:
        self._system, self._catalogue = system, catalogue
        self._vms = system.vms_service().list()
        self._hosts = system.hosts_service().list()

    def _summary(self, vm: Any) -> Vm:
        attached = self._system.vms_service().vm_service(vm.id).host_devices_service().list()
        topology = vm.cpu.topology
        return Vm(
            id=vm.id,
            name=vm.name,
            status=str(vm.status),
            comment=vm.comment or "",
            host_ids=_host_ids(vm),
            cpus=topology.sockets * topology.cores * (topology.threads or 1),
            memory_mib=vm.memory // 2**20,
            protected=bool(vm.delete_protected),
            devices={a: bool(device.placeholder) for device in attached if (a := device_address(device.name))},
        )

    def vm(self, name: str) -> Vm | None:
        found = [vm for vm in self._vms if vm.name.lower() == name.lower()]
        if len(found) > 1:
            raise GpuFleetError(f"The engine has {len(found)} VMs named {name}. Rename those that are not the node.")
        if not found:
            return None
        vm, service = self._summary(found[0]), self._system.vms_service().vm_service(found[0].id)
        vm.nics = {nic.name: getattr(nic.mac, "address", "").lower() for nic in service.nics_service().list()}
        vm.disks = [
            _disk(self._system.disks_service().disk_service(attachment.disk.id).get(), bool(attachment.bootable))
            for attachment in service.disk_attachments_service().list()
        ]
        vm.snapshots = sum(str(s.snapshot_type) not in ("active", "None") for s in service.snapshots_service().list())
        return vm

    def floating_disk(self, name: str) -> Disk | None:
        """The disk of this name, while it is detached from its VM."""
        found = [disk for disk in self._system.disks_service().list(search=f'name="{name}"') if disk.alias == name]
        if len(found) > 1:
            raise GpuFleetError(f"The engine has {len(found)} disks named {name}. Rename all but the node's.")
        # A list leaves out who uses a disk.
        if found and (holders := self._system.disks_service().disk_service(found[0].id).get().vms):
            users = [vm.name for vm in self._vms if vm.id in {holder.id for holder in holders}]
            raise GpuFleetError(f"Its disk {name} is attached to the VM {', '.join(users)}. Detach or rename it.")
        return _disk(found[0]) if found else None

    def marked_vms(self, mark: str) -> list[dict[str, Any]]:
        marked = (vm for vm in self._vms if mark in (vm.comment or ""))
        return [{"name": vm.name.lower(), "running": Vm(vm.id, vm.name, str(vm.status)).running} for vm in marked]

    def host_ids(self) -> list[str]:
        return [host.id for host in self._hosts]

    def host_id(self, typed: str) -> str:
        wanted = typed.strip().lower().removesuffix(".")
        found = [host.id for host in self._hosts if wanted in (host.name.lower(), (host.address or "").lower())]
        if len(found) != 1:
            names = ", ".join(sorted(host.name for host in self._hosts)) or "none that this user may see"
            raise GpuFleetError(f"{typed} is not the name or address of one of the engine's hosts: {names}.")
        return str(found[0])

    def host(self, host_id: str, templates: Collection[str]) -> Host:
        """Reads details only for the named templates."""
        host = next(host for host in self._hosts if host.id == host_id)
        cluster_service = self._system.clusters_service().cluster_service(host.cluster.id)
        networks = {network.id for network in cluster_service.networks_service().list()}
        profiles = self._system.vnic_profiles_service().list()
        devices = self._system.hosts_service().host_service(host_id).devices_service().list()
        by_address = {address: device for device in devices if (address := device_address(device.name))}
        return Host(
            id=host_id,
            name=host.name,
            status=str(host.status),
            cluster=cluster_service.get().name,
            passes_through=bool(getattr(host.device_passthrough, "enabled", False)),
            memory_mib=(host.memory or 0) // 2**20,
            bus=[_function(a, by_address[a], self._catalogue) for a in sorted(by_address, key=address_order)],
            vms=[self._summary(vm) for vm in self._vms if host_id in _host_ids(vm)],
            templates=self._templates(templates),
            vnic_profiles=sorted(profile.name for profile in profiles if profile.network.id in networks),
            storage_domains=sorted(domain.name for domain in self._system.storage_domains_service().list()),
        )

    def _templates(self, names: Collection[str]) -> dict[str, Template]:
        service = self._system.templates_service()
        named = [template for template in service.list() if template.name in names]
        newest = {t.name: t for t in sorted(named, key=lambda template: template.version.version_number)}
        return {
            name: Template(
                disks=[
                    bool(a.bootable) for a in service.template_service(template.id).disk_attachments_service().list()
                ],
                nics=len(service.template_service(template.id).nics_service().list()),
            )
            for name, template in newest.items()
        }
