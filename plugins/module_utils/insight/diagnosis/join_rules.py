"""From the machine's first boot to a Ready node."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ...kube.kinds import CSR, NAMESPACE, NODE, POD, PROXY
from ...kube.log_errors import errors_in
from ...kube.objects import dig, full_name, is_ready, is_terminating, name_of, true_condition
from ...machines.join.csr_rules import CLIENT_SIGNER, SERVING_SIGNER, read_request
from ...machines.join.obstacles import UNINITIALIZED, awaits_cloud_provider
from ...machines.join.progress import CLOUD_PROVIDER_ADVICE, EXPIRED_ISO_ADVICE, VM_ADVICE
from ...machines.owners import BARE_METAL_HOST
from .known_errors import NO_CONNECTION
from .pod_faults import CRASHED, fault_of
from .pod_findings import UNKNOWN_CAUSE, amended, quoted
from .progress import why_not_ready_yet
from .rule import SUSPECTED, WARNING, Finding, Symptom, rule
from .snapshot import Snapshot
from .stored.cluster import NotStored
from .times import condition_of


def _pending(snapshot: Snapshot, signer: str) -> dict[str, str]:
    """By node, its latest CSR, if that is neither approved nor denied."""
    requests = sorted(
        snapshot.all(CSR), key=lambda csr: (csr["metadata"]["creationTimestamp"], bool(csr.get("status")))
    )
    latest = {read_request(csr).node: csr for csr in requests if csr["spec"].get("signerName") == signer}
    return {node: name_of(csr) for node, csr in latest.items() if node and not dig(csr, "status", "conditions")}


def _absent(snapshot: Snapshot) -> list[str]:
    absent = [name for name in snapshot.names if name not in snapshot.stack.nodes]
    # Stored files may lack the Nodes, or hold only some, and then they lack the requests too.
    for kind in (NODE, CSR) if absent and snapshot.stored else ():
        snapshot.all(kind)
    # A bundle has only the nodes that it was made for.
    if snapshot.stored and (own := snapshot.stored.layout.names) and (others := sorted(set(absent) - set(own))):
        raise NotStored(f"the Node {', '.join(others)}")
    return absent


@rule("join", "Give the machine a PTR record and a DHCP host name that agree, and boot it again. Never approve this.")
def node_calls_itself_localhost(snapshot: Snapshot) -> Iterator[Symptom]:
    for claimed, csr in _pending(snapshot, CLIENT_SIGNER).items():
        for name in _absent(snapshot) if claimed.partition(".")[0] == "localhost" else ():
            yield Symptom(f"CertificateSigningRequest {csr}", f"a machine asks to join as {claimed}", name)


@rule("join", "Run site.yml with the tag node_join. If the names differ, set gpu_node_name to the one that it uses.")
def client_csr_pending(snapshot: Snapshot) -> Iterator[Symptom]:
    for claimed, csr in _pending(snapshot, CLIENT_SIGNER).items():
        for name in (name for name in _absent(snapshot) if name.partition(".")[0] == claimed.partition(".")[0]):
            yield Symptom(f"CertificateSigningRequest {csr}", f"{claimed} waits for its first certificate", name)


@rule("join", "Run site.yml with the tag node_join. Until then the node serves no logs and no exec.")
def serving_csr_pending(snapshot: Snapshot) -> Iterator[Symptom]:
    for name, csr in _pending(snapshot, SERVING_SIGNER).items():
        if name in snapshot.names:
            yield Symptom(f"CertificateSigningRequest {csr}", f"{name} waits for its serving certificate", name)


@rule(
    "join",
    "Make the ISO with a current `oc`, or boot with the cluster's plain Ignition: the joiner may not trust the proxy.",
)
def node_image_fails_behind_proxy(snapshot: Snapshot) -> Iterator[Symptom | Finding]:
    proxied = _absent(snapshot) and any(dig(proxy, "spec", "httpsProxy") for proxy in snapshot.all(PROXY))
    joiners = (
        [name_of(n) for n in snapshot.all(NAMESPACE) if name_of(n).startswith("openshift-node-joiner")]
        if proxied
        else []
    )
    for pod in (pod for namespace in joiners for pod in snapshot.all(POD, namespace)):
        for name in _absent(snapshot) if dig(pod, "status", "phase") == "Failed" else ():
            fault, said = fault_of(snapshot, pod, CRASHED), "the pod that builds the ISO failed"
            errors = errors_in(fault.lines) if fault else []
            if fault and errors and not re.search(NO_CONNECTION, " ".join(errors), re.IGNORECASE):
                unknown = replace(node_absent, remedy=UNKNOWN_CAUSE, is_fallback=False, is_effect=False)
                yield amended(quoted(fault, name, unknown, "join"), "That pod builds the ISO")
            else:
                more = f": {fault.evidence()}" if fault and errors else ""
                yield Symptom(f"Pod {full_name(pod)}", f"{said}, and the cluster has a proxy{more}", name)


@rule(
    "join",
    "Look at the machine's console. It may be off, lack its lease, not reach port 22623, or have booted an image "
    f"older than the cluster, which cannot read its Ignition. {VM_ADVICE} {EXPIRED_ISO_ADVICE}",
    is_fallback=True,
)
def node_absent(snapshot: Snapshot) -> Iterator[Symptom]:
    for name in _absent(snapshot):
        yield Symptom(f"Node {name}", "there is no such Node, and no request for one", name)


@rule("join", CLOUD_PROVIDER_ADVICE)
def cloud_provider_uninitialized(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in filter(awaits_cloud_provider, snapshot.nodes):
        if snapshot.offers_no_gpu(name_of(node)):
            yield Symptom.on(node, f"it has the taint {UNINITIALIZED}")


@rule("join", "Check that the machine runs, and read `oc adm node-logs NODE -u kubelet`.", certainty=SUSPECTED)
def node_not_ready(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in (node for node in snapshot.nodes if not is_ready(node) and not why_not_ready_yet(snapshot, node)):
        said = condition_of(node, "Ready")
        yield Symptom.on(node, f"not Ready: {said.get('message') or said.get('reason') or 'no reason is given'}")


@rule("join", "Free what it lacks, and see `oc describe node NODE`. Until then it evicts pods.")
def node_under_pressure(snapshot: Snapshot) -> Iterator[Symptom]:
    for node in snapshot.nodes:
        for kind in ("DiskPressure", "MemoryPressure", "PIDPressure"):
            if pressure := true_condition(node, kind):
                yield Symptom.on(node, f"{kind}: {pressure.get('message') or pressure.get('reason', '')}")


@rule(
    "join", "It goes once its BMC has powered it off: check that the BMC answers. Do not strip the finalizer.", WARNING
)
def bare_metal_host_stuck(snapshot: Snapshot) -> Iterator[Symptom]:
    for host in snapshot.all(BARE_METAL_HOST):
        state = dig(host, "status", "provisioning", "state")
        if is_terminating(host) and state == "powering off before delete":
            yield Symptom(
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
    node_under_pressure,
    bare_metal_host_stuck,
)
