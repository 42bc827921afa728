"""An install through OLM v1, which runs beside v0 from OpenShift 4.18. It is only observed."""

from __future__ import annotations

from typing import Any

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import Kind, Object
from ...kube.objects import dig, name_of, true_condition

EXTENSION = Kind("olm.operatorframework.io/v1", "ClusterExtension", "clusterextensions", False)


def find_extension(cluster: Cluster, package: str) -> Object | None:
    own = (
        item for item in cluster.items(EXTENSION) if dig(item, "spec", "source", "catalog", "packageName") == package
    )
    return next(own, None)


def adopted_extension(extension: Object, pinned_version: str | None) -> dict[str, Any]:
    name, bundle = name_of(extension), dig(extension, "status", "install", "bundle", default={})
    advice = f"A Subscription would be a second install. See `oc describe clusterextension {name}`."
    if not true_condition(extension, "Installed"):
        said = dig(true_condition(extension, "Progressing"), "message", default="it gives no cause")
        raise GpuFleetError(f"ClusterExtension {name} has not installed its package: {said}. {advice}")
    if pinned_version not in (None, bundle.get("version")):
        raise GpuFleetError(f"ClusterExtension {name} has {bundle.get('version')}, not {pinned_version}. {advice}")
    namespace = dig(extension, "spec", "namespace")
    return {"csv": bundle.get("name"), "version": bundle.get("version"), "namespace": namespace, "examples": {}}
