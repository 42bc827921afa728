"""The diff of a provider's call: what it does to each VM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any


def actions_diff(vms: Iterable[Mapping[str, Any]], server: str) -> dict[str, str]:
    lines = (f"{vm['name']}: {action}\n" for vm in vms for action in vm["actions"])
    return {"before": "", "after": "".join(lines), "after_header": server}
