"""Turns a VM's plan into steps. Check mode lists the same steps that a real call runs.

Their order lets the next run finish one that was killed anywhere: a disk appears only whole, a domain is defined
only once its files exist, and a removal undefines the domain after its files have gone.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

from ...errors import GpuFleetError
from ..disk_record import IN_USE, NEW, DiskRecord, check_may_boot, record_at_removal
from ..placement import check_is_the_nodes_machine
from ..vm_request import DEFAULT_DISK_GIB, POWER_ON_STATES
from .bad_cards import Marks
from .boot_image import BootImage
from .definition import definition, mmio_window_mib, new_domain
from .domain import Domain, memory_mib
from .plan import Plan
from .storage import Storage, read_record, record_file
from .virsh import ProgramError, Virsh


class Phase(enum.Enum):
    """Only MARK and DEFINE hold the lock on the cards; the others can take minutes."""

    PREPARE = enum.auto()
    MARK = enum.auto()
    DEFINE = enum.auto()
    START = enum.auto()
    AUTOSTART = enum.auto()


@dataclass(frozen=True)
class Step:
    """A step with `batch_items` can be repeated, and `run` accepts those of all such steps in its phase at once."""

    phase: Phase
    text: str
    run: Callable[..., object]
    batch_items: Sequence[object] = ()


@dataclass
class Steps:
    virsh: Virsh
    storage: Storage
    marks: Marks
    choose_image: Callable[[], BootImage | None]
    ignition: bytes | None
    autostart: bool
    shutdown_timeout: float
    cluster: DiskRecord | None = None

    def of(self, plan: Plan, domains: Sequence[Domain]) -> list[Step]:
        """Raises if one of them can be seen to fail."""
        others = [domain for domain in domains if domain is not plan.domain]
        check_is_the_nodes_machine(plan.spec, plan.domain, self.disk_of(plan).exists())
        steps = [*self._record_removal(plan), *self._stop(plan)]
        if plan.spec.state == "halted":
            return [*steps, *self._start(plan)]
        if plan.spec.state == "absent":
            return [*steps, *self._remove(plan, others)]
        if plan.define or plan.starts:
            self._check_network(plan)
        return [*steps, *self._files(plan, others), *self._mark(plan), *self._define(plan), *self._start(plan)]

    def disk_of(self, plan: Plan) -> Path:
        return Path(plan.domain.disk) if plan.domain and plan.domain.disk else self.storage.disk(plan.spec.name)

    def _ignition_file_of(self, plan: Plan) -> Path | None:
        if plan.domain:
            return Path(plan.domain.ignition_file) if plan.domain.ignition_file else None
        return self.storage.ignition_file(plan.spec.name)

    def _check_disk_is_its_own(self, plan: Plan, others: Sequence[Domain]) -> None:
        disk = self.disk_of(plan)
        for other in others:
            if disk.resolve() in (Path(file).resolve() for file in other.files):
                raise GpuFleetError(f"The domain {other.name} uses its disk, {disk}. Move that file or that domain.")

    def _check_network(self, plan: Plan) -> None:
        bridge = plan.spec.bridge
        network = plan.spec.network or (None if bridge or plan.domain else "default")
        if bridge and bridge not in (name for _, name in socket.if_nameindex()):
            raise GpuFleetError(
                f"The hypervisor has no bridge {bridge}. Name the one on the cluster's machine network; "
                "`ip link show type bridge` lists them."
            )
        if network and network not in self.virsh.active_networks:
            raise GpuFleetError(
                f"libvirt has no active network {network}. See `virsh net-list --all`, or name a bridge."
            )

    def _record_removal(self, plan: Plan) -> Iterator[Step]:
        disk = self.disk_of(plan)
        if plan.spec.state in ("halted", "absent") and plan.domain and disk.exists():
            record = record_at_removal(plan.spec, self.cluster, read_record(disk))
            if record:
                text = f"record that its disk last ran OpenShift {record.version} in the cluster {record.id}"
                yield Step(Phase.PREPARE, text, lambda: self.storage.write_record(disk, record))

    def _stop(self, plan: Plan) -> Iterator[Step]:
        if plan.stops:
            yield Step(Phase.PREPARE, "shut it down", lambda: self._shut_down(plan))

    def _shut_down(self, plan: Plan) -> None:
        name, deadline = plan.spec.name, time.monotonic() + self.shutdown_timeout
        with contextlib.suppress(ProgramError):  # a paused or crashed guest cannot be asked
            self.virsh.shut_down(name)
            while self.virsh.is_active(name) and time.monotonic() < deadline:
                time.sleep(0.5)
        if self.virsh.is_active(name):
            plan.warnings.append(f"it did not shut down in {self.shutdown_timeout:g} s and was powered off.")
            self.virsh.power_off(name)

    def _remove(self, plan: Plan, others: Sequence[Domain]) -> Iterator[Step]:
        disk, ignition_file = self.disk_of(plan), self._ignition_file_of(plan)
        if plan.spec.delete_disk and disk.exists():
            self._check_disk_is_its_own(plan, others)
            yield Step(Phase.PREPARE, f"delete the disk {disk}", disk.unlink)
        if plan.spec.delete_disk and record_file(disk).exists():
            yield Step(Phase.PREPARE, f"delete {record_file(disk)}", record_file(disk).unlink)
        # A clone of this VM reads the same file.
        if ignition_file and ignition_file.exists() and str(ignition_file) not in (d.ignition_file for d in others):
            yield Step(Phase.PREPARE, f"delete {ignition_file}", ignition_file.unlink)
        if plan.domain:
            kept = "" if plan.spec.delete_disk else f", keeping the disk {disk}"
            yield Step(Phase.DEFINE, f"undefine the domain{kept}", lambda: self.virsh.undefine(plan.spec.name))

    def _files(self, plan: Plan, others: Sequence[Domain]) -> Iterator[Step]:
        disk, file, ignition = self.disk_of(plan), self._ignition_file_of(plan), self.ignition
        if plan.domain is None:
            self._check_disk_is_its_own(plan, others)
        if (
            plan.spec.state in POWER_ON_STATES
            and plan.starts
            and plan.domain
            and plan.domain.disk
            and not disk.exists()
        ):
            raise GpuFleetError(f"Its disk {disk} is gone, so it could not start. Remove the node and add it again.")
        if disk.exists() and (plan.starts or plan.domain is None):
            record = read_record(disk)
            check_may_boot(plan.spec, str(disk), record, self.cluster, is_attached=plan.domain is not None)
            if plan.domain is None and not (record and record.state == NEW):
                plan.warnings.append(f"it boots from the existing disk {disk}. For a new system, delete that first.")
        # A domain whose disk is not a file any more was given other storage by its administrator.
        if not plan.running and not disk.exists() and (plan.domain is None or plan.domain.disk):
            image, size = self.choose_image(), plan.spec.disk_gib or DEFAULT_DISK_GIB
            self.storage.check_can_make_disk(image)
            source = f"from {image.shown}" if image else "empty, so that it boots from the network"
            yield Step(
                Phase.PREPARE,
                f"make the disk {disk} of {size} GiB, {source}",
                lambda: self._make_disk(disk, image, size),
            )
        # Only the first boot reads it, so a running VM has no use for a newer one. Every start needs the file.
        if file and ignition and (not file.exists() or (plan.starts and file.read_bytes() != ignition)):
            yield Step(Phase.PREPARE, f"write {file}", lambda: self.storage.write_file(file, ignition))

    def _make_disk(self, disk: Path, image: BootImage | None, size_gib: int) -> None:
        source = self.storage.obtain(image) if image else None
        # The record comes first, or the next run would treat the disk of a killed one as foreign.
        if not disk.exists():
            self.storage.write_record(disk, self.cluster and replace(self.cluster, state=NEW))
        self.storage.make_disk(disk, source, size_gib)

    def _boot(self, plan: Plan) -> None:
        disk = self.disk_of(plan)
        record = read_record(disk)
        if record and record.state != IN_USE:
            self.storage.write_record(disk, self.cluster or replace(record, state=IN_USE))
        self.virsh.start(plan.spec.name)

    def _mark(self, plan: Plan) -> Iterator[Step]:
        for mark in plan.new_marks:
            self.marks.check_can_write()
            card = f"{mark.model or 'card'} at {mark.address} (serial number {mark.serial or 'unknown'})"
            text = f"mark the {card} as bad, in {self.marks.file(mark.address)}"
            yield Step(Phase.MARK, text, functools.partial(self.marks.write, mark))

    def _define(self, plan: Plan) -> Iterator[Step]:
        if not plan.define:
            return
        name = plan.spec.name
        ignition_file = str(self.storage.ignition_file(name)) if self.ignition else None
        base = plan.domain or new_domain(name, self.virsh.platform, str(self.disk_of(plan)), ignition_file)
        xml = definition(base, plan.spec, plan.devices, plan.given_up, self.virsh.platform)
        cards = ", ".join(map(str, plan.cards))
        hardware = (
            f"{cards} ({len(plan.devices)} PCI functions) and a 64-bit MMIO window of "
            f"{mmio_window_mib(plan.devices) // 1024} GiB"
        )
        if plan.domain:
            text = f"redefine the domain, as {'; '.join(plan.differences)}: it gets {hardware}"
        else:
            cpus, memory = plan.spec.cpus or base.config.findtext("vcpu"), plan.spec.memory_mib
            text = (
                f"define the domain: {cpus} CPUs, {memory or memory_mib(base.config)} MiB, MAC {plan.spec.mac}, "
                f"UEFI with Secure Boot off (the GPU driver is unsigned), {hardware}"
            )
            if self.virsh.platform.domain_type == "qemu":
                plan.warnings.append("the hypervisor has no KVM, so it will be emulated. Run `virt-host-validate`.")
        yield Step(Phase.DEFINE, text, self.virsh.define, [xml])

    def _start(self, plan: Plan) -> Iterator[Step]:
        name, domain = plan.spec.name, plan.domain
        if domain and domain.paused and not plan.stops:
            raise GpuFleetError(f"It is paused. See why with `virsh domstate --reason {name}`, then `virsh resume` it.")
        if plan.starts:
            yield Step(Phase.START, "start it", lambda: self._boot(plan))
        autostart = self.autostart and plan.spec.state in ("present", *POWER_ON_STATES)
        if autostart != bool(domain and domain.autostart):
            text = "start it with the hypervisor" if autostart else "no longer start it with the hypervisor"
            yield Step(Phase.AUTOSTART, text, self.virsh.set_autostart, [(name, autostart)])
