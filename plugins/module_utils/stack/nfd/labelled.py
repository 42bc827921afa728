"""Has Node Feature Discovery shown a node's card to its vendor's operator?"""

from __future__ import annotations

import time
from collections.abc import Mapping

from ...gpu.models import VENDOR_IDS
from ...gpu.node_labels import NFD, OPERATOR_LABELS, labelled_vendors, nfd_features
from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ...kube.objects import name_of
from ...kube.waiter import Watch

# Seconds. NFD writes what a node's worker found all at once; labels from rules follow within moments.
SETTLES_WITHIN = 10
NAMES = {"nvidia": "NVIDIA", "amd": "AMD"}


def label_state(node: Object, vendor: str | None, has_settled: bool) -> NodeState:
    """`has_settled`: NFD has had the time to write all that it finds."""
    name, wanted = name_of(node), [vendor] if vendor else list(OPERATOR_LABELS)
    if found := [seen for seen in labelled_vendors(node) if seen in wanted]:
        return Outcome(True, f"its {NAMES[found[0]]} card is labelled", {"vendor": found[0]})
    features = nfd_features(node)
    if not features:
        return Waiting("NFD has not labelled it", f"See `oc get pods -A -o wide | grep nfd-worker | grep {name}`.")
    pci, card = [label for label in features if label.startswith("pci-")], " or ".join(NAMES[v] for v in wanted)
    known = ", ".join(label.removeprefix(NFD) for each in wanted for label in OPERATOR_LABELS[each])
    if unusable := [label for label in pci if any(VENDOR_IDS[each] in label for each in wanted)]:
        advice = f"The operator knows only {known}. Add the card's device id to gpu_catalogue, and run the nfd stage."
        return Waiting(f"NFD labels its card only as {', '.join(unusable)}", advice)
    if not has_settled:
        return Waiting(f"NFD has labelled it, but with no {card} card", "Check the VM's host devices.")
    return Outcome(
        False,
        f"NFD has labelled {name} and shows no {card} card (PCI labels: {', '.join(pci) or 'none'}). Either no card "
        f"is passed through as a host device (`oc debug node/{name} -- chroot /host lspci -nn`), or NFD's settings "
        f"keep it from writing one of {known}. If the card is another vendor's, set gpu_node_vendor.",
    )


def wait_until_labelled(cluster: Cluster, vendors: Mapping[str, str | None], timeout: float) -> dict[str, Outcome]:
    labelled_since: dict[str, float] = {}

    def state_of(node: Object) -> NodeState:
        name, now = name_of(node), time.monotonic()
        if nfd_features(node):
            labelled_since.setdefault(name, now)
        return label_state(node, vendors[name], now - labelled_since.get(name, now) >= SETTLES_WITHIN)

    return wait_for_nodes(cluster, "the PCI labels", list(vendors), [Watch(NODE)], judging_nodes(state_of), timeout)
