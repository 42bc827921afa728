"""What the stages of a run share: its description, and the records. Both last as long as the ansible-playbook process.

They are files in Ansible's own temporary folder, since the tasks that write and read them are separate processes.
"""

from __future__ import annotations

import functools
import json
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible import constants

PREFLIGHT, LOOK, RUN, DIAGNOSIS = PHASES = ("preflight", "look", "run", "diagnosis")
Node = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """How one node fared in one task of a stage. Without a node it is about the whole cluster."""

    stage: str
    node: str | None
    ok: bool = True
    reason: str = ""
    changes: list[str] = field(default_factory=list)
    predicted: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    phase: str = RUN
    attempt: int = 0


@dataclass
class Description:
    """What the inventory, the tags and the options ask for. Each role of a user's own play is a further attempt."""

    sequence: str = "site"
    attempt: int = 0
    first_attempt: int = 0
    # For each phase, the positions of its steps in the sequence.
    steps: dict[str, list[int]] = field(default_factory=dict)
    predicts: bool = False
    quiet: bool = False
    diff: bool = False
    # Whether the playbook itself is in check mode.
    checks: bool = False
    # False if the tags leave out the smoke test, which may be in a later sequence.
    tests: bool = True
    nodes: list[Node] = field(default_factory=list)
    # Where the nodes are found in the cluster: the inventory's entries, and what holds for a node without one.
    named_nodes: list[Node] = field(default_factory=list)
    unnamed_node: Node = field(default_factory=dict)
    # The hosts of the play, and those that were in its batch when the attempt began.
    play_hosts: list[str] = field(default_factory=list)
    batch: list[str] = field(default_factory=list)
    consent: dict[str, Any] = field(default_factory=dict)
    united: dict[str, list[Any]] = field(default_factory=dict)
    # The cluster's variables that do not have their default.
    given: list[str] = field(default_factory=list)
    recipes: list[dict[str, Any]] = field(default_factory=list)
    # A diagnosis of a bundle, which asks no cluster and no server.
    reads_files: bool = False


def _folder() -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, "gpufleet")


def _write(name: str, data: Any) -> None:
    _folder().mkdir(exist_ok=True)
    # Renamed into place, since another host's task may be reading.
    draft = _folder() / f"{name}.draft"
    draft.write_text(json.dumps(data, default=str))
    draft.rename(_folder() / name)


def save_description(description: Description) -> None:
    _write(f"{description.attempt:06}.description", vars(description))


def _files(suffix: str) -> list[str]:
    """In the order in which they were written. None is ever written again, so a process reads each once."""
    folder = _folder()
    return sorted(name for name in os.listdir(folder) if name.endswith(suffix)) if folder.exists() else []


@functools.cache
def _description_in(name: str) -> Description:
    return Description(**json.loads((_folder() / name).read_text()))


def load_description() -> Description:
    files = _files(".description")
    return _description_in(files[-1]) if files else Description()


def draft_file(description: Description) -> Path:
    """For the modules of a sequence that drafts. It begins empty."""
    name = f"{description.attempt}.cluster"
    if not (_folder() / name).exists():
        _write(name, {})
    return _folder() / name


def save_records(records: Iterable[Record]) -> None:
    _write(f"{time.monotonic_ns():024}-{os.getpid()}.records", list(map(vars, records)))


@functools.cache
def _records_in(name: str) -> list[Record]:
    return [Record(**entry) for entry in json.loads((_folder() / name).read_text())]


def load_records() -> list[Record]:
    return [record for name in _files(".records") for record in _records_in(name)]


def revision() -> int:
    """It grows with each description and each task's records."""
    return len(_files(".description")) + len(_files(".records"))
