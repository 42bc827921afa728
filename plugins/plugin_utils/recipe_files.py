"""Reads recipe files as their authors typed them: YAML's guesses at numbers would turn 4.20 into 4.2."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from ..module_utils.errors import GpuFleetError
from ..module_utils.stack.recipes.recipe import SETTINGS

SHIPPED = Path(__file__).parent.parent.parent / "recipes"
MOST_FILES, MOST_BYTES, MOST_VALUES, DEEPEST = 1000, 1 << 18, 20_000, 30
# Under these the operators' schemas decide the types. Everywhere else a value is text.
TYPED_SECTIONS = ("cluster_policy", "device_config")
_ALWAYS_TEXT, _SWITCHES = ("value", "version"), ("enabled", "enable")
_SECTIONS = [*((name,) for name in SETTINGS), ("tuning", "sysctls"), ("tuning", "kernel_arguments")]
_TAG = "tag:yaml.org,2002:"


class _Reader:
    def __init__(self) -> None:
        self._values = 0

    def read(self, node: yaml.Node, path: tuple[str, ...] = ()) -> Any:
        self._values += 1
        line = node.start_mark.line + 1
        if self._values > MOST_VALUES or len(path) > DEEPEST:
            raise GpuFleetError(f"it has more than {MOST_VALUES} values, or nests deeper than {DEEPEST}")
        if not node.tag.startswith(_TAG):
            raise GpuFleetError(f"line {line}: YAML reads {node.tag} as a tag. Put the value in quotes")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(entry, (*path, "")) for entry in node.value]
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node, path)
        mapping: dict[str, Any] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, yaml.ScalarNode) or key_node.tag == f"{_TAG}merge":
                raise GpuFleetError(f"line {key_node.start_mark.line + 1}: a key must be a plain name")
            key = key_node.value.strip()
            if not path or (path[0] not in TYPED_SECTIONS and path[-1] != "sysctls"):
                key = key.lower().replace("-", "_").replace(" ", "_")
            if key in mapping:
                raise GpuFleetError(f"line {key_node.start_mark.line + 1}: {key} is given twice")
            mapping[key] = self.read(value, (*path, key))
        return mapping


def _scalar(node: yaml.ScalarNode, path: tuple[str, ...]) -> Any:
    kind, text = node.tag.removeprefix(_TAG), str(node.value)
    if kind == "null":
        # A section that is merely left blank takes nothing out.
        return {} if not text and path in _SECTIONS else None
    if not path or path[0] not in TYPED_SECTIONS:
        return text.strip()
    if path[-1] in _ALWAYS_TEXT:
        return text
    if kind == "bool" or (path[-1] in _SWITCHES and text.strip().lower() in ("true", "false")):
        return text.strip().lower() in ("true", "yes", "on")
    return int(text) if kind == "int" and text.removeprefix("-").isdecimal() else text


def _document(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MOST_BYTES:
            raise GpuFleetError(f"it is larger than {MOST_BYTES} bytes")
        # The pure-Python loader: libyaml's recursion has no limit but the stack.
        nodes = [node for node in yaml.compose_all(file.read_bytes(), yaml.SafeLoader) if node.value != ""]
        content = _Reader().read(nodes[0]) if len(nodes) == 1 else None
        if not isinstance(content, dict):
            raise GpuFleetError("it must hold one recipe: a map with a name and criteria")
    except yaml.YAMLError as error:
        hint = " A range that begins with > needs quotes." if "block scalar" in str(error) else ""
        hint = " Save it as UTF-8." if isinstance(error, yaml.reader.ReaderError) else hint
        raise GpuFleetError(f"Recipe {file} is not valid YAML: {' '.join(str(error).split())[:400]}.{hint}") from None
    except RecursionError:
        raise GpuFleetError(f"Recipe {file}: it nests deeper than {DEEPEST}.") from None
    except (OSError, GpuFleetError) as error:
        raise GpuFleetError(f"Recipe {file}: {error}.") from None
    return content


def _files_in(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif not path.is_dir():
        raise GpuFleetError(f"There is no folder of recipes at {path}.")
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        wanted = (name for name in sorted(names) if name.lower().endswith((".yml", ".yaml")))
        yield from (Path(folder, name) for name in wanted if not name.startswith("."))


def read_documents(paths: Iterable[str] | str | None) -> list[dict[str, Any]]:
    """The shipped recipes, then the user's. Each has its `file`, its `content` and its folder's `rank`."""
    typed = [paths] if isinstance(paths, str) else paths or ()
    if not isinstance(typed, (list, tuple)):
        raise GpuFleetError(f"paths is a list of folders, not {str(paths)[:100]}.")
    folders = [SHIPPED, *(Path(str(path).strip()).expanduser().absolute() for path in typed if str(path or "").strip())]
    documents: dict[Path, dict[str, Any]] = {}
    for rank, folder in enumerate(folders):
        files = list(itertools.islice(_files_in(folder), MOST_FILES + 1))
        if len(files) > MOST_FILES:
            raise GpuFleetError(f"{folder} holds more than {MOST_FILES} recipes.")
        for file in files:
            if file.resolve() not in documents:
                shown = str(file) if rank else f"recipes/{file.name}"
                documents[file.resolve()] = {"file": shown, "rank": rank, "content": _document(file)}
    return list(documents.values())
