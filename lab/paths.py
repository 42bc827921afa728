"""Where the lab keeps things: everything is under one ignored folder."""

from __future__ import annotations

import os
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
STATE = CHECKOUT / ".lab"
RUNS = STATE / "run"
CACHE = STATE / "cache"
COLLECTIONS = STATE / "collections"
UNPACKED = STATE / "tools" / "debian"


def kubernetes_bin(minor: str) -> Path:
    return STATE / "tools" / f"kubernetes-{minor}" / "bin"


def search_path() -> str:
    """A PATH that finds the unpacked servers, the virtual environment and the system's sbin."""
    folders = [UNPACKED / "usr/sbin", UNPACKED / "usr/bin", Path(sys.executable).parent]
    return os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin", "/sbin"])


def upstream() -> Path | None:
    """The folder of upstream CRDs and samples to use in place of the lab's own, if one is named."""
    folder = os.environ.get("LAB_UPSTREAM")
    return (CHECKOUT / folder).resolve() if folder else None
