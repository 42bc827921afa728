"""Domain names in one spelling: lower case, no final dot, and \\DDD for whatever could be syntax."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Iterator

from ..source import to_bytes

_PLAIN = re.compile(r"[a-z0-9_*/-]+(?:\.[a-z0-9_*/-]+)*\.?")
_CHARACTER = re.compile(r"\\([0-9]{3})|\\(.)|(.)", re.DOTALL)
_SAFE = frozenset("abcdefghijklmnopqrstuvwxyz0123456789_*/-")
_CLASSLESS = re.compile(r"([0-9]{1,3})([/_-])([0-9]{1,3})")
MAX_NAME_LENGTH = 1024


def label_text(label: bytes) -> str:
    return "".join(chr(byte) if chr(byte) in _SAFE else f"\\{byte:03}" for byte in label.lower())


def wire_labels(text: str) -> list[bytes]:
    """The labels of a name as a zone file spells it; an absolute one ends with an empty label."""
    labels = [bytearray()]
    for number, escaped, plain in _CHARACTER.findall(text):
        if plain == ".":
            labels.append(bytearray())
        else:
            labels[-1] += bytes([int(number)]) if number else to_bytes(escaped or plain)
    return [bytes(label) for label in labels]


def absolute(text: str, origin: str) -> str:
    """Raises ValueError for what is no name."""
    if text in ("@", "."):
        return origin if text == "@" else ""
    if len(text) > MAX_NAME_LENGTH:
        raise ValueError(text)
    name = text.lower()
    if not (text.isascii() and _PLAIN.fullmatch(name)):
        labels = wire_labels(text)
        if not all(labels[:-1]) or not labels[0]:
            raise ValueError(text)
        name = ".".join(map(label_text, labels))
    if name.endswith("."):
        return name[:-1]
    if len(name) + len(origin) > MAX_NAME_LENGTH:
        raise ValueError(text)
    return f"{name}.{origin}" if origin else name


def parent(name: str) -> str:
    return name.partition(".")[2]


def lineage(name: str) -> Iterator[str]:
    """The name, then each domain above it, up to the root."""
    while name:
        yield name
        name = parent(name)
    yield ""


def is_within(name: str, domain: str) -> bool:
    return not domain or name == domain or name.endswith(f".{domain}")


def relative(name: str, origin: str) -> str:
    """The shortest spelling that means `name` under this origin."""
    if name == origin:
        return "@"
    return name.removesuffix(f".{origin}") if is_within(name, origin) else f"{name}."


def is_clusters_own(name: str) -> bool:
    """By the form that OpenShift prescribes, so that no caller has to say which cluster it is.

    dnsmasq spells the wildcard as plain apps.DOMAIN.
    """
    return name.partition(".")[0] in ("api", "api-int", "apps") or name.startswith("*.apps.")


def reverse_name(address: str) -> str:
    return ipaddress.ip_address(address).reverse_pointer


def is_reverse(name: str) -> bool:
    return name.endswith((".in-addr.arpa", ".ip6.arpa"))


def classless_range(label: str) -> range | None:
    """The last octets that an RFC 2317 label such as 0/25, 128-26 or 1-128 stands for."""
    match = _CLASSLESS.fullmatch(label)
    if not match:
        return None
    first, second = int(match[1]), int(match[3])
    # 0-26 is a prefix, but 0-31 is the first 32 addresses.
    may_be_prefix = match[2] != "-" or second < first or (first == 0 and second < 31)
    if 24 <= second <= 32 and first % 2 ** (32 - second) == 0 and may_be_prefix:
        return range(first, first + 2 ** (32 - second))
    return range(first, second + 1)


def classless_owners(name: str, origins: Iterable[str]) -> list[str]:
    """What the reverse name of an address would be in each RFC 2317 zone that may hold it."""
    octet, _, network = name.partition(".")
    if not (octet.isdigit() and network.endswith(".in-addr.arpa") and network.count(".") == 4):
        return []
    labels = [origin.partition(".")[0] for origin in origins if parent(origin) == network]
    return [
        f"{octet}.{label}.{network}"
        for label in labels
        if not label.isdigit() and int(octet) in (classless_range(label) or range(256))
    ]
