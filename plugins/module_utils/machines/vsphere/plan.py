"""A VM's plan, and the steps that switch it off or remove it. Check mode lists the same steps that a real call runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable

from ...errors import GpuFleetError
from ...wording import listing
from ..disk_record import DiskRecord, record_at_removal
from ..vm_request import BadGpu, VmSpec
from .connection import Session
from .definition import stripping_spec
from .inventory import Inventory
from .model import KEPT_SUFFIX, Config, Listed
from .operations import Machine


@dataclass
class Plan:
    """`kept` holds the disk of a VM that was removed. `config` is that of `vm` or else of `kept`."""

    spec: VmSpec
    session: Session
    vm: Listed | None
    kept: Listed | None
    config: Config | None
    host: str = ""
    steps: list[tuple[str, Callable[[], object]]] = field(default_factory=list)
    gpus: list[str] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    is_dynamic: bool = False
    drift: list[str] = field(default_factory=list)
    bad_gpus: list[BadGpu] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.holder = self.vm or self.kept
        self.machine = Machine(self.session, self.spec.name, self.holder and self.holder.ref, self.warnings)

    @property
    def disk(self) -> str | None:
        disk = self.config and self.config.system_disk
        return str(disk.backing.fileName) if disk else None

    def add(self, text: str, run: Callable[[], object]) -> None:
        self.steps.append((text, run))

    def shut_down(self) -> None:
        if self.holder and self.holder.running:
            self.add("shut it down", self.machine.shut_down)


def check_ours(vm: Listed, node: str, path: str) -> None:
    if not vm.is_readable:
        raise GpuFleetError(f"vCenter cannot read the VM {path}. Look at its host and its datastore.")
    if vm.node != node:
        raise GpuFleetError(
            f"A VM {path} exists that this collection did not make, so it is left alone. Rename or remove it."
        )
    if vm.is_template:
        raise GpuFleetError(f"{path} has been made a template. Convert it back to a virtual machine.")


def halt(plan: Plan, cluster: DiskRecord | None) -> None:
    if plan.vm is None:
        return
    if record := record_at_removal(plan.spec, cluster, plan.vm.record):
        text = f"record that its disk last ran OpenShift {record.version} in the cluster {record.id}"
        notes = record.written_into(plan.vm.notes)
        plan.add(text, lambda: plan.machine.write_notes(notes))
    plan.shut_down()


def remove(plan: Plan, inventory: Inventory, cluster: DiskRecord | None) -> None:
    """Deleting a VM deletes all its disks. So one whose disk is to stay is emptied and renamed instead."""
    config, machine, kept_name = plan.config, plan.machine, plan.spec.name + KEPT_SUFFIX
    if config is None or (plan.vm is None and not plan.spec.delete_disk):
        return
    if plan.vm and plan.kept:
        raise GpuFleetError(f"{kept_name} holds an earlier disk of this node. Rename or delete it in vCenter.")
    if config.has_snapshots:
        raise GpuFleetError("It has snapshots, which hold on to its disks and its cards. Delete them.")
    if plan.spec.delete_disk and plan.disk and (users := inventory.users_of(config.system_disk, machine.ref)):
        raise GpuFleetError(f"The VM {listing(users)} also has its disk {plan.disk}. Detach it there.")
    if plan.vm:
        halt(plan, cluster)
    else:
        plan.shut_down()

    def strip(name: str | None) -> None:
        spec = stripping_spec(machine.config())
        spec.name = name
        machine.reconfigure(spec)

    def delete() -> None:
        # A persistent volume may have been attached since the plan.
        now = machine.config()
        if any(disk is not now.system_disk for disk in now.disks):
            strip(None)
        machine.destroy()

    others = [disk.backing.fileName for disk in config.disks if disk is not config.system_disk]
    detaching = f", after detaching {', '.join(others)}" if others else ""
    if plan.spec.delete_disk or plan.disk is None:
        plan.add(f"delete the VM{f' and the disk {plan.disk}' if plan.disk else ''}{detaching}", delete)
    else:
        text = f"remove the VM, keeping the disk {plan.disk} in {kept_name}, which has no card and no network"
        plan.add(text + detaching, lambda: strip(kept_name))
