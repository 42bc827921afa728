"""A real BIND that serves the site's hand-kept zones."""

from __future__ import annotations

import base64
import secrets
from pathlib import Path
from typing import Any

from lab import site
from lab.sandbox import Sandbox

SERVICE = "named"
REVERSE_ZONE = ".".join(reversed(site.SERVICES.split(".")[:3])) + ".in-addr.arpa"
CLUSTER = site.CLUSTER_DOMAIN.removesuffix(f".{site.ZONE}")


def ask(sandbox: Sandbox, name: str, record_type: str, server: str = site.SERVICES) -> list[str]:
    """The values that a DNS server in the sandbox gives, without final dots. For a PTR, `name` is the address."""
    question = ["-x", name] if record_type == "PTR" else ["-q", name, "-t", record_type]
    done = sandbox.run(["dig", "-r", "+noall", "+answer", "+time=2", "+tries=3", f"@{server}", *question], check=False)
    rows = [line.split(None, 4) for line in done.stdout.splitlines() if line and not line.startswith(";")]
    return [row[4].removesuffix(".") for row in rows if row[3] == record_type]


def _soa(serial: int) -> str:
    return f"""$TTL 1D
@	IN	SOA	ns1.{site.ZONE}. hostmaster.{site.ZONE}. (
			{serial}	; serial
			3H		; refresh
			30M		; retry
			2W		; expiry
			5M )		; negative answers
	IN	NS	ns1.{site.ZONE}.
"""


def _forward_zone() -> str:
    nodes = "".join(f"{name}.{CLUSTER}\t\tIN\tA\t{ip}\n" for name, ip in site.EXISTING_NODES.items())
    return f"""; Kept by hand. Raise the serial after each change.
{_soa(2024031100)}
gateway			IN	A	{site.GATEWAY}
ns1			IN	A	{site.SERVICES}
mirror			IN	A	{site.SERVICES}
			IN	TXT	"images\\; ask the platform team"

; The load balancer of the cluster
api.{CLUSTER}		IN	A	{site.API}
api-int.{CLUSTER}		IN	A	{site.API}
*.apps.{CLUSTER}		IN	A	{site.API}

; Its nodes
{nodes};
;EOF
"""


def _reverse_zone() -> str:
    names = [(site.GATEWAY, f"gateway.{site.ZONE}"), (site.SERVICES, f"ns1.{site.ZONE}")]
    names += [(site.API, f"{name}.{site.CLUSTER_DOMAIN}") for name in ("api", "api-int")]
    names += [(ip, f"{name}.{site.CLUSTER_DOMAIN}") for name, ip in site.EXISTING_NODES.items()]
    pointers = "".join(f"{ip.rpartition('.')[2]}\tIN\tPTR\t{name}.\n" for ip, name in names)
    return f"{_soa(7)}\n{pointers};\n;EOF\n"


def secret_key(name: str) -> str:
    """A `key` statement with a new secret."""
    secret = base64.b64encode(secrets.token_bytes(32)).decode()
    return f'key "{name}" {{\n\talgorithm hmac-sha256;\n\tsecret "{secret}";\n}};\n'


class Bind:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder / SERVICE
        self.config = self.folder / "named.conf"
        self.zone_list = self.folder / "named.conf.local"

    def write_files(self, zone_options: str = "") -> None:
        """The site's configuration and zones, as they are before any node is added."""
        forward, reverse = self.files()
        forward.parent.mkdir(parents=True, exist_ok=True)
        forward.write_text(_forward_zone())
        reverse.write_text(_reverse_zone())
        self.zone_list.write_text(
            "".join(
                f'zone "{zone}" IN {{\n\ttype master;\n\tfile "zones/{file.name}";{zone_options}\n}};\n'
                for zone, file in ((site.ZONE, forward), (REVERSE_ZONE, reverse))
            )
        )
        if not (self.folder / "rndc.key").exists():
            (self.folder / "rndc.key").write_text(secret_key("rndc-key"))
        self.config.write_text(f"""// The site's name server
options {{
	directory "{self.folder}";
	listen-on port 53 {{ 127.0.0.1; {site.SERVICES}; }};
	listen-on-v6 {{ none; }};
	pid-file none;
	session-keyfile none;
	recursion no;  # there is no way out
	dnssec-validation no;
	notify no;
}};
include "{self.folder}/rndc.key";
controls {{ inet 127.0.0.1 allow {{ 127.0.0.1; }} keys {{ "rndc-key"; }}; }};
include "{self.zone_list}";
""")

    def start(self) -> None:
        """Serves the site's zones, or whatever files were put in their place beforehand."""
        if not self.config.exists():
            self.write_files()
        self.sandbox.start(SERVICE, ["named", "-g", "-n", "1", "-c", self.config])
        self.sandbox.wait_until(SERVICE, self._has_loaded)

    def _has_loaded(self) -> bool:
        is_up = "is up and running" in self.rndc("status", check=False)
        return is_up and " running\n" in self.sandbox.log(SERVICE).rpartition("starting BIND")[2]

    def rndc_command(self) -> list[str]:
        return ["rndc", "-k", str(self.folder / "rndc.key")]

    def rndc(self, *arguments: str, check: bool = True) -> str:
        return self.sandbox.run([*self.rndc_command(), *arguments], check=check).stdout

    def host_vars(self) -> dict[str, Any]:
        return self.sandbox.host_vars()

    def role_vars(self) -> dict[str, Any]:
        return {
            "dns_records_provider": "bind",
            "dns_records_config": str(self.config),
            "dns_records_rndc_command": self.rndc_command(),
        }

    def query(self, name: str, record_type: str) -> list[str]:
        return ask(self.sandbox, name, record_type)

    def files(self) -> list[Path]:
        """The forward and the reverse zone."""
        return [self.folder / "zones/site.db", self.folder / "zones/reverse.db"]


class DynamicBind(Bind):
    """The same, with zones that take updates signed with a TSIG key."""

    KEY = "nodes"

    def start(self) -> None:
        self.write_files(f"\n\tupdate-policy {{ grant {self.KEY} zonesub ANY; }};")
        (self.folder / "nodes.key").write_text(secret_key(self.KEY))
        self.config.write_text(self.config.read_text() + f'include "{self.folder}/nodes.key";\n')
        super().start()

    @property
    def secret(self) -> str:
        return (self.folder / "nodes.key").read_text().split('"')[3]

    def update(self, command: str) -> None:
        """One command of nsupdate, as another client would send it."""
        self.sandbox.run(
            ["nsupdate", "-k", self.folder / "nodes.key"], stdin=f"server {site.SERVICES}\n{command}\nsend\n"
        )

    def role_vars(self) -> dict[str, Any]:
        return {
            "dns_records_provider": "nsupdate",
            "dns_records_server": site.SERVICES,
            "dns_records_key_name": self.KEY,
            "dns_records_key_secret": self.secret,
        }
