"""Which cards a node is to have: some of one model, or those at given PCI addresses."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import GpuFleetError

MAX_CARDS = 64
_ADDRESS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])")
_FORMS = "{model: L40S, count: 2} or a list of PCI addresses such as ['0000:3b:00.0']"


@dataclass(frozen=True)
class GpuRequest:
    count: int
    model: str | None = None
    addresses: tuple[str, ...] = ()

    def as_data(self) -> dict[str, Any] | list[str]:
        return list(self.addresses) or {"model": self.model, "count": self.count}


def pci_address(typed: Any) -> str:
    """The address as sysfs spells it, from lspci's or nvidia-smi's spelling."""
    if isinstance(typed, (int, float)):
        raise GpuFleetError(f"{typed} is a number, not a PCI address. YAML reads 0000:41:00.0 as one: put it in quotes")
    match = _ADDRESS.fullmatch(str(typed).strip().lower())
    if not match:
        raise GpuFleetError(f"{typed!r} is not a PCI address such as '0000:3b:00.0'")
    return f"{int(match[1] or '0', 16):04x}:{match[2]}"


def _by_model(typed: Mapping[Any, Any]) -> GpuRequest:
    fields = {str(key).strip().lower(): value for key, value in typed.items() if value not in (None, "")}
    if fields.keys() - {"model", "count"} or not str(fields.get("model", "")).strip():
        raise GpuFleetError(f"expected {_FORMS}, not {dict(typed)}")
    count = str(fields.get("count", 1)).strip()
    if not re.fullmatch(r"[0-9]{1,4}", count) or not 1 <= int(count) <= MAX_CARDS:
        raise GpuFleetError(f"count must be a whole number from 1 to {MAX_CARDS}, not {count!r}")
    return GpuRequest(int(count), model=str(fields["model"]).strip())


def parse_gpu_request(typed: Any) -> GpuRequest:
    if isinstance(typed, Mapping):
        return _by_model(typed)
    if isinstance(typed, str) and ":" in typed and "{" not in typed:
        typed = typed.replace(",", " ").split()
    elif isinstance(typed, float):
        typed = [typed]
    if not isinstance(typed, (list, tuple)) or not 1 <= len(typed) <= MAX_CARDS:
        raise GpuFleetError(f"expected {_FORMS} (at most {MAX_CARDS}), not {str(typed)[:100]!r}")
    addresses = [pci_address(address) for address in typed]
    if repeated := {address for address in addresses if addresses.count(address) > 1}:
        raise GpuFleetError(f"{', '.join(sorted(repeated))} is listed twice")
    return GpuRequest(len(addresses), addresses=tuple(addresses))
