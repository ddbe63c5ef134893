"""What the report makes of a process that keeps growing."""

import re

import pytest
from harness import Lab, rows
from harness.cgroup import Cgroup

LIMIT_BYTES = 1 << 30
MOST_REPORTS = 600


def test_growth_ranks_first_and_the_limit_is_foreseen(lab: Lab) -> None:
    group = Cgroup.with_memory_limit(lab, LIMIT_BYTES)
    target = lab.workload("blocks")
    group.add(target.pid)
    watch = lab.attach(target.pid, "--top", "growth", "--interval", "100ms")
    target.step("keep_more 1 200000000")

    def reports() -> list[str]:
        """Those that are whole."""
        return watch.process.stdout.split(f"blocks ({target.pid})  ")[1:-1]

    def foresees(report: str) -> bool:
        first, second, *_ = *rows(report).values(), "", ""
        limit = r"About \S+ left until the cgroup's limit of 1.0 GiB"
        return bool(
            re.search(r"/h +keep ", first)
            and "keep_more" in second
            and re.search(limit, " ".join(report.split()))
        )

    # Each report is answered with more blocks, whose headers touch their pages. A pause of the
    # machine bends the curve, which only puts the verdict off.
    for count in range(1, MOST_REPORTS):
        watch.process.wait_for(lambda: len(reports()) >= count, "a report")
        if foresees(reports()[count - 1]):
            break
        target.step("keep 100 4000")
    else:
        pytest.fail("no report ranked the growth first, and foresaw the limit")

    result = watch.stop()
    memory = result.profile["memory"]
    assert memory["cgroup_limit_bytes"] == LIMIT_BYTES
