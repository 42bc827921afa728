"""What the stand-ins share: a watched copy of the cluster, and a loop that reconciles on each change."""

from __future__ import annotations

import contextlib
import math
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

import urllib3

from lab.api import Api, ApiFailure, Object, manifest, path_of, timestamp
from lab.openshift import OpenShift
from lab.settings import Settings

TICK = 0.25
RACE_STATUSES = (404, 409)


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def labels_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def is_ready(item: Object) -> bool:
    return any(c["type"] == "Ready" and c["status"] == "True" for c in item.get("status", {}).get("conditions", []))


def condition(kind: str, holds: bool, reason: str = "", message: str = "") -> Object:
    reason = reason or kind
    told = {"reason": reason, "message": message or reason}
    return {"type": kind, "status": str(holds), **told, "lastTransitionTime": timestamp()}


def daemon_set(name: str, namespace: str, annotations: Object | None = None, **pod_spec: Any) -> Object:
    labels = {"app": name}
    containers = [{"name": "main", "image": f"registry.example.com/{name.lower()}"}]
    metadata = {"labels": labels, "annotations": annotations or {}}
    template = {"metadata": metadata, "spec": {"containers": containers, **pod_spec}}
    return manifest("DaemonSet", name, namespace, spec={"selector": {"matchLabels": labels}, "template": template})


def owned_by(owner: Object, item: Object) -> Object:
    reference = {key: {**owner, **owner["metadata"]}[key] for key in ("apiVersion", "kind", "name", "uid")}
    return {**item, "metadata": {**item["metadata"], "ownerReferences": [{**reference, "controller": True}]}}


