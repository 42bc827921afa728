"""A survey and `-e name=value` give every value as text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import yaml

_NUMBERS_AND_SWITCHES = ("timeout", "validate_certs", "verify_ssl", "persist_config")


def from_text(typed: Any) -> Any:
    """A list or a mapping that was typed as YAML or JSON. Other text is only trimmed, so a blank one is false."""
    if not isinstance(typed, str):
        return typed
    try:
        parsed = yaml.safe_load(str(typed))
    except yaml.YAMLError:
        # The parser's message would quote the text, which may hold a password.
        parsed = None
    return parsed if isinstance(parsed, (list, dict)) else typed.strip()


def without_blanks(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A module's arguments, less the timeouts and the connection's switches that are empty, which it would refuse."""
    return {
        name: value
        for name, value in arguments.items()
        if not name.endswith(_NUMBERS_AND_SWITCHES) or (value is not None and str(value).strip())
    }
