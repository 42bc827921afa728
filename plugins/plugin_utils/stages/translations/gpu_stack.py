"""What the results of the stages from NFD on mean for each node."""

from __future__ import annotations

from ..call import Call
from ..outcome import Outcome, Result, each_node, finding
from ..records import DIAGNOSIS
from ..table import SEQUENCES
from .health import record_load_tests, record_verdicts
from .registry import translates

EXPOSED_SHOWN = 20


@translates("_nfd_config")
def _unknown_vendors(call: Call, _result: Result, outcome: Outcome) -> None:
    if call.item["predicts"] and (names := [node["name"] for node in call.nodes if node["vendor_is_assumed"]]):
        outcome.notes = [
            f"Nothing tells the vendor of the cards in {', '.join(names)}. The plan is for NVIDIA's, and the run "
            "follows the labels that NFD writes. For an exact plan, set gpu_node_vendor."
        ]


@translates("_gpu_node_wait")
def _labelled_vendors(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, own in each_node(call, outcome, result):
        if call.step.goal == "assumed" and not entry.ok:
            advice = "Run the nfd stage first, set gpu_node_vendor, or add the model to gpu_catalogue."
            entry.fail(f"Nothing tells the vendor of the cards in {node['name']}. {advice}")
        elif node["vendor_is_assumed"] and own.get("vendor"):
            entry.learn(vendor=own["vendor"], vendor_is_assumed=False)


@translates("_gpu_recipe_info")
def _recipes(call: Call, result: Result, outcome: Outcome) -> None:
    for entry in result["differences"]:
        said = f"{entry['path']} is {entry['found']}, and {entry['source']} wants {entry['wanted']}"
        outcome.add(
            "findings", finding("recipe-differs", "warning", entry["object"], said, "Set recipes_apply to apply it.")
        )
        outcome.notes += [f"{entry['object']}: {said}."] if call.step.goal == "check" else []
    if call.step.goal == "check" and not call.item["quiet"]:
        outcome.notes += [f"{node['name']}: {node['reason']}" for node in result["nodes"] if node["ok"]]


@translates("entitlement_info")
def _entitlement_need(call: Call, result: Result, outcome: Outcome) -> None:
    advice = (
        "Set entitlement_certificate to the path of an entitlement (a .pem, or the Red Hat portal's .zip), "
        "or entitlement_driver_is_prebuilt if no driver is built on the nodes."
    )
    for entry in outcome.nodes.values() if result["missing"] else ():
        entry.fail(f"{result['reason']} {advice}")
    outcome.notes = [] if result["missing"] or call.step.goal == "verify" else [result["reason"]]


@translates("_cluster_entitlement")
def _entitlement(call: Call, result: Result, outcome: Outcome) -> None:
    for name in outcome.nodes.keys() & set(result.get("missing_nodes", ())):
        if not (call.item["predicts"] or call.run.is_given("entitlement_state")):
            outcome.nodes[name].fail(f"The cluster has no Node {name}. Let it join first, with the role node_join.")
    lists = {"Reboots": result["rebooted"], "Superseded": result["superseded"]}
    outcome.notes = [f"{title}: {', '.join(map(str, own))}" for title, own in lists.items() if own]


@translates("_nvidia_upgrade", "_amd_upgrade")
def _upgrade(call: Call, result: Result, outcome: Outcome) -> None:
    for own in result.get("nodes", ()):
        outcome.nodes[own["name"]].details["is_upgraded"] = True
    if call.item["predicts"]:
        parts = {"operator": "Operator", "restarts": "Drivers that restart", "rebooted": "Nodes that reboot"}
        for key, title in (parts | {"gpu_pods": "GPU pods that end"}).items():
            if value := result.get(key):
                outcome.notes.append(f"{title}: {', '.join(value) if isinstance(value, list) else value}")


@translates("_stack_removal")
def _stack_removal(_call: Call, result: Result, outcome: Outcome) -> None:
    objects_by_reason: dict[str, list[str]] = {}
    for entry in result["left"]:
        objects_by_reason.setdefault(entry["reason"], []).append(entry["object"])
    for reason, objects in objects_by_reason.items():
        outcome.add("findings", finding("left", "warning", ", ".join(objects), reason))


@translates("gpu_health_info")
def _health(call: Call, result: Result, outcome: Outcome) -> None:
    record_verdicts(result["nodes"], outcome, explains_only=call.item["phase"] == DIAGNOSIS)


@translates("_gpu_monitoring")
def _monitoring(_call: Call, result: Result, outcome: Outcome) -> None:
    outcome.notes = list(result["notes"])


@translates("_gpu_load_test")
def _load_tests(call: Call, result: Result, outcome: Outcome) -> None:
    record_load_tests(result, outcome, is_last_look=not SEQUENCES[call.run.description.sequence].only_reports)


@translates("gpu_smoke_test")
def _smoke_test(call: Call, result: Result, outcome: Outcome) -> None:
    for own in result["nodes"]:
        is_foreseen = call.item["predicts"] and own["result"] in ("planned", "failed")
        if is_foreseen or own["name"] in result["recorded"]:
            outcome.nodes[own["name"]].changes = ["test the GPUs, and record the result on the Node"]
        # A node that has failed is an error already. Only verify asks for proof that was never given or has no kernel.
        is_asked = own.get("proved_kernel") or call.step.goal == "again"
        if own["result"] == "busy" and own.get("unproved") and is_asked:
            remedy = "Run verify again when one of its GPUs is free."
            outcome.add("findings", finding("kernel-unproved", "warning", own["name"], own["unproved"], remedy))


@translates("gpu_tenancy_info")
def _audit(call: Call, audit: Result, outcome: Outcome) -> None:
    if not audit["nvidia_nodes"]:
        outcome.notes = ["No node has an NVIDIA card, so no variable can hand out a GPU."]
    elif audit["guarded"]:
        outcome.notes = [f"Guarded. Routes that stay open: {', '.join(route['id'] for route in audit['open_routes'])}."]
    else:
        outcome.notes = ["NOT GUARDED. gpu_tenancy_mode=protect closes the leak.", *audit["problems"]]
        severity = "error" if audit["enforced"] and call.step.role == "verify" else "warning"
        remedy = "Run site.yml with gpu_tenancy_mode: protect."
        outcome.add("findings", finding("not-guarded", severity, "the cluster", " ".join(audit["problems"]), remedy))
    tenants = [entry for entry in audit["exposed"] if not entry["platform"]]
    outcome.notes += [
        f"{e['pod']}, container {e['container']} on {e['node']}: {e['reason']}." for e in tenants[:EXPOSED_SHOWN]
    ]
    if others := len(audit["exposed"]) - len(tenants[:EXPOSED_SHOWN]):
        platform = len(audit["exposed"]) - len(tenants)
        outcome.notes.append(f"{others} more exposed containers, {platform} of them the platform's.")
    if pods := sorted({entry["pod"] for entry in tenants}):
        said = f"could see GPUs unasked: {', '.join(pods[:EXPOSED_SHOWN])}"
        outcome.add("findings", finding("exposed", "warning", f"{len(pods)} pods", said))
    for namespace in audit["namespaces"]:
        subject = f"Namespace {namespace['name']}"
        outcome.notes += [f"{subject}: {note}." for note in namespace["notes"]]
        outcome.add("findings", *(finding("quota", "warning", subject, note) for note in namespace["notes"]))
