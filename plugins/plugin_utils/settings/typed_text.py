"""A survey and `-e name=value` give every value as text."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import yaml

_NUMBERS_AND_SWITCHES = ("timeout", "validate_certs", "verify_ssl", "persist_config")


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("With aliases, a short text can stand for a value without end.")
        return super().compose_node(parent, index)


def _parsed(text: str) -> Any:
    """None if it cannot be read. The parser's message would quote the text, which may hold a password."""
    # JSON first, since YAML refuses the tabs that may indent it.
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    with contextlib.suppress(yaml.YAMLError, ValueError, RecursionError):
        return yaml.load(text, _Loader)
    return None


def from_text(typed: Any) -> Any:
    """A list or a mapping that was typed as YAML or JSON. Other text is only trimmed, so a blank one is false."""
    # On ansible-core 2.16, text from `ansible-vault encrypt_string` is no str.
    if not (isinstance(typed, str) or hasattr(typed, "__ENCRYPTED__")):
        return typed
    parsed = _parsed(str(typed))
    return parsed if isinstance(parsed, (list, dict)) else typed.strip()


def without_blanks(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A module's arguments, less the timeouts and the connection's switches that are empty, which it would refuse."""
    return {
        name: value
        for name, value in arguments.items()
        if not name.endswith(_NUMBERS_AND_SWITCHES) or (value is not None and str(value).strip())
    }
