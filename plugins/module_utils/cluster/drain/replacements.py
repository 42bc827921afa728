"""What takes an evicted pod's place: whether it is made, what it looks like and whether it would become Ready."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...kube.dra.claims import PodClaim
from ...kube.selectors import Selector
from .layout import Layout
from .model import NO_POD_RULES, Cause, Controller, NodeRules, Pod, Snapshot
from .parsing import is_claim_quota
from .scheduler import Scheduler

REPLACING_KINDS = {"ReplicaSet", "ReplicationController", "StatefulSet", "Job"}
REVISION = "controller-revision-hash"
CONTROLLER_LABELS = (REVISION, "statefulset.kubernetes.io/", "apps.kubernetes.io/", "batch.kubernetes.io/")
CANNOT_START = ("ImagePullBackOff", "ErrImage", "InvalidImageName", "CreateContainerConfigError")


@dataclass(eq=False)
class Replacement:
    pod: Pod
    controller: Controller | None
    unmade: Cause | None = None  # why none is made, or may not be
    unready: Cause | None = None  # why it would not become Ready, or may not
    node: str = ""  # where it goes without the scheduler
    waits_for_uncordon: bool = False
    after: tuple[Pod, ...] = ()  # the pods, or their replacements, that must be Ready before it is made


def is_guard(pod: Pod) -> bool:
    """OpenShift's control plane operators keep one such pod on each master, and make it again once that is back."""
    return pod.owner is None and pod.labels.get("app") == "guard" and pod.namespace.startswith("openshift-")


def _ordinal(pod: Pod) -> int:
    number = pod.name.rpartition("-")[2]
    return int(number) if number.isdigit() else 0


