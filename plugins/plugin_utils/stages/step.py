"""What a step is, and a playbook's sequence of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

from .records import LOOK, RUN, Node
from .run import Run

BY_PROVIDER = "providers"
UNTAGGED, ALWAYS = ("",), ("always",)


@dataclass(frozen=True)
class Step:
    stage: str
    # A file of the role, or BY_PROVIDER for that of each provider in use.
    tasks: str
    phases: tuple[str, ...] = (LOOK, RUN)
    # Each of these three is the stage's name unless given. `entry` is what a role's entry point asks for.
    role: str = ""
    entry: str = ""
    tags: tuple[str, ...] = ()
    goal: str = ""
    # It is taken only for these stages, which read its result, and only if its own stage is left out.
    needed_by: tuple[str, ...] = ()
    applies: Callable[[Run], bool] = lambda _run: True
    takes: Callable[[Run, Node], bool] = lambda _run, _node: True
    vendor: str = ""
    # If given, the only keys of `nodes`: the node's own, and the role's node variables less their prefix.
    keys: tuple[str, ...] = ()
    # The functions of inputs.py whose values its tasks get.
    inputs: tuple[str, ...] = ()
    # The run leaves it out once preflight has taken it, or once preflight has foreseen no change in its stage.
    once: bool = False
    only_for_changes: bool = False
    # It is always in check mode, or it is left out in check mode.
    predicts: bool = False
    real_only: bool = False
    # It writes files in a sequence that only predicts, unless the playbook itself is in check mode.
    writes_files: bool = False
    # In check mode a node that is not there yet has not failed it.
    waits: bool = False
    # It has work even when it takes no node.
    is_cluster_wide: bool = False
    # It is taken even when a mistake in the inventory has ended the run.
    is_unconditional: bool = False
    # Neighbours with this are taken for one node, and then for the next.
    node_by_node: bool = False


@dataclass(frozen=True)
class Sequence:
    kind: str
    steps: tuple[Step, ...]
    # It only reports, so a failed node goes on to the next stage and its host does not fail.
    only_reports: bool = False
    # What preflight finds stops every node.
    stops_all: bool = False
    # The variable that must name each of its nodes. Such a run takes its own look even in check mode.
    named_by: str = ""
    # It adds to the report of the roles before it.
    removes_nodes: bool = False
    # Its nodes are those that the cluster shows, whatever the inventory has.
    finds_nodes: bool = False
    # It is the first half of a run, which goes on without the nodes that have failed; or it is the second half.
    is_continued: bool = False
    continues: bool = False
    # Its modules are in check mode, and write to a draft of the cluster.
    drafts: bool = False
