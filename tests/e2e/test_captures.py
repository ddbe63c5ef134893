"""Captures: reports from them, what they survive, and files that only look like one."""

import contextlib
import gzip
import json
import os
import pty
import random
import re
import select
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import HEAPWATCH, ROOT, Json, Lab, Profile, functions, samples, workload_path
from harness.process import PATIENCE_SECONDS, Word
from harness.samples import Sample
from harness.saved import contents, refusal, refusal_of, report, small_disk, sql, wait_for_snapshot

BLOCKS = workload_path("blocks")
KEPT = ROOT / "tests/e2e/captures"
VERSION_1 = KEPT / "version1.hw"
VERSION_2 = KEPT / "version2.hw"
MANUAL = ROOT / "docs/captures.md"
MOST_SNAPSHOTS = 128
NOBODY = 65534

unprivileged = pytest.mark.unprivileged


@pytest.fixture(scope="module")
def phases() -> Iterator[tuple[Path, str]]:
    """`keep` holds 100 blocks at the time given, then 300, and in the end 50."""
    with Lab() as lab:
        capture, target = lab.dir / "phases.hw", lab.workload("blocks")
        watch = lab.attach(target.pid, "-q", "-i", "100ms", "-o", capture)
        target.step("keep 100 1000")
        early = wait_for_snapshot(lab, watch, capture, "live_bytes = 100000")
        target.step("keep 200 1000")
        wait_for_snapshot(lab, watch, capture, "live_bytes = 300000")
        target.step("drop 250", "keep_more 7 10")
        watch.stop()
        yield capture, f"{early['time_ns'] / 1e9:.9f}"


@pytest.mark.parametrize("run", [samples.plain, samples.sampled, samples.several, samples.awkward])
def test_every_report_equals_the_live_one(lab: Lab, run: Callable[[Lab], Sample]) -> None:
    live = run(lab)
    again = lab.dir / "again"
    saved = report(lab, live.file(".hw"), *samples.outputs(again))

    assert saved.json_path.read_bytes() == live.result.json_path.read_bytes()
    assert saved.stdout and saved.stdout in live.result.stdout + live.result.stderr
    for ending in set(samples.ENDINGS) - {".hw"}:
        assert again.with_suffix(ending).read_bytes() == live.file(ending).read_bytes(), ending
    assert report(lab, again.with_suffix(".hw")).stdout == saved.stdout


def test_at_chooses_a_snapshot(lab: Lab, phases: tuple[Path, str]) -> None:
    capture, early = phases
    for at, blocks in (None, 50), (early, 100), ("peak", 300):
        options = ["--at", at] if at else []
        assert report(lab, capture, *options).profile.usage("keep")["live_blocks"] == blocks
    assert "ends at" in refusal(lab, "report", capture, "--at", "1h")


@pytest.mark.parametrize("form", ["text", "json", "folded"])
def test_notices_come_before_the_report_in_one_file(lab: Lab, form: str) -> None:
    # It has no snapshot at that time, and a filter gives folded stacks a notice of their own.
    argv: list[Word] = [HEAPWATCH, "report", VERSION_1, "--at", "3s", "--focus", ".", "-f", form]
    apart = lab.run(*argv)
    assert apart.wait() == 0 and apart.stderr and apart.stdout
    for _ in range(20):
        assert lab.run(*argv, stderr=subprocess.STDOUT).stdout == apart.stderr + apart.stdout


def test_since_subtracts_one(lab: Lab, phases: tuple[Path, str]) -> None:
    capture, early = phases
    change = report(lab, capture, "--since", early).profile
    assert list(change.usage("keep").values()) == [200, 250, 200_000, -50, -50_000]
    assert change["totals"]["live_bytes"] == -50_000 + 70
    rise = report(lab, capture, "--since", early, "--at", "peak").profile
    assert list(rise.usage("keep").values()) == [200, 0, 200_000, 200, 200_000]
    assert "no snapshot before" in refusal(lab, "report", capture, "--since=peak", "--at", early)


