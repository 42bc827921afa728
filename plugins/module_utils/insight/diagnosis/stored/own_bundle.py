"""The layout of the collection's own support bundle, in each format that was ever written."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from ....errors import GpuFleetError
from ....kube.kinds import CSR, POD, Kind, Object
from ....kube.objects import dig
from ..times import seconds_of
from .documents import objects_in
from .files import File

# Format 1 says neither when it was made nor what it lists, and has a container's two logs in one file.
FORMAT = 2
FOLDER, INDEX = "gpufleet-bundle/", "findings.json"


def list_name(kind: Kind, namespace: str | None, labels: str | None = None) -> str:
    return " ".join(filter(None, (kind.plural, namespace, labels and f"-l {labels}")))


def log_name(pod: str, container: str, previous: bool) -> str:
    return f"logs/{pod}/{container}{'.previous' * previous}.log"


class OwnBundle:
    def __init__(self, path: str, files: Mapping[str, File], root: str) -> None:
        self.path, self._files, self._root = path, files, root
        try:
            index = json.loads(files[root + INDEX].text())
            self._format = int(index["format"])
            if self._format > FORMAT:
                raise GpuFleetError(f"{path} is in format {self._format}. Update the collection to read it.")
            self.names: Sequence[str] = [str(node["name"]) for node in index["nodes"]]
            self.findings: Sequence[Object] = [
                {"node": own.get("node"), **{key: str(own[key]) for key in ("id", "object", "evidence")}}
                for own in index["findings"]
            ]
            self.checked: Sequence[str] = list(index.get("checked", ()))
            self._lists = set(index.get("lists", ()))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise GpuFleetError(f"The {INDEX} of {path} is damaged ({error!r}). Make the bundle again.") from None
        self.time = seconds_of(index.get("time")) or files[root + INDEX].time

    def _file(self, kind: Kind) -> File | None:
        return self._files.get(f"{self._root}objects/{kind.plural}.json")

    def objects(self, kind: Kind) -> list[Object]:
        try:
            return objects_in(file.text()) if (file := self._file(kind)) else []
        except ValueError as error:
            raise GpuFleetError(f"The {kind.plural} in {self.path} are damaged: {error}. Make it again.") from None

    def is_whole(self, kind: Kind, namespace: str | None, labels: str | None) -> bool:
        # A bundle keeps no certificate request's text, which alone names its node.
        if not self._file(kind) or (
            kind == CSR and not all(dig(own, "status", "conditions") for own in self.objects(kind))
        ):
            return False
        if self._format == 1:
            return bool(namespace) or kind != POD
        return not self._lists.isdisjoint(
            (list_name(kind, None), list_name(kind, namespace), list_name(kind, namespace, labels))
        )

    def log(self, namespace: str, pod: str, container: str, previous: bool) -> str | None:
        file = self._files.get(self._root + log_name(f"{namespace}/{pod}", container, previous))
        return file.text() if file else None
