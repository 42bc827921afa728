"""A real Kea DHCPv4 server on the site's bridge."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lab import site
from lab.sandbox import HOLDER, Sandbox
from lab.servers.dhcpd import existing_mac

SERVICE = "kea-dhcp4"


def _configuration() -> str:
    hosts = ",\n".join(
        f'          {{ "hw-address": "{existing_mac(ip)}", "ip-address": "{ip}", '
        f'"hostname": "{name}.{site.CLUSTER_DOMAIN}" }}'
        for name, ip in site.EXISTING_NODES.items()
    )
    return f"""// Kept by hand. Never use config-write: it drops these comments.
{{
  "Dhcp4": {{
    "interfaces-config": {{ "interfaces": [ "{site.BRIDGE}/{site.SERVICES}" ] }},
    "lease-database": {{ "type": "memfile", "persist": false }},
    "subnet4": [
      {{
        "id": 1,
        "subnet": "{site.SUBNET}",
        "pools": [ {{ "pool": "{" - ".join(site.DYNAMIC_RANGE)}" }} ],
        "option-data": [
          {{ "name": "routers", "data": "{site.GATEWAY}" }},
          {{ "name": "domain-name-servers", "data": "{site.SERVICES}" }}  # ns1
        ],
        /* The cluster's nodes */
        "reservations": [
{hosts}
        ]
      }}
    ]
  }}
}}
"""


class Kea:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE
        self.config = self.folder / "kea-dhcp4.conf"

    def start(self) -> None:
        self.folder.mkdir()
        self.config.write_text(_configuration())
        # Kea does not listen on a bridge without a carrier, so one cable stays plugged in.
        self.sandbox.ip("link add kea0 up type veth peer name kea1", f"link set kea1 master {site.BRIDGE} up")
        self.sandbox.run(["mkdir", "-p", "/run/kea", "/run/lock/kea"])
        self.sandbox.wait_until(
            HOLDER, lambda: "state UP" in self.sandbox.run(["ip", "link", "show", site.BRIDGE]).stdout
        )
        self.sandbox.start(SERVICE, ["kea-dhcp4", "-c", self.config])
        self.sandbox.wait_until(SERVICE, lambda: "DHCP4_STARTED" in self.sandbox.log(SERVICE))

    def role_vars(self) -> dict[str, Any]:
        return {"dhcp_reservations_provider": "kea", "dhcp_reservations_config": str(self.config)}

    def files(self) -> list[Path]:
        return [self.config]
