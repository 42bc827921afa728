"""Takes the stack off, phase by phase."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import Object
from .plan import PHASES, plan_removal
from .snapshot import add_contents, read_snapshot

_STAGES = ("nfd", "nvidia_operator", "amd_operator", "gpu_sharing", "gpu_tenancy", "gpu_agents")


def _refuse_narrowing(params: Mapping[str, Any]) -> None:
    shared = "All nodes share the operators, so the stack cannot be taken off some of them."
    if selector := (params["node_selector"] or "").strip():
        raise GpuFleetError(f"{shared} Run this without stack_node_selector, which is {selector!r}.")
    if params["left_out_nodes"]:
        raise GpuFleetError(f"{shared} Run this without --limit and without a survey's node.")
    if skipped := [tag for tag in params["skipped_tags"] if tag in _STAGES]:
        raise GpuFleetError(f"The stack comes off as a whole. Run this without --skip-tags {','.join(skipped)}.")


def remove_stack(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    """Each phase is planned anew, since the waits before it leave time for a GPU pod or a user's object to appear."""
    _refuse_narrowing(params)
    done: list[tuple[str, Object]] = []
    warnings: list[str] = []
    snapshot, is_outdated = read_snapshot(cluster), False
    try:
        for phases in [PHASES] if check_mode else [(phase,) for phase in PHASES]:
            snapshot = read_snapshot(cluster) if is_outdated else snapshot
            if PHASES[-1] in phases:
                add_contents(cluster, snapshot)
            plan = plan_removal(snapshot)
            steps = [step for phase in phases for step in plan.phases[phase]]
            is_outdated = bool(steps)
            if plan.refusals:
                raise GpuFleetError(" ".join(plan.refusals))
            warnings += plan.warnings
            for step in steps:
                if not check_mode:
                    step.take(cluster, params["wait_timeout"])
                done += step.changes()
    except GpuFleetError as error:
        error.result.update(changed=bool(done), steps=[text for text, _diff in done])
        raise
    return {
        "changed": bool(done),
        "steps": [text for text, _diff in done],
        "diff": [diff for _text, diff in done],
        "left": [{"object": name, "reason": reason} for name, reason in plan.left.items()],
        "warnings": list(dict.fromkeys(warnings)),
    }
