"""Pauses a pool during several writes. The pool is annotated, so that any later run can resume it."""

from __future__ import annotations

from collections.abc import Iterable

from ...kube.client import FIELD_MANAGER, Cluster
from ...kube.kinds import MACHINE_CONFIG_POOL, Object
from ...kube.objects import annotations_of, dig

# Its value lists the configs of the rollout.
MARK = "gpufleet.openshift/paused-for"


def is_paused(pool: Object) -> bool:
    return bool(dig(pool, "spec", "paused"))


def paused_by_us_for(pool: Object) -> set[str]:
    """The configs that we paused it for. Empty if someone else has paused it since."""
    managers = {
        entry.get("manager")
        for entry in dig(pool, "metadata", "managedFields", default=())
        if dig(entry, "fieldsV1", "f:spec", "f:paused") is not None
    }
    mark = annotations_of(pool).get(MARK, "")
    return set(mark.split(",")) if mark and is_paused(pool) and managers <= {FIELD_MANAGER} else set()


def pause(cluster: Cluster, pool: Object, configs: Iterable[str]) -> None:
    changes = {"metadata": {"annotations": {MARK: ",".join(configs)}}, "spec": {"paused": True}}
    cluster.patch(MACHINE_CONFIG_POOL, pool, changes)


def resume(cluster: Cluster, pool: Object) -> None:
    cluster.patch(MACHINE_CONFIG_POOL, pool, {"metadata": {"annotations": {MARK: None}}, "spec": {"paused": False}})
