"""What the report of `render` adds: the tree, and what is not in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

KIND = "render"


def tree_sections(report: Mapping[str, Any]) -> dict[str, list[str]]:
    tree = report["tree"] or dict.fromkeys(("written", "removed", "secrets", "left"), ())
    return {
        "Files that change": [*tree["written"], *(f"{name} (removed)" for name in tree["removed"])],
        "To supply": tree["secrets"],
        "Left to site.yml or stack": tree["left"],
    }


def tree_summary(report: Mapping[str, Any]) -> str:
    tree = report["tree"]
    return f"The tree in {tree['path']} has {len(tree['files'])} files" if tree else "No file was written"
