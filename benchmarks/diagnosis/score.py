"""Scores the diagnosis on a folder of cases: `python -m benchmarks.diagnosis.score FOLDER`.

It prints each first finding beside the case's cause, since only a reader can tell whether it names a wrong one.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from benchmarks.diagnosis.cases import findings_of, is_hit
from plugins.module_utils.insight.diagnosis.times import seconds_of


def score(file: Path, now: float | None) -> bool:
    try:
        case = json.loads(file.read_text())
        findings = findings_of(case, now)
        hit = is_hit(case, findings)
    except Exception as error:
        print(f"MISS {file.name}\n  cannot be run: {error!r}")
        return False
    print(f"{'HIT ' if hit else 'MISS'} {file.name}\n  cause: {case.get('cause')}\n  words: {case['words']}")
    for first in findings[:1]:
        print(f"  first: {first['id']} ({first['severity']}, {first['certainty']}) {first['object']}")
        print(f"  evidence: {first['evidence']}\n  remedy: {first['remedy']}")
    print(f"  others: {[finding['id'] for finding in findings[1:]]}")
    return hit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pattern", default="*.json")
    parser.add_argument("--at", type=seconds_of, help="when the cases were seen, as 2026-12-30T11:30:00Z; else now")
    arguments = parser.parse_args()
    if not (files := sorted(arguments.folder.glob(arguments.pattern))):
        parser.error(f"{arguments.folder} has no file {arguments.pattern}")
    hits = sum(score(file, arguments.at) for file in files)
    print(f"{hits} of {len(files)} show the cause in the first finding's evidence.")


if __name__ == "__main__":
    main()