@pytest.mark.parametrize("build", ["blocks", "blocks-rebuilt"])
def test_base_matches_the_stacks_of_another_run(lab: Lab, build: str) -> None:
    program = shutil.copy(BLOCKS, lab.dir)
    old = lab.launch([program, "keep 100 1000", "keep_more 150 1000", "churn 9 9"], "-o", "old.hw")
    shutil.copy(workload_path(build), program)
    new = lab.launch([program, "keep 300 1000", "keep_more 50 1000", "churn 9 9"], "-o", "new.hw")
    os.unlink(program)
    lines = {run.profile.stack("keep")["frames"][0]["line"] for run in (old, new)}
    assert len(lines) == (1 if build == "blocks" else 2)

    change = report(lab, "new.hw", "--base", "old.hw").profile
    changed = [(functions(s)[0], s["live_bytes"]) for s in change["stacks"] if s["allocs"]]
    assert sorted(changed) == [("keep", 200_000), ("keep_more", -100_000)]
    assert change["totals"]["live_bytes"] == 100_000
    assert "FREED" not in report(lab, "new.hw", "--base", "old.hw").stdout


def test_base_warns_of_no_rebuild_when_a_run_merely_used_less_code(lab: Lab) -> None:
    lab.launch([BLOCKS, "keep 100 1000"], "-o", "busy.hw")
    idle = lab.attach(lab.workload("blocks").pid, "-o", "idle.hw")
    idle.stop()
    for now, base in ("busy.hw", "idle.hw"), ("idle.hw", "busy.hw"):
        assert "same build" not in report(lab, now, "--base", base).stdout


def two_peaks(lab: Lab, name: str, blocks: int) -> list[int]:
    """The first process peaks at 900 blocks; later the second does, at `blocks`."""
    capture, targets = lab.dir / name, [lab.workload("blocks") for _ in range(2)]
    watch = lab.attach(targets[0].pid, "-p", targets[1].pid, "-q", "-i", "20ms", "-o", capture)
    for target, count in zip(targets, (900, blocks)):
        target.step(f"keep {count} 1000")
        wait_for_snapshot(lab, watch, capture, f"live_bytes = {count * 1000}")
        target.step(f"drop {count}")
    watch.stop()
    return [target.pid for target in targets]


def test_a_chosen_process_has_its_own_peak_and_its_own_partner(lab: Lab) -> None:
    two_peaks(lab, "old.hw", 100)
    second = str(two_peaks(lab, "new.hw", 250)[1])

    def totals(*options: str) -> Json:
        [profile] = report(lab, "new.hw", "-p", second, *options).profiles
        return dict(profile["totals"])

    assert totals("--at", "peak")["live_bytes"] == 250_000
    assert totals("--base", "old.hw")["allocs"] == 150
    assert totals("--base", "old.hw", "--at", "peak")["live_bytes"] == 150_000
    assert "has no process 1;" in refusal(lab, "report", "new.hw", "-p", f"{second},1")


def test_a_comparison_of_several_processes_claims_nothing_false(lab: Lab) -> None:
    first, second = lab.workload("blocks"), lab.workload("blocks")
    lab.attach(first.pid, "-p", second.pid, "--merge", "-o", "merged.hw").stop()
    apart = samples.several(lab).file(".hw")
    assert "no allocations seen" not in report(lab, apart, "--base", apart).stdout
    warnings = report(lab, "merged.hw", "--base", apart).profiles[0]["quality"]["warnings"]
    assert any("2 here, and 1 in the base" in warning for warning in warnings)


def test_a_capture_in_the_making_is_not_lost_in_silence(lab: Lab) -> None:
    capture, target = lab.dir / "busy.hw", lab.workload("blocks")
    (lab.dir / "here").symlink_to(".")
    watch = lab.attach(target.pid, "-q", "-i", "20ms", "-o", capture, "-o", "here/busy.hw")
    ledger = target.step("keep 100 1000")
    wait_for_snapshot(lab, watch, capture, "live_bytes = 100000")
    assert "while the run was still going on" in report(lab, capture).stderr
    assert "still writing it" in refusal(lab, "report", VERSION_1, "-o", capture)

    (lab.dir / "other").write_text("mine")
    (lab.dir / "other").replace(capture)
    watch.process.wait_for_stderr("another file has replaced")
    assert capture.read_text() == "mine"
    capture.unlink()
    watch.process.wait_for_stderr("starting it again")
    watch.stop()
    saved = report(lab, capture)
    saved.profile.assert_totals_match(ledger)
    assert saved.stderr == ""


