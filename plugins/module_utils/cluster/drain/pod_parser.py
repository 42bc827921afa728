"""Turns the JSON of pods and pod templates into the little that a forecast needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from ...kube.dra.claims import claimed_resources, claims_of
from ...kube.kinds import Object
from ...kube.objects import dig, is_ready, timestamp
from ...kube.pod_state import trouble_of
from ...kube.quantities import has_finished, pod_requests
from ...kube.selectors import NOTHING, Requirement, Selector, exact_labels, label_selector, node_selector_terms
from .model import (
    NO_NODE_RULES,
    NO_POD_RULES,
    Cause,
    NodeRules,
    OwnerName,
    Pod,
    PodRules,
    PodTerm,
    Port,
    Spread,
    Toleration,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
BUILT_IN_GROUPS = {"", "apps", "batch"}
PROMPT_FINALIZERS = {"batch.kubernetes.io/job-tracking", "foregroundDeletion", "orphan"}
OVERDUE_SECONDS = 300
STATABLE = {f"{part}.{name}": (part, name) for part in ("requests", "limits") for name in ("cpu", "memory")}

# Gives each namespace's labels, or None if they cannot be read. Called only for a pod that selects namespaces.
NamespaceLabels = Callable[[], "Mapping[str, Mapping[str, str]] | None"]


def _owner(metadata: Object) -> OwnerName | None:
    for reference in metadata.get("ownerReferences") or ():
        if reference.get("controller"):
            group = reference["apiVersion"].rpartition("/")[0]
            kind = reference["kind"] if group in BUILT_IN_GROUPS else f"{reference['kind']}.{group}"
            return OwnerName(kind, reference["name"], reference["uid"])
    return None


def _ports(spec: Object) -> tuple[Port, ...]:
    sidecars = [container for container in spec.get("initContainers") or () if container.get("restartPolicy")]
    return tuple(
        Port(
            port["hostPort"],
            port.get("protocol", "TCP"),
            "" if port.get("hostIP") == "0.0.0.0" else port.get("hostIP", ""),
        )
        for container in (*spec.get("containers", ()), *sidecars)
        for port in container.get("ports") or ()
        if port.get("hostPort")
    )


def _trouble(pod: Object) -> str:
    if pod["metadata"].get("deletionTimestamp"):
        return "terminating"
    trouble = trouble_of(pod)
    if trouble and trouble.reason == "CrashLoopBackOff":
        return f"crash-looping (CrashLoopBackOff, {trouble.restarts} restarts)"
    if trouble and trouble.reason == "Unschedulable":
        return f"unschedulable ({trouble.message.partition(' preemption:')[0].rstrip('.')[:300]})"
    if trouble:
        return f"waiting ({trouble.reason})"
    return "Pending" if dig(pod, "status", "phase") == "Pending" else "not Ready"


def _unmodelled(spec: Object) -> str:
    if spec.get("schedulerName", "default-scheduler") not in ("", "default-scheduler"):
        return f"the scheduler {spec['schedulerName']}"
    return "scheduling gates" if spec.get("schedulingGates") else ""


def _unstated(spec: Object) -> tuple[str, ...]:
    containers = (*spec.get("containers", ()), *(spec.get("initContainers") or ()))
    stated = [container.get("resources") or {} for container in containers]
    return tuple(
        {key: None for own in stated for key, (part, name) in STATABLE.items() if name not in own.get(part, ())}
    )


class PodParser:
    def __init__(self, namespace_labels: NamespaceLabels, now: float) -> None:
        self._namespace_labels = namespace_labels
        self._overdue = timestamp(now - OVERDUE_SECONDS)
        self._node_rules: dict[str, NodeRules] = {}
        self._pod_rules: dict[Any, PodRules] = {}
        self._texts: dict[str, str] = {}

    def pod(self, item: Object) -> Pod | None:
        """None for one that holds no room and will be gone in a moment."""
        metadata = item["metadata"]
        owner, finished = _owner(metadata), has_finished(item)
        leaving = finished or "deletionTimestamp" in metadata
        hold = self._hold(metadata, owner)
        if finished and not hold:
            return None
        stays = "kubernetes.io/config.mirror" in (metadata.get("annotations") or ()) or bool(
            owner and owner.kind == "DaemonSet"
        )
        pod = self.template(item, metadata["namespace"], stays)
        pod.name, pod.owner, pod.hold, pod.leaving = f"{pod.namespace}/{metadata['name']}", owner, hold, leaving
        pod.ready = not leaving and is_ready(item)
        pod.trouble = "" if pod.ready else _trouble(item)
        pod.ignores_budgets = leaving or dig(item, "status", "phase") == "Pending"
        if finished or (leaving and not hold):
            pod.requests, pod.ports = {}, ()
        return pod

    def template(self, item: Object, namespace: str, stays: bool = False) -> Pod:
        spec, share = item.get("spec") or {}, self._texts.setdefault
        labels = {share(k, k): share(v, v) for k, v in dig(item, "metadata", "labels", default={}).items()}
        volumes = spec.get("volumes") or ()
        device_claims = tuple(claims_of(item, namespace))
        claimed = claimed_resources(item) if device_claims else ()
        return Pod(
            name="",
            namespace=share(namespace, namespace),
            labels=labels,
            node=spec.get("nodeName", ""),
            requests={**{name: n for name, n in pod_requests(item).items() if n and name not in claimed}, "pods": 1},
            node_rules=NO_NODE_RULES if stays else self._node_rules_of(spec),
            pod_rules=self._pod_rules_of(spec, namespace, labels),
            ports=_ports(spec),
            priority=spec.get("priority", 0),
            may_preempt=spec.get("preemptionPolicy") != "Never",
            stays=stays,
            unmodelled=_unmodelled(spec),
            unstated=() if stays else _unstated(spec),
            empty_dirs=tuple(volume["name"] for volume in volumes if "emptyDir" in volume),
            claims=tuple(
                f"{namespace}/{volume['persistentVolumeClaim']['claimName']}"
                for volume in volumes
                if "persistentVolumeClaim" in volume
            ),
            device_claims=device_claims,
            claimed_resources=claimed,
        )

    def _hold(self, metadata: Object, owner: OwnerName | None) -> Cause | None:
        finalizers = ", ".join(name for name in metadata.get("finalizers") or () if name not in PROMPT_FINALIZERS)
        if metadata.get("deletionTimestamp", "never") < self._overdue:
            held = f", held by the finalizer {finalizers}" if finalizers else ""
            text = f"it has been terminating since {metadata['deletionTimestamp']}{held}"
            return Cause("stuck-terminating", text, "Find out with `oc describe pod` why it does not end.")
        if finalizers:
            text = f"it stays until a controller removes its finalizer {finalizers}"
            return Cause("finalizer", text, "Check that this controller runs.", certain=False)
        if owner and owner.kind == "VirtualMachineInstance.kubevirt.io":
            text = "it is a virtual machine, which leaves only if KubeVirt can migrate or stop it"
            return Cause("virtual-machine", text, "Check LiveMigratable in `oc get vmi -o wide`.", certain=False)
        return None

    def _node_rules_of(self, spec: Object) -> NodeRules:
        labels, tolerations = spec.get("nodeSelector"), spec.get("tolerations") or ()
        affinity = dig(spec, "affinity", "nodeAffinity", REQUIRED)
        key = repr((labels, affinity, tolerations))
        if key not in self._node_rules:
            required = [(exact_labels(labels),)] if labels else []
            self._node_rules[key] = NodeRules(
                required=(*required, *([node_selector_terms(affinity)] if affinity else [])),
                tolerations=tuple(map(Toleration.read, tolerations)),
            )
        return self._node_rules[key]

    def _pod_rules_of(self, spec: Object, namespace: str, labels: Mapping[str, str]) -> PodRules:
        near, apart = (dig(spec, "affinity", kind, REQUIRED, default=()) for kind in ("podAffinity", "podAntiAffinity"))
        spread = [c for c in spec.get("topologySpreadConstraints") or () if c["whenUnsatisfiable"] == "DoNotSchedule"]
        if not (near or apart or spread):
            return NO_POD_RULES
        selectors = tuple(_selector(rule, labels) for rule in (*near, *apart, *spread))
        key = (namespace, selectors, repr((near, apart, spread)))
        if key not in self._pod_rules:
            unresolved = any(rule.get("namespaceSelector") for rule in (*near, *apart)) and not self._namespace_labels()
            doubt = Cause("unreadable", "its affinity selects namespaces", "Allow listing namespaces.", certain=False)
            self._pod_rules[key] = PodRules(
                affinity=_jointly([self._term(rule, namespace, labels) for rule in near]),
                anti_affinity=tuple(self._term(rule, namespace, labels) for rule in apart),
                spread=tuple(_spread(rule, self._term(rule, namespace, labels)) for rule in spread),
                doubt=doubt if unresolved else None,
            )
        return self._pod_rules[key]

    def _term(self, rule: Object, home: str, labels: Mapping[str, str]) -> PodTerm:
        named, selector = frozenset(rule.get("namespaces") or ()), rule.get("namespaceSelector")
        namespaces: frozenset[str] | None = None
        if selector is None:
            namespaces = named or frozenset([home])
        elif selector and (known := self._namespace_labels()):
            matches = label_selector(selector).matches
            namespaces = named | {name for name, their_labels in known.items() if matches(their_labels)}
        return PodTerm(_selector(rule, labels), namespaces, rule["topologyKey"], home)


def _selector(rule: Object, labels: Mapping[str, str]) -> Selector:
    return label_selector(rule.get("labelSelector")).narrowed(
        Requirement(key, operator, frozenset([labels[key]]))
        for keys, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in rule.get(keys) or ()
        if key in labels
    )


def _jointly(terms: list[PodTerm]) -> tuple[PodTerm, ...]:
    """For affinity the scheduler counts only the pods that match every term."""
    selector = Selector(tuple(requirement for term in terms for requirement in term.selector.requirements))
    limited = [term.namespaces for term in terms if term.namespaces is not None]
    namespaces = limited[0].intersection(*limited) if limited else None
    return tuple(PodTerm(selector, namespaces, term.key, term.home) for term in terms)


def _spread(rule: Object, term: PodTerm) -> Spread:
    return Spread(
        # The scheduler counts no pod for an empty selector.
        term if term.selector.requirements else PodTerm(NOTHING, term.namespaces, term.key, term.home),
        rule["maxSkew"],
        rule.get("minDomains") or 1,
        honours_affinity=rule.get("nodeAffinityPolicy") != "Ignore",
        honours_taints=rule.get("nodeTaintsPolicy") == "Honor",
    )
