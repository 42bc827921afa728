"""Clears the stored versions that keep OLM from replacing an old CRD ("risk of data loss")."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...kube.client import ApiError, Cluster
from ...kube.crds import kind_of, served_versions
from ...kube.diffs import step_diff
from ...kube.kinds import CRD, Object
from ...kube.objects import dig, full_name, is_terminating, name_of
from ...kube.ownership import gitops_owner
from ...kube.waiter import Pending, Watch, wait_for
from ...wording import listing
from .backup import back_up

MAX_REWRITE_PASSES = 3
DATA_LOSS = re.compile(r'risk of data loss updating "?([a-z0-9.-]+)"?: new CRD removes version (\S+)')


@dataclass(frozen=True)
class Repair:
    """`action` is `migrated`, to `version`, or `deleted`."""

    crd: Object
    action: str
    objects: Sequence[Object]
    version: str = ""

    def __str__(self) -> str:
        what = f"migrate {len(self.objects)} objects to {self.version}" if self.version else "back up and delete"
        return f"CRD {name_of(self.crd)}, stored as {', '.join(self.crd['status']['storedVersions'])}: {what}"


def _objects_of(cluster: Cluster, crd: Object) -> list[Object]:
    version = next(iter(served_versions(crd)), None)
    if version is None or not cluster.serves(kind_of(crd, version)):
        raise GpuFleetError(
            f"CRD {name_of(crd)} serves no version, so whether it holds objects is unknown. "
            f"Set served: true with `oc edit crd {name_of(crd)}`."
        )
    return list(cluster.items(kind_of(crd, version)))


def versions_to_keep(
    cluster: Cluster, declared: Mapping[str, Sequence[str]], olm_said: str
) -> dict[str, Sequence[str]]:
    """By CRD. The catalog describes only a channel's newest release, so OLM's own complaint corrects it."""
    keep = dict(declared)
    if complaint := DATA_LOSS.search(olm_said):
        name, lost = complaint.groups()
        present = [version["name"] for version in dig(cluster.get(CRD, name), "spec", "versions", default=())]
        keep[name] = [version for version in keep.get(name, present) if version != lost]
    return keep


def plan_repair(cluster: Cluster, name: str, keep_versions: Sequence[str], delete_objects: bool) -> Repair | None:
    crd = cluster.get(CRD, name)
    stale = [version for version in dig(crd, "status", "storedVersions", default=()) if version not in keep_versions]
    if crd is None or not stale:
        return None
    successor = ", ".join(keep_versions) or "the new CRD"
    blocks = f"CRD {name} has the stored version {', '.join(stale)}, which {successor} would replace"
    if owner := gitops_owner(crd):
        raise GpuFleetError(f"{blocks}, but {owner} owns it. Remove or migrate it there.")
    # Its objects go with it, and may be gone already.
    if is_terminating(crd):
        return Repair(crd, "deleted", ())
    objects = _objects_of(cluster, crd)
    known = [version["name"] for version in sorted(crd["spec"]["versions"], key=lambda version: not version["storage"])]
    if shared := [version for version in known if version in keep_versions]:
        return Repair(crd, "migrated", objects, shared[0])
    if objects and not delete_objects:
        names = sorted(map(full_name, objects))
        raise GpuFleetError(
            f"{blocks}, and deleting it would delete its {len(names)} objects: {listing(names, 20)}. "
            f"Review them with `oc get {name} -A`, then delete them, "
            "or run the module stale_crd with delete_objects.",
            objects=names,
        )
    for item in objects:
        if owner := gitops_owner(item):
            raise GpuFleetError(f"{blocks}, but {owner} owns its object {full_name(item)}. Remove that there.")
    return Repair(crd, "deleted", objects)


def _watch(crd: Object) -> list[Watch]:
    return [Watch(CRD, field_selector=f"metadata.name={name_of(crd)}")]


def _await_storage_version(cluster: Cluster, crd: Object, version: str, timeout: float) -> None:
    """An object rewritten before the API server has switched would be stored in the old version again."""
    served = kind_of(crd, next(iter(served_versions(crd))))
    digest = hashlib.sha256(f"{crd['spec']['group']}/{version}/{served.name}".encode()).digest()

    def switched(_crds: list[Object]) -> bool | Pending:
        resources = cluster.request("GET", f"/apis/{served.api_version}")["resources"]
        hashes = [resource.get("storageVersionHash") for resource in resources if resource["name"] == served.plural]
        return hashes == [base64.b64encode(digest[:8]).decode()] or Pending("the old version is still in use")

    wait_for(cluster, f"{name_of(crd)} to be stored as {version}", _watch(crd), switched, timeout)


def _rewrite_all(cluster: Cluster, crd: Object) -> bool:
    """An empty patch stores an object anew only if its stored form is out of date. Returns whether any was."""
    kind, rewritten = kind_of(crd, next(iter(served_versions(crd)))), False
    for item in _objects_of(cluster, crd):
        try:
            after = cluster.patch(kind, item, {})
            rewritten |= after["metadata"]["resourceVersion"] != item["metadata"]["resourceVersion"]
        except ApiError as error:
            if error.status != 404:
                raise
    return rewritten


def _migrate(cluster: Cluster, crd: Object, version: str, timeout: float) -> None:
    versions = [{**entry, "storage": entry["name"] == version} for entry in crd["spec"]["versions"]]
    cluster.patch(CRD, crd, {"spec": {"versions": versions}})
    _await_storage_version(cluster, crd, version, timeout)
    # A further pass catches what another API server, slower to switch, stored meanwhile.
    for _ in range(MAX_REWRITE_PASSES):
        if not _rewrite_all(cluster, crd):
            break
    # Last, because the API server does not verify this list, and a wrong one makes the objects unreadable.
    cluster.patch(CRD, crd, {"status": {"storedVersions": [version]}}, "status")


def _delete(cluster: Cluster, repair: Repair, timeout: float) -> None:
    crd, name = repair.crd, name_of(repair.crd)
    if not is_terminating(crd):
        if set(map(full_name, _objects_of(cluster, crd))) - set(map(full_name, repair.objects)):
            raise GpuFleetError(f"CRD {name} gained objects after its backup, so something uses it. It was kept.")
        cluster.delete(CRD, crd)

    def gone(crds: list[Object]) -> bool | Pending:
        remains = any(item["metadata"]["uid"] == crd["metadata"]["uid"] for item in crds)
        return not remains or Pending(f"it is terminating; finalizers on its objects hold it (`oc get {name} -A`)")

    wait_for(cluster, f"CRD {name} to go", _watch(crd), gone, timeout)


def apply_repair(cluster: Cluster, repair: Repair, backup_dir: str | None, timeout: float) -> list[str]:
    """Returns where the backups are."""
    backups = back_up(cluster, repair.crd, repair.objects, backup_dir)
    try:
        if repair.action == "migrated":
            _migrate(cluster, repair.crd, repair.version, timeout)
        else:
            _delete(cluster, repair, timeout)
    except GpuFleetError as error:
        raise GpuFleetError(f"{error} Backups: {', '.join(backups)}.", changed=True, backups=backups) from None
    return backups


def clear_stale_versions(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    keep_versions = [version.strip().lower() for version in params["keep_versions"] if version.strip()]
    if not keep_versions or not all(re.fullmatch(r"[a-z][a-z0-9-]*", version) for version in keep_versions):
        raise GpuFleetError(f"keep_versions must name the new CRD's versions, such as [v1], not {keep_versions}.")
    name = params["name"].strip().lower()
    if not re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+", name):
        raise GpuFleetError(f"name must be a CRD's whole name, such as clusterpolicies.nvidia.com, not {name!r}.")
    repair = plan_repair(cluster, name, keep_versions, params["delete_objects"])
    if repair is None:
        return {"action": "none", "objects": [], "backups": []}
    return {
        "changed": True,
        "action": repair.action,
        "objects": sorted(map(full_name, repair.objects)),
        "backups": [] if check_mode else apply_repair(cluster, repair, params["backup_dir"], params["wait_timeout"]),
        "diff": [step_diff(str(repair))],
    }
