"""The marks that keep bad cards out of every VM: one file for each card, named by its address."""

from __future__ import annotations

import json
import os
import time
from dataclasses import asdict
from pathlib import Path

from ...errors import GpuFleetError
from ..swapping import BadCard
from .storage import check_writable

# Stored on users' hypervisors, and not with the disks, since a mark holds for every cluster that has VMs there.
FOLDER = "var/lib/gpufleet/bad-gpus"


class Marks:
    """The root folder is the one that holds sysfs, as for a host that is mounted into a container."""

    def __init__(self, sysfs_root: str) -> None:
        self._folder = Path(sysfs_root).parent / FOLDER

    def file(self, address: str) -> Path:
        return self._folder / f"{address}.json"

    def _mark_in(self, file: Path) -> BadCard:
        try:
            return BadCard.stored_as(file.stem, file.read_text(encoding="utf-8", errors="replace"))
        except OSError:
            return BadCard.stored_as(file.stem, "")

    def read(self) -> dict[str, BadCard]:
        """By address."""
        try:
            files = [file for file in self._folder.iterdir() if file.suffix == ".json"]
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise GpuFleetError(
                f"The marks of bad cards in {self._folder} cannot be read: {error.strerror}. Run the task with become."
            ) from None
        return {mark.address: mark for mark in map(self._mark_in, files)}

    def problem(self, mark: BadCard) -> str:
        return (
            f"it is {mark}: give the VM another card or, once this one is replaced, "
            f"run `rm {self.file(mark.address)}` on the hypervisor"
        )

    def check_can_write(self) -> None:
        check_writable(self._folder, "The marks of bad cards")

    def write(self, mark: BadCard) -> None:
        """It is whole and on the disk before the card is freed."""
        self._folder.mkdir(parents=True, exist_ok=True)
        draft, now = self._folder / f".{mark.address}.part", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        with draft.open("w", encoding="utf-8") as file:
            print(json.dumps({**asdict(mark), "time": now}, indent=2), file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(self.file(mark.address))
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
