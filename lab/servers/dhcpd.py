"""A real ISC dhcpd on the site's bridge."""

from __future__ import annotations

import ipaddress
from pathlib import Path
from typing import Any

from lab import site
from lab.sandbox import Sandbox

SERVICE = "dhcpd"


def existing_mac(ip: str) -> str:
    """The MAC of one of the site's existing nodes."""
    return f"52:54:00:00:02:{int(ip.rpartition('.')[2]):02x}"


def _configuration() -> str:
    network = ipaddress.ip_network(site.SUBNET)
    hosts = "".join(
        f"""
host {name} {{
  hardware ethernet {existing_mac(ip)};
  fixed-address {ip};
  option host-name "{name}.{site.CLUSTER_DOMAIN}";
}}
"""
        for name, ip in site.EXISTING_NODES.items()
    )
    return f"""# Kept by hand. Check with dhcpd -t before a restart.
authoritative;
default-lease-time 14400;
ping-check false;

subnet {network.network_address} netmask {network.netmask} {{
  option routers {site.GATEWAY};
  option domain-name-servers {site.SERVICES};  # ns1
  option domain-name "{site.CLUSTER_DOMAIN}";
  range {" ".join(site.DYNAMIC_RANGE)};
}}

# The cluster's nodes
{hosts}"""


class Dhcpd:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE
        self.config = self.folder / "dhcpd.conf"

    def start(self) -> None:
        self.folder.mkdir(exist_ok=True)
        self.config.write_text(_configuration())
        leases = self.folder / "dhcpd.leases"
        leases.touch()
        self.sandbox.start(SERVICE, ["dhcpd", "-4", "-d", "--no-pid", "-cf", self.config, "-lf", leases, site.BRIDGE])
        self.sandbox.wait_until(SERVICE, lambda: "Server starting service" in self.sandbox.log(SERVICE))

    def role_vars(self) -> dict[str, Any]:
        return {"dhcp_reservations_provider": "isc", "dhcp_reservations_config": str(self.config)}

    def files(self) -> list[Path]:
        return [self.config]
