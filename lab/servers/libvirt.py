"""A hypervisor: a real libvirtd with libvirt's test driver, and a made-up sysfs for its cards.

The test driver parses, stores and "runs" domains, and keeps them only while a connection stays open. It
gives devices no place in the guest, so the sandbox's virsh first has pci_places.py do that.
"""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import paths, pci_places, site
from lab.errors import LabError
from lab.hardware import Sysfs
from lab.nodes import PciDevice, Slot
from lab.sandbox import Sandbox
from plugins.module_utils.gpu.catalogue import is_gpu_class

IGNITION_ENTRY = "sysinfo[@type='fwcfg']/entry[@name='opt/com.coreos/config']"
# A socket's path may have only 107 bytes, so the sockets are in the sandbox's own /run.
SOCKETS = "/run/hypervisors"


@dataclass(frozen=True)
class Guest:
    name: str
    mac: str
    ignition: str | None
    devices: list[PciDevice]
    disk: Path | None
    # Differs after each start, where the owner tells.
    run: str = ""
    slots: Sequence[Slot] = ()
    # What its first boot writes to /etc/hostname, which comes before DHCP and DNS.
    host_name: str = ""


class Hypervisor:
    def __init__(self, sandbox: Sandbox, name: str) -> None:
        self.sandbox = sandbox
        self.name = name
        self.folder = sandbox.folder / "hypervisors" / name
        self.sysfs = Sysfs(self.folder / "sys")
        self.images = self.folder / "images"
        self.service = f"libvirtd-{name}"
        self._connection = f"{self.service}-connection"
        self.uri = f"test+unix:///default?socket={SOCKETS}/{name}/libvirt/libvirt-sock"

    @classmethod
    def all(cls, sandbox: Sandbox) -> list[Hypervisor]:
        """Those that have finished starting."""
        return [cls(sandbox, marker.parent.name) for marker in sorted(sandbox.folder.glob("hypervisors/*/started"))]

    def start(self, cards: Sequence[str], iommu: bool = True) -> None:
        self.sysfs.add_server(cards, iommu)
        self._wrap_virsh()
        self._start_daemon()
        self.sandbox.start(self._connection, ["virsh", "-c", self.uri, "destroy test; event --all --loop"])
        self.sandbox.wait_until(self._connection, lambda: not self.virsh("list", "--name").strip())
        self.virsh("undefine", "test")
        (self.folder / "started").touch()

    def _wrap_virsh(self) -> None:
        place = shlex.join([sys.executable, "-IS", pci_places.__file__])
        virsh = shlex.quote(shutil.which("virsh", path=paths.search_path()) or "/usr/bin/virsh")
        script = f'case "$*" in *test+unix:*" define "*) {place} "$@";; esac; exec {virsh} "$@"'
        if not (self.sandbox.folder / "bin/virsh").exists():
            self.sandbox.write_program("virsh", ["/bin/sh", "-c", script, "virsh"])

    def _start_daemon(self) -> None:
        (self.folder / "drivers").mkdir()
        runtime = f"{SOCKETS}/{self.name}"
        self.sandbox.run(["mkdir", "-p", runtime])
        environment = {
            **dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"), str(self.folder)),
            "XDG_RUNTIME_DIR": runtime,
            **self._driver_environment(),
        }
        # As root, libvirtd would use the machine's /etc/libvirt and /var/lib/libvirt.
        as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
        self.sandbox.start(self.service, [*as_user, "libvirtd"], environment)
        self.sandbox.wait_until(self.service, lambda: self._virsh("uri").returncode == 0)

    def _driver_environment(self) -> dict[str, str]:
        # An empty folder: the test driver is built in, and the others would only probe this machine.
        return {"LIBVIRT_DRIVER_DIR": str(self.folder / "drivers")}

    def host_vars(self) -> dict[str, Any]:
        return {
            **self.sandbox.host_vars(),
            "passthrough_vm_uri": self.uri,
            "passthrough_vm_sysfs_root": str(self.sysfs.root),
            "passthrough_vm_storage_dir": str(self.images),
            "passthrough_vm_bridge": site.BRIDGE,
        }

    def virsh(self, *arguments: str) -> str:
        done = self._virsh(*arguments)
        if done.returncode:
            raise LabError(f"virsh {' '.join(arguments)} failed on {self.name}: {done.stderr.strip()}")
        return done.stdout

    def _virsh(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.sandbox.run(["virsh", "--quiet", "--connect", self.uri, *arguments], check=False)

    def events(self) -> str | None:
        """What libvirt has announced of its domains so far. None if nothing listens."""
        return self.sandbox.log(self._connection) if self.sandbox.pid(self._connection) else None

    def running_guests(self) -> list[Guest]:
        return [self.guest(domain) for domain in self.running_domains()]

    def running_domains(self) -> list[ET.Element]:
        uuids = self.virsh("list", "--state-running", "--uuid").split()
        # A domain may go between the two commands, and is then left out.
        dumps = self._virsh("; ".join(f"dumpxml {uuid}" for uuid in uuids)).stdout if uuids else ""
        return list(ET.fromstring(f"<all>{dumps}</all>"))

    def guest(self, domain: ET.Element) -> Guest:
        def attribute(path: str, name: str) -> str:
            return next((element.get(name, "") for element in domain.iterfind(path)), "")

        def address_of(element: ET.Element | None) -> str:
            parts = {} if element is None else element.attrib
            numbers = (int(parts.get(part, "0"), 16) for part in ("domain", "bus", "slot", "function"))
            return "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers)

        # With nothing but root ports in their order, a controller's index is also its bus's number.
        places = {
            address_of(hostdev.find("source/address")): address_of(hostdev.find("address"))
            for hostdev in domain.iterfind("devices/hostdev[@type='pci']")
        }
        devices = {address: self.sysfs.device(address) for address in places if self.sysfs.folder(address).exists()}
        ignition, disk = Path(attribute(IGNITION_ENTRY, "file")), attribute("devices/disk/source", "file")
        return Guest(
            name=domain.findtext("name", ""),
            mac=attribute("devices/interface/mac", "address"),
            ignition=ignition.read_text() if ignition.is_file() else None,
            devices=list(devices.values()),
            disk=Path(disk) if disk else None,
            run=domain.get("id", ""),
            slots=[
                Slot(places[address], f"{self.name}-{address}")
                for address, device in devices.items()
                if is_gpu_class(device.vendor, device.pci_class)
            ],
        )


class QemuHypervisor(Hypervisor):
    """The same with libvirt's QEMU driver, to have domains judged by it.

    Never start one that has a made-up card: this driver would look for that address on the real machine. A guest
    outlives the sandbox, so whoever starts one must stop it.
    """

    def __init__(self, sandbox: Sandbox, name: str) -> None:
        super().__init__(sandbox, name)
        self.uri = f"qemu+unix:///session?socket={SOCKETS}/{name}/libvirt/libvirt-sock"
        self._config = f"{SOCKETS}/{name}/config"

    def start(self, cards: Sequence[str], iommu: bool = True) -> None:
        self.sysfs.add_server(cards, iommu)
        self.sandbox.run(["mkdir", "-p", f"{self._config}/libvirt"])
        # Otherwise libvirtd starts a virtlogd of its own, which nothing here would stop.
        self.sandbox.run(["tee", f"{self._config}/libvirt/qemu.conf"], stdin='stdio_handler = "file"\n')
        self._start_daemon()

    def _driver_environment(self) -> dict[str, str]:
        return {"XDG_CONFIG_HOME": self._config}  # QEMU's sockets go there too
