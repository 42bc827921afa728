"""The nodes that a module is called for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..addresses import host_name, mac_address
from ..errors import GpuFleetError

TARGETS_OPTION = {
    "type": "list",
    "elements": "dict",
    "required": True,
    "options": {"name": {"type": "str", "required": True}, "mac": {"type": "raw"}},
}


def read_targets(entries: Sequence[Mapping[str, Any]]) -> dict[str, str | None]:
    """Each Node's name, and its machine's MAC where that is given."""
    targets: dict[str, str | None] = {}
    for entry in entries:
        name = host_name(entry["name"])
        if name in targets:
            raise GpuFleetError(f"nodes: {name} is listed twice.")
        targets[name] = mac_address(entry["mac"]) if entry.get("mac") else None
    return targets
