"""Runs a GPU workload on each node, and records on the Node what passed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...addresses import host_name
from ...gpu.dra import DraGpus
from ...gpu.node_labels import vendor_of_resource
from ...gpu.pods import gpu_users_on
from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import Outcome, node_results
from ...kube.objects import dig, name_of, true_condition
from ...kube.own_namespace import OWN_NAMESPACE
from ..dra import gpus_of
from .pod_runner import (
    BUSY,
    NodeTest,
    cordoned,
    delete_leftover_pods,
    free_resource,
    outcome_of,
    run_node_tests,
    untestable,
)
from .record import is_proved, kernel_of, proof_of, record
from .smoke_pod import CUDA, ROCM, Workload

PROOF_ANNOTATION = "gpufleet.openshift/smoke-test"
USUAL_WORKLOADS = {"nvidia": CUDA, "amd": ROCM}


@dataclass(frozen=True)
class SmokeTest:
    images: Mapping[str, str]  # by vendor, where the user has named one
    namespace: str
    reuse_proof: bool
    wait_timeout: float
    node_images: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by node
    tolerate_cordon: bool = False

    @classmethod
    def read(cls, params: Mapping[str, Any]) -> SmokeTest:
        image, amd_image, namespace = ((params[name] or "").strip() for name in ("image", "amd_image", "namespace"))
        images = {"nvidia": image, "amd": amd_image}
        node_images = {host_name(entry["node"]): entry for entry in params["node_images"] or ()}
        reuses, seconds, tolerates = (params[name] for name in ("reuse_proof", "wait_timeout", "tolerate_cordon"))
        return cls(images, namespace or OWN_NAMESPACE, reuses, seconds, node_images, tolerates)

    def workload(self, node: str, vendor: str) -> Workload:
        usual = USUAL_WORKLOADS[vendor]
        if image := self.images.get(vendor):
            return replace(usual, image=image)
        own = self.node_images.get(node)
        return (
            replace(usual, image=own["image"].strip(), command=tuple(own["command"] or usual.command)) if own else usual
        )


def _is_proved(node: Object, dra: DraGpus) -> bool:
    return is_proved(node, PROOF_ANNOTATION, gpus_of(node, dra).summary(), kernel_of(node))


def _record(cluster: Cluster, node: Object, outcome: Outcome, dra: DraGpus) -> bool:
    return record(cluster, node, PROOF_ANNOTATION, gpus_of(node, dra).summary(), outcome, kernel_of(node))


def why_unproved(node: Object, dra: DraGpus) -> str:
    """Why its record does not show that its GPUs work on the kernel that it runs. Empty if it does."""
    proof, kernel = proof_of(node, PROOF_ANNOTATION), kernel_of(node)
    if not kernel or proof.get("kernel") == kernel or gpus_of(node, dra).vm_offer:
        return ""
    lead = f"It has not been proved on its kernel {kernel}"
    if not proof:
        return f"{lead}, or on any other"
    if "kernel" in proof:
        return f"{lead}, only on {proof['kernel']}"
    # A new kernel takes a reboot, so a node that has been Ready since its proof still runs the same.
    ready_since = dig(true_condition(node, "Ready"), "lastTransitionTime")
    is_same_boot = ready_since and ready_since <= str(proof.get("time", ""))
    return "" if is_same_boot else f"{lead}: its last proof names no kernel, and it may have rebooted since"


def _details(node: Object, has_just_passed: bool, dra: DraGpus) -> dict[str, Any]:
    """`node` is as it was before the test."""
    return {
        **gpus_of(node, dra).summary(),
        "kernel": kernel_of(node) or None,
        "proved_kernel": (kernel_of(node) if has_just_passed else proof_of(node, PROOF_ANNOTATION).get("kernel"))
        or None,
        "unproved": "" if has_just_passed else why_unproved(node, dra),
    }


def _test_or_outcome(
    cluster: Cluster, name: str, node: Object | None, test: SmokeTest, dra: DraGpus
) -> NodeTest | Outcome:
    if outcome := untestable(name, node, dra):
        return outcome
    assert node
    # A pod gets one healthy device, so its success says nothing of one that is withheld.
    gpus = gpus_of(node, dra)
    if shortfall := gpus.shortfall:
        driver = "DRA driver" if gpus.allocation == "dra" else "device plugin"
        advice = f"The {driver} withholds a card that it finds unhealthy: read its log."
        return outcome_of("failed", f"Only {shortfall} on {name}. {advice}")
    if test.reuse_proof and _is_proved(node, dra):
        return outcome_of("passed", "passed earlier, with the same cards and driver")
    if not test.tolerate_cordon and (outcome := cordoned(node)):
        return outcome
    resource = free_resource(node, gpu_users_on(cluster, name, dra), dra)
    if resource is None:
        return BUSY
    return NodeTest(node, resource, test.workload(name, vendor_of_resource(resource)), test.tolerate_cordon)


def smoke_test(cluster: Cluster, names: Sequence[str], test: SmokeTest, check_mode: bool) -> dict[str, Any]:
    nodes = {name_of(node): node for node in cluster.items(NODE) if name_of(node) in names}
    dra = DraGpus.of(cluster)
    planned = {name: _test_or_outcome(cluster, name, nodes.get(name), test, dra) for name in names}
    tests = {name: each for name, each in planned.items() if isinstance(each, NodeTest)}
    outcomes = {name: each for name, each in planned.items() if isinstance(each, Outcome)}
    if check_mode:
        outcomes |= {name: outcome_of("planned", "would be tested") for name in tests}
        recorded = [name for name in tests if not _is_proved(nodes[name], dra)]
    else:
        delete_leftover_pods(cluster, test.namespace, outcomes)
        outcomes |= run_node_tests(cluster, test.namespace, tests, test.wait_timeout)
        recorded = [name for name in tests if _record(cluster, nodes[name], outcomes[name], dra)]
    passed = {name for name in tests if outcomes[name].details["result"] == "passed"}
    described = {
        name: replace(
            outcomes[name],
            details={**outcomes[name].details, **_details(nodes.get(name) or NODE.new(name), name in passed, dra)},
        )
        for name in names
    }
    return {"recorded": recorded, "nodes": node_results(described)}
