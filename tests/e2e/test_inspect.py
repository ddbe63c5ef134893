"""`heapwatch inspect` on running processes: what holds the heap, what is lost and what grows."""

import re
import shutil
import signal
from pathlib import Path
from typing import Any

import pytest
from harness import HEAPWATCH, Lab, Profile, Workload, workload_path
from harness.lab import Result
from harness.looks import MIB, by_name, held_by, inspect, smaps_bytes
from harness.process import wait_until_asleep
from harness.targets import warnings_of

NOBODY: dict[str, Any] = {"user": 65534, "group": 65534, "extra_groups": []}
FILL = ("orders 3000", "audits 4000", "lose 500", "sessions 1000", "jobs 700")


def filled(lab: Lab, program: Path | None = None, **spawn: Any) -> Workload:
    target = Workload(lab.spawn(program or workload_path("holders"), **spawn))
    target.step(*FILL)
    return target


def unreachable(profile: Profile) -> dict[str, int]:
    types = profile["contents"]["types"]
    return {row["name"]: row["unreachable_blocks"] for row in types if row["unreachable_blocks"]}


@pytest.mark.vm
def test_each_block_is_under_what_holds_it(lab: Lab) -> None:
    result = inspect(lab, "-p", filled(lab).pid)
    profile, contents = result.profile, result.profile["contents"]

    assert (profile["method"], profile["allocator"]) == ("none", "glibc")
    # An iterator leads to every node of the map too, but does not own it.
    assert held_by(profile, "Order") == {"g_orders": 3000}
    assert held_by(profile, "Audit") == held_by(profile, "std::string") == {"g_audit": 4000}
    assert held_by(profile, "Session") in (
        {"g_by_user and g_by_token": 1000},
        {"g_by_token and g_by_user": 1000},
    )
    [(thread, jobs)] = held_by(profile, "Job").items()
    assert re.fullmatch(r"thread \d+ \(worker\)", thread) and jobs == 700
    assert held_by(profile, "Orphan") == {"no pointer found": 500}

    holders = by_name(profile, "holders")
    assert holders["g_audit"]["retained_blocks"] == 1 + 2 * 4000
    assert holders["g_orders"]["retained_blocks"] == 2 * 3000
    assert (holders["g_audit"]["root"], holders[thread]["root"]) == ("global", "thread")
    assert holders["g_audit"]["path"][-2:] == ["Audit", "std::string"]
    assert sum(row["retained_bytes"] for row in holders.values()) == contents["bytes"]
    assert sum(row["bytes"] for row in contents["types"]) == contents["bytes"]
    assert not contents["stopped"]
    assert all(row["unreachable_blocks"] is None for row in contents["types"])
    assert re.search(r"4,000 +std::string +g_audit\n.* 3,000 +Order +g_orders", result.stdout)


def test_a_pointer_to_a_later_base_holds_the_object_too(lab: Lab) -> None:
    target = lab.workload("holders")
    target.step("connect 500")
    [(holder, count)] = held_by(inspect(lab, "-p", target.pid).profile, "Connection").items()
    assert (set(holder.split(" and ")), count) == ({"g_open", "g_observed"}, 500)


def test_stale_pointers_in_the_c_librarys_buffer_take_no_share(lab: Lab) -> None:
    target = filled(lab)
    target.step("stale")
    assert held_by(inspect(lab, "-p", target.pid).profile, "Audit") == {"g_audit": 4000}


def test_the_gate_that_an_earlier_run_left_is_no_missing_library(lab: Lab) -> None:
    target = filled(lab)
    watch = lab.attach(target.pid, "--inject", "--no-inspect")
    target.step("orders 1")
    watch.stop()
    assert "heapwatch-gate" in Path(f"/proc/{target.pid}/maps").read_text()
    assert warnings_of(inspect(lab, "-p", target.pid).profile) == ""


def test_a_stripped_program_has_classes_and_its_globals_have_places(lab: Lab) -> None:
    program = lab.dir / "stripped"
    assert lab.run("strip", "-o", program, workload_path("holders")).wait() == 0
    symbols = lab.run("nm", workload_path("holders")).stdout
    address = int(re.findall(r"^(\w+) B g_audit$", symbols, re.M)[0], 16)

    profile = inspect(lab, "-p", filled(lab, program).pid).profile
    assert held_by(profile, "Audit") == {f"stripped+{address:#x}": 4000}
    assert list(held_by(profile, "Order").values()) == [3000]


