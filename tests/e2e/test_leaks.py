"""--leaks finds what is lost, and nothing else."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness import Lab, lighter, workload_path
from harness.leaks import JEMALLOC, culprits, leaks_of, valgrind_leaks
from harness.targets import warnings_of

REACH = workload_path("reach")
LOST = {
    "lose_single",
    "lose_list",
    "lose_parent",
    "lose_child",
    "lose_cycle",
    "lose_shared",
    "lose_orphan",
    "lose_resized",
}


@pytest.fixture(params=[{}, JEMALLOC], ids=["glibc", "jemalloc"])
def env(request: pytest.FixtureRequest) -> dict[str, str]:
    """For the target. A launched one inherits it from heapwatch."""
    return dict(request.param)


def test_it_agrees_with_valgrind_at_exit_and_when_attached(lab: Lab, env: dict[str, str]) -> None:
    expected = valgrind_leaks(lab, [REACH, "keep", "lose"], env=env)
    assert {function for function, _ in expected} == LOST

    launched = lab.launch([REACH, "keep", "lose"], "--leaks", env=env).profile
    assert launched["allocator"] == ("jemalloc" if env else "glibc")
    assert leaks_of(launched) == expected

    target = lab.workload("reach", env=env)
    watch = lab.attach(target.pid, "--leaks")
    target.step("keep", "lose")
    attached = watch.stop().profile
    assert leaks_of(attached) == expected
    for profile in (launched, attached):
        assert profile["leak_scan"]["state"] == "whole"
        assert warnings_of(profile) == ""
    assert target.finish() == 0


@pytest.mark.vm
def test_it_names_what_holds_the_rest(lab: Lab) -> None:
    target = lab.workload("reach")
    watch = lab.attach(target.pid, "--leaks", "-n", 0)
    target.step("keep", "keep_oddly", "abandon", "fill 100 1000")
    result = watch.stop()
    assert culprits(result.profile) == {"lose_with_thread"}

    def holder(function: str) -> tuple[str, str | None]:
        held_by = result.profile.stack(function)["held_by"]
        return held_by["root"], held_by["name"]

    assert holder("keep_global") == ("global", "global")
    assert holder("keep_interior") == ("global", "interior")
    assert holder("keep_entry") == ("global", "cache")
    assert holder("keep_in_tls") == holder("keep_on_stack") == ("thread", None)
    assert holder("keep_in_register") == holder("keep_in_vector_register") == ("register", None)
    assert holder("keep_in_mapping") == ("untracked", None)
    assert holder("keep_in_early_block") == ("global", "early_block")
    assert holder("keep_in_epoll") == ("epoll", None)
    assert result.profile.stack("keep_in_tls")["held_by"]["tid"] == target.pid

    text = " ".join(result.stdout.split())
    assert "100 blocks held by the global cache in reach, through a block from keep_table" in text
    assert "Leaked: 600 B in 1 block" in text
    assert "reachable memory can still grow without bound" in text
    assert re.search(r"held the process for [\d.]+ ?[mu]?s", text)


def test_a_sleeping_threads_vector_registers_count_only_while_in_use(lab: Lab) -> None:
    if "avx" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("the processor has no AVX")
    target = lab.workload("reach")
    watch = lab.attach(target.pid, "--leaks")
    target.step("use_wide_registers")
    profile = watch.stop().profile
    assert culprits(profile) == {"lose_from_vector_register"}
    assert profile.stack("keep_in_upper_half")["held_by"]["root"] == "register"


def test_odd_pointers_count_under_jemalloc_too(lab: Lab) -> None:
    profile = lab.launch([REACH, "keep_oddly"], "--fail-on-leak", env=JEMALLOC).profile
    assert profile.stack("keep_in_slack")["reachable"]["blocks"] == 1


def test_planted_leaks_are_found(lab: Lab, env: dict[str, str]) -> None:
    planted = 10_000
    profile = lab.launch([REACH, f"plant {planted}"], "--leaks", env=env).profile
    leaks = leaks_of(profile)
    found = leaks["lose_planted", "blocks"] + leaks["lose_planted", "indirect_blocks"]
    print(f"found {found} of {planted}")
    assert culprits(profile) == {"lose_planted"}
    assert 0.99 * planted <= found <= planted


@pytest.mark.parametrize("mode", ["", "--sample-bytes=4K", "--inject --sample-bytes=4K"])
def test_threads_caught_in_the_allocator_leak_nothing(
    lab: Lab, env: dict[str, str], mode: str
) -> None:
    target = lab.workload("reach", env=env)
    target.step("spin 3")
    for _ in range(2):
        profile = lab.attach(target.pid, "--leaks", "-d", "300ms", *mode.split()).wait().profile
        assert profile.usage("keep_churned")["allocs"] > 100
        assert culprits(profile) == set()


@pytest.mark.vm
def test_nor_do_threads_that_an_exit_cuts_short(lab: Lab) -> None:
    profile = lab.launch([REACH, "spin 3", f"plant {lighter(300)}"], "--leaks").profile
    assert culprits(profile) == {"lose_planted"}


@pytest.mark.parametrize(
    "options, warning",
    [
        ("--sample-bytes=4K", "Only sampled blocks"),
        ("--inject --sample-bytes=4K", "Only sampled blocks"),
        ("--min-size=300", "within the size limits"),
    ],
)
def test_a_subset_is_counted_as_it_is(lab: Lab, options: str, warning: str) -> None:
    command = [REACH, "keep", "keep_oddly", "fill 1000 400", "plant 2000"]
    result = lab.launch(command, "--leaks", *options.split())
    assert result.profile["leak_scan"]["state"] == "subset"
    assert culprits(result.profile) == {"lose_planted"}
    assert leaks_of(result.profile)["lose_planted", "blocks"] < 1200
    assert warning in warnings_of(result.profile)
    assert "Leaked: at least" in result.stderr


def test_dropped_events_invent_no_leak_and_pass_no_gate(lab: Lab, env: dict[str, str]) -> None:
    target = lab.workload("reach", env=env)
    watch = lab.attach(target.pid, "--fail-on-leak=1G", "--ring-size=256K", "-i", "100ms")
    # So small a ring is sure to hold only the first calls of a step.
    target.step("fill 1000 100")
    watch.catch_up()
    target.step("plant 100")
    watch.catch_up()
    watch.process.pause()
    target.step("plant 5000", "keep")
    watch.process.resume()
    watch.process.signal(signal.SIGINT)
    result = watch.wait(status=1)

    assert result.profile["quality"]["dropped_allocs"] > 0
    assert result.profile["leak_scan"]["state"] == "degraded"
    assert culprits(result.profile) == {"lose_planted"}
    assert "there may be more" in warnings_of(result.profile)
    assert "scanned only in part" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["sqlite3", ":memory:", "-init", "script.sql", ".quit"],
        ["jq", "-c", "map(.tags |= sort) | group_by(.id % 7) | map(length)", "records.json"],
        ["python3", "-c", "import json, re; re.compile('a+b'); json.load(open('records.json'))"],
    ],
    ids=lambda command: str(command[0]),
)
def test_real_programs_leak_no_more_than_valgrind_says(lab: Lab, command: list[str]) -> None:
    records = [{"id": i, "tags": ["x" * (i % 50), i]} for i in range(1000)]
    (lab.dir / "records.json").write_text(json.dumps(records))
    (lab.dir / "script.sql").write_text(
        "CREATE TABLE t AS SELECT value AS id, hex(randomblob(20)) AS x"
        " FROM generate_series(1, 2000); CREATE INDEX i ON t (x); SELECT count(*) FROM t;"
    )
    env = {"PYTHONMALLOC": "malloc"}
    profile = lab.launch(command, "--leaks", env=env).profile
    assert profile["totals"]["allocs"] > 1000 and profile["leak_scan"]["state"] == "whole"
    scan = profile["leak_scan"]
    judged = scan["reachable"]["blocks"] + scan["leaked"]["blocks"]
    assert judged + scan["leaked"]["indirect_blocks"] == profile["totals"]["live_blocks"]
    if leaks := leaks_of(profile):  # Valgrind is slow, and cannot find fewer than none
        assert leaks <= valgrind_leaks(lab, command, env=env)


def test_threads_that_come_and_go_do_not_weaken_the_scan(lab: Lab) -> None:
    script = """
