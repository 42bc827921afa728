"""What the modules' results mean in a repair. These take the place of the usual translations of the same modules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Callable

from ....module_utils.cluster.repair_record import HOLD, MAINTENANCE, REBOOT, SWAP
from ....module_utils.insight.health.card import DEGRADED, REPLACE
from ....module_utils.insight.repair.decision import CORDON, LEAVE
from ...providers import VM_MODULES
from ..call import Call
from ..outcome import Entry, Outcome, Result, each_node, finding
from ..records import LOOK, Node
from ..sequences.repair import action_of, can_power
from .health import card_name


def _card_warnings(name: str, health: Result) -> Iterator[dict[str, str]]:
    for card in (card for card in health["cards"] if card["verdict"] == DEGRADED):
        first = card["findings"][0]
        yield finding(first["id"], "warning", card_name(name, card), first["evidence"], first["remedy"])


def _assessed(node: Node, entry: Entry, own: Result, outcome: Outcome) -> None:
    plan = own["plan"]
    entry.learn(repair=plan)
    if plan["action"] == LEAVE:
        entry.learn(repair_result="no repair needed")
        outcome.add("findings", *_card_warnings(node["name"], own["health"]))
    elif own["health"]["reason"]:
        outcome.notes.append(f"{node['name']} is {own['health']['verdict']}: {own['health']['reason']}")


def _taken_out(call: Call, node: Node, entry: Entry, own: Result, outcome: Outcome) -> None:
    name, action, costs = node["name"], action_of(node), own.get("costs", ())
    is_blocked = own.get("verdict") == "blocked"
    if call.item["phase"] == LOOK and not is_blocked:
        outcome.nodes[name] = Entry()
        return
    outcome.notes += costs
    outcome.add("findings", *(finding("drain", "warning", name, cost) for cost in costs))
    if "verdict" in own:
        blockers = [own["reason"]] * is_blocked
        outcome.add("drain_forecast", {"node": name, "verdict": own["verdict"], "blockers": blockers})
    entry.learn(is_left_cordoned=entry.ok or (action in (HOLD, CORDON) and not is_blocked))
    if action == HOLD and not is_blocked:
        entry.fail(f"{entry.reason} {node['presence']['owned']}".strip())
    if entry.ok and action in (REBOOT, SWAP):
        outcome.add("reboots", name)
    if entry.ok and action == MAINTENANCE:
        entry.learn(repair_result="off for maintenance" if can_power(node) else "drained: switch it off yourself")


def _node_repair(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, own in each_node(call, outcome, result):
        if "health" in own:
            entry.details["health"] = {key: own["health"][key] for key in ("verdict", "cards")}
        if "plan" in own:
            _assessed(node, entry, own, outcome)
        elif call.step.tasks == "take_out":
            _taken_out(call, node, entry, own, outcome)
        elif call.step.tasks == "check" and entry.ok:
            outcome.add("findings", *_card_warnings(node["name"], own["health"]))
        elif "is_cordoned" in own:
            entry.learn(is_left_cordoned=own["is_cordoned"])


def _vms(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, vm in each_node(call, outcome, result):
        entry.changes = [f"on {node['hypervisor']}: {action}" for action in entry.changes]
        if entry.ok and not vm["existed"]:
            entry.fail("There is no such VM here. Set gpu_node_provider and gpu_node_hypervisor to where it runs.")
        if call.item["phase"] != LOOK or action_of(node) != SWAP:
            continue
        if entry.ok:
            placed = iter(vm["bad_gpus"])
            faults = [
                fault | {"host_address": next(placed)["address"]} if fault["action"] == REPLACE else fault
                for fault in node["repair"]["faults"]
            ]
            entry.learn(repair=node["repair"] | {"faults": faults})
        else:
            # A drain would end the jobs on its sound cards for nothing.
            note = (
                f"It is not drained, as the card cannot be swapped on {node['hypervisor']}: {entry.reason} "
                "Remove that cause, or have the card replaced with repair_action=maintenance."
            )
            outcome.nodes[node["name"]] = entry = Entry()
            entry.learn(repair=node["repair"] | {"action": CORDON, "note": note})


def _gpu_wait(_call: Call, _result: Result, outcome: Outcome) -> None:
    """The health check comes next, and may find the card that is the cause."""
    for entry in outcome.nodes.values():
        entry.learn(gpu_problem="" if entry.ok else entry.reason)
        entry.ok, entry.reason = True, ""


def _smoke_test(_call: Call, _result: Result, outcome: Outcome) -> None:
    for entry in (entry for entry in outcome.nodes.values() if not entry.ok):
        entry.fail(f"{entry.reason} The node stays cordoned. Remove the cause, and run the repair again.")


REPAIR_TRANSLATIONS: dict[str, Callable[[Call, Result, Outcome], None]] = {
    "_node_repair": _node_repair,
    **dict.fromkeys(VM_MODULES, _vms),
    "_gpu_node_wait": _gpu_wait,
    "gpu_smoke_test": _smoke_test,
}
