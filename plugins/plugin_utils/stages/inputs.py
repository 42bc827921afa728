"""What a step's tasks find in `gpufleet_stage`. A step names those of these functions that it needs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Callable

from ...module_utils.cluster.later_nodes.node_rules import FIRST_WITH_RULES
from ...module_utils.cluster.repair_record import SWAP
from ...module_utils.gpu.node_labels import VENDORS
from ...module_utils.insight.health.card import REPLACE
from ...module_utils.network.dns.names import reverse_name
from ...module_utils.network.dns.plan import address_type
from ..install_consent import install_consent as consent_for
from ..providers import EXISTING, MACHINE_PROVIDERS
from .call import Call
from .records import LOOK, RUN, Node
from .schedule import well_nodes
from .sequences.repair import action_of, can_power
from .sequences.site import has_certificate_work
from .table import SEQUENCES

INPUTS: dict[str, Callable[[Call], Any]] = {}
URI = "passthrough_vm_uri"


def _input(function: Callable[[Call], Any]) -> Callable[[Call], Any]:
    INPUTS[function.__name__] = function
    return function


def stage_data(call: Call) -> dict[str, Any]:
    description, nodes = call.run.description, list(map(call.described, call.nodes))
    return {
        "nodes": nodes,
        "names": [node["name"] for node in nodes],
        # In a provider's call they are the same for all its nodes, but for those that shape one machine.
        "settings": nodes[0].get("settings", {}) if nodes else {},
        "goal": call.step.goal,
        "predicts": call.item["predicts"],
        "quiet": call.item["quiet"],
        # A task's delegate is looked up even if the task is skipped.
        "server": call.server or "localhost",
        "cluster": call.run.latest("identity"),
        "left_out": call.run.left_out,
        "consent": call.run.consent,
        "united": description.united,
        **{name: INPUTS[name](call) if call.is_open else [] for name in call.step.inputs},
    }


def _state(call: Call, node: Node) -> Any:
    return call.step.goal or node["settings"][call.step.stage]["state"]


@_input
def own_domain(call: Call) -> str:
    """The domain that the inventory gives its new nodes. The name of one that has joined need not have any."""
    nodes = (*call.run.description.nodes, *call.run.description.named_nodes)
    return str(next((node["host"] for node in nodes if node.get("provider") != EXISTING.name), "").partition(".")[2])


@_input
def expected_nodes(call: Call) -> list[Node]:
    """An inventory also tells which cluster is meant where the run finds its nodes there."""
    nodes = call.run.description.named_nodes or call.nodes
    return [
        {key: node.get(key) for key in ("name", "addresses", "provider")}
        | {"platform": MACHINE_PROVIDERS.get(node.get("provider", ""), EXISTING).platform}
        for node in nodes
    ]


@_input
def records(call: Call) -> list[dict[str, str]]:
    found = []
    for node in call.nodes:
        state = _state(call, node)
        found.append({"name": node["fqdn"], "type": address_type(node["ip"]), "value": node["ip"], "state": state})
        if node["settings"]["dns_records"]["reverse"]:
            found.append({"name": reverse_name(node["ip"]), "type": "PTR", "value": node["fqdn"], "state": state})
    return found


@_input
def reservations(call: Call) -> list[dict[str, str]]:
    return [
        {
            "name": node["fqdn"],
            "mac": node["mac"],
            "ip": node["ip"],
            "host_name": node["name"],
            "state": _state(call, node),
        }
        for node in call.nodes
    ]


def _swap(node: Node) -> dict[str, Any]:
    bad_gpus = [
        {"address": fault["host_address"], "guest_address": fault["address"]}
        | {key: fault[key] for key in ("serial", "uuid", "evidence")}
        for fault in node["repair"]["faults"]
        if fault["action"] == REPLACE
    ]
    return {"bad_gpus": bad_gpus, "guest_gpus": node["repair"]["guest_gpus"]}


def _vm(call: Call, node: Node) -> dict[str, Any]:
    own, goal = node["settings"]["passthrough_vm"], call.step.goal
    prefix = f"{node['provider']}_"
    return {
        "name": node["fqdn"],
        "state": goal,
        "delete_disk": goal == "absent" and node["settings"]["node_remove"]["delete_disk"],
        "warn_of_drift": not own["apply_drift"],
        "node": node["presence"],
        **{key: node[key] for key in ("mac", "gpus")},
        **{key: own[key] for key in ("cpus", "memory_mib", "disk_gib", "boot_kept_disk")},
        **{key.removeprefix(prefix): value for key, value in own.items() if key.startswith(prefix)},
        **({"host": node["hypervisor"]} if call.provider and call.provider.has_own_hosts else {}),
        **(_swap(node) if action_of(node) == SWAP else {}),
    }


@_input
def vms(call: Call) -> list[dict[str, Any]]:
    """All of the server's, since they share its cards. With each, its provider's own node variables."""
    place = {"provider": call.nodes[0]["provider"], "server": call.server}
    return [_vm(call, node) for node in call.stage_nodes if place.items() <= node["served"]["passthrough_vm"].items()]


def is_vm(node: Node) -> bool:
    return MACHINE_PROVIDERS[node["provider"]].makes_vms


@_input
def has_vms(call: Call) -> bool:
    return any(map(is_vm, call.nodes))


@_input
def cluster_images(call: Call) -> list[dict[str, str]]:
    """The cluster's own boot images for this provider. Only a run that may make a disk has read them."""
    return list(call.run.latest("boot_images", {}).get(call.provider and call.provider.boot_image, ()))


