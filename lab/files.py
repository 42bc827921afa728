"""Files that one process writes while another reads them."""

from __future__ import annotations

from pathlib import Path


def write_whole(file: Path, text: str) -> None:
    """A reader finds the old text or the new, never a part."""
    file.parent.mkdir(exist_ok=True)
    draft = file.with_suffix(".new")
    draft.write_text(text)
    draft.replace(file)
