"""What the search for the cluster's GPU nodes means for a run of `stack`."""

from __future__ import annotations

from ....module_utils.wording import listing
from ...report.tables import table
from ..call import Call
from ..outcome import Entry, Outcome, Result, finding
from ..records import RUN

SETS = "gpu_machine_sets"
KEYS = ("name", "vendor", "model", "gpu_count")
SEE_WORKERS = "See `oc get pods -A -o wide -l app=nfd-worker`."


def _judge_sets(call: Call, result: Result, outcome: Outcome) -> None:
    """A set whose node gets no driver is paid for in vain."""
    has_run_nfd = not call.item["predicts"] and any((r.stage, r.phase) == ("nfd", RUN) for r in call.run.records)
    sets = [own for own in call.run.latest("machine_sets", ()) if own["ok"] and own["state"] == "present"]
    for own in sets if has_run_nfd or call.item["predicts"] else ():
        if names := listing([name for name in own["nodes"] if name in result["without_gpu"]]):
            advice = "Give the set another instance_type, or state: absent."
            said = f"NFD shows no GPU that an operator knows on {names}. {advice}"
            outcome.nodes[own["machine_set"]] = Entry(False, said, stage=SETS)
        elif has_run_nfd and (names := listing([name for name in own["nodes"] if name in result["unseen"]])):
            said = f"NFD has no worker on {names}. {SEE_WORKERS}"
            outcome.nodes[own["machine_set"]] = Entry(False, said, stage=SETS)
    if empty := listing([own["name"] for own in sets if not (own["nodes"] or own.get("missing"))]):
        outcome.notes.append(f"{empty} has no node now. Settings for its cards are applied by a run that finds one.")


def _why_none(call: Call, result: Result) -> str:
    among = " that stack_node_selector matches" * call.run.is_given("stack_node_selector")
    if unseen := listing(result["unseen"]):
        advice = f"Run the stage nfd, if the tags left it out. {SEE_WORKERS}"
        return f"No node{among} shows a GPU, and NFD has not looked at {unseen}. {advice}"
    advice = "Add one with gpu_machine_sets, or with site.yml." if result["selected"] else "It matches no node."
    return f"No node{among} has an NVIDIA or AMD GPU. {advice}"


def record_search(call: Call, result: Result, outcome: Outcome) -> None:
    sets = call.run.latest("machine_sets", ())
    # In a plan they are still there.
    leaving = {name for own in sets if own["ok"] for name in own.get("leaving", ())}
    outcome.nodes = {name: entry for name, entry in outcome.nodes.items() if name not in leaving}
    found = [{key: node[key] for key in KEYS} for node in result["nodes"] if node["ok"] and node["name"] not in leaving]
    others = [node | {"is_left_out": True} for node in result["others"] if node["name"] not in leaving]
    outcome.cluster.details["found_nodes"] = [*found, *others]
    outcome.notes = table(found, KEYS) if found else []
    is_early = call.item["predicts"] and not call.run.foresees_no_change("nfd", RUN)
    if unseen := listing(result["unseen"]):
        said = "The plan lacks any card that NFD finds there." if is_early else "Any card there is left out."
        remedy = "" if is_early else SEE_WORKERS
        outcome.add("findings", finding("unknown", "warning", unseen, f"NFD has not looked yet. {said}", remedy))
    _judge_sets(call, result, outcome)
    if not (result["nodes"] or sets or (unseen and is_early)):
        outcome.cluster.fail(_why_none(call, result))


def record_scaled_down(call: Call, result: Result, outcome: Outcome) -> None:
    """The run forgets these nodes, with the failures that their leaving has caused."""
    there = {*(node["name"] for node in result["nodes"]), *result["without_gpu"], *result["unseen"]}
    if gone := [node["name"] for node in call.nodes if node["name"] not in there]:
        outcome.add("scaled_down", *gone)
        said = "It left its autoscaled set during the run, so it was not tested."
        outcome.add("findings", finding("scaled-down", "warning", listing(gone), said))
