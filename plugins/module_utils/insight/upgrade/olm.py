"""What OLM holds against an upgrade, and what it is waiting for."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from ...cluster.operators import USUAL_NAMESPACES, gpu_operators, is_release_of, succeeded, version_in, version_of
from ...kube.kinds import CSV, INSTALL_PLAN, Object
from ...kube.objects import annotations_of, dig, full_name, name_of
from ...kube.version import numbers_of
from .checklist import BLOCKED, READY, Checklist
from .operators import VendorOperator, subscription_of
from .route import Hop
from .snapshot import Snapshot
from .support import OPERATOR_NAMES, Minor, dotted

MAXIMUM = "olm.maxOpenShiftVersion"
# OLM reads the first, which it makes from the bundle. The second is how a bundle's author writes the same.
RESOLVED_PROPERTIES, DECLARED_PROPERTIES = "operatorframework.io/properties", "olm.properties"


def _same_release(minor: Minor) -> Minor:
    """To OLM, 4.23 and 5.0 are one release."""
    return (5, 0) if minor == (4, 23) else minor


def maximum_of(csv: Object) -> Minor | None:
    """None if it declares none. Empty if it cannot be read, for which OLM holds back the next minor too."""
    maximums = (_maximum_in(annotations_of(csv).get(key, "[]")) for key in (RESOLVED_PROPERTIES, DECLARED_PROPERTIES))
    return next((maximum for maximum in maximums if maximum is not None), None)


def _maximum_in(text: str) -> Minor | None:
    try:
        # A bare 4.20 must not become 4.2.
        read = json.loads(text, parse_float=str)
        properties = (read.get("properties") or []) if isinstance(read, dict) else read
        values = [str(own.get("value")) for own in properties if own.get("type") == MAXIMUM]
    except (ValueError, TypeError, AttributeError):
        return ()
    if not values:
        return None
    numbers = numbers_of(values[0])
    return (*numbers, 0)[:2] if numbers and len(values) == 1 else ()


def check_maximums(snapshot: Snapshot, hop: Hop, operators: Mapping[str, VendorOperator], checklist: Checklist) -> None:
    """Each operator is named at the first minor that it forbids. `operators` are as after this hop's steps."""
    for csv in () if hop.is_patch else snapshot.all(CSV):
        maximum = maximum_of(csv)
        if maximum is None or _same_release(maximum) >= _same_release(hop.minor):
            continue
        if not hop.is_first and maximum < hop.start:
            continue
        subject, namespace = f"ClusterServiceVersion {full_name(csv)}", csv["metadata"]["namespace"]
        evidence = f"its {MAXIMUM} {f'is {dotted(maximum)}' if maximum else 'is invalid'}"
        remedy = f"Upgrade {name_of(csv)} to a release that allows OpenShift {dotted(hop.minor)}, or remove it: "
        remedy += f"`oc get subscriptions,installplans -n {namespace}`."
        checklist.note(BLOCKED, "operator-maximum", subject, f"{evidence}, so OLM refuses {dotted(hop.minor)}", remedy)
        if not any(is_release_of(csv, own.package) and own.version != version_of(csv) for own in operators.values()):
            checklist.step(remedy)


def check_installs(snapshot: Snapshot, checklist: Checklist) -> None:
    for package in gpu_operators(snapshot.all(CSV)):
        for csv in (csv for csv in snapshot.all(CSV) if is_release_of(csv, package) and not succeeded(csv)):
            phase, message = (dig(csv, "status", key, default="") for key in ("phase", "message"))
            remedy = f"Let {name_of(csv)} succeed: `oc describe csv -n {csv['metadata']['namespace']} {name_of(csv)}`."
            subject, evidence = f"ClusterServiceVersion {full_name(csv)}", f"it is {phase or 'new'}. {message}".strip()
            checklist.add(BLOCKED, "operator-not-ready", subject, evidence, remedy)
        subscription = subscription_of(snapshot, package)
        is_held = is_manual(subscription) or numbers_of(dig(subscription, "spec", "channel", default=""))
        if package in OPERATOR_NAMES and subscription and not is_held:
            evidence = "its approval is automatic and its channel is not that of one release, so the next minor's "
            evidence += "catalog may replace the operator and its driver while the nodes reboot"
            remedy = "Set its installPlanApproval to Manual."
            checklist.note(READY, "operator-automatic", f"Subscription {full_name(subscription)}", evidence, remedy)


def is_manual(subscription: Object) -> bool:
    return bool(dig(subscription, "spec", "installPlanApproval") == "Manual")


def _waiting_plans(snapshot: Snapshot) -> Iterator[tuple[Object, list[str]]]:
    """Each with the releases that it would bring, for the GPU stack and for the operators that have a maximum."""
    csvs = snapshot.all(CSV)
    concerned = (
        csv for csv in csvs if maximum_of(csv) is not None or any(is_release_of(csv, p) for p in USUAL_NAMESPACES)
    )
    namespaces = {csv["metadata"]["namespace"] for csv in concerned}
    for plan in snapshot.all(INSTALL_PLAN):
        namespace = plan["metadata"]["namespace"]
        if namespace in namespaces and not plan["spec"].get("approved"):
            # OLM keeps a plan that a later one has overtaken.
            present = [name_of(csv) for csv in csvs if csv["metadata"]["namespace"] == namespace]
            names = plan["spec"].get("clusterServiceVersionNames") or ()
            if coming := [name for name in names if not any(_is_reached(name, other) for other in present)]:
                yield plan, coming


def _is_reached(wanted: str, present: str) -> bool:
    def order(name: str) -> tuple[tuple[int, ...], str]:
        # Red Hat's builds of one version differ only in the time after the hyphen.
        return numbers_of(version_in(name)), version_in(name).partition("-")[2]

    return wanted.partition(".")[0] == present.partition(".")[0] and order(wanted) <= order(present)


def check_waiting_plans(snapshot: Snapshot, checklist: Checklist) -> None:
    for plan, coming in _waiting_plans(snapshot):
        subject = f"InstallPlan {full_name(plan)}"
        if any(name.partition(".")[0] in OPERATOR_NAMES for name in coming):
            remedy = "The playbook upgrade approves it, after it has checked the cards and the GPU pods."
        else:
            patch = f"oc patch installplan -n {plan['metadata']['namespace']} {name_of(plan)} --type merge"
            remedy = f"To approve it: `{patch} -p '{json.dumps({'spec': {'approved': True}})}'`."
        evidence = f"it waits for approval to install {', '.join(coming)}"
        checklist.note(READY, "install-plan-waiting", subject, evidence, remedy)
