"""The steps that make, change or start one VM.

The next run finishes one that was killed anywhere: a clone is marked as ours from its start, and a VM that is off gets
whatever it lacks.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

from ...errors import GpuFleetError
from ..disk_record import IN_USE, NEW, DiskRecord, check_may_boot
from ..vm_request import DEFAULT_CPUS, DEFAULT_DISK_GIB, DEFAULT_MEMORY_MIB, POWER_ON_STATES
from . import definition
from .card_choice import MODES, CardChoice
from .cloud_controller import CloudController
from .connection import vim
from .definition import Wanted
from .host import BAD_CARD_ATTRIBUTE, Host
from .inventory import Inventory
from .model import KEPT_SUFFIX, Config, mark_for
from .operations import write_mark
from .plan import Plan
from .source import Source

# Linux's limit, and vCenter's with room for the suffix of a removed VM.
MAX_HOST_NAME_LENGTH, MAX_NAME_LENGTH = 64, 80 - len(KEPT_SUFFIX)


@dataclass(frozen=True)
class Context:
    """What holds for all VMs of a call. `macs` has those that it has given out, with each one's VM."""

    inventory: Inventory
    cluster: DiskRecord | None
    ignition: bytes | None
    cloud_controller: CloudController | None
    macs: dict[str, str]
    leaving: set[str]


