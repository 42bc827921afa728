"""The next calls for one VM, and those that switch it off or on, or remove it.

They are ordered so that the next run finishes one that was killed anywhere.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ...errors import GpuFleetError
from ..disk_record import NEW, DiskRecord, record_at_removal
from ..vm_request import VmSpec
from .model import Disk, Vm

# Stored in users' engines, so neither can change.
MARK, DISK_SUFFIX = "Managed by gpufleet.openshift", "_gpufleet"
UNCONTROLLABLE = ("unknown", "unassigned", "not_responding")


@dataclass
class Plan:
    actions: list[str] = field(default_factory=list)
    calls: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: {"disk": [], "nic": [], "vm": []})
    gpus: list[str] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    last_round: bool = True
    existed: bool = False

    def add(self, text: str, now: bool, module: str, **arguments: Any) -> None:
        """Unless `now` is set, the call is left to the next round, which reads the engine again."""
        self.actions.append(text)
        self.last_round &= now
        if now:
            self.calls[module].append({name: value for name, value in arguments.items() if value is not None})


def disk_name(vm_name: str) -> str:
    return vm_name + DISK_SUFFIX


def system_disk(vm: Vm) -> Disk | None:
    return next((disk for disk in vm.disks if disk.name == disk_name(vm.name)), None)


def first_disk(vm: Vm) -> Disk | None:
    """The system disk, also while it still has the template's name for it."""
    return system_disk(vm) or next((disk for disk in vm.disks if disk.bootable), None)


def check_ours(vm: Vm) -> None:
    if MARK not in vm.comment:
        raise GpuFleetError(
            f"A VM named {vm.name} exists that this collection did not make (its comment lacks {MARK!r}), so it is "
            "left alone. Rename or remove it."
        )
    if vm.status in UNCONTROLLABLE:
        raise GpuFleetError(f"The engine has lost touch with it: its status is {vm.status}. Look at its host.")


def shut_down(plan: Plan, vm: Vm | None) -> None:
    if vm and vm.running:
        # Asking a paused VM to shut down would first resume it.
        plan.add("shut it down", True, "vm", id=vm.id, state="stopped", force=vm.status in ("paused", "suspended"))


def _record_removal(plan: Plan, spec: VmSpec, vm: Vm | None, cluster: DiskRecord | None) -> None:
    """The engine lets a description change while the VM runs."""
    disk = first_disk(vm) if vm else None
    if disk and (record := record_at_removal(spec, cluster, disk.record)):
        text = f"record that its disk last ran OpenShift {record.version} in the cluster {record.id}"
        plan.add(text, True, "disk", id=disk.id, description=record.written_into(disk.description))


def halt(spec: VmSpec, vm: Vm | None, cluster: DiskRecord | None) -> Plan:
    _record_removal(plan := Plan(), spec, vm, cluster)
    shut_down(plan, vm)
    return plan


def power_on(spec: VmSpec, vm: Vm) -> Plan:
    """For the states `started` and `restarted`. The calls are made in this order."""
    plan = Plan()
    if spec.state == "restarted":
        shut_down(plan, vm)
    elif vm.status in ("paused", "suspended"):
        raise GpuFleetError(f"It is {vm.status}. See why in the engine's events, then resume it.")
    if plan.actions or not vm.running:
        plan.add("start it", True, "vm", id=vm.id, state="running")
    return plan


def remove(spec: VmSpec, vm: Vm | None, kept: Disk | None, cluster: DiskRecord | None) -> Plan:
    """The engine deletes a VM with all its disks, so the VM is only removed once it is seen to have none."""
    plan = Plan()
    if vm and vm.protected:
        raise GpuFleetError("It has delete protection. Turn that off in the engine.")
    if vm and vm.snapshots:
        raise GpuFleetError("It has snapshots, so the engine will not detach its disks. Delete the snapshots.")
    _record_removal(plan, spec, vm, cluster)
    shut_down(plan, vm)
    own, own_name = kept or (first_disk(vm) if vm else None), disk_name(spec.name)
    if vm:
        for disk in vm.disks:
            detached = {"id": disk.id, "vm_id": vm.id, "name": own_name if disk is own else None, "state": "detached"}
            # A disk gets its name before its first boot.
            if cluster and disk is own and disk.name != own_name and not (spec.node and spec.node.registered):
                detached["description"] = replace(cluster, state=NEW).written_into(disk.description)
            plan.add(f"detach the disk {disk.name}", not vm.running, "disk", **detached)
    bare = vm is None or not (vm.running or vm.disks)
    if own and spec.delete_disk:
        plan.add(f"delete the disk {own_name}", bare, "disk", id=own.id, state="absent")
    if vm:
        keeping = f", keeping the disk {own_name}" if own and not spec.delete_disk else ""
        plan.add(f"remove the VM{keeping}", bare, "vm", id=vm.id, state="absent")
    return plan
