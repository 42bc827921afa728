"""What a node with a real kubelet needs: a libvirtd that starts it on the site's bridge, and its Ignition's server."""

from __future__ import annotations

import base64
import json
import sys
import threading
from pathlib import Path
from typing import Any

from lab import site
from lab.control_plane import INTERNAL_URL
from lab.openshift import MCO_NAMESPACE, OpenShift
from lab.sandbox import Sandbox
from lab.standins import https

# The newest that Debian's Ignition reads is 3.3.0, and OpenShift 4.7 to 4.13 wrote this one.
IGNITION_SPEC = "3.2.0"
SERVICE, PORT = "machine-config-server", 22623
API_HOST = f"api-int.{site.CLUSTER_DOMAIN}"

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/kubelet-ca.crt"}},
    "serverTLSBootstrap": True,
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
}
# A kubelet is not Ready without one. No pod runs here, so it needs no plugin.
_NETWORK = {"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "loopback"}]}


def worker_config(cluster: OpenShift) -> dict[str, Any]:
    authority = cluster.authority.certificate.read_text()
    server = {"server": INTERNAL_URL, "certificate-authority": "/etc/kubernetes/kubelet-ca.crt"}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "kubelet",
        "contexts": [{"name": "kubelet", "context": {"cluster": "local", "user": "kubelet"}}],
        "clusters": [{"name": "local", "cluster": server}],
        "users": [{"name": "kubelet", "user": {"token": cluster.token(MCO_NAMESPACE, "node-bootstrapper")}}],
    }
    contents = {
        "/etc/kubernetes/kubelet-ca.crt": authority,
        "/etc/kubernetes/kubeconfig": json.dumps(kubeconfig),
        "/etc/kubernetes/kubelet.conf": json.dumps(_KUBELET),
        "/etc/cni/net.d/10-lab.conflist": json.dumps(_NETWORK),
    }
    files = [
        {
            "path": path,
            "mode": 0o600,
            "contents": {"source": f"data:;base64,{base64.b64encode(text.encode()).decode()}"},
        }
        for path, text in contents.items()
    ]
    return {"ignition": {"version": IGNITION_SPEC}, "storage": {"files": files}}


def serve_ignition(cluster: OpenShift) -> None:
    """Starts a stand-in for the Machine Config Server, and lowers the pointer Ignition's version to the guest's."""
    secret = cluster.api.get("Secret", cluster.release.ignition_secret, "openshift-machine-api")
    assert secret
    pointer = json.loads(base64.b64decode(secret["data"]["userData"]))
    pointer["ignition"]["version"] = IGNITION_SPEC
    cluster.api.patch(secret, {"stringData": {"userData": json.dumps(pointer)}})
    cluster.sandbox.start(SERVICE, cluster.sandbox.lab_module("lab.guests.real_node"))
    cluster.sandbox.wait_until(SERVICE, lambda: "listening" in cluster.sandbox.log(SERVICE))


def _serve(cluster: OpenShift) -> None:
    identity, config = cluster.authority.issue(SERVICE, hosts=[API_HOST]), json.dumps(worker_config(cluster))
    https.serve(PORT, lambda _: identity, lambda path: (200, config) if path == "/config/worker" else (404, ""))
    print("listening", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    _serve(OpenShift(Sandbox(Path(sys.argv[1]))))
