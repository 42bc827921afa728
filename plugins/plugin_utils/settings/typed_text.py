"""A survey and `-e name=value` give every value as text."""

from __future__ import annotations

from typing import Any

import yaml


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
