"""A container of DCGM or of AMD's test runner: its command in a real shell, with the cards that it was given."""

from __future__ import annotations

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lab import amd_smi, load_tools
from lab.nvidia_smi import Card

REAL_PROGRAMS = ("sh", "cat", "cut", "grep", "gzip", "mkdir", "paste", "tail")


def tool_in(image: str) -> str | None:
    name = image.rpartition("/")[2].partition(":")[0].partition("@")[0]
    return {"dcgm": "dcgmi", "test-runner": "amd-test-runner"}.get(name)


def _programs(tool: str, cards: Sequence[Card], state: Path) -> dict[str, str]:
    own = {tool: f'exec {shlex.join([sys.executable, "-IS", load_tools.__file__, tool, str(state)])} "$@"'}
    if tool != "dcgmi":
        return {**own, "amd-smi": f"printf %s {shlex.quote(amd_smi.output('list', cards)[0])}"}
    lines = "\n".join(f"{index}, 0000{card.address.upper()}" for index, card in enumerate(cards))
    # The container toolkit brings nvidia-smi with the first card.
    return {**own, "nvidia-smi": f"echo '{lines}'"} if cards else own


def run(image: str, command: Sequence[str], cards: Sequence[Card]) -> tuple[int, str]:
    """The exit code and the log."""
    with tempfile.TemporaryDirectory() as folder:
        programs, state = Path(folder, "bin"), Path(folder, "state.json")
        described = [
            {"name": card.name, "serial": card.serial, "kfd_id": amd_smi.kfd_id(card), "conditions": card.conditions}
            for card in cards
        ]
        state.write_text(json.dumps([described, image]))
        programs.mkdir()
        for name in REAL_PROGRAMS:
            (programs / name).symlink_to(shutil.which(name) or name)
        for name, text in _programs(tool_in(image) or "", cards, state).items():
            (programs / name).write_text(f"#!/bin/sh\n{text}\n")
            (programs / name).chmod(0o755)
        # The kubelet reduces each `$$` to `$`.
        expanded = [word.replace("$$", "$") for word in command]
        env = {"PATH": str(programs), "KUBERNETES_SERVICE_HOST": "172.30.0.1"}
        ran = subprocess.run(expanded, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return ran.returncode, ran.stdout
