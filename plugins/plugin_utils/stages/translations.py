"""What some modules' results say beyond the usual form of outcome.py."""

from __future__ import annotations

from typing import Callable

from ...module_utils.gpu.node_labels import VENDORS
from ...module_utils.network.dns.names import reverse_name
from ..report.tables import table
from .call import Call
from .health import record_load_tests, record_verdicts
from .inputs import hypervisor_settings, strangers_to
from .outcome import Entry, Outcome, Result, each_node, finding, usual_outcome
from .records import DIAGNOSIS, PREFLIGHT, Node
from .repair_translations import REPAIR_TRANSLATIONS
from .search import record_scaled_down, record_search
from .table import FIND_UNLESS_NAMED, SEQUENCES

Translation = Callable[[Call, Result, Outcome], None]
AFTER_SUCCESS: dict[str, Translation] = {}
AFTER_FAILURE: dict[str, Translation] = {}
EXPOSED_SHOWN = 20


def _translates(*modules: str, into: dict[str, Translation] = AFTER_SUCCESS) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        into.update(dict.fromkeys(modules, translation))
        return translation

    return register


def outcome_of(call: Call, module: str, result: Result) -> Outcome:
    outcome = usual_outcome(call, result)
    after_success = AFTER_SUCCESS | (REPAIR_TRANSLATIONS if call.run.description.sequence == "repair" else {})
    translations = AFTER_FAILURE if outcome.cluster.details.get("module_failed") else after_success
    if module in translations:
        translations[module](call, result, outcome)
    return outcome


def _excuse(outcome: Outcome, *notes: str) -> None:
    outcome.cluster, outcome.nodes, outcome.notes = Entry(), {}, list(notes)


@_translates("_paused_pools")
def _pauses(_call: Call, result: Result, outcome: Outcome) -> None:
    outcome.nodes = {}
    outcome.cluster.changes = [f"resume the pool {pool}" for pool in result["resumed"]]
    # The stage that paused a pool may still finish its rollout. The report fails the run if none does.
    outcome.cluster.details["pauses"] = {"stuck": result["stuck"]}
    outcome.notes = [entry["reason"] for entry in result["stuck"]]


@_translates("_paused_pools", into=AFTER_FAILURE)
def _unread_pauses(_call: Call, _result: Result, outcome: Outcome) -> None:
    """The check of the cluster comes next, and says why."""
    _excuse(outcome)


def _note_repairs(call: Call, result: Result, outcome: Outcome) -> None:
    """A run that would start or uncordon a node leaves out those that a repair has."""
    sequence, out = SEQUENCES[call.run.description.sequence], result.get("out_for_repair", {})
    outcome.cluster.details["out_for_repair"] = out if sequence.kind in ("run", "plan", "diagnosis") else {}
    names = {node["name"] for node in call.run.batch}
    for name in out if not sequence.named_by else ():
        if name in names or not names:
            outcome.add("findings", finding("out-for-repair", "warning", "", out[name]))
            outcome.notes.append(out[name])


@_translates("_cluster_check")
def _cluster(call: Call, result: Result, outcome: Outcome) -> None:
    outcome.cluster.details["cluster"] = result["cluster"]
    outcome.notes = [f"The cluster is {result['cluster']['domain']}, OpenShift {result['cluster']['version']}."]
    _note_repairs(call, result, outcome)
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


@_translates("_cluster_check", into=AFTER_FAILURE)
def _refused_cluster(_call: Call, result: Result, outcome: Outcome) -> None:
    outcome.nodes = {}
    outcome.cluster.fail(result["msg"])
    outcome.cluster.details |= {"cluster": result.get("cluster", {}), "ends_run": not result.get("is_intended")}


@_translates("gpu_cluster_info")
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


@_translates("gpu_machine_set")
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


@_translates("_gpu_node_search")
def _found_nodes(call: Call, result: Result, outcome: Outcome) -> None:
    if call.step.tasks == "selector":
        _excuse(outcome)
    elif call.step.tasks == "gone":
        _excuse(outcome)
        record_scaled_down(call, result, outcome)
    else:
        record_search(call, result, outcome)


@_translates("gpu_cluster_info", "gpu_diagnosis_info", into=AFTER_FAILURE)
def _unread_cluster(call: Call, result: Result, outcome: Outcome) -> None:
    """Where the run has other work, what only informs does not fail it."""
    only_reports = SEQUENCES[call.run.description.sequence].only_reports
    is_the_purpose = call.step is FIND_UNLESS_NAMED or (only_reports and call.step.stage != PREFLIGHT)
    _excuse(outcome)
    if is_the_purpose:
        outcome.cluster.fail(result["msg"])
        outcome.cluster.details["ends_run"] = True
    else:
        outcome.add("findings", finding("unknown", "warning", f"the {call.step.stage}", result["msg"]))


