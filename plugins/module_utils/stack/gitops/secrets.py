"""Secrets that a manifest would hold, and those that it only names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ...cluster.machine_config.ignition import files_of
from ...kube.kinds import MACHINE_CONFIG, MACHINE_SET, Kind, Object
from ...kube.redaction import Redactor, is_secret_name

_HOLDING_KEY = re.compile(
    r"(password|passwd|passphrase|token|(api|access|secret|private|activation|license)[_-]?key)$", re.IGNORECASE
)
_NAMING_KEY = re.compile(r"(secrets?|secretName|secretEnv|secret(Key)?Ref)$", re.IGNORECASE)
_LICENCE_MAP = "licensingConfig.configMapName"
# A variable with such a name says where a secret is.
_PLACE = re.compile(r"_(FILE|PATH|DIR|NAME)$", re.IGNORECASE)
# A password may have a slash. A port or an image's digest is no password.
_LOGIN = re.compile(r"://[^\s:/@]+:(?!//|\d+/)\S+@(?!sha256:)[\w\[]")


def _texts(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each text with its path. A variable's value has the variable's name for its last key."""
    if isinstance(value, dict) and value.keys() >= {"name", "value"}:
        yield from _texts(value["value"], f"{path}[{value['name']}]")
        yield from _texts({key: entry for key, entry in value.items() if key not in ("name", "value")}, path)
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from _texts(entry, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for flag, entry in zip(["", *value], value):
            is_option = isinstance(flag, str) and re.fullmatch(r"-[\w-]+", flag) and not str(entry).startswith("-")
            yield from _texts(entry, f"{path}[{flag}]" if is_option else path)
    elif isinstance(value, str) and value:
        yield path, value


def _is_secret(path: str, text: str) -> bool:
    variable = path.rpartition("[")[2][:-1] if path.endswith("]") else ""
    # A name with a slash is a cloud's tag, which has the cluster's name in it.
    is_secret_variable = is_secret_name(variable) and not _PLACE.search(variable) and "/" not in variable
    has_its_name = (_HOLDING_KEY.search(path) or is_secret_variable) and text.lower() not in ("true", "false")
    # A proxy may be given without its scheme.
    has_login = _LOGIN.search(f"://{text}" if "proxy" in path.lower() else text)
    return bool(has_its_name or has_login) or Redactor().text(text) != text


def held_secrets(kind: Kind, manifest: Object) -> list[str]:
    """The paths of the values that look like a secret."""
    texts = list(_texts(manifest))
    if kind == MACHINE_CONFIG:
        texts += [
            (f"the file {path}", own.content.decode(errors="replace")) for path, own in files_of(manifest).items()
        ]
    return list(dict.fromkeys(path for path, text in texts if _is_secret(path, text)))


def named_secrets(kind: Kind, manifest: Object) -> Iterator[tuple[str, str]]:
    """Each object that must be supplied, and the path that names it. A MachineSet's are the installer's."""
    for path, text in _texts(manifest.get("spec") if kind != MACHINE_SET else None, "spec"):
        if path.endswith(_LICENCE_MAP):
            yield f"ConfigMap {text}", path
        elif _NAMING_KEY.search(path.removesuffix(".name")):
            yield f"Secret {text}", path
