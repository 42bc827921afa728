"""The guard's taint in the collection's MachineSets.

Their nodes then have it before they are Ready. NFD needs a minute longer, and taints only from OpenShift 4.17.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...cluster.later_nodes.node_rules import FORESEEN_NODE
from ...kube.custom_resources import Change
from ...kube.kinds import MACHINE_SET, Object
from ...kube.objects import dig, is_ours, labels_of, name_of
from ...kube.ownership import gitops_owner
from ...machines.machine_sets.machine_api import NAMESPACE, SET_LABEL, machine_spec, provider_spec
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
        if vendor and vendor in vendors and all(taint["key"] != TAINTS[vendor]["key"] for taint in taints):
            spec = _settings(TAINTS[vendor]["key"], [*_other_taints(item), TAINTS[vendor]])
            changes.append(Change(MACHINE_SET, item, {"template": {"spec": spec}}, exists=True))
    return changes


def foreseen_changes(machine_sets: Iterable[Object], nodes: Iterable[str], vendor: str) -> list[Change]:
    """For a plan: those of the sets that the run is still to create for these nodes."""
    names = {match[1] for match in map(FORESEEN_NODE.fullmatch, nodes) if match}.difference(map(name_of, machine_sets))
    settings = {"template": {"spec": _settings(TAINTS[vendor]["key"], [TAINTS[vendor]])}}
    return [Change(MACHINE_SET, MACHINE_SET.new(name, NAMESPACE), settings, exists=True) for name in sorted(names)]


def untainting_changes(machine_sets: Iterable[Object], machines: Iterable[Object]) -> list[Change]:
    """The Machines too, since each puts its taints back on its Node."""
    changes, machine_sets = [], list(machine_sets)
    own = [item for item in machine_sets if is_ours(item) and _may_write(item)]
    # Somebody's copy of a set of ours has the mark too.
    others = {name_of(item) for item in machine_sets if item not in own}
    machines = [item for item in machines if labels_of(item).get(SET_LABEL) not in others]
    for kind, items in ((MACHINE_SET, own), (MACHINE, machines)):
        for item in (item for item in items if marked_key(item) and _may_write(item)):
            spec = _settings(None, _other_taints(item))
            changes.append(Change(kind, item, spec if kind == MACHINE else {"template": {"spec": spec}}, exists=True))
    return changes
