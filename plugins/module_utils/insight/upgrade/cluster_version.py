"""What OpenShift itself says about an upgrade, and the commands that start one."""

from __future__ import annotations

from ...kube.kinds import CLUSTER_VERSION, Object
from ...kube.objects import dig, true_condition
from .checklist import BLOCKED, READY, UNKNOWN, Checklist
from .route import Hop, conditional_updates, has_patch, recommended_updates
from .snapshot import Snapshot
from .support import dotted

SUBJECT = "ClusterVersion version"


def _false_condition(version: Object, kind: str) -> Object:
    conditions = dig(version, "status", "conditions", default=())
    return next((own for own in conditions if (own.get("type"), own.get("status")) == (kind, "False")), {})


def _said(condition: Object) -> str:
    return " ".join(": ".join(filter(None, (condition.get("reason"), condition.get("message")))).split())


def why_no_updates(version: Object) -> str:
    failure = _false_condition(version, "RetrievedUpdates")
    channel = dig(version, "spec", "channel")
    return _said(failure) or (f"its channel is {channel}" if channel else "it has no channel")


def check_state(snapshot: Snapshot, checklist: Checklist) -> None:
    """`oc adm upgrade` refuses in each of these states."""
    version = snapshot.one(CLUSTER_VERSION)
    latest: Object = next(iter(dig(version, "status", "history", default=())), {})
    if (progressing := true_condition(version, "Progressing")) or latest.get("state") == "Partial":
        evidence = _said(progressing or {}) or f"the upgrade to {latest.get('version')} has not completed"
        remedy = "Let the upgrade that is under way finish: `oc adm upgrade`."
        checklist.add(BLOCKED, "upgrade-under-way", SUBJECT, evidence, remedy)
    for kind in ("Failing", "Invalid"):
        if condition := true_condition(version, kind):
            remedy = f"Clear the ClusterVersion's condition {kind}: `oc adm upgrade`, `oc get clusteroperators`."
            checklist.add(BLOCKED, "cluster-failing", SUBJECT, f"{kind}: {_said(condition)}", remedy)


def check_upgradeable(snapshot: Snapshot, hop: Hop, checklist: Checklist) -> None:
    version = snapshot.one(CLUSTER_VERSION)
    if not (condition := _false_condition(version, "Upgradeable")):
        return
    # Of the causes, only an override also holds back a patch release.
    if hop.is_patch and not any(own.get("unmanaged") for own in dig(version, "spec", "overrides", default=())):
        checklist.note(READY, "not-upgradeable", SUBJECT, f"The next minor is held back. {_said(condition)}")
    else:
        remedy = "Clear what `oc adm upgrade` gives as the cause of Upgradeable=False."
        checklist.add(BLOCKED, "not-upgradeable", SUBJECT, _said(condition), remedy)


def add_cluster_steps(snapshot: Snapshot, hop: Hop, checklist: Checklist) -> None:
    version, minor = snapshot.one(CLUSTER_VERSION), dotted(hop.minor)
    risk = conditional_updates(version).get(hop.version) if hop.is_first else None
    if risk is not None:
        remedy = f"Choose another version than {hop.version}, or weigh its risk: "
        remedy += "`oc adm upgrade --include-not-recommended`."
        evidence = f"OpenShift does not recommend {hop.version} for this cluster. {_said(risk)}".strip()
        verdict = BLOCKED if risk.get("status") == "False" else UNKNOWN
        checklist.add(verdict, "update-not-recommended", SUBJECT, evidence, remedy)
    elif not hop.is_first or hop.version not in recommended_updates(version, snapshot.running):
        if hop.is_first:
            evidence = f"{hop.version} is not on offer now: {why_no_updates(version)}"
            checklist.note(READY, "update-not-offered", SUBJECT, evidence, "See `oc adm upgrade`.")
        stream = str(dig(version, "spec", "channel", default="")).partition("-")[0]
        channel = f"{stream if stream in ('fast', 'candidate') else 'stable'}-{minor}"
        switch = "" if hop.is_patch else f"`oc adm upgrade channel {channel}`, then "
        checklist.step(f"See that {hop.version} is on offer: {switch}`oc adm upgrade`. A patch release may come first.")
    target = hop.version if has_patch(hop.version) else f"{minor}.Z"
    command = f"oc adm upgrade --to {target}{' --allow-not-recommended' * (risk is not None)}"
    which = "" if has_patch(hop.version) else ", with Z from that list"
    checklist.step(f"Upgrade the cluster to {hop.version}: `{command}`{which}. Wait until `oc get mcp` shows it done.")
