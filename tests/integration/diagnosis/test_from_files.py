"""diagnose.yml with no cluster, no kubeconfig and no inventory."""

from tests.support.diagnosis_cases import failing_driver
from tests.support.gathering import as_folder, must_gather
from tests.support.running import run_playbook
from tests.support.snapshots import case_of


def test_a_must_gather_is_diagnosed_into_the_table_and_the_report(tmp_path):
    folder = as_folder(tmp_path / "must gather", must_gather(case_of(*failing_driver("ERROR: Bad widget {{ 6 * 7 }}"))))
    run = run_playbook("gpufleet.openshift.diagnose", None, "-e", f"diagnosis_from=' {folder} '", report=True)
    assert run.returncode and run.results == {"gpu-0": "FAILED at operand-not-ready"}, run.output
    assert [finding["id"] for finding in run.report["findings"]] == ["operand-not-ready", "unknown"]
    assert "Bad widget {{ 6 * 7 }}" in run.report["findings"][0]["evidence"] and "FAILED: the diagnosis." in run.output
