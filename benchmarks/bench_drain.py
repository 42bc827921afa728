"""`drain_info` on 250 nodes, 7,500 pods and 150 budgets in a real API server, beside merely reading them."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.drains import large_cluster
from lab import paths
from lab.api import Api, Object, manifest
from lab.control_plane import ControlPlane
from lab.sandbox import Sandbox
from plugins.module_utils.drain.reading import BUDGET
from plugins.module_utils.drain.request import drain_info
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection
from plugins.module_utils.kube.kinds import NODE, POD

ROUNDS, MOST_TIMES_THE_READ, MOST_MEGABYTES = 5, 3, 200


def load(api: Api) -> None:
    uids, later = {}, []
    for item in large_cluster.objects():
        if item["kind"] == "Pod":
            later.append(item)
            continue
        made = api.create(item)
        uids[item["kind"], item["metadata"]["name"]] = made["metadata"]["uid"]
        if item["kind"] == "Namespace":
            api.create(manifest("ServiceAccount", "default", item["metadata"]["name"]))
        elif item["kind"] == "Node":
            api.patch(made, {"spec": item["spec"]})
    for pod in later:
        [owner] = pod["metadata"]["ownerReferences"]
        owner["uid"] = uids[owner["kind"], owner["name"]]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(api.create, later))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_megabytes(plane: ControlPlane, arguments: Object) -> float:
    """Of the module's own process, as Ansible would start it."""
    file = plane.folder / "arguments.json"
    file.write_text(json.dumps({"ANSIBLE_MODULE_ARGS": {"kubeconfig": str(plane.kubeconfig), **arguments}}))
    # Started by a small process: a child's peak counts what its parent held at the fork.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", "plugins.modules.drain_info", str(file)]
    return int(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(paths.CHECKOUT)})) * 1024 / 1e6


def measure(plane: ControlPlane, purpose: str) -> bool:
    cluster = Cluster(Connection({"kubeconfig": str(plane.kubeconfig)}))
    params = {"nodes": None, "pools": None, "label_selector": None, "concurrent": None, "purpose": purpose}
    verdicts = Counter(node["verdict"] for node in drain_info(cluster, params)["nodes"])
    assert verdicts["drainable"] > verdicts["blocked"] > 0, f"the cluster is not the intended one: {verdicts}"

    def read() -> int:
        return sum(len(page["items"]) for kind in (NODE, POD, BUDGET) for page in cluster.pages(kind))

    rounds = [(seconds(read), seconds(lambda: drain_info(cluster, params))) for _ in range(ROUNDS)]
    reading, forecasting = (statistics.median(times) for times in zip(*rounds, strict=True))
    megabytes = peak_megabytes(plane, {"purpose": purpose})
    print(
        f"drain_info, purpose {purpose}: {forecasting:.2f} s, read {reading:.2f} s, ratio {forecasting / reading:.2f} "
        f"(at most {MOST_TIMES_THE_READ}), {megabytes:.0f} MB (at most {MOST_MEGABYTES}); {dict(verdicts)}"
    )
    return forecasting <= MOST_TIMES_THE_READ * reading and megabytes <= MOST_MEGABYTES


def main() -> None:
    with Sandbox.temporary("bench") as sandbox:
        plane = ControlPlane(sandbox)
        plane.start(controllers=False)
        load(plane.api)
        met = [measure(plane, purpose) for purpose in ("drain", "rollout")]
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
