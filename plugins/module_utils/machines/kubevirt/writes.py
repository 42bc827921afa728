"""The changes to a VM and its disk, each with its wait. Each can be repeated after a kill."""

from __future__ import annotations

from typing import Callable

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import Kind, Object
from ...kube.merging import merge_patch
from ...kube.objects import annotations_of, dig, name_of, owners_of
from ...kube.waiter import Pending, WaitTimeout, Watch, wait_for
from ..disk_record import DiskRecord
from .definition import OFF, ON, RECORD, SHUTDOWN_SECONDS
from .kinds import CLAIM, DATA_VOLUME, VM, VMI
from .state import Disk, Vm

DELETE_SECONDS = 300


class Writes:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self.cluster, self._namespace = cluster, namespace

    def _watch(self, kind: Kind, name: str) -> Watch:
        return Watch(kind, self._namespace, field_selector=f"metadata.name={name}")

    def _switch(self, name: str, strategy: str) -> None:
        # The older field `running` excludes a run strategy.
        changes = {"spec": {"runStrategy": strategy, "running": None}}
        self.cluster.patch(VM, VM.new(name, self._namespace), changes)

    def switch_on(self, name: str) -> None:
        self._switch(name, ON)

    def shut_down(self, vm: Vm) -> None:
        """KubeVirt powers off a guest that outlasts its grace period. An old failure must not end the next wait."""

        def judge(vms: list[Object], instances: list[Object]) -> bool | Pending:
            if instances or (vms and Vm(vms[0], None).failure):
                host = dig(vm.instance, "status", "nodeName", default="its host")
                return Pending(f"its instance is still there; is {host} Ready?")
            return True

        self._switch(vm.name, OFF)
        grace = dig(vm.template, "spec", "terminationGracePeriodSeconds", default=SHUTDOWN_SECONDS)
        watches = [self._watch(VM, vm.name), self._watch(VMI, vm.name)]
        wait_for(self.cluster, f"the VM {vm.name} to shut down", watches, judge, grace + DELETE_SECONDS)

    def redefine(self, planned_from: Object, definition: Object) -> None:
        def changes(live: Object) -> Object:
            if live["spec"]["template"] not in (planned_from["spec"]["template"], definition["spec"]["template"]):
                raise GpuFleetError("Someone else has changed the VM meanwhile. Run this again.")
            return template_patch(live, definition)

        self.cluster.update(VM, name_of(definition), self._namespace, changes)

    def record(self, disk: str, record: DiskRecord) -> None:
        def changes(live: Object) -> Object:
            is_there = annotations_of(live).get(RECORD) == str(record)
            return {} if is_there else {"metadata": {"annotations": {RECORD: str(record)}}}

        for kind in (CLAIM, DATA_VOLUME):
            self.cluster.update(kind, disk, self._namespace, changes)

    def delete_vm(self, vm: Vm) -> None:
        """A disk that was added in the console or restored from a snapshot belongs to the VM, and would go with it."""
        uid = vm.definition["metadata"]["uid"]
        disks = (disk for kind in (DATA_VOLUME, CLAIM) for disk in self.cluster.items(kind, self._namespace))
        if any(owner["uid"] == uid for disk in disks for owner in owners_of(disk)):
            options = {"propagationPolicy": "Orphan", "preconditions": {"uid": uid}}
            self.cluster.request("DELETE", VM.path(vm.name, self._namespace), options)
        else:
            self.cluster.delete(VM, vm.definition)
        self._wait_until_gone(vm.name, VM)

    def delete_disk(self, disk: Disk) -> None:
        for kind, part in ((DATA_VOLUME, disk.volume), (CLAIM, disk.claim)):
            if part:
                self.cluster.delete(kind, part)
        self._wait_until_gone(disk.name, DATA_VOLUME, CLAIM)

    def _wait_until_gone(self, name: str, *kinds: Kind) -> None:
        def judge(*lists: list[Object]) -> bool | Pending:
            held = [
                f"{kind.name}, held by {own['metadata'].get('finalizers')}"
                for kind, items in zip(kinds, lists)
                for own in items
            ]
            return Pending("; ".join(held)) if held else True

        wait_for(self.cluster, f"{name} to be deleted", [self._watch(k, name) for k in kinds], judge, DELETE_SECONDS)

    def wait_until_running(self, names: list[str], timeout: float) -> dict[str, str]:
        """The reason for each that does not."""
        ended: dict[str, str] = {}
        seen = dict.fromkeys(names, "no answer from the host cluster")
        complaints: dict[str, str] = {}

        def judge(*lists: list[Object]) -> bool | Pending:
            vms, instances, volumes = ({name_of(item): item for item in items} for items in lists)
            for name in [name for name in names if name not in ended]:
                vm = Vm(vms[name], instances.get(name)) if name in vms else None
                # The instance that has crashed is deleted, and takes the cause with it.
                complaints[name] = (vm and vm.complaint) or complaints.get(name, "")
                verdict = self._verdict(vm, volumes.get, complaints[name])
                if isinstance(verdict, Pending):
                    seen[name] = verdict.seen
                else:
                    ended[name] = verdict
            left = [f"{name}: {seen[name]}" for name in names if name not in ended]
            return Pending("; ".join(left)) if left else True

        watches = [Watch(kind, self._namespace) for kind in (VM, VMI, DATA_VOLUME)]
        try:
            wait_for(self.cluster, "the VMs to start", watches, judge, timeout)
        except WaitTimeout:
            for name in (name for name in names if name not in ended):
                ended[name] = f"It did not start in {timeout:g} s. Last seen: {seen[name]}. {self._see('vm', name)}"
        return {name: reason for name, reason in ended.items() if reason}

    def _see(self, kind: str, name: str) -> str:
        return f"See `oc describe {kind} -n {self._namespace} {name}` on the host cluster."

    def _verdict(self, vm: Vm | None, volume: Callable[[str], Object | None], last_complaint: str) -> str | Pending:
        """Empty once it runs."""
        if vm is None:
            return "Someone deleted it while it was starting."
        disk = Disk(vm.disk, volume(vm.disk), None)
        if vm.is_up:
            return ""
        if disk.failure:
            return f"Its disk cannot be made: {disk.failure}. {self._see('dv', disk.name)}"
        if vm.failure:
            cause = ": ".join(filter(None, (vm.failure, last_complaint)))
            return f"It cannot start: {cause}. {self._see('vm', vm.name)}"
        status = f"{vm.status} ({vm.complaint})" if vm.complaint else vm.status
        return Pending(f"{status}, its disk {disk.progress or 'not yet begun'}")


def template_patch(live: Object, definition: Object) -> Object:
    changes = merge_patch(live["spec"]["template"], definition["spec"]["template"])
    return {"spec": {"template": changes}} if changes else {}