def is_terminating(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def _already_holds(live: Any, wanted: Any) -> bool:
    """Whether a merge patch would change nothing but times."""
    if isinstance(wanted, dict):
        live = live if isinstance(live, dict) else {}
        return all(
            _already_holds(live.get(key), value)
            for key, value in wanted.items()
            if live.get(key) != value and not key.endswith(("Time", "At", "Updated"))
        )
    if isinstance(wanted, list):
        return len(live or []) == len(wanted) and all(map(_already_holds, live or [], wanted))
    # The API leaves out zero and false, but an empty label is still a label.
    return bool(live == wanted or (live is None and wanted in (0, False)))


class View:
    """The cluster's objects as last seen."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._objects: dict[str, dict[tuple[str, str], Object]] = {}
        self._listeners: dict[str, list[threading.Event]] = defaultdict(list)
        self._changes: Counter[str] = Counter()
        self._indexed: tuple[int, dict[str, list[Object]]] = (-1, {})
        # By uid, a resource version that a stand-in's write has replaced. Another write from it could only conflict.
        self.replaced: dict[str, str] = {}

    def follow(self, kind: str, listener: threading.Event) -> None:
        self._listeners[kind].append(listener)
        if len(self._listeners[kind]) == 1:
            threading.Thread(target=self._mirror, args=(kind,), daemon=True).start()

    def is_outdated(self, item: Object) -> bool:
        return bool(self.replaced.get(item["metadata"]["uid"]) == item["metadata"]["resourceVersion"])

    def has(self, kind: str) -> bool:
        return kind in self._objects

    def all(self, kind: str, namespace: str = "") -> list[Object]:
        return [item for (space, _), item in self._objects[kind].copy().items() if namespace in ("", space)]

    def pods_on(self, node: str) -> list[Object]:
        indexed_at, by_node = self._indexed
        if indexed_at != (changes := self._changes["Pod"]):
            by_node = defaultdict(list)
            for pod in self.all("Pod"):
                by_node[pod["spec"].get("nodeName")].append(pod)
            self._indexed = (changes, by_node)
        return by_node.get(node, [])

    def get(self, kind: str, name: str, namespace: str = "") -> Object | None:
        return self._objects[kind].get((namespace, name))

    def _mirror(self, kind: str) -> None:
        def key(item: Object) -> tuple[str, str]:
            return item["metadata"].get("namespace", ""), name_of(item)

        while True:
            try:
                listing = self._api.request("GET", path_of(kind))
                self._objects[kind] = {key(item): {"kind": kind, **item} for item in listing["items"]}
                self._changes[kind] += 1
                for event in self._api.watch(kind, listing["metadata"]["resourceVersion"]):
                    if event["type"] == "ERROR":
                        break
                    if event["type"] == "DELETED":
                        self._objects[kind].pop(key(event["object"]), None)
                    else:
                        self._objects[kind][key(event["object"])] = event["object"]
                    self._changes[kind] += 1
                    for listener in self._listeners[kind]:
                        listener.set()
            except (ApiFailure, urllib3.exceptions.HTTPError, ValueError) as failure:
                if isinstance(failure, ApiFailure) and failure.status == 404:
                    self._objects[kind] = {}
                time.sleep(2 * TICK)


class StandIn:
    """A file in this folder has one subclass. `reconcile` runs on each change to `kinds`, and on each tick."""

    kinds: ClassVar[tuple[str, ...]] = ()

    def __init__(self, cluster: OpenShift, view: View) -> None:
        self.cluster, self.view = cluster, view
        self.api = cluster.api
        self.folder = cluster.sandbox.folder
        self.settings = Settings.load(self.folder)
        self._changed = threading.Event()
        self._first_seen: dict[Hashable, float] = {}
        self._next_due = math.inf
        self._inputs: dict[Hashable, tuple[object, ...]] = {}
        for kind in self.kinds:
            view.follow(kind, self._changed)

    def prepare(self) -> None:
        """Runs once, before the lab counts as started."""

    def reconcile(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        while True:
            self._changed.clear()
            self._next_due = math.inf
            self.settings, started = Settings.load(self.folder), time.thread_time()
            try:
                self.reconcile()
            except Exception as error:
                self._inputs.clear()
                if not (isinstance(error, ApiFailure) and error.status in RACE_STATUSES):
                    traceback.print_exc()
                    time.sleep(1)
            # In a large lab a round takes long, and the collection needs the cores too.
            time.sleep(min(0.05 + 10 * (time.thread_time() - started), 2 * TICK))
            self._changed.wait(min(TICK, self._next_due - time.monotonic()))

    def after(self, seconds: float, key: Hashable) -> bool:
        """Whether that long has passed since this was first asked about `key`. If not, a round starts when it has."""
        due = self._first_seen.setdefault(key, time.monotonic()) + seconds
        if due <= time.monotonic():
            return True
        self._next_due = min(self._next_due, due)
        return False

    def has_changed(self, key: Hashable, *inputs: object) -> bool:
        """Whether the inputs differ from those of the last call for `key`. After a round that failed, all do."""
        last, self._inputs[key] = self._inputs.get(key), (self.settings, *inputs)
        return last != self._inputs[key]

    def is_current(self, item: Object) -> bool:
        """Asks the server, for a step that must not be taken on an outdated copy."""
        live = self.api.get(item["kind"], name_of(item), item["metadata"].get("namespace", ""))
        return live is not None and live["metadata"]["resourceVersion"] == item["metadata"]["resourceVersion"]

    @contextlib.contextmanager
    def tolerating_races(self) -> Iterator[None]:
        """A write from an outdated copy is dropped; the change that outdated it starts another round."""
        try:
            yield
        except ApiFailure as failure:
            if failure.status not in RACE_STATUSES:
                raise

    def update(self, item: Object, changes: Object) -> None:
        """Patches the object, unless it is as wanted or has changed since it was seen."""
        self._write(item, changes, "")

    def keep(self, wanted: Object) -> None:
        """Creates the object, or brings its spec up to date. The stand-in must follow its kind."""
        if live := self.view.get(wanted["kind"], name_of(wanted), wanted["metadata"].get("namespace", "")):
            self.update(live, {"spec": wanted["spec"]})
        else:
            self.api.ensure(wanted)

    def update_status(self, item: Object, status: Object) -> None:
        self._write(item, {"status": status}, "/status")

    def _write(self, item: Object, changes: Object, subresource: str) -> None:
        uid, version = item["metadata"]["uid"], item["metadata"]["resourceVersion"]
        if self.view.is_outdated(item) or _already_holds(item, changes):
            return
        metadata = {**changes.get("metadata", {}), "resourceVersion": version}
        path = path_of(item["kind"], name_of(item), item["metadata"].get("namespace", "")) + subresource
        with self.tolerating_races():
            written = self.api.request("PATCH", path, {**changes, "metadata": metadata})
            if written["metadata"]["resourceVersion"] != version:
                self.view.replaced[uid] = version