@_translates("_cluster_access_info")
def _access(_call: Call, result: Result, outcome: Outcome) -> None:
    if missing := "; ".join(result["missing"]):
        remedy = "Run site.yml with an account that has rbac/run.yml."
        outcome.add(
            "findings", finding("permissions", "warning", "this account", f"the run may need: {missing}", remedy)
        )


def _refuse(node: Node, entry: Entry, result: Result) -> None:
    if reasons := [refusal["reason"] for refusal in result["refused"] if refusal["name"] == node["fqdn"]]:
        entry.fail(" ".join(reasons))


@_translates("zone_records", "dnsmasq_records", "dns_records_info")
def _dns(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, _ in each_node(call, outcome):
        fqdn = node["fqdn"]
        # A stale PTR that is replaced names neither the node nor its address. Under RFC 2317 its own name differs too.
        names = {fqdn, reverse_name(node["ip"]), *(r["name"] for r in result.get("added", ()) if r["value"] == fqdn)}
        entry.changes = [
            f"{verb} {record['type']} record {record['name']}: {record['value']}"
            for verb, key in (("add", "added"), ("remove", "removed"))
            for record in result.get(key, ())
            if record["name"].rstrip(".") in names or record["value"].rstrip(".") in (fqdn, node["ip"])
        ]
        entry.changes += [own for own in result.get("requests", ()) if any(f" {name}." in own for name in names)]
        _refuse(node, entry, result)
        entry.details["unreachable"] = result.get("answered") is False
    if call.provider and call.provider.only_asks and result["requests"] and not call.item["quiet"]:
        outcome.notes = ["Ask the DNS server's owner for this:", *result["requests"]]


@_translates("dhcp_hosts", "libvirt_dhcp_hosts")
def _dhcp(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, _ in each_node(call, outcome):
        if node["fqdn"] in [*result.get("added", ()), *result.get("replaced", ())]:
            entry.changes = [f"reserve {node['ip']} for {node['mac']}"]
        elif node["fqdn"] in result.get("removed", ()):
            entry.changes = [f"remove the reservation of {node['ip']}"]
        _refuse(node, entry, result)


@_translates("_node_presence_info")
def _presence(call: Call, result: Result, outcome: Outcome) -> None:
    outcome.cluster.details["identity"] = result["cluster"]
    _note_repairs(call, result, outcome)
    for _, entry, own in each_node(call, outcome, result):
        entry.learn(presence=own)


@_translates("_node_boot_info")
def _boot_image(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, _ in each_node(call, outcome) if not result["images"] else ():
        if node["provider"] == "libvirt" and "image" not in hypervisor_settings(call, node["hypervisor"]):
            entry.fail(f"{result['images_problem']} Set passthrough_vm_image and passthrough_vm_image_sha256.")


@_translates("_node_boot_info", into=AFTER_FAILURE)
def _no_ignition(call: Call, _result: Result, outcome: Outcome) -> None:
    outcome.nodes = {node["name"]: entry for node, entry, _ in each_node(call, outcome) if node["hypervisor"]}


@_translates("_gpu_vms_info")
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


@_translates("_gpu_vms_info", into=AFTER_FAILURE)
def _unsearched(call: Call, _result: Result, outcome: Outcome) -> None:
    server = call.variables["item"]["name"]
    _excuse(outcome, f"It is unknown whether {server} has a VM of these nodes: its VMs could not be listed.")


@_translates("gpu_vms", "_ovirt_gpu_vm_info")
def _vms(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, vm in each_node(call, outcome, result):
        entry.changes = [f"on {call.server}: {action}" for action in entry.changes]
        if call.step.goal == "stopped" or call.step.node_by_node:
            # The drain lists the restart as it was foreseen, so that a plan and its run have the same words.
            entry.learn(
                **({} if call.step.node_by_node else {"restart": [*entry.changes, f"on {call.server}: start it"]})
            )
            entry.changes = []
        elif call.step.goal == "present" and entry.ok:
            entry.learn(drift=vm["drift"])
            entry.reason = "" if node["settings"]["passthrough_vm"]["apply_drift"] else "; ".join(vm["drift"])
        card = next((card for card in result.get("cards", ()) if card["address"] in vm.get("gpus", ())), None)
        if card and not node["model"]:
            entry.learn(model=card["model"])
            entry.learn(**({"vendor": card["vendor"], "vendor_is_assumed": False} if card["vendor"] in VENDORS else {}))


@_translates("_node_drain")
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


@_translates("node_csr")
def _join(call: Call, result: Result, outcome: Outcome) -> None:
    for _, entry, own in each_node(call, outcome, result):
        # A node that does not exist yet has no request, but will have.
        if own.get("approved") or (call.item["predicts"] and not own["ok"]):
            entry.changes = ["approve its certificate requests"]
    outcome.notes = [f"{refusal['name']} is left pending: {refusal['reason']}" for refusal in result["refused"]]


@_translates("_nfd_config")
def _unknown_vendors(call: Call, _result: Result, outcome: Outcome) -> None:
    if call.item["predicts"] and (names := [node["name"] for node in call.nodes if node["vendor_is_assumed"]]):
        outcome.notes = [
            f"Nothing tells the vendor of the cards in {', '.join(names)}. The plan is for NVIDIA's, and the run "
            "follows the labels that NFD writes. For an exact plan, set gpu_node_vendor."
        ]


@_translates("_gpu_node_wait")
def _labelled_vendors(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, own in each_node(call, outcome, result):
        if call.step.goal == "assumed" and not entry.ok:
            advice = "Run the nfd stage first, set gpu_node_vendor, or add the model to gpu_catalogue."
            entry.fail(f"Nothing tells the vendor of the cards in {node['name']}. {advice}")
        elif node["vendor_is_assumed"] and own.get("vendor"):
            entry.learn(vendor=own["vendor"], vendor_is_assumed=False)


@_translates("_gpu_recipe_info")
def _recipes(call: Call, result: Result, outcome: Outcome) -> None:
    for entry in result["differences"]:
        said = f"{entry['path']} is {entry['found']}, and {entry['source']} wants {entry['wanted']}"
        outcome.add(
            "findings", finding("recipe-differs", "warning", entry["object"], said, "Set recipes_apply to apply it.")
        )
        outcome.notes += [f"{entry['object']}: {said}."] if call.step.goal == "check" else []
    if call.step.goal == "check" and not call.item["quiet"]:
        outcome.notes += [f"{node['name']}: {node['reason']}" for node in result["nodes"] if node["ok"]]


@_translates("entitlement_info")
def _entitlement_need(call: Call, result: Result, outcome: Outcome) -> None:
    advice = (
        "Set entitlement_certificate to the path of an entitlement (a .pem, or the Red Hat portal's .zip), "
        "or entitlement_driver_is_prebuilt if no driver is built on the nodes."
    )
    for entry in outcome.nodes.values() if result["missing"] else ():
        entry.fail(f"{result['reason']} {advice}")
    outcome.notes = [] if result["missing"] or call.step.goal == "verify" else [result["reason"]]


@_translates("_cluster_entitlement")
def _entitlement(call: Call, result: Result, outcome: Outcome) -> None:
    for name in outcome.nodes.keys() & set(result.get("missing_nodes", ())):
        if not (call.item["predicts"] or call.run.is_given("entitlement_state")):
            outcome.nodes[name].fail(f"The cluster has no Node {name}. Let it join first, with the role node_join.")
    lists = {"Reboots": result["rebooted"], "Superseded": result["superseded"]}
    outcome.notes = [f"{title}: {', '.join(map(str, own))}" for title, own in lists.items() if own]


@_translates("_nvidia_upgrade", "_amd_upgrade")
def _upgrade(call: Call, result: Result, outcome: Outcome) -> None:
    for own in result.get("nodes", ()):
        outcome.nodes[own["name"]].details["is_upgraded"] = True
    if call.item["predicts"]:
        parts = {"operator": "Operator", "restarts": "Drivers that restart", "rebooted": "Nodes that reboot"}
        for key, title in (parts | {"gpu_pods": "GPU pods that end"}).items():
            if value := result.get(key):
                outcome.notes.append(f"{title}: {', '.join(value) if isinstance(value, list) else value}")


@_translates("_stack_removal")
def _stack_removal(_call: Call, result: Result, outcome: Outcome) -> None:
    objects_by_reason: dict[str, list[str]] = {}
    for entry in result["left"]:
        objects_by_reason.setdefault(entry["reason"], []).append(entry["object"])
    for reason, objects in objects_by_reason.items():
        outcome.add("findings", finding("left", "warning", ", ".join(objects), reason))


@_translates("gpu_health_info")
def _health(call: Call, result: Result, outcome: Outcome) -> None:
    record_verdicts(result["nodes"], outcome, explains_only=call.item["phase"] == DIAGNOSIS)


@_translates("_gpu_monitoring")
def _monitoring(_call: Call, result: Result, outcome: Outcome) -> None:
    outcome.notes = list(result["notes"])


@_translates("_gpu_load_test")
def _load_tests(call: Call, result: Result, outcome: Outcome) -> None:
    record_load_tests(result, outcome, is_last_look=not SEQUENCES[call.run.description.sequence].only_reports)


@_translates("gpu_smoke_test")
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


@_translates("cluster_upgrade_info")
def _upgrade_readiness(_call: Call, result: Result, outcome: Outcome) -> None:
    """Its steps are advice, not changes."""
    keys = ("verdict", "current", "target", "path", "steps", "pools", "capacity")
    outcome.cluster.changes, outcome.cluster.details["readiness"] = [], {key: result[key] for key in keys}


@_translates("gpu_tenancy_info")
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
