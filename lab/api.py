"""The lab's own Kubernetes client. It shares no code with the collection, which it is there to check."""

from __future__ import annotations

import datetime
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

Object = dict[str, Any]

# kind: API version, and whether it is namespaced
KINDS = {
    "APIService": ("apiregistration.k8s.io/v1", False),
    "AcceleratorProfile": ("dashboard.opendatahub.io/v1", True),
    "Application": ("argoproj.io/v1alpha1", True),
    "BareMetalHost": ("metal3.io/v1alpha1", True),
    "CatalogSource": ("operators.coreos.com/v1alpha1", True),
    "CephCluster": ("ceph.rook.io/v1", True),
    "CertificateSigningRequest": ("certificates.k8s.io/v1", False),
    "ClusterAutoscaler": ("autoscaling.openshift.io/v1", False),
    "ClusterPolicy": ("nvidia.com/v1", False),
    "ClusterRole": ("rbac.authorization.k8s.io/v1", False),
    "ClusterRoleBinding": ("rbac.authorization.k8s.io/v1", False),
    "ClusterServiceVersion": ("operators.coreos.com/v1alpha1", True),
    "ClusterVersion": ("config.openshift.io/v1", False),
    "Config": ("imageregistry.operator.openshift.io/v1", False),
    "ConfigMap": ("v1", True),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", False),
    "DaemonSet": ("apps/v1", True),
    "DataVolume": ("cdi.kubevirt.io/v1beta1", True),
    "Deployment": ("apps/v1", True),
    "DeviceClass": ("resource.k8s.io/v1", False),
    "DeviceConfig": ("amd.com/v1alpha1", True),
    "GPUCluster": ("nvidia.com/v1alpha1", False),
    "HardwareProfile": ("infrastructure.opendatahub.io/v1", True),
    "HyperConverged": ("hco.kubevirt.io/v1beta1", True),
    "ImageStream": ("image.openshift.io/v1", True),
    "Infrastructure": ("config.openshift.io/v1", False),
    "InstallPlan": ("operators.coreos.com/v1alpha1", True),
    "Job": ("batch/v1", True),
    "Machine": ("machine.openshift.io/v1beta1", True),
    "MachineAutoscaler": ("autoscaling.openshift.io/v1beta1", True),
    "MachineConfig": ("machineconfiguration.openshift.io/v1", False),
    "MachineConfigPool": ("machineconfiguration.openshift.io/v1", False),
    "MachineSet": ("machine.openshift.io/v1beta1", True),
    "Module": ("kmm.sigs.x-k8s.io/v1beta1", True),
    "MutatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", False),
    "NVIDIADriver": ("nvidia.com/v1alpha1", False),
    "Namespace": ("v1", False),
    "NetworkAttachmentDefinition": ("k8s.cni.cncf.io/v1", True),
    "Node": ("v1", False),
    "NodeFeatureDiscovery": ("nfd.openshift.io/v1", True),
    "NodeFeatureRule": ("nfd.openshift.io/v1alpha1", True),
    "OperatorGroup": ("operators.coreos.com/v1", True),
    "PersistentVolume": ("v1", False),
    "PersistentVolumeClaim": ("v1", True),
    "Pod": ("v1", True),
    "PodDisruptionBudget": ("policy/v1", True),
    "PriorityClass": ("scheduling.k8s.io/v1", False),
    "Prometheus": ("monitoring.coreos.com/v1", True),
    "PrometheusRule": ("monitoring.coreos.com/v1", True),
    "Proxy": ("config.openshift.io/v1", False),
    "ReplicaSet": ("apps/v1", True),
    "ResourceClaim": ("resource.k8s.io/v1", True),
    "ResourceClaimTemplate": ("resource.k8s.io/v1", True),
    "ResourceQuota": ("v1", True),
    "ResourceSlice": ("resource.k8s.io/v1", False),
    "Role": ("rbac.authorization.k8s.io/v1", True),
    "RoleBinding": ("rbac.authorization.k8s.io/v1", True),
    "RuntimeClass": ("node.k8s.io/v1", False),
    "Secret": ("v1", True),
    "SecurityContextConstraints": ("security.openshift.io/v1", False),
    "Service": ("v1", True),
    "ServiceAccount": ("v1", True),
    "ServiceMonitor": ("monitoring.coreos.com/v1", True),
    "StatefulSet": ("apps/v1", True),
    "StorageClass": ("storage.k8s.io/v1", False),
    "Subscription": ("operators.coreos.com/v1alpha1", True),
    "ValidatingAdmissionPolicy": ("admissionregistration.k8s.io/v1", False),
    "ValidatingAdmissionPolicyBinding": ("admissionregistration.k8s.io/v1", False),
    "ValidatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", False),
    "VirtualMachine": ("kubevirt.io/v1", True),
    "VirtualMachineInstance": ("kubevirt.io/v1", True),
}