@pytest.mark.vm
def test_leaks_judges_what_nothing_points_to(lab: Lab) -> None:
    target = filled(lab)
    result = inspect(lab, "-p", target.pid, "--leaks")
    assert result.profile["contents"]["stopped"]
    assert unreachable(result.profile) == {"Orphan": 500}
    assert re.search(r"(?i)unreachable.*Orphan|Orphan.*unreachable", result.stdout)

    assert "leaked" in inspect(lab, "-p", target.pid, "--fail-on-leak", status=23).stderr
    inspect(lab, "-p", target.pid, "--fail-on-leak=1M")
    assert target.finish() == 0


def test_a_pointer_to_the_next_mapping_does_not_hold_a_block(lab: Lab) -> None:
    target = lab.workload("holders")
    target.step("lose_large 20")
    profile = inspect(lab, "-p", target.pid, "--fail-on-leak", status=23).profile
    assert unreachable(profile) == {"blocks of 512 to 1,024 KiB": 20}


def activity(pid: int) -> list[object]:
    wait_until_asleep(pid)
    threads = sorted(Path(f"/proc/{pid}/task").iterdir())
    switches = [re.findall(r"ctxt_switches:\s+(\d+)", (t / "status").read_text()) for t in threads]
    tables = re.findall(r"VmPTE.*", Path(f"/proc/{pid}/status").read_text())
    return [switches, tables, smaps_bytes(pid, "Anonymous")]


@pytest.mark.vm
def test_the_process_is_not_woken_and_gets_no_page(lab: Lab) -> None:
    target = filled(lab)
    target.step(f"private {8 * MIB}", f"shared {8 * MIB}")
    before, rss_bytes = activity(target.pid), smaps_bytes(target.pid)
    inspect(lab, "-p", target.pid, "--peek")
    assert activity(target.pid) == before
    assert smaps_bytes(target.pid) <= rss_bytes


@pytest.mark.vm
def test_ones_own_process_needs_no_root(lab: Lab) -> None:
    heapwatch = shutil.copy(HEAPWATCH, lab.dir)
    program = Path(shutil.copy(workload_path("holders"), lab.dir / lab.dir.name[-12:]))
    lab.dir.chmod(0o777)
    own = filled(lab, program, **NOBODY)
    own.step(f"private {8 * MIB}", "allow_tracers")
    program.unlink()

    def as_nobody(pid: int, *options: str) -> tuple[int, str]:
        run = lab.run(heapwatch, "inspect", "-p", pid, *options, **NOBODY)
        return run.wait(), run.stderr

    assert as_nobody(own.pid, "-o", "own.json", "--leaks") == (0, "")
    assert as_nobody(own.pid, "-o", "running.json") == (0, "")
    judged, running = (read_profile(lab.dir / name) for name in ("own.json", "running.json"))
    assert unreachable(judged) == {"Orphan": 500}
    assert held_by(running, "Order") == {"g_orders": 3000}
    # Pages that were only read are not resident, though an older kernel tells only root so.
    assert running["memory"]["resident"]["mapped_bytes"] == pytest.approx(8 * MIB, rel=0.02)

    # One that is left out of a selection may have leaked.
    stranger = Workload(lab.spawn(shutil.copy(workload_path("holders"), program)))
    run = lab.run(heapwatch, "inspect", "--name", program.name, "--fail-on-leak=1M", **NOBODY)
    assert run.wait() == 1 and re.search(rf"left out: .*{stranger.pid}", run.stderr)

    status, message = as_nobody(stranger.pid)
    assert status == 1 and "no permission" in message and "sudo" in message


def read_profile(path: Path) -> Profile:
    return Result(0, "", "", path).profile


def test_repeated_looks_say_what_grows(lab: Lab) -> None:
    target = filled(lab)
    path = lab.dir / "grown.json"
    run = lab.spawn(HEAPWATCH, "inspect", "-p", target.pid, "-d", "1h", "-i", "50ms", "-o", path)

    def await_looks(count: int) -> None:
        due = len(re.findall(r"^\[\d", run.stdout, re.M)) + count
        run.wait_for(lambda: len(re.findall(r"^\[\d", run.stdout, re.M)) >= due, "more looks")

    await_looks(1)
    target.step("orders 2500")
    await_looks(2)
    run.signal(signal.SIGINT)
    assert run.wait() == 0

    profile = read_profile(path)
    grown = {name: row["grown_blocks"] for name, row in by_name(profile, "holders").items()}
    assert (grown["g_orders"], grown["g_audit"]) == (2 * 2500, 0)
    assert by_name(profile, "types")["Order"]["grown_blocks"] == 2500


