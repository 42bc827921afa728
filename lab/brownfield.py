"""Someone else's install of NFD and the GPU Operator: other names, Argo CD's marks, and NFD settings meant for AMD."""

from __future__ import annotations

from lab.api import Object, manifest
from lab.catalog import GPU_OPERATOR, packages
from lab.openshift import OpenShift
from lab.sandbox import wait_until

TRACKING = "argocd.argoproj.io/tracking-id"
NAMESPACES = {"nfd": "platform-nfd", GPU_OPERATOR: "platform-gpu"}
VENDOR_AND_DEVICE = "sources:\n  pci:\n    deviceLabelFields: [vendor, device]\n"


def _owned(kind: str, name: str, namespace: str = "", **body: Object) -> Object:
    return manifest(kind, name, namespace, {"annotations": {TRACKING: f"platform:/{kind}:{namespace}/{name}"}}, **body)


def install(cluster: OpenShift) -> None:
    """Needs the stand-ins running. compute-0 was labelled by a rule that knows only its own card."""
    api = cluster.api
    offered = {p.name: p for p in packages(cluster.release) if p.catalog != "community-operators"}
    for package, namespace in NAMESPACES.items():
        source = {"source": offered[package].catalog, "sourceNamespace": "openshift-marketplace"}
        api.create(_owned("Namespace", namespace))
        api.create(_owned("OperatorGroup", "platform", namespace, spec={"targetNamespaces": [namespace]}))
        api.create(_owned("Subscription", "platform", namespace, spec={"name": package, "channel": "stable", **source}))

    def phases() -> list[str]:
        return [csv.get("status", {}).get("phase") for csv in api.list("ClusterServiceVersion")]

    wait_until(lambda: phases() == ["Succeeded"] * 2, "the operators")
    settings = {"workerConfig": {"configData": VENDOR_AND_DEVICE}}
    api.create(_owned("NodeFeatureDiscovery", "cluster", NAMESPACES["nfd"], spec=settings))
    t4 = {"feature": "pci.device", "matchExpressions": {"device": {"op": "In", "value": ["1eb8"]}}}
    rule = {"name": "t4", "labels": {"pci-10de.present": "true"}, "matchFeatures": [t4]}
    api.create(_owned("NodeFeatureRule", "t4", NAMESPACES["nfd"], spec={"rules": [rule]}))
    [example] = [item for item in offered[GPU_OPERATOR].examples if item["kind"] == "ClusterPolicy"]
    api.create(_owned("ClusterPolicy", "platform", spec=example["spec"]))

    def offers_its_gpu() -> bool:
        return (api.get("Node", "compute-0") or {})["status"]["allocatable"].get("nvidia.com/gpu") == "1"

    wait_until(offers_its_gpu, "compute-0's GPU")
