"""Signs that an install or an update is under way, so that what is still missing is no error yet.

A state alone is no sign, since a stuck install has it too. Each needs a recent time at which something happened.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...cluster.operators import (
    AMD_OPERATOR,
    GPU_OPERATOR,
    NFD,
    OPERATOR_OF_VENDOR,
    VENDOR_OF_PACKAGE,
    is_release_of,
    succeeded,
)
from ...cluster.pools import MAX_REBOOT_SECONDS, note
from ...gpu.models import VENDOR_IDS
from ...gpu.node_labels import labelled_vendors, nfd_features, possible_gpu_labels
from ...kube.kinds import CLUSTER_POLICY, CSV, DEVICE_CONFIG, EVENT, NFD_INSTANCE, NFD_RULE, SUBSCRIPTION, Kind, Object
from ...kube.objects import annotations_of, dig, full_name, is_ready, labels_of, name_of, true_condition
from ...stack.amd.allocatable import UNDER_WAY
from ...stack.amd.spec import module_status, selected_nodes
from ...stack.dra import kind_of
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
# NFD's worker scans once a minute.
LABELS_WITHIN = 3 * MINUTE
_LABELS_GIVEN = "nfd.node.kubernetes.io/feature-labels"
_RESOURCES = {"nvidia": CLUSTER_POLICY, "amd": DEVICE_CONFIG}


def in_progress(link: str, symptom: Symptom) -> Finding:
    return Finding(replace(install_in_progress, link=link), symptom)


def why_not_ready_yet(snapshot: Snapshot, node: Object) -> str:
    """Empty unless a node that is not Ready has just joined, or reboots for a MachineConfig."""
    if note(node, "state") == "Working" and snapshot.is_recent(MAX_REBOOT_SECONDS, ready_changed(node)):
        return "it restarts for a MachineConfig"
    lacks_network = "NetworkPluginNotReady" in condition_of(node, "Ready").get("message", "")
    is_new = snapshot.age(ready_changed(node), created(node)) < PATIENCE
    return "its network is starting" if lacks_network and is_new else ""


def is_active(snapshot: Snapshot, node: Object, seconds: float) -> bool:
    """Whether the node or a pod of the stack on it has come or gone, or its upgrade has taken a step."""
    name = name_of(node)
    pods = [pod for pod in snapshot.pods_on(name) if part_of(pod).vendor]
    times = [dig(pod, "status", "startTime") or ready_changed(pod) or created(pod) for pod in pods]
    times += [pod["metadata"].get("deletionTimestamp") for pod in pods]
    times += [ready_changed(pod) for pod in pods if is_ready(pod) and part_of(pod).provides_driver]
    events = [
        event
        for event in (*snapshot.in_stack(EVENT), *snapshot.held(EVENT, "default", is_needed=False))
        if event.get("type") == "Normal"
        and event.get("reason") in ("Killing", "GPUDriverUpgrade")
        and name in (dig(event, "source", "host"), dig(event, "involvedObject", "name"))
    ]
    # An event that only comes again is no progress.
    times += [event.get("firstTimestamp") or created(event) for event in events]
    return snapshot.is_recent(seconds, ready_changed(node), *times)


def _is_bare_or_active(snapshot: Snapshot, node: Object) -> bool:
    """A new resource is no progress for a node whose operands have stood still since long before."""
    has_operands = any(part_of(pod).is_operand for pod in snapshot.pods_on(name_of(node)))
    return not has_operands or is_active(snapshot, node, PATIENCE)


def is_dividing(snapshot: Snapshot, node: Object) -> bool:
    state = labels_of(node).get(MIG_STATE)
    return state in MIG_CHANGING and is_active(snapshot, node, MAX_REBOOT_SECONDS if state == "rebooting" else PATIENCE)


def is_amd_upgrading(snapshot: Snapshot, config: Object, node: Object) -> bool:
    module, patience = module_status(config, node), parts.BUILD.patience
    is_new = snapshot.is_recent(patience, module.get("upgradeStartTime"), module.get("lastTransitionTime"))
    return module.get("status") in UNDER_WAY and (is_new or is_active(snapshot, node, patience))


def _of_node(snapshot: Snapshot, node: Object) -> Iterator[Finding]:
    name, labels = name_of(node), labels_of(node)
    if not is_ready(node) and (why := why_not_ready_yet(snapshot, node)):
        yield in_progress("join", Symptom.on(node, f"{why}: {condition_of(node, 'Ready').get('message', 'not Ready')}"))
    is_upgrading = (state := upgrade_state(node)) not in (UPGRADE_DONE, UPGRADE_FAILED, UPGRADE_QUEUED)
    if is_upgrading and is_active(snapshot, node, parts.DRIVER.patience):
        said = Symptom.on(node, f"its driver upgrade is at {state}")
        operator = pods_of(snapshot, name, parts.GPU_OPERATOR)
        yield witnessed(snapshot, in_progress("driver", said).rule, said, operator, *node_warnings(snapshot, name))
    if is_dividing(snapshot, node):
        said = Symptom.on(node, f"its MIG layout {labels.get(MIG_LABEL)} is {labels[MIG_STATE]}")
        yield witnessed(snapshot, in_progress("driver", said).rule, said, pods_of(snapshot, name, parts.MIG_MANAGER))


def _of_nvidia(snapshot: Snapshot) -> Iterator[Finding]:
    policy = snapshot.stack.driver_policy
    is_settled = dig(policy, "status", "state") == "ready" and dig(
        true_condition(policy or {}, "Ready"), "reason"
    ) not in (*("NoGPUNodes", "NFDLabelsMissing"),)
    for node in snapshot.nodes_of("nvidia") if policy and not is_settled else ():
        # The Node is read before its pods, so it may not show yet what a validator has just seen.
        validators = filter(is_ready, pods_of(snapshot, name_of(node), parts.VALIDATOR))
        is_validated = any(not snapshot.is_recent(MINUTE, ready_changed(pod)) for pod in validators)
        is_new = policy and snapshot.age(ready_changed(policy), max(created(node), created(policy))) < PATIENCE
        is_new = is_new and _is_bare_or_active(snapshot, node)
        if policy and is_new and not is_validated and snapshot.offers_no_gpu(name_of(node)):
            said = f"{kind_of(policy).name} {name_of(policy)} is still being rolled out"
            yield in_progress("scheduling", Symptom.on(node, said))


def _of_amd(snapshot: Snapshot) -> Iterator[Finding]:
    for config in snapshot.held(DEVICE_CONFIG, is_needed="amd" in snapshot.vendors):
        for node in selected_nodes(config.get("spec") or {}, snapshot.nodes_of("amd")):
            state, pods = module_status(config, node).get("status"), snapshot.pods_on(name_of(node))
            plugins = [pod for pod in pods if part_of(pod) in (parts.AMD_PLUGIN, parts.AMD_DRA_PLUGIN)]
            # The kubelet reports a new resource some seconds after the plugin has started.
            has_run = any(snapshot.age(ready_changed(pod)) > MINUTE or not ready_changed(pod) for pod in plugins)
            builds = [ready_changed(pod) for pod in snapshot.pods_on(None) if part_of(pod) == parts.BUILD]
            loaded = module_status(config, node).get("lastTransitionTime")
            is_new = snapshot.is_recent(PATIENCE, created(node), created(config), loaded, *builds) and not has_run
            is_new &= _is_bare_or_active(snapshot, node) or snapshot.is_recent(PATIENCE, loaded, *builds)
            if is_amd_upgrading(snapshot, config, node) or (is_new and snapshot.offers_no_gpu(name_of(node))):
                said = f"DeviceConfig {full_name(config)} is still being rolled out" + f" ({state})" * bool(state)
                yield in_progress("scheduling", Symptom.on(node, said))


def _lacks(snapshot: Snapshot, kind: Kind) -> bool:
    """Under DRA no ClusterPolicy is to come."""
    return snapshot.has_none(kind) and not (kind == CLUSTER_POLICY and snapshot.has_nvidia_dra)


def _of_new_operators(snapshot: Snapshot) -> Iterator[Finding]:
    """An operator's resource can be made only once the operator is installed."""
    for package, kind in ((NFD, NFD_INSTANCE), (GPU_OPERATOR, CLUSTER_POLICY), (AMD_OPERATOR, DEVICE_CONFIG)):
        for csv in (own for own in snapshot.stack.csvs if is_release_of(own, package) and succeeded(own)):
            is_new = snapshot.is_recent(PATIENCE, dig(csv, "status", "lastTransitionTime"))
            if is_new and snapshot.is_recent(2 * PATIENCE, created(csv)) and _lacks(snapshot, kind):
                said = f"it has just been installed, and there is no {kind.name} yet"
                symptom = Symptom(f"{CSV.name} {full_name(csv)}", said, vendor=VENDOR_OF_PACKAGE.get(package))
                yield in_progress("operators", symptom)


