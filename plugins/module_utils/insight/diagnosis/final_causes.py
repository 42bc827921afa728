"""The part of the diagnosis that is cheap enough for a wait: the causes that cannot heal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...kube.client import Cluster
from .chain import chain_findings
from .diagnose import as_data, detected
from .operator_pods import operator_findings
from .ranking import concerns
from .snapshot import Snapshot
from .workload_rules import pod_not_created


def final_causes(cluster: Cluster, names: Sequence[str], is_for_labels: bool = False) -> dict[str, dict[str, Any]]:
    """By node. It reads a few lists for all nodes, and no log but those of containers that have crashed."""
    snapshot = Snapshot(cluster, names)
    found = [
        *operator_findings(snapshot, is_quick=True),
        *chain_findings(snapshot, is_quick=True),
        *detected(snapshot, pod_not_created),
    ]
    final = [finding for finding in found if finding.rule.is_final]
    if is_for_labels:
        # A later stage may still mend what is the vendor's.
        final = [own for own in final if own.rule.link in ("operators", "labels") and not own.symptom.vendor]
    return {
        name: as_data(snapshot, finding)
        for finding in reversed(final)
        for name in names
        if concerns(snapshot, finding.symptom, name) and snapshot.offers_no_gpu(name)
    }
