"""Rules for the operators' installs and the node labels that they select by."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...cluster.operators import GPU_OPERATOR, USUAL_NAMESPACES, VENDOR_OF_PACKAGE, succeeded
from ...gpu.node_labels import labelled_vendors, nfd_features, possible_gpu_labels
from ...kube.kinds import CLUSTER_POLICY, CSV, DEVICE_CONFIG, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION, Kind, Object
from ...kube.objects import dig, full_name, labels_of, name_of, true_condition
from ...stack.entitlement.toolkit import OS_BUILD
from ...stack.olm.install_state import Failed, Installed, NeedsApproval, install_state
from .rule import WARNING, Symptom, rule
from .snapshot import Snapshot

APPLICATION = Kind("argoproj.io/v1alpha1", "Application", "applications", True)
GPU_CLUSTER = Kind("nvidia.com/v1alpha1", "GPUCluster", "gpuclusters", False)
OUR_KINDS = ("ClusterPolicy", "NVIDIADriver", "NodeFeatureDiscovery", "DeviceConfig")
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


@rule("operators", "Run site.yml, which migrates the CRD or deletes an empty one; or use the module stale_crd.")
def stale_crd(snapshot: Snapshot) -> Iterator[Symptom]:
    for package, namespace in _installs(snapshot).items():
        running = [name_of(csv) for csv in snapshot.all(CSV, namespace) if succeeded(csv)]
        for plan in snapshot.all(INSTALL_PLAN, namespace):
            names = dig(plan, "spec", "clusterServiceVersionNames", default=())
            if any(name.startswith(f"{package}.") and name not in running for name in names):
                yield from _in_status(INSTALL_PLAN, plan, DATA_LOSS, package)
    for item in _subscriptions(snapshot):
        yield from _in_status(SUBSCRIPTION, item, DATA_LOSS, item["spec"]["name"])


@rule("operators", "Run site.yml, which subscribes afresh; or delete that CSV.")
def orphaned_csv(snapshot: Snapshot) -> Iterator[Symptom]:
    for item in _subscriptions(snapshot):
        yield from _in_status(SUBSCRIPTION, item, ORPHAN, item["spec"]["name"])


@rule("operators", "Leave exactly one OperatorGroup in that namespace.")
def operator_groups(snapshot: Snapshot) -> Iterator[Symptom]:
    for package, namespace in _installs(snapshot).items():
        names = list(map(name_of, snapshot.all(OPERATOR_GROUP, namespace)))
        if len(names) > 1 or not (names or any(map(succeeded, snapshot.all(CSV, namespace)))):
            said = f"it has {len(names)} OperatorGroups {', '.join(names)}"
            yield Symptom(f"Namespace {namespace}", said, vendor=VENDOR_OF_PACKAGE.get(package))


@rule("operators", "See `oc get subscriptions,installplans,csv` in that namespace, and `oc get catalogsources -A`.")
def operator_not_installed(snapshot: Snapshot) -> Iterator[Symptom]:
    explained = {
        symptom.vendor for other in (stale_crd, orphaned_csv, operator_groups) for symptom in other.detect(snapshot)
    }
    for subscription in _subscriptions(snapshot):
        namespace, vendor = subscription["metadata"]["namespace"], VENDOR_OF_PACKAGE.get(subscription["spec"]["name"])
        neighbours = [item for item in snapshot.all(SUBSCRIPTION, namespace) if name_of(item) != name_of(subscription)]
        lists = (snapshot.all(kind, namespace) for kind in (INSTALL_PLAN, CSV, OPERATOR_GROUP))
        state = install_state(subscription, None, neighbours, *lists)
        if isinstance(state, Installed) or vendor in explained:
            continue
        if isinstance(state, NeedsApproval):
            said = f"InstallPlan {full_name(state.plan)} waits for approval"
        else:
            said = state.cause if isinstance(state, Failed) else state.seen
        yield Symptom(f"Subscription {full_name(subscription)}", said, vendor=vendor)


@rule("operators", "Correct what it names, and read the log of the gpu-operator Deployment.")
def policy_not_reconciled(snapshot: Snapshot) -> Iterator[Symptom]:
    policy = snapshot.stack.policy
    if policy and dig(error := true_condition(policy, "Error"), "reason") == "ReconcileFailed":
        yield Symptom(f"ClusterPolicy {name_of(policy)}", dig(error, "message", default=""), vendor="nvidia")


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


@rule("operators", "Run site.yml, which installs the vendor's operator and makes it.")
def operator_not_configured(snapshot: Snapshot) -> Iterator[Symptom]:
    for vendor, kind in (("nvidia", CLUSTER_POLICY), ("amd", DEVICE_CONFIG)):
        for node in () if snapshot.all(kind) else snapshot.nodes_of(vendor):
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


@rule("labels", "Run site.yml with the tag nfd. If NFD is installed, see why no nfd-worker pod runs on the node.")
def nfd_absent(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in _unlabelled(snapshot):
        if not nfd_features(node):
            yield Symptom.on(node, "it has no label from NFD")
    if (
        not snapshot.names
        and (policy := snapshot.stack.policy)
        and dig(true_condition(policy, "Ready"), "reason") == "NFDLabelsMissing"
    ):
        yield Symptom(f"ClusterPolicy {name_of(policy)}", "it is ready only because no node has a label from NFD")


@rule("labels", "NFD's deviceLabelFields hide the card. Run site.yml with the tag nfd, which adds a NodeFeatureRule.")
def nfd_label_unusable(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in _unlabelled(snapshot):
        if labels := possible_gpu_labels(node, is_expected=True):
            yield Symptom.on(node, f"its card is labelled only as {', '.join(labels)}, which no operator reads")


@rule("labels", "Check the VM's host devices, and `oc debug node/NODE -- chroot /host lspci -nn`.")
def card_absent(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in _unlabelled(snapshot):
        if nfd_features(node) and not possible_gpu_labels(node, is_expected=True):
            yield Symptom.on(node, "NFD finds no NVIDIA or AMD card on it")


@rule("labels", "Restart NFD's worker there, and leave the NodeFeatureDiscovery's operand image unset.")
def nfd_stale(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in snapshot.nodes:
        running = re.search(r"CoreOS (\S+)", dig(node, "status", "nodeInfo", "osImage", default=""))
        if running and labels_of(node).get(OS_BUILD, running[1]) != running[1]:
            said = f"it runs {running[1]}, and NFD's label says {labels_of(node)[OS_BUILD]}"
            yield Symptom.on(node, said)


RULES = (
    stale_crd,
    orphaned_csv,
    operator_groups,
    operator_not_installed,
    policy_not_reconciled,
    argo_out_of_sync,
    unattended_driver_upgrades,
    operator_not_configured,
    rival_policy,
    nfd_absent,
    nfd_label_unusable,
    card_absent,
    nfd_stale,
)