@unprivileged
def test_an_output_keeps_what_was_private_or_already_logged(lab: Lab) -> None:
    private, log = lab.dir / "private.json", lab.dir / "log"
    private.touch(0o600)
    log.write_text("earlier\n")
    (lab.dir / "stdout.json").symlink_to("/dev/stdout")
    with log.open("a") as stdout:
        options = "-q", "-o", private.name, "-o", "stdout.json"
        assert lab.spawn(HEAPWATCH, "report", VERSION_1, *options, stdout=stdout).wait() == 0
    assert private.stat().st_mode & 0o777 == 0o600
    assert log.read_text() == "earlier\n" + private.read_text()


@unprivileged
def test_a_slip_gets_its_remedy(lab: Lab) -> None:
    assert "use -f FORMAT" in refusal(lab, "report", VERSION_1, "-o", "/dev/stdout", status=2)
    assert "put report or --top" in refusal(lab, "RUN.HW", status=2)
    assert "given twice" in refusal(lab, "report", VERSION_1, VERSION_1)
    assert "there are none" in report(lab, VERSION_1, "-ffolded", "--focus=nowhere").stderr


def test_anyone_can_read_it_where_they_cannot_write(lab: Lab, phases: tuple[Path, str]) -> None:
    heapwatch, capture = shutil.copy(HEAPWATCH, lab.dir), shutil.copy(phases[0], lab.dir)
    run = lab.run(heapwatch, "report", capture, user=NOBODY, group=NOBODY, extra_groups=[])
    assert (run.wait(), run.stdout) == (0, report(lab, capture).stdout)


def test_options_that_need_the_blocks_are_refused(lab: Lab, phases: tuple[Path, str]) -> None:
    for option in ("--older-than=1s", "--min-size=8", "--merge"):
        assert "give that when recording" in refusal(lab, "report", phases[0], option)
    assert "cannot be an output too" in refusal(lab, "report", phases[0], "-o", phases[0])


def test_it_survives_sigkill(lab: Lab) -> None:
    (lab.dir / "saved").mkdir()
    capture, target = lab.dir / "saved/killed.hw", lab.workload("blocks")
    watch = lab.attach(target.pid, "-i", "10ms", "-o", capture)
    ledger = target.step("keep 100 1000")
    watch.process.wait_for_stdout("in 100 blocks")
    assert report(lab, capture).profile["end"]["reason"] == "running"
    watch.process.signal(signal.SIGKILL)
    watch.process.wait()

    before = contents(capture.parent)
    report(lab, capture).profile.assert_totals_match(ledger)
    assert contents(capture.parent) == before


@pytest.mark.parametrize("space_returns", [False, True])
def test_it_survives_a_full_disk(lab: Lab, space_returns: bool) -> None:
    disk = small_disk(lab, "2m")
    capture, target = disk / "full.hw", lab.workload("blocks")
    watch = lab.attach(target.pid, "-i", "50ms", "-o", capture)
    ledger = target.step("keep 100 1000")
    watch.process.wait_for_stdout("in 100 blocks")

    # Each snapshot gives back the room that its log took.
    with (disk / "filler").open("wb", buffering=0) as filler:

        def fill() -> bool:
            with contextlib.suppress(OSError):
                filler.write(bytes(2 << 20))
            return "No space left on device" in watch.process.stderr

        watch.process.wait_for(fill, "the disk to fill")
        watch.process.wait_for_stderr("Trying again at each snapshot")
    if space_returns:
        (disk / "filler").unlink()
        ledger = target.step("keep_more 5 10")
    watch.process.signal(signal.SIGINT)
    live = watch.wait(0 if space_returns else 1)

    assert ("lacks the end of the run" in live.stderr) != space_returns
    live.profile.assert_totals_match(ledger)
    report(lab, capture).profile.assert_totals_match(ledger)


