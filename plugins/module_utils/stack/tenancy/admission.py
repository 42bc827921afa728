"""The ValidatingAdmissionPolicy that closes the routes which the toolkit's settings cannot."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...gpu.node_labels import GPU_RESOURCE_PATTERN
from ...kube.client import Cluster
from ...kube.kinds import ADMISSION_BINDING, ADMISSION_POLICY, Kind, Object
from ...kube.objects import (
    MANAGED_BY,
    PLATFORM_PREFIXES,
    annotations_of,
    containers_of,
    dig,
    is_ours,
    is_platform,
    name_of,
)
from .exemptions import REQUESTER, Exemptions
from .exposure import gpus_requested
from .request import EVERY_RESOURCE, Limits
from .runtime import (
    CDI_PREFIX,
    GPU_VENDORS,
    MOUNT_ROOT,
    NO_DEVICES,
    NRI_KEY,
    NRI_PREFIX,
    QUALIFIED_DEVICES,
    VARIABLE,
    can_name_gpus,
    last_entry,
)
from .taints import TAINTS

# For a project template that brings a GPU quota of its own.
HAS_QUOTA = "gpufleet.openshift/has-gpu-quota"
NAME = "gpufleet-gpu-tenancy"
ACTIONS = {"deny": ["Deny"], "warn": ["Warn", "Audit"]}
# A toleration with no key covers every taint.
_GPU_TOLERATION_KEYS = ("", *(taint["key"] for taint in TAINTS.values()))
# Only the folder's name is compared, since the toolkit normalises the path.
_MOUNT_FOLDER = MOUNT_ROOT.rpartition("/")[2]
_HOW = "To use a GPU, request it in that container: resources.limits {nvidia.com/gpu: 1}."
_HOW_UNDER_DRA = (
    "To use a GPU, request it in that container's resources.limits, or name a claim for one in its resources.claims. "
    "A claim needs no variable and no runtime class."
)


def _list(source: str, field: str) -> str:
    return f"(has({source}.{field}) ? {source}.{field} : [])"


def _map(source: str, field: str) -> str:
    return f"has({source}.metadata.{field}) ? {source}.metadata.{field} : {{}}"


def _entry(source: str, key: str) -> str:
    return f"('{key}' in {source} ? {source}['{key}'] : '')"


def _containers(pod: str) -> str:
    return " + ".join(_list(f"{pod}.spec", kind) for kind in ("containers", "initContainers", "ephemeralContainers"))


def _requests(container: str, pattern: str = GPU_RESOURCE_PATTERN) -> str:
    limits = f"{container}.resources.limits"
    is_gpu = f"r.matches({json.dumps(f'^({pattern})$')})"
    return (
        f"(has({container}.resources) && has({limits}) && {limits}.exists(r, {is_gpu} && string({limits}[r]) != '0'))"
    )


# A policy cannot read a claim, which may be for a NIC. So a claim opens the taint, and no route to the toolkit.
_NAMES_CLAIM = f"variables.containers.exists(c, has(c.resources) && size({_list('c.resources', 'claims')}) > 0)"
# Only what an update adds is checked, so that a pod from before the policy can still be labelled and deleted.
VARIABLES = {
    "containers": _containers("object"),
    "oldNames": f"oldObject == null ? [] : ({_containers('oldObject')}).map(c, c.name)",
    "newContainers": "variables.containers.filter(c, !(c.name in variables.oldNames))",
    "annotations": _map("object", "annotations"),
    "oldAnnotations": "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}",
    "oldTolerations": f"oldObject == null ? [] : {_list('oldObject.spec', 'tolerations')}",
    "requestsGpu": f"variables.containers.exists(c, {_requests('c')})",
    "namespaceLabels": _map("namespaceObject", "labels"),
    "namespaceAnnotations": _map("namespaceObject", "annotations"),
    "requester": _entry("variables.namespaceAnnotations", REQUESTER),
}


@dataclass(frozen=True)
class Rules:
    """`quota_rule` is a validation, as the function of that name makes it. `claims`: GPUs can be claimed."""

    exemptions: Exemptions
    runtime_classes: Collection[str]
    taint: bool
    quota_rule: Object | None
    claims: bool = False


def _validation(expression: str, message: str) -> Object:
    return {"expression": f"variables.exempt || ({expression})", "message": message, "reason": "Forbidden"}


def _exempt(exemptions: Exemptions) -> str:
    """A variable, since a match condition cannot see the namespace's object."""
    [(label, value)] = MANAGED_BY.items()
    is_ours = f"{_entry('variables.namespaceLabels', label)} == '{value}'"
    found = json.dumps(sorted(map("/".join, exemptions.found.items())), ensure_ascii=False)
    reserved = json.dumps(sorted(exemptions.reserved))
    return (
        f"(request.namespace in {reserved} && {is_ours}) || (request.namespace + '/' + variables.requester) in {found}"
    )


