"""Turns a VM's plan into steps. What can be seen to fail is refused before the first of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Callable

from ...errors import GpuFleetError
from ...kube.kinds import SECRET, Object
from ...kube.objects import annotations_of, dig, full_name, is_ours
from ...kube.quantities import amounts
from ..disk_record import IN_USE, NEW, DiskRecord, check_may_boot, record_at_removal
from ..vm_request import DEFAULT_DISK_GIB, POWER_ON_STATES
from .definition import ON, RECORD, Settings, claims_of, data_volume, disk_name, ignition_secret, secret_name
from .kinds import DATA_VOLUME, VM
from .plan import Plan
from .requirements import check_storage_class
from .snapshot import Snapshot
from .writes import Writes, template_patch

# The virtual size of RHCOS's image.
LEAST_DISK_GIB = 16


@dataclass(frozen=True)
class Step:
    """`rehearse` is the same write as a dry run, which the host cluster's webhooks and quotas judge."""

    text: str
    run: Callable[[], object]
    rehearse: Callable[[], object] | None = None


@dataclass(frozen=True)
class Steps:
    """`images` has the container image for each architecture, or under the empty key one for all."""

    snapshot: Snapshot
    writes: Writes
    cluster: DiskRecord | None
    ignition: bytes | None
    images: Mapping[str, str]
    storage_class: str

    def of(self, plan: Plan) -> list[Step]:
        stop = list(self._stop(plan))
        if plan.spec.state == "halted":
            return [*self._record_removal(plan), *stop]
        if plan.spec.state == "absent":
            return [*self._record_removal(plan), *stop, *self._remove(plan)]
        changes = [*self._secret(plan), *self._disk(plan), *self._define(plan)]
        vm = plan.vm
        # One that is on its way up, as after a killed run, is only waited for.
        is_starting = vm and vm.definition["spec"].get("runStrategy") == ON and not (vm.running or vm.is_going_down)
        if vm and is_starting and plan.spec.state in ("present", "started") and not (changes or vm.failure):
            stop = []
        return [*stop, *changes, *self._start(plan)]

    def _called(self, name: str) -> str:
        return f"{self.snapshot.namespace}/{name}"

    def _record_removal(self, plan: Plan) -> Iterator[Step]:
        if plan.vm and plan.disk.parts and (record := record_at_removal(plan.spec, self.cluster, plan.disk.record)):
            text = f"record that its disk last ran OpenShift {record.version} in the cluster {record.id}"
            yield Step(text, partial(self.writes.record, plan.disk.name, record))

    def _stop(self, plan: Plan) -> Iterator[Step]:
        if plan.vm and not (plan.vm.is_off or plan.stays_up):
            yield Step("shut it down", partial(self.writes.shut_down, plan.vm))

    def _check_disk_is_its_own(self, plan: Plan) -> None:
        for other in self.snapshot.others(plan.spec.name):
            is_near = other["metadata"]["namespace"] == self.snapshot.namespace
            if is_near and plan.disk.name in claims_of(dig(other, "spec", "template", "spec", default={})):
                raise GpuFleetError(f"The VM {full_name(other)} uses its disk, {plan.disk.name}. Detach it there.")

    def _remove(self, plan: Plan) -> Iterator[Step]:
        disk, called, secret = plan.disk, self._called(plan.disk.name), self.snapshot.secret(plan.spec.name)
        deletes_disk = plan.spec.delete_disk and bool(disk.parts)
        if deletes_disk:
            self._check_disk_is_its_own(plan)
            if not disk.is_ours:
                raise GpuFleetError(
                    f"This collection did not make the disk {called}, and does not delete it. Remove the node without "
                    "node_remove_delete_disk, and then delete the disk yourself."
                )
        if plan.vm:
            kept = f", keeping the disk {called}" if disk.parts and not deletes_disk else ""
            yield Step(f"delete the VM{kept}", partial(self.writes.delete_vm, plan.vm))
            if added := claims_of(plan.vm.template["spec"])[1:]:
                plan.warnings.append(f"its other disks stay, and a new VM does not get them: {', '.join(added)}.")
            if kept and disk.name != disk_name(plan.spec.name):
                plan.warnings.append(f"a new VM would not boot from {called}, but from {disk_name(plan.spec.name)}.")
        if secret and is_ours(secret):
            yield Step(f"delete the Secret {full_name(secret)}", partial(self.writes.cluster.delete, SECRET, secret))
        if deletes_disk:
            yield Step(f"delete the disk {called}", partial(self.writes.delete_disk, disk))

    def _secret(self, plan: Plan) -> Iterator[Step]:
        """Only the first boot reads it, so a running VM has no use for a newer one. Every start needs the Secret."""
        name, node_name, cluster = plan.spec.name, plan.spec.host_name, self.writes.cluster
        live, called = self.snapshot.secret(name), self._called(secret_name(name))
        if live and not is_ours(live):
            raise GpuFleetError(f"A Secret {called} exists that this collection did not make. Rename or remove it.")
        if not self.ignition:
            if live is None and not plan.stays_up:
                raise GpuFleetError(
                    f"It cannot start without its Ignition, the Secret {called}. Run the playbook site."
                )
            return
        wanted = ignition_secret(name, self.snapshot.namespace, self.ignition, node_name)
        text = f"write its Ignition, with the host name {node_name}, to the Secret {called}"
        if live is None:
            create = partial(cluster.create, SECRET, wanted)
            yield Step(text, create, partial(create, dry_run=True))
        elif plan.starts and dig(live, "data", "userdata") != wanted["data"]["userdata"]:
            patch = partial(cluster.patch, SECRET, live, {"data": wanted["data"]})
            yield Step(text, patch, partial(patch, dry_run=True))

    def _new_volume(self, plan: Plan) -> Object:
        architecture = self.snapshot.host(plan.host).architecture
        if not (image := self.images.get("") or self.images.get(architecture)):
            raise GpuFleetError(
                f"The cluster names no RHCOS image for KubeVirt on {architecture}, in its ConfigMap coreos-bootimages. "
                "Set passthrough_vm_kubevirt_image to one. The image for QEMU would not read its Ignition."
            )
        check_storage_class(self.storage_class, self.snapshot.storage_classes)
        size = max(plan.spec.disk_gib or DEFAULT_DISK_GIB, LEAST_DISK_GIB)
        url = image if "://" in image else f"docker://{image}"
        volume = data_volume(plan.disk.name, self.snapshot.namespace, url, size, self.storage_class)
        if self.cluster:
            volume["metadata"]["annotations"] = {RECORD: str(replace(self.cluster, state=NEW))}
        return volume

    def _disk(self, plan: Plan) -> Iterator[Step]:
        disk, called, may_make = plan.disk, self._called(plan.disk.name), plan.spec.state not in POWER_ON_STATES
        if plan.stays_up or not (plan.starts or plan.vm is None):
            return
        self._check_disk_is_its_own(plan)
        if disk.is_leaving:
            raise GpuFleetError(f"Its disk {called} is being deleted. Run this again when it is gone.")
        if disk.parts and not disk.is_unfilled:
            check_may_boot(plan.spec, called, disk.record, self.cluster, is_attached=plan.vm is not None)
            if plan.vm is None and not (disk.record and disk.record.state == NEW):
                plan.warnings.append(f"it boots from the existing disk {called}. For a new system, delete that first.")
            return
        if not may_make:
            if not disk.parts:
                raise GpuFleetError(
                    f"Its disk {called} is gone, so it could not start. Remove the node and add it again."
                )
            return
        volume = self._new_volume(plan)
        create = partial(self.writes.cluster.create, DATA_VOLUME, volume)
        if disk.volume:
            is_for_another = disk.record and self.cluster and disk.record.id != self.cluster.id
            if _source_of(disk.volume) == _source_of(volume) and not (disk.failure or is_for_another):
                return
            # A DataVolume's spec cannot be changed.
            yield Step(f"delete the unfinished disk {called}", partial(self.writes.delete_disk, disk))
        image, size, storage_class = _source_of(volume)
        text = f"make the disk {called} of {size} GiB in {storage_class or 'the default storage class'}, from {image}"
        yield Step(text, create, None if disk.volume else partial(create, dry_run=True))

    def _define(self, plan: Plan) -> Iterator[Step]:
        definition, cluster = plan.definition, self.writes.cluster
        if definition is None:
            return
        hardware = self.snapshot.permitted.described(plan.cards + plan.switches)
        if plan.vm:
            live = plan.vm.definition
            yield Step(
                f"change the VM, as {'; '.join(plan.differences)}: it gets {hardware}",
                partial(self.writes.redefine, live, definition),
                partial(cluster.patch, VM, live, template_patch(live, definition), dry_run=True),
            )
            return
        settings, create = (
            Settings.of(definition["spec"]["template"]["spec"], ""),
            partial(cluster.create, VM, definition),
        )
        text = (
            f"create the VM {full_name(definition)}: {settings.cpus} CPUs, {settings.memory_mib} MiB, "
            f"MAC {settings.mac} on {settings.network}, UEFI with Secure Boot off (the GPU driver is unsigned), "
            f"{hardware}, and the host's CPU model for a large MMIO window. It cannot migrate: a drain of {plan.host}, "
            "as in an upgrade of the host cluster, shuts it down without draining its node, and it starts again when "
            "that host is uncordoned"
        )
        yield Step(text, create, partial(create, dry_run=True))

    def _start(self, plan: Plan) -> Iterator[Step]:
        if plan.starts:
            yield Step("start it", partial(self._boot, plan))

    def _boot(self, plan: Plan) -> None:
        self.record_use(plan)
        self.writes.switch_on(plan.spec.name)

    def record_use(self, plan: Plan) -> None:
        """Also after the start, since CDI may have copied the earlier record to a claim that it made meanwhile."""
        disk = self.snapshot.disk(plan.disk.name)
        records = [DiskRecord.found_in(annotations_of(part).get(RECORD, "")) for part in disk.parts]
        if behind := next((record for record in records if record and record.state != IN_USE), None):
            self.writes.record(disk.name, self.cluster or replace(behind, state=IN_USE))


def _source_of(volume: Object) -> tuple[str, int, str]:
    """Its image, its size in GiB and its storage class."""
    storage = dig(volume, "spec", "storage")
    size = amounts(dig(storage, "resources", "requests")).get("storage", 0) // 2**30
    return dig(volume, "spec", "source", "registry", "url"), size, dig(storage, "storageClassName", default="")
