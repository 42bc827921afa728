"""Installs an operator through OLM, or adopts the install that is there."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Sequence
from typing import Any, Callable

from ...cluster.operators import ORIGINALS, is_release_of, succeeded, version_in, version_of
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.diffs import creation_diff, deletion_diff, object_diff, step_diff
from ...kube.kinds import CSV, INSTALL_PLAN, NAMESPACE, OPERATOR_GROUP, SUBSCRIPTION, Kind, Object
from ...kube.objects import MANAGED_BY, annotations_of, dig, full_name, is_ours, name_of
from ...kube.ownership import gitops_owner, is_rendered
from ...kube.waiter import Pending, WaitTimeout, Watch, wait_for
from . import replaced
from .catalog import Offer, await_manifests, choose_offer, examples_by_kind, owned_crds, unready_catalogs
from .extension import adopted_extension, find_extension
from .install_state import Failed, Installed, NeedsApproval, Retrying, has_worked, install_state
from .options import InstallOptions
from .stale_crd import DATA_LOSS, Repair, apply_repair, plan_repair, versions_to_keep

INSTALL_KINDS = (SUBSCRIPTION, INSTALL_PLAN, CSV, OPERATOR_GROUP)
CSV_GOES_WITHIN = 60
CATALOG_ADVICE = "OLM installs nothing until it can read every catalog: see `oc get catalogsources -A`"


class _UnlistedStaleCrd(GpuFleetError):
    """OLM has found a stale CRD that the catalog did not list."""


def find_subscription(cluster: Cluster, package: str, preferred_namespace: str | None = None) -> Object | None:
    found = [item for item in cluster.items(SUBSCRIPTION) if item["spec"]["name"] == package]
    found = [item for item in found if item["metadata"]["namespace"] == preferred_namespace] or found
    if len(found) > 1:
        raise GpuFleetError(f"Package {package} has several Subscriptions: {', '.join(map(full_name, found))}.")
    return found[0] if found else None


def group_spec(offer: Offer, namespace: str, groups: Sequence[Object]) -> Object | None:
    """The spec of the OperatorGroup to create, or None if the namespace has one that fits."""
    if len(groups) > 1:
        raise GpuFleetError(
            f"Namespace {namespace} has the OperatorGroups {', '.join(map(name_of, groups))}, and OLM installs "
            f"nothing unless there is one. Delete the others: `oc get operatorgroups -n {namespace}`."
        )
    if not groups:
        needs_all = "AllNamespaces" in offer.install_modes and "OwnNamespace" not in offer.install_modes
        return {} if needs_all else {"targetNamespaces": [namespace]}
    targets = dig(groups[0], "spec", "targetNamespaces", default=[])
    by_count = ("AllNamespaces", "OwnNamespace" if targets == [namespace] else "SingleNamespace", "MultiNamespace")
    mode = by_count[min(len(targets), 2)]
    if offer.install_modes and mode not in offer.install_modes and not dig(groups[0], "spec", "selector"):
        raise GpuFleetError(
            f"OperatorGroup {full_name(groups[0])} asks for the install mode {mode}, and {offer.csv} supports only "
            f"{', '.join(sorted(offer.install_modes))}. Correct its targetNamespaces, or choose another namespace."
        )
    return None


class Operator:
    """Every check comes before the first step, so check mode finds what a run would."""

    def __init__(self, cluster: Cluster, options: InstallOptions, check_mode: bool) -> None:
        self._cluster, self._options, self._check_mode = cluster, options, check_mode
        self._steps: list[str] = []
        self._diffs: list[Object] = []
        self._backups: list[str] = []
        self._warnings: list[str] = []

    def ensure(self, state: str) -> dict[str, Any]:
        try:
            result = self._install_and_repair() if state == "present" else self._uninstall()
        except GpuFleetError as error:
            backups = [*self._backups, *error.result.get("backups", ())]
            error.result.update(changed=bool(self._steps or backups), steps=self._steps, backups=backups)
            raise
        return {
            **result,
            "changed": bool(self._steps),
            "steps": self._steps,
            "backups": self._backups,
            "warnings": self._warnings,
            "diff": self._diffs,
        }

    def _step(
        self, description: str, action: Callable[[], Any], diff: Object | None = None, declares: bool = False
    ) -> None:
        """`declares`: a manifest can say the same."""
        if not self._check_mode or (declares and self._cluster.is_draft):
            action()
        else:
            self._cluster.leave(description)
        self._steps.append(description)
        self._diffs.append(diff or step_diff(description))

    def _create(self, kind: Kind, item: Object, detail: str = "") -> None:
        item["metadata"].setdefault("labels", MANAGED_BY)
        step = f"create {kind.name} {full_name(item)}{detail}"
        self._step(step, lambda: self._cluster.create_if_absent(kind, item), creation_diff(kind, item), declares=True)

    def _delete(self, kind: Kind, items: Sequence[Object]) -> None:
        for item in items:
            delete = functools.partial(self._cluster.delete, kind, item)
            self._step(f"delete {kind.name} {full_name(item)}", delete, deletion_diff(kind, item))

    def _delete_csvs(self, csvs: Sequence[Object]) -> None:
        """OLM's finalizer holds a CSV for a moment, in which a new Subscription would take it for an orphan."""
        self._delete(CSV, csvs)
        if self._check_mode or not csvs:
            return
        uids = {csv["metadata"]["uid"] for csv in csvs}

        def gone(live: list[Object]) -> bool | Pending:
            return uids.isdisjoint(csv["metadata"]["uid"] for csv in live) or Pending("it is terminating")

        what, timeout = f"{name_of(csvs[0])} to go", min(CSV_GOES_WITHIN, self._options.wait_timeout)
        # Stopping here would leave the operator without a Subscription.
        with contextlib.suppress(WaitTimeout):
            wait_for(self._cluster, what, [Watch(CSV, label_selector=ORIGINALS)], gone, timeout)

    def _state(self, subscription: Object, *lists: list[Object]) -> Installed | NeedsApproval | Failed | Pending:
        subscriptions, plans, csvs, groups = lists
        own = [item for item in subscriptions if name_of(item) == name_of(subscription)]
        if not own:
            return Failed(f"Subscription {full_name(subscription)} was deleted")
        others = [item for item in subscriptions if item not in own]
        return install_state(own[0], self._options.version, others, plans, csvs, groups)

    def _failure(self, cause: str, namespace: str) -> GpuFleetError:
        return GpuFleetError(
            f"Operator {self._options.package} cannot be installed: {cause}. "
            f"See `oc get subscriptions,installplans,csv,operatorgroups -n {namespace}`."
        )

    def _install_and_repair(self) -> dict[str, Any]:
        try:
            return self._install()
        except _UnlistedStaleCrd:
            return self._install()

    def _install(self) -> dict[str, Any]:
        subscription = find_subscription(self._cluster, self._options.package, self._options.namespace)
        if subscription is None:
            extension = find_extension(self._cluster, self._options.package)
            if extension:
                return adopted_extension(extension, self._options.version)
            return self._subscribe(replaced.load(self._cluster, self._options.package))
        self._delete_saved()
        namespace = subscription["metadata"]["namespace"]
        self._keep(subscription)
        if self._options.channel not in (None, subscription["spec"].get("channel")):
            self._warnings.append(
                f"Subscription {full_name(subscription)} stays on its channel {subscription['spec'].get('channel')}; "
                f"{self._options.channel} applies only to a new install."
            )
        installed, pinned = version_in(dig(subscription, "status", "installedCSV", default="")), self._options.version
        if installed and pinned not in (None, installed) and not self._options.allow_upgrade:
            raise GpuFleetError(
                f"{self._options.package} {installed} is installed in {namespace}, and version {pinned} is asked for. "
                "Correct the version, or upgrade first (for the GPU Operator: the playbook gpufleet.openshift.upgrade)."
            )
        state = self._state(subscription, *(list(self._cluster.items(kind, namespace)) for kind in INSTALL_KINDS))
        if isinstance(state, Failed):
            if not (state.orphan or (state.plan_failed and not self._works_already(namespace))):
                raise self._failure(state.cause, namespace)
            if owner := gitops_owner(subscription):
                remedy = f"{owner} owns the Subscription: delete it and the CSV yourself, and let {owner} make it again"
                raise self._failure(f"{state.cause}. {remedy}", namespace)
            self._warnings.append(f"Subscribing anew, because {state.cause}")
            return self._subscribe(subscription, state.cause)
        if isinstance(state, Installed):
            result = _installed(state.csv)
        elif not self._check_mode:
            result = self._await(subscription)
        else:
            if isinstance(state, NeedsApproval):
                self._approve(state.plan, subscription)
            elif isinstance(state, Retrying):
                self._warnings.append(f"{state.seen}. {CATALOG_ADVICE}.")
            result = self._offered(self._offer(subscription), namespace)
        self._hold_version(subscription)
        return result

    def _hold_version(self, subscription: Object) -> None:
        """An adopted Subscription that approves by itself would leave the pinned version at the next release."""
        if not self._options.stay_on_version or subscription["spec"].get("installPlanApproval") == "Manual":
            return
        name, patch = full_name(subscription), {"spec": {"installPlanApproval": "Manual"}}
        if owner := gitops_owner(subscription):
            self._warnings.append(
                f"{owner} owns Subscription {name}, so it is left alone and will not stay on {self._options.version}. "
                f"Merge this into its source: {json.dumps(patch)}"
            )
        else:
            step = f"make the approval of Subscription {name} manual"
            diff = object_diff(SUBSCRIPTION, subscription, subscription["spec"], subscription["spec"] | patch["spec"])
            self._step(step, lambda: self._cluster.patch(SUBSCRIPTION, subscription, patch), diff, declares=True)

    def _works_already(self, namespace: str) -> bool:
        """A failed upgrade leaves the earlier release running, and that is not ours to delete."""
        csvs = [csv for csv in self._cluster.items(CSV, namespace) if is_release_of(csv, self._options.package)]
        return any(map(has_worked, csvs))

    def _offer(self, subscription: Object | None) -> Offer:
        options, spec = self._options, dig(subscription, "spec", default={})
        source, channel = spec.get("source", options.source), spec.get("channel", options.channel)
        namespace = spec.get("sourceNamespace", options.source_namespace)
        manifests = await_manifests(self._cluster, options.package, namespace, source, options.wait_timeout)
        return choose_offer(options.package, manifests, source, channel, options.version)

    def _subscribe(self, failed: Object | None, olm_said: str = "") -> dict[str, Any]:
        options, cluster = self._options, self._cluster
        csvs = list(cluster.items(CSV, labelSelector=ORIGINALS))
        leftovers = [csv for csv in csvs if is_release_of(csv, options.package)]
        working = next(filter(succeeded, leftovers), None)
        namespace = dig(failed or working, "metadata", "namespace") or options.namespace
        if not namespace:
            raise GpuFleetError(f"Operator {options.package} is not installed, so a namespace is needed for it.")
        elsewhere = [csv for csv in leftovers if csv["metadata"]["namespace"] != namespace]
        # A failed Subscription may be a duplicate, and the other one's CSV must not be deleted.
        if duplicates := [csv for csv in elsewhere if failed or succeeded(csv)]:
            raise self._failure(
                f"it is also installed as {', '.join(map(full_name, duplicates))}. Remove one", namespace
            )
        offer = self._offer(failed)
        if working and version_of(working) != offer.version:
            # Subscribing would move it to another version, and nobody has asked for that.
            cause = f"{full_name(working)} runs without a Subscription, and the catalog would install {offer.csv}"
            if failed or options.version:
                raise self._failure(f"{cause}. Delete that CSV to accept this", namespace)
            self._warnings.append(f"{cause}. It is left as it is, and gets no updates.")
            return _installed(working)
        if not working and (stopped := [c for c in leftovers if has_worked(c) and version_of(c) != offer.version]):
            cause = f"{full_name(stopped[0])} has no Subscription and is not running now"
            raise self._failure(f"{cause}. Delete that CSV to accept {offer.csv} in its place", namespace)
        for other in csvs:
            if other not in leftovers and (shared := owned_crds(other["spec"]).keys() & offer.crd_versions.keys()):
                raise self._failure(f"{full_name(other)} already provides {', '.join(sorted(shared))}", namespace)
        groups = list(cluster.items(OPERATOR_GROUP, namespace))
        new_group = group_spec(offer, namespace, groups)
        kept = versions_to_keep(cluster, offer.crd_versions, olm_said)
        repairs = [repair for name, keep in kept.items() if (repair := plan_repair(cluster, name, keep, False))]
        if repairs and not options.repair_crds:
            raise self._failure(f"OLM would see a risk of data loss. Needed first (stale_crd): {repairs[0]}", namespace)
        if unready := unready_catalogs(cluster, offer.source_namespace):
            self._warnings.append(f"{'; '.join(unready.values())}. {CATALOG_ADVICE}.")

        if cluster.get(NAMESPACE, namespace) is None:
            self._create(NAMESPACE, NAMESPACE.new(namespace))
        for repair in repairs:
            self._step(str(repair), functools.partial(self._repair, repair))
        if failed and "uid" in failed["metadata"]:  # else an interrupted run has deleted it
            if not self._check_mode:
                replaced.save(cluster, failed)
            self._delete(SUBSCRIPTION, [failed])
        self._delete_csvs(leftovers)
        if new_group is not None:
            self._create(OPERATOR_GROUP, OPERATOR_GROUP.new(namespace, namespace, spec=new_group))
        subscription = self._subscription(offer, namespace, failed)
        if working and not any(map(is_ours, groups)):
            # Somebody else installed this operator, so it must not look like ours when the stack is taken off.
            subscription["metadata"].setdefault("labels", {})
        self._create(SUBSCRIPTION, subscription, f" for {offer.csv} from {offer.source}, channel {offer.channel}")
        self._keep(subscription)
        self._delete_saved()
        if not self._check_mode:
            return self._await(subscription)
        if subscription["spec"].get("installPlanApproval") == "Manual":
            self._step(f"approve InstallPlan for {offer.csv}", lambda: None)
        return self._offered(offer, namespace)

    def _keep(self, subscription: Object) -> None:
        self._cluster.keep(SUBSCRIPTION, subscription)
        namespace = subscription["metadata"]["namespace"]
        for group in self._cluster.items(OPERATOR_GROUP, namespace) if self._cluster.is_draft else ():
            self._cluster.keep(OPERATOR_GROUP, group)

    def _offered(self, offer: Offer, namespace: str) -> dict[str, Any]:
        """In a draft, the later stages then find the operator where OLM is going to put it."""
        if self._cluster.is_draft:
            self._cluster.create_if_absent(CSV, CSV.new(offer.csv, namespace, spec={"version": offer.version}))
        return {"csv": offer.csv, "version": offer.version, "namespace": namespace, "examples": offer.examples}

    def _delete_saved(self) -> None:
        if not self._check_mode:
            replaced.delete(self._cluster, self._options.package)

    def _repair(self, repair: Repair) -> None:
        self._backups += apply_repair(self._cluster, repair, self._options.backup_dir, self._options.wait_timeout)

    def _subscription(self, offer: Offer, namespace: str, failed: Object | None) -> Object:
        options = self._options
        pin = {"startingCSV": offer.csv, "installPlanApproval": options.approval} if options.version else {}
        if failed:
            return {**replaced.renewed(failed), "spec": {**failed["spec"], **pin}}
        spec = {
            "name": options.package,
            "channel": offer.channel,
            "source": offer.source,
            "sourceNamespace": offer.source_namespace,
            "installPlanApproval": options.approval,
        }
        return SUBSCRIPTION.new(options.package, namespace, spec={**spec, **pin})

    def _approve(self, plan: Object, subscription: Object) -> None:
        step = f"approve InstallPlan {full_name(plan)} for {', '.join(plan['spec']['clusterServiceVersionNames'])}"
        # A rendered tree leaves the first approval to a run, since no manifest can give it.
        is_left = is_rendered(SUBSCRIPTION, subscription) and not dig(subscription, "status", "installedCSV")
        if not is_left and (owner := gitops_owner(subscription)):
            raise self._failure(f"{owner} owns its Subscription, so you must {step}", plan["metadata"]["namespace"])
        if step not in self._steps:
            self._step(step, lambda: self._cluster.patch(INSTALL_PLAN, plan, {"spec": {"approved": True}}))

    def _await(self, subscription: Object) -> dict[str, Any]:
        namespace = subscription["metadata"]["namespace"]

        retried: list[str] = []

        def judge(*lists: list[Object]) -> Object | Pending:
            state = self._state(subscription, *lists)
            retried[:] = [state.seen] if isinstance(state, Retrying) else []
            if isinstance(state, Failed):
                failure = self._failure(state.cause, namespace)
                repairable = self._options.repair_crds and DATA_LOSS.search(state.cause)
                raise _UnlistedStaleCrd(str(failure)) if repairable else failure
            if isinstance(state, NeedsApproval):
                self._approve(state.plan, subscription)
                return Pending(f"InstallPlan {name_of(state.plan)} is approved")
            return state.csv if isinstance(state, Installed) else state

        watches = [Watch(kind, namespace) for kind in INSTALL_KINDS]
        what = f"operator {self._options.package} in {namespace}"
        try:
            return _installed(wait_for(self._cluster, what, watches, judge, self._options.wait_timeout))
        except WaitTimeout as error:
            if error.seen not in retried:
                raise
            cause = f"after {self._options.wait_timeout:g} s, {error.seen}. {CATALOG_ADVICE}"
            raise self._failure(cause, namespace) from None

    def _uninstall(self) -> dict[str, Any]:
        subscription = find_subscription(self._cluster, self._options.package, self._options.namespace)
        if subscription and (owner := gitops_owner(subscription)):
            raise GpuFleetError(f"{owner} owns Subscription {full_name(subscription)}. Remove it there.")
        if not subscription and (extension := find_extension(self._cluster, self._options.package)):
            raise GpuFleetError(
                f"OLM v1 installed it. Remove it with `oc delete clusterextension {name_of(extension)}`."
            )
        # Without a Subscription everywhere, since an interrupted run may have deleted one in another namespace.
        namespace = dig(subscription, "metadata", "namespace")
        csvs = [
            csv
            for csv in self._cluster.items(CSV, namespace, labelSelector=ORIGINALS)
            if is_release_of(csv, self._options.package) or name_of(csv) == dig(subscription, "status", "installedCSV")
        ]
        self._delete_saved()
        self._delete(SUBSCRIPTION, [subscription] if subscription else [])
        self._delete_csvs(csvs)
        return {"csv": None, "version": None, "namespace": namespace or self._options.namespace, "examples": {}}


def _installed(csv: Object) -> dict[str, Any]:
    examples, namespace = examples_by_kind(annotations_of(csv)), csv["metadata"]["namespace"]
    return {"csv": name_of(csv), "version": version_of(csv), "namespace": namespace, "examples": examples}
