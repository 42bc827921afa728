"""The hypervisor's own programs that use a card. Taking it from their driver would end their work, or hang the host."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...gpu.cards import Card, is_vfio
from ...wording import listing


def _device_files(address: str, sysfs: Path, proc: Path) -> list[str]:
    files = [f"/dev/dri/{node.name}" for node in (sysfs / "bus/pci/devices" / address).glob("drm/*")]
    with contextlib.suppress(OSError):
        information = (proc / "driver/nvidia/gpus" / address / "information").read_text(errors="replace")
        files += [f"/dev/nvidia{minor}" for minor in re.findall(r"Device Minor:\s*(\d+)", information)]
    return files


def _programs_by_file(proc: Path) -> dict[str, list[str]]:
    programs = defaultdict(list)
    for process in proc.glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            name = (process / "comm").read_text(errors="replace").strip()
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    programs[os.readlink(descriptor)].append(f"{name} (pid {process.name})")
    return programs


def with_host_users(cards: Sequence[Card], sysfs_root: str) -> list[Card]:
    """Each card, with one more problem if a program has it open. procfs is looked for beside sysfs."""
    sysfs, proc = Path(sysfs_root), Path(sysfs_root).parent / "proc"
    files = {card.address: _device_files(card.address, sysfs, proc) for card in cards if not is_vfio(card.pci.driver)}
    programs = _programs_by_file(proc) if any(files.values()) else {}

    def judged(card: Card) -> Card:
        users = sorted({user for file in files.get(card.address, ()) for user in programs.get(file, ())})
        problem = (
            f"the host uses it, in {listing(users)}: stop that, or set the card aside with the playbook hypervisors"
        )
        return replace(card, problems=(*card.problems, problem)) if users else card

    return list(map(judged, cards))
