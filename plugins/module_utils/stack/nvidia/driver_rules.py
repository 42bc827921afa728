"""Which NVIDIA driver fits which card. The floors are from the GPU Operator's release notes and platform support."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...gpu.models import Model
from ...kube.kinds import Object
from ...kube.version import numbers_of

MODULE_TYPES = ("auto", "open", "proprietary")
NVIDIA_REPOSITORY = "nvcr.io/nvidia"
# The families before Turing, as GPU Feature Discovery names them, and the last branch that knows each.
LAST_BRANCH = {"tesla": 340, "fermi": 390, "kepler": 470, "maxwell": 580, "pascal": 580, "volta": 580}
FIRST_DRIVER: dict[str, tuple[int, ...]] = {"hopper": (520,), "blackwell": (570,)}
FIRST_DRIVER_OF_SYSTEM = {"gh200": (550, 54, 15), "b200_sxm": (570, 133, 20), "rtx_pro_6000": (575, 57, 8)}
FIRST_WITH_AUTO = (570, 86, 15)
# The first operator release that has kernelModuleType, and picks the modules by the card.
FIRST_OPERATOR_WITH_MODULE_TYPE = (25, 3)
# The first operator release whose default driver is of each branch.
DEFAULT_BRANCHES = {(26, 7): 595, (25, 3, 3): 580, (25, 3): 570, (23, 9, 2): 550, (23, 6): 535, (22, 9): 525, (1,): 470}
DRIVER_OPTIONS: dict[str, Any] = {
    key: {"type": "str"} for key in ("version", "repository", "image", "kernel_module_type", "max_branch")
}


@dataclass(frozen=True)
class DriverOptions:
    """What the user has set. Empty is unset."""

    version: str = ""
    repository: str = ""
    image: str = ""
    kernel_module_type: str = ""
    max_branch: int = 0

    @classmethod
    def read(cls, typed: Mapping[str, Any] | None) -> DriverOptions:
        text = {key: str((typed or {}).get(key) or "").strip() for key in DRIVER_OPTIONS}
        branch = text.pop("max_branch").upper().removeprefix("R")
        if not re.fullmatch(r"([0-9]{3,4})?", branch):
            raise GpuFleetError(f"The driver's max_branch must be like 580, not {branch!r}.")
        text["kernel_module_type"] = text["kernel_module_type"].lower()
        options = cls(**text, max_branch=int(branch or 0))
        if options.version and not re.fullmatch(r"\d{3,4}(\.\d+\.\d+)?|sha256:[0-9a-f]{64}", options.version):
            raise GpuFleetError(f"The driver's version must be like '580.126.20' or a digest, not {options.version!r}.")
        if options.kernel_module_type not in ("", *MODULE_TYPES):
            raise GpuFleetError(f"The kernel module type is one of {MODULE_TYPES}, not {options.kernel_module_type!r}.")
        if options.kernel_module_type == "auto" and _is_below(version_numbers(options.version), FIRST_WITH_AUTO):
            raise GpuFleetError(f"The kernel module type auto needs driver 570.86.15 or later, not {options.version}.")
        return options

    def settings(self, live: Object, operator_version: str = "") -> Object:
        """Under OLM the repository and the image have no defaults, so a version never goes without them."""
        settings = {"version": self.version, "repository": self.repository, "image": self.image}
        if self.version:
            settings["repository"] = self.repository or live.get("repository") or NVIDIA_REPOSITORY
            settings["image"] = self.image or live.get("image") or "driver"
        modules: Object = {"kernelModuleType": self.kernel_module_type}
        if _lacks_module_type(operator_version):
            modules = {"useOpenKernelModules": {"open": True, "proprietary": False}.get(self.kernel_module_type, "")}
        return {key: value for key, value in {**settings, **modules}.items() if value != ""}


def _lacks_module_type(operator_version: str) -> bool:
    return () < numbers_of(operator_version) < FIRST_OPERATOR_WITH_MODULE_TYPE


def default_branch(operator_version: str) -> int:
    """0 is unknown."""
    return next((branch for first, branch in DEFAULT_BRANCHES.items() if numbers_of(operator_version) >= first), 0)


def version_numbers(version: str) -> tuple[int, ...]:
    """Empty for a digest."""
    return () if version.startswith("sha256:") else numbers_of(version)


def _is_below(version: tuple[int, ...], floor: tuple[int, ...]) -> bool:
    """A bare branch, as in the name of a precompiled driver, counts as that branch's newest release."""
    return bool(version) and version < floor[: len(version)]


def incomplete_image(driver: Object) -> bool:
    given = [bool(driver.get(key)) for key in ("repository", "image", "version")]
    return any(given) and not all(given) and "/" not in driver.get("image", "")


def incompatibilities(card: Model, driver: Object, operator_version: str) -> Iterator[str]:
    """`driver` is the ClusterPolicy's section, or an NVIDIADriver's spec."""
    pinned, module_type = str(driver.get("version") or ""), driver.get("kernelModuleType")
    version = version_numbers(pinned or str(default_branch(operator_version) or ""))
    named = f"driver {pinned}" if pinned else f"the default driver of GPU Operator {operator_version}"
    if _lacks_module_type(operator_version):
        module_type = "open" if driver.get("useOpenKernelModules") else "proprietary"
    if last := LAST_BRANCH.get(card.family or ""):
        if version[:1] > (last,):
            yield f"{named} ignores the {card.name}, whose last branch is {last}: pin one of that"
        if module_type == "open":
            yield f"the open kernel modules need Turing or later, and the {card.name} is {card.family}"
    floor = FIRST_DRIVER_OF_SYSTEM.get(card.system or "") or FIRST_DRIVER.get(card.family or "", ())
    if _is_below(version, floor):
        yield f"the {card.name} needs driver {'.'.join(map(str, floor))} or later, not {pinned or named}"
    if module_type == "proprietary" and (card.form == "grace" or card.family == "blackwell"):
        yield f"the {card.name} needs the open kernel modules: set the kernel module type open"
