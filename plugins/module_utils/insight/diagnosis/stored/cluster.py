"""Answers the diagnosis's requests from files. What the files lack is an error, as a refused request is."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from ....kube.client import ApiError, Cluster
from ....kube.kinds import Kind, Object
from ....kube.objects import dig, name_of, timestamp
from ....kube.selectors import selected

# What reading an object of the wrong shape raises.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class NotStored(ApiError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The files lack {what}.", 403)
        self.what = what


class Layout(Protocol):
    """Where one kind of collection keeps what."""

    path: str
    # When it was made.
    time: float
    # What a diagnosis at that time was about, which rules it ran, and what they found.
    names: Sequence[str]
    checked: Sequence[str]
    findings: Sequence[Object]

    def objects(self, kind: Kind) -> list[Object]: ...

    def is_whole(self, kind: Kind, namespace: str | None, labels: str | None) -> bool: ...

    def log(self, namespace: str, pod: str, container: str, previous: bool) -> str | None: ...


class StoredCluster(Cluster):
    def __init__(self, layout: Layout) -> None:
        self.layout, self._admits_gaps = layout, True
        self._objects: dict[Kind, list[Object]] = {}

    def as_if_whole(self) -> StoredCluster:
        """The same files, for a reader that can do without what they lack."""
        view = copy.copy(self)
        view._admits_gaps = False
        return view

    def _held(self, kind: Kind, namespace: str | None) -> list[Object]:
        if kind not in self._objects:
            # The same object may be in several files, and what a server always sets may be left out.
            found = {(item["metadata"].get("namespace"), name_of(item)): item for item in self.layout.objects(kind)}
            for key, item in found.items():
                item["metadata"].setdefault("uid", f"{kind.name} {key}")
                item["metadata"]["creationTimestamp"] = dig(item, "metadata", "creationTimestamp") or timestamp(
                    self.layout.time
                )
            self._objects[kind] = [item for (own, _), item in found.items() if own or not kind.namespaced]
        return [item for item in self._objects[kind] if namespace in (None, item["metadata"].get("namespace"))]

    def _admit_gap(self, kind: Kind, namespace: str | None, labels: str | None = None) -> None:
        if self._admits_gaps and not self.layout.is_whole(kind, namespace, labels):
            place = (
                f" of {namespace}"
                if namespace
                else " of other namespaces" * bool(self._held(kind, None) and kind.namespaced)
            )
            raise NotStored(f"the {kind.plural}{place}")

    def pages(
        self, kind: Kind, namespace: str | None = None, whole: bool = False, **selectors: str | None
    ) -> Iterator[Object]:
        yield {"items": selected(self._held(kind, namespace), selectors)}
        self._admit_gap(kind, namespace, selectors.get("labelSelector"))

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        found = next((item for item in self._held(kind, namespace) if name_of(item) == name), None)
        if found is None:
            self._admit_gap(kind, namespace)
        return found

    def text(self, path: str, query: dict[str, Any] | None = None, retry: bool = True) -> str:
        *_, namespace, _, pod, _ = path.split("/")
        query = query or {}
        log = self.layout.log(namespace, pod, query["container"], bool(query["previous"]))
        if log is None:
            raise NotStored(f"the log of {namespace}/{pod}/{query['container']}")
        return "\n".join(log.splitlines()[-query["tailLines"] :])

    def request(
        self, method: str, path: str, body: Object | None = None, query: Object | None = None, retry: bool = True
    ) -> Object:
        raise NotStored(f"the answer to {path}")
