"""The diagnosis for a wait: which nodes are held up by a cause that cannot heal?"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any, Callable

from ...kube.client import ApiError, Cluster
from ...kube.node_wait import Outcome
from .chain import pod_findings
from .diagnose import as_data, detected, in_words
from .ranking import concerns
from .snapshot import Snapshot
from .workload_rules import pod_not_created

# Seconds. A short wait ends before the first look, and a cause counts once a second look has seen it too.
FIRST_LOOK, SECOND_LOOK, LATER_LOOKS = 5, 10, 30


def final_causes(cluster: Cluster, names: Sequence[str], is_for_labels: bool = False) -> dict[str, dict[str, Any]]:
    """By node. It reads a few lists for all nodes, and no log but those of containers that have crashed."""
    snapshot = Snapshot(cluster, names)
    found = [*pod_findings(snapshot, is_quick=True), *detected(snapshot, pod_not_created)]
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


class WaitJudge:
    """A wait calls it as often as it likes, with the nodes that are still open. It looks only now and then."""

    def __init__(self, cluster: Cluster, is_for_labels: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self._cluster, self._is_for_labels, self._clock = cluster, is_for_labels, clock
        self._next_look = clock() + FIRST_LOOK
        self._seen: dict[str, tuple[str, str]] = {}

    def _causes(self, names: Sequence[str]) -> dict[str, dict[str, Any]]:
        try:
            return final_causes(self._cluster, names, self._is_for_labels) if names else {}
        except ApiError:
            # The wait itself reports an API that stays away.
            return {}

    def explain(self, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
        """Adds its cause to each failure that the wait has seen by itself."""
        causes = self._causes([name for name, own in outcomes.items() if not own.ok and "cause" not in own.details])
        explained = {}
        for name, cause in causes.items():
            reason = outcomes[name].reason.rstrip(".")
            said = cause["remedy"] if cause["evidence"].rpartition(" (")[0] in reason else in_words(cause)
            explained[name] = Outcome(False, f"{reason}. The cause is {cause['id']}. {said}", {"cause": cause})
        return {**outcomes, **explained}

    def __call__(self, names: Sequence[str]) -> dict[str, Outcome]:
        if not names or self._clock() < self._next_look:
            return {}
        causes = self._causes(names)
        earlier, self._seen = self._seen, {name: (own["id"], own["object"]) for name, own in causes.items()}
        self._next_look = self._clock() + (SECOND_LOOK if causes else LATER_LOOKS)
        return {
            name: Outcome(False, f"Waiting cannot help: the cause is {own['id']}. {in_words(own)}", {"cause": own})
            for name, own in causes.items()
            if earlier.get(name) == self._seen[name]
        }