class ApiFailure(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status}: {text}")
        self.status = status


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def plural(kind: str) -> str:
    name = kind.lower().replace("constraints", "constraint").replace("attachment", "-attachment-")
    return name[:-1] + "ies" if name.endswith("y") else name + ("es" if name.endswith("s") else "s")


def path_of(kind: str, name: str = "", namespace: str = "") -> str:
    version, namespaced = KINDS[kind]
    scope = f"/namespaces/{namespace}" if namespace and namespaced else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural(kind)}/{name}".rstrip("/")


def manifest(kind: str, name: str, namespace: str = "", metadata: Object | None = None, **body: Any) -> Object:
    identity = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": KINDS[kind][0], "kind": kind, "metadata": {**identity, **(metadata or {})}, **body}


def _own_path(item: Object) -> str:
    return path_of(item["kind"], item["metadata"]["name"], item["metadata"].get("namespace", ""))


class Api:
    def __init__(self, server: str, ca: Path, identity: Path | None = None, token: str = "") -> None:
        self.server = server
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._pool = urllib3.PoolManager(
            ca_certs=str(ca), cert_file=str(identity) if identity else None, maxsize=32, retries=False, timeout=90
        )

    def request(self, method: str, path: str, body: Object | None = None, **query: str) -> Object:
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        answer = self._pool.request(
            method,
            f"{self.server}{path}?{urlencode(query)}",
            body=None if body is None else json.dumps(body),
            headers={**self._headers, "Content-Type": media_type},
        )
        if answer.status >= 400:
            raise ApiFailure(answer.status, f"{method} {path}: {answer.data.decode()}")
        return dict(json.loads(answer.data)) if answer.data.startswith(b"{") else {"text": answer.data.decode()}

    def _unless(self, status: int, method: str, path: str, body: Object | None = None, **query: str) -> Object | None:
        try:
            return self.request(method, path, body, **query)
        except ApiFailure as failure:
            if failure.status != status:
                raise
            return None

    def get(self, kind: str, name: str, namespace: str = "") -> Object | None:
        return self._unless(404, "GET", path_of(kind, name, namespace))

    def serves(self, path: str) -> bool:
        return self._unless(404, "GET", path) is not None

    def list(self, kind: str, namespace: str = "", **query: str) -> list[Object]:
        found = self._unless(404, "GET", path_of(kind, "", namespace), None, **query)
        return [{"kind": kind, **item} for item in found["items"]] if found else []

    def create(self, item: Object) -> Object:
        """Creates the object, then writes its status if it was given one."""
        made = self.request("POST", path_of(item["kind"], "", item["metadata"].get("namespace", "")), item)
        return self.set_status(made, item["status"]) if item.get("status") else made

    def ensure(self, item: Object) -> None:
        """Creates the object unless one of that name exists."""
        try:
            self.create(item)
        except ApiFailure as failure:
            if failure.status != 409:
                raise

    def patch(self, item: Object, changes: Object) -> Object:
        return self.request("PATCH", _own_path(item), changes)

    def set_status(self, item: Object, status: Object) -> Object:
        return self.request("PATCH", f"{_own_path(item)}/status", {"status": status})

    def delete(self, item: Object, **options: Any) -> None:
        self._unless(404, "DELETE", _own_path(item), options)

    def watch(self, kind: str, resource_version: str) -> Iterator[Object]:
        url = f"{self.server}{path_of(kind)}?watch=1&timeoutSeconds=60&resourceVersion={resource_version}"
        with self._pool.request("GET", url, headers=self._headers, preload_content=False) as answer:
            if answer.status >= 400:
                raise ApiFailure(answer.status, answer.data.decode())
            yield from map(json.loads, answer)
