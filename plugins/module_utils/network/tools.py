"""Runs the servers' own tools."""

from __future__ import annotations

from collections.abc import Sequence

from ..programs import find_program, output_of
from .workspace import without_secrets

TIMEOUT = 120


def run_tool(command: Sequence[str], folder: str | None = None) -> str:
    """Its output. A checker quotes the line that it rejects, so errors are cleared of secrets."""
    if len(command) == 1 and not find_program(command[0]):
        command = command[0].split() or command  # typed as one string, as in a survey
    return output_of(command, TIMEOUT, folder, without_secrets)
