"""The objects that run a per-node agent: one DaemonSet for each kind of node, and their identity."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...gpu.affinity import NODE_KINDS, affinity, node_kind
from ...kube.kinds import DAEMON_SET, NAMESPACE, SERVICE_ACCOUNT, Kind, Object
from ...kube.merging import merge
from ...kube.objects import MANAGED_BY, dig
from ...kube.scc import host_access
from .nvidia_access import NvidiaAccess

ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", True)
NAME_LABEL, KIND_LABEL = "app.kubernetes.io/name", "gpufleet.openshift/node-kind"
# On the pod template, so that a pod can be told from one of an earlier version.
REVISION = "gpufleet.openshift/revision"
GPU_TAINTS = {"nvidia": ("nvidia.com/gpu", "nvidia.com/gpu.product"), "amd": ("amd.com/gpu",), "none": ()}
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
# Before OpenShift 4.11, the constraint `restricted` refuses a pod that names a seccomp profile.
OLD_RESTRICTED = {key: value for key, value in RESTRICTED.items() if key != "seccompProfile"}
_OVERRIDES = ("container", "pod", "labels", "annotations")


def dns_label(what: str, typed: str, longest: int = 63) -> str:
    name = typed.strip()
    if len(name) > longest or not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise GpuFleetError(
            f"The {what} {name[:100]!r} must be up to {longest} lower-case letters, digits and hyphens."
        )
    return name


def _checked_overrides(scope: str, overrides: Any) -> Object:
    parts = overrides or {}
    if not isinstance(parts, dict) or not all(k in _OVERRIDES and isinstance(v or {}, dict) for k, v in parts.items()):
        raise GpuFleetError(f"overrides.{scope} takes the keys {', '.join(_OVERRIDES)}, each with a mapping.")
    pod = parts.get("pod") or {}
    own_affinity = pod.get("affinity", {})
    replaces_affinity = not isinstance(own_affinity, dict) or "nodeAffinity" in own_affinity
    if "containers" in pod or "serviceAccountName" in pod or replaces_affinity:
        raise GpuFleetError(
            f"overrides.{scope}.pod may not set or remove containers, serviceAccountName or affinity.nodeAffinity. "
            "Change the container under `container`, and narrow the nodes with `nodeSelector`."
        )
    return {key: _with_text_values(key, value) for key, value in parts.items() if value}


def _text(value: Any) -> Any:
    # Floats stay as they are: YAML has already turned 1.10 into 1.1, so the server should reject them.
    return json.dumps(value) if isinstance(value, int) else value


def _with_text_values(part: str, given: Object) -> Object:
    """YAML reads `9400` and `true` as a number and a boolean, and the server takes only text in these places."""
    if part in ("labels", "annotations"):
        return {key: _text(value) for key, value in given.items()}
    lists = {key: given[key] for key in ("command", "args", "env") if isinstance(given.get(key), list)}
    return given | {
        key: [{k: _text(v) for k, v in entry.items()} if isinstance(entry, dict) else _text(entry) for entry in entries]
        for key, entries in lists.items()
    }


def _image(kind: str, typed: Any) -> str:
    """The server accepts any text as an image, and the kubelet rejects it only after the working pod is gone."""
    image = str(typed or "").strip()
    if image and not (isinstance(typed, str) and re.fullmatch(r"(?!.*://)[\w.:/@\[\]-]*\w", image)):
        raise GpuFleetError(f"The {kind} image {image[:200]!r} is not a name such as registry.example.com/agent:1.4.")
    return image


@dataclass(frozen=True)
class Agent:
    name: str
    namespace: str
    images: dict[str, str]
    overrides: dict[str, Object]
    management_libraries: frozenset[str]
    privileged: bool

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Agent:
        images = {node_kind(kind): _image(kind, image) for kind, image in params["images"].items()}
        scopes = {"all" if str(s).strip().lower() == "all" else node_kind(s): v for s, v in params["overrides"].items()}
        libraries = frozenset(node_kind(vendor) for vendor in params["management_libraries"] if vendor.strip())
        if "none" in libraries:
            raise GpuFleetError("management_libraries lists vendors: nvidia, amd or both.")
        if libraries and not params["privileged"] and params["state"] == "present":
            raise GpuFleetError(
                "To see every GPU without requesting one, the agent must run privileged. "
                "Consent with privileged: true (gpu_agents_privileged), which concerns its service account alone."
            )
        return cls(
            dns_label("agent's name", params["name"], 50),
            dns_label("namespace", params["namespace"]),
            {kind: images[kind] for kind in NODE_KINDS if images.get(kind)},
            {scope: _checked_overrides(scope, overrides) for scope, overrides in scopes.items()},
            libraries,
            params["privileged"],
        )

    @property
    def labels(self) -> dict[str, str]:
        return {NAME_LABEL: self.name, **MANAGED_BY}

    def own_namespace(self) -> Object:
        # A cluster-wide default node selector would keep the agent off some nodes.
        metadata = {"labels": MANAGED_BY, "annotations": {"openshift.io/node-selector": ""}}
        return NAMESPACE.new(self.namespace, metadata=metadata)

    def service_account(self) -> Object:
        return SERVICE_ACCOUNT.new(self.name, self.namespace, metadata={"labels": self.labels})

    def privileges(self) -> Object:
        role = "system:openshift:scc:privileged"
        return ROLE_BINDING.new(
            f"{self.name}-privileged",
            self.namespace,
            metadata={"labels": self.labels},
            roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            subjects=[{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        )

    def daemon_set(self, kind: str, nvidia: NvidiaAccess | None, restricted: Object) -> Object:
        parts = self._parts(kind, nvidia, restricted)
        selector = {NAME_LABEL: self.name, KIND_LABEL: kind}
        template = {
            "metadata": {"labels": {**parts["labels"], **self.labels, **selector}, "annotations": parts["annotations"]},
            "spec": {**parts["pod"], "containers": [parts["container"]]},
        }
        revision = hashlib.sha256(json.dumps(template, sort_keys=True, default=str).encode()).hexdigest()[:16]
        template["metadata"]["annotations"][REVISION] = revision
        return DAEMON_SET.new(
            f"{self.name}-{kind}",
            self.namespace,
            metadata={"labels": {**self.labels, **selector}},
            spec={"selector": {"matchLabels": selector}, "template": template},
        )

    def _parts(self, kind: str, nvidia: NvidiaAccess | None, restricted: Object) -> Object:
        watches = kind in self.management_libraries
        env: list[Object] = [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]
        pod: Object = {
            "serviceAccountName": self.name,
            "affinity": affinity(kind),
            "tolerations": [{"key": key, "operator": "Exists"} for key in GPU_TAINTS[kind]],
        }
        if kind == "nvidia":
            # CUDA images set this to `all`, which would hand an ordinary agent every GPU.
            env.append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "all" if watches else "void"})
            if watches:
                env.append({"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "utility"})
            if nvidia and nvidia.runtime_class:
                pod["runtimeClassName"] = nvidia.runtime_class
        container = {"name": "agent", "image": self.images[kind], "env": env}
        parts: Object = {"container": container, "pod": pod, "labels": {}, "annotations": {}}
        for scope in ("all", kind):
            parts = merge(parts, self.overrides.get(scope, {}))
        if kind == "nvidia" and nvidia and nvidia.by_nri:
            key = f"nvidia.cdi.k8s.io/container.{parts['container'].get('name')}"
            parts["annotations"] = {key: "management.nvidia.com/gpu=all", **parts["annotations"]}
        if self.privileged and host_access({**parts["pod"], "containers": [parts["container"]]}):
            # The privileged constraint assigns no user, and the kubelet would then refuse an image that names none.
            restricted = {key: value for key, value in restricted.items() if key != "runAsNonRoot"}
        # The user's security context replaces ours, which would contradict a privileged one.
        context = parts["container"].setdefault("securityContext", {} if watches else restricted)
        if watches:
            parts["container"]["securityContext"] = merge(context, {"privileged": True})
        if watches and kind == "amd":
            _mount_amd_devices(parts["pod"], parts["container"])
        if dig(parts["container"], "securityContext", "privileged") and not self.privileged:
            raise GpuFleetError(
                f"The {kind} agent is privileged. Consent with privileged: true (gpu_agents_privileged)."
            )
        return parts


def _mount_amd_devices(pod: Object, container: Object) -> None:
    """RHCOS has no ROCm, so the image brings the library. These are the devices that it talks to."""
    devices = {"dev-kfd": ("/dev/kfd", "CharDevice"), "dev-dri": ("/dev/dri", "Directory")}
    volumes = [{"name": name, "hostPath": {"path": path, "type": kind}} for name, (path, kind) in devices.items()]
    mounts = [{"name": name, "mountPath": path} for name, (path, _) in devices.items()]
    pod["volumes"] = [*(pod.get("volumes") or ()), *volumes]
    container["volumeMounts"] = [*(container.get("volumeMounts") or ()), *mounts]