def test_repeated_looks_end_with_the_duration_or_the_process(lab: Lab) -> None:
    target = filled(lab)
    profile = inspect(lab, "-p", target.pid, "-d", "200ms", "--leaks").profile
    assert unreachable(profile) == {"Orphan": 500} and profile["contents"]["looks"] >= 2

    run = lab.spawn(HEAPWATCH, "inspect", "-p", target.pid, "-d", "1h", "-i", "50ms", "-o", "e.json")
    run.wait_for_stdout(r"^\[\d")
    target.process.signal(signal.SIGKILL)
    assert run.wait() == 0
    profile = read_profile(lab.dir / "e.json")
    assert profile["end"]["reason"] == "exited"
    assert held_by(profile, "Order") == {"g_orders": 3000}


def test_a_base_gives_the_change_by_type_and_holder(lab: Lab) -> None:
    inspect(lab, "-p", filled(lab).pid, "-o", "before.hw")
    later = filled(lab)
    later.step("audits 1234")

    profile = inspect(lab, "-p", later.pid, "--base", "before.hw").profile
    types = by_name(profile, "types")
    assert (types["Audit"]["grown_blocks"], types["Order"]["grown_blocks"]) == (1234, 0)
    assert by_name(profile, "holders")["g_audit"]["grown_blocks"] == 2 * 1234
    # Its worker has another id.
    assert [row["grown_blocks"] for row in types["Job"]["held_by"]] == [None]
    assert types["Job"]["grown_blocks"] == 0


def test_a_base_says_that_a_block_has_filled(lab: Lab) -> None:
    target = lab.workload("holders")
    target.step("log 1000")
    inspect(lab, "-p", target.pid, "-o", "before.hw")
    target.step(f"log {40 * MIB}")
    text = inspect(lab, "-p", target.pid, "--base", "before.hw").stdout
    assert re.search(r"A further (38|39|40|41|42)\.\d MiB of the blocks that it already had", text)


def test_new_blocks_are_not_ones_that_have_filled(lab: Lab) -> None:
    target = lab.workload("holders")
    target.step("log 1000")
    inspect(lab, "-p", target.pid, "-o", "before.hw")
    target.step("drop_log", "audits 20000")
    text = inspect(lab, "-p", target.pid, "--base", "before.hw").stdout
    assert "g_audit" in text and "A further" not in text


def test_a_merged_base_matches_no_thread_by_its_id(lab: Lab) -> None:
    first = filled(lab).pid
    inspect(lab, "-p", f"{first},{filled(lab).pid}", "--merge", "-o", "before.hw")
    later = inspect(lab, "-p", f"{first},{filled(lab).pid}", "--merge", "--base", "before.hw")
    jobs = by_name(later.profile, "types")["Job"]
    assert jobs["grown_blocks"] == 0 and not any(row["grown_blocks"] for row in jobs["held_by"])


def test_options_for_the_new_look_leave_the_base_alone(lab: Lab) -> None:
    both = f"{filled(lab).pid},{filled(lab).pid}"
    inspect(lab, "-p", both, "-o", "apart.hw")
    assert len(inspect(lab, "-p", both, "--base", "apart.hw", "--debug-dir", lab.dir).profiles) == 2
    run = lab.run(HEAPWATCH, "inspect", "-p", both, "--merge", "--base", "apart.hw")
    assert run.wait() == 1 and "leave out --merge" in run.stderr


def test_a_base_of_another_depth_tells_nothing_of_types(lab: Lab) -> None:
    target = filled(lab)
    target.step("queue 100000")
    inspect(lab, "-p", target.pid, "--max-memory", "1M", "-o", "before.hw")
    target.step("audits 1234")
    text = inspect(lab, "-p", target.pid, "--base", "before.hw").stdout
    assert "cannot tell which types have grown" in text


