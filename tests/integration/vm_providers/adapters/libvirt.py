"""A real libvirtd with the test driver."""

import contextlib
import os
import xml.etree.ElementTree as ET

from lab import site
from lab.errors import LabError
from lab.hardware import CATALOGUE
from lab.servers.image_mirror import ImageMirror
from lab.servers.libvirt import Hypervisor
from tests.integration.vm_providers.adapters.base import CARDS, Base, Machine


class Adapter(Base):
    writes = (
        r"^virsh .* (define|start|shutdown|destroy|autostart|undefine) "
        r"|^os\.(rename \S+|remove \S+\.(qcow2|ign|cluster)$)"
    )
    is_inside = True

    def __init__(self, sandbox):
        super().__init__(sandbox)
        self._mirror, self._host = ImageMirror(sandbox), Hypervisor(sandbox, "kvm")
        self._mirror.start()
        self._host.start(CARDS)

    def options(self):
        host, image = self._host, {name.replace("-", "_"): value for name, value in self._mirror.disk().items()}
        places = {"uri": host.uri, "sysfs_root": host.sysfs.root, "storage_dir": host.images, "bridge": site.BRIDGE}
        return places | {"cluster_images": [image | {"architecture": os.uname().machine}]}

    def _names(self, *options):
        return self._host.virsh("list", "--name", *options).split()

    def _files(self, pattern="*"):
        return sorted(file for file in self._host.images.glob(pattern) if file.is_file())

    def reset(self):
        for name in self._names("--all"):
            with contextlib.suppress(LabError):
                self._host.virsh("destroy", name)
            self._host.virsh("undefine", name)
        for file in self._files():
            file.unlink()

    def add_foreign(self, name, model):
        address = f"<address domain='0' bus='{0x31 + CARDS.index(model)}' slot='0' function='0'/>"
        card = f"<hostdev mode='subsystem' type='pci' managed='yes'><source>{address}</source></hostdev>"
        file = self._host.folder / "foreign.xml"
        file.write_text(
            f"<domain type='test'><name>{name}</name><memory>65536</memory><os><type>hvm</type></os>"
            f"<devices>{card}</devices></domain>"
        )
        self._host.virsh("define", str(file))
        self._host.virsh("start", name)

    def _machine(self, name, running):
        domain = ET.fromstring(self._host.virsh("dumpxml", name))
        guest = self._host.guest(domain)
        models = filter(None, (CATALOGUE.by_pci_id(device.vendor, device.device) for device in guest.devices))
        sizes = int(domain.findtext("vcpu")), int(domain.findtext("memory")) // 1024
        disk = _identity(guest.disk) if guest.disk and guest.disk.exists() else None
        return Machine(running, sorted(model.name for model in models), *sizes, guest.mac, guest.ignition, disk)

    def machines(self):
        running = self._names()
        return {name: self._machine(name, name in running) for name in self._names("--all")}

    def disks(self):
        return set(map(_identity, self._files("*.qcow2")))

    def everything(self):
        # A running domain's XML has an id, which differs after each start.
        domains = [self._host.virsh("dumpxml", name) for name in self._names("--all")]
        return domains, self._names("--all", "--autostart"), list(map(_identity, self._files()))

    def leftovers(self):
        kept = [file.with_suffix(suffix) for file in self._files("*.qcow2") for suffix in (".qcow2", ".cluster")]
        return [file.name for file in self._files() if file not in kept]


def _identity(file):
    return file.name, file.stat().st_mtime_ns
