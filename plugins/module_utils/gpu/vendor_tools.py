"""Details from nvidia-smi and amd-smi. If a tool fails or hangs, only its own details are missing."""

from __future__ import annotations

import contextlib
import csv
import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable
from typing import Any

from ..errors import GpuFleetError
from ..programs import find_program
from .gpu_request import pci_address

UNKNOWN_DETAILS = dict.fromkeys(("uuid", "memory_mib", "driver_version", "mig_mode"))
NVIDIA_QUERY = [
    "--query-gpu=pci.bus_id,uuid,memory.total,driver_version,mig.mode.current",
    "--format=csv,noheader,nounits",
]
MAX_OUTPUT_BYTES = 16 * 2**20
_PLACEHOLDER = re.compile(r"|\[.*\]|n/a|not supported|insufficient permissions|unknown error", re.IGNORECASE)
# PCI address: details
Details = dict[str, dict[str, Any]]


def _known(value: Any) -> str | None:
    text = "" if value is None else str(value).strip()
    return None if _PLACEHOLDER.fullmatch(text) else text


def _mib(value: Any) -> int | None:
    if isinstance(value, dict):
        value = f"{value.get('value')} {value.get('unit', '')}"
    # amd-smi writes MB and means MiB.
    match = re.fullmatch(r"([0-9]+)\s*(?:([MG])i?B)?", _known(value) or "")
    return (int(match[1]) * (1024 if match[2] == "G" else 1) or None) if match else None


def _parse_nvidia(output: str) -> tuple[Details, list[str]]:
    """The details, and the lines that are not data: nvidia-smi prints a failed card's error among the rows."""
    details: Details = {}
    complaints = []
    for line in filter(None, map(str.strip, output.replace("\0", "").splitlines())):
        try:
            bus_id, uuid, memory, driver, mig = next(csv.reader([line], skipinitialspace=True))
            details[pci_address(bus_id)] = {
                "uuid": _known(uuid),
                "memory_mib": _mib(memory),
                "driver_version": _known(driver),
                "mig_mode": (_known(mig) or "").lower() or None,
            }
        except (ValueError, csv.Error, GpuFleetError):
            if not line.startswith("pci.bus_id"):
                complaints.append(line)
    return details, complaints


def _amd_entries(output: str) -> list[dict[str, Any]]:
    # Warnings about group membership may come before the JSON. From ROCm 7, `static` wraps its list.
    start = re.search(r"^\s*(?=\[\s*[{\]]|\{)", output, re.MULTILINE)
    document = json.JSONDecoder().raw_decode(output, start.end() if start else 0)[0]
    entries = document.get("gpu_data") if isinstance(document, dict) else document
    if not isinstance(entries, list):
        raise ValueError("no list of GPUs")
    return [entry for entry in entries if isinstance(entry, dict)]


def _parse_amd(listing: list[dict[str, Any]], static: list[dict[str, Any]]) -> Details:
    def field(entry: dict[str, Any], section: str, name: str) -> Any:
        part = entry.get(section)
        return part.get(name, part.get(f"{section}_{name}")) if isinstance(part, dict) else None

    uuids = {str(entry.get("bdf")): entry.get("uuid") for entry in listing}
    details: Details = {}
    for entry in static:
        with contextlib.suppress(GpuFleetError):
            details.setdefault(
                pci_address(field(entry, "bus", "bdf")),
                {
                    "uuid": _known(uuids.get(field(entry, "bus", "bdf"))),
                    "memory_mib": _mib(field(entry, "vram", "size") or field(entry, "vram", "size_mb")),
                    "driver_version": _known(field(entry, "driver", "version")),
                },
            )
    return details


def _run_abandonable(command: list[str], timeout: float) -> tuple[str, str | None]:
    """What it printed and, if it failed, how.

    A process stuck in a GPU driver survives even SIGKILL, and programs.execute would wait for it without end.
    Hence files in place of pipes, and no wait after the kill.
    """
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            tool = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True
            )
            status = tool.wait(timeout)
        except OSError as error:
            return "", f"could not be started: {error.strerror}"
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                os.killpg(tool.pid, signal.SIGKILL)
            return "", f"timed out after {timeout:g} s and was stopped"
        output.seek(0)
        errors.seek(0)
        printed, said = (file.read(MAX_OUTPUT_BYTES).decode(errors="replace") for file in (output, errors))
    return printed, f"ended with status {status}: {' '.join((said or printed).split())[:300]}" if status else None


def _ask_nvidia(program: str, timeout: float) -> tuple[Details, str | None]:
    output, failure = _run_abandonable([program, *NVIDIA_QUERY], timeout)
    details, complaints = _parse_nvidia(output)
    if complaints:
        return details, f"said: {' '.join(complaints)[:300]}"
    return details, failure or (None if details else "listed no GPU")


def _ask_amd(program: str, timeout: float) -> tuple[Details, str | None]:
    answers = []
    for command in ("list", "static"):
        output, failure = _run_abandonable([program, command, "--json"], timeout)
        if failure:
            return {}, failure
        try:
            answers.append(_amd_entries(output))
        except ValueError:
            return {}, f"did not answer with a list of GPUs in JSON: {' '.join(output.split())[:200]}"
    details = _parse_amd(*answers)
    return details, None if details else "listed no GPU"


def ask_vendor_tools(vendors: Iterable[str], timeout: float) -> tuple[Details, list[str]]:
    """The details from each installed tool of these vendors, and warnings."""
    tools = {"nvidia": ("nvidia-smi", _ask_nvidia), "amd": ("amd-smi", _ask_amd)}
    details: Details = {}
    warnings = []
    for name, ask in (tools[vendor] for vendor in sorted(tools.keys() & set(vendors))):
        if program := find_program(name) or find_program(f"/opt/rocm/bin/{name}"):
            found, failure = ask(program, timeout)
            details.update(found)
            if failure:
                warnings.append(f"{name} {failure}. What it would add (UUID, memory, driver version) may be unknown.")
    return details, warnings
