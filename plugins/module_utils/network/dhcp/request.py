"""The option `hosts`, checked and in one spelling."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...addresses import host_address, host_name, mac_address
from ...errors import GpuFleetError
from ..options import given, is_present, read_each
from .model import HostSpec

HOSTS_ARGUMENT: dict[str, Any] = {
    "type": "list",
    "elements": "dict",
    "required": True,
    "options": {
        "name": {"type": "str", "required": True},
        "mac": {"type": "raw"},
        "ip": {"type": "str"},
        "host_name": {"type": "str"},
        "state": {"type": "str", "default": "present"},
    },
}


def _spec(host: Mapping[str, Any]) -> HostSpec:
    name, present = host_name(host["name"]), is_present(host.get("state"))
    if name.rpartition(".")[2].isdigit():
        raise GpuFleetError("a host name does not end in a number")
    for key in ("mac", "ip"):
        if present and not given(host.get(key)):
            raise GpuFleetError(f"it has no {key}")
    ip = host_address(host["ip"]) if given(host.get("ip")) else ""
    if ":" in ip:
        raise GpuFleetError(
            f"{ip} is an IPv6 address. DHCPv6 knows clients by DUID, not by MAC, and is not supported: "
            "reserve the address by other means and use the provider external"
        )
    offered = host_name(host["host_name"]) if given(host.get("host_name")) else ""
    if offered not in ("", name, name.partition(".")[0]):
        raise GpuFleetError(f"host_name {offered} is neither the name nor its first label, so the PTR would disagree")
    return HostSpec(name, mac_address(host["mac"]) if given(host.get("mac")) else "", ip, offered, present)


def read_specs(hosts: Iterable[Mapping[str, Any]]) -> list[HostSpec]:
    return read_each(hosts, "Host", _spec)
