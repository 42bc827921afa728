"""The folder of a rendered tree. A file's first line shows that it is ours, and whether it has been edited since."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import GpuFleetError

INDEX = "kustomization.yaml"
# Kustomize refuses a folder that has more than one of the three.
OTHER_INDEXES = ("kustomization.yml", "Kustomization")
_STAMP = re.compile(r"# gpufleet\.openshift\.render wrote (\S+) for (\S*)\. Do not edit it\. Checksum: (\w+)\n")
_ADVICE = "Keep your own files and patches in an overlay that names this folder among its resources."


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:16]


def _stamped(name: str, cluster: str, body: str) -> str:
    return (
        f"# gpufleet.openshift.render wrote {name} for {cluster}. Do not edit it. Checksum: {_checksum(body)}\n{body}"
    )


@dataclass(frozen=True)
class OwnFile:
    text: str
    cluster: str
    is_edited: bool


def _own_file(path: Path) -> OwnFile | None:
    """None for a link, a copy under another name, and whatever else is not ours. Git may have changed the line ends."""
    if path.is_symlink() or not path.is_file():
        return None
    text = path.read_text("utf-8-sig", "replace")
    stamp = _STAMP.search(text)
    if not stamp or stamp[1] != path.name:
        return None
    return OwnFile(text, stamp[2], bool(stamp.start()) or stamp[3] != _checksum(text[stamp.end() :]))


@dataclass
class FolderPlan:
    folder: Path
    own: dict[str, OwnFile]
    # The index comes last, so that it never names a file that is missing.
    writes: dict[str, str] = field(default_factory=dict)
    removals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def diff(self) -> list[dict[str, str]]:
        return [
            {"before_header": name, "after_header": name, "after": self.writes.get(name, "")}
            | {"before": self.own[name].text if name in self.own else ""}
            for name in (*self.writes, *self.removals)
        ]

    def apply(self) -> None:
        """No file is replaced until all are on the disk."""
        drafts = {name: self.folder / f".{name}.draft" for name in self.writes}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                for name, draft in drafts.items():
                    draft.unlink(missing_ok=True)
                    draft.write_bytes(self.writes[name].encode())
                for name, draft in drafts.items():
                    draft.replace(self.folder / name)
            finally:
                for draft in filter(Path.is_file, drafts.values()):
                    draft.unlink()
            for name in self.removals:
                (self.folder / name).unlink()
        except OSError as error:
            raise GpuFleetError(f"The tree cannot be written to render_dir: {error}.") from None


def plan_folder(folder: Path, cluster: str, bodies: Mapping[str, str]) -> FolderPlan:
    """`cluster` is its domain. Refuses, before any write, whatever would lose a file or an edit."""
    try:
        paths = sorted(folder.iterdir()) if folder.exists() else []
        own = {path.name: found for path in paths if path.suffix == ".yaml" and (found := _own_file(path))}
    except OSError as error:
        raise GpuFleetError(f"render_dir must be a folder that can be read: {error}.") from None
    if others := sorted({file.cluster for file in own.values()} - {cluster}):
        raise GpuFleetError(
            f"{folder} has the tree of {others[0]}, and this is {cluster}. Give each its own render_dir."
        )
    problems = [
        f"{path.name} has been edited" if path.name in own else f"{path.name} is not a file that render wrote"
        for path in paths
        if path.name in (*bodies, *OTHER_INDEXES) and (path.name not in own or own[path.name].is_edited)
    ]
    if problems:
        raise GpuFleetError(f"Nothing is written to {folder}: {'; '.join(problems)}. Move that away. {_ADVICE}")
    plan = FolderPlan(folder, own)
    for name in sorted(bodies, key=lambda name: name == INDEX):
        text = _stamped(name, cluster, bodies[name])
        plan.writes |= {} if name in own and own[name].text == text else {name: text}
    for name in (name for name in own if name not in bodies):
        if own[name].is_edited:
            plan.warnings.append(f"{name} is no longer part of the tree. It is not deleted, since it has been edited.")
        else:
            plan.removals.append(name)
    return plan
