"""The daemon's looks: before it probes, and at processes that have no probes."""

import json
import os
import re
from pathlib import Path

from harness import Lab, Workload, workload_path
from harness.breakpoints import wait_until_unprobed
from harness.process import open_files, wait_until_asleep
from harness.report import Json
from harness.service import Service, private_copy, start_target, watch_section
from test_attach_looks import hold_looks, largest_type, niceness_of, probable_function

MIB = 1 << 20
PARTS = "heap_in_use heap_free allocator stack mapped data shared file other".split()


def figures_of(service: Service, pid: int) -> dict[str, float]:
    """Of the series that have no label but the process's."""
    series, ending = service.metrics().items(), f'pid="{pid}"}}'
    return {name.partition("{")[0]: value for name, value in series if name.endswith(ending)}


def wait_for_heap(service: Service, pid: int, least_bytes: int = 0) -> dict[str, float]:
    def check() -> dict[str, float] | None:
        figures = figures_of(service, pid)
        return figures if figures.get("heap_bytes", -1) >= least_bytes else None

    return service.process.wait_for(check, "a look")


def row_of(service: Service, pid: int) -> Json:
    [row] = [row for row in service.ask_json("status")["processes"] if row["pid"] == pid]
    assert isinstance(row, dict)
    return row


def has_bpf(service: Service) -> bool:
    return any("bpf" in Path(path).name for path in open_files(service.process.pid))


def test_free_memory_is_not_probed_but_a_leak_is(lab: Lab) -> None:
    target = start_target(lab, workload="heap_ledger")
    target.step("keep 0 30000 1000")
    service = Service(lab, watch_section(lab, when_growing="20M/1m"), listen="127.0.0.1:0")
    wait_for_heap(service, target.pid)

    # It must not see the moment at which all of that is in use.
    service.process.pause()
    target.step("fragment 0 60000 1000")
    service.process.resume()
    service.process.wait_for_stderr(rf"\({target.pid}\) has grown by .* not probed: .* free memory")
    assert re.search(rf"^{target.pid} has grown .* free memory", service.ask("status").stdout, re.M)
    assert row_of(service, target.pid)["state"] == "followed"
    assert "being profiled" not in service.process.stderr and not has_bpf(service)

    target.step("keep 0 30 1000000", "keep 0 100000 1000")
    service.wait_for_state("profiled", target.pid)
    assert row_of(service, target.pid)["note"] is None


def test_a_process_without_probes_has_metrics_and_a_report(lab: Lab) -> None:
    target = start_target(lab, 'app"\\\n')
    target.step("keep 5000 1000")
    service = Service(lab, watch_section(lab, when_growing="1G/1m"), listen="127.0.0.1:0")
    figures = wait_for_heap(service, target.pid)

    assert sum(figures[f"resident_{part}_bytes"] for part in PARTS) == figures["resident_bytes"]
    assert 5000 * 1000 <= figures["resident_heap_in_use_bytes"] < 5 * MIB
    assert {"resident_returnable_bytes", "swapped_bytes"} <= figures.keys()
    assert "live_bytes" not in figures
    assert row_of(service, target.pid)["heap_in_use_bytes"] >= 5000 * 1000
    held = [value for name, value in service.metrics().items() if 'holder="held"' in name]
    assert held == [5000 * 1000]

    check = lab.spawn("promtool", "check", "metrics")
    check.send(service.get("/metrics")[1].decode().rstrip())
    check.close_stdin()
    assert check.wait() == 0, check.stderr

    profile = service.profile(target.pid)
    assert (profile["method"], largest_type(profile)["blocks"]) == ("none", 5000)
    [served] = json.loads(service.get(f"/report.json?pid={target.pid}")[1])["processes"]
    assert served["contents"]["types"][0]["holder"] == "held"
    for link in re.findall('href="(.*?)"', service.get("/")[1].decode()):
        assert service.get(f"/{link}")[0] == 200, link
    assert not has_bpf(service)
    target.assert_untouched()

    target.finish()
    service.process.wait_for(lambda: not figures_of(service, target.pid), "its series to go")


def test_a_profile_has_looks_which_go_on_after_it(lab: Lab) -> None:
    target = start_target(lab)
    target.step("keep 2000 1000")
    service = Service(lab, watch_section(lab, profile_for="5s"), listen="127.0.0.1:0")
    service.process.wait_for_stderr("is being profiled")
    ledger = target.step("keep_more 20 1000")
    report = service.wait_for_report(target.pid, "is no longer")
    assert probable_function(largest_type(service.saved(report.with_suffix(".hw")))) == "keep_more"

    wait_until_unprobed(target.pid)
    target.step("keep 1000 1000")
    wait_for_heap(service, target.pid, 3020 * 1000)
    profile = service.profile(target.pid)
    assert profile.usage("keep_more") == ledger["keep_more"]
    assert largest_type(profile)["blocks"] == 3020
    assert probable_function(largest_type(profile)) == "keep_more"
    assert any("The probes came off" in warning for warning in profile["quality"]["warnings"])


def test_a_look_does_not_outlive_its_program(lab: Lab) -> None:
    shell = lab.spawn(private_copy(lab, Path("/bin/dash"), "app-shell"))
    service = Service(lab, watch_section(lab, when_growing="1G/1m"), listen="127.0.0.1:0")
    wait_for_heap(service, shell.pid)

    # A look at the half-filled heap would have holders of its own, which then go.
    service.process.pause()
    shell.send(f"exec {private_copy(lab, workload_path('blocks'), 'app')}")
    Workload(shell).step("keep 5000 1000")
    wait_until_asleep(shell.pid)
    service.process.resume()
    wait_for_heap(service, shell.pid, 5000 * 1000)

    # A later look at the same program would list the shell's holders as gone.
    holders = service.profile(shell.pid)["contents"]["holders"]
    assert holders[0]["name"] == "held" and all(row["retained_blocks"] for row in holders)


def test_a_look_that_hangs_holds_up_nothing_else(lab: Lab) -> None:
    hold, env = hold_looks(lab)
    hold.touch()
    lab.env |= env
    followed = start_target(lab, "idle")
    service = Service(lab, watch_section(lab, "idle", when_growing="1G/1m"), watch_section(lab))
    service.process.wait_for_stderr("a look is held")
    pid = service.process.pid
    assert niceness_of(pid, "inspector") == os.getpriority(os.PRIO_PROCESS, pid)

    target = start_target(lab)
    service.wait_for_state("profiled", target.pid)
    ledger = target.step("keep 10 100")
    service.profile(target.pid).assert_totals_match(ledger)
    assert service.states()[followed.pid] == "followed"
    assert "reloaded" in service.reload()


def test_inspect_no_takes_no_look(lab: Lab) -> None:
    hold, env = hold_looks(lab)
    hold.touch()
    lab.env |= env
    target = start_target(lab)
    service = Service(lab, watch_section(lab, when_growing="20M/1m", inspect="no"))
    service.wait_for_state("followed", target.pid)
    target.step("keep 30000 1000")
    service.wait_for_state("profiled", target.pid)

    assert service.profile(target.pid)["contents"] is None
    service.stop()
    assert "a look is held" not in service.process.stderr
