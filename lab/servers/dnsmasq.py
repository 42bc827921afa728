"""A real dnsmasq that is the site's DNS and DHCP server in one."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lab import site
from lab.sandbox import Sandbox
from lab.servers.bind import REVERSE_ZONE, ask
from lab.servers.dhcpd import existing_mac

SERVICE = "dnsmasq"


def _nodes() -> str:
    nodes = {f"{name}.{site.CLUSTER_DOMAIN}": ip for name, ip in site.EXISTING_NODES.items()}
    return "# The cluster's nodes\n" + "".join(
        [f"dhcp-host={existing_mac(ip)},{ip},{name},12h\n" for name, ip in nodes.items()]
        + [f"host-record={name},{ip}\n" for name, ip in nodes.items()]
    )


class Dnsmasq:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE
        self.config = self.folder / "dnsmasq.conf"

    def start(self) -> None:
        nodes = self.files()[1]
        nodes.parent.mkdir(parents=True)
        nodes.write_text(_nodes())
        self.config.write_text(f"""# Kept by hand.
no-hosts
no-resolv
no-ping
listen-address={site.SERVICES}
domain={site.CLUSTER_DOMAIN}
local=/{site.ZONE}/{REVERSE_ZONE}/
address=/apps.{site.CLUSTER_DOMAIN}/{site.API}
host-record=api.{site.CLUSTER_DOMAIN},api-int.{site.CLUSTER_DOMAIN},{site.API}
dhcp-range={",".join(site.DYNAMIC_RANGE)},12h
dhcp-option=option:router,{site.GATEWAY}
dhcp-option=option:dns-server,{site.SERVICES}
dhcp-leasefile={self.folder}/leases
conf-dir={nodes.parent}
""")
        # --no-daemon also keeps it from changing its user, which the namespace would forbid.
        self.sandbox.start(SERVICE, ["dnsmasq", "--no-daemon", f"--conf-file={self.config}"])
        self.sandbox.wait_until(SERVICE, lambda: self.query(f"api.{site.CLUSTER_DOMAIN}", "A"))

    def host_vars(self) -> dict[str, Any]:
        return self.sandbox.host_vars()

    def role_vars(self) -> dict[str, Any]:
        settings = {"provider": "dnsmasq", "config": str(self.config)}
        return {
            f"{role}_{key}": value for role in ("dns_records", "dhcp_reservations") for key, value in settings.items()
        }

    def query(self, name: str, record_type: str) -> list[str]:
        return ask(self.sandbox, name, record_type)

    def files(self) -> list[Path]:
        return [self.config, self.folder / "dnsmasq.d/nodes.conf"]