import sqlite3, threading
threads = [threading.Thread(target=sqlite3.connect, args=[":memory:"]) for _ in range(50)]
for step in ("start", "join"):
    [getattr(thread, step)() for thread in threads]
"""
    profile = lab.launch(["python3", "-c", script], "--fail-on-leak").profile
    assert "Freed memory" not in warnings_of(profile)


def test_a_busy_redis_leaks_nothing(lab: Lab) -> None:
    socket = lab.dir / "redis.sock"
    redis = lab.spawn("redis-server", "--port", 0, "--unixsocket", socket, "--save", "")
    redis.wait_for_stdout("ready to accept connections")
    load = ("redis-benchmark", "-s", socket, "-c", 8, "-P", 8, "-r", 5000, "-q")
    watch = lab.attach(redis.pid, "--fail-on-leak")
    assert lab.run(*load, "-n", 2000, "-t", "set,lpush,sadd,hset,zadd,spop,mset").wait() == 0
    background = lab.spawn(*load, "-n", 1000, "-l", "-t", "set,zadd,lpush,lpop")
    background.wait_for_stdout("ZADD: .* requests per second")

    scan = watch.stop().profile["leak_scan"]
    assert scan["state"] == "whole" and scan["reachable"]["blocks"] > 10_000
    assert not any(scan["leaked"].values())
    assert background.running
    assert lab.run("redis-cli", "-s", socket, "ping").stdout == "PONG\n"


def memory_kilobytes(pid: int) -> dict[str, int]:
    status = Path(f"/proc/{pid}/status").read_text()
    return {key: int(value) for key, value in re.findall(r"(RssAnon|VmPTE):\s*(\d+)", status)}


def test_the_memory_figure_is_that_of_the_scan(lab: Lab) -> None:
    # Each block's header touches a page, and the program ends before the first periodic reading.
    memory = lab.launch([workload_path("blocks"), "keep 2000 4096"], "--leaks").profile["memory"]
    assert memory["anon_bytes"] - memory["anon_at_attach_bytes"] >= 1900 * 4096


@pytest.mark.vm
def test_a_reservation_stays_untouched(lab: Lab) -> None:
    target = lab.workload("reach")
    watch = lab.attach(target.pid, "--leaks")
    target.step(f"reserve {max(lighter(64), 1)}")
    before = memory_kilobytes(target.pid)
    profile = watch.stop().profile
    assert profile.stack("keep_in_reservation")["reachable"]["blocks"] == 1
    assert profile["leak_scan"]["read_bytes"] < 4 << 20
    assert all(now <= before[key] for key, now in memory_kilobytes(target.pid).items())


def test_the_target_resumes_if_heapwatch_is_killed_during_the_scan(lab: Lab) -> None:
    target = lab.workload("reach")
    target.step("keep", "fill 400 1000000")

    def is_held() -> bool:
        return "TracerPid:\t0\n" not in Path(f"/proc/{target.pid}/status").read_text()

    def stop_heapwatch_mid_scan() -> bool:
        heapwatch = lab.attach(target.pid, "--leaks").process
        heapwatch.signal(signal.SIGINT)
        while heapwatch.running and not is_held():
            pass
        if heapwatch.running:
            heapwatch.pause()
        was_held = is_held()
        heapwatch.kill()
        return was_held

    assert any(stop_heapwatch_mid_scan() for _ in range(5))
    target.step("lose")
    for task in Path(f"/proc/{target.pid}/task").iterdir():
        assert re.search(r"State:\t[RS].*TracerPid:\t0\n", (task / "status").read_text(), re.S)
    assert target.finish() == 0
