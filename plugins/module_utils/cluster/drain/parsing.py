"""Turns the JSON of nodes, budgets, controllers, volumes and quotas into a forecast's model."""

from __future__ import annotations

from ...kube.dra.claims import QUOTA_SUFFIX
from ...kube.kinds import Object
from ...kube.objects import dig, full_name, is_cordoned, is_ready, labels_of, name_of, taints_of, true_condition
from ...kube.quantities import amounts
from ...kube.selectors import NODE_NAME, NOTHING, Requirement, Selector, label_selector, node_selector_terms
from .model import CORDON, NOT_READY, Budget, Cause, Controller, Node, Quota, Taint, Volume
from .pod_parser import STATABLE, PodParser

ZONE_LABELS = {
    f"{prefix}/{part}": f"topology.kubernetes.io/{part}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for part in ("zone", "region")
}
NEVER_ATTACHED = {"hostPath", "local", "nfs"}
DEFAULT_JOB_RETRIES = 6


def parse_node(item: Object) -> Node:
    taints = [Taint(t["key"], t.get("value", ""), t["effect"]) for t in taints_of(item)]
    ready = is_ready(item)
    return Node(
        name=name_of(item),
        labels={**labels_of(item), NODE_NAME: name_of(item)},
        allocatable=amounts(dig(item, "status", "allocatable")),
        taints=tuple(
            t for t in (*taints, *([] if ready else [NOT_READY])) if t.effect != "PreferNoSchedule" and t != CORDON
        ),
        cordoned=is_cordoned(item),
        ready=ready,
    )


def _budget_fault(item: Object) -> Cause | None:
    for condition in dig(item, "status", "conditions", default=()):
        if condition.get("reason") == "SyncFailed":
            text = f"the budget cannot be computed ({condition.get('message')})"
            return Cause("budget-broken", text, "Give it a whole number as minAvailable, which needs no controller.")
    if dig(item, "status", "observedGeneration", default=0) < item["metadata"].get("generation", 0):
        text = "the controller manager has not yet looked at the budget's latest change"
        return Cause("budget-stale", text, "Ask again; if it lasts, check kube-controller-manager.", certain=False)
    return None


def parse_budget(item: Object, empty_selects_all: bool) -> Budget:
    spec, status = item.get("spec") or {}, item.get("status") or {}
    selector = label_selector(spec.get("selector"))
    namespace, owners = item["metadata"]["namespace"], item["metadata"].get("ownerReferences") or ()
    return Budget(
        name=full_name(item),
        namespace=namespace,
        selector=selector if selector.requirements or empty_selects_all else NOTHING,
        limit=next(
            (f"{key}: {spec[key]}" for key in ("maxUnavailable", "minAvailable") if key in spec), "no limit set"
        ),
        expected=status.get("expectedPods", 0),
        desired=status.get("desiredHealthy", 0),
        healthy=status.get("currentHealthy", 0),
        always_allows_unhealthy=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
        operator=next((owner["kind"] for owner in owners if owner.get("controller")), ""),
        fault=_budget_fault(item),
        disrupted=frozenset(f"{namespace}/{name}" for name in status.get("disruptedPods") or ()),
    )


def _controller_obstacle(kind: str, item: Object) -> Cause | None:
    name = f"{kind} {full_name(item)}"
    if item["metadata"].get("deletionTimestamp"):
        return Cause("no-controller", f"{name} is being deleted", "Wait until its pods are gone.")
    if failure := true_condition(item, "ReplicaFailure"):
        said = failure.get("message", "")
        text = f"{name} fails to create pods ({said})"
        # An eviction frees some quota, and who gets it is open.
        return Cause("creation-refused", text, "Remove what refuses them.", certain="exceeded quota" not in said)
    if dig(item, "spec", "podFailurePolicy") or dig(item, "spec", "backoffLimitPerIndex") is not None:
        text = f"{name} has a failure policy of its own"
        return Cause("unknown-controller", text, "Let the job finish first.", certain=False)
    return None


def parse_controller(kind: str, item: Object, parser: PodParser) -> Controller:
    spec = item["spec"]
    controller = Controller(
        parser.template(spec.get("template") or {}, item["metadata"]["namespace"]), _controller_obstacle(kind, item)
    )
    controller.replicas = spec.get("replicas")
    if kind == "StatefulSet":
        controller.ordered = spec.get("podManagementPolicy") != "Parallel"
        controller.revision = dig(item, "status", "updateRevision", default="")
        controller.partition = dig(spec, "updateStrategy", "rollingUpdate", "partition", default=0)
    elif kind == "Job" and not controller.obstacle:
        controller.retries = spec.get("backoffLimit", DEFAULT_JOB_RETRIES) - dig(item, "status", "failed", default=0)
    return controller


def parse_volume(item: Object) -> Volume:
    spec, affinity = item["spec"], dig(item, "spec", "nodeAffinity", "required")
    required = [node_selector_terms(affinity)] if affinity else []
    for key, value in labels_of(item).items():
        if key in ZONE_LABELS:
            # The scheduler lets a volume onto a node that has no zone at all.
            zoneless = Selector(tuple(Requirement(label, "DoesNotExist") for label in ZONE_LABELS))
            zones = frozenset(value.split("__"))
            required.append((zoneless, *(Selector((Requirement(k, "In", zones),)) for k in (key, ZONE_LABELS[key]))))
    shared = {"ReadWriteMany", "ReadOnlyMany"} & set(spec.get("accessModes") or ())
    return Volume(tuple(required), single_node=not shared and not NEVER_ATTACHED & spec.keys())


def is_claim_quota(name: str) -> bool:
    return name.endswith(QUOTA_SUFFIX) or name == "count/resourceclaims.resource.k8s.io"


def _quota_amounts(listed: Object | None) -> dict[str, int]:
    """Only what a pod or its claims count towards, under the names of its requests."""
    return amounts(
        {
            "pods" if name == "count/pods" else name.removeprefix("requests."): value
            for name, value in (listed or {}).items()
            if name in ("pods", "count/pods", "cpu", "memory", "ephemeral-storage")
            or (name.startswith(("requests.", "limits.")) and name != "requests.storage")
            or is_claim_quota(name)
        }
    )


def parse_quota(item: Object) -> Quota | None:
    hard, used = (_quota_amounts(dig(item, "status", part)) for part in ("hard", "used"))
    excess = {name: used[name] - limit for name, limit in hard.items() if used.get(name, 0) > limit}
    scoped = dig(item, "spec", "scopes") or dig(item, "spec", "scopeSelector")
    judgeable = not scoped and not any(name.startswith("limits.") for name in excess)
    return Quota(full_name(item), excess, judgeable) if excess else None


def quota_demands(item: Object) -> list[str]:
    """What each container of a new pod must state. Pods that are older than the quota did not have to."""
    scopes = set(dig(item, "spec", "scopes", default=())) - {"NotTerminating"}
    if scopes or dig(item, "spec", "scopeSelector"):
        return []
    names = (name if "." in name else f"requests.{name}" for name in dig(item, "status", "hard", default=()))
    return [name for name in names if name in STATABLE]
