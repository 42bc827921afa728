"""The ValidatingAdmissionPolicy that closes the routes which the toolkit's settings cannot."""

from __future__ import annotations

import json
from collections.abc import Collection

from ..hardware.node_labels import GPU_RESOURCE_PATTERN
from ..kube.client import Cluster
from ..kube.kinds import ADMISSION_BINDING, ADMISSION_POLICY, Kind, Object
from ..kube.objects import MANAGED_BY, containers_of, dig
from .exposure import gpus_requested
from .runtime import CDI_PREFIX, MOUNT_ROOT, NO_DEVICES, NRI_PREFIX, VARIABLE, last_entry
from .site import PLATFORM_PREFIXES
from .taints import TAINTS

NAME = "gpufleet-gpu-tenancy"
ACTIONS = {"deny": ["Deny"], "warn": ["Warn", "Audit"]}
# A toleration with no key covers every taint.
_GPU_TOLERATION_KEYS = ("", *(taint["key"] for taint in TAINTS.values()))
# A mount is judged by the folder's name alone, since the toolkit cleans the path before it compares.
_MOUNT_FOLDER = MOUNT_ROOT.rpartition("/")[2]
_HOW = "To use a GPU, request it in that container: resources.limits {nvidia.com/gpu: 1}."


def _list(source: str, field: str) -> str:
    return f"(has({source}.{field}) ? {source}.{field} : [])"


def _containers(pod: str) -> str:
    return " + ".join(_list(f"{pod}.spec", kind) for kind in ("containers", "initContainers", "ephemeralContainers"))


def _requests(container: str) -> str:
    limits = f"{container}.resources.limits"
    is_gpu = f"r.matches({json.dumps(f'^({GPU_RESOURCE_PATTERN})$')})"
    return (
        f"(has({container}.resources) && has({limits}) && {limits}.exists(r, {is_gpu} && string({limits}[r]) != '0'))"
    )


# An update is judged by what it adds, so that a pod from before the policy can still be labelled and deleted.
VARIABLES = {
    "containers": _containers("object"),
    "oldNames": f"oldObject == null ? [] : ({_containers('oldObject')}).map(c, c.name)",
    "newContainers": "variables.containers.filter(c, !(c.name in variables.oldNames))",
    "annotations": "has(object.metadata.annotations) ? object.metadata.annotations : {}",
    "oldAnnotations": "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}",
    "oldTolerations": f"oldObject == null ? [] : {_list('oldObject.spec', 'tolerations')}",
    "requestsGpu": f"variables.containers.exists(c, {_requests('c')})",
}


def _validations(runtime_classes: Collection[str], taint: bool) -> list[tuple[str, str]]:
    """Each is what must hold, and what the pod's author is told if it does not."""
    harmless = f"!has(e.valueFrom) && (!has(e.value) || e.value in {json.dumps(NO_DEVICES)})"
    changed = "!(k in variables.oldAnnotations) || variables.oldAnnotations[k] != variables.annotations[k]"
    names_gpu = "variables.annotations[k].contains('nvidia.com/') || variables.annotations[k].contains('amd.com/')"
    keys = json.dumps(_GPU_TOLERATION_KEYS)
    for_gpu_taint = f"(!has(t.key) || t.key in {keys}) && (!has(t.effect) || t.effect in ['', 'NoSchedule'])"
    rules = [
        (
            f"variables.newContainers.all(c, {_requests('c')} || "
            f"{_list('c', 'env')}.all(e, e.name != '{VARIABLE}' || ({harmless})))",
            f"A container sets {VARIABLE} but requests no GPU. Remove the variable or set it to void. {_HOW}",
        ),
        (
            "oldObject != null || variables.requestsGpu || !has(object.spec.runtimeClassName) || "
            f"!(object.spec.runtimeClassName in {json.dumps(sorted(runtime_classes))})",
            f"The pod has an NVIDIA runtime class but requests no GPU. Remove runtimeClassName. {_HOW}",
        ),
        (
            f"!variables.annotations.exists(k, ({changed}) && (k.startsWith('{NRI_PREFIX}') || "
            f"(k.startsWith('{CDI_PREFIX}') && (!variables.requestsGpu || {names_gpu}))))",
            f"The pod names devices in a {CDI_PREFIX} or {NRI_PREFIX} annotation. Remove the annotation. {_HOW}",
        ),
        (
            f"variables.newContainers.all(c, {_list('c', 'volumeMounts')}"
            f".all(m, !m.mountPath.contains('{_MOUNT_FOLDER}')))",
            f"A container mounts a volume under {MOUNT_ROOT}. Remove the mount. {_HOW}",
        ),
    ]
    toleration = (
        f"variables.requestsGpu || !{_list('object.spec', 'tolerations')}"
        f".exists(t, {for_gpu_taint} && !(t in variables.oldTolerations))",
        "The pod tolerates the GPU nodes' taint but requests no GPU. Remove that toleration, or give a toleration "
        f"for all taints a key; an agent that must run on every node needs its namespace exempted. {_HOW}",
    )
    return [*rules, *([toleration] if taint else [])]


