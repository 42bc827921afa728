"""Has Node Feature Discovery shown a node's card to the GPU Operator?"""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..kube.client import Cluster
from ..kube.kinds import NODE, Object
from ..kube.node_wait import NodeState, Outcome, Waiting, wait_for_nodes
from ..kube.objects import labels_of, name_of
from ..kube.waiter import Watch
from .node_gpus import NFD_PREFIX, PCI_LABELS, has_pci_label

# Seconds. NFD writes what a node's worker found all at once; labels from rules follow within moments.
SETTLES_WITHIN = 10


def label_state(name: str, node: Object | None, seconds_with_labels: float) -> NodeState:
    if node is None:
        return Outcome(False, f"There is no Node {name}: it has not joined. See `oc get nodes`.")
    if has_pci_label(node):
        return Outcome(True, "its NVIDIA card is labelled")
    features = [label.removeprefix(NFD_PREFIX) for label in labels_of(node) if label.startswith(NFD_PREFIX)]
    if not features:
        return Waiting("NFD has not labelled it", f"See `oc get pods -A -o wide | grep nfd-worker | grep {name}`.")
    pci = sorted(label for label in features if label.startswith("pci-"))
    known = ", ".join(label.removeprefix(NFD_PREFIX) for label in PCI_LABELS)
    if unusable := [label for label in pci if "10de" in label]:
        return Waiting(
            f"NFD labels its card as {', '.join(unusable)}",
            f"The GPU Operator knows only {known}. Add a NodeFeatureRule that sets one, or change deviceLabelFields.",
        )
    if seconds_with_labels < SETTLES_WITHIN:
        return Waiting("NFD has labelled it, but not with an NVIDIA card", "Check the VM's host devices.")
    return Outcome(
        False,
        f"NFD has labelled {name} and shows no NVIDIA card (PCI labels: {', '.join(pci) or 'none'}). Either no card "
        f"is passed through as a host device (`oc debug node/{name} -- chroot /host lspci -d 10de:`), or NFD's "
        f"deviceClassWhitelist or deviceLabelFields keep it from writing one of {known}.",
    )


def wait_until_labelled(cluster: Cluster, names: Sequence[str], timeout: float) -> dict[str, Outcome]:
    labelled_since: dict[str, float] = {}

    def judge(open_names: Sequence[str], nodes: list[Object]) -> dict[str, NodeState]:
        now, by_name = time.monotonic(), {name_of(node): node for node in nodes}
        for name, node in by_name.items():
            if any(label.startswith(NFD_PREFIX) for label in labels_of(node)):
                labelled_since.setdefault(name, now)
        return {name: label_state(name, by_name.get(name), now - labelled_since.get(name, now)) for name in open_names}

    return wait_for_nodes(cluster, "the PCI labels", names, [Watch(NODE)], judge, timeout)
