"""Verdicts on real processes that were attached late."""

import contextlib
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import pytest

from harness import Json, Lab, first_screen, rows
from harness.schedule import LOOK, OF_A_COUNT, PAUSE, Recording, fact, metadata_id, words_of

RUN_SECONDS = 8
TICKS = 4000  # 8,000 new cache entries
STEPS = 80  # as many readings of memory as a live run takes
STEPS_PER_LOOK = 10
JOB_BYTES = 2000  # see tests/workloads/turnover.c


class Service(NamedTuple):
    shape: int  # see tests/workloads/service.c
    seed: int
    cache_slots: int
    cache_verdict: str

    @property
    def name(self) -> str:
        return f"shape{self.shape}-seed{self.seed}"


SERVICES = [
    Service(0b0000, 1, 20000, "replacing"),
    Service(0b1111, 2, 20000, "replacing"),
    Service(0b0101, 3, 10000, "replacing"),
    Service(0b1010, 4, 8000, "replacing"),
    # These caches have been replaced whole before the latter half begins.
    Service(0b1100, 5, 2000, "steady"),
    Service(0b0011, 6, 400, "steady"),
]


# By name: a workload, what it does before the attach, and each of its steps.
RUNS = {
    "backlog": ("turnover", "submit 3000 0", "submit 10 9"),
    "drain": ("turnover", "submit 3000 0", "lose 1"),
    "spike": ("turnover", "spike 3000", "lose 1"),
    "ring": ("turnover", "submit 3000 0", "refill 5"),
    "buffer": ("turnover", "append 1 30000", "append 4 500"),
    "garbage": ("turnover", "spike 3000", "script 10"),
    "objects": ("turnover", "script 1", "script 10"),
} | {
    each.name: (
        "service",
        f"prepare {each.shape} {each.seed} {each.cache_slots}",
        f"advance {TICKS // STEPS} {TICKS}",
    )
    for each in SERVICES
}
Recordings = dict[str, Future[Recording]]


def record(lab: Lab, workload: str, preparation: str, step: str) -> Recording:
    target = lab.workload(workload)
    target.step(preparation)
    return Recording.of_steps(lab, target, [step] * STEPS, steps_per_look=STEPS_PER_LOOK)


@pytest.fixture(scope="module")
def recordings() -> Iterator[Recordings]:
    """Several at a time, since each mostly waits for looks."""
    with contextlib.ExitStack() as labs, ThreadPoolExecutor(6) as pool:
        yield {
            name: pool.submit(record, labs.enter_context(Lab()), *run) for name, run in RUNS.items()
        }


def growing_at(bytes_per_second: float) -> Json:
    return {"verdict": "growing", "bytes_per_hour": pytest.approx(bytes_per_second * 3600, rel=0.1)}


def without(*ids: bytes) -> Callable[[bytes], bytes]:
    return lambda frame: b"" if metadata_id(frame) in ids else frame


def with_word(name: bytes, index: int, word: bytes) -> Callable[[bytes], bytes]:
    def edit(frame: bytes) -> bytes:
        if metadata_id(frame) != name:
            return frame
        words = words_of(frame)[1:]
        words[index] = word
        return fact(frame, name, *words)

    return edit


@pytest.mark.parametrize("service", SERVICES, ids=[each.name for each in SERVICES])
def test_only_the_leak_and_the_vector_grow(recordings: Recordings, service: Service) -> None:
    """Beside them are a warm-up, a full cache and churn."""
    result = recordings[service.name].result().replay(RUN_SECONDS)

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


def test_a_backlog_grows_at_its_net_rate(recordings: Recordings) -> None:
    result = recordings["backlog"].result().replay(RUN_SECONDS)
    stack = result.profile.stack("submit")
    assert stack["trend"] == growing_at(10 * JOB_BYTES)
    flow = [stack[f"blocks_{way}_per_hour"] / 3600 for way in ("in", "out")]
    assert flow == pytest.approx([100, 90], abs=2)
    assert re.search(r"\d+ in, \d+ out a second", " ".join(first_screen(result.stdout).split()))


