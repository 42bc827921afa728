"""A real DHCP client, plugged into the site's bridge for one request."""

from __future__ import annotations

import secrets
import shlex
from dataclasses import dataclass

from lab import site
from lab.sandbox import Sandbox

# udhcpc hands the lease to a script; this one only reports it, and configures nothing.
REPORTER = '#!/bin/sh\n[ "$1" != bound ] || printf "lease|%s|%s|%s\\n" "$ip" "$hostname" "$dns"\n'


@dataclass(frozen=True)
class Lease:
    ip: str
    host_name: str | None
    dns_servers: list[str]


def request_lease(sandbox: Sandbox, mac: str, bridge: str = site.BRIDGE, seconds: int = 10) -> Lease | None:
    """What the site's DHCP server gives to this MAC, or None when it offers nothing for `seconds`."""
    tag = secrets.token_hex(4)
    card, port, reporter = f"card{tag}", f"port{tag}", sandbox.folder / f"udhcpc-{tag}"
    # The script is written in the child: a file that one thread has open for writing cannot be run by another.
    script = f"""set -e
trap 'ip link delete {card}; rm -f "$1"' EXIT
printf %s {shlex.quote(REPORTER)} > "$1"
chmod +x "$1"
ip link add {card} address {shlex.quote(mac)} type veth peer name {port}
ip link set {port} master {shlex.quote(bridge)} up
ip link set {card} up
busybox udhcpc -i {card} -s "$1" -f -q -n -B -C -T 1 -t {seconds} || true
"""
    for line in sandbox.run(["sh", "-c", script, "sh", reporter]).stdout.splitlines():
        if line.startswith("lease|"):
            _, ip, host_name, dns_servers = line.split("|")
            return Lease(ip, host_name or None, dns_servers.split())
    return None
