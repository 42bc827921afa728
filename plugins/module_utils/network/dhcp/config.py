"""What the editor of each DHCP server's files provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..source import Edit
from ..workspace import Workspace
from .model import HostSpec, Reservation, ServerState


class DhcpConfig(ABC):
    """One reading of the files. After its edits are applied, they are read anew."""

    def __init__(self, workspace: Workspace, path: str) -> None:
        self.workspace, self.path = workspace, path
        self.existing = ServerState(texts=lambda: [workspace.read(each).text for each in workspace.originals])

    @abstractmethod
    def checker(self) -> list[str]:
        """The command with which the server checks these files, if it can."""

    @abstractmethod
    def add(self, specs: Sequence[HostSpec]) -> list[Edit]: ...

    @abstractmethod
    def change(self, entry: Reservation, spec: HostSpec) -> list[Edit]:
        """Keeps whatever else the entry says."""

    @abstractmethod
    def remove(self, entries: Sequence[Reservation]) -> list[Edit]: ...

    @abstractmethod
    def facts(self, without: Sequence[Reservation]) -> object:
        """All that the files say apart from these entries, for comparison."""


def spelled_like(mac: str, other: str) -> str:
    return mac.upper() if other.isupper() else mac
