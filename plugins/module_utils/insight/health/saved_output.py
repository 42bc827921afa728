"""The verdicts for output that someone saved: of one machine, from one or several commands."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import GpuFleetError
from ...gpu.vendor_tools import MAX_OUTPUT_BYTES
from . import amd_smi, nvidia_smi, nvlink, xid
from .card import Card, unreadable

REMEDY = "Give the output of `nvidia-smi -q -x` or of `amd-smi metric --json`."


def _as_text(output: Any) -> str:
    """Ansible turns text that looks like JSON into data, and a list may hold outputs or lines."""
    if output is None or isinstance(output, str):
        return output or ""
    if isinstance(output, bytes):
        return output.decode(errors="replace")
    if isinstance(output, Mapping):
        return _as_text(output["stdout"]) if "stdout" in output else json.dumps(dict(output), default=str)
    if isinstance(output, Sequence):
        return "\n".join(map(_as_text, output))
    raise GpuFleetError(f"gpu_health takes text or a list of texts, not {type(output).__name__}. {REMEDY}")


def _cards_in(text: str) -> list[Card]:
    if len(text) > MAX_OUTPUT_BYTES:
        return [Card(findings=[unreadable(f"the output is larger than {MAX_OUTPUT_BYTES >> 20} MiB", REMEDY)])]
    text = nvidia_smi.without_processes(text.replace("\ufeff", ""))
    nvidia = nvidia_smi.read_cards(text)
    nvlink.check_links(nvidia, nvlink.read_links(text))
    if "NVRM: " in text:
        xid.check_log(nvidia, xid.read_log(text))
    entries, problem = amd_smi.read_entries(text)
    cards = [*nvidia, *amd_smi.judge_cards(entries)]
    if problem and not nvidia:
        for card in cards:
            card.add(unreadable(problem, REMEDY))
    said = f"the output shows no card: {text}" if text.strip() else "the output is empty"
    return cards or [Card(findings=[unreadable(problem or said, REMEDY)])]


def cards_of(output: Any) -> list[dict[str, Any]]:
    """Never empty, so that a test for `healthy` cannot pass on output that shows no card."""
    return [card.as_data() for card in _cards_in(_as_text(output))]
