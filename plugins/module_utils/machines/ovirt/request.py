"""From the options of ovirt_gpu_vm_info to a plan for each VM. One VM's trouble does not stop the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...errors import GpuFleetError
from ...gpu.cards import find_cards
from ...gpu.catalogue import Catalogue
from ..allocation import Pool
from ..disk_record import DiskRecord
from ..placement import check_is_the_nodes_machine
from ..vm_request import POWER_ON_STATES, VmSpec, read_specs
from .builder import Builder, Source
from .engine import Engine, connected
from .model import Host, Vm
from .plan import MARK, Plan, check_ours, disk_name, halt, power_on, remove, system_disk

MAX_NAME_LENGTH = 64


def _text(entry: Mapping[str, Any], option: str) -> str | None:
    return (entry.get(option) or "").strip() or None


class _Planner:
    def __init__(
        self, engine: Engine, catalogue: Catalogue, entries: Sequence[Mapping[str, Any]], cluster: DiskRecord | None
    ) -> None:
        self._engine, self._catalogue, self._cluster = engine, catalogue, cluster
        self._entries = {entry["name"].strip(): entry for entry in entries}
        self._hosts: dict[str, tuple[Host, Pool]] = {}

    def _host(self, typed: str) -> tuple[Host, Pool]:
        return self._host_by_id(self._engine.host_id(typed))

    def _host_by_id(self, host_id: str) -> tuple[Host, Pool]:
        if host_id not in self._hosts:
            host = self._engine.host(host_id, {_text(entry, "template") or "" for entry in self._entries.values()})
            self._hosts[host_id] = host, Pool(host.bus, find_cards(host.bus, self._catalogue), host.vms)
        return self._hosts[host_id]

    def cards(self) -> list[dict[str, Any]]:
        return [
            {**card.as_facts(), "host": host.name, "holders": pool.holders(card.functions)}
            for host, pool in map(self._host_by_id, self._engine.host_ids())
            for card in pool.cards
        ]

    def plan(self, spec: VmSpec) -> Plan:
        vm = self._engine.vm(spec.name)
        return replace(self._plan_for(spec, vm), existed=vm is not None)

    def _plan_for(self, spec: VmSpec, vm: Vm | None) -> Plan:
        entry = self._entries[spec.name]
        if vm:
            check_ours(vm)
        if spec.state == "halted":
            return halt(spec, vm, self._cluster)
        kept = None if vm and system_disk(vm) else self._engine.floating_disk(disk_name(spec.name))
        check_is_the_nodes_machine(spec, vm, kept is not None)
        if vm and spec.state in POWER_ON_STATES:
            return power_on(spec, vm)
        if spec.state == "absent":
            return remove(spec, vm, kept, self._cluster)
        if len(spec.name) > MAX_NAME_LENGTH:
            raise GpuFleetError(f"The engine takes names of at most {MAX_NAME_LENGTH} characters.")
        source = Source(*(_text(entry, option) for option in ("template", "vnic_profile", "storage_domain")))
        return Builder(spec, source, vm, kept, *self._host(_text(entry, "host") or ""), self._cluster).plan()


def plan_vms(params: Mapping[str, Any]) -> dict[str, Any]:
    catalogue = Catalogue(params["catalogue"])
    specs, refusals = read_specs(params["vms"], None, None)
    plans = {entry["name"].strip(): Plan() for entry in params["vms"]}
    with connected(params["auth"], catalogue) as engine:
        planner = _Planner(
            engine, catalogue, params["vms"], DiskRecord(**params["cluster"]) if params["cluster"] else None
        )
        # Named cards go before "any of a model".
        for spec in sorted(specs, key=lambda spec: not (spec.gpus and spec.gpus.addresses)):
            try:
                plans[spec.name] = planner.plan(spec)
            except GpuFleetError as error:
                refusals[spec.name] = str(error)
        # Reading every host is too slow for each node's call.
        found = {"managed": engine.marked_vms(MARK), "cards": [] if params["vms"] else planner.cards()}
    shown = ("actions", "calls", "gpus", "drift", "existed", "last_round")
    return {
        **found,
        "vms": [
            {
                "name": name,
                "ok": name not in refusals,
                "reason": refusals.get(name, ""),
                **{key: getattr(plan, key) for key in shown},
            }
            for name, plan in plans.items()
        ],
        "warnings": [f"{name}: {warning}" for name, plan in plans.items() for warning in plan.warnings],
    }