def quota_rule(
    default_quota: Limits, namespaces: Sequence[Object], exempt: Collection[str], claims: bool = False
) -> Object | None:
    """Refuses GPU requests in namespaces created after these, which have no quota yet."""
    if not default_quota:
        return None
    tenants = (item for item in namespaces if not is_platform(name_of(item)) and name_of(item) not in exempt)
    created = {name_of(item): item["metadata"]["creationTimestamp"] for item in tenants}
    newest = max(created.values(), default="")
    # Timestamps are whole seconds, so namespaces from the last second are listed by name.
    last = json.dumps(sorted(name for name, time in created.items() if time == newest))
    time = "string(dyn(namespaceObject.metadata.creationTimestamp))"
    named = "|".join(sorted(name.replace(".", "[.]") for name in default_quota))
    requests = _requests("c", GPU_RESOURCE_PATTERN if EVERY_RESOURCE in default_quota else named)
    # The scheduler allocates a pod's claim even if no container names it.
    without_claims = f" && size({_list('object.spec', 'resourceClaims')}) == 0" if claims else ""
    return _validation(
        f"oldObject != null || !variables.containers.exists(c, {requests}){without_claims}"
        f" || '{HAS_QUOTA}' in variables.namespaceLabels"
        f" || {time} < '{newest}' || ({time} == '{newest}' && request.namespace in {last})",
        "This namespace has no GPU quota yet, so its pods get no GPU. Ask the cluster's administrators for one.",
    )


def _validations(runtime_classes: Collection[str], taint: bool, claims: bool) -> list[tuple[str, str]]:
    """Pairs of a condition and the message that the pod's author gets if it fails."""
    harmless = f"!has(e.valueFrom) && (!has(e.value) || e.value in {json.dumps(NO_DEVICES)})"
    changed = "!(k in variables.oldAnnotations) || variables.oldAnnotations[k] != variables.annotations[k]"
    for_devices = f"k == '{NRI_KEY}' || k.startsWith('{NRI_PREFIX}') || k.startsWith('{CDI_PREFIX}')"
    value = "variables.annotations[k]"
    names_gpu = f"!{value}.matches('^{QUALIFIED_DEVICES}$') || {value}.matches('{GPU_VENDORS}')"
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
            f"!variables.annotations.exists(k, ({for_devices}) && ({changed}) && ({names_gpu}))",
            f"The pod names devices in a {CDI_PREFIX} or {NRI_KEY} annotation. Remove the annotation. {_HOW}",
        ),
        (
            f"variables.newContainers.all(c, {_list('c', 'volumeMounts')}"
            f".all(m, !m.mountPath.contains('{_MOUNT_FOLDER}')))",
            f"A container mounts a volume under {MOUNT_ROOT}. Remove the mount. {_HOW}",
        ),
    ]
    asks = f"variables.requestsGpu || {_NAMES_CLAIM}" if claims else "variables.requestsGpu"
    toleration = (
        f"{asks} || !{_list('object.spec', 'tolerations')}"
        f".exists(t, {for_gpu_taint} && !(t in variables.oldTolerations))",
        "The pod tolerates the GPU nodes' taint but requests no GPU. Remove that toleration, or give a toleration "
        f"for all taints a key; an agent that must run on every node needs its namespace exempted. {_HOW}",
    )
    found = [*rules, *([toleration] if taint else [])]
    return [(holds, message.replace(_HOW, _HOW_UNDER_DRA) if claims else message) for holds, message in found]


