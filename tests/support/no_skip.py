"""A pytest plugin: with STREAM_NB_NO_SKIP=1, whatever would be skipped fails instead."""

import os

import pytest


def _forbid_skip(report):
    if os.environ.get("STREAM_NB_NO_SKIP") == "1" and report.skipped:
        if hasattr(report, "wasxfail"):
            return report
        report.outcome = "failed"
        report.longrepr = f"STREAM_NB_NO_SKIP=1 allows no skip. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
