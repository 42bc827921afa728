"""The options of an operator's install."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError

MARKETPLACE = "openshift-marketplace"


@dataclass(frozen=True)
class InstallOptions:
    package: str
    namespace: str | None
    wait_timeout: float
    source: str | None = None
    source_namespace: str = MARKETPLACE
    channel: str | None = None
    version: str | None = None
    approval: str = "Manual"
    allow_upgrade: bool = True
    stay_on_version: bool = False
    repair_crds: bool = False
    backup_dir: str | None = None


def operator_version(typed: str | None) -> str | None:
    version = (typed or "").strip().lstrip("vV")
    if version and not re.fullmatch(r"\d+\.\d+\.\d+([-+][\w.+-]+)?", version):
        raise GpuFleetError(f"The operator's version must be a whole one such as '26.3.3', not {typed!r}.")
    return version or None


def read_install_options(params: Mapping[str, Any]) -> InstallOptions:
    """An empty option, as a survey leaves it, is unset."""

    def text(name: str) -> str:
        return str(params[name] or "").strip()

    version = operator_version(text("version"))
    approval = text("approval").capitalize()
    if approval not in ("", "Automatic", "Manual"):
        raise GpuFleetError(f"approval must be Automatic or Manual, not {text('approval')!r}.")
    namespace = text("namespace")
    if namespace and not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace):
        raise GpuFleetError(f"{namespace!r} cannot name a namespace: use lower-case letters, digits and hyphens.")
    return InstallOptions(
        package=text("package"),
        namespace=namespace or None,
        source=text("source") or None,
        source_namespace=text("source_namespace") or MARKETPLACE,
        channel=text("channel") or None,
        version=version,
        # An automatic approval would move on from a pinned version at once.
        approval="Manual" if version else approval or "Automatic",
        allow_upgrade=params["allow_upgrade"],
        stay_on_version=bool(version),
        repair_crds=params["repair_crds"],
        backup_dir=text("backup_dir") or None,
        wait_timeout=params["wait_timeout"],
    )