def manifests(mode: str, rules: Rules) -> list[tuple[Kind, Object]]:
    """With the API server's defaults spelt out, so that the stored objects equal these."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "scope": "*", "operations": ["CREATE", "UPDATE"]}
    exemptions = [f"request.namespace.startsWith('{prefix}')" for prefix in PLATFORM_PREFIXES]
    exemptions.append("request.namespace == 'openshift'")
    variables = {**VARIABLES, "exempt": _exempt(rules.exemptions)}
    validations = [_validation(*each) for each in _validations(rules.runtime_classes, rules.taint, rules.claims)]
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [{**rule, "resources": ["pods", "pods/ephemeralcontainers"]}]},
        "matchConditions": [{"name": "tenant-namespace", "expression": f"!({' || '.join(exemptions)})"}],
        "variables": [{"name": name, "expression": expression} for name, expression in variables.items()],
        "validations": [*validations, *([rules.quota_rule] if rules.quota_rule else [])],
    }
    binding = {"policyName": NAME, "validationActions": ACTIONS[mode]}
    return [
        (kind, kind.new(NAME, metadata={"labels": MANAGED_BY}, spec=spec))
        for kind, spec in ((ADMISSION_POLICY, policy), (ADMISSION_BINDING, binding))
    ]


@dataclass(frozen=True)
class LivePolicy:
    """What the policy in the cluster does now. `mode` is `deny`, `warn` or `none`."""

    mode: str
    exempt: frozenset[str]
    exemption: str  # the expression that tests more than a namespace's name
    taint: bool
    quota_rule: Object | None
    claims: bool = False

    @classmethod
    def read(cls, cluster: Cluster) -> LivePolicy:
        spec = dig(cluster.get(ADMISSION_POLICY, NAME), "spec", default={})
        actions = dig(cluster.get(ADMISSION_BINDING, NAME) if spec else None, "spec", "validationActions", default=())
        exemption = next((each["expression"] for each in spec.get("variables", ()) if each["name"] == "exempt"), "")
        # 0.1.0 named the exempt namespaces in a match condition.
        names = exemption or " ".join(each["expression"] for each in spec.get("matchConditions", ()))
        validations = spec.get("validations", ())
        return cls(
            "deny" if "Deny" in actions else "warn" if actions else "none",
            frozenset(re.findall(r'"([a-z0-9-]+)"', names)),
            exemption,
            any("tolerations" in each["expression"] for each in validations),
            next((each for each in validations if HAS_QUOTA in each["expression"]), None),
            any("resources.claims" in each.get("message", "") for each in validations),
        )

    def exempts(self, name: str, namespace: Object | None) -> bool:
        """A namespace that does not exist is assumed to be one that the collection is about to create."""
        if name not in self.exempt or not self.exemption or namespace is None or is_ours(namespace):
            return name in self.exempt
        return (
            json.dumps(f"{name}/{annotations_of(namespace).get(REQUESTER, '')}", ensure_ascii=False) in self.exemption
        )

    def new_refusal(self, pod: Object, rules: Rules) -> str | None:
        """Why `rules` would refuse a new pod like this one, unless it is refused already."""
        namespace = pod["metadata"]["namespace"]
        is_judged = self.mode == "deny" and namespace not in self.exempt
        if is_platform(namespace) or namespace in rules.exemptions.now:
            return None
        if is_judged and refusal_of(pod, rules.runtime_classes, self.taint, self.claims):
            return None
        return refusal_of(pod, rules.runtime_classes, rules.taint, rules.claims)


def refusal_of(template: Object, runtime_classes: Collection[str], taint: bool, claims: bool = False) -> str | None:
    """Why the policy would refuse a new pod like this one."""
    spec = template.get("spec") or {}
    containers = containers_of(template)
    requests_gpu = any(map(gpus_requested, containers))
    names_claim = claims and any(dig(container, "resources", "claims") for container in containers)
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
        if can_name_gpus(key, value):
            return f"it has the annotation {key}"
    if not requests_gpu and spec.get("runtimeClassName") in runtime_classes:
        return "it has an NVIDIA runtime class and requests no GPU"
    tolerations = [t for t in spec.get("tolerations") or () if t.get("effect", "") in ("", "NoSchedule")]
    if (
        taint
        and not (requests_gpu or names_claim)
        and any(toleration.get("key", "") in _GPU_TOLERATION_KEYS for toleration in tolerations)
    ):
        return "it tolerates the GPU taint and requests no GPU"
    return None
