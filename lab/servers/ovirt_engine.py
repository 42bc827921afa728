"""A stand-in of the part of oVirt's engine that a passthrough VM needs, after the API's published model.

It keeps the awkward rules: host devices need a VM pinned to one host and bring their IOMMU group as placeholders, two
VMs may hold one device but not both run, a removed VM takes its disks along, a new VM is locked at first, and only an
RHCOS VM gets its stored script as Ignition. Faults: `ignores-shutdown`, `refuses-detach`.
"""

from __future__ import annotations

import copy
import re
import secrets
import uuid
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab.hardware import CATALOGUE
from lab.nodes import PciDevice
from lab.servers import guests
from lab.servers.libvirt import Guest
from lab.servers.ovirt_site import BLANK, GIB, collections
from lab.servers.ovirt_xml import API, Fault, element, id_of, merge, reference, update

VM_PARTS = ("diskattachments", "hostdevices", "nics", "numanodes", "snapshots")
PLURALS = {
    "datacenters": "data_centers",
    "devices": "host_devices",
    "diskattachments": "disk_attachments",
    "hostdevices": "host_devices",
    "numanodes": "vm_numa_nodes",
    "storagedomains": "storage_domains",
    "vnicprofiles": "vnic_profiles",
}


def _pci_device(device: ET.Element) -> PciDevice:
    vendor, product = id_of(device, "vendor")[2:], id_of(device, "product")[2:]
    model = CATALOGUE.by_pci_id(vendor, product)
    return PciDevice(vendor, product, model.pci_class if model else "0403")


def _is_real(device: ET.Element) -> bool:
    return device.findtext("placeholder") != "true"


