"""Describes a run from the inventory, before its first step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...module_utils.errors import GpuFleetError
from ...module_utils.gpu.catalogue import Catalogue
from ...module_utils.stack.recipes.library import Library
from ..inventory import named_hosts
from ..providers import EXISTING
from ..recipe_files import read_documents
from ..settings.reader import Settings
from .providing import serve
from .records import LOOK, PREFLIGHT, RUN, Description, Node, Record
from .sequences.checks import FIND_UNLESS_NAMED
from .step import BY_PROVIDER, Sequence, Step
from .table import SEQUENCES


def steps_of(description: Description) -> list[Step]:
    return [SEQUENCES[description.sequence].steps[at] for own in description.steps.values() for at in own]


def _not_named(sequence: Sequence, nodes: list[Node], everyone: list[Node], typed: Any) -> Iterator[tuple[str, str]]:
    try:
        named = named_hosts(typed, {node["host"]: node["name"] for node in everyone})
        said = f"it names {', '.join(named)}"
    except GpuFleetError as error:
        named, said = [], str(error)
    for node in nodes:
        if node["host"] not in named:
            done = "removed" if sequence.removes_nodes else "repaired"
            yield node["name"], f"{node['host']} is not {done}: {sequence.named_by} must name it ({said})."
        elif sequence.removes_nodes and node["provider"] == EXISTING.name:
            reason = f"{node['host']} is not removed: it has gpu_node_provider: existing, so its machine is not ours."
            yield node["name"], f"{reason} Remove it with the tool that made it, or scale down its MachineSet."


def complete(description: Description, settings: Settings) -> list[Record]:
    """Fills the description in, and returns the problems that need no cluster to be seen."""
    sequence, described = SEQUENCES[description.sequence], settings.described_nodes()
    steps = steps_of(description)
    if sequence.finds_nodes or (FIND_UNLESS_NAMED in steps and not described):
        description.named_nodes, description.unnamed_node = described, settings.unnamed_node()
    else:
        description.nodes = [{**node, "served": {}} for node in described]
    mistakes = list(settings.problems)
    # Ansible only warns, and the run would go on with the default kubeconfig and none of the user's variables.
    for source in settings.unread_inventories() if description.unnamed_node else ():
        mistakes.append(f"The inventory {source} is missing or cannot be parsed. See the warning above.")
    if steps and not (described or sequence.finds_nodes or any(step.is_cluster_wide for step in steps)):
        mistakes.append("This role works on GPU nodes, and the play has none. Give it `hosts: gpu_nodes`.")
    if mistakes:
        said, details = "\n".join(mistakes), {"ends_run": True}
        return [Record(PREFLIGHT, None, False, said, details=details, phase=PREFLIGHT, attempt=description.attempt)]
    description.consent = settings.consent(description.play_hosts)
    description.united, description.given = settings.united(), settings.given()
    if description.sequence == "diagnose" and str(settings.of_cluster("diagnosis_from") or "").strip():
        description.reads_files = True
        return []

    nodes = [node for node in description.nodes if node["host"] in description.batch]
    problems: dict[str, list[tuple[Any, str]]] = {}
    for stage in dict.fromkeys(step.stage for step in steps if step.tasks == BY_PROVIDER):
        problems[stage] = list(serve(nodes, stage, settings.of_role))
    if variable := sequence.named_by:
        unnamed = _not_named(sequence, nodes, description.nodes, settings.of_cluster(variable))
        problems[variable.removesuffix("_nodes")] = list(unnamed)
    if any("recipes" in step.inputs for step in steps):
        try:
            description.recipes = read_documents(settings.of_cluster("recipes_paths"))
            # Their own stage checks them only once it has a node, which takes NFD.
            if sequence.finds_nodes and sequence.stops_all and "recipes_paths" in description.given:
                Library(description.recipes, Catalogue(settings.of_cluster("gpu_catalogue")))
        except GpuFleetError as error:
            problems["recipes"] = [(None, str(error))]
    phase = LOOK if description.steps[LOOK] else RUN
    return [
        Record(stage, node, False, reason, phase=phase, attempt=description.attempt)
        for stage, own in problems.items()
        for node, reason in own
    ]
