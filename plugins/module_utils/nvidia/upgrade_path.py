"""Whether the GPU Operator may go from one version to another, and on which channel."""

from __future__ import annotations

from ..errors import GpuFleetError
from ..kube.kinds import Object
from ..kube.version import numbers_of
from ..olm.catalog import releases_in

# A catalog may have dropped some of them, and must not make a skip look like a step.
KNOWN_RELEASES = [
    *((1, minor) for minor in (9, 10, 11)),
    *((22, 9), (23, 3), (23, 6), (23, 9), (24, 3), (24, 6), (24, 9), (25, 3), (25, 10), (26, 3), (26, 7)),
]


def channel_for(installed: str, target: str, channel: str, package_status: Object) -> str:
    """The present channel if it has the target, else the narrowest that does."""
    old, new = numbers_of(installed), numbers_of(target)
    if new < old:
        raise GpuFleetError(f"GPU Operator {installed} is installed, and OLM cannot go back to {target}.")
    offered = {entry["name"]: releases_in(entry) for entry in package_status["channels"]}
    versions = sorted({version for found in offered.values() for version in found if version}, key=numbers_of)
    releases = sorted({*KNOWN_RELEASES, *(numbers_of(version)[:2] for version in versions)})
    if skipped := [release for release in releases if old[:2] < release < new[:2]]:
        raise GpuFleetError(
            f"From {installed} to {target} skips a release, which NVIDIA does not support. "
            f"Upgrade to {'.'.join(map(str, skipped[0]))} first."
        )
    holding = sorted((name for name in offered if target in offered[name]), key=lambda name: len(offered[name]))
    if not holding:
        raise GpuFleetError(f"The catalog has no GPU Operator {target}. It has {', '.join(versions)}.")
    return channel if channel in holding else holding[0]
