"""What the vendors support on which OpenShift release. Anything newer than these tables is unknown."""

from __future__ import annotations

from typing import NamedTuple

from ...cluster.operators import AMD_OPERATOR, GPU_OPERATOR
from ...kube.version import numbers_of

Minor = tuple[int, ...]


class Supported(NamedTuple):
    """The OpenShift minors of an operator, from the version `since` until that of the next row."""

    since: str
    oldest: Minor
    newest: Minor

    def __contains__(self, minor: object) -> bool:
        return isinstance(minor, tuple) and self.oldest <= minor <= self.newest

    def __str__(self) -> str:
        return f"OpenShift {dotted(self.oldest)} to {dotted(self.newest)}"


def _rows(*rows: tuple[str, int, int]) -> tuple[Supported, ...]:
    return tuple(Supported(since, (4, oldest), (4, newest)) for since, oldest, newest in rows)


# From com.redhat.openshift.versions of the certified bundles, which no cluster shows. AMD's before 1.4.1, and 1.5.1,
# are from its release notes.
OPERATOR_RANGES = {
    GPU_OPERATOR: _rows(
        *(("1.9.0", 8, 9), ("1.10.0", 9, 10), ("1.11.1", 9, 11), ("22.9.2", 9, 12)),
        *(("23.3.2", 9, 13), ("23.6.0", 9, 13), ("23.9.2", 9, 15), ("24.3.0", 9, 15)),
        *(("24.6.0", 12, 16), ("24.9.0", 12, 17), ("25.3.0", 12, 18), ("25.3.3", 14, 19), ("25.10.0", 14, 20)),
        *(("26.3.0", 14, 21), ("26.3.3", 14, 22), ("26.7.0", 18, 22)),
    ),
    AMD_OPERATOR: _rows(
        *(("1.1.0", 16, 17), ("1.2.1", 16, 18), ("1.3.1", 16, 19), ("1.4.1", 16, 20)),
        *(("1.5.0", 16, 21), ("1.5.1", 16, 22)),
    ),
}
OPERATOR_NAMES = {GPU_OPERATOR: "GPU Operator", AMD_OPERATOR: "AMD GPU Operator"}
NEWEST_MINOR: Minor = (4, 22)
# By the first OpenShift minor that has it. Each RHEL release has a kernel series of its own.
RHEL: dict[Minor, str] = {(4, 22): "9.8", (4, 19): "9.6", (4, 16): "9.4", (4, 13): "9.2", (4, 0): "8"}
# The oldest driver of each branch in NVIDIA's component matrix when that RHEL release was added to it.
NVIDIA_DRIVERS = {
    "9.4": ("470.256.02", "535.183.01", "550.54.15"),
    "9.6": ("535.247.01", "550.163.01", "570.148.08", "575.57.08"),
    "9.8": ("535.288.01", "570.211.01", "580.126.20", "590.48.01", "595.58.03"),
}
MAINTAINED_BRANCHES = (535, 580, 595, 610)
# The first ROCm release for RHEL 9.6; for 9.8, the driver in the example of the first operator that supports it.
AMD_DRIVERS = {"9.6": "6.4.1", "9.8": "30.20.1"}
# What AMD's operator builds on OpenShift for a DeviceConfig that names no version.
AMD_DEFAULT_DRIVER = "6.2.2"
NEWEST_AMD_DRIVER = (31, 40)
KUBERNETES_MINOR_OFFSET = 13


def dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))


def supported_by(package: str, version: str) -> Supported | None:
    """None for a release that the table lacks. A later patch of a known release counts as the last known one."""
    rows, numbers = OPERATOR_RANGES[package], numbers_of(version)
    if numbers[:2] > numbers_of(rows[-1].since)[:2]:
        return None
    return next((row for row in reversed(rows) if numbers_of(row.since) <= numbers), None)


def rhel_of(minor: Minor) -> str:
    return next((rhel for first, rhel in RHEL.items() if minor >= first), "")


def tag_suffix(minor: Minor, operator_version: str) -> str:
    """What the GPU Operator appends to a driver's version to get its image's tag."""
    if minor < (4, 19):
        return f"rhcos{dotted(minor)}"
    return f"rhel{rhel_of(minor).partition('.')[0] if numbers_of(operator_version) >= (26, 7) else rhel_of(minor)}"