def manifests(
    mode: str, exempt: Collection[str], runtime_classes: Collection[str], taint: bool
) -> list[tuple[Kind, Object]]:
    """With the API server's defaults spelt out, so that the stored objects equal these."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "scope": "*", "operations": ["CREATE", "UPDATE"]}
    exemptions = [f"request.namespace.startsWith('{prefix}')" for prefix in PLATFORM_PREFIXES]
    exemptions.append(f"request.namespace in {json.dumps(sorted({'openshift', *exempt}))}")
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [{**rule, "resources": ["pods", "pods/ephemeralcontainers"]}]},
        "matchConditions": [{"name": "tenant-namespace", "expression": f"!({' || '.join(exemptions)})"}],
        "variables": [{"name": name, "expression": expression} for name, expression in VARIABLES.items()],
        "validations": [
            {"expression": expression, "message": message, "reason": "Forbidden"}
            for expression, message in _validations(runtime_classes, taint)
        ],
    }
    binding = {"policyName": NAME, "validationActions": ACTIONS[mode]}
    return [
        (kind, kind.new(NAME, metadata={"labels": MANAGED_BY}, spec=spec))
        for kind, spec in ((ADMISSION_POLICY, policy), (ADMISSION_BINDING, binding))
    ]


def mode_of(cluster: Cluster) -> str:
    binding = cluster.get(ADMISSION_BINDING, NAME) if cluster.get(ADMISSION_POLICY, NAME) else None
    actions = dig(binding, "spec", "validationActions", default=())
    return "deny" if "Deny" in actions else "warn" if actions else "none"


def refusal_of(template: Object, runtime_classes: Collection[str], taint: bool) -> str | None:
    """Why the policy would refuse a new pod like this one."""
    spec = template.get("spec") or {}
    containers = containers_of(template)
    requests_gpu = any(map(gpus_requested, containers))
    for container in containers:
        entry = last_entry(container.get("env"), VARIABLE)
        if (
            entry
            and not gpus_requested(container)
            and ("valueFrom" in entry or entry.get("value", "") not in NO_DEVICES)
        ):
            return f"it sets {VARIABLE} and requests no GPU"
        if any(_MOUNT_FOLDER in mount["mountPath"] for mount in container.get("volumeMounts") or ()):
            return f"it mounts a volume under {MOUNT_ROOT}"
    for key, value in dig(template, "metadata", "annotations", default={}).items():
        names_gpu = "nvidia.com/" in value or "amd.com/" in value
        if key.startswith(NRI_PREFIX) or (key.startswith(CDI_PREFIX) and (names_gpu or not requests_gpu)):
            return f"it has the annotation {key}"
    if not requests_gpu and spec.get("runtimeClassName") in runtime_classes:
        return "it has an NVIDIA runtime class and requests no GPU"
    tolerations = [t for t in spec.get("tolerations") or () if t.get("effect", "") in ("", "NoSchedule")]
    if (
        taint
        and not requests_gpu
        and any(toleration.get("key", "") in _GPU_TOLERATION_KEYS for toleration in tolerations)
    ):
        return "it tolerates the GPU taint and requests no GPU"
    return None
