"""A support bundle: the findings, and the objects and logs behind them. It holds no Secret and no MachineConfig."""

from __future__ import annotations

import io
import json
import os
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...errors import GpuFleetError
from ...kube import kinds
from ...kube.client import ApiError
from ...kube.kinds import Object
from ...kube.objects import containers_of, name_of
from .diagnose import run_rules
from .snapshot import Snapshot, is_fatal

FORMAT = 1
FOLDER = "gpufleet-bundle/"
WHOLE = (kinds.CLUSTER_VERSION, kinds.CLUSTER_POLICY, kinds.NVIDIA_DRIVER, kinds.MACHINE_CONFIG_POOL, kinds.CSR)
IN_STACK = (
    *(kinds.SUBSCRIPTION, kinds.INSTALL_PLAN, kinds.CSV, kinds.OPERATOR_GROUP, kinds.NFD_INSTANCE, kinds.DEVICE_CONFIG),
    *(kinds.DAEMON_SET, kinds.POD, kinds.EVENT),
)


def _read_objects(snapshot: Snapshot) -> tuple[dict[str, list[Object]], list[str]]:
    """By their kind's plural, and the errors for the kinds that could not be read."""
    objects, unread = {"nodes": snapshot.nodes}, []
    for kind in (*WHOLE, *IN_STACK):
        try:
            objects[kind.plural] = snapshot.all(kind) if kind in WHOLE else snapshot.in_stack(kind)
        except ApiError as error:
            if is_fatal(error):
                raise
            unread.append(str(error))
    return objects, unread


def _files(snapshot: Snapshot, objects: Mapping[str, list[Object]], findings: Object) -> Iterator[tuple[str, str]]:
    yield "findings.json", json.dumps({"format": FORMAT, **findings}, indent=2)
    for name, items in objects.items():
        yield f"objects/{name}.json", json.dumps(snapshot.redactor.data(items), indent=2)
    for pod in objects.get(kinds.POD.plural, ()):
        is_operator = not any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))
        for container in containers_of(pod) if is_operator or pod["spec"].get("nodeName") in snapshot.names else ():
            if log := snapshot.log(pod, container["name"]):
                yield f"logs/{pod['metadata']['namespace']}/{name_of(pod)}/{container['name']}.log", log


def write_bundle(snapshot: Snapshot, destination: str, check_mode: bool) -> dict[str, Any]:
    path = Path(destination).absolute()
    if path.exists() and not (path.is_file() and _is_bundle(path)):
        raise GpuFleetError(f"{path} exists and is no support bundle, so it is not replaced. Name a new .tar.gz file.")
    objects, unread = _read_objects(snapshot)
    # Before the diagnosis, which reads logs that may repeat these objects' secrets.
    snapshot.redactor.study(list(objects.values()))
    diagnosis, archive = run_rules(snapshot), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in _files(snapshot, objects, {**diagnosis, "unread": unread}):
            entry, data = tarfile.TarInfo(f"{FOLDER}{name}"), text.encode()
            entry.size, entry.mtime = len(data), int(time.time())
            tar.addfile(entry, io.BytesIO(data))
        names = tar.getnames()
    if not check_mode:
        try:
            with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
                draft.write(archive.getvalue())
            os.replace(draft.name, path)
        except OSError as error:
            raise GpuFleetError(f"Cannot write the bundle {path}: {error.strerror}.") from None
    diff = {"before": "", "after": "".join(f"{name}\n" for name in names), "after_header": str(path)}
    return {"changed": True, "path": str(path), "diff": diff, **diagnosis}


def _is_bundle(path: Path) -> bool:
    try:
        with tarfile.open(path, "r:gz") as tar:
            first = tar.next()
    except (tarfile.TarError, OSError, EOFError):
        return False
    return first is not None and first.name.startswith(FOLDER)
