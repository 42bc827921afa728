"""The proof: on each node a pod that requests nothing sees no GPU, and a pod that requests one sees exactly one."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ...addresses import host_name
from ...gpu.node_reader import read_gpu_node
from ...gpu.pods import gpu_users_on
from ...kube.client import Cluster
from ...kube.kinds import RUNTIME_CLASS, Object
from ...kube.node_wait import Outcome, node_results
from ...kube.objects import dig
from ...kube.own_namespace import OWN_NAMESPACE
from ...kube.waiter import WaitTimeout
from ..proof.record import is_proved, record
from ..proof.smoke_pod import CUDA, Workload
from ..proof.trials import Trial, cordoned, free_resource, outcome_of, run_trials, sweep, unfit
from .operands import wait_for_setting
from .rollback import roll_back
from .runtime import VARIABLE, entry_of, own_runtime_class
from .site import Site

PROOF_ANNOTATION = "gpufleet.openshift/tenancy-test"
# `null` shows that /dev was listed at all.
LOOK = Workload("The look at /dev", CUDA.image, "null", ("ls", "/dev"))
# A new toolkit pod is Ready some seconds before it has installed anything, so a wrong count is tried again this long.
SETTLING_SECONDS, RETRY_SECONDS = 60, 2


def _subject(site: Site, node: Object) -> Object:
    settings = {
        key: sorted(value) if isinstance(value, frozenset) else value for key, value in asdict(site.runtime).items()
    }
    return {"runtime": settings, "gpus": read_gpu_node(node).summary()}


def _gpus_seen(look: Outcome | None) -> int | None:
    if look is None or look.details["result"] != "passed":
        return None
    return sum(bool(re.fullmatch(r"nvidia\d+", device)) for device in look.details["log"].split())


def verdict(unpaid: Outcome, paid: Outcome | None) -> Outcome:
    """`paid` is None on a node whose GPUs are all in use."""
    without, with_one = _gpus_seen(unpaid), _gpus_seen(paid)
    if without:
        outcome = outcome_of("failed", f"A pod that set {VARIABLE}=all and requested no GPU saw {without}.")
    elif failed := next((look for look in (unpaid, paid) if look and not look.ok), None):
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


def _look(cluster: Cluster, site: Site, looks: Mapping[str, Workload], timeout: float) -> dict[str, Outcome]:
    """The pod with a request runs first: once it sees its GPU, the toolkit is ready for the other pod's test."""
    own_class = own_runtime_class(site.policy)
    # With CDI only this RuntimeClass reaches the toolkit, so the test must use it.
    has_class = site.runtime.cdi and not site.runtime.nri and cluster.get(RUNTIME_CLASS, own_class)
    free = {name: free_resource(site.nodes[name], gpu_users_on(cluster, name)) for name in looks}
    trials = {name: Trial(site.nodes[name], resource, looks[name]) for name, resource in free.items() if resource}
    paid = run_trials(cluster, OWN_NAMESPACE, trials, timeout)
    greedy = {
        name: replace(look, env=((VARIABLE, "all"),), runtime_class=own_class if has_class else None)
        for name, look in looks.items()
        if name not in paid or paid[name].ok
    }
    unpaid = run_trials(cluster, OWN_NAMESPACE, {n: Trial(site.nodes[n], None, greedy[n]) for n in greedy}, timeout)
    return {name: verdict(unpaid.get(name) or paid[name], paid.get(name)) for name in looks}


def _look_until_settled(
    cluster: Cluster, site: Site, looks: Mapping[str, Workload], timeout: float
) -> dict[str, Outcome]:
    patience = min(timeout, SETTLING_SECONDS) if site.runtime.is_guarded else 0
    # After CDI is switched, a pass with the old operands proves nothing. A stuck operand fails the test below.
    spec = dig(site.policy, "spec", default={})
    with contextlib.suppress(WaitTimeout):
        for step in site.runtime.guard_steps(spec) if patience else ():
            if step[1] == entry_of(spec, step[0]):
                wait_for_setting(cluster, site, step, None, looks.keys(), timeout)
    outcomes, deadline = _look(cluster, site, looks, timeout), time.monotonic() + patience
    while time.monotonic() < deadline and (again := {n: looks[n] for n in looks if _is_miscount(outcomes[n])}):
        time.sleep(RETRY_SECONDS)
        outcomes |= _look(cluster, site, again, timeout)
    return outcomes


def _settings_are_at_fault(outcomes: Mapping[str, Outcome]) -> bool:
    """True if every pod that requested a GPU and ran saw none."""
    return {outcome.details.get("seen_with_request") for outcome in outcomes.values()} - {None} == {0}


def probe(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    site, timeout = Site.read(cluster), params["wait_timeout"]
    named = list(dict.fromkeys(map(host_name, params["nodes"] or ())))
    skipped = set(map(host_name, params["skip_nodes"] or ()))
    among = set(map(host_name, params["among_nodes"] or site.nodes))
    found = [name for name in site.nodes_of("nvidia") if name in among]
    names = [name for name in named or found if site.vendors.get(name) != "amd" and name not in skipped]
    outcomes: dict[str, Outcome] = {}
    for name in names:
        node = site.nodes.get(name)
        if node and params["reuse_proof"] and is_proved(node, PROOF_ANNOTATION, _subject(site, node)):
            outcomes[name] = outcome_of("passed", "passed earlier, with the same settings, cards and driver")
        elif outcome := unfit(name, node) or cordoned(site.nodes[name]):
            outcomes[name] = outcome if named else outcome_of("untested", f"not tested: {outcome.reason}")
        elif check_mode:
            outcomes[name] = outcome_of("planned", "would be tested")

    images = {host_name(entry.get("node")): entry.get("image") for entry in params["node_images"] or ()}
    looks = {
        name: replace(LOOK, image=(params["image"] or "").strip() or (images.get(name) or "").strip() or LOOK.image)
        for name in names
        if name not in outcomes
    }
    sweep(cluster, OWN_NAMESPACE, () if check_mode else outcomes)
    tested = _look_until_settled(cluster, site, looks, timeout) if looks else {}
    for name, outcome in tested.items():
        record(cluster, site.nodes[name], PROOF_ANNOTATION, _subject(site, site.nodes[name]), outcome)
    rolls_back = bool(params["roll_back_to"]) and _settings_are_at_fault(tested)
    if rolls_back:
        roll_back(cluster, site, params["roll_back_to"], timeout)
        after = "The guard's settings were rolled back, so the leak is open. gpu_tenancy_mode: audit goes on without."
        tested = {name: outcome_of("failed", f"{each.reason.rstrip('.')}. {after}") for name, each in tested.items()}
    outcomes |= tested
    return {
        "changed": rolls_back,
        "nodes": node_results({name: outcomes[name] for name in names}),
        "warnings": [outcome.reason for outcome in outcomes.values() if outcome.details["result"] == "untested"],
    }