class Engine:
    def __init__(self, folder: Path, cards: Mapping[str, Sequence[str]]) -> None:
        self._folder = folder
        self._all = collections(cards)
        self._running: dict[str, Guest] = {}
        self._has_booted: set[str] = set()

    def answer(self, method: str, path: list[str], query: Mapping[str, str], body: ET.Element) -> ET.Element:
        match method, path:
            case "GET", _:
                return self._get(path, query)
            case "POST", ["vms"]:
                return self._add_vm(body, query.get("clone") == "true")
            case "POST", ["disks"]:
                return self._add_disk(body.findtext("name", ""), int(body.findtext("provisioned_size", "0")))
            case "PUT", ["disks", disk]:
                return self._update_disk(self._one("disks", disk), body)
            case "DELETE", ["disks", disk]:
                if self._users_of(disk):
                    raise Fault(409, "Cannot remove Virtual Disk. It is attached to a VM.")
                return self._remove_disk(disk)
            case _, ["vms", vm, *rest]:
                return self._change_vm(method, self._one("vms", vm), rest, body)
        raise Fault(405, f"The stand-in has no {method} {'/'.join(path)}.")

    def _has_fault(self, fault: str) -> bool:
        return fault in (self._folder / "faults").read_text().split()

    def _one(self, collection: str, identity: str) -> ET.Element:
        for item in self._all.get(collection, ()):
            if id_of(item) == identity:
                return item
        raise Fault(404, f"Entity not found: {identity}")

    def _named(self, collection: str, wanted: ET.Element | None) -> ET.Element:
        for item in self._all[collection] if wanted is not None else ():
            assert wanted is not None
            if id_of(wanted) == id_of(item) or wanted.findtext("name") == item.findtext("name"):
                return item
        raise Fault(400, f"No such entity in {collection}.")

    def _parts(self, vm: ET.Element, part: str) -> list[ET.Element]:
        return self._all[f"vms/{id_of(vm)}/{part}"]

    def _users_of(self, disk: str) -> list[ET.Element]:
        return [vm for vm in self._all["vms"] if disk in map(id_of, self._parts(vm, "diskattachments"))]

    def _get(self, path: list[str], query: Mapping[str, str]) -> ET.Element:
        if (items := self._all.get("/".join(path))) is not None:
            if search := query.get("search"):
                name = re.match(r'name="?([^" ]+)', search)
                items = [item for item in items if name and item.findtext("name", "").lower() == name[1].lower()]
            return element(PLURALS.get(path[-1], path[-1]), *items)
        item = self._one("/".join(path[:-1]), path[-1])
        shown = copy.deepcopy(item)
        if item.findtext("status") == "image_locked":
            update(item, status="down")
        if item.tag == "disk" and (users := self._users_of(id_of(item))):
            shown.append(element("vms", *(element("vm", id=id_of(vm)) for vm in users)))
        return shown

    def _add_disk(self, name: str, size: int) -> ET.Element:
        facts = {"name": name, "alias": name, "provisioned_size": size, "status": "ok", "storage_type": "image"}
        self._all["disks"].append(disk := element("disk", **reference("disks", str(uuid.uuid4())), **facts))
        (self._folder / id_of(disk)).touch()
        return disk

    def _update_disk(self, disk: ET.Element, body: ET.Element) -> ET.Element:
        update(disk, name=body.findtext("name"), alias=body.findtext("name"), description=body.findtext("description"))
        return disk

    def _remove_disk(self, disk: str) -> ET.Element:
        self._all["disks"].remove(self._one("disks", disk))
        (self._folder / disk).unlink()
        return element("action", status="complete")

    def _add_vm(self, body: ET.Element, clone: bool) -> ET.Element:
        if any(vm.findtext("name") == body.findtext("name") for vm in self._all["vms"]):
            raise Fault(409, "Cannot add VM. The VM name is already in use.")
        template, identity = id_of(self._named("templates", body.find("template"))), str(uuid.uuid4())
        cluster = reference("clusters", id_of(self._named("clusters", body.find("cluster"))))
        topology = {"sockets": 1, "cores": 1, "threads": 1}
        vm = element("vm", **reference("vms", identity), memory=GIB, cpu={"topology": topology}, status="image_locked")
        self._update_vm(vm, body)
        vm.remove(next(vm.iterfind("template")))
        update(vm, cluster=cluster, template=reference("templates", BLANK if clone else template))
        self._all["vms"].append(vm)
        self._all.update({f"vms/{identity}/{part}": [] for part in VM_PARTS})
        self._parts(vm, "snapshots").append(element("snapshot", id="active", snapshot_type="active"))
        for _ in self._all[f"templates/{template}/diskattachments"]:
            disk = self._add_disk("rhcos-openstack", 16 * GIB)
            self._attach_disk(vm, element("disk_attachment", bootable=True, disk={"id": id_of(disk)}))
        for nic in self._all[f"templates/{template}/nics"]:
            self._add_nic(vm, element("nic", name=nic.findtext("name")))
        return vm

    def _update_vm(self, vm: ET.Element, body: ET.Element) -> ET.Element:
        for host in body.iterfind("placement_policy/hosts/host"):
            host.attrib = reference("hosts", id_of(self._named("hosts", host)))
            host[:] = []
        if int(body.findtext("memory") or 0) > int(body.findtext("memory_policy/max") or 2**60):
            raise Fault(400, "Cannot edit VM. Memory size cannot exceed maximum memory size.")
        merge(vm, [change for change in body if change.tag not in ("cluster", "disk_attachments")])
        return vm

    def _change_vm(self, method: str, vm: ET.Element, path: list[str], body: ET.Element) -> ET.Element:
        done = element("action", status="complete")
        if path in (["shutdown"], ["stop"]):
            if path == ["stop"] or not self._has_fault("ignores-shutdown"):
                self._set_power(vm, None)
            return done
        if vm.findtext("status") != "down":
            raise Fault(409, f"Cannot change VM. Its status is {vm.findtext('status')}.")
        match method, path:
            case "PUT", []:
                return self._update_vm(vm, body)
            case "POST", ["hostdevices"]:
                return self._attach_device(vm, body)
            case "POST", ["nics"]:
                return self._add_nic(vm, body)
            case "POST", ["diskattachments"]:
                return self._attach_disk(vm, body)
            case "POST", ["snapshots"]:
                self._parts(vm, "snapshots").append(element("snapshot", id="earlier", snapshot_type="regular"))
                return self._parts(vm, "snapshots")[-1]
            case "PUT", ["nics", nic]:
                merge(changed := self._one(f"vms/{id_of(vm)}/nics", nic), body)
                return changed
            case "PUT", ["diskattachments", disk]:
                return self._resize_disk(self._one(f"vms/{id_of(vm)}/diskattachments", disk), body)
            case "POST", ["start"]:
                self._start(vm, body)
            case "DELETE", ["hostdevices", device]:
                self._detach_device(vm, self._one(f"vms/{id_of(vm)}/hostdevices", device))
            case "DELETE", ["diskattachments", disk]:
                if self._has_fault("refuses-detach") or len(self._parts(vm, "snapshots")) > 1:
                    raise Fault(409, "Cannot detach Virtual Disk.")
                self._parts(vm, "diskattachments").remove(self._one(f"vms/{id_of(vm)}/diskattachments", disk))
            case "DELETE", []:
                for attachment in self._parts(vm, "diskattachments"):
                    self._remove_disk(id_of(attachment))
                self._all["vms"].remove(vm)
            case _:
                raise Fault(405, f"The stand-in has no {method} {'/'.join(path)} for a VM.")
        return done

    def _attach_disk(self, vm: ET.Element, body: ET.Element) -> ET.Element:
        disk = id_of(self._one("disks", id_of(body, "disk")))
        if self._users_of(disk):
            raise Fault(409, "Cannot attach Virtual Disk. The disk is not shareable and is already added to a VM.")
        bootable = body.findtext("bootable") == "true"
        attachment = element("disk_attachment", id=disk, bootable=bootable, active=True, disk=reference("disks", disk))
        self._parts(vm, "diskattachments").append(attachment)
        return attachment

    def _resize_disk(self, attachment: ET.Element, body: ET.Element) -> ET.Element:
        disk, size = self._one("disks", id_of(attachment)), body.findtext("disk/provisioned_size")
        if size and int(size) < int(disk.findtext("provisioned_size", "")):
            raise Fault(409, "Cannot edit Virtual Disk. New disk size cannot be smaller than the current.")
        update(disk, provisioned_size=size)
        return attachment

    def _add_nic(self, vm: ET.Element, body: ET.Element) -> ET.Element:
        mac = body.findtext("mac/address") or f"56:6f:{secrets.token_bytes(4).hex(':')}"
        if any(nic.findtext("mac/address") == mac for other in self._all["vms"] for nic in self._parts(other, "nics")):
            raise Fault(409, f"MAC Address {mac} is already in use.")
        nic = element("nic", id=str(uuid.uuid4()), name=body.findtext("name"), mac={"address": mac})
        nic.append(
            element("link", rel="networkfilterparameters", href=f"{API}/vms/{id_of(vm)}/nics/{id_of(nic)}/filters")
        )
        self._all[f"vms/{id_of(vm)}/nics/{id_of(nic)}/filters"] = []
        self._parts(vm, "nics").append(nic)
        return nic

    def _host_of(self, vm: ET.Element) -> str:
        hosts = vm.findall("placement_policy/hosts/host")
        if len(hosts) != 1:
            raise Fault(409, "Cannot add Host Devices. VM must be pinned to exactly one host.")
        return id_of(hosts[0])

    def _attach_device(self, vm: ET.Element, body: ET.Element) -> ET.Element:
        on_host, attached = f"hosts/{self._host_of(vm)}/devices", self._parts(vm, "hostdevices")
        wanted = self._named(on_host, body)
        for device in self._all[on_host]:
            is_endpoint = device.findtext("driver") != "pcieport"
            in_group = is_endpoint and device.findtext("iommu_group") == wanted.findtext("iommu_group")
            if in_group and id_of(device) not in map(id_of, attached):
                attached.append(copy.deepcopy(device))
                update(attached[-1], placeholder=True)
        update(added := self._one(f"vms/{id_of(vm)}/hostdevices", id_of(wanted)), placeholder=False)
        return added

    def _detach_device(self, vm: ET.Element, device: ET.Element) -> None:
        update(device, placeholder=True)
        attached = self._parts(vm, "hostdevices")
        groups = {other.findtext("iommu_group") for other in attached if _is_real(other)}
        attached[:] = [other for other in attached if other.findtext("iommu_group") in groups]

    def _start(self, vm: ET.Element, action: ET.Element) -> None:
        devices, nics = self._parts(vm, "hostdevices"), self._parts(vm, "nics")
        running = [other for other in self._all["vms"] if id_of(other) in self._running] if devices else []
        neighbours = [o for o in running if self._parts(o, "hostdevices") and self._host_of(o) == self._host_of(vm)]
        in_use = {id_of(device) for other in neighbours for device in self._parts(other, "hostdevices")}
        if in_use & set(map(id_of, devices)):
            raise Fault(409, "Cannot run VM. There is no host that satisfies current scheduling constraints.")
        disks = [id_of(a) for a in self._parts(vm, "diskattachments") if a.findtext("bootable") == "true"]
        if not disks:
            raise Fault(409, "Cannot run VM without at least one bootable disk.")
        ignites = vm.findtext("os/type") == "rhcos_x64" and action.findtext("use_cloud_init") != "true"
        script = vm.findtext("initialization/custom_script") if ignites and id_of(vm) not in self._has_booted else None
        if script:
            self._has_booted.add(id_of(vm))
        mac = nics[0].findtext("mac/address", "") if nics else ""
        seen = [_pci_device(device) for device in devices if _is_real(device)]
        disk, run = self._folder / disks[0], secrets.token_hex(8)
        self._set_power(vm, Guest(vm.findtext("name", ""), mac, script, seen, disk, run))

    def _set_power(self, vm: ET.Element, guest: Guest | None) -> None:
        update(vm, status="up" if guest else "down")
        self._running.pop(id_of(vm), None)
        self._running.update({id_of(vm): guest} if guest else {})
        guests.post(self._folder.parent, "ovirt", self._running.values())
