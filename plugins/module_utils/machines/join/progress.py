"""How far a node has come in joining, judged from its Node and its certificate requests."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable

from ...gpu.node_reader import read_gpu_node
from ...kube.kinds import Object
from ...kube.node_wait import NodeState, Outcome, Waiting
from ...kube.objects import dig, is_ready
from .csr_rules import CLIENT_SIGNER, NODE_PREFIX, SERVING_SIGNER, ExpectedNode, Request, claimed_ips
from .obstacles import UNINITIALIZED, awaits_cloud_provider

# A kubelet without a serving certificate asks for one within seconds of registering, and keeps asking.
SERVING_REQUEST_DELAY = datetime.timedelta(minutes=2)
JOINED = Outcome(True, "Ready, with its serving certificate")
EXPIRED_ISO_ADVICE = (
    "A server's ISO from `oc adm node-image create` expires after 24 to 48 hours and then installs nothing: "
    "make a new one, switch the server off, and run again."
)
VM_ADVICE = (
    "A VM's bridge, network attachment or port group may not be the cluster's machine network, "
    "and the playbook plan tells whether it runs."
)
CLOUD_PROVIDER_ADVICE = (
    "The provider initializes only machines of its own platform. On vSphere the VM must be in a datacenter of the "
    "cluster's cloud config, be the only one of its name, and report its host name and address through VMware Tools. "
    "See the logs of `oc get pods -n openshift-cloud-controller-manager`."
)


@dataclass(frozen=True)
class Csr:
    """`state` is pending, approved, issued or closed. `objection` says why a pending one is not approved."""

    name: str
    request: Request
    state: str
    created: str
    objection: str | None = None
    approved_by_us: bool = False


def _before_registration(expected: ExpectedNode, csrs: Sequence[Csr]) -> Waiting:
    client = [csr for csr in csrs if csr.request.signer == CLIENT_SIGNER]
    own = [csr for csr in client if csr.request.node == expected.name]
    if any(csr.state in ("approved", "issued") for csr in own):
        return Waiting(
            "its client certificate is approved, but no Node has registered",
            "Read `journalctl -u kubelet` on the machine.",
        )
    if refused := [csr for csr in own if csr.objection]:
        return Waiting(
            f"request {refused[-1].name} was refused: {refused[-1].objection}",
            f"Inspect it with `oc describe csr {refused[-1].name}`.",
        )
    if own:
        return Waiting(f"request {own[-1].name} was denied or failed", f"See `oc describe csr {own[-1].name}`.")
    others = sorted({csr.request.node or "" for csr in client if csr.state == "pending"})
    first_label = expected.name.partition(".")[0]
    if nameless := [name for name in others if name.partition(".")[0] == "localhost"]:
        advice = (
            f"A machine that calls itself {nameless[0]} has asked: it got no name from a DHCP reservation or a PTR "
            "record. Add both, then reinstall the machine, since it keeps its first name."
        )
    elif same_short_name := [name for name in others if name.partition(".")[0] == first_label]:
        advice = (
            f"A machine that calls itself {same_short_name[0]} has asked. If it is this one, set gpu_node_name to that."
        )
    else:
        advice = (
            "Check on its console that it boots, gets its reserved address from DHCP, finds its name in DNS "
            f"(`dig -x {min(expected.ips, default='<address>')}`) and reaches api-int on ports 22623 and 6443. "
            f"{VM_ADVICE} {EXPIRED_ISO_ADVICE}"
        )
    return Waiting("the machine has not asked for a certificate", advice)


def _refused_serving(expected: ExpectedNode, node: Object, csr: Csr) -> NodeState:
    actual = claimed_ips(node, "InternalIP")
    refusal = f"serving request {csr.name} was refused: {csr.objection}"
    if actual and expected.ips and actual.isdisjoint(expected.ips):
        return Outcome(
            False,
            f"The machine came up with address {', '.join(sorted(actual))}, not {', '.join(sorted(expected.ips))}, "
            f"so {refusal}. Check that its DHCP reservation exists and has its MAC.",
        )
    if unlisted := sorted(claimed_ips(node, "InternalIP", "ExternalIP").intersection(csr.request.ips) - expected.ips):
        return Outcome(
            False,
            f"The {refusal}. If the machine does have it, put {', '.join(unlisted)} in gpu_node_extra_addresses.",
        )
    return Waiting(refusal, "If the node does have those names or addresses, put them in gpu_node_extra_addresses.")


def _serving_state(
    expected: ExpectedNode, node: Object, csrs: Sequence[Csr], kubelet_serves: Callable[[], bool | None]
) -> NodeState:
    born = node["metadata"]["creationTimestamp"]
    own = [csr for csr in csrs if csr.request.signer == SERVING_SIGNER and csr.request.node == expected.name]
    # One from before the Node was made belongs to an earlier machine of that name.
    current = [csr for csr in own if csr.created >= born or csr.approved_by_us or csr.state == "pending"]
    if any(csr.state == "issued" for csr in current):
        return JOINED
    if any(csr.state == "approved" for csr in current):
        return Waiting("its serving certificate is approved but not issued", "See `oc get co kube-controller-manager`.")
    # Requests are deleted an hour after they are issued, so only the kubelet itself can tell.
    serves = kubelet_serves()
    if serves:
        return JOINED
    # What others ask for in its name says nothing about the node.
    current = [csr for csr in current if csr.request.requester == NODE_PREFIX + expected.name]
    if refused := [csr for csr in current if csr.objection]:
        return _refused_serving(expected, node, refused[-1])
    age = datetime.datetime.now(datetime.timezone.utc) - datetime.datetime.strptime(born, "%Y-%m-%dT%H:%M:%S%z")
    if serves is None and not current and age > SERVING_REQUEST_DELAY:
        return Outcome(True, "Ready, and not asking for a serving certificate; its kubelet could not be asked")
    return Waiting("it has no serving certificate yet", "Without one its pods have no logs. See `oc get csr`.")


def join_state(
    expected: ExpectedNode, node: Object | None, csrs: Sequence[Csr], kubelet_serves: Callable[[], bool | None]
) -> NodeState:
    """`kubelet_serves` says whether the kubelet answers over TLS, or None if that cannot be known."""
    if node is None:
        return _before_registration(expected, csrs)
    if awaits_cloud_provider(node) and not read_gpu_node(node).allocatable:
        return Waiting(f"it waits for the cloud provider, with the taint {UNINITIALIZED}", CLOUD_PROVIDER_ADVICE)
    ready = is_ready(node)
    serving = _serving_state(expected, node, csrs, kubelet_serves if ready else lambda: None)
    if ready or not (isinstance(serving, Outcome) and serving.ok):
        return serving
    said = [c.get("message", "") for c in dig(node, "status", "conditions", default=()) if c["type"] == "Ready"]
    return Waiting(f"the Node is not Ready {' '.join(said)}".strip(), f"See `oc describe node {expected.name}`.")
