"""Has Node Feature Discovery shown a node's card to its vendor's operator?"""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping

from ...cluster.later_nodes.node_rules import passes
from ...gpu.models import VENDOR_IDS
from ...gpu.node_labels import NFD, OPERATOR_LABELS, labelled_vendors, nfd_features
from ...gpu.pci_scan import scanned_label
from ...kube.client import Cluster
from ...kube.custom_resources import oldest
from ...kube.kinds import NFD_INSTANCE, NFD_RULE, NODE, Object
from ...kube.node_wait import GiveUp, NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ...kube.objects import dig, labels_of, name_of
from ...kube.waiter import Watch
from .settings import sees_pci

# Seconds. NFD writes what a node's worker found all at once; labels from rules follow within moments.
SETTLES_WITHIN = 10
# Older releases apply a new rule only at a worker's next report, which comes every minute.
SCANS_WITHIN = 90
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


class ScanWait:
    """Whether the labels that give a node's model and count are still to come. One serves all the nodes of a wait."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._since: dict[str, float] = {}

    @functools.cached_property
    def _due_labels(self) -> list[str]:
        """None without the rules, as before OpenShift 4.10, or where NFD's settings suppress what they give."""
        instance = oldest(self._cluster.items(NFD_INSTANCE))
        if instance is None or not sees_pci(spec := instance.get("spec") or {}):
            return []
        items = self._cluster.items(NFD_RULE, instance["metadata"]["namespace"])
        rules = (rule for item in items for rule in dig(item, "spec", "rules", default=()))
        given = {label for rule in rules for label in rule.get("labels") or ()}
        scanned = given.intersection(map(scanned_label, OPERATOR_LABELS))
        return [label for label in scanned if passes(spec.get("labelWhiteList"), label)]

    def is_pending(self, node: Object, vendor: str | None = None) -> bool:
        """For a node that has labels from NFD. False once the scan has arrived, cannot arrive, or is overdue."""
        labels = map(scanned_label, [vendor] if vendor else OPERATOR_LABELS)
        if not any(label not in labels_of(node) and label in self._due_labels for label in labels):
            return False
        now = time.monotonic()
        return now - self._since.setdefault(name_of(node), now) < SCANS_WITHIN


def wait_until_labelled(
    cluster: Cluster, vendors: Mapping[str, str | None], timeout: float, give_up: GiveUp | None = None
) -> dict[str, Outcome]:
    labelled_since: dict[str, float] = {}
    scans = ScanWait(cluster)

    def state_of(node: Object) -> NodeState:
        name, now = name_of(node), time.monotonic()
        if nfd_features(node):
            labelled_since.setdefault(name, now)
            if timeout > SCANS_WITHIN and scans.is_pending(node, vendors[name]):
                return Waiting("NFD has not listed its cards yet")
        return label_state(node, vendors[name], now - labelled_since.get(name, now) >= SETTLES_WITHIN)

    return wait_for_nodes(
        cluster, "the PCI labels", list(vendors), [Watch(NODE)], judging_nodes(state_of), timeout, give_up
    )
