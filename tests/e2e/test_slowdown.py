"""The estimate of what the probes cost, its notice, and --budget.

The arithmetic of a budget is in tests/unit/snapshot/cost_test.c. Here a target either does nothing but
allocate, or hardly allocates at all, so the speed of the machine cannot change a result.
"""

import re
import shutil

import pytest
from harness import HEAPWATCH, Lab, Workload, workload_path
from harness.breakpoints import changed_code
from harness.service import Service, start_target, watch_section
from harness.targets import private_libc

NOTICE = r"^heapwatch: .* is slowed down: the probes take \d.*% of a core .* slowdown of \d"
ANY_WORD_OF_COST = "slow|budget|--inject"


def busy_target(lab: Lab) -> Workload:
    """On libraries of its own: another tracer's probes there would cost it more than we can see."""
    shutil.copy("/usr/lib/x86_64-linux-gnu/libstdc++.so.6", lab.dir)
    target = lab.workload("busy", env=private_libc(lab))
    target.step("start 1")
    return target


def test_a_target_that_does_little_but_allocate_gets_the_notice(lab: Lab) -> None:
    watch = lab.attach(busy_target(lab).pid, "--budget", "None")
    watch.process.wait_for_stderr(NOTICE + ".*--inject")
    profile = watch.stop().profile
    assert profile["estimated_slowdown"] > 1
    assert 0 < profile["probe_cores"] <= 1.1
    assert profile["end"]["reason"] == "detached"


def test_budget_detaches_and_says_so(lab: Lab) -> None:
    target = busy_target(lab)
    result = lab.attach(target.pid, "--budget", "10%").wait()

    assert result.profile["end"]["reason"] == "budget"
    assert result.profile.usage("use_operators")["allocs"] > 0
    assert "above the budget of 10%" in result.stderr
    assert result.profile["contents"]["blocks"] > 0
    assert changed_code(target.pid) == {}
    target.step("progress 1000", "stop")


def test_an_attach_has_a_budget_by_default(lab: Lab) -> None:
    """With looks it goes on without probes; see test_attach_looks.py."""
    target = busy_target(lab)
    result = lab.attach(target.pid, "--no-inspect", default_budget=True).wait()

    assert result.profile["end"]["reason"] == "budget"
    assert result.profile.usage("use_operators")["allocs"] > 0
    assert re.search("default budget of 100%; --inject .* --budget none", result.stderr)
    assert changed_code(target.pid) == {}
    target.step("progress 1000", "stop")


def test_the_probes_of_other_targets_count_against_the_budget(lab: Lab) -> None:
    """The kernel passes over them all at every hit, which then is most of its cost."""
    target = busy_target(lab)
    idle = [lab.workload("blocks", env={"LD_LIBRARY_PATH": str(lab.dir)}) for _ in range(100)]
    others = [word for other in idle for word in ("-p", other.pid)]
    watch = lab.attach(idle[0].pid, *others[2:], "-p", target.pid, default_budget=True)
    watch.process.wait_for_stderr(rf"busy \({target.pid}\) is no longer probed")

    ends = [(profile["pid"], profile["end"]["reason"]) for profile in watch.stop().profiles]
    assert [end for end in ends if end[1] != "detached"] == [(target.pid, "budget")]


def test_a_launch_has_no_budget(lab: Lab) -> None:
    watch = lab.watch("--", workload_path("busy"), default_budget=True)
    target = Workload(watch.process)
    target.step("start 1")
    # The notice is due in the very window that would end a run with a budget.
    watch.process.wait_for_stderr(NOTICE)
    target.step("stop")
    target.finish()
    assert watch.wait().profile["end"]["reason"] == "exited"


def test_a_check_for_leaks_has_no_budget_and_is_not_steered_to_sampling(lab: Lab) -> None:
    watch = lab.attach(busy_target(lab).pid, "--fail-on-leak=1G", default_budget=True)
    watch.process.wait_for_stderr(NOTICE)
    assert "--inject" not in watch.process.stderr


def test_a_target_that_mostly_computes_is_within_budget(lab: Lab) -> None:
    script = """if True:
        import time
        input("ready\\n")
        until = time.process_time() + 2
        while time.process_time() < until: bytes(1000); sum(range(1_000_000))
        input("done\\n")
    """
    python = lab.spawn("/usr/bin/python3", "-c", script)
    python.wait_for_stdout("ready")
    watch = lab.attach(python.pid, "--budget", "10")
    python.send("")
    python.wait_for_stdout("done")
    result = watch.stop()

    profile = result.profile
    assert profile["end"]["reason"] == "detached"
    assert profile["totals"]["allocs"] > 0
    # Both are the probes' time: one against the process's two seconds, one against the run.
    probe_seconds = profile["probe_cores"] * profile["duration_ns"] / 1e9
    assert 0 < probe_seconds == pytest.approx(2 * profile["estimated_slowdown"], rel=0.5)
    assert not re.search(ANY_WORD_OF_COST, result.stderr)


def test_a_nearly_idle_process_is_within_any_budget(lab: Lab) -> None:
    service_target = start_target(lab, workload="quiet_server")
    service = Service(lab, watch_section(lab, budget="0.01%"))
    service.wait_for_state("profiled", service_target.pid)
    target = lab.workload("quiet_server")
    watch = lab.attach(target.pid, "--budget", "0.01%")
    demo = lab.spawn(HEAPWATCH, "--", workload_path("../examples/leaky_server"))
    sleep = lab.spawn(HEAPWATCH, "--", "sleep", 2)

    service_target.begin("answer 200")
    ledger = target.step("answer 200")
    service_target.reply()
    result = watch.stop()

    result.profile.assert_matches(ledger)
    assert result.profile["end"]["reason"] == "detached"
    assert result.profile["probe_cores"] > 0
    assert service.states() == {service_target.pid: "profiled"}
    assert (demo.wait(), sleep.wait()) == (0, 0)
    for text in (result.stdout + result.stderr, demo.stderr, sleep.stderr):
        assert re.search(r"  probes took \S+% of a core  ", text)
        assert not re.search(ANY_WORD_OF_COST, text)
    assert not re.search(ANY_WORD_OF_COST, service.process.stderr)