def test_several_processes_apart_and_merged(lab: Lab) -> None:
    pids = f"{filled(lab).pid},{filled(lab).pid}"
    apart = inspect(lab, "-p", pids).profiles
    assert [held_by(profile, "Order") for profile in apart] == [{"g_orders": 3000}] * 2

    merged = inspect(lab, "-p", pids, "--merge").profile
    assert merged["process_count"] == 2 and held_by(merged, "Order") == {"g_orders": 6000}


def test_past_the_memory_cap_there_are_totals_and_types(lab: Lab) -> None:
    target = filled(lab)
    target.step("queue 100000")
    whole = inspect(lab, "-p", target.pid).profile["contents"]

    profile = inspect(lab, "-p", target.pid, "--max-memory", "1M").profile
    contents = profile["contents"]
    assert (contents["blocks"], contents["bytes"]) == (whole["blocks"], whole["bytes"])
    assert by_name(profile, "types")["Order"]["blocks"] == 3000
    assert not contents["holders"] and "--max-memory" in warnings_of(profile)

    profile = inspect(lab, "-p", target.pid, "--max-memory", "1M", "--leaks", status=1).profile
    assert not profile["contents"]["stopped"] and "No block is called" in warnings_of(profile)


def test_contents_are_shown_only_by_peek_and_only_in_print(lab: Lab) -> None:
    target = lab.workload("holders")
    target.step("names 30000", "audits 3000")
    assert "secret" not in inspect(lab, "-p", target.pid).stdout

    files = [lab.dir / f"peeked.{ending}" for ending in ("txt", "hw", "folded")]
    result = inspect(lab, "-p", target.pid, "--peek", *(f"--output={path}" for path in files))
    assert "secret of an audit" in result.stdout and "a name" not in result.stdout
    for path in (*files, result.json_path):
        assert b"g_audit" in path.read_bytes() and b"secret" not in path.read_bytes()


@pytest.mark.parametrize("share, depth", [(0.5, "pages"), (1.5, "types")])
def test_a_process_that_ends_meanwhile_gives_what_is_certain(
    lab: Lab, share: float, depth: str
) -> None:
    target = lab.workload("holders")
    target.step("orders 100000")
    rss_bytes = smaps_bytes(target.pid)
    env = {
        "LD_PRELOAD": str(workload_path("libkill_reading.so")),
        "KILL_PID": str(target.pid),
        "KILL_AFTER": str(int(share * rss_bytes)),
    }

    profile = inspect(lab, "-p", target.pid, env=env).profile
    assert profile["contents"]["depth"] == depth
    assert profile["memory"]["rss_bytes"] == pytest.approx(rss_bytes, rel=0.1)
    assert "ended" in warnings_of(profile) and profile["end"]["reason"] == "exited"
    if depth == "types":
        assert by_name(profile, "types")["Order"]["blocks"] == 100000
    else:
        assert profile["contents"]["blocks"] is None


def test_pages_that_come_during_the_walk_get_a_warning(lab: Lab) -> None:
    target = lab.workload("holders")
    target.step("orders 100000")
    env = {
        "LD_PRELOAD": str(workload_path("libkill_reading.so")),
        "KILL_AFTER": str(10 * MIB),
    }
    run = lab.spawn(HEAPWATCH, "inspect", "-p", target.pid, "-o", "changed.json", env=env)
    run.wait_for(lambda: run.state == "T", "its pause")
    target.step("orders 100000")
    run.signal(signal.SIGCONT)
    assert run.wait() == 0
    warnings = warnings_of(read_profile(lab.dir / "changed.json"))
    assert re.search(r"4\d\.\d MiB of its pages came or went", warnings)


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "arguments, remedy",
    [
        ("", "give -p PID or a CORE"),
        ("4242", "use -p 4242"),
        ("-p 1 core", "give -p PID or a CORE"),
        ("core -d 5", "compare two with --base"),
        ("-p 1 --root /", "is for a core"),
        ("-p 1 -i 1", "add -d"),
        ("-p 1 --peek -f json", "printed text report"),
        ("-p 1 --inject", "does not apply"),
        ("-p 1 -o x.syscap", "while recording"),
    ],
)
def test_wrong_usage_names_the_remedy(lab: Lab, arguments: str, remedy: str) -> None:
    run = lab.run(HEAPWATCH, "inspect", *arguments.split())
    assert run.wait() == 2 and remedy in run.stderr
