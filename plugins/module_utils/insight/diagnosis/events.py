"""Reading Events, which outlive both their cause and their object."""

from __future__ import annotations

import re

from ...kube.kinds import Object
from ...kube.objects import dig
from .times import MINUTE, seconds_of

# A controller that keeps failing tries again after 17 minutes at most.
CURRENT_FOR = 30 * MINUTE
# What the kubelet and the controllers meet while the objects of an install appear one after another.
_RACE = re.compile(r"failed to sync \w+ cache|not registered|network is not ready|serviceaccount \S+ not found")


def last_seen(event: Object) -> float | None:
    return seconds_of(dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime"))


def count_of(event: Object) -> int:
    return int(dig(event, "series", "count") or event.get("count") or 1)


def is_current(event: Object, now: float) -> bool:
    seen = last_seen(event) or seconds_of(event["metadata"].get("creationTimestamp")) or now
    return event.get("type", "Warning") == "Warning" and now - seen < CURRENT_FOR


def may_pass(event: Object, now: float) -> bool:
    """Whether it is too new, or has come too seldom, to be more than a first try."""
    first = seconds_of(event.get("firstTimestamp") or event.get("eventTime"))
    if first and now - first < MINUTE:
        return count_of(event) < 20
    return count_of(event) < 10 and bool(_RACE.search(event.get("message", "")))


def words_of(event: Object) -> str:
    return " ".join(f"{event.get('reason', 'Event')}: {event.get('message', '')}".split())
