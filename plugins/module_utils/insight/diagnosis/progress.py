"""Signs that an install or an update is under way, so that what is still missing is no error yet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...cluster.operators import AMD_OPERATOR, GPU_OPERATOR, NFD, VENDOR_OF_PACKAGE, is_release_of, succeeded
from ...cluster.pools import MAX_REBOOT_SECONDS, note
from ...gpu.node_labels import labelled_vendors
from ...kube.kinds import CLUSTER_POLICY, CSV, DEVICE_CONFIG, NFD_INSTANCE, Object
from ...kube.objects import dig, full_name, is_ready, labels_of, name_of, true_condition
from ...stack.amd.allocatable import UNDER_WAY
from ...stack.amd.spec import module_status, selected_nodes
from ...stack.nvidia.labels import UPGRADE_DONE, UPGRADE_FAILED, UPGRADE_QUEUED, upgrade_state
from ...stack.nvidia.mig_manager import MIG_LABEL, MIG_STATE
from . import parts
from .parts import part_of
from .rule import UNKNOWN, WARNING, Finding, Symptom, rule
from .snapshot import Snapshot
from .times import MINUTE, condition_of, created, ready_changed
from .witnesses import node_warnings, pods_of, witnessed

# Seconds that an operator may take to act on a new resource.
PATIENCE = 10 * MINUTE
MIG_CHANGING = ("pending", "rebooting")


def in_progress(link: str, symptom: Symptom) -> Finding:
    return Finding(replace(install_in_progress, link=link), symptom)


def why_not_ready_yet(snapshot: Snapshot, node: Object) -> str:
    """Empty unless a node that is not Ready has just joined, or reboots for a MachineConfig."""
    if note(node, "state") == "Working" and snapshot.age(ready_changed(node)) < MAX_REBOOT_SECONDS:
        return "it restarts for a MachineConfig"
    lacks_network = "NetworkPluginNotReady" in condition_of(node, "Ready").get("message", "")
    is_new = snapshot.age(ready_changed(node), created(node)) < PATIENCE
    return "its network is starting" if lacks_network and is_new else ""


def _of_node(snapshot: Snapshot, node: Object) -> Iterator[Finding]:
    name, labels = name_of(node), labels_of(node)
    if not is_ready(node) and (why := why_not_ready_yet(snapshot, node)):
        yield in_progress("join", Symptom.on(node, f"{why}: {condition_of(node, 'Ready').get('message', 'not Ready')}"))
    if (state := upgrade_state(node)) not in (UPGRADE_DONE, UPGRADE_FAILED, UPGRADE_QUEUED):
        said = Symptom.on(node, f"its driver upgrade is at {state}")
        operator = pods_of(snapshot, name, parts.GPU_OPERATOR)
        yield witnessed(snapshot, in_progress("driver", said).rule, said, operator, *node_warnings(snapshot, name))
    if labels.get(MIG_STATE) in MIG_CHANGING:
        said = Symptom.on(node, f"its MIG layout {labels.get(MIG_LABEL)} is {labels[MIG_STATE]}")
        yield witnessed(snapshot, in_progress("driver", said).rule, said, pods_of(snapshot, name, parts.MIG_MANAGER))


def _of_nvidia(snapshot: Snapshot) -> Iterator[Finding]:
    policy = snapshot.stack.policy
    is_settled = dig(policy, "status", "state") == "ready" and dig(
        true_condition(policy or {}, "Ready"), "reason"
    ) not in (*("NoGPUNodes", "NFDLabelsMissing"),)
    for node in snapshot.nodes_of("nvidia") if policy and not is_settled else ():
        is_validated = any(map(is_ready, pods_of(snapshot, name_of(node), parts.VALIDATOR)))
        is_new = policy and snapshot.age(ready_changed(policy), max(created(node), created(policy))) < PATIENCE
        if policy and is_new and not is_validated and snapshot.offers_no_gpu(name_of(node)):
            said = f"ClusterPolicy {name_of(policy)} is still being rolled out"
            yield in_progress("scheduling", Symptom.on(node, said))


def _of_amd(snapshot: Snapshot) -> Iterator[Finding]:
    for config in snapshot.held(DEVICE_CONFIG, is_needed="amd" in snapshot.vendors):
        for node in selected_nodes(config.get("spec") or {}, snapshot.nodes_of("amd")):
            state, pods = module_status(config, node).get("status"), snapshot.pods_on(name_of(node))
            plugins = [pod for pod in pods if part_of(pod) == parts.AMD_PLUGIN]
            # The kubelet reports a new resource some seconds after the plugin has started.
            has_run = any(snapshot.age(ready_changed(pod)) > MINUTE or not ready_changed(pod) for pod in plugins)
            is_new = min(snapshot.age(created(own)) for own in (node, config)) < parts.BUILD.patience and not has_run
            if state in UNDER_WAY or (is_new and snapshot.offers_no_gpu(name_of(node))):
                said = f"DeviceConfig {full_name(config)} is still being rolled out" + f" ({state})" * bool(state)
                yield in_progress("scheduling", Symptom.on(node, said))


def _of_new_operators(snapshot: Snapshot) -> Iterator[Finding]:
    """An operator's resource can be made only once the operator is installed."""
    for package, kind in ((NFD, NFD_INSTANCE), (GPU_OPERATOR, CLUSTER_POLICY), (AMD_OPERATOR, DEVICE_CONFIG)):
        for csv in (own for own in snapshot.stack.csvs if is_release_of(own, package) and succeeded(own)):
            since = dig(csv, "status", "lastTransitionTime")
            if since and snapshot.age(since) < 2 * MINUTE and not snapshot.held(kind, is_needed=False):
                said = f"it has just been installed, and there is no {kind.name} yet"
                symptom = Symptom(f"{CSV.name} {full_name(csv)}", said, vendor=VENDOR_OF_PACKAGE.get(package))
                yield in_progress("operators", symptom)


def _of_nfd(snapshot: Snapshot) -> Iterator[Finding]:
    unlabelled = [node for node in snapshot.nodes if not labelled_vendors(node)]
    for instance in snapshot.held(NFD_INSTANCE, is_needed=False) if unlabelled else ():
        if not true_condition(instance, "Available") and snapshot.age(created(instance)) < PATIENCE:
            said = f"NodeFeatureDiscovery {full_name(instance)} is still being rolled out"
            yield from (in_progress("labels", Symptom.on(node, said)) for node in unlabelled)


@rule(
    "scheduling",
    "This has not failed so far. Wait, and diagnose again: a driver may take 20 minutes to build.",
    WARNING,
    certainty=UNKNOWN,
)
def install_in_progress(snapshot: Snapshot) -> Iterator[Finding]:
    for node in snapshot.nodes:
        yield from _of_node(snapshot, node)
    for signs in (_of_new_operators, _of_nfd, _of_nvidia, _of_amd):
        yield from signs(snapshot)


RULES = (install_in_progress,)
