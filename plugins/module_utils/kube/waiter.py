"""The one way to wait for the cluster: watch some lists and judge them whenever they change."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable, TypeVar

from .. import progress
from ..errors import GpuFleetError
from .client import ApiError, Cluster
from .kinds import Kind, Object
from .objects import full_name

T = TypeVar("T")

# Seconds. Judges also run on the clock, for what no event announces.
JUDGE_AT_LEAST_EVERY, REPORT_AT_MOST_EVERY, REPORT_AT_LEAST_EVERY = 2.0, 1.0, 30.0
MAX_DEBOUNCE_SECONDS = 0.4


@dataclass(frozen=True)
class Watch:
    kind: Kind
    namespace: str | None = None
    label_selector: str | None = None
    field_selector: str | None = None

    @property
    def selectors(self) -> dict[str, str | None]:
        return {"labelSelector": self.label_selector, "fieldSelector": self.field_selector}


@dataclass(frozen=True)
class Pending:
    """What a judge returns to go on waiting, with the state that it saw."""

    seen: str


class WaitTimeout(GpuFleetError):
    def __init__(self, what: str, timeout: float, seen: str) -> None:
        super().__init__(f"Gave up waiting for {what} after {timeout:g} s. Last seen: {seen}")
        self.seen = seen


class _WatchCache(threading.Thread):
    """Keeps a copy of one list current. `objects` is None until it is, and while the API is away."""

    def __init__(self, cluster: Cluster, watch: Watch, changed: threading.Event, stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self._cluster, self._watch, self._changed, self._stopped = cluster, watch, changed, stop
        self.objects: dict[str, Object] | None = None
        self.error: Exception | None = None

    def run(self) -> None:
        pause = 0.1
        while not self._stopped.is_set():
            try:
                self._follow()
                pause = 0.5
            except Exception as error:
                self.objects, self.error = None, error
                self._changed.set()
                pause = min(pause * 2, 3)
            self._stopped.wait(pause)

    def _follow(self) -> None:
        """Returns at once while the kind does not exist, since an operator may be about to bring it."""
        watch, objects, version = self._watch, {}, None
        whole = isinstance(self.error, ApiError) and self.error.status == 410
        for page in self._cluster.pages(watch.kind, watch.namespace, whole, **watch.selectors):
            objects.update({full_name(item): item for item in page.get("items") or ()})
            version = page["metadata"]["resourceVersion"]
        self.objects, self.error = objects, None
        self._changed.set()
        while version and not self._stopped.is_set():
            for event in self._cluster.watch(watch.kind, watch.namespace, version, **watch.selectors):
                item = event["object"]
                version = item["metadata"]["resourceVersion"]
                if event["type"] == "DELETED":
                    objects.pop(full_name(item), None)
                else:
                    objects[full_name(item)] = item
                self._changed.set()
            self._stopped.wait(0.05)


def _is_temporary(error: Exception) -> bool:
    # 404: a watched CRD was deleted. 409: the judge wrote from a copy that was already old. 410: list again.
    return isinstance(error, ApiError) and (error.transient or error.status in (404, 409, 410))


def _judge_once(caches: Sequence[_WatchCache], judge: Callable[..., T | Pending]) -> T | Pending | None:
    """None until the first lists have arrived."""
    try:
        for error in [cache.error for cache in caches]:
            if error:
                raise error
        copies = [cache.objects for cache in caches]
        lists = [list(copy.copy().values()) for copy in copies if copy is not None]
        return judge(*lists) if len(lists) == len(caches) else None
    except ApiError as error:
        if not _is_temporary(error):
            raise
        return Pending(str(error))


def wait_for(
    cluster: Cluster, what: str, watches: Sequence[Watch], judge: Callable[..., T | Pending], timeout: float
) -> T:
    """Calls `judge` with one list of objects for each watch, until it returns something other than Pending or None.

    The judge raises GpuFleetError to end the wait at a terminal state. An API that goes away is waited for.
    """
    changed, stop = threading.Event(), threading.Event()
    caches = [_WatchCache(cluster, watch, changed, stop) for watch in watches]
    for cache in caches:
        cache.start()
    started = reported_at = time.monotonic()
    reported, seen = "", ""
    try:
        while True:
            changed.clear()
            judged_at = time.process_time()
            verdict = _judge_once(caches, judge)
            cpu_seconds = time.process_time() - judged_at
            if isinstance(verdict, Pending):
                seen = verdict.seen
            elif verdict is not None:
                return verdict
            now = time.monotonic()
            # Even with a timeout of 0, the lists are read and judged once.
            if now - started >= (timeout if seen else max(timeout, 30)):
                raise WaitTimeout(what, timeout, seen or cluster.last_error or "no answer from the cluster")
            if seen and now - reported_at >= (REPORT_AT_LEAST_EVERY if seen == reported else REPORT_AT_MOST_EVERY):
                progress.report(f"[{now - started:.0f} s] waiting for {what}: {seen}")
                reported, reported_at = seen, now
            changed.wait(max(0.05, min(JUDGE_AT_LEAST_EVERY, started + timeout - now)))
            # Lets a burst of events be judged once, and keeps a large fleet's judge from taking a whole core.
            if verdict is not None:
                time.sleep(min(0.02 + 10 * cpu_seconds, MAX_DEBOUNCE_SECONDS))
    finally:
        stop.set()
