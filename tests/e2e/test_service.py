"""The daemon: watches, reloads, its state directory and its failures."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import HEAPWATCH, Lab, Workload, wait_until, workload_path
from harness.breakpoints import changed_code, wait_until_unprobed
from harness.cgroup import Cgroup
from harness.service import Service, private_copy, section, start_target, watch_section
from harness.targets import fork


def test_running_and_restarted_processes_leave_reports(lab: Lab) -> None:
    first = start_target(lab)
    bystander = start_target(lab, "other")
    service = Service(lab, watch_section(lab))
    service.wait_for_state("profiled", first.pid)
    ledger = first.step("keep 100 48", "drop 15")
    service.profile(first.pid).assert_totals_match(ledger)
    first.begin("exit 7")

    report = service.wait_for_report(first.pid, "exited with status 7")
    service.process.wait_for_stderr(r"^ *1 .* keep ")
    assert " keep " in report.read_text()
    assert report.with_suffix(".html").read_text().lower().startswith("<!doctype html")
    service.saved(report.with_suffix(".hw")).assert_totals_match(ledger)
    assert service.profile(first.pid)["end"]["status"] == 7

    second = start_target(lab)
    service.wait_for_state("profiled", second.pid)
    assert service.states() == {second.pid: "profiled"}
    bystander.assert_untouched()
    service.stop()
    second.assert_untouched()
    service.wait_for_report(second.pid, "is no longer profiled")
    assert not service.socket.exists()
    assert service.state.stat().st_mode & 0o777 == 0o700
    assert [file.stat().st_mode & 0o777 for file in service.state.iterdir()] == [0o600] * 6


def test_watches_by_name_unit_and_cgroup(lab: Lab) -> None:
    unique = lab.dir.name.removeprefix("heapwatch-test-")
    group = Cgroup.unified(lab)
    unit = Cgroup(lab, group.path / f"{unique}.service")
    plain = Cgroup(lab, group.path / "plain")
    named, in_unit, in_group, outside = (
        start_target(lab, name) for name in (f"a-long-name-{unique}", "b", "c", "d")
    )
    service = Service(
        lab,
        section("watch named", {"name": f"a-long-*-{unique}"}),
        section("watch unit", {"unit": unique, "when_growing": "1G/1m"}),
        section("watch group", {"cgroup": cgroup_of(lab, group), "when_growing": "1G/1m"}),
    )
    unit.add(in_unit.pid)
    plain.add(in_group.pid)
    service.wait_for_state("followed", in_unit.pid, in_group.pid)
    service.wait_for_state("profiled", named.pid)

    assert watches_of(service) == {named.pid: "named", in_unit.pid: "unit", in_group.pid: "group"}
    assert service.profile(named.pid)["mode"] == "sampled"
    outside.assert_untouched()


def watches_of(service: Service) -> dict[int, str]:
    return {row["pid"]: row["watch"] for row in service.ask_json("status")["processes"]}


def test_watches_by_command_line_user_and_any_cgroup(lab: Lab) -> None:
    sleep = private_copy(lab, Path("/bin/sleep"), "app")
    group = Cgroup.with_memory_limit(lab, 1 << 30)
    worded, grouped, other = (lab.spawn(sleep, "1h", last) for last in ("80", "81", "8080"))
    owned = lab.spawn(sleep, "1h", preexec_fn=lambda: os.setresuid(0, 65534, 0))
    group.add(grouped.pid)
    keys = {"exe": sleep, "when_growing": "1G/1m", "inspect": "no"}
    service = Service(
        lab,
        section("watch words", keys | {"cmdline": "app 1? 80"}),
        section("watch user", keys | {"user": "nobody"}),
        section("watch group", keys | {"cgroup": group.path}),
        section("watch rest", keys | {"cgroup": "/", "user": 0}),
    )
    assert watches_of(service) == {
        worded.pid: "words",
        owned.pid: "user",
        grouped.pid: "group",
        other.pid: "rest",
    }


def test_a_pid_that_comes_round_again_does_not_match(lab: Lab) -> None:
    parent = start_target(lab, workload="lifecycle")
    pid = fork(parent)
    own: dict[str, object] = {"exe": parent.process.argv[0], "when_growing": "1G/1m", "inspect": "no"}
    watches = section("watch one", own | {"pid": pid}), section("watch rest", own)
    service = Service(lab, *watches)
    assert watches_of(service) == {pid: "one", parent.pid: "rest"}

    parent.step("exit 0")
    service.process.wait_for(lambda: pid not in service.states(), "its end")
    assert f"there is no process {pid};" in service.ask("status").stdout
    assert fork(parent, pid) == pid
    service.wait_for_state("followed", pid)
    assert watches_of(service)[pid] == "rest"

    another = f"process {pid} (app) started after its pid was written"
    check = lab.run(HEAPWATCH, "daemon", "--check", "-c", service.config)
    assert check.wait() == 0 and f"\npid = {pid}\n" in check.stdout and another in check.stderr
    service.configure(*watches, keep="1d")
    assert another in service.reload()
    assert another in service.ask("status").stdout
    assert watches_of(service)[pid] == "rest"


def cgroup_of(lab: Lab, group: Cgroup) -> str:
    """Its path within the hierarchy, as the kernel spells it."""
    script = f"echo $$ > {group.path}/cgroup.procs; sed -n 's/^0:://p' /proc/self/cgroup"
    path = lab.run("sh", "-c", script).stdout.strip()
    assert path.endswith(lab.dir.name)
    return path


def test_only_what_grows_is_probed_and_then_let_go(lab: Lab) -> None:
    grower, idler = start_target(lab), start_target(lab)
    service = Service(lab, watch_section(lab, when_growing="20M/1m", profile_for="5s"))
    service.wait_for_state("followed", grower.pid, idler.pid)
    idler.step("keep 1000 1000")
    grower.assert_untouched()

    grower.step("keep 30000 1000")
    service.process.wait_for_stderr(rf"\({grower.pid}\) has grown by")
    service.process.wait_for_stderr(rf"\({grower.pid}\) is being profiled")
    grower.step("keep_more 10 500")
    assert "keep_more" in service.wait_for_report(grower.pid, "is no longer").read_text()
    service.wait_for_state("followed", grower.pid, idler.pid)
    wait_until_unprobed(grower.pid)
    assert f"({idler.pid})" not in service.process.stderr


def test_a_growing_stack_is_warned_of_once(lab: Lab) -> None:
    target = start_target(lab, workload="service")
    target.step("prepare 0 1 100")
    service = Service(lab, watch_section(lab))
    service.wait_for_state("profiled", target.pid)
    target.begin("work 60000")
    service.process.wait_for_stderr(r"is growing by \+.*/h, allocated in leak service.c")
    service.stop()
    assert service.process.stderr.count("allocated in leak ") == 1


def test_a_process_over_its_budget_is_let_go_and_tried_again_later(lab: Lab) -> None:
    target = start_target(lab)
    service = Service(lab, watch_section(lab, budget="5%"))
    service.wait_for_state("profiled", target.pid)
    target.begin("churn 100000000000 64")
    service.wait_for_report(target.pid, "was detached for its slowdown budget")
    service.wait_for_state("over_budget", target.pid)
    wait_until_unprobed(target.pid)

    target.process.pause()
    service.wait_for_state("profiled", target.pid)


def test_a_process_with_no_allocator_gets_its_touches(lab: Lab) -> None:
    go = lab.spawn(private_copy(lab, workload_path("pure_go"), "app-go"))
    service = Service(lab, watch_section(lab))
    service.wait_for_state("profiled", go.pid)
    for _ in range(20):
        go.send("")
    wait_until(lambda: service.profile(go.pid).stacks("main.main", "touches"), "its touches")
    wait_until(lambda: int(service.profile(go.pid)["duration_ns"]) > 2e9, "its profile to last")
    assert "no longer profiled" not in service.process.stderr


def test_limits_refusals_and_exec(lab: Lab) -> None:
    go = lab.spawn(private_copy(lab, Path("/bin/dash"), "go-script"))
    shell = lab.spawn(private_copy(lab, Path("/bin/dash"), "app-shell"))
    strict = watch_section(lab, "go", touches="no")
    service = Service(lab, watch_section(lab, max_processes=1), strict)
    service.wait_for_state("profiled", shell.pid, go.pid)
    go.send(f"exec {private_copy(lab, workload_path('pure_go'), 'go')}")
    queued = start_target(lab)
    service.wait_for_state("waiting", queued.pid)

    shell.send(f"exec {workload_path('blocks')}")
    successor = Workload(shell)
    service.wait_for_report(shell.pid, "called exec")
    assert service.profile(shell.pid)["comm"] == "blocks"
    assert service.states()[queued.pid] == "waiting"
    successor.finish()
    service.wait_for_state("profiled", queued.pid)

    service.wait_for_state("refused", go.pid)
    assert re.search(rf"{go.pid} was refused: .*\bGo\b", service.ask("status").stdout)
    go.send(str(private_copy(lab, workload_path("blocks"), "gone-on")))
    service.wait_for_state("profiled", go.pid)


@pytest.mark.parametrize("state, keys", [("profiled", {}), ("followed", {"when_growing": "1G/1m"})])
def test_an_earlier_watch_takes_over(lab: Lab, state: str, keys: dict[str, str]) -> None:
    resident = start_target(lab, "app-resident")
    shell = lab.spawn(private_copy(lab, Path("/bin/dash"), "app-shell"))
    general, server = watch_section(lab, **keys), watch_section(lab, "app-server")
    service = Service(lab, server, general)
    service.wait_for_state(state, resident.pid, shell.pid)

    shell.send(f"exec {private_copy(lab, workload_path('blocks'), 'app-server')}")
    service.process.wait_for_stderr(rf"\[app-server\] .*\({shell.pid}\) is being profiled")

    service.configure(server, general, watch_section(lab, "app-resident"))
    service.reload()
    assert "or only those of earlier watches" in service.ask("status").stdout
    service.configure(server, watch_section(lab, "app-resident"), general)
    service.reload()
    service.process.wait_for_stderr(r"\[app-resident\] .* is being profiled")
    ledger = resident.step("keep 100 48")
    service.profile(resident.pid).assert_totals_match(ledger)


def test_exe_matches_through_links_and_without_a_main_thread(lab: Lab) -> None:
    linked, in_linked = start_target(lab, "v1"), start_target(lab, "worker-1")
    headless = start_target(lab, workload="lifecycle")
    headless.step("leave_thread")
    (lab.dir / "current").symlink_to("bin/v1")
    (lab.dir / "release").symlink_to("bin")
    service = Service(
        lab,
        watch_section(lab, "file", exe=lab.dir / "current", when_growing="1G/1m"),
        watch_section(lab, "folder", exe=lab.dir / "release/worker-*", when_growing="1G/1m"),
        watch_section(lab, when_growing="1G/1m"),
    )
    assert watches_of(service) == {linked.pid: "file", in_linked.pid: "folder", headless.pid: "app"}


def test_systemds_child_is_left_alone_until_it_is_the_program(lab: Lab) -> None:
    child = lab.spawn(private_copy(lab, Path("/bin/dash"), "systemd"))
    child.send("printf '(app)' > /proc/self/comm; echo renamed")
    child.wait_for_stdout("renamed")
    service = Service(lab, watch_section(lab, exe=lab.dir / "bin/*"))
    assert service.states() == {}
    child.send(f"exec {private_copy(lab, workload_path('blocks'), 'app')}")
    service.wait_for_state("profiled", child.pid)


def test_each_worker_of_a_forking_server_has_its_own_profile(lab: Lab) -> None:
    parent = start_target(lab, workload="lifecycle")
    service = Service(lab, watch_section(lab))
    service.wait_for_state("profiled", parent.pid)
    ledger = parent.step("keep 10 100")
    worker = fork(parent)
    service.wait_for_state("profiled", worker)
    workers_ledger = parent.step("keep_later 5 50")
    service.profile(worker).assert_totals_match(workers_ledger)
    service.profile(parent.pid).assert_totals_match(ledger)


def test_a_watch_names_its_allocator_and_its_debug_files(lab: Lab) -> None:
    pooled = start_target(lab, "pooled", "own_allocator")
    program = private_copy(lab, workload_path("blocks"), "app")
    symbols = lab.dir / "symbols"
    symbols.mkdir()
    for words in (
        ("--only-keep-debug", program, symbols / "app.debug"),
        ("--strip-all", f"--add-gnu-debuglink={symbols}/app.debug", program),
    ):
        assert lab.run("objcopy", *words).wait() == 0
    stripped = start_target(lab)
    service = Service(
        lab,
        watch_section(lab, "pooled", allocator="pooled:pool_"),
        watch_section(lab, debug_dir=symbols),
    )
    service.wait_for_state("profiled", pooled.pid, stripped.pid)
    for target, command in (pooled, "use 101 40"), (stripped, "keep 100 48"):
        ledger = target.step(command)
        service.profile(target.pid).assert_totals_match(ledger)


def test_reloading(lab: Lab) -> None:
    kept, dropped, added = (start_target(lab, name) for name in ("kept", "dropped", "added"))
    service = Service(lab, watch_section(lab, "kept"), watch_section(lab, "dropped"))
    service.wait_for_state("profiled", kept.pid, dropped.pid)
    ledger = kept.step("keep 10 100")

    service.configure(watch_section(lab, "added", colour="blue"))
    assert f"{service.config}:9: unknown key 'colour'" in service.reload()
    assert service.states() == {kept.pid: "profiled", dropped.pid: "profiled"}

    watches = watch_section(lab, "added"), watch_section(lab, "kept")
    service.configure(*watches, listen="127.0.0.1:0", state_dir=lab.dir / "elsewhere")
    assert f"state_dir stays {service.state} until" in service.reload()
    service.wait_for_state("profiled", added.pid)
    assert service.states() == {kept.pid: "profiled", added.pid: "profiled"}
    dropped.assert_untouched()
    service.profile(kept.pid).assert_totals_match(ledger)
    assert service.get("/metrics")[0] == 200


def test_sigkill_loses_one_interval_and_harms_nothing(lab: Lab) -> None:
    target = start_target(lab)
    service = Service(lab, watch_section(lab), listen="127.0.0.1:0")
    service.wait_for_state("profiled", target.pid)
    ledger = target.step("keep 100 48")

    # Over HTTP only the intervals' snapshots show. By the second, the first has been saved.
    for command, blocks in ("churn 1 1", 101), ("churn 1 1", 102):
        target.step(command)
        series = f'allocs_total{{watch="app",comm="app",pid="{target.pid}"}}'
        service.process.wait_for(lambda: service.metrics().get(series) == blocks, "an interval")
    target.begin("churn 300000 64")
    service.process.signal(signal.SIGKILL)
    service.process.wait()

    assert target.reply()["churn"]["frees"] == 300002
    wait_until_unprobed(target.pid)
    [capture] = service.state.glob("*.hw")
    service.saved(capture).assert_matches(ledger)

    # Its socket and its lock are in no successor's way.
    Service(lab, watch_section(lab)).wait_for_state("profiled", target.pid)


def test_gates_go_into_workers_and_outlast_a_killed_service(lab: Lab) -> None:
    target = start_target(lab, workload="lifecycle")
    watch = watch_section(lab, mode="inject", sample_bytes=1)
    killed = Service(lab, watch)
    killed.wait_for_state("profiled", target.pid)
    worker = fork(target)
    killed.wait_for_state("profiled", worker)
    killed.process.signal(signal.SIGKILL)
    killed.process.wait()

    service = Service(lab, watch)
    service.wait_for_state("profiled", target.pid, worker)
    ledger = target.step("keep 100 48")
    service.profile(worker).assert_totals_match(ledger)
    service.stop()
    assert changed_code(target.pid) == changed_code(worker) == {}
    target.step("exit 0")
    assert target.finish() == 0


def test_a_capture_is_readable_after_a_kill_just_as_its_log_began(lab: Lab) -> None:
    target = start_target(lab)
    service = Service(lab, watch_section(lab))
    service.wait_for_state("profiled", target.pid)
    ledger = target.step("keep 100 48")
    service.stop()

    [capture] = service.state.glob("*.hw")
    killed = "PRAGMA journal_mode = WAL; CREATE TABLE lost (x);", ".system kill -KILL $PPID"
    assert lab.run("sqlite3", capture, *killed).wait() == -signal.SIGKILL
    os.truncate(f"{capture}-wal", 32)
    service.saved(capture).assert_totals_match(ledger)


def test_a_full_disk_stops_no_profiling(lab: Lab) -> None:
    state = lab.dir / "state"
    state.mkdir()
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", state])
    lab.callback(lambda: subprocess.check_call(["umount", "--lazy", state]))
    target, brief = start_target(lab), start_target(lab)
    service = Service(lab, watch_section(lab))
    service.process.wait_for(lambda: len(list(state.glob("*.hw"))) == 2, "captures")

    lab.spawn("sh", "-c", f"while :; do cat /dev/zero >> {state}/filler 2>&-; sleep .01; done")
    filling = lab.processes[-1]
    service.process.wait_for_stderr("No space left on device.*Profiling goes on")
    ledger = target.step("keep 100 48")
    service.profile(target.pid).assert_totals_match(ledger)
    brief.step("keep_more 5 5000")
    brief.finish()
    service.process.wait_for_stderr(rf"(?s)\({brief.pid}\) exited.* keep_more ")
    service.process.wait_for(lambda: "Saving fails" in service.ask("status").stdout, "the status")

    filling.kill()
    (state / "filler").unlink()
    target.finish()
    report = service.wait_for_report(target.pid)
    service.saved(report.with_suffix(".hw")).assert_totals_match(ledger)


def test_files_are_kept_within_keep_and_max_disk(lab: Lab) -> None:
    state = lab.dir / "state"
    state.mkdir()
    now = state.stat().st_mtime
    ages = {"expired": 3 * 86400, "older": 7200, "newer": 3600}
    for name, age in ages.items():
        file = state / f"20200101T000000Z-app-{name}-1.hw"
        file.write_bytes(bytes(600_000))
        os.utime(file, (now - age, now - age))
    (state / "notes.txt").write_bytes(bytes(5_000_000))
    os.utime(state / "notes.txt", (0, 0))
    (state / ".heapwatch-abc123").touch()

    def left() -> set[str]:
        return {file.name.removeprefix("20200101T000000Z-app-") for file in state.iterdir()}

    service = Service(lab, keep="2d")
    service.process.wait_for(lambda: left() == {"notes.txt", "older-1.hw", "newer-1.hw"}, "keep")
    service.configure(keep="2d", max_disk="1M")
    service.reload()
    service.process.wait_for(lambda: left() == {"notes.txt", "newer-1.hw"}, "max_disk")


def test_an_out_of_memory_kill_is_explained(lab: Lab) -> None:
    group = Cgroup.with_memory_limit(lab, 32 << 20)
    target = start_target(lab)
    group.add(target.pid)
    service = Service(lab, watch_section(lab, mode="sampled"))
    service.wait_for_state("profiled", target.pid)
    target.begin("keep 1000000 2000")
    report = service.wait_for_report(target.pid, "was killed for lack of memory")
    assert " keep " in report.read_text()


def test_many_at_once_and_nothing_left_behind(lab: Lab) -> None:
    resident = start_target(lab)
    service = Service(lab, watch_section(lab), max_disk="2M")

    def descriptors_after_a_crowd(count: int) -> int:
        crowd = [start_target(lab) for _ in range(count)]
        service.wait_for_state("profiled", resident.pid, *(target.pid for target in crowd))
        for number, target in enumerate(crowd, 1):
            target.step(f"keep {number} 100")
        processes = service.ask_json("snapshot")["processes"]
        assert {process["pid"]: process["totals"]["live_blocks"] for process in processes} == {
            target.pid: number for number, target in enumerate([resident, *crowd])
        }
        for target in crowd:
            target.finish()
        for target in crowd:
            service.wait_for_report(target.pid)
        return service.descriptors()

    few = descriptors_after_a_crowd(2)
    descriptors_after_a_crowd(50)
    service.process.wait_for(lambda: service.descriptors() <= few, "descriptors to be closed")
    service.stop()
    assert sum(file.stat().st_size for file in service.state.iterdir()) <= 2 << 20


def test_following_holds_nothing_of_a_process(lab: Lab) -> None:
    service = Service(lab, watch_section(lab, when_growing="50M/10m"))
    idle = service.descriptors()
    sleep = private_copy(lab, Path("/bin/sleep"), "app")
    pids = [lab.spawn(sleep, 600).pid for _ in range(200)]
    service.wait_for_state("followed", *pids)
    service.process.wait_for(lambda: service.descriptors() <= idle, "no more descriptors")
    assert service.anonymous_bytes() < 40e6
    assert changed_code(pids[0]) == {}


@pytest.mark.parametrize("key, cause", [("state_dir", "in use"), ("socket", "another heapwatch")])
def test_a_second_service_is_refused(lab: Lab, key: str, cause: str) -> None:
    service = Service(lab)
    service.configure(**{key: lab.dir / "second"})
    second = lab.run(HEAPWATCH, "daemon", "-c", service.config)
    assert second.wait() == 1 and cause in second.stderr
    assert json.loads(service.ask("status", "-f", "json").stdout)["watches"] == []
