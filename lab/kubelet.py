"""A kubelet's first minutes: two certificate requests, each under its real identity, and the Node between them."""

from __future__ import annotations

import base64
import secrets
from collections.abc import Callable
from pathlib import Path

from lab import pki
from lab.api import Api, Object, manifest
from lab.nodes import node_manifest, ready_condition
from lab.openshift import MCO_NAMESPACE, OpenShift

CLIENT_SIGNER, SERVING_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"
CLOUDS = ("AWS", "Azure", "GCP", "IBMCloud", "KubeVirt", "Nutanix", "OpenStack", "PowerVS", "VSphere")
UNINITIALIZED = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"}


def file_request(api: Api, pem: bytes, signer: str, usages: list[str]) -> str:
    """Returns the request's name."""
    name = f"csr-{secrets.token_hex(3)}"
    spec = {"request": base64.b64encode(pem).decode(), "signerName": signer, "usages": usages}
    api.create(manifest("CertificateSigningRequest", name, spec=spec))
    return name


def bootstrapper(cluster: OpenShift) -> Api:
    return Api(cluster.url, cluster.authority.certificate, token=cluster.token(MCO_NAMESPACE, "node-bootstrapper"))


class Kubelet:
    """On a dual-stack cluster it has two addresses. No cloud provider knows its machine."""

    def __init__(self, cluster: OpenShift, name: str, address: str, *more_addresses: str) -> None:
        self._cluster, self.name, self.address = cluster, name, address
        self._more_addresses = more_addresses
        self._key = pki.new_key()
        self._request: str | None = None
        self._api: Api | None = None
        self.serving_identity: Path | None = None

    def step(self, seen: Callable[[str, str], Object | None]) -> None:
        """Does what it can without waiting. `seen` gives an object by kind and name."""
        request = seen("CertificateSigningRequest", self._request or "") or {}
        if self._request is None:
            self._ask(bootstrapper(self._cluster), CLIENT_SIGNER, "client auth", [])
        elif self._api is None:
            if identity := self._issued(request, "client"):
                api = Api(self._cluster.url, self._cluster.authority.certificate, identity)
                self._register(api)
                self._ask(api, SERVING_SIGNER, "server auth", [self.name, self.address, *self._more_addresses])
                self._api = api
        elif self.serving_identity is None:
            self.serving_identity = self._issued(request, "serving")

    def restart(self) -> None:
        """With the certificates that it has, it registers again."""
        if self._api:
            self._register(self._api)

    def _ask(self, api: Api, signer: str, purpose: str, hosts: list[str]) -> None:
        pem = pki.signing_request(self._key, f"system:node:{self.name}", ["system:nodes"], hosts)
        # Before Kubernetes 1.27 the signers insist on this usage.
        encipherment = ["key encipherment"] if self._cluster.release.minor < (4, 14) else []
        self._request = file_request(api, pem, signer, ["digital signature", *encipherment, purpose])

    def _issued(self, request: Object, purpose: str) -> Path | None:
        if not (certificate := request.get("status", {}).get("certificate")):
            return None
        file = self._cluster.folder / f"{self._request}-{purpose}.pem"
        file.write_bytes(base64.b64decode(certificate) + pki.key_pem(self._key))
        return file

    def _has_cloud_provider(self) -> bool:
        platform = (self._cluster.api.get("Infrastructure", "cluster") or {})["status"]["platformStatus"]
        manager = platform.get("external", {}).get("cloudControllerManager", {})
        return platform["type"] in CLOUDS or manager.get("state") == "External"

    def _register(self, api: Api) -> None:
        node = node_manifest(self.name, self.address, self._cluster.release, ready=False)
        node["status"]["addresses"][1:1] = [{"type": "InternalIP", "address": ip} for ip in self._more_addresses]
        node["spec"]["taints"] += [UNINITIALIZED] if self._has_cloud_provider() else []
        # Only OpenShift's API server lets a kubelet give itself a role.
        role = {"node-role.kubernetes.io/worker": node["metadata"]["labels"].pop("node-role.kubernetes.io/worker")}
        if self._cluster.api.get("Node", self.name) is None:
            api.ensure(node)
            self._cluster.api.patch(node, {"metadata": {"labels": role}, "spec": node["spec"]})
        api.set_status(node, {"conditions": [ready_condition(True)], "nodeInfo": {"bootID": secrets.token_hex(16)}})
