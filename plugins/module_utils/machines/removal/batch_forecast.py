"""Which nodes of a batch can be drained together, and what their removal leaves to do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ...cluster.drain.ceph import OSD
from ...cluster.drain.forecast import BLOCKED, DrainQueue, NodeForecast, Plan, forecast
from ...cluster.drain.model import Snapshot
from ...kube.kinds import Object
from ...kube.objects import full_name, labels_of

ROUTER_LABEL = "ingresscontroller.operator.openshift.io/deployment-ingresscontroller"


def joint_forecast(snapshot: Snapshot, names: Sequence[str]) -> dict[str, NodeForecast]:
    """A blocked node stays and can take pods, so the others are forecast again without it."""

    def judged(*groups: Sequence[str]) -> list[NodeForecast]:
        return forecast(snapshot, [Plan([DrainQueue(group, len(group))]) for group in groups if group])

    verdicts: dict[str, NodeForecast] = {}
    going = list(names)
    while going:
        together = judged(going)
        verdicts.update({node.name: node for node in together})
        blocked = [node for node in together if node.verdict == BLOCKED]
        if not blocked or len(going) == 1:
            break
        even_alone = [node for node in judged(*([node.name] for node in blocked)) if node.verdict == BLOCKED]
        for node in even_alone or blocked[-1:]:
            verdicts[node.name] = node
            going.remove(node.name)
    return verdicts


def follow_ups(pods: Iterable[Object]) -> Iterator[str]:
    """What needs its owner's attention when the node goes for good."""
    for pod in pods:
        if labels_of(pod).get("app") == OSD:
            yield f"{full_name(pod)} is a Ceph OSD. Take it out of Ceph first, or Ceph stays degraded."
        elif ROUTER_LABEL in labels_of(pod):
            yield f"{full_name(pod)} is a router. Take the node out of the ingress load balancer."
