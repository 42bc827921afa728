"""The ResourceQuotas that the guard keeps, one for each namespace."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...errors import GpuFleetError
from ...gpu.dra import CLASS_VENDORS, DRIVERS, DraGpus
from ...kube.client import Cluster
from ...kube.kinds import NAMESPACE, RESOURCE_QUOTA, Object
from ...kube.objects import MANAGED_BY, dig, is_platform, name_of
from .request import EVERY_RESOURCE, GuardOptions, Limits
from .usage import gpu_limits, is_scoped, quota_key

NAME = "gpufleet-gpus"


def _spelt_out(limits: Limits, resources: Collection[str], dra: DraGpus) -> Limits:
    general = dict.fromkeys(resources, limits[EVERY_RESOURCE]) if EVERY_RESOURCE in limits else {}
    # A limit on whole cards holds for every class through which a claim can get one.
    by_claim: Limits = {}
    for vendor, device_class in DRIVERS.items():
        if (count := limits.get(device_class, limits.get(f"{vendor}.com/gpu"))) is not None:
            for name in filter(resources.__contains__, dra.classes_like(device_class)):
                by_claim[name] = min(count, by_claim.get(name, count))
    return {**general, **by_claim, **{name: count for name, count in limits.items() if name != EVERY_RESOURCE}}


def wanted_limits(
    cluster: Cluster,
    namespaces: Sequence[Object],
    options: GuardOptions,
    exempt: Collection[str],
    offered: Sequence[str],
    dra: DraGpus,
) -> dict[str, Limits]:
    """By namespace. A name outranks a selector, an earlier selector a later one, and any quota the default."""
    if not options.quotas and not options.default_quota:
        return {}
    live = {name_of(item) for item in namespaces if dig(item, "status", "phase") != "Terminating"}
    if missing := [name for quota in options.quotas for name in quota.namespaces if name not in live]:
        raise GpuFleetError(f"There is no namespace {', '.join(missing)} to give a quota. See `oc get namespaces`.")
    tenants = {name for name in live if not is_platform(name) and name not in exempt}
    chosen = {name: quota.limits for quota in options.quotas for name in quota.namespaces}
    for quota in (quota for quota in options.quotas if quota.selector):
        for name in tenants.intersection(map(name_of, cluster.items(NAMESPACE, labelSelector=quota.selector))):
            chosen.setdefault(name, quota.limits)

    quotas = list(cluster.items(RESOURCE_QUOTA))
    # A resource keeps its limit while it is briefly not allocatable, as during a restart of its plugin.
    known = {*offered, *(name for quota in quotas if name_of(quota) == NAME for name in gpu_limits(quota))}
    resources = {*known, *dra.classes} or {"nvidia.com/gpu"}
    named = {name for limits in (options.default_quota, *chosen.values()) for name in limits if "/" not in name}
    if unknown := sorted(named - {*resources, *CLASS_VENDORS, EVERY_RESOURCE}):
        raise GpuFleetError(
            f"A quota names {unknown[0]}, which is no device class for GPUs. See `oc get deviceclasses`."
        )
    foreign = {
        (quota["metadata"]["namespace"], name)
        for quota in quotas
        if name_of(quota) != NAME and not is_scoped(quota)
        for name in gpu_limits(quota)
    }
    default = _spelt_out(options.default_quota, resources, dra)
    wanted = {space: {n: count for n, count in default.items() if (space, n) not in foreign} for space in tenants}
    for space, limits in chosen.items():
        wanted[space] = {**wanted.get(space, {}), **_spelt_out(limits, resources, dra)}
    return {space: limits for space, limits in sorted(wanted.items()) if limits}


def manifest(namespace: str, limits: Limits) -> Object:
    hard = {quota_key(name): _canonical(count) for name, count in sorted(limits.items())}
    return RESOURCE_QUOTA.new(NAME, namespace, metadata={"labels": MANAGED_BY}, spec={"hard": hard})


def _canonical(count: int) -> str:
    """As the API server stores it: 1000 is 1k."""
    for suffix, size in (("M", 10**6), ("k", 1000)):
        if count and count % size == 0:
            return f"{count // size}{suffix}"
    return str(count)
