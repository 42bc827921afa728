"""What stops a removal before its first write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...cluster.operators import KMM, succeeded
from ...kube.kinds import DAEMON_SET, Object
from ...kube.objects import full_name, is_ready, name_of
from ...kube.own_namespace import OWN_NAMESPACE
from ...wording import listing
from ..olm.extension import EXTENSION
from .snapshot import Snapshot
from .users import gpu_pods, is_agent
from .verdicts import Verdict

PODS_SHOWN = 20


def _running_gpu_pods(snapshot: Snapshot) -> Iterator[str]:
    pods = [pod for pod in gpu_pods(snapshot) if pod["spec"].get("nodeName")]
    if pods:
        places = [f"{full_name(pod)} on {pod['spec']['nodeName']}" for pod in pods]
        yield (
            f"GPU pods are running: {listing(places, PODS_SHOWN)}. Let them finish or scale them down, and run this "
            f"again. See `oc describe pod {name_of(pods[0])} -n {pods[0]['metadata']['namespace']}`."
        )


def _runs(snapshot: Snapshot, verdict: Verdict) -> bool:
    by_extension = any(each.kind == EXTENSION for each in verdict.adopted_operator)
    return by_extension or any(map(succeeded, snapshot.csvs_of(verdict.component)))


def _stuck_finalizers(snapshot: Snapshot, verdicts: Sequence[Verdict]) -> Iterator[str]:
    by_package = {verdict.component.package: verdict for verdict in verdicts}
    for verdict in (verdict for verdict in verdicts if verdict.leaves):
        helpers = [verdict, *([by_package[KMM]] if KMM in verdict.component.needs else [])]
        down = [each.component.title for each in helpers if not _runs(snapshot, each)]
        for config in verdict.configs if down else ():
            if finalizers := config.item["metadata"].get("finalizers"):
                yield (
                    f"{config} has the finalizer {', '.join(finalizers)}, and {down[0]} is not running to clear it. "
                    "See `oc get csv -A`. A run with stack_state: present installs an operator that is missing."
                )


def _pods_to_end(snapshot: Snapshot, verdicts: Sequence[Verdict]) -> Iterator[Object]:
    yield from filter(is_agent, snapshot.pods)
    for verdict in (verdict for verdict in verdicts if verdict.leaves and verdict.component.config_kinds):
        pods = [pod for pod in snapshot.pods if pod["metadata"]["namespace"] == verdict.namespace]
        yield from verdict.component.operands(snapshot.lists.get(DAEMON_SET, ()), pods)


def _unready_nodes(snapshot: Snapshot, verdicts: Sequence[Verdict]) -> Iterator[str]:
    hosts = {pod["spec"].get("nodeName") for pod in _pods_to_end(snapshot, verdicts)}
    if down := [name for name, node in snapshot.stack.nodes.items() if name in hosts and not is_ready(node)]:
        yield (
            f"The stack's pods cannot end on a node that is not Ready: {listing(down)}. Bring it back or delete its "
            f"Node, and run this again. See `oc describe node {down[0]}`."
        )


def refusals(snapshot: Snapshot, verdicts: Sequence[Verdict]) -> Iterator[str]:
    yield from _running_gpu_pods(snapshot)
    yield from _stuck_finalizers(snapshot, verdicts)
    yield from _unready_nodes(snapshot, verdicts)
    if snapshot.home_requester and any(verdict.leaves for verdict in verdicts):
        yield (
            f"The namespace {OWN_NAMESPACE}, which would hold the removal's record, is a project of the user "
            f"{snapshot.home_requester}. See `oc describe project {OWN_NAMESPACE}`."
        )
