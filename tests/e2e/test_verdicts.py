"""Of a leak, a warm-up, a full cache, a doubling vector and churn, two are growing."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from harness import Lab, Result, first_screen, rows

RUN_MS = 8000  # 8,000 new cache entries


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


def watch_service(lab: Lab, service: Service) -> Result:
    target = lab.workload("service")
    target.step(f"prepare {service.shape} {service.seed} {service.cache_slots}")
    watch = lab.attach(target.pid, "--interval", "1h")
    target.step(f"work {RUN_MS}")
    return watch.stop()


@pytest.fixture(scope="module")
def results() -> Iterator[dict[Service, Result]]:
    """The services mostly sleep, so they all run at once."""
    with ExitStack() as stack:
        labs = [stack.enter_context(Lab()) for _ in SERVICES]
        pool = stack.enter_context(ThreadPoolExecutor(len(SERVICES)))
        yield dict(zip(SERVICES, pool.map(watch_service, labs, SERVICES)))


@pytest.mark.parametrize("service", SERVICES, ids=lambda s: f"shape{s.shape}-seed{s.seed}")
def test_only_the_leak_and_the_vector_grow(
    results: dict[Service, Result], service: Service
) -> None:
    profile = results[service].profile
    expected = {
        "leak": "growing",
        "vector_push": "growing",
        "warm_up": "steady",
        "cache_put": service.cache_verdict,
        "churn": "churn",
    }
    assert {name: profile.stack(name)["trend"]["verdict"] for name in expected} == expected
    leak = profile.stack("leak")
    leaked_per_hour = leak["live_bytes"] * 3_600_000 / RUN_MS
    assert leak["trend"]["bytes_per_hour"] == pytest.approx(leaked_per_hour, rel=0.35)

    screen = first_screen(results[service].stdout)
    row_of = {
        name: number
        for number, row in rows(screen).items()
        for name in expected
        if re.search(rf"\b{name} +service\.c", row)
    }
    [summary] = re.findall(r"^Growing: .*", screen, re.M)
    assert set(map(int, re.findall(r"#(\d+)", summary))) == {row_of["leak"], row_of["vector_push"]}
    if service.cache_verdict == "replacing":
        assert f"#{row_of['cache_put']} cache_put is replacing" in " ".join(screen.split())


def test_a_short_run_gives_no_verdict(lab: Lab) -> None:
    target = lab.workload("blocks")
    watch = lab.attach(target.pid)
    target.begin("keep 100 100000")
    target.process.close_stdin()
    assert watch.wait().profile.stack("keep")["trend"]["verdict"] == "unknown"


def test_the_caches_of_exiting_threads_do_not_excuse_a_leak(lab: Lab) -> None:
    target = lab.workload("requests")
    target.step("peak")
    watch = lab.attach(target.pid)
    target.step("handle 1000 3000")
    assert watch.stop().profile.stack("leak")["trend"]["verdict"] == "growing"
