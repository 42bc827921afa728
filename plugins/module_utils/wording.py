"""Pieces of messages."""

from __future__ import annotations

from collections.abc import Sequence

NAMES_SHOWN = 3


def listing(names: Sequence[str], shown: int = NAMES_SHOWN) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")
