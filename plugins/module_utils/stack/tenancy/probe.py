"""The proof: on each node a pod that requests nothing sees no GPU, and a pod that requests one sees exactly one."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ...addresses import host_name
from ...gpu.dra import DraGpus
from ...gpu.pods import gpu_users_on
from ...kube.client import Cluster
from ...kube.kinds import RUNTIME_CLASS, Object
from ...kube.node_wait import Outcome, node_results
from ...kube.objects import dig, name_of
from ...kube.own_namespace import OWN_NAMESPACE
from ...kube.waiter import WaitTimeout
from ..proof.pod_runner import (
    NodeTest,
    cordoned,
    delete_leftover_pods,
    free_resource,
    outcome_of,
    run_node_tests,
    untestable,
)
from ..proof.record import is_proved, record
from ..proof.smoke_pod import CUDA, Workload
from .gpu_stack import GpuStack
from .operands import wait_for_setting
from .rollback import roll_back
from .runtime import VARIABLE, entry_of, own_runtime_class

PROOF_ANNOTATION = "gpufleet.openshift/tenancy-test"
# `null` shows that /dev was listed at all.
LIST_DEVICES = Workload("The listing of /dev", CUDA.image, "null", ("ls", "/dev"))
# A new toolkit pod is Ready some seconds before it has installed anything, so a wrong count is tried again this long.
SETTLING_SECONDS, RETRY_SECONDS = 60, 2


def _subject(stack: GpuStack, node: Object) -> Object:
    settings = {
        key: sorted(value) if isinstance(value, frozenset) else value for key, value in asdict(stack.runtime).items()
    }
    return {"runtime": settings, "gpus": stack.gpus(name_of(node)).summary()}


def _gpus_seen(run: Outcome | None) -> int | None:
    if run is None or run.details["result"] != "passed":
        return None
    return sum(bool(re.fullmatch(r"nvidia\d+", device)) for device in run.details["log"].split())


def verdict(no_request: Outcome, with_request: Outcome | None) -> Outcome:
    """`with_request` is None on a node whose GPUs are all in use."""
    without, with_one = _gpus_seen(no_request), _gpus_seen(with_request)
    if without:
        outcome = outcome_of("failed", f"A pod that set {VARIABLE}=all and requested no GPU saw {without}.")
    elif failed := next((run for run in (no_request, with_request) if run and not run.ok), None):
        outcome = failed
    elif with_one is None:
        outcome = outcome_of("busy", "a pod with no request saw no GPU; all are in use, so none could be requested")
    elif with_one != 1:
        outcome = outcome_of("failed", f"A pod that requested one GPU saw {with_one}. See gpu_tenancy_info's problems.")
    else:
        outcome = outcome_of("passed", "a pod with no request saw no GPU, and a pod that requested one saw one")
    details = {"result": outcome.details["result"], "seen_without_request": without, "seen_with_request": with_one}
    return replace(outcome, details=details)


def _is_miscount(outcome: Outcome) -> bool:
    return bool(outcome.details.get("seen_without_request")) or outcome.details.get("seen_with_request") == 0


def _run_tests(
    cluster: Cluster, stack: GpuStack, workloads: Mapping[str, Workload], timeout: float
) -> dict[str, Outcome]:
    """The pod with a request runs first: once it sees its GPU, the toolkit is ready for the other pod's test."""
    own_class = own_runtime_class(stack.policy)
    # With CDI only this RuntimeClass reaches the toolkit, so the test must use it.
    has_class = stack.runtime.cdi and not stack.runtime.nri and cluster.get(RUNTIME_CLASS, own_class)
    dra = DraGpus.of(cluster)
    free = {name: free_resource(stack.nodes[name], gpu_users_on(cluster, name, dra), dra) for name in workloads}
    tests = {name: NodeTest(stack.nodes[name], free[name], workloads[name]) for name in workloads if free[name]}
    with_request = run_node_tests(cluster, OWN_NAMESPACE, tests, timeout)
    asking_all = {
        name: replace(workload, env=((VARIABLE, "all"),), runtime_class=own_class if has_class else None)
        for name, workload in workloads.items()
        if name not in with_request or with_request[name].ok
    }
    tests = {name: NodeTest(stack.nodes[name], None, workload) for name, workload in asking_all.items()}
    no_request = run_node_tests(cluster, OWN_NAMESPACE, tests, timeout)
    return {name: verdict(no_request.get(name) or with_request[name], with_request.get(name)) for name in workloads}


