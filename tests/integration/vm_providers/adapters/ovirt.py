"""The stand-in of an engine. The module only plans, so this makes its calls, with ovirt.ovirt's modules."""

import base64
import json

import ovirtsdk4
from ovirtsdk4 import types

from lab.hardware import CATALOGUE
from lab.servers.ovirt import PASSWORD, TOKEN, Ovirt
from lab.servers.ovirt_site import TEMPLATE_WITH_NIC
from tests.integration.vm_providers.adapters.base import CARDS, Base, Machine
from tests.support.running import run_module, succeeds

HOST = "rhv-1"
MODULES = "ansible_collections.ovirt.ovirt.plugins.modules"


class Adapter(Base):
    secrets = (PASSWORD, TOKEN)

    def __init__(self, sandbox):
        super().__init__(sandbox)
        self._engine = Ovirt(sandbox)
        self._engine.start({HOST: CARDS})
        self._auth = self._engine.auth_from_outside()
        self._system = ovirtsdk4.Connection(**self._auth).system_service()
        self._vms, self._disks = self._system.vms_service(), self._system.disks_service()

    def options(self):
        return {"auth": self._auth}

    def vm_options(self):
        return {"host": HOST, "template": TEMPLATE_WITH_NIC, "vnic_profile": "ovirtmgmt"}

    def call(self, module, arguments, check, writes_allowed):
        """In the two rounds of roles/passthrough_vm/tasks/ovirt_rounds.yml. A write is one call."""
        arguments, made = self.options() | arguments, []
        script = {"custom_script": base64.b64decode(arguments.pop("ignition", "")).decode()}
        first = run_module(module, arguments)
        for wish, plan in zip(arguments["vms"], first.get("vms", ()), strict=False) if not check else ():
            for is_second in (False, True)[: 2 - plan["last_round"]]:
                [own] = succeeds(run_module(module, arguments | {"vms": [wish]}))["vms"] if is_second else [plan]
                assert not is_second or (own["ok"] and own["last_round"]), own
                for kind, call in [(part, call) for part in ("disk", "nic", "vm") for call in own["calls"][part]]:
                    if len(made) == writes_allowed:
                        return {"killed_after": made}
                    made.append(json.dumps(call))
                    self._make(kind, dict(call), script)
        return first | {"changed": any(vm["actions"] for vm in first.get("vms", ()))}

    def _make(self, kind, call, script):
        if call.pop("ignition", None):
            call |= {"cloud_init": script, "cloud_init_persist": True}
        succeeds(run_module(f"{MODULES}.ovirt_{kind}", {"auth": self._auth, "poll_interval": 0, **call}))

    def reset(self):
        for vm in self._vms.list():
            self._vms.vm_service(vm.id).stop()
            self._vms.vm_service(vm.id).remove()
        for disk in self._disks.list():
            self._disks.disk_service(disk.id).remove()

    def add_foreign(self, name, model):
        pinned = types.VmPlacementPolicy(affinity=types.VmAffinity.PINNED, hosts=[types.Host(name=HOST)])
        origin = {"cluster": types.Cluster(name="Default"), "template": types.Template(name=TEMPLATE_WITH_NIC)}
        vm = self._vms.vm_service(self._vms.add(types.Vm(name=name, placement_policy=pinned, **origin), clone=True).id)
        vm.get()  # which ends its lock
        vm.host_devices_service().add(types.HostDevice(name=f"pci_0000_{0x31 + CARDS.index(model):x}_00_0"))
        vm.start()

    def _machine(self, vm):
        service = self._vms.vm_service(vm.id)
        devices = [device for device in service.host_devices_service().list() if not device.placeholder]
        models = filter(None, (CATALOGUE.by_pci_id(device.vendor.id[2:], device.product.id[2:]) for device in devices))
        return Machine(
            vm.status == types.VmStatus.UP,
            sorted(model.name for model in models),
            vm.cpu.topology.sockets * vm.cpu.topology.cores,
            vm.memory // 2**20,
            service.nics_service().list()[0].mac.address,
            vm.initialization and vm.initialization.custom_script,
            next((own.id for own in service.disk_attachments_service().list() if own.bootable), None),
        )

    def machines(self):
        return {vm.name: self._machine(vm) for vm in self._vms.list()}

    def disks(self):
        return {disk.id for disk in self._disks.list()}

    def everything(self):
        return self._engine.writes()
