"""Adds the guard's settings to what the operators' stages write: to a new resource, and when CDI is switched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import Change
from ...kube.kinds import Object
from ...kube.merging import merge, merge_patch
from ...kube.objects import timestamp
from .gpu_stack import cdi_by_default
from .guard_record import GuardRecord
from .request import read_mode
from .runtime import EnvStep, Runtime, entry_of, env_settings
from .taints import TAINTS, TolerationList, lists_in, toleration_changes

TENANCY_OPTION = {
    "type": "dict",
    "default": {},
    "options": {"mode": {"type": "str"}, "state": {"type": "str"}, "taint": {"type": "bool", "default": True}},
}
_REMEDY = "Take that out, or take the guard off with gpu_tenancy_state: absent and keep gpu_tenancy_mode: audit."


@dataclass(frozen=True)
class GuardedWrite:
    """`change` with the guard's additions, and the record that must be saved before it is written."""

    change: Change
    record: GuardRecord | None = None
    warnings: list[str] = field(default_factory=list)

    def save_record(self, cluster: Cluster, check_mode: bool) -> None:
        if self.record:
            self.record.save(cluster, check_mode)


def _with(change: Change, settings: Object) -> Change:
    """Lists are concatenated rather than merged, to keep their entries' `$patch` marks."""
    combined = dict(change.settings)
    for section, lists in settings.items():
        own = combined.get(section) or {}
        combined[section] = {**own, **{name: [*(own.get(name) or ()), *entries] for name, entries in lists.items()}}
    return replace(change, settings=combined)


def _lists(change: Change, spec: Object, schema: Object) -> list[TolerationList]:
    return list(lists_in(change.kind, {**change.item, "spec": spec}, schema))


def _tolerate_taint(write: GuardedWrite, stored: GuardRecord | None, schema: Object) -> GuardedWrite:
    change = write.change
    lacking = [each for each in _lists(change, change.after, schema) if each.is_lacking]
    if change.exists:
        lacked = {each.id for each in _lists(change, change.before, schema) if each.is_lacking}
        if lost := [each for each in lacking if each.id not in lacked]:
            raise GpuFleetError(
                f"The settings for {change} leave {lost[0].section}.{lost[0].field} without a toleration for the GPU "
                f"nodes' taint {TAINTS[lost[0].vendor]['key']}. Add one, or set gpu_tenancy_taint: false."
            )
        return write
    if not lacking:
        return write
    record = write.record or stored or GuardRecord()
    record.note_tolerations(each.id for each in lacking)
    return replace(write, change=_with(change, toleration_changes(lacking)[0].settings), record=record)


def _taints(mode: str, options: Mapping[str, Any], stored: GuardRecord | None) -> bool:
    if mode == "enforce":
        return bool(options.get("taint", True))
    return mode != "absent" and stored is not None and stored.taint


def guard_taints(cluster: Cluster, options: Mapping[str, Any]) -> bool:
    """Whether GPU nodes have the taint after a run with this TENANCY_OPTION."""
    return _taints(read_mode(options.get("mode"), options.get("state")), options, GuardRecord.read(cluster))


def _contradicted(change: Change, steps: Sequence[EnvStep]) -> list[EnvStep]:
    """The steps that the user's own settings would undo at the next run."""
    guarded = merge(change.after, env_settings(steps))
    again = merge(guarded, change.settings)
    return [(setting, entry) for setting, entry in steps if entry_of(again, setting) != entry]


def _refuse_contradictions(change: Change, runtime: Runtime, steps: Sequence[EnvStep]) -> None:
    if not runtime.managed and "toolkit" in merge_patch(change.before, change.after):
        raise GpuFleetError(f"The settings for {change} turn the toolkit off, which the guard needs. {_REMEDY}")
    if undone := _contradicted(change, steps):
        needs = (f"{each.section}.env {each.name} {entry['value'] if entry else 'unset'}" for each, entry in undone)
        raise GpuFleetError(
            f"The settings for {change} (nvidia_operator_cluster_policy, or a recipe) contradict the guard, which "
            f"with CDI {'on' if runtime.cdi else 'off'} needs {' and '.join(needs)}. {_REMEDY}"
        )


def _guard_settings(change: Change, mode: str, stored: GuardRecord | None, usual_cdi: bool) -> GuardedWrite:
    before, after = (Runtime.read({"spec": spec}, usual_cdi) for spec in (change.before, change.after))
    steps, protects = after.guard_steps(change.after), mode in ("protect", "enforce")
    if protects or (mode == "audit" and stored and not after.accepts_variable):
        _refuse_contradictions(change, after, steps)
    switches = change.exists and (before.cdi, before.reads_annotations) != (after.cdi, after.reads_annotations)
    if not after.managed or not (switches and not after.accepts_variable if change.exists else protects):
        return GuardedWrite(change)
    theirs = _contradicted(change, steps)
    pending = [step for step in steps if step not in theirs and entry_of(change.after, step[0]) != step[1]]
    record = stored or GuardRecord()
    if not change.exists:
        record.replaced, record.since = {}, timestamp()
    for setting, _entry in pending:
        record.replaced.setdefault(setting.id, entry_of(change.after, setting))
    warning = (
        "Switching CDI restarts the container toolkit, the device plugin and CRI-O on the NVIDIA nodes. A GPU pod from "
        "before gets no GPU if a container of it restarts in place: delete it, and its successor works."
    )
    return GuardedWrite(_with(change, env_settings(pending)), record, [warning] if switches else [])


def guard_cluster_policy(cluster: Cluster, change: Change, params: Mapping[str, Any]) -> GuardedWrite:
    options = params["tenancy"] or {}
    mode = read_mode(options.get("mode"), options.get("state"))
    if change.exists and not change.settings.keys() & {"cdi", "toolkit", "devicePlugin", "daemonsets"}:
        return GuardedWrite(change)
    stored = GuardRecord.read(cluster)
    write = _guard_settings(change, mode, stored, cdi_by_default(cluster, params["operator_version"]))
    return _tolerate_taint(write, stored, {}) if _taints(mode, options, stored) else write


def guard_device_config(cluster: Cluster, change: Change, schema: Object, params: Mapping[str, Any]) -> GuardedWrite:
    options = params["tenancy"] or {}
    mode, write = read_mode(options.get("mode"), options.get("state")), GuardedWrite(change)
    stored = GuardRecord.read(cluster) if change.is_needed else None
    return _tolerate_taint(write, stored, schema) if _taints(mode, options, stored) else write
