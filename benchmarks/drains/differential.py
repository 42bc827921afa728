"""Forecasts random clusters, then really drains them with `oc adm drain`, and compares.

python -m benchmarks.drains.differential --cases 280
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import os
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.drains.cases import HIGH_PRIORITY, THEMES, Case, theme_of
from lab import paths
from lab.api import ApiFailure, Object, manifest, path_of
from lab.nodes import ready_condition
from lab.openshift import OpenShift
from lab.sandbox import Sandbox, wait_until
from lab.standins.base import is_ready, labels_of, name_of
from lab.standins.pods import BEHAVIOUR
from plugins.module_utils.cluster.drain.request import drain_info
from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.connection import Connection

BATCH = 56
# Seconds without any change. A hang needs more than the scheduler's longest back-off (10) plus oc's retry (5).
SETTLED_AFTER, HUNG_AFTER, PATIENCE = 3, 20, 900
DRAIN = ["adm", "drain", "--force", "--ignore-daemonsets", "--delete-emptydir-data"]  # as the MCO does


@dataclass
class Result:
    case: str
    theme: str
    verdict: str
    reasons: list[str]
    dry_run_passed: bool
    hung: bool
    messages: list[str]


class Batch:
    """Cases that share one control plane."""

    def __init__(self, cluster: OpenShift, cases: Sequence[Case]) -> None:
        self.cluster, self.api, self.cases = cluster, cluster.api, cases

    def build(self) -> None:
        self.api.create(HIGH_PRIORITY)
        self.cluster.add_node("canary", "192.0.2.49")
        with ThreadPoolExecutor(4) as threads:
            for step in (self._create, self._open_late_nodes, self._let_time_pass):
                list(threads.map(step, self.cases))
                self._wait_until_quiet(SETTLED_AFTER)

    def _create(self, case: Case) -> None:
        self.api.create(manifest("Namespace", case.name))
        for node in case.nodes:
            self.api.patch(self.api.create(node), {"spec": node["spec"]})
        for name in case.late:
            self._cordon(name, True)
        wait_until(lambda: self.api.get("ServiceAccount", "default", case.name), "a service account", PATIENCE)
        for item in case.objects():
            self.api.create(item)

    def _open_late_nodes(self, case: Case) -> None:
        for name in case.late:
            self._cordon(name, False)

    def _let_time_pass(self, case: Case) -> None:
        for item in case.later:
            self.api.create(item)
        for name in case.cordoned:
            self._cordon(name, True)
        for name in case.not_ready:
            self.api.set_status(manifest("Node", name), {"conditions": [ready_condition(False)]})
            self._taint(name, "node.kubernetes.io/not-ready", True)
        for prefix in case.falls_sick:
            if pods := sorted(
                (p for p in self.api.list("Pod", case.name) if name_of(p).startswith(prefix)), key=name_of
            ):
                self.api.patch(case.chance.choice(pods), {"metadata": {"annotations": {BEHAVIOUR: "crash-loop"}}})
        if case.loses_account:
            self.api.delete(manifest("ServiceAccount", "main", case.name))
            wait_until(lambda: self._refuses_pods(case), "admission to miss the account", PATIENCE)
            self.api.patch(manifest("Deployment", "main", case.name), {"spec": {"replicas": case.main.replicas + 1}})

    def _refuses_pods(self, case: Case) -> bool:
        spec = {"serviceAccountName": "main", "containers": [{"name": "main", "image": "probe"}]}
        return self._is_refused(path_of("Pod", "", case.name), manifest("Pod", "probe", case.name, spec=spec))

    def _is_refused(self, path: str, body: Object) -> bool:
        try:
            self.api.request("POST", path, body, dryRun="All")
        except ApiFailure as failure:
            return failure.status != 404
        return False

    def _cordon(self, name: str, cordoned: bool) -> None:
        self.api.patch(manifest("Node", name), {"spec": {"unschedulable": cordoned}})
        self._taint(name, "node.kubernetes.io/unschedulable", cordoned)

    def _taint(self, name: str, key: str, present: bool) -> None:
        """What the node lifecycle controller does, which the lab cannot run without heartbeats."""
        node = self.api.request("GET", path_of("Node", name))
        taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != key]
        self.api.patch(node, {"spec": {"taints": taints + [{"key": key, "effect": "NoSchedule"}] * present}})

    def _canary_passes(self) -> None:
        """Returns once controllers, scheduler and kubelet have worked through all that was queued before."""
        labels = {"canary": uuid.uuid4().hex}
        pod = {"nodeSelector": {"kubernetes.io/hostname": "canary"}, "containers": [{"name": "main", "image": "app"}]}
        selector, name = {"matchLabels": labels}, f"canary-{labels['canary']}"
        spec = {"selector": selector, "template": {"metadata": {"labels": labels}, "spec": pod}}
        self.api.create(manifest("Deployment", name, "default", spec=spec))
        self.api.create(
            manifest("PodDisruptionBudget", name, "default", spec={"selector": selector, "minAvailable": 1})
        )
        path = path_of("PodDisruptionBudget", name, "default")
        wait_until(lambda: self.api.request("GET", path)["status"].get("currentHealthy"), "the canary", PATIENCE)

    def _state(self) -> object:
        pods = [
            (
                pod["metadata"]["uid"],
                pod["spec"].get("nodeName"),
                is_ready(pod),
                pod["metadata"].get("deletionTimestamp"),
            )
            for pod in self.api.list("Pod")
            if "canary" not in labels_of(pod)
        ]
        budgets = [b for b in self.api.list("PodDisruptionBudget") if b["metadata"]["namespace"] != "default"]
        return pods, [(b["status"].get("disruptionsAllowed"), b["status"].get("observedGeneration")) for b in budgets]

    def _a_job_is_backing_off(self) -> bool:
        return any(
            job["status"].get("active", 0) < job["spec"]["parallelism"]
            and job["status"].get("failed", 0) <= job["spec"]["backoffLimit"]
            and name_of(job) == "main"
            for job in self.api.list("Job")
        )

    def _a_budget_is_about_to_recover(self) -> bool:
        """A budget that missed an eviction leaves out the successor of the same name, for two minutes."""
        return any(budget["status"].get("disruptedPods") for budget in self.api.list("PodDisruptionBudget"))

    def _wait_until_quiet(self, seconds: float) -> None:
        """Quiet means that nothing changed in that time, between two proofs that the control plane keeps up."""

        def stays_the_same() -> bool:
            self._canary_passes()
            state, since = self._state(), time.monotonic()
            while time.monotonic() - since < seconds:
                time.sleep(min(seconds, 4))
                if self._state() != state:
                    return False
            self._canary_passes()
            return self._state() == state and not (self._a_job_is_backing_off() or self._a_budget_is_about_to_recover())

        wait_until(stays_the_same, "the cluster to come to rest", PATIENCE)

    def forecast(self) -> dict[str, Object]:
        cluster = Cluster(Connection({"kubeconfig": str(self.cluster.kubeconfig)}))
        found: dict[str, Object] = {}
        for size in {len(case.targets) for case in self.cases}:
            nodes = [name for case in self.cases if len(case.targets) == size for name in case.targets]
            params = {"nodes": nodes, "concurrent": size, "pools": None, "label_selector": None, "purpose": None}
            found |= {node["name"]: node for node in drain_info(cluster, params)["nodes"]}
        return found

    def _start_oc(self, node: str, *options: str) -> tuple[subprocess.Popen[bytes], Path]:
        """The drain, and the file of its output."""
        folder = self.cluster.sandbox.folder
        command = [str(paths.kubernetes_bin("1.34") / "oc"), f"--kubeconfig={self.cluster.kubeconfig}", *DRAIN]
        environment = {"HOME": str(folder), "PATH": os.environ["PATH"], "GOMAXPROCS": "1"}
        log = folder / "log" / f"drain-{node}.log"
        with log.open("wb") as out:
            return subprocess.Popen([*command, node, *options], stdout=out, stderr=out, env=environment), log

    @contextlib.contextmanager
    def _oc(self, *options: str) -> Iterator[dict[str, tuple[subprocess.Popen[bytes], Path]]]:
        running = {}
        try:
            for name in (name for case in self.cases for name in case.targets):
                running[name] = self._start_oc(name, *options)
            yield running
        finally:
            for process, _ in running.values():
                process.kill()
                process.wait()

    def dry_run(self) -> dict[str, bool]:
        """It retries a refusal for ever, so its first 429 counts as its answer."""
        with self._oc("--dry-run=server", "--v=6") as running:

            def answered() -> bool:
                return all(p.poll() is not None or "429 Too Many" in log.read_text() for p, log in running.values())

            wait_until(answered, "the dry runs", PATIENCE)
            return {name: process.poll() == 0 for name, (process, _) in running.items()}

    def drain(self) -> dict[str, bool]:
        """Whether each drain finished. One that did not is at rest, and the API refuses each pod that is left."""
        for name in (name for case in self.cases for name in case.targets):
            self._cordon(name, True)
        pods = [
            pod
            for pod in self.api.list("Pod")
            if pod["metadata"].get("ownerReferences", [{}])[0].get("kind") != "DaemonSet"
        ]
        listed = {pod["metadata"]["uid"] for pod in pods}
        with self._oc() as running:

            def is_decided(name: str) -> bool:
                process, log = running[name]
                if process.poll() == 0 or (process.poll() and "more than one PodDisruptionBudget" in log.read_text()):
                    return True
                if process.poll():
                    # As when a loaded API server times out. That says nothing about the drain, so it goes on.
                    print(f"oc is started again for {name}, after: {log.read_text()[-200:]}", flush=True)
                    running[name] = self._start_oc(name)
                    return False
                left = [
                    p
                    for p in self.api.list("Pod", fieldSelector=f"spec.nodeName={name}")
                    if p["metadata"]["uid"] in listed
                ]
                return bool(left) and all(map(self._cannot_leave, left))

            def all_decided() -> bool:
                self._wait_until_quiet(HUNG_AFTER)
                return all([*map(is_decided, running)])

            wait_until(all_decided, "the drains to finish or hang", PATIENCE)
            return {name: process.poll() == 0 for name, (process, _) in running.items()}

    def _cannot_leave(self, pod: Object) -> bool:
        identity = {key: pod["metadata"][key] for key in ("name", "namespace")}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": identity}
        is_terminating = "deletionTimestamp" in pod["metadata"]
        return is_terminating or self._is_refused(f"{path_of('Pod', *identity.values())}/eviction", eviction)


def run_batch(seeds: Sequence[int]) -> list[Result]:
    with Sandbox.temporary("drains") as sandbox:
        cluster = OpenShift(sandbox)
        cluster.install(nodes=False)
        cluster.start_standins("pods")
        batch = Batch(cluster, [Case(seed) for seed in seeds])
        batch.build()
        forecast, dry_run, finished = batch.forecast(), batch.dry_run(), batch.drain()
    results = []
    for case in batch.cases:
        verdicts = [forecast[name]["verdict"] for name in case.targets]
        blockers = [blocker for name in case.targets for blocker in forecast[name]["blockers"]]
        results.append(
            Result(
                case.name,
                case.theme,
                verdict=next(verdict for verdict in ("blocked", "unknown", "drainable") if verdict in verdicts),
                reasons=sorted({blocker["reason"] for blocker in blockers}),
                dry_run_passed=all(dry_run[name] for name in case.targets),
                hung=not all(finished[name] for name in case.targets),
                messages=[blocker["message"] for blocker in blockers],
            )
        )
    return results


def missed_targets(results: Sequence[Result]) -> list[str]:
    """Those that hold for any number of cases."""
    wrong = {
        "drainable but hung": ([r for r in results if r.verdict == "drainable" and r.hung], 0.0),
        "blocked but finished": ([r for r in results if r.verdict == "blocked" and not r.hung], 0.02),
        "unknown": ([r for r in results if r.verdict == "unknown"], 0.05),
    }
    return [
        f"{what}: {', '.join(result.case for result in found)}"
        for what, (found, share) in wrong.items()
        if len(found) > share * len(results)
    ]


def report(results: Sequence[Result]) -> str:
    lines = [f"{len(results)} cases", f"{'':32}{'finished':>9}{'hung':>6}"]
    rows = {f"forecast: {v}": [r for r in results if r.verdict == v] for v in ("drainable", "blocked", "unknown")}
    rows["--dry-run=server: passes"] = [result for result in results if result.dry_run_passed]
    rows["--dry-run=server: refused"] = [result for result in results if not result.dry_run_passed]
    lines += [f"{label:32}{sum(not r.hung for r in row):9}{sum(r.hung for r in row):6}" for label, row in rows.items()]
    reasons = Counter(reason for r in results if r.hung and r.verdict == "blocked" for reason in r.reasons)
    return "\n".join([*lines, "Hangs by the blocker named: " + ", ".join(f"{k} {n}" for k, n in reasons.most_common())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=280)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--themes", nargs="+", choices=THEMES, default=THEMES, help="pass over the other themes' seeds")
    parser.add_argument("--results", type=Path, help="append each case's result to this file, as a line of JSON")
    options = parser.parse_args()
    wanted = (seed for seed in itertools.count(options.first_seed) if theme_of(seed) in options.themes)
    seeds, results = list(itertools.islice(wanted, options.cases)), []
    for start in range(0, len(seeds), BATCH):
        results += (batch := run_batch(seeds[start : start + BATCH]))
        print(f"{len(results)} of {len(seeds)} cases done", flush=True)
        with (options.results or Path(os.devnull)).open("a") as file:
            file.writelines(json.dumps(asdict(result)) + "\n" for result in batch)
    print(report(results))
    sys.exit("\n".join(missed_targets(results)) or 0)


if __name__ == "__main__":
    main()
