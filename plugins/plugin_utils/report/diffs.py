"""A module's `diff` as unified diffs."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import yaml


def _lines(side: Any) -> list[str]:
    # Through JSON, since Ansible's own types for text and lists are not plain YAML.
    return (
        side if isinstance(side, str) else yaml.safe_dump(json.loads(json.dumps(side))) if side else ""
    ).splitlines()


def diff_texts(diff: Any) -> Iterator[str]:
    for own in [diff] if isinstance(diff, Mapping) else diff or ():
        sides = (_lines(own.get("before")), _lines(own.get("after")))
        headers = (own.get("before_header", "before"), own.get("after_header", "after"))
        text = own.get("prepared") or "\n".join(difflib.unified_diff(*sides, *headers, lineterm=""))
        # Anything else only repeats the list of changes.
        yield from [text] if text.startswith("--- ") else ()
