"""Which nodes of a batch can be drained together, and what their going costs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ..drain.ceph import OSD
from ..drain.forecast import BLOCKED, Lane, NodeForecast, Plan, forecast
from ..drain.model import Snapshot
from ..drain.reading import VOLUME
from ..kube.client import ApiError, Cluster
from ..kube.kinds import Object
from ..kube.objects import dig, full_name, labels_of, name_of

ROUTER_LABEL = "ingresscontroller.operator.openshift.io/deployment-ingresscontroller"


def joint_forecast(snapshot: Snapshot, names: Sequence[str]) -> dict[str, NodeForecast]:
    """A blocked node stays, with its room, so the others are judged again without it."""

    def judged(*groups: Sequence[str]) -> list[NodeForecast]:
        return forecast(snapshot, [Plan([Lane(group, len(group))]) for group in groups if group])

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


def read_volumes(cluster: Cluster) -> list[Object] | None:
    try:
        return list(cluster.items(VOLUME))
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _is_only_on(volume: Object, node: Object) -> bool:
    terms = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms", default=())
    rules = [rule for term in terms for kind in ("matchExpressions", "matchFields") for rule in term.get(kind) or ()]
    names = {name_of(node), labels_of(node).get("kubernetes.io/hostname")}
    return any(rule["operator"] == "In" and names.issuperset(rule["values"]) for rule in rules)


def losses(node: Object, pods: Iterable[Object], volumes: Iterable[Object] | None) -> Iterator[str]:
    """What goes with the node for good, and needs its owner's attention."""
    if volumes is None:
        yield "Its local volumes are unknown: these credentials may not list persistentvolumes."
    for volume in volumes or ():
        if _is_only_on(volume, node):
            claim = dig(volume, "spec", "claimRef")
            user = f", claimed by {claim.get('namespace')}/{claim.get('name')}," if claim else ""
            yield f"The data of PersistentVolume {name_of(volume)}{user} is on this node alone."
    for pod in pods:
        if labels_of(pod).get("app") == OSD:
            yield f"{full_name(pod)} is a Ceph OSD. Take it out of Ceph first, or Ceph stays degraded."
        elif ROUTER_LABEL in labels_of(pod):
            yield f"{full_name(pod)} is a router. Take the node out of the ingress load balancer."
