"""Runs a GPU workload on each node, and records on the Node what passed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...addresses import host_name
from ...gpu.node_labels import vendor_of_resource
from ...gpu.node_reader import read_gpu_node
from ...gpu.pods import gpu_users_on
from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import Outcome, node_results
from ...kube.objects import name_of
from ...kube.own_namespace import OWN_NAMESPACE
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
from .record import is_proved, record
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

    @classmethod
    def read(cls, params: Mapping[str, Any]) -> SmokeTest:
        image, amd_image, namespace = ((params[name] or "").strip() for name in ("image", "amd_image", "namespace"))
        images = {"nvidia": image, "amd": amd_image}
        node_images = {host_name(entry["node"]): entry for entry in params["node_images"] or ()}
        return cls(images, namespace or OWN_NAMESPACE, params["reuse_proof"], params["wait_timeout"], node_images)

    def workload(self, node: str, vendor: str) -> Workload:
        usual = USUAL_WORKLOADS[vendor]
        if image := self.images.get(vendor):
            return replace(usual, image=image)
        own = self.node_images.get(node)
        return (
            replace(usual, image=own["image"].strip(), command=tuple(own["command"] or usual.command)) if own else usual
        )


def _is_proved(node: Object) -> bool:
    return is_proved(node, PROOF_ANNOTATION, read_gpu_node(node).summary())


def _test_or_outcome(cluster: Cluster, name: str, node: Object | None, test: SmokeTest) -> NodeTest | Outcome:
    if outcome := untestable(name, node):
        return outcome
    assert node
    # A pod gets one healthy device, so its success says nothing of one that is withheld.
    if shortfall := read_gpu_node(node).shortfall:
        advice = "The device plugin withholds a card that it finds unhealthy: read its log."
        return outcome_of("failed", f"Only {shortfall} on {name}. {advice}")
    if test.reuse_proof and _is_proved(node):
        return outcome_of("passed", "passed earlier, with the same cards and driver")
    if outcome := cordoned(node):
        return outcome
    resource = free_resource(node, gpu_users_on(cluster, name))
    if resource is None:
        return BUSY
    return NodeTest(node, resource, test.workload(name, vendor_of_resource(resource)))


def smoke_test(cluster: Cluster, names: Sequence[str], test: SmokeTest, check_mode: bool) -> dict[str, Any]:
    nodes = {name_of(node): node for node in cluster.items(NODE) if name_of(node) in names}
    planned = {name: _test_or_outcome(cluster, name, nodes.get(name), test) for name in names}
    tests = {name: each for name, each in planned.items() if isinstance(each, NodeTest)}
    outcomes = {name: each for name, each in planned.items() if isinstance(each, Outcome)}
    if check_mode:
        outcomes |= {name: outcome_of("planned", "would be tested") for name in tests}
        recorded = [name for name in tests if not _is_proved(nodes[name])]
    else:
        delete_leftover_pods(cluster, test.namespace, outcomes)
        outcomes |= run_node_tests(cluster, test.namespace, tests, test.wait_timeout)
        recorded = [
            name
            for name in tests
            if record(cluster, nodes[name], PROOF_ANNOTATION, read_gpu_node(nodes[name]).summary(), outcomes[name])
        ]
    described = {
        name: replace(
            outcomes[name],
            details={**outcomes[name].details, **read_gpu_node(nodes.get(name) or NODE.new(name)).summary()},
        )
        for name in names
    }
    return {"recorded": recorded, "nodes": node_results(described)}
