"""The drain forecast's own computation, on a generated cluster and on one ten times its size."""

from __future__ import annotations

import gc
import json
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from benchmarks.drains import large_cluster
from benchmarks.measuring import finish, within
from plugins.module_utils.cluster.drain.request import drain_info
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.kinds import Kind, Object

SCALE, MOST_TIMES, ROUNDS = 10, 12, 3


class Generated(Cluster):
    def __init__(self, scale: int) -> None:
        self._objects: dict[str, list[Object]] = defaultdict(list)
        for item in large_cluster.objects(scale):
            self._objects[item["kind"]].append(json.loads(json.dumps(item)))

    def pages(self, kind: Kind, namespace: str | None = None, whole: bool = False, **_: str | None) -> Iterator[Object]:
        yield {"items": self._objects[kind.name]}

    def request(self, *_arguments: Any, **_options: Any) -> Object:
        return {"gitVersion": "v1.34.3"}


def cost(scale: int, purpose: str) -> tuple[float, float]:
    """The least CPU seconds of some rounds, and the peak of the megabytes that it allocates."""
    cluster = Generated(scale)
    question = {**dict.fromkeys(("nodes", "pools", "label_selector", "concurrent")), "purpose": purpose}
    gc.freeze()  # the input is the cluster's, and no work of the forecast's
    times = []
    for _ in range(ROUNDS):
        started = time.process_time()
        verdicts = {node["verdict"] for node in drain_info(cluster, question)["nodes"]}
        times.append(time.process_time() - started)
    assert {"drainable", "blocked"} <= verdicts
    tracemalloc.start()
    drain_info(cluster, question)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    gc.unfreeze()
    return min(times), peak


def measure(purpose: str) -> Iterator[bool]:
    small, large = cost(1, purpose), cost(SCALE, purpose)
    for what, unit, at_large, at_small in zip(("time", "memory"), ("s", "MB"), large, small, strict=True):
        yield within(
            f"The forecast's {what} for a {purpose} at {SCALE} times the size", at_large, at_small, MOST_TIMES, unit
        )


if __name__ == "__main__":
    finish(met for purpose in ("drain", "rollout") for met in measure(purpose))
