"""One call of _kubevirt_vms: plans and runs each VM's steps. One VM's failure does not stop the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...kube.access import is_allowed
from ...kube.client import Cluster
from ...kube.kinds import NAMESPACE
from ...kube.objects import dig, is_ours
from ..disk_record import DiskRecord
from ..ignition import ignition_bytes
from ..join.cluster_check import Identity
from ..vm_outcome import Outcome, call_result
from ..vm_request import VmSpec, read_specs
from .host_cluster import host_cluster
from .hosts import holder_called
from .plan import Plan, Planner
from .snapshot import Snapshot
from .steps import Step, Steps
from .writes import Writes


def _text(given: Any) -> str:
    return str(given or "").strip()


class Call:
    def __init__(self, cluster: Cluster, identity: Identity, params: Mapping[str, Any]) -> None:
        self._cluster, self._identity, self._params = cluster, identity, params
        self._namespace, network = _text(params["namespace"]).lower(), _text(params["network"]).lower()
        if not self._namespace or cluster.get(NAMESPACE, self._namespace) is None:
            raise GpuFleetError(
                f"The host cluster has no namespace {self._namespace!r}. Set passthrough_vm_kubevirt_namespace to the "
                "one for the VMs, or make it with `oc new-project`."
            )
        network = network if "/" in network or not network else f"{self._namespace}/{network}"
        self._specs, refusals = read_specs(params["vms"], None, network)
        self._hosts = {entry["name"].strip(): _text(entry["host"]).lower().rstrip(".") for entry in params["vms"]}
        self._outcomes = {name: Outcome[Plan](refusals.get(name, "")) for name in self._hosts}
        self._writes, self._warnings = Writes(cluster, self._namespace), list[str]()

    def _read(self) -> None:
        params = self._params
        self._snapshot = Snapshot(self._cluster, self._namespace, Catalogue(params["catalogue"]))
        images = {image["architecture"]: image["location"] for image in params["cluster_images"]}
        self._steps = Steps(
            self._snapshot,
            self._writes,
            DiskRecord(**params["cluster"]) if params["cluster"] else None,
            ignition_bytes(params["ignition"]),
            {**images, "": _text(params["image"])},
            _text(params["storage_class"]),
        )

    def _plan(self, specs: Sequence[VmSpec]) -> dict[str, list[Step]]:
        self._read()
        is_one_cluster = dig(self._params, "cluster", "id") == self._identity.id
        planner = Planner(self._snapshot, self._identity.version, self._params["tolerations"], is_one_cluster)
        steps = {}
        for spec in specs:
            outcome = self._outcomes[spec.name]
            outcome.existed = spec.name in self._snapshot.vms
            with outcome.recording_failure():
                outcome.plan = planner.plan(spec, self._hosts[spec.name])
                steps[spec.name] = self._steps.of(outcome.plan)
        return steps

    def _rehearse(self, steps: Mapping[str, list[Step]]) -> None:
        for name, own in steps.items():
            with self._outcomes[name].recording_failure():
                for step in own:
                    if step.rehearse:
                        step.rehearse()

    def predict(self) -> None:
        steps = self._plan(sorted(self._specs, key=lambda spec: spec.state != "absent"))
        right = {"group": "kubevirt.io", "resource": "virtualmachines", "verb": "patch", "namespace": self._namespace}
        if any(steps.values()) and not is_allowed(self._cluster, right):
            self._warnings.append(
                f"This account may not change the VMs in {self._namespace}, so the host cluster's webhooks and quotas "
                "were not asked. A run needs the rights of rbac/kubevirt.yml."
            )
        else:
            self._rehearse(steps)
        for name, own in steps.items():
            self._outcomes[name].actions = [] if self._outcomes[name].reason else [step.text for step in own]

    def converge(self) -> None:
        """A card is free only once its VM has really gone, so the others are planned after the removals."""
        leaving = [spec for spec in self._specs if spec.state == "absent"]
        for specs in filter(None, (leaving, [spec for spec in self._specs if spec not in leaving])):
            steps = self._plan(specs)
            self._rehearse(steps)
            for name, own in steps.items():
                outcome = self._outcomes[name]
                with outcome.recording_failure():
                    for step in () if outcome.reason else own:
                        step.run()
                        outcome.actions.append(step.text)
        self._wait_for_starts()
        if not self._specs or any(outcome.actions for outcome in self._outcomes.values()):
            self._read()

    def _wait_for_starts(self) -> None:
        plans = {name: o.plan for name, o in self._outcomes.items() if o.plan and o.plan.starts and not o.reason}
        failures = self._writes.wait_until_running(list(plans), self._params["wait_timeout"]) if plans else {}
        for name, plan in plans.items():
            self._outcomes[name].reason = failures.get(name, "")
            with self._outcomes[name].recording_failure():
                self._steps.record_use(plan)

    def _vm_result(self, name: str, outcome: Outcome[Plan]) -> dict[str, Any]:
        plan, holder = None if outcome.reason else outcome.plan, holder_called(self._namespace, name)
        return {
            **outcome.as_data(name),
            "host": plan.host if plan else self._hosts[name],
            "gpus": self._snapshot.host(plan.host).card_ids(holder, plan.cards) if plan and plan.cards else [],
            "drift": plan.drift if plan else [],
            "disk": f"{self._namespace}/{plan.disk.name}" if plan else None,
            "bad_gpus": [],
        }

    def result(self, diff_mode: bool) -> dict[str, Any]:
        snapshot, outcomes = self._snapshot, self._outcomes.values()
        named = {outcome.plan.host for outcome in outcomes if outcome.plan}
        hosts = [name for name in snapshot.gpu_hosts() if name in named or not outcomes]
        plans = [outcome.plan for outcome in outcomes if outcome.plan and not outcome.reason]
        vms = [self._vm_result(name, outcome) for name, outcome in self._outcomes.items()]
        return {
            **call_result(vms, self._cluster.connection.host, diff_mode),
            "cards": [card for name in hosts for card in snapshot.host(name).cards(snapshot.permitted)],
            "managed": [{"name": n, "running": vm.running} for n, vm in snapshot.vms.items() if is_ours(vm.definition)],
            "warnings": [*self._warnings, *(f"{p.spec.name}: {warning}" for p in plans for warning in p.warnings)],
        }


def converge(params: Mapping[str, Any], check_mode: bool, diff_mode: bool) -> dict[str, Any]:
    with host_cluster(params) as (cluster, identity):
        call = Call(cluster, identity, params)
        if check_mode:
            call.predict()
        else:
            call.converge()
        return call.result(diff_mode)
