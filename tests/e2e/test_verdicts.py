"""Of a leak, a warm-up, a full cache, a doubling vector and churn, two are growing."""

import re
from typing import NamedTuple

import pytest

from harness import Lab, first_screen, rows
from harness.schedule import Recording

RUN_SECONDS = 8
TICKS = 4000  # 8,000 new cache entries
STEPS = 80  # as many readings of memory as a live run takes


class Service(NamedTuple):
    shape: int  # see tests/workloads/service.c
    seed: int
    cache_slots: int
    cache_verdict: str


SERVICES = [
    Service(0b0000, 1, 20000, "replacing"),
    Service(0b1111, 2, 20000, "replacing"),
    Service(0b0101, 3, 10000, "replacing"),
    Service(0b1010, 4, 8000, "replacing"),
    # These caches have been replaced whole before the latter half begins.
    Service(0b1100, 5, 2000, "steady"),
    Service(0b0011, 6, 400, "steady"),
]


@pytest.mark.parametrize("service", SERVICES, ids=lambda s: f"shape{s.shape}-seed{s.seed}")
def test_only_the_leak_and_the_vector_grow(lab: Lab, service: Service) -> None:
    target = lab.workload("service")
    target.step(f"prepare {service.shape} {service.seed} {service.cache_slots}")
    steps = [f"advance {TICKS // STEPS} {TICKS}"] * STEPS
    result = Recording.of_steps(lab, target, steps).replay(RUN_SECONDS)

    profile = result.profile
    expected = {
        "leak": "growing",
        "vector_push": "growing",
        "warm_up": "steady",
        "cache_put": service.cache_verdict,
        "churn": "churn",
    }
    assert {name: profile.stack(name)["trend"]["verdict"] for name in expected} == expected
    leak = profile.stack("leak")
    leaked_per_hour = leak["live_bytes"] * 3600 / RUN_SECONDS
    assert leak["trend"]["bytes_per_hour"] == pytest.approx(leaked_per_hour, rel=0.35)

    screen = first_screen(result.stdout)
    row_of = {
        name: number
        for number, row in rows(screen).items()
        for name in expected
        if re.search(rf"\b{name} +service\.c", row)
    }
    [summary] = re.findall(r"^Growing: .*(?:\n  .*)*", screen, re.M)
    assert set(map(int, re.findall(r"#(\d+)", summary))) == {row_of["leak"], row_of["vector_push"]}
    if service.cache_verdict == "replacing":
        assert re.search(rf"^Not growth: #{row_of['cache_put']} cache_put, ", screen, re.M)


def test_a_short_run_gives_no_verdict(lab: Lab) -> None:
    recording = Recording.of_steps(lab, lab.workload("blocks"), ["keep 5 100000"] * 20)
    verdicts = [recording.replay(s).profile.stack("keep")["trend"]["verdict"] for s in (1.9, 3)]
    assert verdicts == ["unknown", "growing"]


def test_the_caches_of_exiting_threads_do_not_excuse_a_leak(lab: Lab) -> None:
    target = lab.workload("requests")
    target.step("peak")
    profile = Recording.of_steps(lab, target, ["handle 25 0"] * 40).replay(4).profile
    assert profile.stack("leak")["trend"]["verdict"] == "growing"
