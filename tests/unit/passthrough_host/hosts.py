"""Made-up hypervisors: a root folder, stand-ins for the distribution's tools, and a boot that runs our real script."""

import os
import re
import shutil
import subprocess

from lab.hardware import Sysfs
from plugins.module_utils.machines.hypervisor.machine import Machine
from plugins.module_utils.machines.hypervisor.setup import converge

DEFAULTS = {"gpus": None, "allow_boot_console": False, "kernel_arguments": [], "state": "present", "catalogue": []}
SCRIPTS = {
    "rhel": "usr/lib/dracut/modules.d/90gpufleet-vfio/gpufleet-vfio.sh",
    "debian": "etc/initramfs-tools/scripts/init-top/00-gpufleet-vfio",
}
# Like the real one, it drops each argument that has the name of a new one.
GRUBBY = """
import pathlib, sys
file = pathlib.Path("boot/entries")
entries = [line.split() for line in file.read_text().splitlines()]
if sys.argv[1] == "--info=ALL":
    print("".join(f'index={n}\\nargs="{" ".join(entry)}"\\n' for n, entry in enumerate(entries)))
else:
    new = sys.argv[2].removeprefix("--args=").split()
    names = [argument.split("=")[0] for argument in new]
    file.write_text("".join(" ".join([a for a in e if a.split("=")[0] not in names] + new) + "\\n" for e in entries))
"""
UPDATE_GRUB = """
for file in etc/default/grub etc/default/grub.d/*.cfg; do [ ! -e "$file" ] || . "./$file"; done
echo "  linux /vmlinuz $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT" > boot/grub/grub.cfg
"""


class Host:
    def __init__(self, folder, monkeypatch, family, cpu="GenuineIntel", architecture="x86_64"):
        self.root, self.family, self.tools = folder / "root", family, folder / "tools"
        self.machine = Machine(self.root, architecture)
        self.sysfs = Sysfs(self.root / "sys")
        self.tools.mkdir()
        # Only these can be found, so that no tool of this machine runs.
        for name in ("env", "sh", "cat"):
            (self.tools / name).symlink_to(shutil.which(name))
        monkeypatch.setenv("PATH", str(self.tools))
        monkeypatch.setattr("plugins.module_utils.programs.SBIN", [])
        self.write("etc/hostname", "kvm\n")
        self.write("proc/cpuinfo", f"vendor_id\t: {cpu}\n")
        self.write("proc/cmdline", "ro quiet\n")
        self.write("proc/sys/kernel/random/boot_id", "1\n")
        self.tool("modprobe", "")
        if family == "rhel":
            self.write("boot/entries", "ro quiet $tuned_params\nro quiet\n")
            (self.tools / "grubby.py").write_text(GRUBBY)
            self.tool("grubby", f'/usr/bin/python3 -S {self.tools}/grubby.py "$@"')
        else:
            self.write("etc/default/grub", 'GRUB_CMDLINE_LINUX_DEFAULT="quiet"\nGRUB_CMDLINE_LINUX="ro"\n')
            self.write("boot/grub/grub.cfg", "  linux /vmlinuz ro quiet\n")
            self.write("etc/initramfs-tools/update-initramfs.conf", "")
            self.tool("update-grub", UPDATE_GRUB)
            self.tool("mkinitramfs", "")
        self.initramfs_tool = "dracut" if family == "rhel" else "update-initramfs"
        self.mend_initramfs_tool()

    def mend_initramfs_tool(self):
        self.tool(self.initramfs_tool, f"cat {SCRIPTS[self.family]} > boot/initramfs || true")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def read(self, path):
        return (self.root / path).read_text()

    def tool(self, name, body):
        (self.tools / name).write_text(f"#!/bin/sh\nset -e\ncd {self.root}\n{body}\n")
        (self.tools / name).chmod(0o755)

    def run(self, check=False, **params):
        return converge(DEFAULTS | params, check, self.machine)

    def files(self):
        return {f: (f.read_bytes(), f.stat().st_mtime_ns) for f in self.root.rglob("*") if f.is_file()}

    def reserved(self):
        overrides = self.root.glob("sys/devices/*/*/driver_override")
        return sorted(file.parent.name for file in overrides if file.read_text() == "vfio-pci\n")

    def next_command_lines(self):
        if self.family == "rhel":
            return self.read("boot/entries").splitlines()
        return [self.read("boot/grub/grub.cfg").partition("/vmlinuz")[2].strip()]

    def reboot(self):
        self.write("proc/cmdline", self.next_command_lines()[0])
        self.write("proc/sys/kernel/random/boot_id", os.urandom(8).hex())
        self.write("dev/kmsg", "")
        script = re.sub(r"(?<=[ =])/(sys|dev)/", rf"{self.root}/\1/", self.read("boot/initramfs"))
        subprocess.run(["sh", "-euc", script], check=True)
        for address in self.reserved():
            (self.sysfs.folder(address) / "driver").unlink(missing_ok=True)
            (self.sysfs.folder(address) / "driver").symlink_to(self.root / "sys/bus/pci/drivers/vfio-pci")
