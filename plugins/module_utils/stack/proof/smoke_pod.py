"""The pod that runs the GPU test on one node."""

from __future__ import annotations

import hashlib
import secrets
from dataclasses import dataclass

from ...gpu.dra import CLASS_VENDORS
from ...kube.kinds import POD, Object
from ...kube.objects import MANAGED_BY, lasting_taints, name_of
from ...kube.scc import first_uid, own_user
from .claims import add_claim

NODE_LABEL = "gpufleet.openshift/smoke-test"
FIRST_WITH_RESTRICTED_V2 = (4, 11)


@dataclass(frozen=True)
class Workload:
    name: str
    image: str
    success: str  # what its log holds when the GPU works
    command: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    runtime_class: str | None = None


CUDA = Workload("CUDA", "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubi8", "Test PASSED")
ROCM = Workload("ROCm", "docker.io/rocm/rocm-terminal:latest", "gfx", ("rocminfo",))


def node_label_value(name: str) -> str:
    # A Node's name may be longer than a label's value.
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _security_context(openshift: tuple[int, ...], namespace: Object) -> Object:
    if not openshift or openshift >= FIRST_WITH_RESTRICTED_V2:
        return {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, **own_user(namespace)}
    # The older `restricted` refuses a seccomp profile. Without one an administrator's pod is admitted as `anyuid`,
    # which assigns no user, so it takes the one that `restricted` would have given it.
    user = first_uid(namespace)
    return {"runAsNonRoot": True, **({"runAsUser": user} if user else own_user(namespace))}


def smoke_pod(
    node: Object, resource: str | None, workload: Workload, namespace: Object, openshift: tuple[int, ...]
) -> Object:
    """It asks for one unit of `resource`, if there is one. That may be a device class."""
    name = name_of(node)
    # Through the scheduler rather than nodeName, since being schedulable is part of the proof.
    only_there = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    container = {
        "name": "test",
        "image": workload.image,
        **({"command": list(workload.command)} if workload.command else {}),
        **({"env": [{"name": key, "value": value} for key, value in workload.env]} if workload.env else {}),
        "resources": {"limits": {resource: "1"}} if resource else {},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only_there]}}
        },
        "tolerations": [{"key": taint["key"], "operator": "Exists"} for taint in lasting_taints(node)],
        "securityContext": _security_context(openshift, namespace),
        "containers": [container],
        **({"runtimeClassName": workload.runtime_class} if workload.runtime_class else {}),
    }
    metadata = {
        "labels": {**MANAGED_BY, NODE_LABEL: node_label_value(name)},
        "annotations": {"openshift.io/required-scc": "restricted-v2"},
    }
    pod_name = f"smoke-{name.partition('.')[0][:40]}-{secrets.token_hex(3)}"
    pod = POD.new(pod_name, name_of(namespace), metadata=metadata, spec=spec)
    if resource in CLASS_VENDORS:
        add_claim(pod, resource)
    return pod
