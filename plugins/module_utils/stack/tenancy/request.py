"""The guard's options as people type them, checked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...addresses import host_name
from ...consent import Consent
from ...errors import GpuFleetError
from ...gpu.dra import CLASS_VENDORS
from ...gpu.node_labels import is_gpu_resource
from ...kube.dra.claims import QUOTA_SUFFIX
from ..dra import DRA, read_allocation
from .usage import QUOTA_PREFIX

MODES = ("audit", "protect", "enforce")
ADMISSION_MODES = ("deny", "warn", "none")
MAX_NAMESPACES = 10_000
# In a Limits, stands for every GPU resource that is not named.
EVERY_RESOURCE = "*"
Limits = dict[str, int]


def read_mode(mode: str | None, state: str | None) -> str:
    """One of MODES, or `absent`."""
    mode, state = (mode or "").strip().lower() or "protect", (state or "").strip().lower() or "present"
    if mode not in MODES or state not in ("present", "absent"):
        raise GpuFleetError(
            "gpu_tenancy_mode is audit, protect or enforce, and gpu_tenancy_state is present or absent "
            f"(which takes the guard off), not {mode[:100]} and {state[:100]}."
        )
    return mode if state == "present" else state


def read_admission(typed: str | None) -> str:
    admission = (typed or "").strip().lower() or "deny"
    if admission not in ADMISSION_MODES:
        raise GpuFleetError(f"admission is one of {', '.join(ADMISSION_MODES)}, not {admission[:100]!r}.")
    return admission


def namespace_names(typed: Iterable[Any] | None) -> list[str]:
    names = [name for entry in typed or () for name in str(entry or "").lower().replace(",", " ").split()]
    if len(names) > MAX_NAMESPACES:
        raise GpuFleetError(f"{len(names)} namespaces are named, and the limit is {MAX_NAMESPACES}.")
    for name in names:
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
            raise GpuFleetError(f"{name[:100]!r} is not a namespace's name; patterns are not taken.")
    return list(dict.fromkeys(names))


def _count(what: str, typed: Any) -> int:
    if isinstance(typed, bool) or not re.fullmatch(r"[0-9]{1,9}", str(typed).strip()):
        raise GpuFleetError(f"{what} is a whole number of GPUs, 0 or more, not {str(typed)[:100]!r}.")
    return int(typed)


def _is_class(name: str) -> bool:
    return name in CLASS_VENDORS or bool(re.fullmatch(rf"[a-z0-9][a-z0-9.-]*{re.escape(QUOTA_SUFFIX)}", name))


def read_limits(what: str, typed: Any) -> Limits:
    """A number holds for each GPU resource; a map names them. Empty is unset, and 0 is not empty."""
    if typed is None or (isinstance(typed, str) and not typed.strip()):
        return {}
    if not isinstance(typed, Mapping):
        return {EVERY_RESOURCE: _count(what, typed)}
    limits = {str(name).strip().lower().removeprefix(QUOTA_PREFIX): count for name, count in typed.items()}
    if invalid := [name for name in limits if not is_gpu_resource(name) and not _is_class(name)]:
        raise GpuFleetError(
            f"{what}: {invalid[0][:100]} is not a GPU resource such as nvidia.com/gpu. Under DRA, write "
            f"gpu.nvidia.com, or CLASS{QUOTA_SUFFIX} for a device class of your own."
        )
    return {name.removesuffix(QUOTA_SUFFIX): _count(f"{what}: {name}", count) for name, count in limits.items()}


@dataclass(frozen=True)
class QuotaSpec:
    namespaces: list[str]
    selector: str
    limits: Limits


def read_quotas(entries: Iterable[Mapping[str, Any]]) -> list[QuotaSpec]:
    quotas: list[QuotaSpec] = []
    for number, entry in enumerate(entries, start=1):
        what = f"Quota {number}"
        names, selector = namespace_names(entry["namespaces"]), (entry["selector"] or "").strip()
        quota = QuotaSpec(names, selector, read_limits(f"{what}: gpus", entry["gpus"]))
        if not quota.limits or not (names or selector):
            raise GpuFleetError(f"{what} needs `gpus`, and `namespaces` or a `selector`.")
        for other in (other for other in quotas if other.limits != quota.limits):
            if twice := {*names, selector}.intersection({*other.namespaces, other.selector}) - {""}:
                raise GpuFleetError(
                    f"Two quotas give {min(twice)} different limits, {other.limits} and {quota.limits}. Keep one: "
                    "gpu_tenancy_quotas is united over all hosts of the inventory."
                )
        quotas.append(quota)
    return quotas


@dataclass(frozen=True)
class GuardOptions:
    admission: str
    exempt: list[str]
    agents_namespace: str
    taint: bool
    quotas: list[QuotaSpec]
    default_quota: Limits
    profiles: bool
    profile_namespace: str
    disrupt_workloads: Consent
    restart_drivers: Consent
    force_eviction: Consent
    left_out: list[str]
    timeout: float
    # The vendors for which the inventory asks for DRA, which a plan cannot see in the cluster yet.
    dra_vendors: frozenset[str] = frozenset()

    @classmethod
    def read(cls, params: Mapping[str, Any]) -> GuardOptions:
        return cls(
            read_admission(params["admission"]),
            namespace_names(params["exempt_namespaces"]),
            next(iter(namespace_names([params["agents_namespace"]])), "gpu-agents"),
            params["taint"],
            read_quotas(params["quotas"] or ()),
            read_limits("default_quota", params["default_quota"]),
            params["profiles"],
            next(iter(namespace_names([params["profile_namespace"]])), ""),
            Consent.parse(params["disrupt_workloads"], "disrupt_workloads"),
            Consent.parse(params["restart_drivers"], "restart_drivers"),
            Consent.parse(params.get("force_eviction"), "force_eviction"),
            [host_name(name) for name in params["left_out_nodes"] or ()],
            params["wait_timeout"],
            frozenset(v for v, typed in (params.get("allocation") or {}).items() if read_allocation(typed, v) == DRA),
        )
