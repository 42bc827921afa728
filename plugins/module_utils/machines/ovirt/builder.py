"""Plans a VM that is to be `present` or `stopped`: makes it, or changes the one that is there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...gpu.cards import Card
from ...gpu.pci import PciFunction
from ..allocation import OVMF_WINDOW_MIB, Pool, functions_of, satisfies
from ..disk_record import IN_USE, DiskRecord, check_may_boot
from ..vm_request import DEFAULT_CPUS, DEFAULT_DISK_GIB, DEFAULT_MEMORY_MIB, VmSpec
from .model import Disk, Host, Vm, device_name
from .plan import MARK, Plan, disk_name, first_disk, shut_down

RHCOS_IMAGE_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Source:
    """What a new VM is made from."""

    template: str | None = None
    vnic_profile: str | None = None
    storage_domain: str | None = None


class Builder:
    """`kept` is the system disk that an earlier removal left behind."""

    def __init__(
        self,
        spec: VmSpec,
        source: Source,
        vm: Vm | None,
        kept: Disk | None,
        host: Host,
        pool: Pool,
        cluster: DiskRecord | None,
    ) -> None:
        self._spec, self._source, self._vm, self._kept, self._host, self._pool = spec, source, vm, kept, host, pool
        self._cluster, self._plan = cluster, Plan()

    def plan(self) -> Plan:
        spec, vm, plan = self._spec, self._vm, self._plan
        if not (spec.mac and spec.gpus):
            raise GpuFleetError("It needs both mac and gpus.")
        if vm and vm.host_ids != [self._host.id]:
            raise GpuFleetError(
                f"It is not pinned to {self._host.name} alone. To move a node, remove it and add it again."
            )
        if vm and vm.status in ("paused", "suspended"):
            raise GpuFleetError(f"It is {vm.status}. See why in the engine's events, then resume it.")
        cards = self._pool.cards_at(a for a, placeholder in vm.devices.items() if not placeholder) if vm else []
        hardware = self._hardware_differences(vm, cards) if vm else []
        settings = self._setting_differences(vm) if vm else []
        if vm and vm.running and spec.state == "present":
            plan.gpus, plan.drift = [card.address for card in cards], hardware + settings + self._mac_difference(vm)
            if plan.drift and spec.warn_of_drift:
                plan.warnings.append(
                    f"it runs, so it is left as it is, but {'; '.join(plan.drift)}. To drain the node and apply that, "
                    "set passthrough_vm_apply_drift=true."
                )
            return plan
        self._check_host()
        if not (vm and vm.running) and (disk := self._kept or (first_disk(vm) if vm else None)):
            check_may_boot(spec, disk.name, disk.record, self._cluster, is_attached=self._kept is None)
        if not satisfies(cards, spec.gpus):
            cards = self._pool.pick(spec.gpus, spec.name)
        devices = functions_of(cards) + self._pool.switches_for(cards, spec.name)
        self._pool.require_free(cards, spec.name)
        shut_down(plan, vm)
        if vm is None:
            self._create(cards, devices)
        else:
            self._redefine(vm, devices, hardware + settings)
        self._finish(now=not plan.actions)
        plan.gpus = [card.address for card in cards]
        self._pool.reserve(spec.name, devices)
        return plan

    def _hardware_differences(self, vm: Vm, cards: list[Card]) -> list[str]:
        assert self._spec.gpus
        if not satisfies(cards, self._spec.gpus):
            has = ", ".join(map(str, cards)) or "none"
            return [f"its GPUs are {has}, not {self._spec.gpus.as_data()}"]
        needed = functions_of(cards) + self._pool.switches_for(cards, vm.name)
        return [f"{f.address} is not attached" for f in needed if vm.devices.get(f.address, True)]

    def _setting_differences(self, vm: Vm) -> list[str]:
        pairs = [("cpus", vm.cpus, self._spec.cpus), ("memory_mib", vm.memory_mib, self._spec.memory_mib)]
        return [
            *(f"{name} is {has}, not {wanted}" for name, has, wanted in pairs if wanted not in (None, has)),
            *([] if vm.nics else ["it has no network card"]),
            *([] if vm.disks or vm.status == "image_locked" else ["it has no disk"]),
        ]

    def _mac_difference(self, vm: Vm) -> list[str]:
        if vm.nics and self._spec.mac not in vm.nics.values():
            return [f"MAC is {vm.nics[min(vm.nics)]}, not {self._spec.mac}"]
        return []

    def _memory_mib(self) -> int:
        return self._spec.memory_mib or (self._vm.memory_mib if self._vm else DEFAULT_MEMORY_MIB)

    def _check_host(self) -> None:
        host = self._host
        if host.status != "up":
            raise GpuFleetError(f"The host {host.name} is {host.status}, not up. Activate it in the engine.")
        if not host.passes_through:
            raise GpuFleetError(
                f"The host {host.name} cannot pass devices through. Under Edit Host, Kernel, tick "
                "'Hostdev Passthrough & SR-IOV', then reinstall and reboot it."
            )
        # VFIO pins a guest's memory, so this much cannot be overcommitted.
        pinned = sum(vm.memory_mib for vm in host.vms if vm.running and vm.devices and vm.name != self._spec.name)
        if host.memory_mib and pinned + self._memory_mib() >= host.memory_mib:
            raise GpuFleetError(
                f"Its {self._memory_mib()} MiB of memory do not fit: {host.name} has {host.memory_mib} MiB, and other "
                f"VMs with host devices pin {pinned} MiB. Lower memory_mib."
            )

    def _nics(self) -> list[dict[str, Any]]:
        profile, known = self._source.vnic_profile, self._host.vnic_profiles
        if profile not in known:
            raise GpuFleetError(
                f"The cluster {self._host.cluster} has no vNIC profile {profile!r}. "
                f"Set passthrough_vm_ovirt_vnic_profile to one of: {', '.join(known)}."
            )
        return [{"name": "nic1", "profile_name": profile, "mac_address": self._spec.mac}]

    def _kept_disk(self) -> list[dict[str, Any]]:
        if self._kept is None:
            raise GpuFleetError("It has no disk, and none was kept for it. Remove the node, then add it again.")
        self._plan.warnings.append(
            f"it boots from the existing disk {self._kept.name}. For a new system, delete that first."
        )
        return [{"id": self._kept.id, "bootable": True, "interface": "virtio_scsi"}]

    def _sizes(self, cpus: int) -> dict[str, Any]:
        memory = dict.fromkeys(("memory", "memory_guaranteed", "memory_max"), f"{self._memory_mib()}MiB")
        keeps_cpus = self._vm is not None and self._vm.cpus == cpus
        return {**memory, **({} if keeps_cpus else {"cpu_sockets": 1, "cpu_cores": cpus, "cpu_threads": 1})}

    def _from_template(self) -> dict[str, Any]:
        name, domain = self._source.template, self._source.storage_domain
        template = self._host.templates.get(name or "")
        if template is None or template.disks != [True]:
            lack = f"The template {name} will not do" if template else f"There is no template {name!r}"
            raise GpuFleetError(
                f"{lack}. Set passthrough_vm_ovirt_template to one whose only disk is bootable and holds "
                "RHCOS's openstack image."
            )
        if domain and domain not in self._host.storage_domains:
            known = ", ".join(self._host.storage_domains)
            raise GpuFleetError(f"The engine has no storage domain {domain!r}, only: {known}.")
        # A clone, since a thin disk could be neither detached nor kept without its template.
        return {
            "template": name,
            "clone": True,
            "storage_domain": domain,
            "nics": None if template.nics else self._nics(),
        }

    def _create(self, cards: list[Card], devices: list[PciFunction]) -> None:
        spec, cpus = self._spec, self._spec.cpus or DEFAULT_CPUS
        self._pool.require_fabric(cards)
        origin = {"disks": self._kept_disk(), "nics": self._nics()} if self._kept else self._from_template()
        shown = ", ".join(map(str, cards))
        if sum(card.model.bar_mib or 0 for card in cards) >= OVMF_WINDOW_MIB:
            self._plan.warnings.append(
                "its cards have large BARs, and the engine has no setting for the firmware's MMIO window. If the "
                "driver reports an invalid PCI I/O region, see docs/ovirt.md."
            )
        self._plan.add(
            f"make the VM on {self._host.name} from {self._kept.name if self._kept else self._source.template}: "
            f"{cpus} CPUs, {self._memory_mib()} MiB, MAC {spec.mac}, UEFI with Secure Boot off (the GPU driver is "
            f"unsigned), {shown} ({len(devices)} PCI functions)",
            True,
            "vm",
            name=spec.name,
            comment=MARK,
            cluster=self._host.cluster,
            placement_policy="pinned",
            placement_policy_hosts=[self._host.name],
            type="server",
            operating_system="rhcos_x64",
            bios_type="q35_ovmf",
            cpu_mode="host_passthrough",
            ballooning_enabled=False,
            ignition=True,
            host_devices=[{"name": device_name(device.address)} for device in devices],
            **self._sizes(cpus),
            **origin,
        )

    def _redefine(self, vm: Vm, devices: list[PciFunction], differences: list[str]) -> None:
        if vm.status == "image_locked":
            self._plan.add("wait until its disk is copied", True, "vm", id=vm.id)
        if not differences:
            return
        wanted = [device.address for device in devices]
        real = [address for address, placeholder in vm.devices.items() if not placeholder]
        releasing = [f.address for f in functions_of(self._pool.cards_at(real)) if f.address in real]
        releasing += [address for address in real if address not in {f.address for f in self._pool.bus}]
        # ovirt_vm counts a placeholder as attached, so the cards are detached and attached again.
        if {*releasing} - {*wanted} or any(vm.devices.get(address) for address in wanted):
            gone = [{"name": device_name(address), "state": "absent"} for address in releasing]
            self._plan.add(f"detach {', '.join(releasing)}", not vm.running, "vm", id=vm.id, host_devices=gone)
        self._plan.add(
            f"change the VM, as {'; '.join(differences)}",
            not vm.running,
            "vm",
            id=vm.id,
            cluster=self._host.cluster,
            host_devices=[{"name": device_name(address)} for address in wanted],
            nics=None if vm.nics else self._nics(),
            disks=None if vm.disks or vm.status == "image_locked" else self._kept_disk(),
            **self._sizes(self._spec.cpus or vm.cpus),
        )

    def _finish(self, now: bool) -> None:
        spec, vm, plan = self._spec, self._vm, self._plan
        if vm and vm.disks and vm.status == "down" and not first_disk(vm):
            raise GpuFleetError("None of its disks is bootable. Mark the system disk so in the engine.")
        disk, name = self._kept or (first_disk(vm) if vm else None), disk_name(spec.name)
        has, wanted = disk.bytes if disk else 0, (spec.disk_gib or DEFAULT_DISK_GIB) * 2**30
        is_new = disk is None or disk.name != name
        grows = has < wanted and (is_new or has <= RHCOS_IMAGE_BYTES)
        is_unused = is_new or bool(disk and disk.record and disk.record.state != IN_USE)
        described = self._cluster.written_into(disk.description if disk else "") if self._cluster else None
        if is_new or grows:
            plan.add(
                f"name its disk {name}" + (f" and grow it to {wanted // 2**30} GiB" if grows else ""),
                now,
                "disk",
                id=disk and disk.id,
                vm_id=vm and vm.id,
                name=name,
                size=f"{wanted // 2**30}GiB" if grows else None,
                description=described if is_unused else None,
            )
        elif disk and described and is_unused and spec.state == "present":
            plan.add("record that its disk is in use", now, "disk", id=disk.id, description=described)
        if vm and self._mac_difference(vm):
            plan.add(f"give it the MAC {spec.mac}", now, "nic", vm=vm.name, name=min(vm.nics), mac_address=spec.mac)
        if spec.state == "present":
            plan.add("start it", now, "vm", id=vm and vm.id, state="running")