def test_thinning_keeps_the_first_the_fullest_and_the_last(lab: Lab) -> None:
    capture, target = lab.dir / "long.hw", lab.workload("blocks")
    watch = lab.attach(target.pid, "-q", "-i", "10ms", "-o", capture)
    target.step("keep 300 1000")
    wait_for_snapshot(lab, watch, capture, "live_bytes = 300000")
    target.step("drop 200")
    wait_for_snapshot(lab, watch, capture, f"id > {MOST_SNAPSHOTS + 30}")
    live = watch.stop()

    assert [path.name for path in lab.dir.glob("long.hw*")] == ["long.hw"]
    [kept] = sql(lab, capture, "SELECT count(*) AS count, min(id) AS first FROM snapshots")
    assert kept == {"count": MOST_SNAPSHOTS, "first": 1}
    assert report(lab, capture, "--at", "peak").profile["totals"]["live_bytes"] == 300_000
    assert report(lab, capture).profile.json == live.profile.json


def test_sqlite3_finds_the_figures_of_the_json(lab: Lab) -> None:
    sample = samples.plain(lab)
    capture, profile = sample.file(".hw"), sample.result.profile
    last = "WHERE snapshot = (SELECT max(id) FROM snapshots)"
    assert sql(lab, capture, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]

    [process] = sql(lab, capture, f"SELECT * FROM processes {last}")
    assert profile["totals"].items() <= process.items()
    stacks = sql(lab, capture, f"SELECT * FROM stacks {last}")
    for figure in profile["totals"].keys() - {"reallocs", "live_bytes_error"}:
        assert sum(stack[figure] for stack in stacks) == profile["totals"][figure]
    [build_id] = re.findall(r"Build ID: (\w+)", lab.run("readelf", "-n", BLOCKS).stdout)
    module = {"path": str(BLOCKS), "build_id": build_id}
    assert module in sql(lab, capture, "SELECT path, build_id FROM modules")

    queries = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.S)
    largest, frames, _ = (sql(lab, capture, query) for query in queries)
    assert [(row["function"], row["live_bytes"]) for row in largest] == [
        ("keep", 300_000),
        ("keep_more", 100_000),
        ("churn", 0),
    ]
    expected = [(frame["function"], frame["line"] or 0) for frame in profile.stack("keep")["frames"]]
    assert [(row["function"], row["line"]) for row in frames] == expected


def test_awkward_names_are_stored_byte_for_byte(lab: Lab) -> None:
    capture = samples.awkward(lab).file(".hw")
    names = sql(lab, capture, "SELECT hex(function) AS name FROM frames")
    assert {"name": os.fsencode(samples.AWKWARD).hex().upper()} in names


def test_the_manual_has_the_whole_schema(lab: Lab, phases: tuple[Path, str]) -> None:
    def columns(capture: Path) -> set[tuple[str, str]]:
        query = """SELECT s.name AS view, c.name FROM sqlite_schema s, pragma_table_info(s.name) c
                   WHERE s.type = 'view' OR s.name = 'snapshots'"""
        return {(row["view"], row["name"]) for row in sql(lab, capture, query)}

    manual, today = MANUAL.read_text(), columns(phases[0])
    assert ("stacks", "live_bytes") in columns(VERSION_1) and columns(VERSION_1) <= today
    assert {name for pair in today for name in pair if f"`{name}`" not in manual} == set()
    [header] = sql(lab, phases[0], "SELECT * FROM pragma_application_id, pragma_user_version")
    assert "`application_id` is 0x{:08x}, and `user_version` is {}.".format(*header.values()) in manual


