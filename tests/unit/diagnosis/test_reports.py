"""Public reports, rebuilt in the form of benchmarks/diagnosis/cases.py. Each file names its source."""

import json
from pathlib import Path

import pytest

from benchmarks.diagnosis.cases import findings_of, is_hit
from plugins.module_utils.insight.diagnosis.times import seconds_of

FOLDER = Path(__file__).with_name("reports")
REPORTS = sorted(FOLDER.glob("*/*.json"))
# The objects and logs that several reports have, each of which names them with `$ref`.
SHARED = json.loads((FOLDER / "shared.json").read_text())
# Here the node's GPUs work.
HARMLESS = ("amd-product-name-is-no-label",)
# The times in the files are from the hours before this.
SEEN = seconds_of("2026-12-30T11:30:00Z")


@pytest.mark.parametrize("file", REPORTS, ids=lambda file: file.stem)
def test_the_first_finding_shows_the_cause(file):
    case = json.loads(file.read_text(), object_hook=lambda own: SHARED.get(own.get("$ref"), own))
    findings = findings_of(case, SEEN)
    assert is_hit(case, findings), findings
    assert findings[0]["severity"] == ("warning" if file.stem in HARMLESS else "error")