@_input
def platform(call: Call) -> dict[str, Any]:
    return dict(call.run.latest("platform", {}))


def hypervisor_settings(call: Call, name: str) -> dict[str, Any]:
    """A delegated task sees the node's variables, and the hypervisor's own come first. An empty value is unset."""
    prefix, own = "passthrough_vm_", call.variables["hostvars"][name]
    layers = [(key, call.template(call.variables[key])) for key in call.variables if key.startswith(prefix)]
    layers += [(key, own[key]) for key in own if key.startswith(prefix)]
    return {key.removeprefix(prefix): value for key, value in layers if value is not None and str(value).strip()}


@_input
def server_settings(call: Call) -> dict[str, Any]:
    return hypervisor_settings(call, call.server) if call.provider and call.provider.runs_on_hypervisor else {}


def hypervisor_of(node: Node) -> str | None:
    """The inventory host that runs its VM, if one does."""
    return node["hypervisor"] if MACHINE_PROVIDERS[node["provider"]].runs_on_hypervisor else None


def needs_search(call: Call, node: Node) -> bool:
    """A VM that is where the inventory says while its Node is at work needs none, unless it is to be removed."""
    is_at_work = is_vm(node) and node["presence"]["ready"] and not node["presence"]["drained_for"]
    return call.step.goal == "absent" or not is_at_work


def strangers_to(call: Call, hypervisor: str) -> list[Node]:
    return [node for node in call.nodes if needs_search(call, node) and hypervisor_of(node) != hypervisor]


@_input
def other_hypervisors(call: Call) -> list[dict[str, str]]:
    """Those of libvirt nodes, of the group `hypervisors` or with a hypervisor's settings, that may have a stray VM."""
    hostvars: Mapping[str, Any] = call.variables["hostvars"]
    groups, own = call.variables["groups"], set(hostvars[call.host])
    a_node_on = {node["hypervisor"]: node["host"] for node in call.run.nodes if hypervisor_of(node)}
    # The task's value is the play's only if it is not this host's own.
    shared = None if URI in own else call.template(call.variables.get(URI))
    configured = [
        host
        for host in sorted({*groups["all"]} - {*groups.get("gpu_nodes", ())})
        if any(name.startswith(("passthrough_vm_", "passthrough_host_")) and name not in own for name in hostvars[host])
    ]
    return [
        {"name": name, "uri": hostvars[name].get(URI) or hostvars[a_node_on.get(name, name)].get(URI) or shared or ""}
        for name in dict.fromkeys([*a_node_on, *groups.get("hypervisors", ()), *configured])
        if strangers_to(call, name)
    ]


@_input
def install_consent(call: Call) -> dict[str, Any]:
    [node] = call.nodes
    servers = (own for own in call.stage_nodes if own["provider"] == node["provider"])
    waiting = [
        own["name"] for own in servers if not any(own["presence"][key] for key in ("registered", "asking", "owned"))
    ]
    names = {own["host"]: own["name"] for own in call.run.nodes}
    typed = node["settings"]["bare_metal"]["install"]
    return consent_for(node["host"], typed, names, waiting, "bare_metal_reinstall" in call.variables)


@_input
def vendors(call: Call) -> list[str]:
    """Those whose cards NFD must label."""
    if any(node["vendor_is_assumed"] for node in call.nodes):
        return list(VENDORS)
    if SEQUENCES[call.run.description.sequence].finds_nodes:
        # AMD's cards need a NodeFeatureRule.
        release = tuple(map(int, re.findall(r"\d+", call.run.latest("cluster")["version"])[:2]))
        return list(VENDORS) if not release or release >= FIRST_WITH_RULES else ["nvidia"]
    return list(dict.fromkeys(node["vendor"] for node in call.nodes))


