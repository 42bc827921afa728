"""The guard's taint in the collection's MachineSets.

Their nodes then have it before NFD has seen them, and the autoscaler adds none for a pod that the taint would keep off.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...kube.custom_resources import Change
from ...kube.kinds import MACHINE_SET, Object
from ...kube.objects import dig, is_ours
from ...kube.ownership import gitops_owner
from ...machines.machine_sets.machine_api import machine_spec, provider_spec
from ...machines.machine_sets.platforms import platform_of
from ...machines.owners import MACHINE
from .taints import MARK, TAINTS


def marked_key(item: Object) -> str:
    """The key of the taint that the guard has given a Machine or a MachineSet."""
    return str(dig(machine_spec(item), "metadata", "annotations", MARK, default=""))


def _may_write(item: Object) -> bool:
    authorities = {dig(item, part, "authoritativeAPI") for part in ("spec", "status")}
    return not gitops_owner(item) and authorities <= {None, "", "MachineAPI"}


def _other_taints(item: Object) -> list[Object]:
    return [taint for taint in machine_spec(item).get("taints") or () if taint["key"] != marked_key(item)]


def _settings(key: str | None, taints: list[Object]) -> Object:
    return {"metadata": {"annotations": {MARK: key}}, "taints": taints or None}


def tainting_changes(machine_sets: Iterable[Object], vendors: Collection[str]) -> list[Change]:
    """The Machines that exist keep their spec."""
    changes = []
    for item in (item for item in machine_sets if is_ours(item) and _may_write(item)):
        platform, taints = platform_of(provider_spec(item)), machine_spec(item).get("taints") or []
        vendor = platform.hardware(provider_spec(item)).gpus.vendor if platform else None
        if vendor in vendors and all(taint["key"] != TAINTS[vendor]["key"] for taint in taints):
            spec = _settings(TAINTS[vendor]["key"], [*_other_taints(item), TAINTS[vendor]])
            changes.append(Change(MACHINE_SET, item, {"template": {"spec": spec}}, exists=True))
    return changes


def untainting_changes(machine_sets: Iterable[Object], machines: Iterable[Object]) -> list[Change]:
    """The Machines too, since each puts its taints back on its Node."""
    changes = []
    for kind, items in ((MACHINE_SET, machine_sets), (MACHINE, machines)):
        for item in (item for item in items if marked_key(item) and _may_write(item)):
            spec = _settings(None, _other_taints(item))
            changes.append(Change(kind, item, spec if kind == MACHINE else {"template": {"spec": spec}}, exists=True))
    return changes
