"""Puts into words why a simulated drain is stuck, and what else it would cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...gpu.dra import DraGpus
from ...wording import listing
from .ceph import is_osd
from .model import OUTDATED_BUDGET, RECENT_EVICTION, Amounts, Budget, Cause, Node, Pod, Snapshot
from .replacements import is_guard, repair
from .scheduler import Scheduler
from .simulation import Eviction, Simulation

GPU_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu", "gpu.intel.com/")
NODES_EXAMINED = 30
# reason: what is wrong with a node, and the remedy. In the order in which the filters apply.
OBSTACLES = {
    "anti-affinity": (
        "pod anti-affinity rules out {nodes}",
        "Add a node in a free domain, or make the rule a preference.",
    ),
    "affinity": ("its pod affinity rules out {nodes}", "Move the pods that it must be near together with it."),
    "spread": ("its topology spread constraint rules out {nodes}", "Allow more skew, or set nodeTaintsPolicy: Honor."),
    "host-port": ("its host port is taken on {nodes}", "Add a node where the port is free."),
    "no-room": ("no node that it may use has {room}", "Free that much on another node, or add one."),
    "no-device": (
        "its {claims} no free devices on {nodes}",
        "Free such devices on another node, or add a node that has them.",
    ),
    "shared-claim": (
        "other pods keep its claim {tied}, and so its devices, on their node",
        "Move the pods that share the claim together, or give each its own from a ResourceClaimTemplate.",
    ),
    "cordon": ("it would fit on {nodes}, but for a cordon", "Uncordon that node, or drain fewer at once."),
}


@dataclass(frozen=True)
class Finding:
    reason: str
    pod: str | None
    budget: str | None
    message: str
    remedy: str = ""
    because_of: tuple[str, ...] = ()  # the other pods behind it
    certain: bool = True


def _amount(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount / 1000:g} CPU{'' if amount == 1000 else 's'}"
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{amount / 2**30:.3g} GiB of {resource}"
    return f"{amount} pod slot" if resource == "pods" else f"{amount} {resource}"


def _room(requests: Amounts, free: Sequence[Amounts]) -> str:
    most = {name: max(0, *(amounts.get(name, 0) for amounts in free)) for name in requests}
    if short := [name for name in requests if most[name] < requests[name]]:
        wanted, best = (" and ".join(_amount(name, side[name]) for name in short) for side in (requests, most))
        return f"{wanted} free (the most is {best})"
    return " and ".join(_amount(name, amount) for name, amount in requests.items() if name != "pods") + " free at once"


def why_unplaced(scheduler: Scheduler, eviction: Eviction) -> Cause:
    pod, layout = eviction.replacement.pod, scheduler.layout

    def others(nodes: Sequence[Node]) -> list[Node]:
        return [node for node in nodes[: NODES_EXAMINED + 1] if node is not eviction.left]

    eligible = layout.eligible(pod.node_rules)
    if eviction.replacement.node:
        return Cause("node-selector", f"it runs only on {eviction.replacement.node}", "Drain one such node at a time.")
    if not others(layout.selected(())):
        return Cause("no-room", "there is no other node", "Add a node, or relax the budget.")
    if not others(layout.selected(pod.node_rules.required)):
        text = "its node selector or affinity matches no other node"
        return Cause("node-selector", text, "Label another node to match.")
    if not others(eligible.attachable):
        text = f"its volume ({listing(pod.claims)}) can be used on no other node that it may run on"
        return Cause("volume-topology", text, "Add a node where the volume is, or move the data.")
    if not others(eligible.admitted):
        node = others(eligible.attachable)[0]
        taint = next(taint for taint in node.taints if not pod.node_rules.tolerates(taint))
        text = f"every other node for it has a taint that it does not tolerate, such as {taint.key} on {node.name}"
        return Cause("taint", text, "Add a toleration, or a node without the taint.")
    rules, nodes = scheduler.rules_for(pod), defaultdict(list)
    for node in others(eligible.admitted):
        nodes[scheduler.obstacle(pod, node, rules) or "cordon"].append(node)
    room = _room(pod.requests, [scheduler.free[node] for node in nodes["no-room"]]) if "no-room" in nodes else ""
    met = [reason for reason in OBSTACLES if reason in nodes]
    claims = [claim.template or claim.name for claim in pod.device_claims]
    words = {
        "room": room,
        "claims": f"claims {listing(claims)} find" if claims[1:] else f"claim {listing(claims)} finds",
        "tied": scheduler.allocator.tied_claim(pod, nodes["shared-claim"][0].name) if "shared-claim" in nodes else "",
    }
    texts = [OBSTACLES[reason][0].format(nodes=listing([n.name for n in nodes[reason]]), **words) for reason in met]
    return Cause(met[-1], ", and ".join(texts), OBSTACLES[met[-1]][1])


def _eviction_cause(simulation: Simulation, eviction: Eviction) -> Cause:
    name = eviction.replacement.pod.name
    if eviction.left is None:
        return Cause("unhealthy-pod", f"{name} is {eviction.replacement.pod.trouble}", repair(eviction.replacement.pod))
    if eviction.cause:
        verb = "does not" if eviction.cause.certain else "may not"
        return eviction.cause._replace(text=f"{name} is evicted first and {verb} come back: {eviction.cause.text}")
    cause = why_unplaced(simulation.scheduler, eviction)
    return cause._replace(text=f"{name} is evicted first and its replacement stays Pending: {cause.text}")


def _unhealthy_cause(pods: Sequence[Pod]) -> Cause:
    told = [f"{pod.name}{f' on {pod.node}' if pod.node else ''} is {pod.trouble}" for pod in pods]
    return Cause("unhealthy-pod", listing(told), repair(pods[0]))


def _budget_cause(simulation: Simulation, budget: Budget) -> tuple[Cause, list[Pod]]:
    """Why the budget allows no eviction, and the pods that cause it."""
    evictions, unhealthy = list(simulation.evictions[budget].values()), simulation.unhealthy_members(budget)
    if budget.fault:
        return budget.fault, []
    if budget.desired_next and simulation.healthy(budget) > budget.desired:
        return OUTDATED_BUDGET, []
    if budget.uncounted and simulation.healthy(budget) + budget.uncounted > budget.desired:
        return RECENT_EVICTION, []
    if budget.waits_for:
        cause = _unhealthy_cause(budget.waits_for)
        return cause._replace(text=f"Rook guards the healthy Ceph OSDs while {cause.text}"), budget.waits_for
    if budget.expected == 0:
        text = "its pods have no controller, so the budget expects none and never allows an eviction"
        return Cause("budget-broken", text, "Give it a whole number as minAvailable, which needs no controller."), []
    besides = f"; besides, {_unhealthy_cause(unhealthy).text}" if unhealthy else ""
    if budget.desired >= budget.expected:
        text = f"it wants {budget.desired} healthy pods of {budget.expected}, so it never allows an eviction"
        remedy = "Add a replica, or have the budget's owner relax it."
        return Cause("budget-allows-none", text + besides, remedy), unhealthy
    if evictions:
        cause = _eviction_cause(simulation, min(evictions, key=lambda one: one.cause is None or one.cause.certain))
        return cause._replace(text=cause.text + besides), [*simulation.evictions[budget], *unhealthy]
    if unhealthy:
        return _unhealthy_cause(unhealthy), unhealthy
    text = f"only {simulation.healthy(budget)} of the {budget.expected} pods that it expects are there and healthy"
    return Cause("missing-pods", text, "Find out why the controller has not made the others."), []


def blockers(simulation: Simulation, node: Node) -> list[Finding]:
    if not node.ready:
        text = f"{node.name} is not Ready, so its evicted pods would stay Terminating."
        remedy = "Repair the node or, if it is gone for good, delete it."
        return [Finding("node-not-ready", simulation.to_evict[node][0].name, None, f"{text} {remedy}", remedy)]
    found = []
    causes: dict[Budget, tuple[Cause, list[Pod]]] = {}
    for pod in sorted(simulation.to_evict[node], key=lambda pod: pod.name):
        budget = pod.budgets[0] if pod.budgets else None
        behind: list[Pod] = []
        if budget is None or (pod.hold and simulation.applies(pod.hold)):
            assert pod.hold
            cause, lead = pod.hold, f"{pod.name} {'does' if pod.hold.certain else 'may'} not leave"
        elif len(pod.budgets) > 1:
            text = f"several budgets select it ({', '.join(b.name for b in pod.budgets)}), which the API refuses"
            cause = Cause("several-budgets", text, "Narrow them so that one selects it.")
            lead = f"{pod.name} cannot be evicted"
        else:
            cause, behind = causes[budget] = causes.get(budget) or _budget_cause(simulation, budget)
            cause = simulation.intervention(pod, node, budget) or cause
            lead = f"{pod.name} is held by the budget {budget.name} ({budget.limit})"
        message, others = f"{lead}: {cause.text}. {cause.remedy}", tuple(other.name for other in behind)
        budget_name = budget.name if budget else None
        found.append(Finding(cause.reason, pod.name, budget_name, message, cause.remedy, others, cause.certain))
    return found


def _warning(reason: str, pod: Pod, text: str) -> Finding:
    return Finding(reason, pod.name, pod.budgets[0].name if pod.budgets else None, f"{pod.name} {text}.")


def gpus_of(snapshot: Snapshot, pod: Pod) -> Amounts:
    """By resource or device class. Claims that may not be read are left out."""
    gpus = {name: amount for name, amount in pod.requests.items() if name.startswith(GPU_RESOURCES)}
    if pod.device_claims and snapshot.dra:
        claims = filter(None, (snapshot.dra.claims.get(own.name) for own in pod.device_claims))
        gpus |= DraGpus(snapshot.dra).count(device for claim in claims for device in claim.devices)
    return gpus


def standing_warnings(snapshot: Snapshot, pods: Sequence[Pod]) -> Iterator[Finding]:
    """What evicting these pods costs, in every scenario."""
    for pod in pods:
        if pod.stays or pod.leaving:
            continue
        if pod.empty_dirs:
            yield _warning("empty-dir", pod, f"loses the data in its emptyDir {listing(pod.empty_dirs)}")
        if pod.owner is None and not is_guard(pod):
            yield _warning("not-recreated", pod, "has no controller, so nothing recreates it")
        gpus = [_amount(name, amount) for name, amount in gpus_of(snapshot, pod).items()]
        if gpus and not pod.ignores_budgets:
            yield _warning("gpu-job", pod, f"is running on {listing(gpus)}; work that it has not saved is lost")
        elif pod.device_claims and not pod.ignores_budgets and (error := snapshot.unreadable.get("ResourceClaim")):
            yield _warning("gpu-job", pod, f"has a claim that may be for GPUs ({error}); unsaved work is lost")
        controller = snapshot.controllers.get(pod.owner.uid) if pod.owner else None
        if controller and controller.retries is not None and controller.retries < 1:
            yield _warning("job-fails", pod, "belongs to a Job with no retry left, which its eviction ends for good")
        if is_osd(pod) and pod.namespace in snapshot.ceph_health:
            yield _warning("ceph-health", pod, f"is an OSD, and Ceph's health is {snapshot.ceph_health[pod.namespace]}")


def scenario_warnings(simulation: Simulation, node: Node, returns: bool) -> Iterator[Finding]:
    """What the node's drain has done to other pods in this scenario."""
    until = " until the node is back" if returns else ""
    for eviction in simulation.left_pending(node):
        if not is_guard(eviction.replacement.pod):
            cause = eviction.cause or why_unplaced(simulation.scheduler, eviction)
            yield _warning("left-pending", eviction.replacement.pod, f"has no room elsewhere{until}: {cause.text}")
    for eviction, victim in simulation.preempted:
        if eviction.left is node:
            text = f"may be preempted by the replacement of {eviction.replacement.pod.name}"
            yield _warning("preempted", victim, text)
