"""Runs the probe on all nodes side by side, and gives each its verdict."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ...addresses import host_name
from ...errors import GpuFleetError
from ...gpu.dra import DraGpus, card_of
from ...gpu.node import GpuNode
from ...gpu.node_labels import vendor_of_resource
from ...gpu.node_reader import SLICES_UNREAD, read_with_devices
from ...gpu.vendor_tools import MAX_OUTPUT_BYTES
from ...kube.client import ApiError, Cluster
from ...kube.dra.devices import Device
from ...kube.exec import run_in_container
from ...kube.kinds import NODE, Object
from ...kube.objects import full_name, is_ready, name_of
from ...kube.pod_state import trouble_of
from ...wording import listing
from . import probe
from .card import DEGRADED, HEALTHY, NO_ACTION, UNKNOWN, VERDICTS, Card, Finding, address_in, gravest
from .load.outliers import Fleet
from .load.record import read_record
from .node_cards import NodeOutput
from .tool_pods import ToolContainer, started_tools

NODES_AT_ONCE = 100
# Beyond the tools' own limit, so that the script can report a tool that it had to stop.
GRACE_SECONDS = 5
NO_POD = {
    "nvidia": (
        "no driver, container toolkit or device plugin pod of the GPU Operator is on it",
        "Run the playbook `diagnose`.",
    ),
    "amd": (
        "no pod of the AMD GPU Operator that has amd-smi is on it",
        "Set `metricsExporter.enable: true` in the DeviceConfig.",
    ),
}


@dataclass(frozen=True)
class NodeReading:
    name: str
    node: Object | None
    cards: list[Card]
    # Why the tools could not be run.
    findings: list[Finding]


class NotChecked(Exception):
    def __init__(self, name: str, evidence: str, remedy: str) -> None:
        self.finding = Finding(name, UNKNOWN, NO_ACTION, evidence, remedy)


def _run_probe(cluster: Cluster, container: ToolContainer, seconds: int) -> NodeOutput:
    pod, describe = full_name(container.pod), f"oc describe pod -n {container.namespace} {name_of(container.pod)}"
    if not container.is_running:
        why = trouble_of(container.pod) or "it has not started"
        raise NotChecked("pod-not-running", f"{container.name} in {pod} is not running: {why}", f"Run `{describe}`.")
    mark = secrets.token_hex(16)
    command = [*container.prefix, "sh", "-c", probe.script(container.vendor, mark, seconds)]
    remedy = f"Try `{container.command_line} true`."
    try:
        ran = run_in_container(
            cluster.connection, container.pod, container.name, command, seconds + GRACE_SECONDS, MAX_OUTPUT_BYTES
        )
    except ApiError as error:
        if error.status == 403:
            remedy = f"Give the account `get` and `create` on pods/exec in {container.namespace}: see rbac/health.yml."
        raise NotChecked("exec-forbidden" if error.status == 403 else "exec-failed", str(error), remedy) from None
    outputs = probe.outputs_in(ran.output, mark)
    if not outputs or (ran.failure and not ran.is_timed_out):
        said = "" if outputs else ran.output
        raise NotChecked("exec-failed", f"the check in {pod} failed: {ran.failure or 'no output'} {said}", remedy)
    return NodeOutput(container.vendor, outputs, container.command_line)


def _cards(
    cluster: Cluster, node: Object, gpus: GpuNode, vendor: str, container: ToolContainer | None, seconds: int
) -> list[Card]:
    if not is_ready(node):
        raise NotChecked("node-not-ready", "the node is not Ready", f"Run `oc describe node {name_of(node)}`.")
    if container is None and gpus.workload != "container":
        remedy = "Run the vendor's tool in the VMs, and give its output to the filter gpu_health."
        raise NotChecked("cards-in-vms", f"its cards go to VMs ({gpus.workload})", remedy)
    if container is None:
        raise NotChecked("no-pod", *NO_POD[vendor])
    expected = gpus.physical_count if gpus.vendor == vendor and not gpus.warnings else None
    return _run_probe(cluster, container, seconds).cards(expected)


def _vendors(gpus: GpuNode, containers: Mapping[str, ToolContainer]) -> list[str]:
    """A second vendor that only a PCI label shows may be the server's own video."""
    return sorted({*containers, *map(vendor_of_resource, gpus.allocatable), *filter(None, [gpus.vendor])})


