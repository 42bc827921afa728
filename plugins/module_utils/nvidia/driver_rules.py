"""Which NVIDIA driver fits which card. The floors are from the GPU Operator's release notes and platform support."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import GpuFleetError
from ..hardware.models import Model
from ..kube.kinds import Object
from ..kube.version import numbers_of

MODULE_TYPES = ("auto", "open", "proprietary")
BEFORE_TURING, LAST_BRANCH_BEFORE_TURING = ("pascal", "volta"), 580
FIRST_DRIVER: dict[str, tuple[int, ...]] = {"hopper": (520,), "blackwell": (570,)}
FIRST_DRIVER_OF_SYSTEM = {"gh200": (550, 54, 15), "b200_sxm": (570, 133, 20), "rtx_pro_6000": (575, 57, 8)}
FIRST_WITH_AUTO = (570, 86, 15)
# The first operator release whose default driver is of a branch after 580.
FIRST_OPERATOR_AFTER_580 = (26, 7)
DRIVER_OPTIONS: dict[str, Any] = {
    key: {"type": "str"} for key in ("version", "repository", "image", "kernel_module_type")
}


@dataclass(frozen=True)
class DriverWish:
    """What the user has set. Empty is unset."""

    version: str = ""
    repository: str = ""
    image: str = ""
    kernel_module_type: str = ""

    @classmethod
    def read(cls, typed: Mapping[str, Any] | None) -> DriverWish:
        text = {key: str((typed or {}).get(key) or "").strip() for key in DRIVER_OPTIONS}
        wish = cls(**{**text, "kernel_module_type": text["kernel_module_type"].lower()})
        if wish.version and not re.fullmatch(r"\d{3,4}(\.\d+\.\d+)?|sha256:[0-9a-f]{64}", wish.version):
            raise GpuFleetError(f"The driver's version must be like '580.126.20' or a digest, not {wish.version!r}.")
        if wish.kernel_module_type not in ("", *MODULE_TYPES):
            raise GpuFleetError(f"The kernel module type is one of {MODULE_TYPES}, not {wish.kernel_module_type!r}.")
        if wish.kernel_module_type == "auto" and _is_below(version_numbers(wish.version), FIRST_WITH_AUTO):
            raise GpuFleetError(f"The kernel module type auto needs driver 570.86.15 or later, not {wish.version}.")
        return wish

    def settings(self, live: Object) -> Object:
        """Under OLM the repository and the image have no defaults, so a version never goes without them."""
        settings = {"version": self.version, "repository": self.repository, "image": self.image}
        if self.version:
            settings["repository"] = self.repository or live.get("repository") or "nvcr.io/nvidia"
            settings["image"] = self.image or live.get("image") or "driver"
        return {key: value for key, value in {**settings, "kernelModuleType": self.kernel_module_type}.items() if value}


def version_numbers(version: str) -> tuple[int, ...]:
    """Empty for a digest."""
    return () if version.startswith("sha256:") else numbers_of(version)


def _is_below(version: tuple[int, ...], floor: tuple[int, ...]) -> bool:
    """A branch alone, as precompiled drivers are named, stands for its newest release."""
    return bool(version) and version < floor[: len(version)]


def incomplete_image(driver: Object) -> bool:
    given = [bool(driver.get(key)) for key in ("repository", "image", "version")]
    return any(given) and not all(given) and "/" not in driver.get("image", "")


def selected_driver(specs: Iterable[Object], labels: Mapping[str, str]) -> Object | None:
    """Of the NVIDIADriver specs that select a node with these labels, the narrowest."""
    selecting = (spec for spec in specs if (spec.get("nodeSelector") or {}).items() <= labels.items())
    return max(selecting, key=lambda spec: len(spec.get("nodeSelector") or ()), default=None)


def misfits(card: Model, driver: Object, operator_version: str) -> Iterator[str]:
    """`driver` is the ClusterPolicy's section, or an NVIDIADriver's spec."""
    pinned = str(driver.get("version") or "")
    version, module_type = version_numbers(pinned), driver.get("kernelModuleType")
    if card.family in BEFORE_TURING:
        default_is_too_new = not pinned and numbers_of(operator_version) >= FIRST_OPERATOR_AFTER_580
        if default_is_too_new or version[:1] > (LAST_BRANCH_BEFORE_TURING,):
            named = f"driver {pinned}" if pinned else f"the default driver of GPU Operator {operator_version}"
            yield f"{named} ignores the {card.name}, whose last branch is {LAST_BRANCH_BEFORE_TURING}: pin one of that"
        if module_type == "open":
            yield f"the open kernel modules need Turing or later, and the {card.name} is {card.family}"
    floor = FIRST_DRIVER_OF_SYSTEM.get(card.system or "") or FIRST_DRIVER.get(card.family or "", ())
    if _is_below(version, floor):
        yield f"the {card.name} needs driver {'.'.join(map(str, floor))} or later, not {pinned}"
    if module_type == "proprietary" and (card.form == "grace" or card.family == "blackwell"):
        yield f"the {card.name} needs the open kernel modules"
