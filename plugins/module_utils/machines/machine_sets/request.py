"""The sets that the user asks for, as people type them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import GpuFleetError
from .instance_types import ACCELERATORS

SETS_OPTION = {
    "type": "list",
    "elements": "dict",
    "required": True,
    "options": {
        "name": {"type": "str", "required": True},
        "instance_type": {"type": "str"},
        "zone": {"type": "raw"},
        "replicas": {"type": "raw"},
        "min_replicas": {"type": "raw"},
        "max_replicas": {"type": "raw"},
        "accelerator": {"type": "raw"},
        "state": {"type": "str", "default": "present"},
    },
}


@dataclass(frozen=True)
class SetRequest:
    """With neither `replicas` nor `size_range`, a set keeps the size that it has."""

    name: str
    instance_type: str = ""
    zone: str = ""
    replicas: int | None = None
    size_range: tuple[int, int] | None = None
    accelerator: str = ""
    accelerator_count: int = 0
    is_absent: bool = False
    expects_taint: bool | None = None
    # Whether a smoke test can follow, so that a range gets a node for it.
    proves: bool = True


def _text(typed: Any) -> str:
    return "" if typed is None else str(typed).strip().lower()


def _number(typed: Any, what: str, least: int = 0) -> int | None:
    if not (text := _text(typed)):
        return None
    if not (match := re.fullmatch(r"([0-9]{1,6})(\.0*)?", text)) or int(match[1]) < least:
        raise GpuFleetError(f"{what} is a whole number from {least}, not {typed!r:.100}")
    return int(match[1])


def _sizes(entry: Mapping[str, Any]) -> tuple[int | None, tuple[int, int] | None]:
    replicas, least = _number(entry.get("replicas"), "replicas"), _number(entry.get("min_replicas"), "min_replicas")
    most = _number(entry.get("max_replicas"), "max_replicas", 1)
    if least is None and most is None:
        return replicas, None
    if replicas is not None:
        raise GpuFleetError("give either replicas, or min_replicas and max_replicas")
    if most is None:
        raise GpuFleetError("min_replicas needs max_replicas")
    if (least or 0) > most:
        raise GpuFleetError(f"min_replicas ({least}) is above max_replicas ({most})")
    return None, (least or 0, most)


def _accelerator(typed: Any) -> tuple[str, int]:
    given = typed if isinstance(typed, Mapping) else {"type": typed or ""}
    kind = re.sub(r"[\s_]+", "-", _text(given.get("type")))
    count = _number(given.get("count"), "accelerator.count", 1)
    if given.keys() - {"type", "count"} or not re.fullmatch(r"[a-z0-9-]*", kind) or (count and not kind):
        raise GpuFleetError(f"accelerator is like {{type: nvidia-tesla-t4, count: 1}}, not {typed!r:.100}")
    full_name = f"nvidia-tesla-{kind.rpartition('-')[2]}"
    return full_name if full_name in ACCELERATORS else kind, (count or 1) if kind else 0


def _read(name: str, entry: Mapping[str, Any]) -> SetRequest:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise GpuFleetError("a name has letters, digits and hyphens, and no hyphen at its ends")
    state, instance_type = _text(entry.get("state")) or "present", _text(entry.get("instance_type"))
    if state not in ("present", "absent"):
        raise GpuFleetError(f"state is present or absent, not {entry['state']!r:.100}")
    if state == "absent":
        return SetRequest(name, is_absent=True)
    if not re.fullmatch(r"[a-z0-9]([a-z0-9_.-]{0,61}[a-z0-9])?", instance_type):
        raise GpuFleetError(f"it needs one instance_type, such as g4dn.xlarge, and has {instance_type!r:.100}")
    zone = _text(entry.get("zone"))
    return SetRequest(name, instance_type, zone, *_sizes(entry), *_accelerator(entry.get("accelerator")))


def read_requests(
    entries: Sequence[Mapping[str, Any]], expects_taint: bool | None = None, proves: bool = True
) -> list[SetRequest]:
    """Names every entry that has a mistake."""
    requests, mistakes = [], []
    for entry in entries:
        name = _text(entry.get("name"))
        try:
            requests.append(replace(_read(name, entry), expects_taint=expects_taint, proves=proves))
        except GpuFleetError as error:
            mistakes.append(f"The set {name!r:.100}: {error}.")
    if mistakes:
        raise GpuFleetError(" ".join(mistakes))
    return requests
