"""Rules for the operators' installs and the node labels that they select by."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ...cluster.operators import GPU_OPERATOR, USUAL_NAMESPACES, VENDOR_OF_PACKAGE, is_release_of, succeeded
from ...gpu.models import VENDOR_IDS
from ...gpu.node_labels import OPERATOR_LABELS, labelled_vendors, nfd_features, possible_gpu_labels
from ...kube.kinds import (
    CLUSTER_POLICY,
    CSV,
    DEVICE_CONFIG,
    GPU_CLUSTER,
    INSTALL_PLAN,
    NFD_INSTANCE,
    OPERATOR_GROUP,
    POD,
    SUBSCRIPTION,
    Kind,
    Object,
)
from ...kube.log_errors import shortened
from ...kube.objects import dig, full_name, is_ours, labels_of, name_of, true_condition
from ...stack.entitlement.toolkit import OS_BUILD
from ...stack.nfd.rules import hides_nvidia
from ...stack.olm.install_state import Failed, Installed, NeedsApproval, Retrying, has_worked, install_state
from . import parts
from .pod_faults import CRASHED, fault_of, is_up
from .progress import PATIENCE, awaits_labels, in_progress
from .resource_rules import nfd_complaints
from .rule import KNOWN, SUSPECTED, UNKNOWN, WARNING, Finding, Rule, Symptom, rule
from .snapshot import Snapshot
from .times import MINUTE, created
from .witnesses import pods_of, witnessed

APPLICATION = Kind("argoproj.io/v1alpha1", "Application", "applications", True)
OUR_KINDS = ("ClusterPolicy", "GPUCluster", "NVIDIADriver", "NodeFeatureDiscovery", "DeviceConfig")
DATA_LOSS, ORPHAN = "risk of data loss", "is not referenced by a subscription"


def _subscriptions(snapshot: Snapshot) -> list[Object]:
    return [item for item in snapshot.all(SUBSCRIPTION) if item["spec"]["name"] in USUAL_NAMESPACES]


def _installs(snapshot: Snapshot) -> dict[str, str]:
    """The namespace of each package that is subscribed to or has a CSV."""
    found = {package: install.namespace for package, install in snapshot.stack.operators.items()}
    return found | {item["spec"]["name"]: item["metadata"]["namespace"] for item in _subscriptions(snapshot)}


def _in_status(kind: Kind, item: Object, words: str, package: str) -> Iterator[Symptom]:
    status = item.get("status") or {}
    messages = [status.get("message", ""), *(c.get("message", "") for c in status.get("conditions") or ())]
    for message in [message for message in messages if words in message][:1]:
        yield Symptom(f"{kind.name} {full_name(item)}", message, vendor=VENDOR_OF_PACKAGE.get(package))


@rule(
    "operators",
    "Run site.yml, which migrates the CRD or deletes an empty one; or use the module stale_crd.",
    is_indirect=True,
)
def stale_crd(snapshot: Snapshot) -> Iterator[Symptom]:
    for package, namespace in _installs(snapshot).items():
        running = [name_of(csv) for csv in snapshot.all(CSV, namespace) if succeeded(csv)]
        for plan in snapshot.all(INSTALL_PLAN, namespace):
            names = dig(plan, "spec", "clusterServiceVersionNames", default=())
            if any(name.startswith(f"{package}.") and name not in running for name in names):
                yield from _in_status(INSTALL_PLAN, plan, DATA_LOSS, package)
    for item in _subscriptions(snapshot):
        yield from _in_status(SUBSCRIPTION, item, DATA_LOSS, item["spec"]["name"])


@rule("operators", "Run site.yml, which subscribes afresh; or delete that CSV.", is_indirect=True)
def orphaned_csv(snapshot: Snapshot) -> Iterator[Symptom]:
    for item in _subscriptions(snapshot):
        yield from _in_status(SUBSCRIPTION, item, ORPHAN, item["spec"]["name"])


@rule("operators", "Leave exactly one OperatorGroup in that namespace.", is_indirect=True)
def operator_groups(snapshot: Snapshot) -> Iterator[Symptom]:
    for package, namespace in _installs(snapshot).items():
        names = list(map(name_of, snapshot.all(OPERATOR_GROUP, namespace)))
        if len(names) > 1 or not (names or any(map(succeeded, snapshot.all(CSV, namespace)))):
            said = f"it has {len(names)} OperatorGroups {', '.join(names)}"
            for status in (csv.get("status") or {} for csv in snapshot.all(CSV, namespace)):
                if "OperatorGroup" in status.get("reason", ""):
                    said += f". OLM says {status['reason']}: {status.get('message', '')}"
            yield Symptom(f"Namespace {namespace}", said, vendor=VENDOR_OF_PACKAGE.get(package))


def _catalog_trouble(snapshot: Snapshot, subscription: Object) -> list[str]:
    """What the pods say that serve its catalog, or that unpack a bundle from it."""
    source, namespace = (dig(subscription, "spec", key, default="") for key in ("source", "sourceNamespace"))
    pods = snapshot.held(POD, namespace, is_needed=False) if source and namespace else []
    own = (
        p
        for p in pods
        if name_of(p).startswith(f"{source}-") or "operatorframework.io/bundle-unpack-ref" in labels_of(p)
    )
    faults = (fault for pod in own if (fault := fault_of(snapshot, pod, CRASHED)) and fault.has_failed)
    return [f"Pod {full_name(fault.pod)} says: {fault.evidence(600)}" for fault in faults][:1]


def _lookups(plans: list[Object]) -> list[str]:
    """How far the unpacking of its bundle is."""
    lookups = (lookup for plan in plans for lookup in dig(plan, "status", "bundleLookups", default=()))
    return [f"{said.get('reason')}: {said.get('message')}" for own in lookups for said in own.get("conditions", ())]


def _unmet(csv: Object) -> list[str]:
    needs = dig(csv, "status", "requirementStatus", default=())
    unmet = (own for own in needs if own.get("status") not in ("Present", "Satisfied"))
    return [f"It needs {own.get('kind')} {own.get('name')}: {own.get('message')}" for own in unmet][:3]


def _is_moving(snapshot: Snapshot, csv: Object | None, subscription: Object | None, plans: list[Object]) -> bool:
    """OLM renews the times in a status with every try, so only a new object shows that an install has got further."""
    changed = dig(csv, "status", "lastTransitionTime")
    if csv and has_worked(csv):
        return snapshot.is_recent(PATIENCE, changed)
    made = [created(item) for item in ([csv] if csv else [subscription, *plans]) if item]
    touched = changed or dig(subscription, "status", "lastUpdated")
    return snapshot.is_recent(PATIENCE, *made) and snapshot.age(touched) < PATIENCE


def _pending_install(symptom: Symptom, csv: Object | None, is_moving: bool, *facts: str) -> Finding:
    """An install that OLM still works on is no error, unless it takes too long or its catalog fails."""
    symptom = symptom._replace(evidence=". ".join([symptom.evidence, *facts, *_unmet(csv or {})]))
    if is_moving and not facts and dig(csv, "status", "phase") != "Failed":
        return in_progress("operators", symptom)
    # A CSV that waits for its Deployment only repeats what that pod says.
    is_effect = dig(csv, "status", "reason") in ("InstallWaiting", "InstallCheckFailed", "ComponentUnhealthy")
    return Finding(replace(operator_not_installed, is_effect=is_effect), symptom)


@rule(
    "operators",
    "See `oc get subscriptions,installplans,csv` in that namespace, and `oc get catalogsources -A`.",
    is_indirect=True,
    certainty=SUSPECTED,
)
def operator_not_installed(snapshot: Snapshot) -> Iterator[Symptom | Finding]:
    others = (found for other in (stale_crd, orphaned_csv, operator_groups) for found in other.detect(snapshot))
    explained = {found.vendor for found in others if isinstance(found, Symptom)}
    subscriptions = _subscriptions(snapshot)
    for subscription in subscriptions:
        namespace, vendor = subscription["metadata"]["namespace"], VENDOR_OF_PACKAGE.get(subscription["spec"]["name"])
        neighbours = [item for item in snapshot.all(SUBSCRIPTION, namespace) if name_of(item) != name_of(subscription)]
        plans, csvs, groups = (snapshot.all(kind, namespace) for kind in (INSTALL_PLAN, CSV, OPERATOR_GROUP))
        state = install_state(subscription, None, neighbours, plans, csvs, groups)
        if isinstance(state, Installed) or vendor in explained:
            continue
        symptom = Symptom(f"Subscription {full_name(subscription)}", "", vendor=vendor)
        if isinstance(state, NeedsApproval):
            symptom = symptom._replace(evidence=f"InstallPlan {full_name(state.plan)} waits for approval")
            # A run approves the plan for its own Subscription at once.
            is_awaited = is_ours(subscription) and snapshot.is_recent(MINUTE, created(state.plan))
            yield in_progress("operators", symptom) if is_awaited else symptom
            continue
        csv = next(
            (own for own in csvs if is_release_of(own, subscription["spec"]["name"]) and not succeeded(own)), None
        )
        facts = [] if csv else _catalog_trouble(snapshot, subscription)
        if isinstance(state, (Failed, Retrying)):
            yield symptom._replace(
                evidence=". ".join([state.cause if isinstance(state, Failed) else state.seen, *facts])
            )
        else:
            own = [plan for plan in plans if name_of(plan) == dig(subscription, "status", "installPlanRef", "name")]
            said = ". ".join([state.seen, *_lookups(own)])
            yield _pending_install(
                symptom._replace(evidence=said), csv, _is_moving(snapshot, csv, subscription, own), *facts
            )
    for package in USUAL_NAMESPACES.keys() - {item["spec"]["name"] for item in subscriptions}:
        for csv in (own for own in snapshot.stack.csvs if is_release_of(own, package)):
            if (status := csv.get("status") or {}).get("phase") in ("Failed", "Pending", "Installing"):
                said = f"it is {status['phase']} ({status.get('reason')}: {status.get('message')})"
                symptom = Symptom(f"{CSV.name} {full_name(csv)}", said, vendor=VENDOR_OF_PACKAGE.get(package))
                yield _pending_install(symptom, csv, _is_moving(snapshot, csv, None, []))


@rule("operators", "The operator's schema may have moved. Start again from the installed CSV's example.", WARNING)
def argo_out_of_sync(snapshot: Snapshot) -> Iterator[Symptom]:
    for application in snapshot.all(APPLICATION):
        for resource in dig(application, "status", "resources", default=()):
            if resource.get("kind") in OUR_KINDS and resource.get("status") == "OutOfSync":
                said = dig(application, "status", "operationState", "message", default="")
                yield Symptom(
                    f"Application {full_name(application)}",
                    f"{resource['kind']} {resource.get('name')} is out of sync. {said}",
                )


@rule(
    "operators", "Use a channel of one release with manual approval, or pin the driver. Keep autoUpgrade on.", WARNING
)
def unattended_driver_upgrades(snapshot: Snapshot) -> Iterator[Symptom]:
    driver = dig(snapshot.stack.policy, "spec", "driver", default={})
    follows = dig(driver, "upgradePolicy", "autoUpgrade") and not (
        driver.get("version") or driver.get("useNvidiaDriverCRD")
    )
    for item in _subscriptions(snapshot) if follows and driver.get("enabled", True) else ():
        if item["spec"]["name"] == GPU_OPERATOR and item["spec"].get("installPlanApproval", "Automatic") == "Automatic":
            yield Symptom(
                f"Subscription {full_name(item)}", "each automatic update changes the driver, which ends GPU pods"
            )


@rule("operators", "Run site.yml, which installs the vendor's operator and makes it.", is_effect=True, certainty=KNOWN)
def operator_not_configured(snapshot: Snapshot) -> Iterator[Symptom]:
    for vendor, kind in (("nvidia", CLUSTER_POLICY), ("amd", DEVICE_CONFIG)):
        if vendor == "nvidia" and not snapshot.stack.policy and snapshot.has_nvidia_dra:
            continue
        for node in snapshot.nodes_of(vendor) if vendor in snapshot.vendors and not snapshot.all(kind) else ():
            if snapshot.offers_no_gpu(name_of(node)):
                yield Symptom.on(node, f"there is no {kind.name}, so nothing installs its driver")


@rule(
    "operators", "Delete it. The operator obeys only the oldest ClusterPolicy, and none beside a GPUCluster.", WARNING
)
def rival_policy(snapshot: Snapshot) -> Iterator[Symptom]:
    policy = snapshot.stack.policy
    for kind in (CLUSTER_POLICY, GPU_CLUSTER) if policy else ():
        for item in (item for item in snapshot.all(kind) if item["metadata"]["uid"] != dig(policy, "metadata", "uid")):
            yield Symptom(
                f"{kind.name} {name_of(item)}", f"it exists beside ClusterPolicy {dig(policy, 'metadata', 'name')}"
            )


def _unlabelled(snapshot: Snapshot) -> list[Object]:
    """The nodes that have no label that an operator selects."""
    return [node for node in snapshot.nodes if not labelled_vendors(node) and snapshot.offers_no_gpu(name_of(node))]


NOT_LABELLED = Rule(
    "node-not-labelled",
    "labels",
    "See `oc get nodefeaturediscoveries -A -o yaml`, and read the logs of NFD's master and of its worker on NODE.",
    certainty=UNKNOWN,
    is_effect=True,
)


def _asking_nfd(snapshot: Snapshot, rule: Rule, symptom: Symptom, *facts: str) -> Finding:
    """The lack of a label says nothing about NFD's absence or the card's while NFD complains, or does not look."""
    pods = pods_of(snapshot, symptom.node or "", parts.NFD_WORKER, parts.NFD_MASTER, parts.NFD_OPERATOR)
    found = witnessed(snapshot, NOT_LABELLED, symptom, pods, *facts, *nfd_complaints(snapshot))
    return Finding(rule, symptom) if found.symptom == symptom and all(map(is_up, pods)) else found


def _blind_spots(snapshot: Snapshot) -> Iterator[str]:
    for instance in snapshot.held(NFD_INSTANCE, is_needed=False):
        if hides_nvidia(spec := instance.get("spec") or {}):
            config = " ".join(re.sub(r"#.*", "", dig(spec, "workerConfig", "configData", default="")).split())
            yield f"NodeFeatureDiscovery {name_of(instance)} may not label a GPU: {shortened(config)}"


@rule(
    "labels",
    "Run site.yml with the tag nfd. If NFD is installed, see why no nfd-worker pod runs on the node.",
    is_effect=True,
)
def nfd_absent(snapshot: Snapshot) -> Iterator[Symptom | Finding]:
    for node in _unlabelled(snapshot):
        if not nfd_features(node):
            yield _asking_nfd(snapshot, nfd_absent, Symptom.on(node, "it has no label from NFD"))
    if (
        not snapshot.names
        and (policy := snapshot.stack.policy)
        and dig(true_condition(policy, "Ready"), "reason") == "NFDLabelsMissing"
    ):
        yield Symptom(f"ClusterPolicy {name_of(policy)}", "it is ready only because no node has a label from NFD")


@rule("labels", "Run site.yml with the tag nfd, which adds a NodeFeatureRule for the label that the operator reads.")
def nfd_label_unusable(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in _unlabelled(snapshot):
        if (labels := possible_gpu_labels(node, is_expected=True)) and not awaits_labels(snapshot, node):
            vendor = "amd" if all(VENDOR_IDS["amd"] in label for label in labels) else "nvidia"
            said = (
                f"its card is labelled only as {', '.join(labels)}, and its operator reads {OPERATOR_LABELS[vendor][0]}"
            )
            yield Symptom.on(node, said)


@rule("labels", "Check the VM's host devices, and `oc debug node/NODE -- chroot /host lspci -nn`.", is_effect=True)
def card_absent(snapshot: Snapshot) -> Iterator[Finding]:
    for node in _unlabelled(snapshot):
        if nfd_features(node) and not possible_gpu_labels(node, is_expected=True):
            pci = ", ".join(label for label in nfd_features(node) if label.startswith("pci-")) or "none"
            said = f"NFD shows no NVIDIA or AMD card on it (PCI labels: {pci})"
            yield _asking_nfd(snapshot, card_absent, Symptom.on(node, said), *_blind_spots(snapshot))


@rule("labels", "Restart NFD's worker there, and leave the NodeFeatureDiscovery's operand image unset.")
def nfd_stale(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in snapshot.nodes:
        running = re.search(r"Enterprise Linux CoreOS (\S+)", dig(node, "status", "nodeInfo", "osImage", default=""))
        # Other systems than RHCOS name their build in another way than the label does.
        is_stale = running and labels_of(node).get(OS_BUILD, running[1]) != running[1]
        # A pod of NFD that is starting will renew the label, and one that fails has a finding of its own.
        if (
            running
            and is_stale
            and all(map(is_up, pods_of(snapshot, name_of(node), parts.NFD_WORKER, parts.NFD_MASTER)))
        ):
            said = f"it runs {running[1]}, and NFD's label says {labels_of(node)[OS_BUILD]}"
            yield Symptom.on(node, said)


RULES = (
    stale_crd,
    orphaned_csv,
    operator_groups,
    operator_not_installed,
    argo_out_of_sync,
    unattended_driver_upgrades,
    operator_not_configured,
    rival_policy,
    nfd_absent,
    nfd_label_unusable,
    card_absent,
    NOT_LABELLED,
    nfd_stale,
)