@pytest.mark.parametrize("run", ["drain", "spike"])
def test_older_blocks_that_go_do_not_excuse_a_leak(recordings: Recordings, run: str) -> None:
    profile = recordings[run].result().replay(RUN_SECONDS, in_bursts=True).profile
    assert profile.stack("lose")["trend"] == growing_at(10 * JOB_BYTES)


@pytest.mark.parametrize("in_bursts", [False, True], ids=["evenly", "in-bursts"])
def test_a_ring_refilled_in_place_does_not_grow(recordings: Recordings, in_bursts: bool) -> None:
    profile = recordings["ring"].result().replay(RUN_SECONDS, in_bursts=in_bursts).profile
    assert profile.stack("refill")["trend"]["verdict"] == "replacing"


def test_garbage_grows_only_if_resident_memory_follows(recordings: Recordings) -> None:
    result = recordings["garbage"].result().replay(RUN_SECONDS)
    stack = result.profile.stack("script")
    assert (stack["trend"]["verdict"], stack["doubt"]) == ("unknown", "uncollected")
    assert result.profile["trend"] == stack["trend"]
    assert "Probably garbage" in first_screen(result.stdout)

    profile = recordings["objects"].result().replay(RUN_SECONDS).profile
    assert profile.stack("script")["trend"] == growing_at(100 * JOB_BYTES)


def test_one_buffer_that_is_resized_grows(recordings: Recordings) -> None:
    profile = recordings["buffer"].result().replay(RUN_SECONDS).profile
    assert profile.stack("append")["trend"] == growing_at(40 * 500)


# The first look has no shares, so only a fault in another row leaves no look at all.
UNUSABLE_COUNTS = {
    "none": (without(*OF_A_COUNT), "no_looks"),
    "nan": (with_word(b"heapwatch.kind", 1, b"nan"), "no_looks"),
    "rows-missing": (without(b"heapwatch.share"), "few_looks"),
    "negative": (with_word(b"heapwatch.share", 2, b"-1"), "few_looks"),
    "too-large": (with_word(b"heapwatch.share", 3, b"%d" % 2**60), "few_looks"),
    "no-such-stack": (with_word(b"heapwatch.share", 0, b"1"), "few_looks"),
    "slow-looks": (with_word(LOOK, 2, b"%d" % (RUN_SECONDS * 10**9 / 2)), "few_looks"),
}


@pytest.mark.parametrize("fault", UNUSABLE_COUNTS)
def test_a_log_without_usable_counts_leaves_a_doubt(recordings: Recordings, fault: str) -> None:
    edit, doubt = UNUSABLE_COUNTS[fault]
    stack = recordings["backlog"].result().replay(RUN_SECONDS, edit=edit).profile.stack("submit")
    assert (stack["trend"]["verdict"], stack["doubt"]) == ("unknown", doubt)


def test_counts_are_not_used_for_fewer_sizes_than_they_are_of(recordings: Recordings) -> None:
    result = recordings["ring"].result().replay(RUN_SECONDS, "--min-size", "100")
    assert result.profile.stack("refill")["doubt"] == "no_looks"


def test_the_pause_for_a_scan_is_left_out(lab: Lab) -> None:
    recording = Recording.of_steps(lab, lab.workload("blocks"), ["keep 5 1000"] * 40, "--leaks")
    paused = recording.replay(4, pause_seconds=3).profile
    assert paused.stack("keep")["trend"] == growing_at(50 * 1000)
    idle = recording.replay(4, pause_seconds=3, edit=without(PAUSE)).profile
    assert idle.stack("keep")["trend"]["verdict"] != "growing"


def test_a_short_run_gives_no_verdict(lab: Lab) -> None:
    recording = Recording.of_steps(lab, lab.workload("blocks"), ["keep 5 100000"] * 20)
    verdicts = [recording.replay(s).profile.stack("keep")["trend"]["verdict"] for s in (1.9, 3)]
    assert verdicts == ["unknown", "growing"]


def test_the_caches_of_exiting_threads_do_not_excuse_a_leak(lab: Lab) -> None:
    target = lab.workload("requests")
    target.step("peak")
    profile = Recording.of_steps(lab, target, ["handle 25 0"] * 40).replay(4).profile
    assert profile.stack("leak")["trend"]["verdict"] == "growing"
