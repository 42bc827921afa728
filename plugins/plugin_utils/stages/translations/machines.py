"""What the results of making, draining and joining the machines mean for each node."""

from __future__ import annotations

from ....module_utils.gpu.node_labels import VENDORS
from ...providers import VM_MODULES
from ..call import Call
from ..inputs import hypervisor_of, hypervisor_settings, is_vm, needs_search, strangers_to
from ..outcome import Entry, Outcome, Result, each_node, finding
from ..records import PREFLIGHT
from .cluster import note_repairs
from .registry import AFTER_FAILURE, excuse, translates


@translates("gpu_machine_set")
def _machine_sets(call: Call, result: Result, outcome: Outcome) -> None:
    """A failed set is recorded under its own name, so that the other sets' nodes go on."""
    sets, outcome.nodes = result["sets"], {}
    changes = [(own, change) for own in sets for change in own["changes"]]
    if call.step.tasks == "sets":
        outcome.cluster.details["machine_sets"] = sets
        # Only what stops a set before its first write stops the run in preflight.
        for own in (own for own in sets if (own["refused"] if call.item["phase"] == PREFLIGHT else not own["ok"])):
            outcome.nodes[own["machine_set"]] = Entry(False, own["reason"])
    else:
        foreseen = call.run.latest("machine_sets", ()) if call.item["predicts"] else ()
        changes += [(own, text) for own in foreseen for text in own["after_proof"]]
        failures = (own for own in sets if not (own["ok"] or own["refused"]))
        outcome.nodes = {own["machine_set"]: Entry(False, own["reason"]) for own in failures}
    outcome.cluster.changes = [f"{own['name']}: {change}" for own, change in changes]


@translates("_node_presence_info")
def _presence(call: Call, result: Result, outcome: Outcome) -> None:
    outcome.cluster.details |= {"identity": result["cluster"], "platform": result.get("platform", {})}
    note_repairs(call, result, outcome)
    for _, entry, own in each_node(call, outcome, result):
        entry.learn(presence=own)


@translates("_node_boot_info")
def _boot_image(call: Call, result: Result, outcome: Outcome) -> None:
    outcome.cluster.details["boot_images"] = result["images_by_platform"]
    for node, entry, _ in each_node(call, outcome) if result["images_problem"] else ():
        if (hypervisor := hypervisor_of(node)) and "image" not in hypervisor_settings(call, hypervisor):
            entry.fail(f"{result['images_problem']} Set passthrough_vm_image and passthrough_vm_image_sha256.")


@translates("_node_boot_info", into=AFTER_FAILURE)
def _no_ignition(call: Call, _result: Result, outcome: Outcome) -> None:
    outcome.nodes = {node["name"]: entry for node, entry, _ in each_node(call, outcome) if is_vm(node)}


@translates("_gpu_vms_info")
def _misplaced_vms(call: Call, result: Result, outcome: Outcome) -> None:
    server, is_running = call.variables["item"]["name"], {vm["name"]: vm["running"] for vm in result["vms"]}
    for node in strangers_to(call, server):
        if (name := node["fqdn"]) in is_running:
            outcome.nodes[node["name"]].fail(
                f"{name} has a {'running' if is_running[name] else 'stopped'} VM on {server}, which is not where the "
                f"inventory puts it. Set gpu_node_provider: libvirt and gpu_node_hypervisor: {server}; to move the "
                f"node, remove it from there first. If that VM is only a leftover, shut it down and run "
                f"`virsh undefine --nvram {name}` there."
            )


@translates("_gpu_vms_info", into=AFTER_FAILURE)
def _unsearched(call: Call, _result: Result, outcome: Outcome) -> None:
    server = call.variables["item"]["name"]
    excuse(outcome, f"It is unknown whether {server} has a VM of these nodes: its VMs could not be listed.")


def _refuse_strays(call: Call, result: Result, outcome: Outcome) -> None:
    """A system with hosts of its own is not searched, but tells with each answer which VMs of ours it has."""
    provider, is_running = call.item["provider"], {vm["name"]: vm["running"] for vm in result.get("managed", ())}
    for node in call.run.batch:
        name = node["fqdn"]
        if name in is_running and node["provider"] != provider and "presence" in node and needs_search(call, node):
            outcome.nodes[node["name"]] = Entry(
                False,
                f"{name} has a {'running' if is_running[name] else 'stopped'} VM on {provider}, which is not where the "
                f"inventory puts it. Set gpu_node_provider: {provider}; to move the node, remove it from there first.",
            )


def _first_card(result: Result, vm: Result) -> Result | None:
    """Where one answer covers several hosts, an address alone names no card."""
    own = (card for card in result.get("cards", ()) if card.get("host") == vm.get("host"))
    return next((card for card in own if card["address"] in vm.get("gpus", ())), None)


@translates(*VM_MODULES)
def _vms(call: Call, result: Result, outcome: Outcome) -> None:
    _refuse_strays(call, result, outcome)
    for node, entry, vm in each_node(call, outcome, result):
        place = node["hypervisor"]
        entry.changes = [f"on {place}: {action}" for action in entry.changes]
        if call.step.goal == "stopped" or call.step.node_by_node:
            # The drain lists the restart as it was foreseen, so that a plan and its run have the same words.
            entry.learn(**({} if call.step.node_by_node else {"restart": [*entry.changes, f"on {place}: start it"]}))
            entry.changes = []
        elif call.step.goal == "present" and entry.ok:
            entry.learn(drift=vm["drift"])
            entry.reason = "" if node["settings"]["passthrough_vm"]["apply_drift"] else "; ".join(vm["drift"])
        if not node["model"] and (card := _first_card(result, vm)):
            entry.learn(model=card["model"])
            entry.learn(**({"vendor": card["vendor"], "vendor_is_assumed": False} if card["vendor"] in VENDORS else {}))


@translates("_node_drain")
def _drain(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, own in each_node(call, outcome, result):
        if not own:
            continue
        outcome.notes += own["costs"]
        outcome.add("findings", *(finding("drain", "warning", node["name"], cost) for cost in own["costs"]))
        if call.step.goal == "deleted":
            entry.learn(is_deleted=entry.ok)
        elif call.step.tasks == "restore":
            entry.changes = [] if call.step.goal == "rebooted" else entry.changes
        else:
            blockers = [own["reason"]] if own["reason"] else []
            outcome.add("drain_forecast", {"node": node["name"], "verdict": own["verdict"], "blockers": blockers})
            if call.step.stage == "passthrough_vm" and (entry.ok or call.item["predicts"]):
                entry.changes += node["restart"]
                outcome.add("reboots", node["name"])


@translates("node_csr")
def _join(call: Call, result: Result, outcome: Outcome) -> None:
    for _, entry, own in each_node(call, outcome, result):
        # A node that does not exist yet has no request, but will have.
        if own.get("approved") or (call.item["predicts"] and not own["ok"]):
            entry.changes = ["approve its certificate requests"]
    outcome.notes = [f"{refusal['name']} is left pending: {refusal['reason']}" for refusal in result["refused"]]