class Builder:
    def __init__(self, context: Context, plan: Plan, host: Host, source: Source, is_dynamic: bool | None) -> None:
        self._context, self._plan, self._host, self._source = context, plan, host, source
        self._spec, self._vm, self._machine = plan.spec, plan.vm, plan.machine
        self._switches_on = self._spec.state in POWER_ON_STATES
        self._choice = CardChoice(self._spec, host, plan.vm, None if self._switches_on else is_dynamic)
        is_running = bool(self._vm and self._vm.running)
        self._stays_on = is_running and self._spec.state in ("present", "started")
        self._starts = self._spec.state != "stopped" and not self._stays_on

    def build(self) -> None:
        plan, choice = self._plan, self._choice
        self._check_request()
        wanted = self._wanted()
        other_cards = choice.differences()
        differences = self._differences(wanted, other_cards)
        if self._stays_on:
            self._report_drift(differences)
        else:
            if other_cards:
                choice.pick()
            self._check(wanted)
            plan.shut_down()
            self._mark()
            if self._vm is None:
                self._obtain(wanted)
            if differences or wanted.ignition or self._vm is None:
                self._configure(wanted, differences, bool(other_cards))
            if self._starts:
                plan.add("start it", self._start)
            self._reserve(wanted)
        plan.gpus, plan.devices = [c.address for c in choice.cards], [f.address for f in choice.devices]
        plan.bad_gpus, plan.is_dynamic = choice.bad_gpus, choice.is_dynamic
        plan.warnings += choice.warnings

    @property
    def _config(self) -> Config:
        return self._plan.config or self._source.config

    def _check_request(self) -> None:
        spec, holder = self._spec, self._plan.holder
        if self._vm is None and not (spec.mac and spec.gpus):
            raise GpuFleetError("It does not exist yet, so it needs both mac and gpus.")
        if len(spec.name) > MAX_NAME_LENGTH or len(spec.host_name) > MAX_HOST_NAME_LENGTH:
            raise GpuFleetError(
                f"Its name is too long: the VM's has at most {MAX_NAME_LENGTH} characters, and the Node's, which "
                f"becomes the host name, {MAX_HOST_NAME_LENGTH}."
            )
        if (spec.memory_mib or 0) % 4:
            raise GpuFleetError(f"vSphere takes memory in steps of 4 MiB, so memory_mib cannot be {spec.memory_mib}.")
        if self._stays_on and holder and holder.power == "suspended":
            raise GpuFleetError("It is suspended. Resume it in vCenter, or power it off.")
        if holder and holder.running and self._vm is None:
            raise GpuFleetError(f"{holder.name}, which holds its disk, has been started. Shut that down.")
        if holder is None:
            self._source.check_template()

    def _ignition(self) -> bytes | None:
        """Only a first boot reads it, and RHCOS then deletes it from the VM's settings."""
        ignition, node = self._context.ignition, self._spec.node
        if self._vm is None or self._plan.config is None:
            if not ignition and self._plan.kept is None:
                raise GpuFleetError("It does not exist yet, so it needs the option ignition.")
            return ignition
        may_be_first = self._starts and not (node and node.registered)
        return ignition if ignition and may_be_first and not definition.has_ignition(self._config, ignition) else None

    def _wanted(self) -> Wanted:
        spec = self._spec
        if self._switches_on:
            return Wanted(spec.name, spec.host_name)
        network = self._source.named_network()
        if network is None and (self._vm is None or self._config.nic is None):
            network = self._source.template_network()
        wanted = Wanted(spec.name, spec.host_name, spec.mac, network, spec.cpus, spec.memory_mib, self._ignition())
        holder = self._plan.holder
        if holder is None:
            wanted = replace(wanted, cpus=spec.cpus or DEFAULT_CPUS, memory_mib=spec.memory_mib or DEFAULT_MEMORY_MIB)
        if holder is None or (holder.record and holder.record.state == NEW):
            wanted = replace(wanted, disk_gib=spec.disk_gib or DEFAULT_DISK_GIB)
        return wanted

    def _differences(self, wanted: Wanted, other_cards: list[str]) -> list[str]:
        if self._vm is None:
            return []
        found = [*([] if self._switches_on else definition.differences(self._config, wanted)), *other_cards]
        if not other_cards and definition.window_of(self._config) < self._choice.window():
            found.append(f"its cards need an MMIO window of {self._choice.window()} GiB")
        return found

    def _report_drift(self, differences: list[str]) -> None:
        self._plan.drift = differences
        if differences and self._spec.warn_of_drift:
            self._plan.warnings.append(
                f"it runs, so it is left as it is, but {'; '.join(differences)}. To apply that, set "
                "passthrough_vm_apply_drift=true, or drain the node, shut the VM down and run this again."
            )

    def _memory_mib(self, wanted: Wanted) -> int:
        return wanted.memory_mib or int(self._config.raw.hardware.memoryMB)

    def _check(self, wanted: Wanted) -> None:
        plan, context = self._plan, self._context
        if plan.holder and (self._starts or self._vm is None):
            if plan.disk is None:
                raise GpuFleetError(f"{plan.holder.name} has no system disk. Remove the node and add it again.")
            check_may_boot(self._spec, plan.disk, plan.holder.record, context.cluster, is_attached=bool(self._vm))
        self._check_mac(wanted)
        # A forecast of `stopped` comes before a drain, which must not end in a VM that cannot start.
        if self._starts or (self._vm and self._vm.running):
            self._check_host(wanted)
            self._choice.check_can_start()
        if context.cloud_controller and not (self._spec.node and self._spec.node.registered):
            holder = plan.holder
            places = (
                [holder.folder, holder.ref.resourcePool] if holder else [self._source.folder(), self._source.pool()]
            )
            context.cloud_controller.check(self._spec.host_name, holder, self._host, places, wanted.network)

    def _check_mac(self, wanted: Wanted) -> None:
        nic, context = self._vm and self._config.nic, self._context
        if not wanted.mac or (nic and (nic.macAddress or "").lower() == wanted.mac):
            return
        definition.check_mac(wanted.mac)
        networks = {wanted.network.ref} if wanted.network else set(self._vm.networks if self._vm else ())
        near = [vm for vm in context.inventory.vms if networks & set(vm.networks) and vm.name not in context.leaving]
        users = [name for name, macs in context.inventory.macs(near).items() if wanted.mac in macs]
        for other in filter(None, [*users, context.macs.get(wanted.mac)]):
            if other != wanted.name:
                raise GpuFleetError(f"The VM {other} has the same MAC, {wanted.mac}. Give one of them another.")

    def _check_host(self, wanted: Wanted) -> None:
        host, memory, cpus = self._host, self._memory_mib(wanted), wanted.cpus or self._config.raw.hardware.numCPU
        if host.in_maintenance:
            raise GpuFleetError(f"Its host {host.name} is in maintenance mode, so it starts no VM.")
        if cpus > host.threads:
            raise GpuFleetError(f"It has {cpus} CPUs, and its host {host.name} only {host.threads}. Lower cpus.")
        reserved = sum(size for ref, size in host.reserved_mib.items() if ref != self._machine.ref)
        if reserved + memory >= host.memory_mib:
            raise GpuFleetError(
                f"Its {memory} MiB of memory do not fit, since all must be reserved: {host.name} has "
                f"{host.memory_mib} MiB, and other VMs reserve {reserved} MiB. Lower memory_mib."
            )

    def _reserve(self, wanted: Wanted) -> None:
        self._host.pool.reserve(wanted.name, self._choice.devices)
        self._host.reserved_mib[self._machine.ref or wanted.name] = self._memory_mib(wanted) if self._starts else 0
        if wanted.mac:
            self._context.macs[wanted.mac] = wanted.name

    def _mark(self) -> None:
        for mark in self._choice.new_marks:
            card = f"{mark.model or 'card'} at {mark.address} (serial number {mark.serial or 'unknown'})"
            text = f"mark the {card} as bad, in the host's custom attribute {BAD_CARD_ATTRIBUTE}{mark.address}"
            self._plan.add(text, functools.partial(write_mark, self._plan.session, self._host.ref, mark))

    def _obtain(self, wanted: Wanted) -> None:
        plan, source, cluster = self._plan, self._source, self._context.cluster
        if plan.kept:
            if not (plan.kept.record and plan.kept.record.state == NEW):
                plan.warnings.append(
                    f"it boots from the existing disk {plan.disk}. For a new system, delete that first."
                )
            if plan.kept.host != self._host.ref:
                moved = source.location(self._config.system_disk)
                plan.add(f"move {plan.kept.name} to {self._host.name}", lambda: self._machine.relocate(moved))
            return
        disk = source.config.system_disk
        folder, location = source.folder(), source.location(disk)
        # The disk is grown once it is the clone's own.
        spec = definition.base_spec(source.config, replace(wanted, disk_gib=None))
        spec.annotation = mark_for(wanted.name) + (str(replace(cluster, state=NEW)) if cluster else "")
        plan.add(
            f"clone the template {source.template.name} into {self._context.inventory.path(folder)}, with a disk of "
            f"{max(wanted.disk_gib or 0, disk.capacityInKB // 2**20)} GiB on {source.datastore(disk)}",
            lambda: self._machine.clone(source.template.ref, folder, location, spec),
        )

    def _configure(self, wanted: Wanted, differences: list[str], has_other_cards: bool) -> None:
        choice, config = self._choice, self._config
        version = definition.LEAST_DYNAMIC_HARDWARE if choice.is_dynamic else definition.LEAST_HARDWARE
        if config.hardware_version < version:
            self._plan.add(f"upgrade its hardware to version {version}", lambda: self._machine.upgrade(version))
        window = max(choice.window(), 0 if has_other_cards else definition.window_of(config))
        cards = ", ".join(map(str, choice.cards))
        hardware = f"{cards} by {MODES[choice.is_dynamic]} and a 64-bit MMIO window of {window} GiB"
        if self._vm is None:
            text = (
                f"configure the VM: {wanted.cpus or config.raw.hardware.numCPU} CPUs, {self._memory_mib(wanted)} MiB, "
                f"all reserved, MAC {wanted.mac} on {wanted.network and wanted.network.name}, EFI with Secure Boot off "
                f"(the GPU driver is unsigned), {hardware}"
            )
        elif differences:
            text = f"reconfigure the VM, as {'; '.join(differences)}: it gets {hardware}"
        else:
            text = "give it the Ignition config"
        old, new = ([each.device for each in choice.attached], choice.devices) if has_other_cards else ([], [])
        self._plan.add(text, functools.partial(self._reconfigure, wanted, old, new, window))

    def _reconfigure(self, wanted: Wanted, old: list[Any], new: list[Any], window: int) -> None:
        """From the VM and its host as they are now, since a clone may not have taken all of its spec."""
        config = self._machine.config()
        spec = vim.vm.ConfigSpec() if self._switches_on else definition.base_spec(config, wanted)
        offer = self._context.inventory.offer(self._host.ref)
        definition.add_cards(spec, old, new, offer, self._choice.is_dynamic, window)
        if self._vm is None and self._plan.kept:
            spec.name = wanted.name
        self._machine.reconfigure(spec)

    def _start(self) -> None:
        notes = self._machine.config().raw.annotation or ""
        record = DiskRecord.found_in(notes)
        if record and record.state != IN_USE:
            self._machine.write_notes((self._context.cluster or replace(record, state=IN_USE)).written_into(notes))
        self._machine.power_on(self._host.ref)
