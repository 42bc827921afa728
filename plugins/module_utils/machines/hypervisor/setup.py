"""One call of gpu_passthrough: changes the boot setup, binds free devices and says whether to reboot."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import GpuFleetError
from ...gpu.cards import is_vfio
from ...gpu.catalogue import Catalogue
from ...gpu.pci import PciFunction, read_bus
from ...locks import locked
from . import kernel_arguments
from .boot_loader import BootLoader, find_boot_loader
from .changes import Change, File
from .initramfs import reserving
from .machine import TIMEOUT, Machine, read_text
from .selection import Selection, has_iommu, select

# Holds UNFINISHED while the boot setup is being changed, and afterwards the id of the boot in which that was done.
RECORD = "var/lib/gpufleet/passthrough-host"
UNFINISHED = "unfinished\n"


def bindable_now(functions: Sequence[PciFunction]) -> list[PciFunction]:
    """Devices in groups that no host driver uses. Taking a GPU from a driver that is in use can hang the host."""
    busy = {f.iommu_group for f in functions if f.driver and not is_vfio(f.driver)}
    return [f for f in functions if not f.driver and f.iommu_group not in busy]


def not_in_effect(
    bus: list[PciFunction], addresses: Sequence[str], wanted: Sequence[str], booted_with: Sequence[str]
) -> list[str]:
    missing = kernel_arguments.lacking(wanted, booted_with)
    return [
        *([f"the kernel runs without {' '.join(missing)}"] if missing else []),
        *([] if has_iommu(bus) else ["the IOMMU is off"]),
        *(
            f"{function.address} has {f'the driver {function.driver}' if function.driver else 'no driver'}"
            for function in bus
            if function.address in addresses and not is_vfio(function.driver)
        ),
    ]


class Setup:
    def __init__(self, machine: Machine, check_mode: bool) -> None:
        self._machine = machine
        self._check_mode = check_mode
        self._record = machine.root / RECORD
        self._unfinished = read_text(self._record) == UNFINISHED
        self._actions: list[str] = []
        self._diffs: list[dict[str, str]] = []

    def _bus(self) -> list[PciFunction]:
        return read_bus(str(self._machine.root / "sys"))

    def _make(self, *changes: Change) -> bool:
        """Whether the boot setup is, or in check mode would be, different now."""
        due = [change for change in changes if change.command]
        for change in due:
            self._actions += [f"{'write' if file.content else 'delete'} {file.path}" for file in change.files]
            self._actions.append(f"run {shlex.join(change.command)}")
            self._diffs += change.diffs()
        if due and not self._check_mode:
            File(self._record, UNFINISHED).save()
            for change in due:
                change.make()
            File(self._record, f"{self._machine.boot_id}\n").save()
        return bool(due)

    def _arguments(self, loader: BootLoader, extra: Sequence[str]) -> list[str]:
        if off := kernel_arguments.turning_iommu_off(loader.configured):
            raise GpuFleetError(
                f"Someone turned the IOMMU off with {' '.join(off)}. Find out why, then remove it from {loader.where}."
            )
        machine = self._machine
        return kernel_arguments.wanted_arguments(machine.architecture, machine.is_intel, extra, loader.configured)

    def _bind(self, functions: Sequence[PciFunction]) -> list[str]:
        """Returns the addresses that check mode would have bound."""
        for function in bindable_now(functions):
            self._actions.append(f"bind {function.address} to vfio-pci")
            if not self._check_mode:
                self._machine.bind_to_vfio(function.address)
        return [function.address for function in bindable_now(functions)] if self._check_mode else []

    def _has_booted_since(self) -> bool:
        return (read_text(self._record) or "").strip() not in ("", self._machine.boot_id)

    def reserve(self, params: Mapping[str, Any]) -> dict[str, Any]:
        machine, bus = self._machine, self._bus()
        extra = kernel_arguments.read_extra(params["kernel_arguments"])
        selection = select(bus, Catalogue(params["catalogue"]), params["gpus"], params["allow_boot_console"])
        if not has_iommu(bus) and machine.firmware_hides_iommu:
            raise GpuFleetError(
                "The firmware offers no IOMMU (there is no ACPI table DMAR, IVRS or IORT), so no kernel argument "
                "would help. Turn on VT-d, AMD-Vi or the SMMU in the firmware."
            )
        loader = find_boot_loader(machine)
        wanted = self._arguments(loader, extra)
        changed = self._make(loader.adding(wanted), reserving(machine, selection.functions, self._unfinished))
        if changed and not self._check_mode:
            loader.check_has(wanted)
        as_if_bound = self._bind(selection.functions) if has_iommu(bus) else []
        addresses = [function.address for function in selection.functions if function.address not in as_if_bound]
        reasons = not_in_effect(self._bus(), addresses, wanted, machine.booted_with)
        if reasons and not changed and self._has_booted_since():
            raise GpuFleetError(
                f"The hypervisor has booted since it was set up, and yet {'; '.join(reasons)}. Unless that was changed "
                "by hand, another reboot will not help: see `journalctl -kb -g 'gpufleet|vfio|DMAR|AMD-Vi|smmu'`, and "
                "whether it boots with the boot loader and the initramfs that its own tools write.",
                changed=bool(self._actions),
            )
        by_id = [
            f"The kernel argument {argument} also takes every other card of that model from the host."
            for argument in kernel_arguments.by_id(loader.configured)
        ]
        return self._result(selection, wanted, reasons, by_id)

    def release(self) -> dict[str, Any]:
        changed = self._make(reserving(self._machine, [], self._unfinished))
        later = ["The cards return to the host's drivers at the next boot."] if changed else []
        return self._result(Selection([], [], []), [], [], later)

    def _result(self, chosen: Selection, wanted: list[str], reasons: list[str], warnings: list[str]) -> dict[str, Any]:
        return {
            "changed": bool(self._actions),
            "actions": self._actions,
            "diff": [*self._diffs, {"prepared": "\n".join(self._actions)}] if self._actions else [],
            "gpus": [card.address for card in chosen.cards],
            "devices": [function.address for function in chosen.functions],
            "kernel_arguments": wanted,
            "reboot_required": bool(reasons),
            "reboot_reasons": reasons,
            "running_vms": self._machine.running_vms(),
            "warnings": chosen.warnings + warnings,
        }


def converge(params: Mapping[str, Any], check_mode: bool, machine: Machine | None = None) -> dict[str, Any]:
    machine = machine or Machine(Path("/"), os.uname().machine)
    machine.check_can_be_changed()
    try:
        with locked(machine.root / "etc", TIMEOUT):
            setup = Setup(machine, check_mode)
            return setup.reserve(params) if params["state"] == "present" else setup.release()
    except OSError as error:
        raise GpuFleetError(
            f"{error.filename or 'A file on the hypervisor'}: {error.strerror or error}. "
            "Once that is mended, the next run finishes this one."
        ) from None
