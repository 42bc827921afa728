"""Ends a node's wait when the diagnosis sees a cause that cannot heal."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any, Callable

from ...kube.client import ApiError, Cluster
from ...kube.node_wait import Outcome
from .wording import in_words

# Seconds. A short wait ends before the first look, and a cause counts once a second look has seen it too.
FIRST_LOOK, SECOND_LOOK, LATER_LOOKS = 5, 10, 30


class WaitJudge:
    """A wait calls it as often as it likes, with the nodes that are still open. It looks only now and then."""

    def __init__(self, cluster: Cluster, is_for_labels: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self._cluster, self._is_for_labels, self._clock = cluster, is_for_labels, clock
        self._next_look = clock() + FIRST_LOOK
        self._seen: dict[str, tuple[str, str]] = {}

    def _causes(self, names: Sequence[str]) -> dict[str, dict[str, Any]]:
        if not names:
            return {}
        # Most waits end before the first look, and need not load the rules.
        from .final_causes import final_causes

        try:
            return final_causes(self._cluster, names, self._is_for_labels)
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