def _test_until_settled(
    cluster: Cluster, stack: GpuStack, workloads: Mapping[str, Workload], timeout: float
) -> dict[str, Outcome]:
    retry_for = min(timeout, SETTLING_SECONDS) if stack.runtime.is_guarded else 0
    # After CDI is switched, a pass with the old operands proves nothing. A stuck operand fails the test below.
    spec = dig(stack.policy, "spec", default={})
    with contextlib.suppress(WaitTimeout):
        for step in stack.runtime.guard_steps(spec) if retry_for else ():
            if step[1] == entry_of(spec, step[0]):
                wait_for_setting(cluster, stack, step, None, workloads.keys(), timeout)
    outcomes, deadline = _run_tests(cluster, stack, workloads, timeout), time.monotonic() + retry_for
    while time.monotonic() < deadline and (again := {n: workloads[n] for n in workloads if _is_miscount(outcomes[n])}):
        time.sleep(RETRY_SECONDS)
        outcomes |= _run_tests(cluster, stack, again, timeout)
    return outcomes


def _settings_break_requests(outcomes: Mapping[str, Outcome]) -> bool:
    """True if every pod that requested a GPU and ran saw none."""
    return {outcome.details.get("seen_with_request") for outcome in outcomes.values()} - {None} == {0}


def probe(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    stack, timeout = GpuStack.read(cluster), params["wait_timeout"]
    named = list(dict.fromkeys(map(host_name, params["nodes"] or ())))
    skipped = set(map(host_name, params["skip_nodes"] or ()))
    among = set(map(host_name, params["among_nodes"] or stack.nodes))
    found = [name for name in stack.nodes_of("nvidia") if name in among]
    names = [name for name in named or found if stack.vendors.get(name) != "amd" and name not in skipped]
    outcomes: dict[str, Outcome] = {}
    for name in names:
        node = stack.nodes.get(name)
        if node and params["reuse_proof"] and is_proved(node, PROOF_ANNOTATION, _subject(stack, node)):
            outcomes[name] = outcome_of("passed", "passed earlier, with the same settings, cards and driver")
        elif outcome := untestable(name, node, stack.dra) or cordoned(stack.nodes[name]):
            outcomes[name] = outcome if named else outcome_of("untested", f"not tested: {outcome.reason}")
        elif check_mode:
            outcomes[name] = outcome_of("planned", "would be tested")

    images = {host_name(entry.get("node")): entry.get("image") for entry in params["node_images"] or ()}
    chosen = {name: (params["image"] or "").strip() or (images.get(name) or "").strip() for name in names}
    untested = [name for name in names if name not in outcomes]
    workloads = {name: replace(LIST_DEVICES, image=chosen[name] or LIST_DEVICES.image) for name in untested}
    delete_leftover_pods(cluster, OWN_NAMESPACE, () if check_mode else outcomes)
    tested = _test_until_settled(cluster, stack, workloads, timeout) if workloads else {}
    for name, outcome in tested.items():
        record(cluster, stack.nodes[name], PROOF_ANNOTATION, _subject(stack, stack.nodes[name]), outcome)
    rolls_back = bool(params["roll_back_to"]) and _settings_break_requests(tested)
    if rolls_back:
        roll_back(cluster, stack, params["roll_back_to"], timeout)
        after = "The guard's settings were rolled back, so the leak is open. gpu_tenancy_mode: audit goes on without."
        tested = {name: outcome_of("failed", f"{each.reason.rstrip('.')}. {after}") for name, each in tested.items()}
    outcomes |= tested
    return {
        "changed": rolls_back,
        "nodes": node_results({name: outcomes[name] for name in names}),
        "warnings": [outcome.reason for outcome in outcomes.values() if outcome.details["result"] == "untested"],
    }
