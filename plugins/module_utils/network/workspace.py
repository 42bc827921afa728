"""The files of one change: as they were read, and as edited. Nothing here writes."""

from __future__ import annotations

import codecs
import contextlib
import difflib
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..errors import GpuFleetError
from .source import Edit, Source, to_bytes, to_text

MAX_BYTES = 64 * 2**20
MAX_INCLUDES = 2000
MAX_INCLUDE_DEPTH = 30

BOM = "\ufeff"
_SECRET = re.compile(r"""((?:secret|password)["']?[ \t]*[:= \t][ \t]*)("(?:[^"\\\n]|\\.)*"|[^\s;,]+)""", re.IGNORECASE)


def without_secrets(text: str) -> str:
    return _SECRET.sub(r"\1********", text)


def read_bytes(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise GpuFleetError(f"{path} is not a plain file.")
        if status.st_size > MAX_BYTES:
            raise GpuFleetError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        hint = " Run the task with become." if isinstance(error, PermissionError) else ""
        raise GpuFleetError(f"Cannot read {path}: {error.strerror}.{hint}") from None


def real_path(path: str) -> str:
    if "\0" in path:
        raise GpuFleetError(f"{path[:200]!a} is not a file name.")
    return os.path.realpath(path)


def path_in_file(text: str) -> str:
    """A file name that was read from a Source, as the system spells it."""
    return os.fsdecode(to_bytes(text))


class Workspace:
    def __init__(self) -> None:
        self.originals: dict[str, bytes] = {}
        self._sources: dict[str, Source] = {}
        # Parsers get text that ends in a newline and has no BOM; saving restores the original form.
        self._wrapping: dict[str, tuple[str, str, str]] = {}
        self._edited: dict[str, None] = {}

    def read(self, path: str) -> Source:
        path = real_path(path)
        if path not in self._sources:
            content = read_bytes(path)
            if b"\n" not in content and content.rstrip().count(b"\r") > 1:
                raise GpuFleetError(f"{path} ends its lines with CR alone, so it reads as one line. Save it with LF.")
            self.assume(path, content)
        return self._sources[path]

    def assume(self, path: str, content: bytes) -> None:
        """Uses `content` in place of reading the file."""
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise GpuFleetError(f"{path} is saved as UTF-16, which the server cannot read. Save it as UTF-8.")
        text = to_text(content)
        mark = BOM if text.startswith(BOM) else ""
        end = len(text.rstrip("\r"))
        text, tail = text[len(mark) : end], text[end:]
        added_newline = ""
        if text and not text.endswith("\n"):
            added_newline = "\r\n" if text.endswith("\r\n", 0, text.rfind("\n") + 1) else "\n"
        self.originals[path] = content
        self._wrapping[path] = (mark, tail, added_newline)
        self._sources[path] = Source(path, text + added_newline)

    def copy(self) -> Workspace:
        clone = Workspace()
        for name, mapping in vars(self).items():
            setattr(clone, name, dict(mapping))
        return clone

    def apply(self, edits: Iterable[Edit]) -> None:
        """All offsets refer to the text before this call. Insertions at one place keep their order."""
        by_file = defaultdict(list)
        for edit in edits:
            by_file[edit.path].append(edit)
        for path, its_edits in by_file.items():
            source, pieces, done = self._sources[path], [], 0
            for edit in sorted(its_edits, key=lambda edit: (edit.start, edit.end)):
                pieces += [source.text[done : edit.start], edit.text]
                done = max(done, edit.end)
            self._sources[path] = Source(path, "".join(pieces) + source.text[done:])
            self._edited[path] = None

    def content(self, path: str) -> bytes:
        mark, tail, added_newline = self._wrapping[path]
        return to_bytes(mark + self._sources[path].text.removesuffix(added_newline) + tail)

    def changed(self) -> list[str]:
        """In the order in which they were first edited."""
        return [path for path in self._edited if self.content(path) != self.originals[path]]

    def refuse_generated(self) -> None:
        for path in self.changed():
            if banner := self._sources[path].banner:
                libvirt = "libvirt" in self._sources[path].text[:1000] or "virsh" in self._sources[path].text[:1000]
                owner = "the libvirt network (provider libvirt)" if libvirt else "what it is made from"
                raise GpuFleetError(
                    f"{path} is generated: its opening comment says {banner!r}, so an edit would be lost. "
                    f"Change {owner}, or set edit_generated to edit it anyway."
                )

    def diff(self) -> list[dict[str, str]]:
        """Only the lines that differ, since their neighbours may hold keys."""
        return [{"prepared": self._diff_of(path)} for path in self.changed()]

    def _diff_of(self, path: str) -> str:
        before, after = (list(map(to_text, data.splitlines())) for data in (self.originals[path], self.content(path)))
        return without_secrets("\n".join(difflib.unified_diff(before, after, path, path, n=0, lineterm=""))) + "\n"


class Includes:
    """Opens the files of one configuration, with limits on include loops, depth and size."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.paths: list[str] = []
        self._open: list[str] = []
        self._bytes = 0

    @contextlib.contextmanager
    def open(self, path: str, parent: Source | None = None, offset: int = 0) -> Iterator[Source]:
        """`parent` and `offset` are the place of the include."""
        try:
            source = self.workspace.read(path)
            self._admit(source)
        except GpuFleetError as error:
            raise GpuFleetError(f"{parent.place(offset)}: {error}" if parent else str(error)) from None
        self._open.append(source.path)
        try:
            yield source
        finally:
            self._open.pop()

    def _admit(self, source: Source) -> None:
        self.paths.append(source.path)
        self._bytes += len(source.text)
        if source.path in self._open:
            raise GpuFleetError(f"the includes form a loop: {' -> '.join([*self._open, source.path])}.")
        if len(self._open) > MAX_INCLUDE_DEPTH or len(self.paths) > MAX_INCLUDES or self._bytes > MAX_BYTES:
            raise GpuFleetError(
                f"the includes pass the limit of {MAX_INCLUDES} files, {MAX_INCLUDE_DEPTH} levels "
                f"or {MAX_BYTES >> 20} MiB in all."
            )
