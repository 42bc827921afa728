"""Starts the lab's vCenter: govmomi's simulator, with what lab/servers/vcsim adds. It has one datacenter and cluster.

A running VM becomes a machine of the lab. Its template is like the RHCOS OVA: EFI with Secure Boot, and hardware 15.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import ssl
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from lab import site
from lab.api import Api, manifest
from lab.errors import LabError
from lab.files import write_whole
from lab.hardware import BMC_VIDEO, NIC, ROOT_PORT, profile
from lab.install import vcsim
from lab.nodes import PciDevice
from lab.pki import Authority
from lab.sandbox import Sandbox, wait_until

SERVICE, PORT = "vcenter", 9444
USER, PASSWORD = "gpufleet@vsphere.local", "vcenter-s3cret-Qm7"
DATACENTER, DATASTORE, NETWORK, PORT_GROUP, TEMPLATE = "DC0", "LocalDS_0", "VM Network", "DC0_DVPG0", "rhcos"
vim: Any = importlib.import_module("pyVmomi").vim


def function(address: str, device: PciDevice, bar_mib: int = 0, passthrough: bool = True) -> dict[str, Any]:
    return {"address": address, "ids": asdict(device), "barMiB": bar_mib, "enabled": passthrough, "active": passthrough}


def _functions(cards: Sequence[str]) -> Iterator[dict[str, Any]]:
    for address, device in {"0000:00:01.0": ROOT_PORT, "0000:03:00.0": BMC_VIDEO, "0000:04:00.0": NIC}.items():
        yield function(address, device, passthrough=False)
    for index, card in enumerate(map(profile, cards)):
        for number, device in enumerate(card.devices):
            yield function(f"0000:{0x31 + index:02x}:00.{number}", device, 0 if number else card.bar_mib)


def result_of(task: Any) -> Any:
    wait_until(lambda: task.info.state in ("success", "error"), "a task of vCenter")
    if error := task.info.error:
        raise LabError(" ".join([error.msg, *(detail.message for detail in error.faultMessage)]))
    return task.info.result


class Vsphere:
    """The first lines of each file in lab/servers/vcsim say what it refuses."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE
        self.authority = Authority(self.folder / "pki")
        self.hold_clones = self.folder / "hold-clones"

    def start(self, cards: Mapping[str, Sequence[str]]) -> None:
        """`cards` has each host's cards, by its name."""
        self.authority.create()
        self.authority.issue(SERVICE, hosts=[site.SERVICES, "127.0.0.1"]).rename(self.folder / "vcenter.pem")
        (self.folder / "password").write_text(PASSWORD)
        self.plug_in(cards)
        (guests := self.sandbox.folder / "guests").mkdir(exist_ok=True)
        command = [vcsim.program(), self.folder, f"{site.SERVICES}:{PORT}", USER, guests / "vsphere.json"]
        self.sandbox.start(SERVICE, list(map(str, command)), env={"TMPDIR": str(self.folder)})
        self.sandbox.wait_until(SERVICE, lambda: "listening" in self.sandbox.log(SERVICE))
        self.add_vm(TEMPLATE).MarkAsTemplate()

    def plug_in(self, cards: Mapping[str, Sequence[str]]) -> None:
        """The number of hosts cannot change once it has started."""
        hosts = [{"name": name, "memoryGiB": 512, "functions": list(_functions(own))} for name, own in cards.items()]
        write_whole(self.folder / "hosts.json", json.dumps(hosts))

    @contextlib.contextmanager
    def editing_hosts(self) -> Iterator[list[dict[str, Any]]]:
        hosts = self.hosts()
        yield hosts
        write_whole(self.folder / "hosts.json", json.dumps(hosts))

    def hosts(self) -> list[dict[str, Any]]:
        return list(json.loads((self.folder / "hosts.json").read_text()))

    def vms(self) -> list[dict[str, Any]]:
        """As they are after the last write."""
        self.content.sessionManager.currentSession  # noqa: B018 - it is answered only once that write is published
        return list(json.loads((self.folder / "vms.json").read_text()))

    def writes(self) -> list[str]:
        return [line for line in self.sandbox.log(SERVICE).splitlines() if line.startswith("write ")]

    def connection(self, hostname: str = site.SERVICES, port: int = PORT) -> dict[str, Any]:
        ca_file = str(self.authority.certificate)
        return {"hostname": hostname, "port": port, "username": USER, "password": PASSWORD, "ca_file": ca_file}

    @functools.cached_property
    def connection_from_outside(self) -> dict[str, Any]:
        return self.connection("127.0.0.1", self.sandbox.publish(SERVICE, site.SERVICES, PORT))

    def node_vars(self) -> dict[str, Any]:
        """For a controller inside the sandbox. A node also needs gpu_node_hypervisor."""
        return {"gpu_node_provider": "vsphere", "passthrough_vm_vsphere_connection": self.connection()}

    def become_platform_of(self, api: Api, server: str = site.SERVICES, datacenter: str = DATACENTER) -> None:
        """New Nodes are then tainted until the stand-in `vsphere_cloud` finds their VMs."""
        config = (
            f'[Global]\nsecret-name = "vsphere-creds"\n\n[VirtualCenter "{server}"]\ndatacenters = "{datacenter}"\n'
        )
        api.ensure(manifest("Namespace", "openshift-config"))
        api.ensure(config_map := manifest("ConfigMap", "cloud-provider-config", "openshift-config"))
        api.patch(config_map, {"data": {"config": config}})
        infrastructure = manifest("Infrastructure", "cluster")
        api.patch(infrastructure, {"spec": {"cloudConfig": {"name": "cloud-provider-config", "key": "config"}}})
        api.set_status(infrastructure, {"platform": "VSphere", "platformStatus": {"type": "VSphere"}})

    @functools.cached_property
    def content(self) -> Any:
        """The administrator's session."""
        context = ssl.create_default_context(cafile=self.authority.certificate)
        port = self.connection_from_outside["port"]
        stub = importlib.import_module("pyVim.connect").SmartStubAdapter("127.0.0.1", port, sslContext=context)
        content = vim.ServiceInstance("ServiceInstance", stub).RetrieveContent()
        content.sessionManager.Login(USER, PASSWORD)
        return content

    def all(self, kind: Any) -> list[Any]:
        return list(self.content.viewManager.CreateContainerView(self.content.rootFolder, [kind], True).view)

    def find(self, name: str, kind: Any = vim.VirtualMachine) -> Any:
        return next(each for each in self.all(kind) if each.name == name)

    def add_vm(self, name: str, *devices: Any, folder: Any = None, **settings: Any) -> Any:
        """On the first host, and off. `settings` are those of a ConfigSpec."""
        kinds = vim.vm.device
        backing = kinds.VirtualDisk.FlatVer2BackingInfo(fileName=f"[{DATASTORE}]", diskMode="persistent")
        disk = kinds.VirtualDisk(key=2000, controllerKey=1000, unitNumber=0, capacityInKB=16 * 2**20, backing=backing)
        own = [
            kinds.ParaVirtualSCSIController(key=1000, controllerKey=100, busNumber=0, sharedBus="noSharing"),
            disk,
            kinds.VirtualVmxnet3(key=4000, backing=kinds.VirtualEthernetCard.NetworkBackingInfo(deviceName=NETWORK)),
        ]
        changes = [
            kinds.VirtualDeviceSpec(operation="add", device=each, fileOperation="create" if each is disk else None)
            for each in (*own, *devices)
        ]
        like_the_ova = {
            "guestId": "rhel7_64Guest",
            "version": "vmx-15",
            "numCPUs": 2,
            "numCoresPerSocket": 2,
            "memoryMB": 4096,
            "firmware": "efi",
            "bootOptions": vim.vm.BootOptions(efiSecureBootEnabled=True),
        }
        files = vim.vm.FileInfo(vmPathName=f"[{DATASTORE}]")
        spec = vim.vm.ConfigSpec(name=name, files=files, deviceChange=changes, **like_the_ova | settings)
        host, folder = self.find(self.hosts()[0]["name"], vim.HostSystem), folder or self.find("vm", vim.Folder)
        return result_of(folder.CreateVM_Task(spec, host.parent.resourcePool, host))

    def add_foreign(self, name: str, address: str, is_dynamic: bool = False, running: bool = True) -> Any:
        """Someone else's VM with the first host's card at this address or, if dynamic, with one like it."""
        host, kinds = self.hosts()[0], vim.vm.device.VirtualPCIPassthrough
        ids = next(each["ids"] for each in host["functions"] if each["address"] == address)
        vendor, system = int(ids["vendor"], 16), f"system-of-{host['name']}"
        backing = kinds.DeviceBackingInfo(id=address, deviceId=ids["device"], vendorId=vendor, systemId=system)
        if is_dynamic:
            allowed = kinds.AllowedDevice(vendorId=vendor, deviceId=int(ids["device"], 16))
            backing = kinds.DynamicBackingInfo(allowedDevice=[allowed])
        window = {"pciPassthru.use64bitMMIO": "TRUE", "pciPassthru.64bitMMIOSizeGB": "512"}
        options = [vim.option.OptionValue(key=key, value=value) for key, value in window.items()]
        card = kinds(key=13000, backing=backing)
        vm = self.add_vm(name, card, version="vmx-17", memoryReservationLockedToMax=True, extraConfig=options)
        if running:
            result_of(vm.PowerOnVM_Task())
        return vm

    def clear(self) -> None:
        """Deletes every VM but the template, and every host's marks."""
        for vm in (vm for vm in self.all(vim.VirtualMachine) if vm.name != TEMPLATE):
            if vm.runtime.powerState != "poweredOff":
                result_of(vm.PowerOffVM_Task())
            result_of(vm.Destroy_Task())
        for attribute in self.content.customFieldsManager.field:
            self.content.customFieldsManager.RemoveCustomFieldDef(attribute.key)
