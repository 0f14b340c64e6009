import pytest

from tests.chaos.run import run


@pytest.mark.timeout(600)
def test_a_short_chaos_run_loses_and_repeats_nothing(tmp_path):
    report = run(tmp_path, seed=1, fault_count=6, records=100_000)
    assert report.faults.total() >= 6
    assert report.figures["bad records"] > 0
    assert report.passed, report
