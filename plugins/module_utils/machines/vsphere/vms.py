"""One call of _vsphere_vms: plans and runs each VM's steps. One VM's failure does not stop the others."""

from __future__ import annotations

import contextlib
import ssl
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...wording import listing
from ..disk_record import DiskRecord
from ..ignition import ignition_bytes
from ..placement import check_is_the_nodes_machine
from ..vm_outcome import Outcome, call_result
from ..vm_request import POWER_ON_STATES, VmSpec, read_specs
from .builder import Builder, Context
from .cloud_controller import CloudController
from .connection import SETTINGS, Session, connected, explaining, vmodl
from .host import Holding, Host
from .inventory import Inventory, read_config
from .model import KEPT_SUFFIX, Listed, passthroughs_among
from .plan import Plan, check_ours, halt, remove
from .source import DEFAULT_TEMPLATE, Source, typed

IS_DYNAMIC = {"": None, "directpath": False, "dynamic": True}


class Vcenter:
    def __init__(self, session: Session, params: Mapping[str, Any]) -> None:
        self._session, self._params = session, params
        self._catalogue, self._ignition = Catalogue(params["catalogue"]), ignition_bytes(params["ignition"])
        self._cluster = DiskRecord(**params["cluster"]) if params["cluster"] else None
        self._entries = {entry["name"].strip(): entry for entry in params["vms"]}
        self._specs, refusals = read_specs(params["vms"], None, None)
        self._outcomes = {name: Outcome[Plan](refusals.get(name, "")) for name in self._entries}
        self._read()
        if self._wait_for_earlier_tasks():
            self._read()

    def _read(self) -> None:
        self._inventory = Inventory(self._session)
        self._hosts: dict[Any, Host] = {}

    def _host(self, ref: Any) -> Host:
        if ref not in self._hosts:
            self._hosts[ref] = Host(self._inventory, ref, self._catalogue)
        return self._hosts[ref]

    def _wait_for_earlier_tasks(self) -> bool:
        """A killed run's task goes on in vCenter. That of a clone is the template's, and does not name the new VM."""
        watched: list[Listed] = []
        for name, entry in self._entries.items():
            own = [vm for vm in self._inventory.vms if vm.name in (name, name + KEPT_SUFFIX)]
            watched += [vm for vm in own if not vm.running]
            if not any(vm.is_readable for vm in own):
                watched += self._inventory.templates(typed(entry, "template") or DEFAULT_TEMPLATE)
        tasks = {task: vm.name for vm in watched for task in vm.tasks}
        for task, name in tasks.items():
            with contextlib.suppress(vmodl.fault.ManagedObjectNotFound):
                self._session.end_of(task, f"an earlier task on {name}")
        return bool(tasks)

    def _ours(self, name: str, node: str) -> Listed | None:
        if vm := self._inventory.vm(name):
            check_ours(vm, node, self._inventory.path_of(vm))
        return vm

    def _host_of(self, plan: Plan) -> Host:
        """vSphere HA may restart a VM with dynamic devices on another host."""
        name, vm = typed(self._entries[plan.spec.name], "host"), plan.vm
        ref = vm.host if vm and not name else self._inventory.host(name)
        if vm and plan.config and vm.host != ref:
            where = f"on {self._inventory.name(vm.host)}, not on {name}"
            if not any(each.is_dynamic for each in passthroughs_among(plan.config.devices)):
                raise GpuFleetError(
                    f"Its VM is {where}. Set gpu_node_hypervisor to that; to move the node, remove it first."
                )
            plan.warnings.append(f"its VM is {where}, and stays there.")
            ref = vm.host
        return self._host(ref)

    def _plan(self, spec: VmSpec, context: Context) -> Plan:
        entry, inventory = self._entries[spec.name], self._inventory
        self._outcomes[spec.name].existed = any(vm.name == spec.name for vm in inventory.vms)
        vm, kept = self._ours(spec.name, spec.name), self._ours(spec.name + KEPT_SUFFIX, spec.name)
        holder = vm or kept
        plan = Plan(spec, self._session, vm, kept, read_config(self._session, holder.ref) if holder else None)
        plan.host = inventory.name(vm.host) if vm else typed(entry, "host")
        check_is_the_nodes_machine(spec, Holding(vm.name, vm.running) if vm else None, kept is not None)
        if spec.state == "halted":
            halt(plan, self._cluster)
        elif spec.state == "absent":
            remove(plan, inventory, self._cluster)
            if vm:
                context.leaving.add(vm.name)
                self._host(vm.host).pool.release(vm.name)
                self._host(vm.host).reserved_mib.pop(vm.ref, None)
        else:
            mode = "" if spec.state in POWER_ON_STATES else typed(entry, "passthrough").lower()
            if mode not in IS_DYNAMIC:
                raise GpuFleetError(f"passthrough_vm_vsphere_passthrough is {mode!r}, not directpath or dynamic.")
            host = self._host_of(plan)
            host.require_connected()
            plan.host = host.name
            source = Source(inventory, host, entry, self._params["cluster_images"])
            Builder(context, plan, host, source, IS_DYNAMIC[mode]).build()
        return plan

    def _converge(self, specs: Sequence[VmSpec], check_mode: bool) -> None:
        cloud = self._params["cloud_controller"]
        controller = CloudController(self._inventory, cloud) if cloud else None
        context = Context(self._inventory, self._cluster, self._ignition, controller, {}, set())
        outcomes = [self._outcomes[spec.name] for spec in specs]
        for spec, outcome in zip(specs, outcomes):
            with outcome.recording_failure(), explaining():
                outcome.plan = self._plan(spec, context)
        # A fixed device must have its card before ESXi chooses one for a dynamic device.
        for outcome in sorted(outcomes, key=lambda outcome: bool(outcome.plan and outcome.plan.is_dynamic)):
            with outcome.recording_failure(), explaining():
                for text, run in outcome.plan.steps if outcome.plan else ():
                    if not check_mode:
                        run()
                    outcome.actions.append(text)
                if outcome.plan and outcome.plan.is_dynamic and outcome.actions and not check_mode:
                    self._note_assigned_cards(outcome.plan)

    def _note_assigned_cards(self, plan: Plan) -> None:
        assigned = [each.address for each in passthroughs_among(plan.machine.config().devices) if each.address]
        if assigned and plan.spec.state != "stopped":
            cards = self._host(self._inventory.host(plan.host)).pool.cards_at(assigned)
            plan.gpus, plan.devices = [card.address for card in cards], sorted(assigned)

    def converge(self, check_mode: bool) -> None:
        """Removals free cards, and named cards go before "any of a model"."""
        leaving = [spec for spec in self._specs if spec.state == "absent"]
        others = sorted(
            (spec for spec in self._specs if spec not in leaving), key=lambda s: not (s.gpus and s.gpus.addresses)
        )
        if leaving and others and not check_mode:
            # A card is free only once its VM has really given it up.
            self._converge(leaving, check_mode)
            self._read()
            leaving = []
        self._converge([*leaving, *others], check_mode)

    def _vm_result(self, name: str, outcome: Outcome[Plan]) -> dict[str, Any]:
        plan = None if outcome.reason else outcome.plan
        return {
            **outcome.as_data(name),
            "host": plan.host if plan else typed(self._entries[name], "host"),
            "gpus": plan.gpus if plan else [],
            "devices": plan.devices if plan else [],
            "drift": plan.drift if plan else [],
            "bad_gpus": list(map(asdict, plan.bad_gpus)) if plan else [],
        }

    def _warnings(self) -> Iterator[str]:
        if self._session.endpoint.context.verify_mode == ssl.CERT_NONE:
            yield f"vCenter's certificate is not checked. Set validate_certs: true and ca_file in {SETTINGS}."
        for host in self._hosts.values():
            if host.cards and (unread := [vm.name for vm in host.vms if not vm.is_readable]):
                yield f"It is unknown whether {listing(unread)} on {host.name} has a card: vCenter cannot read it."
        for name, outcome in self._outcomes.items():
            yield from (f"{name}: {text}" for text in (outcome.plan.warnings if outcome.plan else ()))

    def result(self, diff_mode: bool) -> dict[str, Any]:
        hosts = list(self._hosts.values()) if self._entries else list(map(self._host, self._inventory.hosts))
        vms = [self._vm_result(name, outcome) for name, outcome in self._outcomes.items()]
        return {
            **call_result(vms, self._session.endpoint.hostname, diff_mode),
            "cards": [card for host in sorted(hosts, key=lambda host: host.name) for card in _cards_of(host)],
            "managed": [{"name": vm.name, "running": vm.running} for vm in self._inventory.vms if vm.node == vm.name],
            "warnings": list(self._warnings()),
        }


def _cards_of(host: Host) -> Iterator[dict[str, Any]]:
    for card in host.cards:
        mark = host.marks.get(card.address)
        own = {"host": host.name, "holders": host.pool.holders(card.functions), "bad": mark and asdict(mark)}
        yield {**card.as_facts(), "iommu_group": None, **own}


def converge(params: Mapping[str, Any], check_mode: bool, diff_mode: bool) -> dict[str, Any]:
    with connected(params["connection"], params["task_timeout"]) as session:
        vcenter = Vcenter(session, params)
        vcenter.converge(check_mode)
        return vcenter.result(diff_mode)
