"""The options that all DNS and DHCP modules share, and what they return."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Callable, TypeVar

from ansible.module_utils.basic import AnsibleModule

from ..errors import GpuFleetError
from ..module import wants_diff
from .storage import hard_link_warnings
from .workspace import Workspace

W = TypeVar("W")

CONFLICT_ARGUMENTS: dict[str, Any] = {
    "replace": {"type": "bool", "default": False},
    "on_conflict": {"type": "str", "choices": ["fail", "skip"], "default": "fail"},
}
FILE_ARGUMENTS: dict[str, Any] = {
    **CONFLICT_ARGUMENTS,
    "backup": {"type": "bool", "default": True},
    "edit_generated": {"type": "bool", "default": False},
    "lock_timeout": {"type": "int", "default": 300},
}


@dataclass(frozen=True)
class Options:
    replace: bool = False
    on_conflict: str = "fail"
    backup: bool = True
    edit_generated: bool = False
    lock_timeout: float = 300
    check_mode: bool = False
    diff: bool = False

    @classmethod
    def of(cls, module: AnsibleModule) -> Options:
        chosen = {name: module.params[name] for name in FILE_ARGUMENTS if module.params.get(name) is not None}
        return cls(**chosen, check_mode=module.check_mode, diff=wants_diff(module))

    def refusals(self, refused: Mapping[str, str]) -> list[dict[str, str]]:
        """The return value `refused`. Raises instead, unless the other hosts shall go ahead."""
        listed = [{"name": name, "reason": reason} for name, reason in refused.items()]
        if listed and self.on_conflict == "fail":
            names = defaultdict(list)
            for name, reason in refused.items():
                names[reason].append(name)
            reasons = " ".join(f"{', '.join(its_names)}: {reason}" for reason, its_names in names.items())
            raise GpuFleetError(reasons, refused=listed)
        return listed

    def review(self, workspace: Workspace, warnings: list[str]) -> dict[str, Any]:
        """The return values that describe an edit. Raises if a generator would overwrite it."""
        if not self.edit_generated:
            workspace.refuse_generated()
        return {
            "changed": bool(workspace.changed()),
            "files": workspace.changed(),
            "backups": [],
            "warnings": warnings + hard_link_warnings(workspace),
            **({"diff": workspace.diff()} if self.diff else {}),
        }


def read_each(entries: Iterable[Mapping[str, Any]], noun: str, read: Callable[[Mapping[str, Any]], W]) -> list[W]:
    """The entries of a list option, without duplicates. An error says which entry is wrong."""
    specs = []
    for number, entry in enumerate(entries, 1):
        try:
            specs.append(read(entry))
        except GpuFleetError as error:
            raise GpuFleetError(f"{noun} {number} ({str(entry['name'])[:100]!r}): {error}.") from None
    return list(dict.fromkeys(specs))


def is_present(state: Any) -> bool:
    word = str(state or "present").strip().lower()
    if word not in ("present", "absent"):
        raise GpuFleetError(f"state is present or absent, not {str(state)[:80]!r}")
    return word == "present"


def given(value: Any) -> bool:
    """An empty value, as a survey leaves it, is unset."""
    return value is not None and bool(str(value).strip())
