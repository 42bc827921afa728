"""Persistent kernel arguments: through grubby on RHEL, and a drop-in for update-grub on Debian."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Protocol

from ...errors import GpuFleetError
from ...programs import output_of
from .changes import HEADER, Change, File
from .kernel_arguments import key_of, lacking
from .machine import TIMEOUT, Machine


class BootLoader(Protocol):
    where: str
    configured: list[str]

    def adding(self, wanted: Sequence[str]) -> Change: ...

    def check_has(self, wanted: Sequence[str]) -> None: ...


class Grubby:
    """`--update-kernel=ALL` also sets the arguments that kernels installed later start from."""

    where = "the boot entries (`grubby --update-kernel=ALL --remove-args=...`)"

    def __init__(self) -> None:
        self._entries = self._read()
        self.configured = list(dict.fromkeys(argument for entry in self._entries for argument in entry))

    @staticmethod
    def _read() -> list[list[str]]:
        listing = output_of(["grubby", "--info=ALL"], TIMEOUT)
        entries = [line.split() for line in re.findall(r'^args="(.*)"$', listing, re.M)]
        if not entries:
            raise GpuFleetError("`grubby --info=ALL` lists no kernel. Is /boot mounted?")
        return entries

    @staticmethod
    def _lacking_anywhere(wanted: Sequence[str], entries: list[list[str]]) -> list[str]:
        return [argument for argument in wanted if any(lacking([argument], entry) for entry in entries)]

    def adding(self, wanted: Sequence[str]) -> Change:
        missing = self._lacking_anywhere(wanted, self._entries)
        if not missing:
            return Change()
        # grubby drops each argument that has the name of a new one, so those are given again.
        kept = [a for a in self.configured if key_of(a) in map(key_of, missing) and a not in missing]
        before = "".join(f"{' '.join(entry)}\n" for entry in self._entries)
        after = "".join(f"{' '.join(entry + lacking(missing, entry))}\n" for entry in self._entries)
        diff = {"before_header": "boot entries", "before": before, "after_header": "boot entries", "after": after}
        return Change(["grubby", "--update-kernel=ALL", f"--args={' '.join(kept + missing)}"], other_diffs=[diff])

    def check_has(self, wanted: Sequence[str]) -> None:
        if missing := self._lacking_anywhere(wanted, self._read()):
            raise GpuFleetError(f"grubby ran, but `grubby --info=ALL` still lacks {' '.join(missing)}.")


class UpdateGrub:
    where = "/etc/default/grub or /etc/default/grub.d"
    MENU = "boot/grub/grub.cfg"

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        folder = machine.root / "etc/default"
        # Read last, so that no other drop-in replaces what it adds.
        self._drop_in = folder / "grub.d/zz-gpufleet-passthrough.cfg"
        others = [folder / "grub", *sorted(set(folder.glob("grub.d/[!.]*.cfg")) - {self._drop_in})]
        # They are shell, and update-grub reads them in the same way.
        read = 'for f; do [ ! -f "$f" ] || . "$f" >&2; done; echo "$GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"'
        self.configured = output_of(["sh", "-c", read, "sh", *map(str, others)], TIMEOUT).split()

    def _lacking_in_menu(self, wanted: Sequence[str]) -> list[str]:
        first_kernel = re.search(r"^\s*linux\s.*", self._machine.text(self.MENU), re.M)
        return lacking(wanted, first_kernel[0].split() if first_kernel else [])

    def adding(self, wanted: Sequence[str]) -> Change:
        missing = " ".join(lacking(wanted, self.configured))
        file = File(self._drop_in, f'{HEADER}GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {missing}"\n' if missing else None)
        if file.differs():
            return Change(["update-grub"], [file])
        return Change(["update-grub"] if self._lacking_in_menu(wanted) else [])

    def check_has(self, wanted: Sequence[str]) -> None:
        if missing := self._lacking_in_menu(wanted):
            raise GpuFleetError(
                f"update-grub ran, but /{self.MENU} still lacks {' '.join(missing)}. "
                f"Look for a file after {self._drop_in} that sets GRUB_CMDLINE_LINUX anew."
            )


class OtherBootLoader:
    """Cannot add arguments, so it works only where someone has already added them."""

    where = "the boot loader's configuration"

    def __init__(self, machine: Machine) -> None:
        self.configured = machine.booted_with

    def adding(self, wanted: Sequence[str]) -> Change:
        self.check_has(wanted)
        return Change()

    def check_has(self, wanted: Sequence[str]) -> None:
        if missing := lacking(wanted, self.configured):
            raise GpuFleetError(
                f"The kernel needs {' '.join(missing)}, and this system has neither grubby nor update-grub with "
                f"/{UpdateGrub.MENU}. Add that to its boot loader yourself, reboot and run this again."
            )


def find_boot_loader(machine: Machine) -> BootLoader:
    if machine.has("update-grub", UpdateGrub.MENU):
        return UpdateGrub(machine)
    return Grubby() if machine.has("grubby") else OtherBootLoader(machine)
