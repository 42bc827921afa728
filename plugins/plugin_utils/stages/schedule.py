"""Which steps a run takes in each phase, and for which nodes."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..providers import providers_of
from .records import DIAGNOSIS, LOOK, PHASES, PREFLIGHT, RUN, Description, Node
from .run import Run
from .step import BY_PROVIDER, Sequence, Step
from .table import SEQUENCES

Item = dict[str, Any]


@dataclass(frozen=True)
class Tags:
    """Ansible's rules for tags, which it cannot apply itself to the steps of a loop."""

    only: Collection[str] = ("all",)
    skipped: Collection[str] = ()
    inherited: Collection[str] = ()

    def select(self, *own: str) -> bool:
        tags = {*filter(None, own), *self.inherited}
        groups = set() if "never" in tags else {"all", "tagged" if tags else "untagged"}
        if "always" in tags:
            return tags.isdisjoint(self.skipped)
        return not (tags | groups).isdisjoint(self.only) and (tags | groups).isdisjoint(self.skipped)


def select_steps(
    sequence: Sequence, entries: Collection[str], tags: Tags, looks: bool, runs: bool, has_recipes: bool
) -> dict[str, list[int]]:
    """`entries` narrows the sequence to a role's part. `looks` and `runs` say which of those two phases there are."""

    def is_asked(step: Step, phase: str) -> bool:
        # In site.yml a stage is looked at under the tag preflight too.
        more = ("preflight",) if phase == LOOK and sequence.stops_all else ()
        wanted = {LOOK: looks, RUN: runs}.get(phase, True)
        if step.needed_by:
            return False
        if entries:
            return wanted and (step.entry or step.stage) in entries
        return wanted and tags.select(*(step.tags or (step.stage,)), *more)

    chosen: dict[str, list[int]] = {}
    for phase in PHASES:
        steps = {at: step for at, step in enumerate(sequence.steps) if phase in step.phases}
        asked = {step.stage for step in steps.values() if is_asked(step, phase)}
        lacks_recipes = not has_recipes and "recipes" not in asked
        chosen[phase] = [
            at
            for at, step in steps.items()
            if (is_asked(step, phase) or (lacks_recipes and not asked.isdisjoint(step.needed_by)))
            and not (step.once and at in chosen.get(LOOK, ()))
        ]
    return chosen


def is_stopped(run: Run) -> bool:
    """Whether preflight has found what stops every node."""
    if run.has_ended or not SEQUENCES[run.description.sequence].stops_all:
        return run.has_ended
    # A server that cannot be reached is no mistake in the request, so it concerns only its own nodes.
    phases = {record.phase for record in run.failures if not record.details.get("unreachable")}
    has_lost_a_host = not set(run.description.batch) <= set(run.alive) and all(r.phase != RUN for r in run.records)
    return bool(phases & {PREFLIGHT, LOOK}) or (has_lost_a_host and bool(run.description.steps[LOOK]))


def _failed(run: Run, step: Step, phase: str) -> set[str | None]:
    """A look goes on past a problem, so that one run names those of every stage."""
    sequence = SEQUENCES[run.description.sequence]
    goes_on = sequence.only_reports or phase == PREFLIGHT or (phase == LOOK and sequence.stops_all)
    return {r.node for r in run.failures if phase != DIAGNOSIS and (r.stage == step.stage or not goes_on)}


def well_nodes(run: Run, step: Step, phase: str) -> list[Node]:
    stopped = _failed(run, step, phase) | (set() if phase == DIAGNOSIS else run.out_for_repair)
    return [node for node in run.batch if stopped.isdisjoint((None, node["name"])) and not run.lost_hosts(node)]


def nodes_of(run: Run, step: Step, phase: str, foreseeing: bool = False) -> list[Node]:
    """`foreseeing` also counts a node whose vendor an earlier step may yet find out."""
    return [
        node
        for node in well_nodes(run, step, phase)
        if (step.vendor in ("", node["vendor"]) or (foreseeing and phase == RUN and node["vendor_is_assumed"]))
        and (step.tasks != BY_PROVIDER or step.stage in node["served"])
        and step.takes(run, node)
    ]


def has_cluster_work(run: Run, step: Step, phase: str) -> bool:
    """A stage that has begun is finished even if its nodes fail in it, but not once one of its modules has."""
    own = [record for record in run.records if (record.stage, record.phase) == (step.stage, phase)]
    if not step.is_cluster_wide or any(record.details.get("module_failed") for record in own):
        return False
    has_nodes = not run.batch or bool(well_nodes(run, step, phase))
    return None not in _failed(run, step, phase) and (bool(own) or has_nodes)


