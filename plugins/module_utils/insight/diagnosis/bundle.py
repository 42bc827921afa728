"""A support bundle: the findings, and the objects and logs behind them. It holds no Secret and no MachineConfig."""

from __future__ import annotations

import io
import json
import os
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...cluster.pools import is_degraded
from ...errors import GpuFleetError
from ...kube import kinds
from ...kube.kinds import Kind, Object
from ...kube.objects import dig, full_name, labels_of, owners_of, timestamp
from ...kube.own_namespace import OWN_NAMESPACE
from ...machines.machine_sets.overview import with_hardware_only
from ...machines.owners import MACHINE
from ...stack.nvidia.labels import UPGRADE_DONE, upgrade_state
from ...stack.proof.smoke_pod import NODE_LABEL
from .diagnose import run_rules
from .pod_faults import statuses_of
from .snapshot import Snapshot
from .stored.own_bundle import FOLDER, FORMAT, INDEX, list_name, log_name

# Beside these, it holds every list that a rule has read.
WHOLE = (
    *(kinds.CLUSTER_VERSION, kinds.CLUSTER_POLICY, kinds.GPU_CLUSTER, kinds.NVIDIA_DRIVER),
    *(kinds.MACHINE_CONFIG_POOL, kinds.CSR),
)
IN_STACK = (
    *(kinds.SUBSCRIPTION, kinds.INSTALL_PLAN, kinds.CSV, kinds.OPERATOR_GROUP, kinds.NFD_INSTANCE, kinds.DEVICE_CONFIG),
    *(kinds.DAEMON_SET, kinds.POD, kinds.EVENT),
)
# They hold secrets, or are mostly about the cluster's other uses.
LEFT_OUT = ("secrets", "machineconfigs", "configmaps", "applications", "baremetalhosts", "namespaces", "proxies")


def _belongs(snapshot: Snapshot, kind: Kind, item: Object) -> bool:
    if kind not in IN_STACK or item["metadata"].get("namespace") in (*snapshot.namespaces, OWN_NAMESPACE):
        return True
    about = dig(item, "involvedObject", default={})
    is_of_node = about.get("kind") == "Node" and about.get("name") in snapshot.names
    return NODE_LABEL in labels_of(item) or is_of_node or about.get("kind") == "Machine"


def _objects(snapshot: Snapshot) -> tuple[dict[str, list[Object]], list[str]]:
    """By their kind's plural, and the names of the lists that are whole."""
    # Another node's upgrade or drain may be what these wait for.
    others = [
        node for node in snapshot.stack.nodes.values() if is_degraded(node) or upgrade_state(node) != UPGRADE_DONE
    ]
    objects = {"nodes": {full_name(node): node for node in (*snapshot.nodes, *others)}}
    lists = ["nodes"] if snapshot.stack.nodes else []
    for (kind, namespace, labels), (items, error) in snapshot.lists.items():
        if kind.plural not in (*LEFT_OUT, "nodes") and (items or not error):
            own = {full_name(item): item for item in items if _belongs(snapshot, kind, item)}
            own = {name: with_hardware_only(item) for name, item in own.items()} if kind == MACHINE else own
            objects.setdefault(kind.plural, {}).update(own)
            is_whole = not error and (kind != kinds.POD or len(own) == len(items))
            lists += [list_name(kind, namespace, labels)] if is_whole else []
    return {plural: list(own.values()) for plural, own in objects.items()}, lists


def _logs(snapshot: Snapshot, pods: list[Object]) -> Iterator[tuple[str, str]]:
    for pod in pods:
        is_operator = not any(owner["kind"] == "DaemonSet" for owner in owners_of(pod))
        for status in statuses_of(pod) if is_operator or dig(pod, "spec", "nodeName") in snapshot.names else ():
            for previous in (False, True) if status.get("restartCount") else (False,):
                log = snapshot.log(pod, status["name"], previous)
                if isinstance(snapshot.logs[full_name(pod), status["name"], previous], str):
                    yield log_name(full_name(pod), status["name"], previous), log


def _files(snapshot: Snapshot, diagnosis: Object) -> Iterator[tuple[str, str]]:
    objects, lists = _objects(snapshot)
    unread = list(dict.fromkeys(str(error) for error in snapshot.gaps.values()))
    index = {"format": FORMAT, "time": timestamp(snapshot.now), **diagnosis, "unread": unread, "lists": lists}
    yield INDEX, json.dumps(index, indent=2)
    for name, items in objects.items():
        yield f"objects/{name}.json", json.dumps(snapshot.redactor.data(items), indent=2)
    yield from _logs(snapshot, objects.get(kinds.POD.plural, []))


def write_bundle(snapshot: Snapshot, destination: str, check_mode: bool) -> dict[str, Any]:
    path = Path(destination).absolute()
    if path.exists() and not (path.is_file() and _is_bundle(path)):
        raise GpuFleetError(f"{path} exists and is no support bundle, so it is not replaced. Name a new .tar.gz file.")
    if snapshot.stored and path.resolve() == Path(snapshot.stored.layout.path):
        raise GpuFleetError(f"{path} is the bundle that is being read, so it is not replaced. Name a new .tar.gz file.")
    lists = [snapshot.held(kind, is_needed=False) for kind in WHOLE]
    lists += [snapshot.held(kind, own, is_needed=False) for kind in IN_STACK for own in snapshot.namespaces]
    # Before the diagnosis, which reads logs that may repeat these objects' secrets.
    snapshot.redactor.study(lists)
    diagnosis, archive = run_rules(snapshot), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in _files(snapshot, diagnosis):
            entry, data = tarfile.TarInfo(f"{FOLDER}{name}"), text.encode(errors="replace")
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
