"""From the machine's first boot to a Ready node."""

from __future__ import annotations

from collections.abc import Iterator

from ...kube.kinds import CSR, NAMESPACE, POD, PROXY, Object
from ...kube.objects import dig, full_name, is_ready, name_of
from ...machines.join.csr_rules import CLIENT_SIGNER, SERVING_SIGNER, read_request
from ...machines.join.obstacles import UNINITIALIZED, awaits_cloud_provider
from ...machines.join.progress import CLOUD_PROVIDER_ADVICE, EXPIRED_ISO_ADVICE
from ...machines.owners import BARE_METAL_HOST
from .rule import WARNING, Sign, rule
from .snapshot import Scene


def _pending(scene: Scene, signer: str) -> dict[str, str]:
    """By node, its latest CSR, if that is neither approved nor denied."""
    requests = sorted(scene.all(CSR), key=lambda csr: (csr["metadata"]["creationTimestamp"], bool(csr.get("status"))))
    latest = {read_request(csr).node: csr for csr in requests if csr["spec"].get("signerName") == signer}
    return {node: name_of(csr) for node, csr in latest.items() if node and not dig(csr, "status", "conditions")}


def _absent(scene: Scene) -> list[str]:
    return [name for name in scene.names if name not in scene.site.nodes]


@rule("join", "Give the machine a PTR record and a DHCP host name that agree, and boot it again. Never approve this.")
def node_calls_itself_localhost(scene: Scene) -> Iterator[Sign]:
    for claimed, csr in _pending(scene, CLIENT_SIGNER).items():
        for name in _absent(scene) if claimed.partition(".")[0] == "localhost" else ():
            yield Sign(f"CertificateSigningRequest {csr}", f"a machine asks to join as {claimed}", name)


@rule("join", "Run site.yml with the tag node_join. If the names differ, set gpu_node_name to the one that it uses.")
def client_csr_pending(scene: Scene) -> Iterator[Sign]:
    for claimed, csr in _pending(scene, CLIENT_SIGNER).items():
        for name in (name for name in _absent(scene) if name.partition(".")[0] == claimed.partition(".")[0]):
            yield Sign(f"CertificateSigningRequest {csr}", f"{claimed} waits for its first certificate", name)


@rule("join", "Run site.yml with the tag node_join. Until then the node serves no logs and no exec.")
def serving_csr_pending(scene: Scene) -> Iterator[Sign]:
    for name, csr in _pending(scene, SERVING_SIGNER).items():
        if name in scene.names:
            yield Sign(f"CertificateSigningRequest {csr}", f"{name} waits for its serving certificate", name)


@rule(
    "join",
    "Make the ISO with a current `oc`, or boot with the cluster's plain Ignition: the joiner may not trust the proxy.",
)
def node_image_fails_behind_proxy(scene: Scene) -> Iterator[Sign]:
    proxied = _absent(scene) and any(dig(proxy, "spec", "httpsProxy") for proxy in scene.all(PROXY))
    joiners = (
        [name_of(n) for n in scene.all(NAMESPACE) if name_of(n).startswith("openshift-node-joiner")] if proxied else []
    )
    for pod in (pod for namespace in joiners for pod in scene.all(POD, namespace)):
        for name in _absent(scene) if dig(pod, "status", "phase") == "Failed" else ():
            yield Sign(f"Pod {full_name(pod)}", "the pod that builds the ISO failed, and the cluster has a proxy", name)


@rule(
    "join",
    "Look at the machine's console. It may be off, lack its lease, not reach port 22623, or have booted an image "
    f"older than the cluster, which cannot read its Ignition. {EXPIRED_ISO_ADVICE}",
    vague=True,
)
def node_absent(scene: Scene) -> Iterator[Sign]:
    for name in _absent(scene):
        yield Sign(f"Node {name}", "there is no such Node, and no request for one", name)


@rule("join", CLOUD_PROVIDER_ADVICE)
def cloud_provider_uninitialized(scene: Scene) -> Iterator[Sign]:
    for node in filter(awaits_cloud_provider, scene.nodes):
        if scene.offers_no_gpu(name_of(node)):
            yield Sign.on(node, f"it has the taint {UNINITIALIZED}")


@rule("join", "Check that the machine runs, and read `oc adm node-logs NODE -u kubelet`.")
def node_not_ready(scene: Scene) -> Iterator[Sign]:
    for node in (node for node in scene.nodes if not is_ready(node)):
        said: Object = next((c for c in dig(node, "status", "conditions", default=()) if c["type"] == "Ready"), {})
        yield Sign.on(node, f"not Ready: {said.get('message') or said.get('reason') or 'no reason is given'}")


@rule("join", "Restore access to its BMC, so that it can be powered off. Do not strip the finalizer.", WARNING)
def bare_metal_host_stuck(scene: Scene) -> Iterator[Sign]:
    for host in scene.all(BARE_METAL_HOST):
        state = dig(host, "status", "provisioning", "state")
        if host["metadata"].get("deletionTimestamp") and state == "powering off before delete":
            yield Sign(
                f"BareMetalHost {full_name(host)}", f"{state}. {dig(host, 'status', 'errorMessage', default='')}"
            )


RULES = (
    node_calls_itself_localhost,
    client_csr_pending,
    serving_csr_pending,
    node_image_fails_behind_proxy,
    node_absent,
    cloud_provider_uninitialized,
    node_not_ready,
    bare_metal_host_stuck,
)