def _items(run: Run, at: int, phase: str, node: str) -> Iterator[Item]:
    description = run.description
    step = SEQUENCES[description.sequence].steps[at]
    predicts = step.predicts or phase == LOOK or (description.predicts and phase != DIAGNOSIS)
    predicts = description.checks if step.writes_files else predicts
    if not step.applies(run) or (step.real_only and description.predicts):
        return
    # A run's own look shows neither `changed` nor a diff, and a plan keeps its diffs for the summary.
    quiet = step.predicts or phase == LOOK or (description.quiet and not step.writes_files)
    diff = description.diff and (not quiet or description.predicts) and phase != LOOK
    diff = diff and (step.writes_files or not SEQUENCES[description.sequence].drafts)
    item = {"at": at, "phase": phase, "node": node, "predicts": predicts, "quiet": quiet, "diff": diff}
    item |= {"role": step.role or step.stage, "tasks": step.tasks, "provider": "", "goal": step.goal}
    nodes = [own for own in nodes_of(run, step, phase, foreseeing=True) if node in ("", own["name"])]
    if step.tasks != BY_PROVIDER:
        yield from [item] if nodes or step.is_unconditional or has_cluster_work(run, step, phase) else ()
        return
    is_needless = phase == RUN and step.only_for_changes and run.foresees_no_change(step.stage)
    in_use = {own["served"][step.stage]["provider"] for own in nodes}
    for name, provider in providers_of(step.stage).items():
        if name in in_use and (provider.only_asks or not is_needless):
            yield {**item, "tasks": f"{BY_PROVIDER}/{name}", "provider": name}


def _is_first(description: Description, alive: Collection[str], host: str) -> bool:
    return host == next((own for own in description.batch if own in alive), None)


def takes_steps(description: Description, alive: Collection[str], host: str) -> bool:
    """The first host runs the tasks that are for all nodes, and a caller those of its provider."""
    callers = {served["caller"] for node in description.nodes for served in node["served"].values()}
    return host in callers or _is_first(description, alive, host)


def items_for(run: Run, phase: str, host: str) -> list[Item]:
    """A caller includes all steps if any is a provider's, so that it can go on when the first host fails in one."""
    items = items_of(run, phase)
    return items if _is_first(run.description, run.alive, host) or any(item["provider"] for item in items) else []


def items_of(run: Run, phase: str) -> list[Item]:
    steps = SEQUENCES[run.description.sequence].steps
    positions = run.description.steps.get(phase, [])
    if run.has_ended or (phase in (RUN, DIAGNOSIS) and is_stopped(run)):
        positions = [at for at in positions if steps[at].is_unconditional]
    items: list[Item] = []
    for node_by_node, neighbours in itertools.groupby(positions, lambda at: steps[at].node_by_node):
        group = list(neighbours)
        turns = [node["name"] for node in nodes_of(run, steps[group[0]], phase)] if node_by_node else [""]
        items += [item for name in turns for at in group for item in _items(run, at, phase, name)]
    return items


def failure_of(run: Run, host: str) -> str:
    """Why this host fails when the steps are over. Empty if it does not."""
    sequence = SEQUENCES[run.description.sequence]
    node = next((node for node in run.batch if node["host"] == host), None)
    names = {node["name"] for node in run.batch}
    if sequence.only_reports:
        failures = [record for record in run.failures if record.details.get("ends_run")]
    elif sequence.is_continued and not is_stopped(run):
        failures = [record for record in run.failures if record.node is None]
    else:
        # Nobody else would fail for a node that is not in the run.
        failures = [
            r
            for r in run.failures
            if r.phase != DIAGNOSIS and (r.node not in names or (node and r.node == node["name"]))
        ]
    said = [f"{r.stage}{'' if r.node in (None, *names) else f' on {r.node}'}: {r.reason}" for r in failures]
    if said or sequence.only_reports:
        return "\n".join(dict.fromkeys(said))
    if is_stopped(run):
        return "Preflight has stopped the run before any change, for another node's problem."
    lost = run.lost_hosts(node) if node else []
    return f"A task that {lost[0]} ran for this node too has failed." if lost else ""


def step_of(run: Run, item: Mapping[str, Any]) -> Step:
    return SEQUENCES[run.description.sequence].steps[item["at"]]
