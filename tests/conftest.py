import os

import pytest
from hypothesis import HealthCheck, settings

from tensorplan.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _unless_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _unless_skipped((yield))


def _unless_skipped(report):
    """Where everything is said to be installed, as in CI, a test that skips fails."""
    if report.skipped and os.environ.get("TENSORPLAN_REQUIRE_ALL"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture
def command(capsys):
    """Calls `tensorplan`, and gives its status, output and errors."""

    def run(*words):
        status = main([str(word) for word in words])
        return (status, *capsys.readouterr())

    return run
