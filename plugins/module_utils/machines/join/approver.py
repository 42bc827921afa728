"""Approves the expected nodes' certificate requests as they come, until the nodes have joined."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from ...addresses import host_name
from ...errors import GpuFleetError
from ...kube.client import ApiError, Cluster
from ...kube.kinds import CSR, NODE, Object
from ...kube.node_wait import NodeState, Outcome, node_results, wait_for_nodes
from ...kube.objects import dig, name_of, true_condition
from ...kube.waiter import Watch
from .csr_rules import ExpectedNode, Request, objection, plain_ip, read_request
from .progress import Csr, join_state

APPROVAL_REASON = "GpuFleetNodeJoin"
SECONDS_BETWEEN_PROBES = 5
EXPECTED_NODE_OPTIONS = {
    "name": {"type": "str", "required": True},
    "addresses": {"type": "list", "elements": "str", "default": []},
}


def expected_nodes(entries: Sequence[Mapping[str, Any]]) -> dict[str, ExpectedNode]:
    nodes: dict[str, ExpectedNode] = {}
    for entry in entries:
        name = host_name(entry["name"])
        if name in nodes or name.partition(".")[0] == "localhost":
            raise GpuFleetError(f"nodes: {name} {'is listed twice' if name in nodes else 'cannot name a node'}.")
        ips, dns_names = set(), {name}
        for address in (text.strip() for text in entry.get("addresses") or ()):
            try:
                ips.add(plain_ip(address))
            except ValueError:
                if ":" in address or "/" in address or address.rpartition(".")[2].isdigit():
                    raise GpuFleetError(f"nodes: {name}: {address!r} is not an IP address.") from None
                dns_names.add(host_name(address))
        nodes[name] = ExpectedNode(name, frozenset(ips), frozenset(dns_names))
    return nodes


def _state_of(csr: Object) -> str:
    if true_condition(csr, "Denied") or true_condition(csr, "Failed"):
        return "closed"
    if true_condition(csr, "Approved"):
        return "issued" if dig(csr, "status", "certificate") else "approved"
    return "pending"


class _Approver:
    def __init__(self, cluster: Cluster, expected: Mapping[str, ExpectedNode], check_mode: bool) -> None:
        self._cluster, self._expected, self._check_mode = cluster, expected, check_mode
        self._requests: dict[str, Request] = {}
        self._probes: dict[str, tuple[float, bool | None]] = {}
        self._forbidden: dict[str | None, Outcome] = {}
        self.approved: dict[str, str] = {}  # uid: name
        self.approved_for: set[str | None] = set()
        self.csrs: list[Csr] = []

    def judge(self, names: Sequence[str], csrs: list[Object], nodes: list[Object]) -> dict[str, NodeState]:
        by_name = {name_of(node): node for node in nodes}
        in_order = sorted(csrs, key=lambda csr: csr["metadata"]["creationTimestamp"])
        self.csrs = [self._handle(csr, by_name) for csr in in_order]
        return {
            name: self._forbidden.get(name)
            or join_state(self._expected[name], by_name.get(name), self.csrs, functools.partial(self._probe, name))
            for name in names
        }

    def _handle(self, csr: Object, nodes: Mapping[str, Object]) -> Csr:
        uid, state, why_not = csr["metadata"]["uid"], _state_of(csr), None
        if uid not in self._requests:
            self._requests[uid] = read_request(csr)
        request = self._requests[uid]
        if state == "pending" and uid not in self.approved:
            why_not = objection(request, self._expected, nodes) or self._approve(csr, request)
        if state == "pending" and not why_not:
            state = "approved"
        return Csr(name_of(csr), request, state, csr["metadata"]["creationTimestamp"], why_not, uid in self.approved)

    def _approve(self, csr: Object, request: Request) -> str | None:
        """Returns why it could not."""
        approval = {
            "type": "Approved",
            "status": "True",
            "reason": APPROVAL_REASON,
            "message": f"gpufleet.openshift checked that this request is from the expected node {request.node}.",
        }
        # The version makes sure that the request we approve is the one we read.
        changes = {
            "metadata": {"resourceVersion": csr["metadata"]["resourceVersion"]},
            "status": {"conditions": [*dig(csr, "status", "conditions", default=()), approval]},
        }
        try:
            if not self._check_mode and request.node not in self._forbidden:
                self._cluster.patch(CSR, csr, changes, "approval")
        except ApiError as error:
            if error.status == 403:
                valid = f"Request {name_of(csr)} for signer {request.signer} is valid"
                self._forbidden[request.node] = Outcome(False, f"{valid} but could not be approved. {error}")
            elif error.status not in (404, 409):
                raise
            elif not (error.may_be_done and self._has_our_approval(csr)):
                return "it changed or was deleted while it was being approved"
        if request.node in self._forbidden:
            return "this user may not approve it"
        self.approved[csr["metadata"]["uid"]] = name_of(csr)
        self.approved_for.add(request.node)
        return None

    def _has_our_approval(self, csr: Object) -> bool:
        live = self._cluster.get(CSR, name_of(csr)) or {}
        return dig(true_condition(live, "Approved"), "reason") == APPROVAL_REASON

    def _probe(self, name: str) -> bool | None:
        asked_at, answer = self._probes.get(name, (None, None))
        if asked_at is None or time.monotonic() - asked_at > SECONDS_BETWEEN_PROBES:
            try:
                self._cluster.text(f"{NODE.path(name)}/proxy/healthz", {"timeout": "3s"}, retry=False)
                answer = True
            except ApiError as error:
                answer = False if "tls:" in str(error) or "x509:" in str(error) else None
            self._probes[name] = (time.monotonic(), answer)
        return answer


def join(cluster: Cluster, entries: Sequence[Mapping[str, Any]], timeout: float, check_mode: bool) -> dict[str, Any]:
    expected = expected_nodes(entries)
    approver = _Approver(cluster, expected, check_mode)
    watches = [Watch(CSR), Watch(NODE)]
    try:
        outcomes = wait_for_nodes(cluster, "the join", list(expected), watches, approver.judge, timeout)
    except ImportError:
        raise GpuFleetError(missing_required_lib("cryptography")) from None
    except GpuFleetError as error:
        error.result.update(changed=bool(approver.approved), approved=list(approver.approved.values()))
        raise
    approved = list(approver.approved.values())
    return {
        "changed": bool(approved),
        "approved": approved,
        "refused": [
            {"name": csr.name, "node": csr.request.node, "reason": csr.objection}
            for csr in approver.csrs
            if csr.objection
        ],
        "nodes": [{**node, "approved": node["name"] in approver.approved_for} for node in node_results(outcomes)],
        "diff": {"before": "", "after": "".join(f"approved {name}\n" for name in approved)},
    }
