"""A hypervisor whose VMs really run, on libvirt's QEMU driver.

Its cards are made up and its libvirtd has no privileges. So just before a domain starts, its `virsh` takes the host
devices out and does what a privileged libvirtd would: it plugs a tap device into the bridge that the domain names.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path

from lab.sandbox import Sandbox
from lab.servers.libvirt import SOCKETS, Hypervisor


class RunningHypervisor(Hypervisor):
    def __init__(self, sandbox: Sandbox, name: str) -> None:
        super().__init__(sandbox, name)
        self.uri = f"qemu+unix:///session?socket={SOCKETS}/{name}/libvirt/libvirt-sock"

    def start(self, cards: Sequence[str], iommu: bool = True) -> None:
        self.sysfs.add_server(cards, iommu)
        home = f"{SOCKETS}/{self.name}"  # short enough for QEMU's sockets
        self.sandbox.run(["mkdir", "-p", f"{home}/libvirt"])
        self.sandbox.run(["tee", f"{home}/libvirt/qemu.conf"], stdin='stdio_handler = "file"\nmax_core = 0\n')
        # KVM works only on some machines, and the proof is to be the same on all.
        if os.path.exists("/dev/kvm"):
            (self.folder / "no-kvm").touch(mode=0)
            self.sandbox.run(["mount", "--bind", self.folder / "no-kvm", "/dev/kvm"])
        # QEMU leaves libvirtd's process group but not its PID namespace, so it ends with the sandbox. The shell
        # is that namespace's init, and collects the orphans.
        contained = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", '"$@" & wait', "sh"]
        as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
        places = ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR")
        environment = {**dict.fromkeys(places, home), "LIBVIRT_DRIVER_DIR": str(self._only_the_qemu_driver())}
        self.sandbox.start(self.service, [*contained, *as_user, "libvirtd"], environment)
        enter = ["nsenter", f"--pid=/proc/{self.sandbox.pid(self.service)}/ns/pid_for_children"]
        wrapper = self.sandbox.lab_module("lab.guests.qemu_host", self.name)
        self.sandbox.write_program("virsh", [*wrapper, *enter, shutil.which("virsh") or "/usr/bin/virsh"])
        self.sandbox.wait_until(self.service, lambda: "<domain type='qemu'" in self._virsh("capabilities").stdout, 600)

    def _only_the_qemu_driver(self) -> Path:
        folder = self.folder / "drivers"
        folder.mkdir()
        for driver in Path("/usr/lib").glob("*/libvirt/connection-driver/libvirt_driver_qemu.so"):
            (folder / driver.name).symlink_to(driver)
        return folder

    def console(self, domain: str) -> str:
        file = self._console_file(domain)
        return file.read_text(errors="replace") if file.exists() else ""

    def _console_file(self, domain: str) -> Path:
        return self.folder / f"{domain}.console"

    def make_startable(self, virsh: list[str], name: str) -> None:
        domain = ET.fromstring(subprocess.run([*virsh, "dumpxml", name], capture_output=True, check=True).stdout)
        [devices] = domain.findall("devices")
        for hostdev in devices.findall("hostdev"):
            devices.remove(hostdev)
        for serial in devices.iterfind("serial"):
            ET.SubElement(serial, "log", file=str(self._console_file(name)))
        for interface in devices.iterfind("interface[@type='bridge']"):
            [source], [mac] = interface.findall("source"), interface.findall("mac")
            tap = "vm" + mac.attrib["address"].replace(":", "")
            self.sandbox.ip(f"tuntap add {tap} mode tap user 0", f"link set {tap} master {source.attrib['bridge']} up")
            interface.remove(source)
            interface.set("type", "ethernet")
            ET.SubElement(interface, "target", dev=tap, managed="no")
        subprocess.run([*virsh, "define", "/dev/stdin"], input=ET.tostring(domain), check=True)


if __name__ == "__main__":
    folder, hypervisor, *command = sys.argv[1:]
    if command[-2] == "start":
        RunningHypervisor(Sandbox(Path(folder)), hypervisor).make_startable(command[:-2], command[-1])
    os.execvp(command[0], command)
