"""What the report makes of a process that keeps growing."""

import re

from harness import Lab, rows
from harness.cgroup import Cgroup

LIMIT_BYTES = 1 << 30


def test_growth_ranks_first_and_the_limit_is_foreseen(lab: Lab) -> None:
    group = Cgroup.with_memory_limit(lab, LIMIT_BYTES)
    target = lab.workload("blocks")
    group.add(target.pid)
    watch = lab.attach(target.pid, "--sort", "growth", "--interval", "100ms")
    target.step("keep_more 1 200000000")

    # Each report is answered with more blocks, whose headers touch their pages.
    for reports in range(1, 41):
        watch.process.wait_for(lambda: watch.process.stdout.count(" live ") >= reports, "a report")
        target.step("keep 100 4000")
    result = watch.stop()

    first, second = list(rows(result.stdout).values())[:2]
    assert re.search(r"/h +keep ", first) and "keep_more" in second
    text = " ".join(result.stdout.split())
    assert re.search(r"About \S+ left until the cgroup's limit of 1.0 GiB", text)
    memory = result.profile["memory"]
    assert memory["cgroup_limit_bytes"] == LIMIT_BYTES
