"""Which kernel arguments passthrough needs, and which of them a command line lacks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ...errors import GpuFleetError

_IOMMU_KEYS = ("iommu", "intel_iommu", "amd_iommu")
_BY_ID = ("vfio_pci.ids", "pci_stub.ids")
# Nothing that a shell or GRUB would interpret: the arguments go through both.
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_.,:=/+@-]*")
MAX_LENGTH = 1024


def key_of(argument: str) -> str:
    """The kernel treats - and _ in a name as equal."""
    return argument.partition("=")[0].replace("-", "_")


def _settings(arguments: Iterable[str]) -> set[tuple[str, str]]:
    """`intel_iommu=on,sm_on` is two settings."""
    return {
        (key_of(argument), value)
        for argument in arguments
        for value in argument.partition("=")[2].split("," if key_of(argument) in _IOMMU_KEYS else " ")
    }


def lacking(wanted: Iterable[str], present: Sequence[str]) -> list[str]:
    return [argument for argument in wanted if not _settings([argument]) <= _settings(present)]


def by_id(arguments: Iterable[str]) -> list[str]:
    return [argument for argument in arguments if key_of(argument) in _BY_ID]


def turning_iommu_off(arguments: Iterable[str]) -> list[str]:
    return [a for a in arguments if key_of(a) in _IOMMU_KEYS and (key_of(a), "off") in _settings([a])]


def read_extra(typed: Iterable[str]) -> list[str]:
    arguments = [argument for entry in typed for argument in entry.split()]
    if len(" ".join(arguments)) > MAX_LENGTH:
        raise GpuFleetError(f"kernel_arguments has more than {MAX_LENGTH} characters.")
    for argument in arguments:
        if not _PLAIN.fullmatch(argument):
            raise GpuFleetError(f"kernel_arguments: {argument!r} may hold only letters, digits and _.,:=/+@-.")
        if by_id([argument]):
            raise GpuFleetError(f"kernel_arguments: {argument} would take every card of that model. Name it in gpus.")
        if turning_iommu_off([argument]):
            raise GpuFleetError(f"kernel_arguments: {argument} would turn off the IOMMU, which passthrough needs.")
    return arguments


def wanted_arguments(architecture: str, intel: bool, extra: Sequence[str], configured: Sequence[str]) -> list[str]:
    """AMD's and Arm's IOMMUs are on by default. `iommu=pt` skips address translation for the host's own devices."""
    arguments = ["intel_iommu=on"] if intel else []
    decided = any(k == "iommu.passthrough" or (k, v) == ("iommu", "nopt") for k, v in _settings([*extra, *configured]))
    if architecture == "x86_64" and not decided:
        arguments.append("iommu=pt")
    return list(dict.fromkeys([*arguments, *extra]))