def _nfd_changes(snapshot: Snapshot) -> list[str]:
    return [created(item) for kind in (NFD_INSTANCE, NFD_RULE) for item in snapshot.held(kind, is_needed=False)]


def _of_next_operator(snapshot: Snapshot) -> Iterator[Finding]:
    """A vendor's operator is subscribed to only after NFD has shown its cards, and after the other vendor's."""
    for vendor in sorted(own for own in snapshot.vendors if _lacks(snapshot, _RESOURCES[own])):
        package, subscriptions = OPERATOR_OF_VENDOR[vendor], snapshot.held(SUBSCRIPTION, is_needed=False)
        if package in (*snapshot.stack.operators, *(own["spec"]["name"] for own in subscriptions)):
            continue
        others = [created(own) for own in subscriptions if own["spec"]["name"] in VENDOR_OF_PACKAGE]
        if snapshot.is_recent(PATIENCE, *_nfd_changes(snapshot), *others):
            said = f"NFD has just been set up, and {package} is not installed yet"
            yield from (in_progress("operators", Symptom.on(node, said)) for node in snapshot.nodes_of(vendor))


def awaits_labels(snapshot: Snapshot, node: Object) -> bool:
    """Whether NFD has only just started on the node, or just been set up for an operator that is still to come."""
    workers = pods_of(snapshot, name_of(node), parts.NFD_WORKER)
    started = [ready_changed(pod) for pod in workers if is_ready(pod)]
    is_first_scan = not nfd_features(node) and _LABELS_GIVEN not in annotations_of(node)
    if is_first_scan and snapshot.is_recent(MINUTE, *started):
        return True
    is_amd = any(VENDOR_IDS["amd"] in label for label in possible_gpu_labels(node, is_expected=True))
    kinds = [DEVICE_CONFIG] if is_amd else _RESOURCES.values()
    return all(_lacks(snapshot, kind) for kind in kinds) and snapshot.is_recent(
        LABELS_WITHIN, *_nfd_changes(snapshot), *started
    )


