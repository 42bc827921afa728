"""The forecast's own computation at 250 and at 2,500 nodes, on generated data and without a server."""

from __future__ import annotations

import gc
import sys
import time
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.drains import large_cluster
from lab.api import Object
from plugins.module_utils.drain.forecast import Lane, forecast
from plugins.module_utils.drain.reading import read_snapshot
from plugins.module_utils.drain.request import plans_for
from plugins.module_utils.kube.kinds import Kind

ROUNDS, MOST_GROWTH = 3, 12


class Generated:
    def __init__(self, scale: int) -> None:
        self.by_kind = defaultdict(list)
        for item in large_cluster.objects(scale):
            self.by_kind[item["kind"]].append(item)

    def items(self, kind: Kind, namespace: str | None = None) -> Iterator[Object]:
        return (item for item in self.by_kind[kind.name] if namespace in (None, item["metadata"].get("namespace")))

    def request(self, method: str, path: str) -> Object:
        return {"gitVersion": "v1.34.0"}

    def verdicts(self, purpose: str) -> Counter[str]:
        names = [node["metadata"]["name"] for node in self.by_kind["Node"]]
        snapshot = read_snapshot(self, self.by_kind["Node"], set(names))
        return Counter(node.verdict for node in forecast(snapshot, plans_for([Lane(names)], purpose)))


def cost(cluster: Generated, purpose: str) -> tuple[float, float]:
    """The least CPU seconds, and the peak of megabytes."""
    times = []
    for _ in range(ROUNDS):
        gc.collect()
        started = time.process_time()
        cluster.verdicts(purpose)
        times.append(time.process_time() - started)
    tracemalloc.start()
    cluster.verdicts(purpose)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak / 1e6


def main() -> None:
    small, large, growths = Generated(1), Generated(10), []
    # The input stands for pages that a real run has dropped by then, so the collector need not visit it.
    gc.freeze()
    for purpose in ("drain", "rollout"):
        (seconds, megabytes), (more_seconds, more_megabytes) = cost(small, purpose), cost(large, purpose)
        growths += [more_seconds / seconds, more_megabytes / megabytes]
        print(
            f"forecast at 10 times the size, purpose {purpose}: {seconds:.2f} to {more_seconds:.2f} s "
            f"({growths[-2]:.1f} times), {megabytes:.0f} to {more_megabytes:.0f} MB ({growths[-1]:.1f} times); "
            f"at most {MOST_GROWTH}"
        )
    sys.exit(0 if max(growths) <= MOST_GROWTH else "A target was missed.")


if __name__ == "__main__":
    main()