class Replacements:
    def __init__(self, snapshot: Snapshot, layout: Layout) -> None:
        self._snapshot, self._layout = snapshot, layout
        self._known: dict[Pod, Replacement] = {}
        self._rules: dict[object, NodeRules] = {}
        self._owned: dict[str, list[Pod]] = defaultdict(list)
        self._sibling_doubts: dict[str, Cause | None] = {}
        for pod in snapshot.pods:
            if pod.owner and not pod.leaving:
                self._owned[pod.owner.uid].append(pod)
        self._claimants = Counter(claim for pod in snapshot.pods if not pod.leaving for claim in pod.claims)

    def of(self, pod: Pod) -> Replacement:
        """An evicted replacement is replaced by an identical pod, so one object stands for both."""
        if pod not in self._known:
            replacement = self._predict(pod)
            self._known[pod] = self._known[replacement.pod] = replacement
        return self._known[pod]

    def siblings(self, pod: Pod) -> list[Pod]:
        """Its controller's pods, itself among them."""
        return self._owned[pod.owner.uid] if pod.owner else []

    def _predict(self, pod: Pod) -> Replacement:
        controller = self._snapshot.controllers.get(pod.owner.uid) if pod.owner else None
        template = controller.template if controller and self._uses_template(pod, controller) else None
        replacement = Replacement(self._new_pod(pod, template), controller, node=template.node if template else "")
        if is_guard(pod):
            replacement.node, replacement.waits_for_uncordon = pod.node, True
        elif pod.node:
            replacement.unmade = self._why_unmade(pod, controller)
        if pod.budgets:
            replacement.unready = next(self._why_unready(pod, controller, template), None)
        if pod.budgets and (pod.device_claims or replacement.pod.device_claims):
            causes = filter(None, (replacement.unready, *self._claim_troubles(replacement.pod)))
            replacement.unready = min(causes, key=lambda cause: not cause.certain, default=None)
        if controller and controller.ordered:
            replacement.after = tuple(p for p in self.siblings(pod) if _ordinal(p) < _ordinal(pod))
        return replacement

    @staticmethod
    def _uses_template(pod: Pod, controller: Controller) -> bool:
        return bool(pod.node) and _ordinal(pod) >= controller.partition

    def _new_pod(self, pod: Pod, template: Pod | None) -> Pod:
        """The new pod gets the rules of both: the old pod shows what admission adds, the template what has changed."""
        volumes = filter(None, map(self._snapshot.volumes.get, pod.claims))
        required_by_volumes = tuple(group for volume in volumes for group in volume.required)
        rules = self._merged(pod.node_rules, template.node_rules if template else pod.node_rules, required_by_volumes)
        new = replace(pod, node="", node_rules=rules, ready=False, ignores_budgets=False)
        if template:
            names = pod.requests.keys() | template.requests.keys()
            new.requests = {n: max(pod.requests.get(n, 0), template.requests.get(n, 0)) for n in sorted(names)}
            new.ports = tuple({*pod.ports, *template.ports})
            if template.pod_rules is not NO_POD_RULES:
                new.pod_rules = template.pod_rules
        if pod.device_claims or (template and template.device_claims):
            new.device_claims = self._new_claims(pod, template)
            new.requests = {name: n for name, n in new.requests.items() if name not in pod.claimed_resources}
        return new

    def _new_claims(self, pod: Pod, template: Pod | None) -> tuple[PodClaim, ...]:
        """A claim that is named stays the same claim. From a claim template a new pod gets one of its own."""
        for_resources = pod.device_claims[-1:] if pod.claimed_resources else ()
        own = pod.device_claims[: -1 if for_resources else None]
        stated = (template.device_claims if template else ()) or own
        new = (
            claim._replace(name=f"{pod.name}/{index}") if claim.template and (pod.node or not claim.name) else claim
            for index, claim in enumerate(stated)
        )
        return (*new, *(() if self._has_plugin_too(pod) else for_resources))

    def _has_plugin_too(self, pod: Pod) -> bool:
        return any(node.allocatable.get(name) for name in pod.claimed_resources for node in self._layout.nodes.values())

    def _claim_troubles(self, new: Pod) -> Iterator[Cause]:
        yield from self._layout.claims.why_unready(new)
        if self._has_plugin_too(new):
            text = f"both device plugins and DRA drivers offer its {new.claimed_resources[0]}"
            yield _doubt("unknown-scheduling", text, "Check by hand that it has room.")
        if any(claim.template for claim in new.device_claims):
            for quota in self._snapshot.quotas.get(new.namespace, ()):
                if any(map(is_claim_quota, quota.excess)):
                    text = f"the quota {quota.name} is exceeded and may refuse its claim"
                    yield _doubt("quota", text, "Raise the quota.")

    def _merged(self, own: NodeRules, template: NodeRules, volumes: tuple[tuple[Selector, ...], ...]) -> NodeRules:
        key = (own, template, volumes)
        if key not in self._rules:
            required = tuple(dict.fromkeys((*own.required, *template.required)))
            tolerations = tuple(dict.fromkeys((*own.tolerations, *template.tolerations)))
            unchanged = (required, volumes, tolerations) == (own.required, (), own.tolerations)
            self._rules[key] = own if unchanged else NodeRules(required, volumes, tolerations)
        return self._rules[key]

    def _why_unmade(self, pod: Pod, controller: Controller | None) -> Cause | None:
        by_hand = "Move or delete the pod yourself, or relax the budget."
        if pod.owner is None:
            return Cause("no-controller", "no controller recreates it", by_hand)
        owner = f"{pod.owner.kind} {pod.owner.name}"
        if pod.owner.kind not in REPLACING_KINDS:
            text = f"only its controller, {owner}, knows whether and where it is recreated"
            return Cause("unknown-controller", text, "See that operator's notes on node drains.", certain=False)
        if controller or not pod.budgets:
            return controller.obstacle if controller else None
        if error := self._snapshot.unreadable.get(pod.owner.kind):
            return Cause("unreadable", f"{owner} is unknown: {error}", "Allow that list.", certain=False)
        return Cause("no-controller", f"its {owner} no longer exists", by_hand)

    def _why_unready(self, pod: Pod, controller: Controller | None, template: Pod | None) -> Iterator[Cause]:
        if not pod.ready and (pod.node or self._shared_trouble(pod)):
            # Where others from the same template are Ready, the trouble may be this pod's alone.
            certain = not pod.node or not any(sibling.ready for sibling in self.siblings(pod))
            text = f"it is {pod.trouble}, as its replacement {'would' if certain else 'may'} be"
            yield Cause("unhealthy-pod", text, repair(pod), certain)
        if unmodelled := pod.unmodelled or (template.unmodelled if template else ""):
            yield _doubt("unknown-scheduling", f"its place depends on {unmodelled}", "Check by hand that it has room.")
        if pod.pod_rules.doubt:
            yield pod.pod_rules.doubt
        yield from self._volume_doubts(pod)
        if "ResourceQuota" in self._snapshot.unreadable:
            yield _doubt("unreadable", self._snapshot.unreadable["ResourceQuota"], "Allow that list.")
        for quota in self._snapshot.quotas.get(pod.namespace, ()):
            if not quota.judgeable:
                yield _doubt("quota", f"the quota {quota.name} is exceeded and may refuse it", "Raise the quota.")
        for resource in pod.unstated:
            if demanding := self._snapshot.demands.get((pod.namespace, resource)):
                text = f"it does not state {resource}, which the quota {demanding} demands of a new pod"
                yield _doubt("quota", text, "Set it in the template, or as a default in a LimitRange.")
        if pod.owner and controller and template:
            yield from self._template_doubts(pod, pod.owner.uid, controller)

    def _volume_doubts(self, pod: Pod) -> Iterator[Cause]:
        for claim in pod.claims:
            volume = self._snapshot.volumes.get(claim)
            if error := self._snapshot.unreadable.get("PersistentVolume"):
                yield _doubt("unreadable", f"where its claim {claim} can go is unknown: {error}", "Allow that list.")
            elif volume is None:
                yield _doubt("volume", f"its claim {claim} is bound to no volume", "See `oc describe pvc`.")
            elif volume.single_node and self._claimants[claim] > 1:
                text = f"its claim {claim} attaches to one node at a time, and another pod holds it"
                yield _doubt("volume", text, "Move the pods that share it together.")

    def _template_doubts(self, pod: Pod, owner: str, controller: Controller) -> Iterator[Cause]:
        kept = {key: value for key, value in pod.labels.items() if key.startswith(CONTROLLER_LABELS)}
        if not all(budget.selector.matches({**kept, **controller.template.labels}) for budget in pod.budgets):
            text = "the budget selects it by a label that its template lacks"
            yield _doubt("added-label", text, "Check that whatever set the label sets it on a new pod too.")
        if controller.revision and pod.labels.get(REVISION, controller.revision) != controller.revision:
            updated = [other for other in self._owned[owner] if other.labels.get(REVISION) == controller.revision]
            if not any(other.ready for other in updated):
                text = "it would be made from a newer template, of which no pod is Ready"
                yield _doubt("new-template", text, "Finish or undo the StatefulSet's update first.")
        if owner not in self._sibling_doubts:
            self._sibling_doubts[owner] = next(filter(None, map(self._shared_trouble, self._owned[owner])), None)
        if doubt := self._sibling_doubts[owner]:
            yield doubt

    def _shared_trouble(self, sibling: Pod) -> Cause | None:
        """A sibling's trouble that any new pod may share, though nothing in this model explains it."""
        unexplained = sibling.trouble.startswith("unschedulable") and Scheduler(self._layout).options(
            self._new_pod(sibling, None), 1
        )
        if unexplained or any(reason in sibling.trouble for reason in CANNOT_START):
            return _doubt("sibling-stuck", f"its sibling {sibling.name} is {sibling.trouble}", repair(sibling))
        return None


def repair(pod: Pod) -> str:
    namespace, _, name = pod.name.partition("/")
    return f"Make that pod healthy first; start with `oc -n {namespace} describe pod {name}`."


def _doubt(reason: str, text: str, remedy: str) -> Cause:
    return Cause(reason, text, remedy, certain=False)
