"""Host names, IP addresses and MACs as people type them, in one spelling each."""

from __future__ import annotations

import ipaddress
import re
from typing import Any

from .errors import GpuFleetError

_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_MAC_IN_OCTETS = re.compile(r"[0-9a-f]{1,2}([:-])[0-9a-f]{1,2}(\1[0-9a-f]{1,2}){4}")
_MAC_IN_WORDS = re.compile(r"[0-9a-f]{4}(\.?)[0-9a-f]{4}\1[0-9a-f]{4}")


def host_name(typed: Any) -> str:
    """Lower case, without the final dot."""
    text = str(typed).strip()
    name = text.lower().removesuffix(".")
    if not text.isascii() or len(name) > 253 or not all(map(_LABEL.fullmatch, name.split("."))):
        raise GpuFleetError(
            f"{text[:300]!r} is not a host name: between the dots it takes 1 to 63 letters, digits and inner hyphens"
        )
    return name


def host_address(typed: Any) -> str:
    text = str(typed).strip()
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        hint = " without the prefix length" if "/" in text else " such as 192.0.2.31, without leading zeros"
        raise GpuFleetError(f"{text[:100]!r} is not an IP address: give one{hint}") from None
    special = ("loopback", "multicast", "unspecified", "link_local", "reserved")
    if kind := next((kind for kind in special if getattr(address, f"is_{kind}")), "scoped" if "%" in text else None):
        raise GpuFleetError(f"{text!r} cannot be a node's address: it is {kind.replace('_', '-')}")
    return str(address)


def mac_address(typed: Any) -> str:
    if isinstance(typed, int):
        raise GpuFleetError(f"{typed} is a number, not a MAC. YAML reads 52:54:00:12:34:56 as one: put it in quotes")
    text = str(typed).strip().lower()
    if _MAC_IN_OCTETS.fullmatch(text):
        octets = [octet.zfill(2) for octet in re.split("[:-]", text)]
    elif _MAC_IN_WORDS.fullmatch(text):
        octets = re.findall("..", text.replace(".", ""))
    else:
        raise GpuFleetError(f"{str(typed)[:100]!r} is not a MAC such as '52:54:00:ab:cd:ef'")
    if int(octets[0], 16) & 1 or set(octets) == {"00"}:
        raise GpuFleetError(f"{text} cannot be a network card's MAC: it is multicast or all zero")
    return ":".join(octets)