@_input
def planned_vendors(call: Call) -> list[str]:
    """Those whose operator this plan has installed or configured so far."""
    planned = {record.stage for record in call.run.history if record.phase == RUN and record.predicted and record.ok}
    return [vendor for vendor in VENDORS if f"{vendor}_operator" in planned]


@_input
def with_known_vendors(call: Call) -> list[Node]:
    return [
        {"name": node["name"]} | ({} if node["vendor_is_assumed"] else {"vendor": node["vendor"]})
        for node in call.nodes
    ]


@_input
def recipes(call: Call) -> list[dict[str, Any]]:
    return call.run.description.recipes


@_input
def with_settings(call: Call) -> dict[str, list[Node]]:
    """The step's `nodes` and the inventory's `others`, as the recipes take them."""
    keys, own = ("name", "vendor", "model", "intent", "gpu_count"), {node["name"] for node in call.nodes}
    every = [node["settings"]["recipes"] | {key: node[key] for key in keys} for node in call.run.nodes]
    return {"nodes": [n for n in every if n["name"] in own], "others": [n for n in every if n["name"] not in own]}


@_input
def other_names(call: Call) -> list[str]:
    return sorted({node["name"] for node in call.run.nodes} - {node["name"] for node in call.nodes})


@_input
def sharing_follows(call: Call) -> list[str]:
    description = call.run.description
    steps = [SEQUENCES[description.sequence].steps[at] for at in description.steps[RUN]]
    sharing = [step for step in steps if step.stage == "gpu_sharing"]
    return [node["name"] for step in sharing for node in well_nodes(call.run, step, RUN) if step.takes(call.run, node)]


@_input
def test_follows(call: Call) -> bool:
    """For a node that a MachineSet adds. A selector may leave it out."""
    return call.run.description.tests and not call.run.is_given("stack_node_selector")


@_input
def with_restarting(call: Call) -> list[Node]:
    """The step's nodes, and the others whose driver its stage has restarted."""
    own = [r for r in call.run.records if (r.stage, r.phase, r.predicted) == (call.step.stage, RUN, False)]
    others = {name for record in own for name in record.details.get("driver_restarts", ())} - {
        n["name"] for n in call.nodes
    }
    return [*map(call.described, call.nodes), *({"name": name, "vendor": call.step.vendor} for name in sorted(others))]


@_input
def rendering(call: Call) -> dict[str, Any]:
    """A tree that lacks a failed stage's objects would have Argo CD prune them."""
    run = call.run
    left = ["roll out the entitlement, whose MachineConfig holds a private key"] * has_certificate_work(run)
    left += ["test the nodes' GPUs, and record the results on the Nodes"] * bool(run.batch)
    return {
        "is_complete": not run.failures,
        "domain": run.latest("cluster", {}).get("domain", ""),
        "nodes": [node["name"] for node in run.description.named_nodes],
        "left": left,
    }


@_input
def upgraded(call: Call) -> list[str]:
    """The nodes, also outside the inventory, that run their new driver."""
    return [r.node for r in call.run.records if r.node and r.ok and r.phase == RUN and r.details.get("is_upgraded")]


@_input
def repairs(call: Call) -> list[dict[str, Any]]:
    started = {r.node for r in call.run.records if r.phase == RUN and r.stage != call.step.stage and r.changes}
    return [
        {
            "name": node["name"],
            "can_power": can_power(node),
            "can_swap": can_power(node) and MACHINE_PROVIDERS[node["provider"]].can_swap,
            "plan": node.get("repair"),
            "was_started": node["name"] in started,
            "problem": node.get("gpu_problem"),
        }
        for node in call.nodes
    ]


@_input
def remains(call: Call) -> list[dict[str, Any]]:
    """Tags can leave out the steps that remove the machine, so its records depend on what the look has seen."""
    entries = []
    for node in call.nodes:
        looks = [record for record in call.run.records if (record.node, record.phase) == (node["name"], LOOK)]
        parts = {
            "its Node": node["presence"]["registered"],
            "its VM": any(record.stage == "passthrough_vm" and record.changes for record in looks),
            "its server switched on": node.get("is_on"),
        }
        left = " and ".join(part for part, exists in parts.items() if exists)
        reason = left and (
            f"{node['host']} still has {left}, and this run's tags leave out the steps that remove a node. "
            "Its DNS records and its DHCP reservation stay. Run the removal without --tags."
        )
        entries.append({"name": node["name"], "ok": not left, "reason": reason, "learned": {"is_deleted": not left}})
    return entries
