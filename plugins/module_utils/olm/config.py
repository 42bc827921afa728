"""An operator's one configuring resource, such as the ClusterPolicy: adopted if it exists, else made."""

from __future__ import annotations

import json
from typing import Any

from ..errors import GpuFleetError
from ..kube.client import ApiError, Cluster
from ..kube.kinds import CRD, Kind, Object
from ..kube.objects import MANAGED_BY, dig, full_name, name_of, true_condition
from ..kube.ownership import gitops_owner
from ..kube.waiter import Pending, Watch, wait_for
from .crds import kind_of, served_versions
from .settings import merge, merge_patch, spec_schema, unknown_keys, without_unknown_keys

ATTEMPTS = 5


def _result(name: str, before: Object | None, after: Object) -> dict[str, Any]:
    diff = {"before": before or {}, "after": after, "before_header": name, "after_header": name}
    return {"changed": before != after, "name": name, "spec": after, "diff": diff}


def _update(cluster: Cluster, kind: Kind, live: Object, settings: Object, check_mode: bool) -> dict[str, Any]:
    before = live.get("spec") or {}
    after = merge(before, settings)
    if after != before:
        changes = {"spec": merge_patch(before, after)}
        if owner := gitops_owner(live):
            raise GpuFleetError(
                f"{owner} owns {kind.name} {full_name(live)}, so it is left alone. "
                f"Merge this into its source: {json.dumps(changes)}",
                patch=changes,
            )
        if not check_mode:
            changes["metadata"] = {"resourceVersion": live["metadata"]["resourceVersion"]}
            after = cluster.patch(kind, live, changes)["spec"]
    return _result(full_name(live), before, after)


def _ensure(
    cluster: Cluster, kind: Kind, example: Object, namespace: str | None, settings: Object, check_mode: bool
) -> dict[str, Any]:
    # Where there are several, operators obey the oldest.
    existing = sorted(cluster.items(kind), key=lambda item: item["metadata"]["creationTimestamp"])
    if existing:
        return _update(cluster, kind, existing[0], settings, check_mode)
    if not example:
        raise GpuFleetError(f"There is no {kind.name}, and the operator gives no example of one. Create it yourself.")
    namespace = namespace or dig(example, "metadata", "namespace")
    item = kind.new(name_of(example), namespace, metadata={"labels": MANAGED_BY}, spec=merge(example["spec"], settings))
    if not check_mode:
        cluster.create(kind, item)
    return _result(full_name(item), None, item["spec"])


def ensure_config(
    cluster: Cluster,
    crd_name: str,
    example: Object,
    namespace: str | None,
    settings: Object,
    timeout: float,
    check_mode: bool,
) -> dict[str, Any]:
    example_version = example.get("apiVersion", "").rpartition("/")[2]

    def usable(crds: list[Object]) -> tuple[Object, str] | Pending:
        served = served_versions(crds[0]) if crds and true_condition(crds[0], "Established") else {}
        version = example_version or next(iter(served), "")
        return (crds[0], version) if version in served else Pending(f"it is not served; see `oc get crd {crd_name}`")

    found = usable([crd] if (crd := cluster.get(CRD, crd_name)) else [])
    if isinstance(found, Pending) and check_mode:
        return _result(dig(example, "metadata", "name", default=crd_name), None, merge(example.get("spec"), settings))
    if isinstance(found, Pending):
        watch = Watch(CRD, field_selector=f"metadata.name={crd_name}")
        found = wait_for(cluster, f"CRD {crd_name}", [watch], usable, timeout)
    crd, version = found
    kind, schema = kind_of(crd, version), spec_schema(served_versions(crd)[version])
    if unknown := list(unknown_keys(settings, schema)):
        raise GpuFleetError(f"{kind.name} has no setting {', '.join(unknown)}. See `oc explain {crd_name}.spec`.")
    if example:
        example = {**example, "spec": without_unknown_keys(example.get("spec") or {}, schema)}
    for _ in range(ATTEMPTS - 1):
        try:
            return _ensure(cluster, kind, example, namespace, settings, check_mode)
        except ApiError as error:
            # The operator wrote its status, or another run made the resource, since we read it.
            if error.status != 409:
                raise
    return _ensure(cluster, kind, example, namespace, settings, check_mode)
