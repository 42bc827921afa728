"""The scheduler's rule for taints, on the raw JSON of a pod's tolerations."""

from __future__ import annotations

from collections.abc import Iterable

from ..kube.kinds import Object
from .drain.model import Taint, Toleration


def tolerates(tolerations: Iterable[Object] | None, taint: Object) -> bool:
    wanted = Taint(taint["key"], taint.get("value", ""), taint["effect"])
    return any(Toleration.read(toleration).covers(wanted) for toleration in tolerations or ())
