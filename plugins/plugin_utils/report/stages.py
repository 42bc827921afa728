"""What each stage's registered results say: how each node fared, and what changed or would."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...module_utils.network.dns.names import reverse_name

Variables = Mapping[str, Any]
Result = Mapping[str, Any]

# For the stages that run once for all nodes: the variables of their steps, in the order of the run.
CLUSTER_STAGES = {
    "node_join": ("node_join_result",),
    "nfd": ("__nfd_install", "__nfd_config", "nfd_result"),
    "recipes": ("recipes_tuning_result", "recipes_result"),
    "entitlement": ("entitlement_result",),
    "nvidia_operator": ("__nvidia_operator_install", "__nvidia_operator_config", "nvidia_operator_result"),
    "amd_operator": (
        *("__amd_operator_kmm", "__amd_operator_install", "__amd_operator_blacklist", "__amd_operator_config"),
        "amd_operator_result",
    ),
    "gpu_sharing": ("gpu_sharing_result",),
    "smoke_test": ("smoke_test_result",),
    "gpu_tenancy": ("__gpu_tenancy_guard", "gpu_tenancy_result"),
    "gpu_count": ("verify_count_result",),
    "diagnosis": ("diagnosis_result",),
}
JOIN = "approve its certificate requests"
VENDOR_STAGES = {"nvidia_operator": "nvidia", "entitlement": "nvidia", "amd_operator": "amd"}
ORDER = (
    *("preflight", "dns_records", "dhcp_reservations", "passthrough_vm", "bare_metal", "node_join", "gpu_count"),
    *(stage for stage in CLUSTER_STAGES if stage not in ("node_join", "gpu_count")),
)


@dataclass
class Cell:
    """One node at one stage. `details` are its module's."""

    failure: str = ""
    note: str = ""
    changes: list[str] = field(default_factory=list)
    details: Result = field(default_factory=dict)


