"""Changes to a running cluster that are all taken back afterwards."""

from __future__ import annotations

import contextlib
from typing import Any

from lab.api import Object
from lab.openshift import OpenShift
from lab.standins.workloads import write_log


def _reverse(before: Any, changes: Any) -> Any:
    if isinstance(before, dict) and isinstance(changes, dict):
        return {key: _reverse(before.get(key), value) for key, value in changes.items()}
    return before


class Tampering(contextlib.ExitStack):
    """Controllers would undo much of it, so they must be stopped."""

    def __init__(self, cluster: OpenShift) -> None:
        super().__init__()
        self.cluster, self.api = cluster, cluster.api

    def one(self, kind: str, name: str = "", namespace: str = "") -> Object:
        """The first whose name begins so."""
        return next(item for item in self.api.list(kind, namespace) if item["metadata"]["name"].startswith(name))

    def add(self, item: Object, log: str = "") -> Object:
        made = self.api.create(item)
        self.callback(self.api.delete, made, gracePeriodSeconds=0)
        if log:
            write_log(self.cluster.sandbox.folder, made, log)
        return made

    def remove(self, item: Object) -> None:
        self.api.delete(item)
        metadata = {key: value for key, value in item["metadata"].items() if key not in ("uid", "resourceVersion")}
        self.callback(self.api.create, {**item, "metadata": metadata})

    def patch(self, item: Object, **changes: Any) -> None:
        self.api.patch(item, changes)
        self.callback(self.api.patch, item, _reverse(item, changes))

    def set_status(self, item: Object, **status: Any) -> None:
        self.api.set_status(item, status)
        self.callback(self.api.set_status, item, _reverse(item.get("status", {}), status))
