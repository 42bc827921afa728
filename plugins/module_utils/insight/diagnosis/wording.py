"""A finding as a sentence."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def in_words(finding: Mapping[str, Any]) -> str:
    return f"{finding['object']}: {finding['evidence'].rstrip('.')}. {finding['remedy']}"