def _add_taints(devices: Sequence[Device], cards: list[Card], findings: list[Finding]) -> None:
    """A taint tells only that a device was taken out of use. The tools say whether its card needs a repair."""
    by_address = {card.address: card for card in cards if card.address}
    for device in (device for device in devices if device.taints):
        taints = ", ".join("=".join(filter(None, (taint["key"], taint.get("value")))) for taint in device.taints)
        evidence = f"new claims cannot have the device {device.id.name}, which has the taint {taints}"
        remedy = "See the DRA driver's log, or `oc get devicetaintrules` for a taint that a person has set."
        card = by_address.get(address_in(card_of(device)) or "")
        (card.add if card else findings.append)(Finding("device-tainted", DEGRADED, NO_ACTION, evidence, remedy))


def node_result(name: str, cards: list[Card], findings: list[Finding]) -> dict[str, Any]:
    """`findings` are those of the node as a whole."""
    described, own = [card.as_data() for card in cards], [finding.as_data() for finding in findings]
    troubles = [(finding["verdict"], finding["evidence"]) for finding in own]
    for card in (card for card in described if card["verdict"] != HEALTHY):
        where = f"{card['address']}: " if card["address"] else ""
        troubles.append((card["verdict"], where + card["findings"][0]["evidence"]))
    troubles.sort(key=lambda trouble: -VERDICTS.index(trouble[0]))
    return {
        "name": name,
        "verdict": gravest(verdict for verdict, _ in troubles),
        "reason": listing([words for _, words in troubles]),
        "cards": described,
        "findings": own,
    }


def _unchecked(name: str, node: Object | None, cause: str, evidence: str, remedy: str) -> NodeReading:
    return NodeReading(name, node, [], [Finding(cause, UNKNOWN, NO_ACTION, evidence, remedy)])


def _read_node(
    cluster: Cluster, node: Object, gpus: GpuNode, containers: Mapping[str, ToolContainer], seconds: int, dra: DraGpus
) -> NodeReading:
    if not (vendors := _vendors(gpus, containers)):
        return _unchecked(gpus.name, node, "no-gpu", "the Node shows no GPU", "Run the playbook `diagnose`.")
    cards: list[Card] = []
    findings = []
    for vendor in vendors:
        own = gpus if vendor == gpus.vendor else read_with_devices(node, dra, prefer=vendor)
        try:
            cards += _cards(cluster, node, own, vendor, containers.get(vendor), seconds)
        except NotChecked as reason:
            findings.append(reason.finding)
    if gpus.allocation == "dra":
        _add_taints(dra.on(gpus.name), cards, findings)
    elif gpus.allocation is None:
        findings.append(Finding("unreadable", UNKNOWN, NO_ACTION, SLICES_UNREAD, "Apply rbac/plan.yml again."))
    return NodeReading(gpus.name, node, cards, findings)


def node_names(typed: Iterable[str | None] | None) -> list[str]:
    return list(dict.fromkeys(host_name(name) for name in typed or () if name and name.strip()))


def read_nodes(cluster: Cluster, names: Sequence[str], seconds: int) -> list[NodeReading]:
    """What the tools say now. With no `names`, of all nodes that show a GPU."""
    if seconds < 1:
        raise GpuFleetError(f"timeout must be 1 second or more, not {seconds}.")
    only = f"metadata.name={names[0]}" if len(names) == 1 else None
    nodes = {name_of(node): node for node in cluster.items(NODE, fieldSelector=only)}
    containers = started_tools(cluster, names, seconds)
    dra = DraGpus.of(cluster)
    # This also reads the slices, once, before the threads ask for them.
    gpus = {name: read_with_devices(nodes[name], dra) for name in names or nodes if name in nodes}
    names = names or sorted(name for name in nodes if _vendors(gpus[name], containers.get(name, {})))

    def read(name: str) -> NodeReading:
        if name not in nodes:
            return _unchecked(name, None, "no-node", "there is no such Node", "Run `oc get nodes`.")
        return _read_node(cluster, nodes[name], gpus[name], containers.get(name, {}), seconds, dra)

    with ThreadPoolExecutor(NODES_AT_ONCE) as threads:
        return list(threads.map(read, names))


def node_results(cluster: Cluster, readings: Sequence[NodeReading]) -> list[dict[str, Any]]:
    """With what the recorded tests under load have found."""
    if any(reading.node and read_record(reading.node) for reading in readings):
        fleet = Fleet(cluster.items(NODE))
        for reading in readings:
            fleet.apply(reading.name, reading.cards)
    return [node_result(reading.name, reading.cards, reading.findings) for reading in readings]


def check_nodes(cluster: Cluster, params: Mapping[str, Any]) -> dict[str, Any]:
    return {"nodes": node_results(cluster, read_nodes(cluster, node_names(params["nodes"]), params["timeout"]))}