def _of_nfd(snapshot: Snapshot) -> Iterator[Finding]:
    unlabelled = [node for node in snapshot.nodes if not labelled_vendors(node)]
    for instance in snapshot.held(NFD_INSTANCE, is_needed=False) if unlabelled else ():
        if not true_condition(instance, "Available") and snapshot.age(created(instance)) < PATIENCE:
            said = f"NodeFeatureDiscovery {full_name(instance)} is still being rolled out"
            yield from (in_progress("labels", Symptom.on(node, said)) for node in unlabelled)
    for node in (
        node for node in unlabelled if snapshot.offers_no_gpu(name_of(node)) and awaits_labels(snapshot, node)
    ):
        yield in_progress("labels", Symptom.on(node, "NFD has just started, and has not labelled its cards yet"))


@rule(
    "scheduling",
    "This has not failed so far. Wait, and diagnose again: a driver may take 20 minutes to build.",
    WARNING,
    certainty=UNKNOWN,
)
def install_in_progress(snapshot: Snapshot) -> Iterator[Finding]:
    for node in snapshot.nodes:
        yield from _of_node(snapshot, node)
    for signs in (_of_new_operators, _of_next_operator, _of_nfd, _of_nvidia, _of_amd):
        yield from signs(snapshot)


RULES = (install_in_progress,)
