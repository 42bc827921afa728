"""Whether the GPU Operator may go from one version to another, and on which channel."""

from __future__ import annotations

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.version import numbers_of
from ..olm.upgrade import channel_with, offered_versions

# Listed here because a catalog may have dropped some, and skipping a release would then go unnoticed.
KNOWN_RELEASES = [
    *((1, minor) for minor in (9, 10, 11)),
    *((22, 9), (23, 3), (23, 6), (23, 9), (24, 3), (24, 6), (24, 9), (25, 3), (25, 10), (26, 3), (26, 7)),
]


def channel_for(installed: str, target: str, channel: str, package_status: Object) -> str:
    old, new = numbers_of(installed), numbers_of(target)
    releases = sorted({*KNOWN_RELEASES, *(numbers_of(version)[:2] for version in offered_versions(package_status))})
    if skipped := [release for release in releases if old[:2] < release < new[:2]]:
        raise GpuFleetError(
            f"From {installed} to {target} skips a release, which NVIDIA does not support. "
            f"Upgrade to {'.'.join(map(str, skipped[0]))} first."
        )
    return channel_with("GPU Operator", installed, target, channel, package_status)
