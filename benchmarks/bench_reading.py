"""The modules that read a whole cluster, on 250 nodes, 7,500 pods and 150 budgets, beside merely reading those."""

from __future__ import annotations

import functools
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.drains import large_cluster
from benchmarks.measuring import finish, seconds, within
from lab import paths
from lab.api import Api, Object, manifest
from lab.control_plane import ControlPlane
from lab.sandbox import Sandbox
from plugins.module_utils.cluster.drain.reading import BUDGET
from plugins.module_utils.cluster.drain.request import drain_info
from plugins.module_utils.gpu import cluster_gpus
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection
from plugins.module_utils.kube.kinds import NODE, POD
from plugins.module_utils.stack.tenancy.audit import audit

ROUNDS, MOST_TIMES_THE_READ, MOST_MEGABYTES = 5, 1.5, 200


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


def peak_megabytes(plane: ControlPlane, module: str, arguments: Object) -> float:
    """Of the module's own process, as Ansible would start it."""
    file = plane.folder / "arguments.json"
    file.write_text(json.dumps({"ANSIBLE_MODULE_ARGS": {"kubeconfig": str(plane.kubeconfig), **arguments}}))
    # Started by a small process: a child's peak counts what its parent held at the fork.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", f"plugins.modules.{module}", str(file)]
    return int(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(paths.CHECKOUT)})) * 1024 / 1e6


def measure(plane: ControlPlane) -> Iterator[bool]:
    cluster = Cluster(Connection({"kubeconfig": str(plane.kubeconfig)}))
    unset: Object = defaultdict(lambda: None)

    def read() -> None:
        for kind in (NODE, POD, BUDGET):
            page: Object = {"metadata": {"continue": None}}
            while "continue" in page["metadata"]:
                page = cluster.request(
                    "GET", kind.path(), query={"limit": 500, "continue": page["metadata"]["continue"]}
                )

    rows: list[tuple[str, Object, Callable[[Cluster, Object], Object], str]] = [
        ("drain_info", {"purpose": "drain"}, drain_info, "nodes"),
        ("drain_info", {"purpose": "rollout"}, drain_info, "nodes"),
        ("gpu_cluster_info", {}, cluster_gpus.report, "nodes"),
        ("gpu_tenancy_info", {}, audit, "exposed"),
    ]
    for module, arguments, function, listed in rows:
        work = functools.partial(function, cluster, unset | arguments)
        title = f"{module} {' '.join(arguments.values())}".strip()
        assert len(work()[listed]) >= large_cluster.NODES, "the cluster is not the intended one"
        rounds = [(seconds(work), seconds(read)) for _ in range(ROUNDS)]
        ours, reading = map(statistics.median, zip(*rounds, strict=True))
        yield within(f"{title}, beside the bare read", ours, reading, MOST_TIMES_THE_READ)
        yield within(f"{title}, memory", peak_megabytes(plane, module, arguments), MOST_MEGABYTES, 1, "MB")


def main() -> None:
    with Sandbox.temporary("bench") as sandbox:
        plane = ControlPlane(sandbox, go_settings={})  # one thread would slow the bare read
        plane.start(controllers=False)
        load(plane.api)
        finish(measure(plane))


if __name__ == "__main__":
    main()
