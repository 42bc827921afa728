"""Runs `dcgmi diag` on the cards that a pod was given, and reads its JSON, of DCGM 3.3 and 4."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..card import DEGRADED, FAILED, NO_ACTION, REPLACE, RESET, Card, Finding, address_in
from ..probe import Output
from .record import LEVELS, QUICK, Reading

IMAGE = "nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubi10"
LIST, FINDING_PREFIX = "list", "dcgm-"
# The numbers are those of dcgm_errors.h.
GPU_GROUP = 1
ISOLATE, CONFIG, NEEDS_RESET = 2, 5, 6
CATEGORIES_OF_THE_CARD = {1, 2, 5, *range(9, 16)}
XID = 101
BAD_MEMORY = {7, 8, 52, 58, 79, 80, 111, 118}
# Persistence mode, a power limit, and tests that do not apply.
HARMLESS = {29, 48, 55, 60, 68, 72, 78, 117}
# The check without load judges these as they are now: pending repairs, and the link's width, for which DCGM wants x16
# even where a cloud wires x8.
JUDGED_WITHOUT_LOAD = {6, 46, 83, 85}
FIGURES = {
    "GFLOPS": r"approximately ([0-9]+\.[0-9]+) gigaflops",
    "host to GPU GB/s": r"Host to GPU bandwidth:\s*([0-9]+\.[0-9]+) GB/s",
    "GPU to host GB/s": r"GPU to Host bandwidth:\s*([0-9]+\.[0-9]+) GB/s",
}
REMEDY = "Check the server's cooling, power and slot. If it recurs, open a case with the vendor."

# With no host engine to connect to, dcgmi starts its own, which sees only this container's cards.
_SCRIPT = """cards=$(nvidia-smi --query-gpu=index,pci.bus_id --format=csv,noheader) && echo "$cards"; finish list
diagnose() {
  ids=$(echo "$cards" | grep -iE "$2" | cut -d, -f1 | paste -sd, -)
  [ -z "$ids" ] || { dcgmi diag -r "$1" -i "$ids" -j; finish "diag $ids"; }
}
"""


@dataclass(frozen=True)
class _Problem:
    test: str
    gpu: str | None
    text: str
    code: int | None
    category: int | None
    severity: int | None

    @property
    def is_ignored(self) -> bool:
        return self.code in HARMLESS or self.code in JUDGED_WITHOUT_LOAD

    @property
    def finding(self) -> Finding | None:
        """None if it is the set-up's and not the card's."""
        if self.category not in CATEGORIES_OF_THE_CARD or self.severity == CONFIG:
            return None
        name, evidence = f"{FINDING_PREFIX}{self.code}", f"{self.test}: {self.text}"
        if self.code in BAD_MEMORY:
            return Finding(name, FAILED, REPLACE, evidence)
        if self.severity in (ISOLATE, NEEDS_RESET) or self.code == XID:
            return Finding(name, FAILED, RESET, evidence)
        return Finding(name, DEGRADED, NO_ACTION, evidence, REMEDY)


def script(level: str, cards: Sequence[Card]) -> str:
    """DCGM takes only cards of one model in a run."""
    by_model = defaultdict(list)
    for card in cards:
        by_model[card.model].append(str(card.address))
    calls = (f"diagnose {LEVELS.index(level) + 1} '{'|'.join(addresses)}'\n" for addresses in by_model.values())
    return _SCRIPT + "".join(calls)


def _gpu_of(result: Mapping[str, Any]) -> str | None:
    """None for what concerns all cards. DCGM 3 has -1 there, signed or not."""
    if "entity_id" in result:
        return str(result["entity_id"]) if result.get("entity_group_id") == GPU_GROUP else "a CPU"
    return gpu if re.fullmatch(r"[0-9]{1,2}", gpu := str(result.get("gpu_id"))) else None


def _problems_in(test: str, result: Mapping[str, Any]) -> Iterator[_Problem]:
    warnings = result.get("warnings") or ()
    for warning in filter(None, [{"warning": warnings}] if isinstance(warnings, str) else warnings):
        text = str(warning.get("warning") or warning.get("warnings"))
        # DCGM 3 gives all problems of a deployment check the id of the last one's GPU.
        named = re.search(r"\bGPU ([0-9]+)\b", text) if isinstance(result.get("gpu_id"), int) else None
        numbers: list[Any] = [warning.get(f"error_{key}") for key in ("id", "category", "severity")]
        yield _Problem(test, named[1] if named else _gpu_of(result), text, *numbers)


def _problems_of(test: Mapping[str, Any]) -> list[_Problem]:
    """DCGM 4's summary repeats the cards' problems, and alone has those of no card."""
    own = [problem for result in test.get("results") or () for problem in _problems_in(test["name"], result)]
    summary = _problems_in(test["name"], test.get("test_summary") or {})
    return own + [problem for problem in summary if problem.text not in {other.text for other in own}]


def _reading(report: Mapping[str, Any], gpu: str, is_alone: bool, level: str) -> Reading:
    reading, obstacles, statuses = Reading(), [], set()
    for category in report["test_categories"]:
        counts = level == QUICK or category["category"] != "Deployment"
        for test in filter(None, category.get("tests") or ()):
            problems = _problems_of(test)
            own = [problem for problem in problems if problem.gpu in (gpu, None)]
            for problem in (problem for problem in own if not problem.is_ignored):
                if problem.finding and (problem.gpu or is_alone):
                    reading.findings.append(problem.finding)
                else:
                    obstacles.append(f"{problem.test}: {problem.text}")
            for result in (r for r in test.get("results") or () if r and _gpu_of(r) in (gpu, None)):
                statuses |= {result["status"]} if counts else set()
                # A shared result fails for another card's problem too.
                if result["status"] == "Fail" and not (own if _gpu_of(result) else problems):
                    obstacles.append(f"{test['name']} failed and gave no reason")
                info = result.get("info") or ""
                for figure, pattern in FIGURES.items():
                    if found := re.search(pattern, info if isinstance(info, str) else " ".join(info)):
                        reading.figures[figure] = float(found[1])
    reading.obstacle = next(iter(obstacles), "" if statuses else "DCGM ran no test on it")
    reading.is_unsupported = statuses == {"Skip"}
    return reading


def _read_run(output: Output, gpus: Sequence[str], level: str) -> dict[str, Reading]:
    """The exit status is 0 or not for reasons of both kinds, so only the JSON is judged."""
    said = f"dcgmi ended with status {output.status}: {output.text.strip() or 'no output'}"
    try:
        document = json.JSONDecoder().raw_decode(output.text, output.text.index("{"))[0]
        report = document.get("DCGM Diagnostic") or document["DCGM GPU Diagnostic"]
        said = report.get("runtime_error") or said
        return {gpu: _reading(report, gpu, len(gpus) == 1, level) for gpu in gpus}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {gpu: Reading(obstacle=said) for gpu in gpus}


def read(outputs: Mapping[str, Output], level: str, _cards: Sequence[Card]) -> dict[str | None, Reading | None]:
    """By address, the cards that the pod had. None for one that got no result."""
    readings: dict[str, Reading] = {}
    for name, output in outputs.items():
        if name.startswith("diag "):
            readings |= _read_run(output, name.split()[1].split(","), level)
    listed = re.findall(r"^([0-9]+), (\S+)$", outputs.get(LIST, Output()).text, re.MULTILINE)
    return {address_in(address): readings.get(gpu) for gpu, address in listed}
