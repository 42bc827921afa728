"""A real libvirtd with only its network driver, and a network whose dnsmasq serves the site's subnet.

Networks need the system daemon, whose folders are fixed. They are covered with the lab's, for that daemon alone.
"""

from __future__ import annotations

import glob
from pathlib import Path
from typing import Any

from lab import site
from lab.errors import LabError
from lab.sandbox import Sandbox
from lab.servers.dhcpd import existing_mac

SERVICE = "libvirtd-network"
NAME, BRIDGE = "site", "virbr-site"
DRIVER = "libvirt/connection-driver/libvirt_driver_network.so"
URI = "network:///system"
# libvirt's dnsmasq leaves its parent's process group. It ends with the process namespace instead.
OWN_NAMESPACES = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def _definition() -> str:
    hosts = "".join(
        f"<host mac='{existing_mac(ip)}' name='{name}' ip='{ip}'/>" for name, ip in site.EXISTING_NODES.items()
    )
    # An open network needs no firewall, and a dnsmasq that stays root needs no second user.
    return f"""<network xmlns:dnsmasq='http://libvirt.org/schemas/network/dnsmasq/1.0'>
  <name>{NAME}</name>
  <forward mode='open'/>
  <bridge name='{BRIDGE}' stp='off' delay='0'/>
  <dns enable='no'/>
  <ip address='{site.GATEWAY}' netmask='255.255.255.0'>
    <dhcp><range start='{site.DYNAMIC_RANGE[0]}' end='{site.DYNAMIC_RANGE[1]}'/>{hosts}</dhcp>
  </ip>
  <dnsmasq:options>
    <dnsmasq:option value='user=root'/>
    <dnsmasq:option value='group='/>
    <dnsmasq:option value='no-ping'/>
    <dnsmasq:option value='dhcp-option=option:dns-server,{site.SERVICES}'/>
  </dnsmasq:options>
</network>
"""


class LibvirtNetwork:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE

    def start(self) -> None:
        """Takes the site's subnet over from the site's bridge, whose addresses stay reachable inside the sandbox."""
        for part in ("drivers", "etc", "var/lib", "var/log", "var/cache"):
            (self.folder / part).mkdir(parents=True)
        drivers = [path for folder in ("/usr/lib/*", "/usr/lib64") for path in glob.glob(f"{folder}/{DRIVER}")]
        if not drivers:
            raise LabError("libvirt's network driver is not installed.")
        (self.folder / "drivers" / Path(drivers[0]).name).symlink_to(drivers[0])
        (self.folder / "etc/libvirtd.conf").write_text('auth_unix_rw = "none"\nauth_unix_ro = "none"\n')
        (self.folder / "network.xml").write_text(_definition())
        self.sandbox.ip(f"address flush dev {site.BRIDGE}", f"address add {site.SERVICES}/32 dev {site.BRIDGE}")
        script = (
            'mount --bind "$1/etc" /etc/libvirt && mount --bind "$1/var" /var && ln -s /run /var/run && exec libvirtd'
        )
        command = [*OWN_NAMESPACES, "sh", "-c", script, "sh", str(self.folder)]
        self.sandbox.start(SERVICE, command, {"LIBVIRT_DRIVER_DIR": str(self.folder / "drivers")})
        self.sandbox.wait_until(
            SERVICE, lambda: not self.sandbox.run(["virsh", "-c", URI, "net-list"], False).returncode
        )
        self.virsh("net-define", str(self.folder / "network.xml"))
        self.virsh("net-start", NAME)

    def virsh(self, *arguments: str) -> str:
        return self.sandbox.run(["virsh", "--quiet", "--connect", URI, *arguments]).stdout

    def role_vars(self) -> dict[str, Any]:
        return {
            "dhcp_reservations_provider": "libvirt",
            "dhcp_reservations_libvirt_uri": URI,
            "dhcp_reservations_libvirt_network": NAME,
        }

    def files(self) -> list[Path]:
        """The saved definition, and the hosts that the running dnsmasq was given."""
        return [
            self.folder / f"etc/qemu/networks/{NAME}.xml",
            self.folder / f"var/lib/libvirt/dnsmasq/{NAME}.hostsfile",
        ]
