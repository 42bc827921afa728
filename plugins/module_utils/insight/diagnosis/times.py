"""The times in objects. A sparse object may lack any of them."""

from __future__ import annotations

import calendar
import re

from ...kube.kinds import Object
from ...kube.objects import dig

MINUTE = 60
# RFC 3339, and Go's own form.
TIME = re.compile(r"(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d):(\d\d)(?:\.\d+)? ?(?:([+-])(\d\d):?(\d\d))?")


def seconds_of(text: object) -> float | None:
    """Since 1970. None for what is no time, such as Go's zero value."""
    if not (match := TIME.match(str(text))) or match[1] <= "1970":
        return None
    offset = int(f"{match[7]}1") * (int(match[8]) * 60 + int(match[9])) * MINUTE if match[7] else 0
    try:
        return calendar.timegm(tuple(map(int, match.groups()[:6]))) - offset
    except ValueError:
        return None


def condition_of(item: Object, kind: str) -> Object:
    return next((own for own in dig(item, "status", "conditions", default=()) if own.get("type") == kind), {})


def ready_changed(item: Object) -> str | None:
    return condition_of(item, "Ready").get("lastTransitionTime")


def created(item: Object) -> str:
    return str(item["metadata"].get("creationTimestamp") or "")
