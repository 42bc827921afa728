"""The state of an install. Only a CSV in phase Succeeded means success; the Subscription's state is unreliable."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...cluster.operators import succeeded, version_in, version_of
from ...kube.kinds import Object
from ...kube.objects import dig, full_name, name_of, true_condition
from ...kube.waiter import Pending

# OLM tries a failed CSV again for all other reasons.
FINAL_REASONS = (
    *("NoOperatorGroup", "TooManyOperatorGroups", "UnsupportedOperatorGroup"),
    *("InstallComponentFailedNoRetry", "InvalidInstallStrategy"),
)


@dataclass(frozen=True)
class Installed:
    csv: Object


@dataclass(frozen=True)
class NeedsApproval:
    plan: Object


@dataclass(frozen=True)
class Failed:
    """OLM never recovers from a failed plan or an orphaned CSV, but a new Subscription does."""

    cause: str
    plan_failed: bool = False
    orphan: bool = False


class Retrying(Pending):
    """A failure from which OLM recovers by itself once the catalogs answer."""


def has_worked(csv: Object) -> bool:
    """Now or earlier: a CSV leaves the phase Succeeded whenever its operator's pod restarts."""
    status = csv.get("status") or {}
    return any(step.get("phase") in ("Succeeded", "Replacing") for step in (status, *(status.get("conditions") or ())))


def _named(items: Sequence[Object], name: str | None) -> Object | None:
    return next((item for item in items if name_of(item) == name), None)


def _plan_failure(plan: Object) -> Failed | None:
    status = plan.get("status") or {}
    lookups = [c for lookup in status.get("bundleLookups") or () for c in lookup.get("conditions") or ()]
    said = [status.get("message"), *(c.get("message") for c in [*(status.get("conditions") or ()), *lookups])]
    text = "; ".join(dict.fromkeys(filter(None, said)))
    # OLM retries a stored-version conflict for a minute, to no avail.
    unpack_failed = any(c.get("type") == "BundleLookupFailed" and c.get("status") == "True" for c in lookups)
    if status.get("phase") == "Failed" or unpack_failed or "risk of data loss" in text:
        return Failed(f"InstallPlan {full_name(plan)} failed: {text}", plan_failed=True)
    return None


def _failed_install(csv: Object, plans: Sequence[Object]) -> Failed | None:
    """For a CSV whose plan the Subscription no longer refers to."""
    failures = [_plan_failure(plan) for plan in plans if name_of(csv) in plan["spec"]["clusterServiceVersionNames"]]
    return failures[0] if failures and all(failures) and not has_worked(csv) else None


def _own_catalog_is_healthy(subscription: Object) -> bool:
    return any(
        entry.get("healthy") and dig(entry, "catalogSourceRef", "name") == subscription["spec"].get("source")
        for entry in dig(subscription, "status", "catalogHealth", default=())
    )


def _olm_retries(subscription: Object, condition: Object) -> bool:
    if condition["type"] != "ResolutionFailed":
        return bool(condition["type"] == "CatalogSourcesUnhealthy")
    # OLM clears an earlier failure only after it has unpacked the bundle.
    unpacking = true_condition(subscription, "BundleUnpacking") is not None
    return unpacking or condition.get("reason") == "ErrorPreventedResolution"


def _subscription_failure(subscription: Object, resolved: bool) -> Failed | Retrying | None:
    """Once there is a plan for it, the install no longer depends on the catalog or on the resolver."""
    unresolved = ["ResolutionFailed"]
    # OLM sets this for any unhealthy catalog, even one that does not have the package.
    if not _own_catalog_is_healthy(subscription):
        unresolved.insert(0, "CatalogSourcesUnhealthy")
    for kind in ("InstallPlanFailed",) if resolved else ("BundleUnpackFailed", *unresolved):
        if condition := true_condition(subscription, kind):
            said = condition.get("message") or condition.get("reason", "")
            own_orphan = rf"{re.escape(subscription['spec']['name'])}\.\S+ exists and is not referenced"
            cause = f"Subscription {full_name(subscription)} has {kind}: {said}"
            if _olm_retries(subscription, condition):
                return Retrying(cause)
            return Failed(cause, plan_failed=resolved, orphan=bool(re.search(own_orphan, said)))
    return None


def _approval(
    plan: Object, wanted_csv: str | None, neighbours: Sequence[Object], csvs: Sequence[Object]
) -> NeedsApproval | Failed:
    names = plan["spec"]["clusterServiceVersionNames"]
    if wanted_csv is None or wanted_csv not in names:
        return Failed(f"InstallPlan {full_name(plan)} is for {', '.join(names)}, not for the version asked for")
    moving = {dig(other, "status", "currentCSV") for other in neighbours}
    # Another Subscription's status can lag behind the plan, so any other release in this namespace counts too.
    present = {wanted_csv, *map(name_of, csvs)}
    moving |= {name for name in names if any(other.startswith(f"{name.partition('.')[0]}.") for other in present)}
    moving -= {*present, *(dig(other, "status", "installedCSV") for other in neighbours)}
    if foreign := sorted(moving.intersection(names)):
        return Failed(f"InstallPlan {full_name(plan)} would also install {', '.join(foreign)}; approve it yourself")
    return NeedsApproval(plan)


def install_state(
    subscription: Object,
    pinned_version: str | None,
    neighbours: Sequence[Object],
    plans: Sequence[Object],
    csvs: Sequence[Object],
    groups: Sequence[Object],
) -> Installed | NeedsApproval | Failed | Pending:
    """`neighbours` are the namespace's other Subscriptions; the other lists are the namespace's too."""
    status = subscription.get("status") or {}
    csv = _named(csvs, status.get("installedCSV"))
    plan = _named(plans, dig(status, "installPlanRef", "name"))
    coming, looks_ahead = status.get("currentCSV"), False
    if csv and pinned_version not in (None, version_of(csv)):
        if version_in(coming or "") != pinned_version:
            return Failed(f"{name_of(csv)} is installed, and OLM's next step is not version {pinned_version}")
    elif csv and succeeded(csv):
        return Installed(csv)
    elif csv:
        # Ignore an upgrade that is offered while the installed release is still starting.
        looks_ahead = coming not in (None, name_of(csv))
        plan = None if looks_ahead else plan
    else:
        coming = subscription["spec"].get("startingCSV") or coming
        if pinned_version and coming and version_in(coming) != pinned_version:
            coming = None

    if len(groups) != 1:
        return Failed(f"its namespace has {len(groups)} OperatorGroups {sorted(map(name_of, groups))}, OLM needs one")
    failure: Failed | Retrying | None
    if csv and looks_ahead:
        failure = _failed_install(csv, plans)
    else:
        failure = (_plan_failure(plan) if plan else None) or _subscription_failure(subscription, bool(plan or csv))
    if failure:
        return failure
    if plan and dig(plan, "status", "phase") == "RequiresApproval" and not plan["spec"].get("approved"):
        return _approval(plan, coming, neighbours, csvs)
    if csv:
        phase, reason, message = (dig(csv, "status", key, default="") for key in ("phase", "reason", "message"))
        seen = f"{name_of(csv)} is {phase or 'new'} {f'({reason}: {message})' if reason else ''}".strip()
        return Failed(seen) if reason in FINAL_REASONS and phase == "Failed" else Pending(seen)
    if plan:
        return Pending(f"InstallPlan {name_of(plan)} is {dig(plan, 'status', 'phase', default='new')}")
    unpacking = true_condition(subscription, "BundleUnpacking")
    return Pending("its bundle is being unpacked" if unpacking else "OLM has made no InstallPlan yet")
