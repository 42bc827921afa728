import pytest

from benchmarks.drains.cases import ROTATION
from benchmarks.drains.differential import missed_targets, report, run_batch


@pytest.mark.deep
def test_the_forecast_agrees_with_real_drains():
    results = run_batch(range(2 * len(ROTATION)))
    assert not missed_targets(results), report(results)
    assert sum(result.hung and result.dry_run_passed for result in results) >= 15
    assert sum(not result.hung for result in results) >= 10
