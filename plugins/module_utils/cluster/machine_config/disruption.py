"""What it takes a node to get from one rendered config to another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...kube.kinds import Object
from .ignition import entries_of, kernel_arguments, other_parts, spelling
from .state import State

NONE, DRAIN, REBOOT = "none", "drain", "reboot"
FIRST_WITHOUT_REBOOTS = (4, 7)
BUILT_IN_POLICY = {
    "/var/lib/kubelet/config.json": {"None"},
    "/etc/containers/policy.json": {"Reload"},
    "/etc/machine-config-daemon/no-reboot/containers-gpg.pub": {"Reload"},
    "/etc/containers/registries.conf": {"Special"},
}


@dataclass(frozen=True)
class Content:
    entries: Mapping[str, Object | None]
    kernel_arguments: list[str]
    rest: Object

    @classmethod
    def of(cls, rendered: Object | None) -> Content:
        # New SSH keys need neither a drain nor a reboot.
        rest = {key: value for key, value in other_parts(rendered).items() if key != "passwd"}
        return cls(entries_of(rendered), kernel_arguments(rendered), rest)


def _actions(path: str, state: State) -> set[str]:
    policy = state.disruption_policy or (BUILT_IN_POLICY if state.version >= FIRST_WITHOUT_REBOOTS else {})
    covering = [prefix for prefix in policy if path == prefix or path.startswith(f"{prefix}/")]
    return policy[max(covering, key=len)] if covering else {"Reboot"}


def disruption(old: Content, new: Content, state: State) -> str:
    paths = old.entries.keys() | new.entries.keys()
    changed = [path for path in paths if spelling(old.entries.get(path)) != spelling(new.entries.get(path))]
    actions = {action for path in changed for action in _actions(path, state)}
    if "Reboot" in actions or old.kernel_arguments != new.kernel_arguments or old.rest != new.rest:
        return REBOOT
    # "Special" is registries.conf, which drains for all but a few edits.
    return DRAIN if actions & {"Drain", "Special"} else NONE
