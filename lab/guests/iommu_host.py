"""A hypervisor with a real kernel and libvirtd: a QEMU guest with an emulated IOMMU and emulated cards."""

from __future__ import annotations

import shlex
import subprocess
from typing import Any

from lab import site
from lab.errors import LabError
from lab.install import guest_image
from lab.sandbox import Sandbox
from lab.servers.dhcpd import Dhcpd

NAME, ADDRESS, MAC = f"kvm-real.{site.ZONE}", "192.0.2.9", "52:54:00:00:02:09"
SERVICE = "iommu-host"
BOOT_SECONDS = 900

CARD, CARDS_SECOND_FUNCTION = "0000:01:00.0", "0000:01:00.1"
TWIN = "0000:02:00.0"
CARD_WITHOUT_DRIVER = "0000:03:00.0"
CARD_BESIDE_NIC, NIC = "0000:04:01.0", "0000:04:02.0"
CATALOGUE = [
    {"name": "Bochs 1111", "vendor_id": "1234", "device_id": "1111"},
    {"name": "Testdev 5", "vendor_id": "1b36", "device_id": "0005"},
]
_DEVICES = [
    "intel-iommu,intremap=on,aw-bits=48",
    *(f"pcie-root-port,id=port{slot},chassis={slot},addr={slot}" for slot in (1, 2, 3)),
    "bochs-display,bus=port1,addr=0.0,multifunction=on,romfile=",
    "edu,bus=port1,addr=0.1",
    "bochs-display,bus=port2,romfile=",
    "pci-testdev,bus=port3",
    # The IOMMU cannot tell apart what is behind a bridge to plain PCI.
    "pcie-pci-bridge,id=plain,addr=4",
    "bochs-display,bus=plain,addr=1,romfile=",
    f"virtio-net-pci,bus=plain,addr=2,netdev=site,mac={MAC},romfile=",
    "virtio-blk-pci,drive=disk,addr=5,bootindex=1",
    "virtio-rng-pci,addr=6",
]
_SSH_OPTIONS = [
    *("-F", "/dev/null", "-i", str(guest_image.SSH_KEY), "-oIdentitiesOnly=yes", "-oIdentityAgent=none"),
    *("-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR", "-oBatchMode=yes"),
    *("-oKexAlgorithms=curve25519-sha256", "-oServerAliveInterval=30"),
    *("-oControlMaster=auto", "-oControlPersist=120", "-oControlPath=/run/guest-ssh"),
]


class IommuHost:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE
        self._ssh = sandbox.folder / "bin/guest-ssh"

    def start(self, dhcp: Dhcpd) -> None:
        """Returns at once. The console is the service's log."""
        self.folder.mkdir()
        with dhcp.config.open("a") as config:
            config.write(f"host kvm-real {{ hardware ethernet {MAC}; fixed-address {ADDRESS}; }}\n")
        self.sandbox.restart("dhcpd")
        self.sandbox.ip("tuntap add kvm-real mode tap", f"link set kvm-real master {site.BRIDGE} up")
        disk = self.folder / "disk.qcow2"
        self.sandbox.run(["qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", guest_image.DISK, disk])
        machine = ["-machine", "q35,kernel-irqchip=split", "-accel", "tcg", "-cpu", "qemu64", "-m", "2048"]
        plugs = [
            *("-nodefaults", "-display", "none", "-serial", "stdio", "-bios", "/usr/share/ovmf/OVMF.fd"),
            *("-drive", f"if=none,id=disk,file={disk},cache=unsafe"),
            *("-netdev", "tap,id=site,ifname=kvm-real,script=no,downscript=no"),
            *(word for device in _DEVICES for word in ("-device", device)),
        ]
        # The firmware hangs after a warm reset of this machine, so each reboot is a new QEMU.
        again_and_again = ["sh", "-c", 'while "$@"; do :; done', "sh"]
        self.sandbox.start(SERVICE, [*again_and_again, "qemu-system-x86_64", "-no-reboot", *machine, *plugs])
        self.sandbox.write_program(self._ssh.name, self.sandbox.inside(["ssh", *_SSH_OPTIONS]))

    def wait_until_booted(self) -> None:
        self.sandbox.wait_until(SERVICE, lambda: "lab-boot: done" in self.sandbox.log(SERVICE), BOOT_SECONDS)
        # The disk masks it to boot sooner, but `shutdown` goes through it.
        self.run("systemctl unmask systemd-logind.service; systemctl start systemd-logind.service")

    def hang_up(self) -> None:
        """Ends the shared ssh connection, which is no service of the sandbox."""
        subprocess.run([self._ssh, "-O", "exit", ADDRESS], capture_output=True, check=False)

    def host_vars(self) -> dict[str, Any]:
        return {
            "ansible_host": ADDRESS,
            "ansible_user": "root",
            "ansible_ssh_executable": str(self._ssh),
            "ansible_ssh_args": "",
            "ansible_ssh_timeout": 120,
            "ansible_python_interpreter": "/usr/bin/python3",
        }

    def run(self, script: str) -> str:
        line = [str(self._ssh), f"root@{ADDRESS}", f"sh -ec {shlex.quote(script)}"]
        done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=BOOT_SECONDS)
        if done.returncode:
            raise LabError(f"`{script}` failed in the guest: {done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout.strip()

    def drivers(self) -> dict[str, str]:
        """By PCI address, for the devices that have one."""
        links = self.run("find /sys/bus/pci/devices/*/ -maxdepth 1 -name driver -printf '%h %l\\n'")
        return {device.split("/")[5]: link.rpartition("/")[2] for device, link in map(str.split, links.splitlines())}
