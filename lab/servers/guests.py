"""Running machines that are not libvirt's. Their owners post them here, for the stand-in `machines` to boot."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from lab.files import write_whole
from lab.nodes import PciDevice, Slot
from lab.servers.libvirt import Guest


def post(folder: Path, owner: str, guests: Iterable[Guest]) -> None:
    """Replaces the owner's earlier list."""
    write_whole(folder / "guests" / f"{owner}.json", json.dumps([asdict(guest) for guest in guests], default=str))


def posted(folder: Path) -> list[Guest]:
    entries = [entry for file in sorted(folder.glob("guests/*.json")) for entry in json.loads(file.read_text())]
    return [
        Guest(
            **e
            | {"devices": [PciDevice(**device) for device in e["devices"]], "disk": e["disk"] and Path(e["disk"])}
            | {"slots": [Slot(**slot) for slot in e["slots"]]}
        )
        for e in entries
    ]
