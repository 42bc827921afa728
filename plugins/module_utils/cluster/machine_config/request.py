"""What a caller asks of a rollout, checked."""

from __future__ import annotations

import copy
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...consent import CONSENT_OPTION, LEFT_OUT_OPTION, Consent
from ...errors import GpuFleetError
from .ignition import DEFAULT_MODE, File

ALLOWANCES = ["paused", "degraded", "stalled", "no_nodes", "unknown_drain"]
ROLLOUT_OPTIONS: dict[str, dict[str, Any]] = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "nodes": {"type": "list", "elements": "str", "default": []},
    "move_existing_nodes": CONSENT_OPTION,
    "consent_name": {"type": "str", "default": "move_existing_nodes"},
    "spare_other_nodes": {"type": "bool", "default": False},
    "left_out_nodes": LEFT_OUT_OPTION,
    "drain_check": {"type": "bool", "default": True},
    "allow": {"type": "list", "elements": "str", "choices": ALLOWANCES, "default": []},
    "wait_timeout": {"type": "int"},
}
_FILE_OPTIONS = {
    "path": {"type": "str", "required": True},
    "content": {"type": "str", "required": True, "no_log": True},
    "mode": {"type": "raw"},
}
CONFIG_OPTIONS = {
    "name": {"type": "str", "required": True},
    "pool": {"type": "str"},
    "files": {"type": "list", "elements": "dict", "default": [], "options": _FILE_OPTIONS},
    "kernel_arguments": {"type": "list", "elements": "str", "default": []},
    "state": {"type": "str", "choices": ["present", "absent"]},
}
# etcd stores 1.5 MiB at most, and a pool's rendered config holds all its files in base64.
MAX_BYTES = 700_000
# Octal modes typed without their leading 0, which make no sense as decimal numbers.
_FORGOTTEN_ZERO = {400, 440, 444, 500}


@dataclass(frozen=True)
class Config:
    name: str
    pool: str = ""  # empty: the GPU pool
    files: tuple[File, ...] = ()
    kernel_arguments: tuple[str, ...] = ()
    present: bool = True


@dataclass(frozen=True)
class Options:
    nodes: tuple[str, ...] = ()
    gpu_pool: str = ""
    consent: Consent = field(default_factory=Consent)  # to move and reboot existing nodes
    consent_name: str = "move_existing_nodes"
    spare_other_nodes: bool = False
    left_out_nodes: tuple[str, ...] = ()
    drain_check: bool = True
    allow: frozenset[str] = frozenset()
    wait_timeout: int | None = None


def object_name(text: str | None, what: str) -> str:
    name = (text or "").strip().lower()
    if name and not (len(name) <= 253 and re.fullmatch(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", name)):
        raise GpuFleetError(f"{text!r} cannot be the name of a {what}: use letters, digits, `-` and `.`.")
    return name


def read_options(params: Mapping[str, Any]) -> Options:
    if (params["wait_timeout"] or 0) < 0:
        raise GpuFleetError(f"wait_timeout is in seconds and cannot be {params['wait_timeout']}.")
    names = (object_name(name.strip().rstrip("."), "node") for name in params["nodes"] or ())
    return Options(
        nodes=tuple(dict.fromkeys(filter(None, names))),
        gpu_pool=object_name(params.get("gpu_pool"), "pool"),
        consent=Consent.parse(params["move_existing_nodes"], "move_existing_nodes"),
        consent_name=params["consent_name"],
        spare_other_nodes=bool(params["spare_other_nodes"]),
        left_out_nodes=tuple(params["left_out_nodes"] or ()),
        drain_check=params["drain_check"] is not False,
        allow=frozenset(params["allow"] or ()),
        wait_timeout=params["wait_timeout"],
    )


def take_contents(params: Mapping[str, Any], hidden: set[str]) -> list[Any]:
    """Returns the configs, and blanks their content in `params`, which Ansible shows at -vvv.

    No result holds content, so Ansible need not search results for it. A file that says `1` would garble node names.
    """
    configs = copy.deepcopy(params["configs"])
    for file in (file for config in params["configs"] for file in config["files"] or ()):
        if file["content"] not in (params.get("api_key"), params.get("password")):
            hidden.discard(file["content"])
        file["content"] = "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER"
    return list(configs)


def _mode(given: object, path: str) -> int:
    if given is None or given == "":
        return DEFAULT_MODE
    if isinstance(given, str) and (octal := re.fullmatch(r"(?:0o?)?([0-7]{3,4})", given.strip())):
        return int(octal[1], 8)
    if type(given) is int and 0 <= given <= 0o777 and given not in _FORGOTTEN_ZERO:
        return given
    raise GpuFleetError(f'The mode {given!r} of {path} is unclear. Write it in octal and in quotes, such as "0644".')


def _file(given: Mapping[str, Any]) -> File:
    path = given["path"].strip()
    if not path.startswith("/") or path.endswith("/") or ".." in path.split("/") or not path.isprintable():
        raise GpuFleetError(f"{given['path']!r} is not the absolute path of a file.")
    path = posixpath.normpath("/" + path.lstrip("/"))
    if path.startswith(("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/")) and not path.startswith("/usr/local/"):
        raise GpuFleetError(f"{path} is read-only on RHCOS, so writing it would degrade the node. Use /etc or /var.")
    return File(path, given["content"].encode("utf-8", "surrogateescape"), _mode(given["mode"], path))


def _refuse_duplicates(names: Iterable[str], what: str) -> None:
    if twins := [name for name, count in Counter(names).items() if count > 1]:
        raise GpuFleetError(f"{what} {twins[0]} is given twice.")


def read_configs(given: Sequence[Mapping[str, Any]], state: str) -> list[Config]:
    configs = [
        Config(
            name=object_name(config["name"], "MachineConfig"),
            pool=object_name(config["pool"], "pool"),
            files=tuple(map(_file, config["files"] or ())),
            kernel_arguments=tuple(filter(None, map(str.strip, config["kernel_arguments"] or ()))),
            present=(config["state"] or state) == "present",
        )
        for config in given
    ]
    _refuse_duplicates((config.name for config in configs), "The MachineConfig")
    for config in configs:
        if not config.name or config.name.startswith("rendered-"):
            raise GpuFleetError(f"A MachineConfig needs a name of its own, not {config.name!r}.")
        _refuse_duplicates((file.path for file in config.files), f"In {config.name}, the file")
    return configs


def refuse_oversize(configs: Iterable[Config]) -> None:
    size = sum(len(file.content) for config in configs if config.present for file in config.files)
    if size > MAX_BYTES:
        raise GpuFleetError(f"The files have {size} bytes; a pool's rendered config has room for about {MAX_BYTES}.")
