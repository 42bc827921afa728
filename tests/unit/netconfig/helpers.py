"""Calls the modules' work in this process, and asks the vendors' checkers for a second opinion."""

import subprocess
from pathlib import Path

from lab.ansible_env import ansible_environment
from plugins.module_utils.network.dhcp.update import update_hosts
from plugins.module_utils.network.dns.zone_update import update_zones
from plugins.module_utils.network.options import Options

NODE, NODE_MAC, NODE_IP = "gpu-1.ocp4.example.com", "52:54:00:0a:02:1f", "192.0.2.31"
QUERY = {"server": None, "port": None, "source_address": None, "wait_timeout": 20}
SERVICE = {"service": None, "restart_command": None}


def write(folder, files):
    """Returns the main file."""
    for name, text in files.items():
        Path(folder, name).parent.mkdir(exist_ok=True, parents=True)
        Path(folder, name).write_bytes(text.replace("HERE", str(folder)).encode("latin-1"))
    return Path(folder, next(iter(files)))


def contents(folder):
    """Without backups."""
    return {
        str(path.relative_to(folder)): path.read_bytes().decode("latin-1")
        for path in Path(folder).rglob("*")
        if path.is_file() and not path.name.endswith("Z~")
    }


def record(name=NODE, kind="A", value=NODE_IP, state="present"):
    return {"name": name, "type": kind, "value": value, "state": state}


def both_ways(name=NODE, ip=NODE_IP, state="present"):
    return [record(name, "AAAA" if ":" in ip else "A", ip, state), record(ip, "PTR", name, state)]


def host(name=NODE, mac=NODE_MAC, ip=NODE_IP, **more):
    return {"name": name, "mac": mac, "ip": ip, **more}


def call(work, params, settings):
    options = {name: settings.pop(name) for name in list(settings) if name in Options.__dataclass_fields__}
    params = {name: str(value) if isinstance(value, Path) else value for name, value in (params | settings).items()}
    return work(params, Options(**options))


def zone_records(path, records, origin="example.com", **settings):
    unset = dict.fromkeys(("zones", "config", "view", "directory", "rndc_command"))
    return call(update_zones, {"path": path, "origin": path and origin, "records": records} | unset | QUERY, settings)


def dhcp_hosts(path, file_format, hosts, **settings):
    params = {"path": path, "format": file_format, "hosts": hosts, "ask_dns": False}
    return call(update_hosts, params | SERVICE, settings)


def vendor(*command, folder=None):
    return subprocess.run(command, cwd=folder, env=ansible_environment(), capture_output=True, timeout=60)


def as_bind_reads(path, origin="example.com"):
    """(name, TTL, type, data) of each record but the SOA, and the serial. None if the zone does not load."""
    done = vendor("named-checkzone", "-q", "-i", "local", "-D", "-o", "-", origin, path, folder=path.parent)
    if done.returncode:
        return None
    rows = [line.split(None, 4) for line in done.stdout.decode("latin-1").splitlines() if line[:1] not in " \t;"]
    records = {(name.lower(), int(ttl), kind, data) for name, ttl, _, kind, data in rows if kind != "SOA"}
    return records, next(int(row[4].split()[2]) for row in rows if row[3] == "SOA")


CHECKERS = {
    "isc": lambda path: ("dhcpd", "-t", "-cf", path),
    "kea": lambda path: ("kea-dhcp4", "-t", path),
    "dnsmasq": lambda path: ("dnsmasq", "--test", f"--conf-file={path}"),
    "named": lambda path: ("named-checkconf", path),
}


def is_accepted(file_format, path):
    return vendor(*CHECKERS[file_format](path), folder=path.parent).returncode == 0
