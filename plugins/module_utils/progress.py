"""Lines for the user while a module waits. The action plugin `_module` shows them."""

from __future__ import annotations

import contextlib
import os

PROGRESS_FILE_VARIABLE = "GPUFLEET_PROGRESS_FILE"


def report(line: str) -> None:
    # The file is the controller's; a module that runs elsewhere finds none and waits in silence.
    with contextlib.suppress(KeyError, OSError):
        descriptor = os.open(os.environ[PROGRESS_FILE_VARIABLE], os.O_WRONLY | os.O_APPEND)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(" ".join(line.split()) + "\n")
