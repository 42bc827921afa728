"""The option `records`, checked and in one spelling."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...addresses import host_address, host_name
from ...errors import GpuFleetError
from ..options import given, is_present, read_each
from .names import reverse_name
from .plan import ADDRESS_TYPES, RecordSpec, address_type

RECORDS_ARGUMENT: dict[str, Any] = {
    "type": "list",
    "elements": "dict",
    "required": True,
    "options": {
        "name": {"type": "str", "required": True},
        "type": {"type": "str", "required": True},
        "value": {"type": "str"},
        "state": {"type": "str", "default": "present"},
    },
}
_DOMAIN = re.compile(r"[a-z0-9_][a-z0-9_/-]{0,62}(\.[a-z0-9_][a-z0-9_/-]{0,62})*")


def domain_name(typed: Any) -> str:
    text = str(typed).strip()
    name = text.lower().removesuffix(".")
    if not text.isascii() or len(name) > 253 or not _DOMAIN.fullmatch(name):
        raise GpuFleetError(f"{text[:300]!r} is not a domain name")
    return name


def _pointer_name(typed: Any) -> str:
    try:
        return reverse_name(str(typed).strip())
    except ValueError:
        name = domain_name(typed)
    if re.fullmatch(r"([0-9]+\.)+in-addr\.arpa", name):
        octets = name.split(".")[:-2]
        # An RFC 2317 zone adds a fifth label.
        if len(octets) < 4 or any(int(octet) > 255 or octet != str(int(octet)) for octet in octets):
            raise GpuFleetError(f"{name} is not the reverse name of an address")
    return name


def _spec(record: Mapping[str, Any]) -> RecordSpec:
    kind, value, present = str(record["type"]).strip().upper(), record.get("value"), is_present(record.get("state"))
    if present and not given(value):
        raise GpuFleetError("it has no value")
    if kind == "PTR":
        target = host_name(value) if given(value) else ""
        if target and ("." not in target or target.rpartition(".")[2].isdigit()):
            raise GpuFleetError(f"a PTR's value is a fully qualified host name, not {target}")
        return RecordSpec(_pointer_name(record["name"]), kind, target, present)
    if kind not in ADDRESS_TYPES:
        raise GpuFleetError(f"the type is A, AAAA or PTR, not {kind[:20]!r}")
    address = host_address(value) if given(value) else ""
    if address and address_type(address) != kind:
        raise GpuFleetError(f"{address} needs a record of type {address_type(address)}, not {kind}")
    return RecordSpec(host_name(record["name"]), kind, address, present)


def read_specs(records: Iterable[Mapping[str, Any]]) -> list[RecordSpec]:
    return read_each(records, "Record", _spec)
