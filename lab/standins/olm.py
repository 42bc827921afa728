"""Operator Lifecycle Manager v0.

Faults: those of FAULTS, `bundle-lookup-fails` (as before 4.14), `install-step-fails`, `operator-never-starts`.

As in the real one, the CSV is made before its CRDs, a Subscription is AtLatestKnown as soon as the CSV exists, a
failed plan is never retried, and a wrong number of OperatorGroups shows nowhere. Any catalog that is not READY stops
each resolution until it is back, and ResolutionFailed then stays while the bundle is unpacked. One manual Subscription
makes every plan of its namespace manual, and one that cannot be resolved holds up the others.
"""

from __future__ import annotations

import hashlib
import re

from lab.api import Object, manifest, timestamp
from lab.catalog import Package, packages
from lab.standins.base import StandIn, View, condition, name_of

FAULTS = {
    "bundle-unpack-fails": ("BundleUnpackFailed", "BundleUnpackFailed", "bundle unpacking failed: DeadlineExceeded"),
    "catalog-unreachable": ("ResolutionFailed", "ErrorPreventedResolution", "error using catalogsource: Unavailable"),
    "catalog-unhealthy": ("CatalogSourcesUnhealthy", "UnhealthyCatalogSourceFound", "targeted catalogsource unhealthy"),
}
MARKETPLACE = "openshift-marketplace"
STEP_SECONDS = 0.2
RETRIES_FOR_SECONDS = 3  # a minute in the real one
NEXT_PHASE = {None: "Pending", "Pending": "InstallReady", "InstallReady": "Installing", "Installing": "Succeeded"}
REASONS = {
    "Pending": "RequirementsUnknown",
    "InstallReady": "AllRequirementsMet",
    "Installing": "InstallWaiting",
    "Succeeded": "InstallSucceeded",
}


