"""The cluster's side of a repair, one call for each part of it. Each node has its own result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ...addresses import host_name
from ...cluster import cordon
from ...cluster.repair_record import (
    HOLD,
    MAINTENANCE,
    REBOOT,
    SWAP,
    RepairRecord,
    open_record,
    repair_command,
    stored_record,
)
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ...kube.objects import is_cordoned, is_ready, name_of
from ...kube.waiter import Watch
from ..health.card import REPLACE
from ..health.check import check_nodes
from ..health.load.acceptance import run_load_tests
from ..health.load.record import LEVELS
from .decision import (
    AUTO,
    CORDON,
    LEAVE,
    PROVE,
    REQUESTS,
    START,
    Machine,
    awaits_retest,
    decide,
    faults_in,
    for_faults,
    is_unproved,
    unknown_note,
    without_untested,
)
from .taking_out import RepairDrain, take_out

Result = dict[str, Any]


def _result(name: str, reason: str = "", actions: Sequence[str] = (), **more: Any) -> Result:
    return {"name": name, "ok": not reason, "reason": reason, "actions": list(actions), **more}


def _stays_out(name: str, record: RepairRecord) -> str:
    return f"{name} stays cordoned. {record.evidence} Then run {repair_command(name)} again."


class Repair:
    def __init__(self, cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> None:
        self._cluster, self._params, self._check_mode = cluster, params, check_mode
        self._entries = {host_name(entry["name"]): entry for entry in params["nodes"]}
        self._nodes = {name_of(node): node for node in cluster.items(NODE) if name_of(node) in self._entries}

    def _machine(self, name: str) -> Machine:
        node, entry = self._nodes[name], self._entries[name]
        return Machine(cordon.boot_id(node), is_ready(node), entry["can_power"], entry["can_swap"])

    def _health(self) -> Iterator[tuple[str, Result]]:
        asked = {"nodes": list(self._nodes), "timeout": self._params["health_timeout"]}
        return ((own["name"], own) for own in check_nodes(self._cluster, asked)["nodes"])

    def _take_out(self, name: str, record: RepairRecord) -> list[str]:
        return take_out(self._cluster, self._nodes[name], record, self._check_mode)

    def assess(self) -> Iterator[Result]:
        requested = (self._params["action"] or "").strip().lower() or AUTO
        if requested not in REQUESTS:
            raise GpuFleetError(f"action is one of {', '.join(REQUESTS)}, not {requested!r:.100}.")
        for name, health in self._health():
            node, machine = self._nodes[name], self._machine(name)
            decision = decide(requested, machine, health, open_record(node))
            # Someone has uncordoned it in the middle of a repair.
            action = PROVE if decision.action == LEAVE and stored_record(node) else decision.action
            plan = {
                **asdict(RepairRecord(action, machine.boot_id, decision.faults, decision.note)),
                "was_ready": machine.is_ready,
                "guest_gpus": [card["address"] for card in health["cards"] if card["address"]],
            }
            refusal = f"{name} is left as it is. {decision.note} To reboot it all the same, set repair_action=reboot."
            yield _result(name, refusal * decision.is_refused, plan=plan, health=health)

    def _has_moved_on(self, name: str) -> bool:
        """The nodes before it may have taken hours."""
        plan, machine = self._entries[name]["plan"], self._machine(name)
        if plan["action"] in (MAINTENANCE, PROVE) or open_record(self._nodes[name]):
            return False
        return bool(plan["boot_id"] != machine.boot_id or (machine.is_ready and not plan["was_ready"]))

    def take_out(self) -> Iterator[Result]:
        to_drain = {}
        for name, node in self._nodes.items():
            record = replace(RepairRecord.of(self._entries[name]["plan"]), boot_id=cordon.boot_id(node))
            if self._has_moved_on(name):
                yield _result(name, f"{name} has rebooted or recovered since it was checked. Run the repair again.")
            elif record.action == PROVE:
                yield _result(name)
            elif record.action == START:
                yield _result(name, actions=self._take_out(name, stored_record(node) or RepairRecord(MAINTENANCE)))
            elif record.action == CORDON:
                yield _result(name, _stays_out(name, record), self._take_out(name, replace(record, action=HOLD)))
            else:
                to_drain[name] = record
        if to_drain:
            drain = RepairDrain(self._cluster, self._params, to_drain, self._check_mode)
            drain.drain()
            for own in drain.result()["nodes"]:
                is_held = own["ok"] and to_drain[own["name"]].action == HOLD
                yield own | ({"ok": False, "reason": _stays_out(own["name"], to_drain[own["name"]])} if is_held else {})

    def wait(self) -> Iterator[Result]:
        records = {name: stored_record(node) or RepairRecord(HOLD) for name, node in self._nodes.items()}
        for name, record in records.items():
            if record.action == SWAP:
                swapped = " ".join(f"Swapped out: {fault}." for fault in record.faults if fault.action == REPLACE)
                left = [fault for fault in record.faults if fault.action != REPLACE]
                self._take_out(name, replace(record, action=REBOOT, faults=left, note=swapped))

        def state_of(node: Object) -> NodeState:
            # A Node stays Ready for a while after its machine has stopped.
            name = name_of(node)
            is_stale = self._entries[name]["was_started"] and records[name].boot_id == cordon.boot_id(node)
            if is_stale or not is_ready(node):
                return Waiting("it has not come back", "Switch it on if it is off, or look at its console.")
            return Outcome(True, "Ready")

        judge, seconds = judging_nodes(state_of), self._params["wait_timeout"]
        outcomes = wait_for_nodes(self._cluster, "the node to be Ready", list(records), [Watch(NODE)], judge, seconds)
        for name, outcome in outcomes.items():
            held = replace(records[name], action=HOLD, note=outcome.reason)
            # Or every later repair would only wait again.
            is_left_on = not outcome.ok and records[name].action == MAINTENANCE
            actions = self._take_out(name, held) if is_left_on else []
            yield _result(name, "" if outcome.ok else _stays_out(name, held), actions)

    def _retested(self, name: str, health: Result) -> tuple[Result, str]:
        """Repeats a test under load that failed before the reboot. Returns the new verdict, and why a card has none."""
        boot_id = self._machine(name).boot_id
        due = [card["load"] for card in health["cards"] if awaits_retest(card, boot_id)]
        if not due:
            return health, ""
        last = max(due, key=lambda load: LEVELS.index(load["level"]))
        asked = {"nodes": [name], "level": last["level"], "retest": True, "image": last["image"], "amd_image": ""}
        limits = {"timeout": self._params["health_timeout"], "wait_timeout": 0}
        [tested] = run_load_tests(self._cluster, asked | limits, self._check_mode)["nodes"]
        is_open = any(awaits_retest(card, boot_id) for card in tested["health"]["cards"])
        why = "; ".join(own["reason"] for own in tested["omitted"])
        return tested["health"], f"The {last['level']} test that it failed could not be repeated: {why}." * is_open

    def check(self) -> Iterator[Result]:
        for name, first_look in self._health():
            health, untested = self._retested(name, first_look)
            machine, earlier = self._machine(name), stored_record(self._nodes[name]) or RepairRecord(HOLD)
            problem = self._entries[name]["problem"] or (unknown_note(health) if is_unproved(health) else untested)
            if faults := faults_in(without_untested(health, machine.boot_id), earlier, machine.boot_id):
                following = for_faults(faults, health, machine)
                note = following.note or f"It needs a {following.action} now, which the next repair does."
                record = RepairRecord(HOLD, machine.boot_id, faults, note)
            elif problem:
                record = replace(earlier, action=HOLD, note=problem)
            else:
                yield _result(name, health=health)
                continue
            yield _result(name, _stays_out(name, record), self._take_out(name, record), health=health)

    def finish(self) -> Iterator[Result]:
        for name, node in self._nodes.items():
            note = cordon.note_of(node)
            stays_cordoned = note.was_cordoned if note else is_cordoned(node)
            if not self._check_mode:
                cordon.restore(self._cluster, node)
            action = "leave it cordoned, as it was" if stays_cordoned else "uncordon it"
            yield _result(name, actions=[action], is_cordoned=stays_cordoned)

    def run(self) -> Result:
        parts = {
            "assessed": self.assess,
            "out": self.take_out,
            "ready": self.wait,
            "checked": self.check,
            "finished": self.finish,
        }
        results = {own["name"]: own for own in parts[self._params["state"]]()} if self._nodes else {}
        missing = "There is no Node {}, so there is nothing to repair. site.yml adds it."
        nodes = [results.get(name) or _result(name, missing.format(name)) for name in self._entries]
        lines = "".join(f"{own['name']}: {action}\n" for own in nodes for action in own["actions"])
        return {"changed": bool(lines), "nodes": nodes, "diff": {"before": "", "after": lines}}
