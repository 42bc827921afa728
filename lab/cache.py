"""Files that are slow to make and the same for every lab. Deleting the folder loses nothing."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

from lab import paths


def entry(*inputs: str) -> Path:
    """Where the file that is made from these inputs belongs, whether or not it exists."""
    return paths.CACHE / hashlib.sha256("\0".join(inputs).encode()).hexdigest()


def fill(file: Path, write: Callable[[Path], object]) -> None:
    """Other labs may read or fill the same entry meanwhile."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        write(draft := Path(folder) / "draft")
        draft.replace(file)