def _order(csv_name: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", csv_name)))


def _install_mode(group: Object) -> str:
    targets = group.get("spec", {}).get("targetNamespaces") or []
    if targets == [group["metadata"]["namespace"]]:
        return "OwnNamespace"
    return ("AllNamespaces", "SingleNamespace", "MultiNamespace")[min(len(targets), 2)]


def unreachable_catalogs(view: View) -> list[str]:
    states = {name_of(item): item.get("status", {}).get("connectionState", {}) for item in view.all("CatalogSource")}
    return [name for name, state in states.items() if state.get("lastObservedState", "READY") != "READY"]


def running_csv(view: View, package: str) -> Object | None:
    releases = [csv for csv in view.all("ClusterServiceVersion") if name_of(csv).startswith(f"{package}.")]
    running = [csv for csv in releases if csv.get("status", {}).get("phase") == "Succeeded"]
    return max(running, key=lambda csv: _order(name_of(csv)), default=None)


def operator_namespace(view: View, package: str) -> str | None:
    """Where the operator runs, if it does."""
    csv = running_csv(view, package)
    return csv["metadata"]["namespace"] if csv else None


class Olm(StandIn):
    kinds = (
        "CatalogSource",
        "ClusterServiceVersion",
        "CustomResourceDefinition",
        "InstallPlan",
        "OperatorGroup",
        "Subscription",
    )

    def prepare(self) -> None:
        self._bundles = {
            package.csv_name(version): (package, version)
            for package in packages(self.settings.release)
            for versions in package.channels.values()
            for version in versions
        }

    def reconcile(self) -> None:
        for subscription in self.view.all("Subscription"):
            if len(self.view.all("OperatorGroup", subscription["metadata"]["namespace"])) == 1:
                self._follow(subscription)
        for plan in self.view.all("InstallPlan"):
            self._execute(plan)
        for csv in self.view.all("ClusterServiceVersion"):
            if name_of(csv) in self._bundles:
                self._advance(csv)

    def _report(self, subscription: Object, *conditions: Object, **status: object) -> None:
        healthy = condition("CatalogSourcesUnhealthy", False, "AllCatalogSourcesHealthy")
        by_type = {entry["type"]: entry for entry in (healthy, *conditions)}
        self.update_status(subscription, {**status, "conditions": [*by_type.values()], "lastUpdated": timestamp()})

    def _path(self, subscription: Object) -> tuple[list[str], str]:
        """The CSVs to go through, or none and why."""
        spec, namespace = subscription["spec"], subscription["metadata"]["namespace"]
        offered = [p for p in packages(self.settings.release) if (p.name, p.catalog) == (spec["name"], spec["source"])]
        channels = offered[0].channels if offered and spec["sourceNamespace"] == MARKETPLACE else {}
        path = [offered[0].csv_name(v) for v in channels.get(spec.get("channel") or next(iter(channels), ""), [])]
        current = subscription.get("status", {}).get("currentCSV")
        if current and path:
            return [current, *(csv for csv in path if _order(csv) > _order(current))], ""
        if not path or spec.get("startingCSV", path[-1]) not in path:
            return [], f"constraints not satisfiable: no operators found for subscription {name_of(subscription)}"
        for csv in self.view.all("ClusterServiceVersion", namespace):
            if name_of(csv).startswith(f"{spec['name']}.") and self.api.get(csv["kind"], name_of(csv), namespace):
                return [], f"clusterserviceversion {name_of(csv)} exists and is not referenced by a subscription"
        return path[path.index(spec.get("startingCSV", path[-1])) :], ""

    def _follow(self, subscription: Object) -> None:
        status, namespace = subscription.get("status", {}), subscription["metadata"]["namespace"]
        path, why_not = self._path(subscription)
        others = [
            other for other in self.view.all("Subscription", namespace) if name_of(other) != name_of(subscription)
        ]
        why_not = why_not or "".join(self._path(other)[1] for other in others)
        if down := unreachable_catalogs(self.view):
            said = f"error using catalogsource {MARKETPLACE}/{down[0]}: rpc error: code = Unavailable"
            self._report(subscription, condition("ResolutionFailed", True, "ErrorPreventedResolution", said))
        elif why_not:
            self._report(subscription, condition("ResolutionFailed", True, "ConstraintsNotSatisfiable", why_not))
        elif faults := [FAULTS[name] for name in self.settings.faults if name in FAULTS]:
            self._report(subscription, *(condition(kind, True, reason, message) for kind, reason, message in faults))
        elif not self.after(STEP_SECONDS, subscription["metadata"]["uid"]):
            stale = [entry for entry in status.get("conditions", []) if entry["type"] == "ResolutionFailed"]
            self._report(subscription, *stale, condition("BundleUnpacking", True, "UnpackingInProgress"))
        elif not (current := status.get("currentCSV")):
            self._plan(subscription, path[0])
        elif csv := self.view.get("ClusterServiceVersion", current, namespace):
            plan = self.view.get("InstallPlan", status["installPlanRef"]["name"], namespace) or {}
            if status.get("installedCSV") == current and path[1:] and csv.get("status"):
                self._plan(subscription, path[1])
                return
            failed = plan.get("status", {}).get("phase") == "Failed"
            failure = [condition("InstallPlanFailed", True, "InstallComponentFailed")] if failed else []
            self._report(subscription, *failure, state="AtLatestKnown", installedCSV=current)

    def _plan(self, subscription: Object, csv: str) -> None:
        metadata = subscription["metadata"]
        modes = [
            item["spec"].get("installPlanApproval") for item in self.view.all("Subscription", metadata["namespace"])
        ]
        approval = "Manual" if "Manual" in modes else "Automatic"
        name = f"install-{hashlib.sha256((metadata['uid'] + csv).encode()).hexdigest()[:5]}"
        owner = {key: {**subscription, **metadata}[key] for key in ("apiVersion", "kind", "name", "uid")}
        spec = {"approval": approval, "approved": approval == "Automatic", "clusterServiceVersionNames": [csv]}
        self.api.ensure(manifest("InstallPlan", name, metadata["namespace"], {"ownerReferences": [owner]}, spec=spec))
        reference = {"name": name, "namespace": metadata["namespace"]}
        pending = condition("InstallPlanPending", True, "Installing")
        self._report(subscription, pending, state="UpgradePending", currentCSV=csv, installPlanRef=reference)

    def _execute(self, plan: Object) -> None:
        def report(phase: str, **status: object) -> None:
            self.update_status(plan, {"phase": phase, "catalogSources": [package.catalog], **status})

        phase, namespace = plan.get("status", {}).get("phase"), plan["metadata"]["namespace"]
        package, version = self._bundles[plan["spec"]["clusterServiceVersionNames"][0]]
        if phase in ("Complete", "Failed") or not self.is_current(plan):
            return
        if "bundle-lookup-fails" in self.settings.faults:
            failure = condition("BundleLookupFailed", True, "DeadlineExceeded", "Job was active longer than specified")
            lookup = {"identifier": "bundle", "path": "bundle", "replaces": "", "catalogSourceRef": {}}
            report("Installing", bundleLookups=[{**lookup, "conditions": [failure]}])
            return
        if phase != "Installing":
            report("Installing" if plan["spec"]["approved"] else "RequiresApproval")
            return
        spec = {**package.description(version), "install": package.install_strategy(version)}
        metadata = {"annotations": package.annotations(version)}
        self.api.ensure(manifest("ClusterServiceVersion", package.csv_name(version), namespace, metadata, spec=spec))
        if not (error := next(filter(None, map(self._install_crd, package.crds_of(version))), None)):
            report("Complete", conditions=[condition("Installed", True)])
        elif "data loss" in error and not self.after(RETRIES_FOR_SECONDS, plan["metadata"]["uid"]):
            report("Installing", message=f"retrying execution due to error: {error}")
        else:
            report("Failed", conditions=[condition("Installed", False, "InstallComponentFailed", error)])

    def _install_crd(self, crd: Object) -> str | None:
        if "install-step-fails" in self.settings.faults:
            return "error creating clusterrole: the server is currently unable to handle the request"
        live = self.api.get("CustomResourceDefinition", name_of(crd))
        if live is None:
            self.api.ensure(crd)
            return None
        kept = {version["name"] for version in crd["spec"]["versions"]}
        if lost := [version for version in live["status"]["storedVersions"] if version not in kept]:
            return (
                f'risk of data loss updating "{name_of(live)}": new CRD removes version {lost[0]} that is listed as a '
                "stored version on the existing CRD"
            )
        self.api.patch(live, {"spec": crd["spec"]})
        return None

    def _advance(self, csv: Object) -> None:
        package, version = self._bundles[name_of(csv)]
        namespace, phase = csv["metadata"]["namespace"], csv.get("status", {}).get("phase")
        groups = self.view.all("OperatorGroup", namespace)
        if len(groups) != 1:
            status = ("Failed", "TooManyOperatorGroups" if groups else "NoOperatorGroup", "cannot pick a group")
        elif (mode := _install_mode(groups[0])) not in package.install_modes:
            status = ("Failed", "UnsupportedOperatorGroup", f"{mode} InstallModeType not supported")
        elif not all(map(self._is_served, package.crds_of(version))):
            status = ("Pending", "RequirementsNotMet", "one or more requirements couldn't be found")
        elif phase == "Installing" and "operator-never-starts" in self.settings.faults:
            status = ("Installing", "InstallWaiting", "waiting for deployment to become ready")
        elif phase == "Succeeded":
            self._retire_predecessors(csv, package)
            return
        elif self.after(
            STEP_SECONDS + (phase == "Installing") * self.settings.operator_start_seconds,
            (csv["metadata"]["uid"], phase),
        ):
            following = NEXT_PHASE.get(phase, "Pending")
            status = (following, REASONS[following], "waiting for install components to report healthy")
        else:
            return
        changed = {"lastTransitionTime": timestamp()} if status[0] != phase else {}
        self.update_status(csv, {**dict(zip(("phase", "reason", "message"), status, strict=True)), **changed})

    def _is_served(self, crd: Object) -> bool:
        live = self.view.get("CustomResourceDefinition", name_of(crd))
        served = {version["name"] for version in live["spec"]["versions"]} if live else set()
        return served.issuperset(version["name"] for version in crd["spec"]["versions"])

    def _retire_predecessors(self, csv: Object, package: Package) -> None:
        for other in self.view.all("ClusterServiceVersion", csv["metadata"]["namespace"]):
            if name_of(other).startswith(f"{package.name}.") and _order(name_of(other)) < _order(name_of(csv)):
                self.api.delete(other)