class Evidence:
    """The results of a play. Preflight registers the same names as the stages, so a run passes over predictions."""

    def __init__(self, variables: Variables, of_host: Mapping[str, Variables], kind: str) -> None:
        self._of_host, self._with_predictions, self._is_plan = of_host, kind != "run", kind == "plan"
        self.steps = {
            stage: [result for name in names for result in self._counting(variables.get(name))]
            for stage, names in CLUSTER_STAGES.items()
        }
        self._presence = variables.get("node_join_presence") or {}

    def _counting(self, result: Result | None) -> list[Result]:
        results = result["results"] if result and "results" in result else [result]
        return [r for r in results if r and not r.get("skipped") and (self._with_predictions or not r.get("predicted"))]

    def _batch_result(self, host: str, role: str) -> Result | None:
        batch = (self._of_host[host].get(f"__{role}_batches") or {}).get(host)
        return next(iter(self._counting(self._of_host[batch[0]].get(f"{role}_result"))), None) if batch else None

    def server_results(self) -> Iterator[Result]:
        for variables in self._of_host.values():
            for name in ("dns_records_result", "dhcp_reservations_result", "__passthrough_vm_called"):
                yield from self._counting(variables.get(name))

    def _records(self, node: Result) -> Cell | None:
        if (result := self._batch_result(node["host"], "dns_records")) is None:
            return None
        fqdn = node["fqdn"]
        # A stale PTR that is replaced names neither the node nor its address. Under RFC 2317 its own name differs too.
        names = {fqdn, reverse_name(node["ip"]), *(r["name"] for r in result.get("added", ()) if r["value"] == fqdn)}
        changes = [
            f"{verb} {record['type']} record {record['name']}: {record['value']}"
            for verb, key in (("add", "added"), ("remove", "removed"))
            for record in result.get(key, ())
            if record["name"].rstrip(".") in names
            or record["value"].rstrip(".") == fqdn
            or node["ip"] == record["value"]
        ]
        changes += [request for request in result.get("requests", ()) if any(f" {name}." in request for name in names)]
        return Cell(_refusal(result, fqdn), changes=changes)

    def _reservation(self, node: Result) -> Cell | None:
        if (result := self._batch_result(node["host"], "dhcp_reservations")) is None:
            return None
        is_new = node["fqdn"] in [*result.get("added", ()), *result.get("replaced", ())]
        return Cell(
            _refusal(result, node["fqdn"]), changes=[f"reserve {node['ip']} for {node['mac']}"] if is_new else []
        )

    def _vms_in(self, variable: str, hosts: Iterable[str]) -> dict[str, Result]:
        results = (result for host in hosts for result in self._counting(self._of_host[host].get(variable)))
        return {vm["name"]: vm for result in results for vm in result.get("vms", ())}

    @cached_property
    def _first_vms(self) -> dict[str, Result]:
        """The first node of a hypervisor makes the call for all. One whose drift is applied then makes its own."""
        names = ("__passthrough_vm_called", "__passthrough_vm_first_answer")
        return {name: vm for variable in names for name, vm in self._vms_in(variable, self._of_host).items()}

    def _hypervisor_failure(self, node: Result) -> Cell | None:
        batch = self._of_host[node["host"]].get("__passthrough_vm_batch") or ()
        callers = [
            vm["host"] for vm in batch if (vm["provider"], vm["hypervisor"]) == (node["provider"], node["hypervisor"])
        ]
        # A node that failed in preflight is in no later batch, and only its own answer tells why.
        answers = (self._of_host[host].get("__passthrough_vm_called") for host in (node["host"], *callers[:1]))
        failures = [result for answer in answers for result in self._counting(answer) if "vms" not in result]
        return Cell(str(failures[0].get("msg"))) if failures else None

    def vm_drain(self, node: Result) -> Result | None:
        """The drain that comes before the restart of a changed VM."""
        results = self._counting(self._of_host.get(node["host"], {}).get("__passthrough_vm_drain"))
        return next((entry for result in results for entry in result.get("nodes", ())), None)

    def restarts_vm(self, node: Result) -> bool:
        drain = self.vm_drain(node)
        return bool(drain and (drain["ok"] or self._is_plan))

    def _vm(self, node: Result) -> Cell | None:
        if failure := self._hypervisor_failure(node):
            return failure
        if (vm := self._first_vms.get(node["fqdn"])) is None:
            return None
        last = self._vms_in("__passthrough_vm_called", [node["host"]]).get(node["fqdn"], vm)
        drain = self.vm_drain(node) or {}
        restart = self._of_host[node["host"]]["__passthrough_vm_restart"] if self.restarts_vm(node) else []
        changes = [*drain.get("actions", ()), *(f"on {node['hypervisor']}: {a}" for a in (*vm["actions"], *restart))]
        drift = "" if restart else "; ".join(vm.get("drift") or ())
        return Cell(last["reason"] or drain.get("reason", ""), drift, changes)

    def _machine(self, node: Result) -> Cell | None:
        steps = self._of_host[node["host"]].get("__bare_metal_steps")
        return Cell(steps.get("problem", ""), changes=list(steps.get("told", ()))) if steps else None

    def _cluster_stage(self, stage: str, node: Result) -> Cell | None:
        steps, name = self.steps[stage], node["name"]
        if VENDOR_STAGES.get(stage, node["vendor"]) != node["vendor"]:
            return None
        if failed := next((step for step in steps if step.get("failed")), None):
            return Cell(str(failed.get("msg")))
        own = next(
            (entry for step in reversed(steps) for entry in step.get("nodes", ()) if entry["name"] == name), None
        )
        if own is None or "ok" not in own:
            return Cell() if steps and not any("nodes" in step for step in steps) and stage != "gpu_tenancy" else None
        # In a plan, a node that is still to come has not failed.
        is_early = self._is_plan and stage not in ("recipes", "gpu_sharing", "diagnosis")
        cell = Cell("" if own["ok"] or is_early else own["reason"], "" if is_early else own["reason"], details=own)
        if stage == "smoke_test" and (
            name in steps[-1]["recorded"] if not is_early else own["result"] in ("planned", "failed")
        ):
            cell.changes = ["test the GPUs, and record the result on the Node"]
        if stage == "node_join" and (own.get("approved") or (is_early and not own["ok"])):
            cell.changes = [JOIN]
        return cell

    def cells(self, node: Result) -> dict[str, Cell]:
        found: dict[str, Cell | None] = {stage: self._cluster_stage(stage, node) for stage in CLUSTER_STAGES}
        for entry in self._presence.get("nodes", ()):
            if entry["name"] == node["name"]:
                found["node_join"] = Cell(changes=[] if entry["registered"] else [JOIN])
        if node["host"] in self._of_host:
            found |= {"dns_records": self._records(node), "dhcp_reservations": self._reservation(node)}
            found |= {"passthrough_vm": self._vm(node), "bare_metal": self._machine(node)}
        return {stage: cell for stage in ORDER if (cell := found.get(stage))}

    def cluster_changes(self) -> Iterator[tuple[str, str]]:
        for stage, steps in self.steps.items():
            for step in (step for step in steps if not step.get("failed") or step.get("changed")):
                # A plan cannot know the InstallPlan's name.
                yield from (
                    (stage, re.sub(r"InstallPlan \S+ for", "InstallPlan for", s)) for s in step.get("steps", ())
                )
                yield from ((stage, f"write {s}" if s[:1].isupper() else s) for s in step.get("written", ()))

    def gathered(self, key: str) -> Sequence[Any]:
        return [entry for steps in self.steps.values() for step in steps for entry in step.get(key) or ()]


def _refusal(result: Result, fqdn: str) -> str:
    if "refused" not in result:
        return str(result.get("msg", ""))
    return " ".join(entry["reason"] for entry in result["refused"] if entry["name"] == fqdn)
