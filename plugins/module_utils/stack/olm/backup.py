"""Backups of a CRD and its objects: in the cluster, since a job's files vanish with it, and in a folder if asked."""

from __future__ import annotations

import gzip
import hashlib
import json
import os
import tempfile
from collections.abc import Sequence

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import Object
from ...kube.objects import name_of
from ...kube.own_namespace import OWN_NAMESPACE, save_backup

MAX_SECRET_BYTES = 1_000_000


def _restorable(item: Object) -> Object:
    servers_own = ("resourceVersion", "uid", "managedFields", "selfLink", "generation", "creationTimestamp")
    return {**item, "metadata": {key: value for key, value in item["metadata"].items() if key not in servers_own}}


def _write_file(folder: str, name: str, content: bytes) -> str:
    path = os.path.join(folder, name)
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".", delete=False) as draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, path)
    except OSError as error:
        raise GpuFleetError(f"Cannot write the backup {path}, so the CRD is left as it is: {error}") from None
    return path


def back_up(cluster: Cluster, crd: Object, objects: Sequence[Object], folder: str | None) -> list[str]:
    """Returns where the backups are. Each is a List that `oc create -f` restores."""
    listing = {"apiVersion": "v1", "kind": "List", "items": [_restorable(item) for item in (crd, *objects)]}
    content = json.dumps(listing, indent=1, sort_keys=True).encode()
    # Named by content, so that a rerun never overwrites an earlier, fuller backup.
    name = f"{name_of(crd)[:200]}-{hashlib.sha256(content).hexdigest()[:10]}"
    places = [_write_file(folder, f"{name}.json", content)] if folder else []
    packed = gzip.compress(content)
    if len(packed) <= MAX_SECRET_BYTES:
        save_backup(cluster, name, "backup.json.gz", packed)
        places.append(f"secret/{name} in namespace {OWN_NAMESPACE}")
    if not places:
        raise GpuFleetError(f"The backup of CRD {name_of(crd)} is too large for a Secret. Give a backup_dir.")
    return places
