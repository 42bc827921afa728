"""GPU nodes with the pod that an operator would run there, for a lab that runs only the stand-in `machines`."""

from __future__ import annotations

from lab import crds
from lab.api import Object, manifest, timestamp
from lab.containers import DRIVER_CONTAINER, WITH_AMD_SMI
from lab.hardware import profile
from lab.nodes import record_devices
from lab.openshift import OpenShift

NAMESPACES = {"nvidia": "nvidia-gpu-operator", "amd": "openshift-amd-gpu"}
RUNNING = {"running": {"startedAt": timestamp()}}


def add_namespace(cluster: OpenShift, name: str) -> None:
    cluster.api.ensure(manifest("Namespace", name))
    cluster.api.ensure(manifest("ServiceAccount", "default", name))


def install_resources(cluster: OpenShift) -> None:
    """A ClusterPolicy and a DeviceConfig, which show the operators' namespaces."""
    crds.install(cluster.api, [crds.own_crd(kind) for kind in ("ClusterPolicy", "DeviceConfig")])
    for namespace in NAMESPACES.values():
        add_namespace(cluster, namespace)
    status = {"state": "ready", "namespace": NAMESPACES["nvidia"]}
    cluster.api.create(manifest("ClusterPolicy", "gpu-cluster-policy", spec={}, status=status))
    cluster.api.create(manifest("DeviceConfig", "amdgpu", NAMESPACES["amd"], spec={}))


def add_pod(cluster: OpenShift, node: str, namespace: str, *names: str, state: Object = RUNNING) -> Object:
    image, privileged = "registry.example.com/operand", {"securityContext": {"privileged": True}}
    spec = {"nodeName": node, "containers": [{"name": name, "image": image, **privileged} for name in names]}
    statuses = [{"name": name, "image": image, "ready": True, "restartCount": 0, "state": state} for name in names]
    status = {"phase": "Running", "containerStatuses": statuses}
    return cluster.api.create(manifest("Pod", f"{names[-1]}-{node}", namespace, spec=spec, status=status))


def add_gpu_node(cluster: OpenShift, name: str, address: str, model: str, count: int, has_pod: bool = True) -> None:
    """NVIDIA's pod has the Driver Toolkit beside the driver; AMD's is the exporter behind its proxy."""
    card = profile(model)
    record_devices(cluster.sandbox.folder, name, card.devices * count)
    node, resource = cluster.add_node(name, address), f"{card.vendor}.com/gpu"
    cluster.api.set_status(node, {part: {resource: str(count)} for part in ("capacity", "allocatable")})
    if card.vendor == "nvidia":
        labels = {f"{resource}.present": "true", f"{resource}.product": card.product, f"{resource}.count": str(count)}
        cluster.api.patch(node, {"metadata": {"labels": labels}})
    containers = {
        "nvidia": ("openshift-driver-toolkit-ctr", DRIVER_CONTAINER),
        "amd": ("kube-rbac-proxy-container", WITH_AMD_SMI[0]),
    }
    if has_pod:
        add_pod(cluster, name, NAMESPACES[card.vendor], *containers[card.vendor])
