"""Public reports, rebuilt in the form of benchmarks/diagnosis/cases.py. Each file names its source."""

import json
from pathlib import Path

import pytest

from benchmarks.diagnosis.cases import findings_of, is_hit
from plugins.module_utils.insight.diagnosis.times import seconds_of

REPORTS = sorted(Path(__file__).with_name("reports").glob("*/*.json"))
# The times in the files are from the hours before this.
SEEN = seconds_of("2026-12-30T11:30:00Z")


@pytest.mark.parametrize("file", REPORTS, ids=lambda file: file.stem)
def test_the_first_finding_is_an_error_that_shows_the_cause(file):
    case = json.loads(file.read_text())
    findings = findings_of(case, SEEN)
    assert is_hit(case, findings) and findings[0]["severity"] == "error", findings
