"""The version that is asked for, and each OpenShift minor on the way there."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import dig
from ...kube.version import numbers_of
from ...stack.recipes.versions import Version
from .support import NEWEST_MINOR, Minor, dotted

_TYPED = re.compile(
    r"(?:openshift|ocp)?[ -]*v?([0-9]{1,2}\.[0-9]{1,3})(?:\.[xz*]|(\.[0-9]{1,4}(?:-[0-9a-z]+(?:[.-][0-9a-z]+)*)?))?"
)


@dataclass(frozen=True)
class Hop:
    """One upgrade of the cluster. `version` lacks its patch where the cluster offers none of that minor yet."""

    start: Minor
    version: str
    is_first: bool

    @property
    def minor(self) -> Minor:
        return minor_of(self.version)

    @property
    def is_patch(self) -> bool:
        return self.minor == self.start

    @property
    def is_known(self) -> bool:
        return self.minor <= NEWEST_MINOR


def minor_of(version: str) -> Minor:
    return numbers_of(version)[:2]


def has_patch(version: str) -> bool:
    return len(numbers_of(version)) > 2


def wanted_version(typed: object) -> str:
    """As `4.22` or `4.22.3`. Empty for the newest on offer."""
    if isinstance(typed, float) and typed in (4.1, 4.2, 4.3):
        # YAML reads 4.20 as the number 4.2, and no cluster is upgraded to 4.2 any more.
        return f"{typed}0"
    text = "" if typed is None else str(typed).strip().lower()
    if text in ("", "latest", "newest"):
        return ""
    if not (match := _TYPED.fullmatch(text)):
        raise GpuFleetError(
            f"{str(typed)[:100]!r} is not an OpenShift version such as 4.22 or 4.22.3. See `oc adm upgrade`."
        )
    return match[1] + (match[2] or "")


def recommended_updates(cluster_version: Object, running: str) -> list[str]:
    """Oldest first."""
    versions = (update.get("version") for update in dig(cluster_version, "status", "availableUpdates", default=()))
    later = (version for version in versions if version and Version.parse(version) > Version.parse(running))
    return sorted(later, key=Version.parse)


def conditional_updates(cluster_version: Object) -> dict[str, Object]:
    """By version, the condition `Recommended` of each update that a known risk may concern."""
    conditions: dict[str, Object] = {
        dig(update, "release", "version", default=""): next(
            (own for own in update.get("conditions") or () if own.get("type") == "Recommended"), {}
        )
        for update in dig(cluster_version, "status", "conditionalUpdates", default=())
    }
    return {version: own for version, own in conditions.items() if version and own.get("status") != "True"}


def newest_of(minor: Minor, cluster_version: Object, running: str) -> str:
    """A version with a known risk only where the minor has no other. Without any, the minor alone."""
    risky = sorted(conditional_updates(cluster_version), key=Version.parse)
    versions = [*risky, *recommended_updates(cluster_version, running)]
    return next((version for version in reversed(versions) if minor_of(version) == minor), dotted(minor))


def target_of(wanted: str, cluster_version: Object, running: str) -> str:
    """Empty if none is wanted and none is on offer."""
    if not wanted:
        return next(reversed(recommended_updates(cluster_version, running)), "")
    target = wanted if has_patch(wanted) else newest_of(minor_of(wanted), cluster_version, running)
    return running if target == dotted(minor_of(running)) else target


def hops_to(target: str, cluster_version: Object, running: str) -> list[Hop]:
    """OpenShift skips no minor. Which ones follow the newest that we know is open, so they are one hop."""
    start, end = minor_of(running), minor_of(target)
    between = [(4, number) for number in range(NEWEST_MINOR[1] + 1) if start < (4, number) < end]
    versions = [*(newest_of(minor, cluster_version, running) for minor in between), target]
    return [Hop(own, version, own == start) for own, version in zip([start, *between], versions)]
