"""What is to change in a hypervisor's boot setup: files, then the command that applies them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from ...programs import output_of
from .machine import TIMEOUT, read_text

HEADER = "# Written by gpufleet.openshift.passthrough_host, which overwrites any change.\n"


@dataclass(frozen=True)
class File:
    """A `content` of None means that it is not to exist."""

    path: Path
    content: str | None
    mode: int = 0o644
    in_own_folder: bool = False

    def differs(self) -> bool:
        if read_text(self.path) != self.content:
            return True
        return self.content is not None and self.path.stat().st_mode & 0o777 != self.mode

    def diff(self) -> dict[str, str]:
        before, name = read_text(self.path) or "", str(self.path)
        return {"before_header": name, "before": before, "after_header": name, "after": self.content or ""}

    def save(self) -> None:
        if self.content is None:
            self.path.unlink(missing_ok=True)
            if self.in_own_folder and not os.listdir(self.path.parent):
                self.path.parent.rmdir()
            return
        self.path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        # The tools that read these folders ignore such a name.
        draft = self.path.with_name(f".{self.path.name}~")
        with draft.open("w", encoding="utf-8") as file:
            file.write(self.content)
            file.flush()
            os.fchmod(file.fileno(), self.mode)
            os.fsync(file.fileno())
        draft.replace(self.path)


@dataclass(frozen=True)
class Change:
    """Does nothing unless it has a command. `other_diffs` show what the command changes by itself."""

    command: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    other_diffs: list[dict[str, str]] = field(default_factory=list)

    def diffs(self) -> list[dict[str, str]]:
        return [file.diff() for file in self.files] + self.other_diffs

    def make(self) -> None:
        for file in self.files:
            file.save()
        if self.command:
            output_of(self.command, TIMEOUT)