def without_additions(now: Any, then: Any) -> Any:
    """A later heapwatch may add keys to the JSON."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [without_additions(*pair) for pair in zip(now, then)]
    return now


@unprivileged
def test_a_version_1_capture_still_says_the_same(lab: Lab) -> None:
    then = json.loads(gzip.decompress((KEPT / "version1.json.gz").read_bytes()))["processes"]
    now = report(lab, VERSION_1, *samples.outputs(lab.dir / "old")).profiles
    assert without_additions([profile.json for profile in now], then) == then
    [server] = [Profile(process) for process in then if process["comm"] == "leaky_server"]
    assert server.stack("open_session")["leaked"]["blocks"] == 1000


@unprivileged
def test_a_version_2_capture_still_says_the_same(lab: Lab) -> None:
    """Of `inspect -d 3s --leaks`, while Orders were added to g_orders."""
    then = json.loads(gzip.decompress((KEPT / "version2.json.gz").read_bytes()))["processes"]
    now = report(lab, VERSION_2, "-o", "old.html").profile
    assert without_additions([now.json], then) == then
    assert sql(lab, VERSION_2, "PRAGMA user_version") == [{"user_version": 2}]

    order = now["contents"]["types"][0]
    by_holder = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.S)[-1]
    row = {"type": "Order", "holder": "g_orders", "blocks": order["blocks"], "bytes": order["bytes"]}
    assert sql(lab, VERSION_2, by_holder)[0] == row

    earlier = report(lab, VERSION_2, "--at", "1.1s").profile["contents"]["types"][0]
    since = report(lab, VERSION_2, "--since", "1.1s").profile["contents"]["types"][0]
    assert since["blocks"] == order["blocks"]
    assert 0 < since["grown_blocks"] == order["blocks"] - earlier["blocks"] < order["grown_blocks"]


@unprivileged
def test_each_kind_of_bad_file_is_named(lab: Lab) -> None:
    def after(statement: str, source: Path = VERSION_1) -> bytes:
        copy = shutil.copyfile(source, lab.dir / "edited.hw")
        assert lab.run("sqlite3", copy, statement).wait() == 0
        return copy.read_bytes()

    data = VERSION_1.read_bytes()
    for message, damaged in [
        ("is empty", b""),
        ("is cut short", data[:10]),
        ("is cut short", data[:4096]),
        ("is cut short", data[:-1]),
        ("is not a heapwatch capture;", b'{"schema": 1}'),
        ("is compressed", gzip.compress(data)),
        ("another program's SQLite database", after("CREATE TABLE t (a)", Path(os.devnull))),
        ("is from a newer heapwatch", after("PRAGMA user_version = 3")),
        ("is corrupt", data[:4096] + bytes(len(data) - 4096)),
        ("is corrupt", data.replace(b"open_session", b"open_sessiom")),
        ("is corrupt", after("UPDATE stack_rows SET allocs = allocs + 1")),
        ("is corrupt", after("UPDATE node_rows SET back = 0")),
        ("is corrupt", after("DROP TABLE thread_rows")),
        ("is corrupt", VERSION_2.read_bytes().replace(b"g_orders", b"g_orderz")),
        ("is corrupt", after("UPDATE holding_rows SET type = 99", VERSION_2)),
        ("is corrupt", after("DROP TABLE branch_rows", VERSION_2)),
    ]:
        assert message in refusal_of(lab, "bad.hw", damaged)
    assert "No such file" in refusal(lab, "report", "missing.hw")
    assert "not a regular file" in refusal(lab, "report", lab.dir)


@unprivileged
def test_a_changed_byte_is_harmless_or_noticed(lab: Lab) -> None:
    data, right = VERSION_1.read_bytes(), lab.run(HEAPWATCH, "report", VERSION_1, "-fjson").stdout
    generator = random.Random(1)
    statuses = set()
    for place in generator.sample([i for i, byte in enumerate(data) if byte], 60):
        damaged = bytearray(data)
        damaged[place] ^= 1 << generator.randrange(8)
        (lab.dir / "bad.hw").write_bytes(damaged)
        run = lab.run(HEAPWATCH, "report", "bad.hw", "-fjson")
        assert (run.wait(), run.stdout) in ((0, right), (1, "")), place
        statuses.add(run.wait())
    assert statuses == {0, 1}


@unprivileged
def test_a_wait_shows_progress_on_a_terminal(lab: Lab) -> None:
    """Nobody reads the pipe at first."""
    pipe = lab.dir / "slow.json"
    os.mkfifo(pipe)
    screen, terminal = pty.openpty()
    lab.callback(os.close, screen)
    lab.callback(os.close, terminal)
    run = lab.spawn(HEAPWATCH, "report", VERSION_1, "-q", "-o", pipe.name, stderr=terminal)

    shown = b""
    while b"heapwatch: writing slow.json... " not in shown:
        assert select.select([screen], [], [], PATIENCE_SECONDS)[0], shown
        shown += os.read(screen, 4096)
    assert json.loads(pipe.read_bytes())["schema"] == 1
    assert run.wait() == 0
    assert (shown + os.read(screen, 4096)).endswith(b"\r\x1b[K")
