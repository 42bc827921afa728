"""What the looks at the cluster and its nodes mean for a run."""

from __future__ import annotations

from ...report.tables import table
from ..call import Call
from ..outcome import Entry, Outcome, Result, each_node, finding
from ..records import PREFLIGHT
from ..sequences.checks import FIND_UNLESS_NAMED
from ..table import SEQUENCES
from .registry import AFTER_FAILURE, excuse, translates
from .render import record_render_search
from .search import record_scaled_down, record_search


@translates("_paused_pools")
def _pauses(_call: Call, result: Result, outcome: Outcome) -> None:
    outcome.nodes = {}
    outcome.cluster.changes = [f"resume the pool {pool}" for pool in result["resumed"]]
    # The stage that paused a pool may still finish its rollout. The report fails the run if none does.
    outcome.cluster.details["pauses"] = {"stuck": result["stuck"]}
    outcome.notes = [entry["reason"] for entry in result["stuck"]]


@translates("_paused_pools", into=AFTER_FAILURE)
def _unread_pauses(_call: Call, _result: Result, outcome: Outcome) -> None:
    """The check of the cluster comes next, and says why."""
    excuse(outcome)


def note_repairs(call: Call, result: Result, outcome: Outcome) -> None:
    """A run that would start or uncordon a node leaves out those that a repair has."""
    sequence, out = SEQUENCES[call.run.description.sequence], result.get("out_for_repair", {})
    outcome.cluster.details["out_for_repair"] = out if sequence.kind in ("run", "plan", "diagnosis") else {}
    names = {node["name"] for node in call.run.batch}
    for name in out if not sequence.named_by else ():
        if name in names or not names:
            outcome.add("findings", finding("out-for-repair", "warning", "", out[name]))
            outcome.notes.append(out[name])


@translates("_cluster_check")
def _cluster(call: Call, result: Result, outcome: Outcome) -> None:
    outcome.cluster.details["cluster"] = result["cluster"]
    outcome.notes = [f"The cluster is {result['cluster']['domain']}, OpenShift {result['cluster']['version']}."]
    note_repairs(call, result, outcome)
    for node, entry, _ in each_node(call, outcome):
        if node["vendor_is_assumed"] and node["name"] in result["vendors"]:
            entry.learn(vendor=result["vendors"][node["name"]], vendor_is_assumed=False)
    # Where the run finds its nodes, a named one that is not there is the only sign of a wrong cluster.
    sequence = SEQUENCES[call.run.description.sequence]
    for name, reason in result.get("missing", {}).items():
        if name in outcome.nodes or (sequence.finds_nodes and sequence.stops_all):
            outcome.nodes.setdefault(name, Entry()).fail(reason)
    if call.step.goal == "adding" and result["obstacles"]:
        outcome.cluster.stage = "node_join"
        outcome.cluster.fail("\n".join(result["obstacles"]))


@translates("_cluster_check", into=AFTER_FAILURE)
def _refused_cluster(_call: Call, result: Result, outcome: Outcome) -> None:
    outcome.nodes = {}
    outcome.cluster.fail(result["msg"])
    outcome.cluster.details |= {"cluster": result.get("cluster", {}), "ends_run": not result.get("is_intended")}


@translates("gpu_cluster_info")
def _gpu_nodes(call: Call, result: Result, outcome: Outcome) -> None:
    if call.step.stage == PREFLIGHT:
        listed = table(result["nodes"], ["name", "vendor", "model", "physical_count"]) if result["nodes"] else []
        outcome.notes = [f"Nodes that already show a GPU:{'' if listed else ' none.'}", *listed]
    elif result["nodes"]:
        found = [{key: node[key] for key in ("name", "vendor", "model")} for node in result["nodes"]]
        outcome.cluster.details["found_nodes"] = found
    else:
        outcome.cluster.fail("No node of the cluster shows a GPU, and the inventory names none.")
        outcome.cluster.details["ends_run"] = True


@translates("_gpu_node_search")
def _found_nodes(call: Call, result: Result, outcome: Outcome) -> None:
    if call.step.tasks == "selector":
        excuse(outcome)
    elif call.step.tasks == "gone":
        excuse(outcome)
        record_scaled_down(call, result, outcome)
    elif call.step.role == "render":
        record_render_search(call, result, outcome)
    else:
        record_search(call, result, outcome)


@translates("gpu_cluster_info", "gpu_diagnosis_info", into=AFTER_FAILURE)
def _unread_cluster(call: Call, result: Result, outcome: Outcome) -> None:
    """Where the run has other work, what only informs does not fail it."""
    only_reports = SEQUENCES[call.run.description.sequence].only_reports
    is_the_purpose = call.step is FIND_UNLESS_NAMED or (only_reports and call.step.stage != PREFLIGHT)
    excuse(outcome)
    if is_the_purpose:
        outcome.cluster.fail(result["msg"])
        outcome.cluster.details["ends_run"] = True
    else:
        outcome.add("findings", finding("unknown", "warning", f"the {call.step.stage}", result["msg"]))


@translates("_cluster_access_info")
def _access(_call: Call, result: Result, outcome: Outcome) -> None:
    if missing := "; ".join(result["missing"]):
        remedy = "Run site.yml with an account that has rbac/run.yml."
        outcome.add(
            "findings", finding("permissions", "warning", "this account", f"the run may need: {missing}", remedy)
        )


@translates("cluster_upgrade_info")
def _upgrade_readiness(_call: Call, result: Result, outcome: Outcome) -> None:
    """Its steps are advice, not changes."""
    keys = ("verdict", "current", "target", "path", "steps", "pools", "capacity")
    outcome.cluster.changes, outcome.cluster.details["readiness"] = [], {key: result[key] for key in keys}
