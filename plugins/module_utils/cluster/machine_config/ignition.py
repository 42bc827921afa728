"""The files and kernel arguments of MachineConfigs, in Ignition spec 2 or 3."""

from __future__ import annotations

import base64
import posixpath
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from ...kube.kinds import Object
from ...kube.objects import dig, labels_of, name_of
from ..pools import ROLE, WORKER

DEFAULT_MODE = 0o644
MAX_UNPACKED_BYTES = 16 << 20
# From this release, the configs of the role `worker` are merged before all others.
WORKER_FIRST = (4, 15)


@dataclass(frozen=True)
class File:
    path: str
    content: bytes = field(repr=False)
    mode: int = DEFAULT_MODE

    def as_entry(self) -> Object:
        source = f"data:text/plain;charset=utf-8;base64,{base64.b64encode(self.content).decode()}"
        return {"path": self.path, "mode": self.mode, "overwrite": True, "contents": {"source": source}}


def entries_of(config: Object | None) -> dict[str, Object]:
    """Its `storage.files` by path. The API accepts malformed entries, which are skipped."""
    files = dig(config, "spec", "config", "storage", "files")
    valid = (e for e in (files if isinstance(files, list) else ()) if isinstance(dig(e, "path"), str))
    return {posixpath.normpath(entry["path"]): entry for entry in valid}


def read_entry(entry: Object | None) -> File | None:
    """If the content cannot be decoded, as with a remote URL, the source text is used in its place."""
    if entry is None:
        return None
    source = str(dig(entry, "contents", "source", default="data:,"))
    header, _, text = source.partition(",")
    content = source.encode()
    try:
        if header.startswith("data:"):
            content = unquote_to_bytes(text)
            content = base64.b64decode(content) if header.endswith(";base64") else content
        if dig(entry, "contents", "compression") == "gzip":
            content = zlib.decompressobj(wbits=31).decompress(content, MAX_UNPACKED_BYTES)
    except (ValueError, zlib.error):
        content = source.encode()
    return File(posixpath.normpath(entry["path"]), content, dig(entry, "mode", default=DEFAULT_MODE))


def files_of(config: Object | None) -> dict[str, File]:
    return {path: file for path, entry in entries_of(config).items() if (file := read_entry(entry))}


def spelling(entry: Object | None) -> tuple[object, ...] | None:
    """What the node's daemon compares: to it, the same bytes in another encoding are a change."""
    if entry is None:
        return None
    return dig(entry, "contents", "source"), dig(entry, "contents", "compression") or "", entry.get("mode")


def kernel_arguments(config: Object | None) -> list[str]:
    return list(dig(config, "spec", "kernelArguments", default=()))


def _is_empty(part: object) -> bool:
    return all(map(_is_empty, part.values())) if isinstance(part, dict) else not part


def other_parts(config: Object | None) -> Object:
    """What the config sets besides files and kernel arguments."""
    spec, ignition = dig(config, "spec", default={}), dig(config, "spec", "config", default={})
    storage = dig(ignition, "storage")
    parts = {
        **{key: value for key, value in spec.items() if key not in ("config", "kernelArguments")},
        **{key: value for key, value in ignition.items() if key not in ("ignition", "storage")},
        **{key: value for key, value in (storage if isinstance(storage, dict) else {}).items() if key != "files"},
    }
    return {key: value for key, value in parts.items() if not _is_empty(value) and value != "default"}


def in_merge_order(configs: Iterable[Object], version: tuple[int, ...]) -> list[Object]:
    """If two configs write one path, the later wins."""
    return sorted(configs, key=lambda c: (version >= WORKER_FIRST and labels_of(c).get(ROLE) != WORKER, name_of(c)))


def config_by_path(configs: Iterable[Object], version: tuple[int, ...]) -> dict[str, Object]:
    """For each path, the config whose file reaches the nodes."""
    return {path: config for config in in_merge_order(configs, version) for path in entries_of(config)}
