"""The lab's vCenter, with one host that has cards and one that has none."""

import base64
from pathlib import Path

from lab.hardware import gpus_among
from lab.nodes import PciDevice
from lab.servers.vsphere import PASSWORD, TEMPLATE, Vsphere
from tests.integration.vm_providers.adapters.base import CARDS, Base, Machine

HOST = "esx-1.example.com"
IGNITION = "guestinfo.ignition.config.data"


def _disk(file):
    return str(file), Path(file).stat().st_mtime_ns


class Adapter(Base):
    writes = r"<(\w+_Task|ShutdownGuest|SetField|AddCustomFieldDef) "
    secrets = (PASSWORD,)

    def __init__(self, sandbox):
        super().__init__(sandbox)
        self.vsphere = Vsphere(sandbox)
        self.vsphere.start({HOST: CARDS, "esx-2.example.com": ()})
        functions = self.vsphere.hosts()[0]["functions"]
        self._models = {f["address"]: gpu.name for f in functions for gpu in gpus_among([PciDevice(**f["ids"])])}

    def options(self):
        return {"connection": self.vsphere.connection_from_outside}

    def vm_options(self):
        return {"host": HOST}

    def reset(self):
        self.vsphere.clear()

    def add_foreign(self, name, model):
        self.vsphere.add_foreign(name, next(address for address, own in self._models.items() if own == model))

    def _vms(self, are_kept):
        return [vm for vm in self.vsphere.vms() if vm["name"] != TEMPLATE and ("_kept" in vm["name"]) == are_kept]

    def machines(self):
        return {
            vm["name"]: Machine(
                running=vm["running"],
                models=sorted(self._models[address] for address in vm["devices"] if address in self._models),
                cpus=vm["cpus"],
                memory_mib=vm["memory_mib"],
                mac=vm["macs"][0],
                ignition=base64.b64decode(vm["settings"].get(IGNITION, "")).decode() or None,
                disk=_disk(vm["disks"][0]),
            )
            for vm in self._vms(are_kept=False)
        }

    def disks(self):
        files = self.vsphere.folder.rglob("*.vmdk")
        return {_disk(file) for file in files if not file.stem.endswith("-flat") and file.stem != TEMPLATE}

    def everything(self):
        return self.vsphere.writes()

    def leftovers(self):
        """The VM that holds a kept disk must be nothing else."""
        kept = self._vms(are_kept=True)
        return [vm["name"] for vm in kept if vm["running"] or vm["devices"] or vm["macs"] or IGNITION in vm["settings"]]
