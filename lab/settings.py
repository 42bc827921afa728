"""What the stand-ins are told. Kept in a file, so that a test can change it while they run."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lab.files import write_whole
from lab.releases import RELEASES, Release


@dataclass
class Settings:
    release_name: str = "current"
    # Each stand-in's docstring lists the faults it knows.
    faults: list[str] = field(default_factory=list)
    # How much longer each operator takes to start.
    operator_start_seconds: float = 0

    @property
    def release(self) -> Release:
        return RELEASES[self.release_name]

    @classmethod
    def load(cls, folder: Path) -> Settings:
        with open(f"{folder}/settings.json", "rb", buffering=0) as file:  # pathlib costs more than an idle round
            return cls(**json.load(file))

    def save(self, folder: Path) -> None:
        write_whole(folder / "settings.json", json.dumps(asdict(self)))
