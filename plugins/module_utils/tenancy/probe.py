"""The proof: on each node a pod that requests nothing sees no GPU, and a pod that requests one sees exactly one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ..addresses import host_name
from ..kube.client import Cluster
from ..kube.kinds import RUNTIME_CLASS, Object
from ..kube.node_wait import Outcome, node_results
from ..kube.own_namespace import OWN_NAMESPACE
from ..proof.node_gpus import gpu_users_on, offering_of
from ..proof.record import is_proved, record
from ..proof.smoke_pod import CUDA, Workload
from ..proof.trials import Trial, cordoned, free_resource, outcome_of, run_trials, sweep, unfit
from .runtime import VARIABLE, own_runtime_class
from .site import Site

PROOF_ANNOTATION = "gpufleet.openshift/tenancy-test"
# `null` shows that /dev was listed at all.
LOOK = Workload("The look at /dev", CUDA.image, "null", ("ls", "/dev"))


def _subject(site: Site, node: Object) -> Object:
    settings = {
        key: sorted(value) if isinstance(value, frozenset) else value for key, value in asdict(site.runtime).items()
    }
    return {"runtime": settings, "gpus": offering_of(node).as_data()}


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


def probe(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    site, timeout = Site.read(cluster), params["wait_timeout"]
    named = list(dict.fromkeys(map(host_name, params["nodes"] or ())))
    names = [name for name in named if site.vendors.get(name) != "amd"] if named else site.nodes_of("nvidia")
    outcomes: dict[str, Outcome] = {}
    for name in names:
        node = site.nodes.get(name)
        if node and params["reuse_proof"] and is_proved(node, PROOF_ANNOTATION, _subject(site, node)):
            outcomes[name] = outcome_of("passed", "passed earlier, with the same settings, cards and driver")
        elif outcome := unfit(name, node) or cordoned(site.nodes[name]):
            outcomes[name] = outcome if named else outcome_of("untested", f"not tested: {outcome.reason}")
        elif check_mode:
            outcomes[name] = outcome_of("planned", "would be tested")
    nodes = {name: site.nodes[name] for name in names if name not in outcomes}

    images = {host_name(entry.get("node")): entry.get("image") for entry in params["node_images"] or ()}
    looks = {
        name: replace(LOOK, image=(params["image"] or "").strip() or (images.get(name) or "").strip() or LOOK.image)
        for name in nodes
    }
    own_class = own_runtime_class(site.policy)
    # With CDI only this class reaches the toolkit, so the pod tries its hardest.
    runtime_class = own_class if nodes and site.runtime.cdi and cluster.get(RUNTIME_CLASS, own_class) else None
    greedy = {
        name: replace(look, env=((VARIABLE, "all"),), runtime_class=runtime_class) for name, look in looks.items()
    }
    sweep(cluster, OWN_NAMESPACE, () if check_mode else outcomes)
    unpaid = run_trials(cluster, OWN_NAMESPACE, {n: Trial(nodes[n], None, greedy[n]) for n in nodes}, timeout)
    free = {name: free_resource(node, gpu_users_on(cluster, name)) for name, node in nodes.items() if unpaid[name].ok}
    paid = run_trials(cluster, OWN_NAMESPACE, {n: Trial(nodes[n], r, looks[n]) for n, r in free.items() if r}, timeout)
    for name, node in nodes.items():
        outcomes[name] = verdict(unpaid[name], paid.get(name))
        record(cluster, node, PROOF_ANNOTATION, _subject(site, node), outcomes[name])
    warnings = [outcome.reason for outcome in outcomes.values() if outcome.details["result"] == "untested"]
    return {"nodes": node_results({name: outcomes[name] for name in names}), "warnings": warnings}
