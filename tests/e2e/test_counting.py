"""Counts and bytes, against programs that keep their own ledger."""

import pytest

from harness import Lab, last_ledger, workload_path

pytestmark = [pytest.mark.vm, pytest.mark.usefixtures("links")]


def test_attaching_counts_only_what_follows(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid)
    ledger = target.step("keep 100 48", "churn 50 7", "keep_more 10 5000", "drop 15")
    watch.stop().profile.assert_totals_match(ledger)
    assert target.finish() == 0


def test_launching_counts_from_the_start(lab: Lab) -> None:
    result = lab.launch([workload_path("blocks"), "keep 100 48", "churn 50 7", "drop 15"])
    result.profile.assert_totals_match(last_ledger(result.stdout))
