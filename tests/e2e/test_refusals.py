"""What cannot be profiled gets the real cause and a remedy, from a run and from `doctor`."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import pytest

from harness import HEAPWATCH, Lab, Process, last_ledger, wait_until, workload_path
from harness.breakpoints import changed_code
from harness.process import Word
from harness.targets import assert_refused, try_attach

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def assert_doctor_objects(doctor: Process, *patterns: str) -> None:
    assert doctor.wait() == 1, doctor.stdout
    for pattern in patterns:
        assert re.search(pattern, doctor.stdout), doctor.stdout


def assert_both_object(lab: Lab, heapwatch: Sequence[Word], pid: int, *patterns: str) -> None:
    assert_refused(lab.run(*heapwatch, "-p", pid, "-d", "1"), *patterns)
    assert_doctor_objects(lab.run(*heapwatch, "doctor", "-p", pid), *patterns)


def test_not_root(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    assert_both_object(lab, [*NOBODY, shutil.copy(HEAPWATCH, lab.dir)], target.pid, "sudo|as root")


def test_a_user_who_could_not_let_a_halted_process_go_on(lab: Lab) -> None:
    granted = "+sys_admin,+sys_ptrace,+dac_override"
    user = [*NOBODY, f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    target = lab.workload("lifecycle")
    assert_both_object(lab, [*user, shutil.copy(HEAPWATCH, lab.dir)], target.pid, "CAP_KILL")


@pytest.mark.parametrize(
    "dropped, named",
    [
        ("-bpf,-sys_admin", "CAP_BPF|CAP_SYS_ADMIN"),
        ("-perfmon,-sys_admin", "CAP_PERFMON|CAP_SYS_ADMIN"),
        ("-sys_ptrace", "CAP_SYS_PTRACE"),
    ],
)
def test_capability_missing(lab: Lab, dropped: str, named: str) -> None:
    target = lab.workload("lifecycle")
    assert_both_object(lab, ["setpriv", f"--bounding-set={dropped}", HEAPWATCH], target.pid, named)


def test_no_such_process(lab: Lab) -> None:
    beyond = int(Path("/proc/sys/kernel/pid_max").read_text()) - 1
    assert not Path(f"/proc/{beyond}").exists()
    assert_both_object(lab, [HEAPWATCH], beyond, str(beyond), "(?i)no (such )?process")


def test_a_32_bit_target(lab: Lab) -> None:
    target = lab.spawn(workload_path("sleeper32"))
    target.wait_for(lambda: target.state == "S", "its sleep")
    assert_both_object(lab, [HEAPWATCH], target.pid, "32-bit")
    assert target.running and changed_code(target.pid) == {}


def test_a_target_that_has_ended_but_is_not_yet_reaped(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    target.process.close_stdin()
    wait_until(lambda: target.process.state == "Z", "its end")
    assert_refused(try_attach(lab, target.pid), "ended|exited")


@pytest.mark.vm
def test_doctor_finds_nothing_wrong_here(lab: Lab) -> None:
    doctor = lab.run(HEAPWATCH, "doctor")
    assert doctor.wait() == 0, doctor.stdout
    assert "BTF" in doctor.stdout


def test_doctor_describes_a_process_and_leaves_it_untouched(lab: Lab) -> None:
    target = lab.workload("busy", env={"LD_PRELOAD": "libjemalloc.so.2"})
    target.step("start 1")
    doctor = lab.run(HEAPWATCH, "doctor", "-p", target.pid)
    assert doctor.wait() == 0, doctor.stdout
    for topic in ("libjemalloc.so.2", "symbols", "slowdown", "--budget"):
        assert topic in doctor.stdout
    assert re.search(r"symbols +(all|\d+ of) \d+ call sites seen have names", doctor.stdout)
    assert changed_code(target.pid) == {}
    target.step("progress 1000", "stop")


def test_doctor_explains_a_go_program(lab: Lab) -> None:
    target = lab.spawn(workload_path("pure_go"))
    assert_doctor_objects(lab.run(HEAPWATCH, "doctor", "-p", target.pid), r"\bGo\b")


def test_doctor_sees_a_patched_function(lab: Lab) -> None:
    target = lab.workload("lifecycle")
    target.step("patch")
    assert_doctor_objects(lab.run(HEAPWATCH, "doctor", "-p", target.pid), "patched|differ")


@pytest.mark.vm
def test_no_btf(lab: Lab) -> None:
    hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    without_btf: list[Word] = ["unshare", "--mount", "sh", "-c", hide, "sh", HEAPWATCH]
    assert_both_object(lab, without_btf, lab.workload("lifecycle").pid, "CONFIG_DEBUG_INFO_BTF")


@pytest.mark.vm_only
@pytest.mark.usefixtures("links")
def test_hardening_sysctls_do_not_stop_root(lab: Lab) -> None:
    strictest = {
        "kernel/perf_event_paranoid": "3",
        "kernel/unprivileged_bpf_disabled": "2",
        "kernel/kptr_restrict": "2",
        "kernel/yama/ptrace_scope": "2",
        "net/core/bpf_jit_harden": "2",
    }
    for name, value in strictest.items():
        setting = Path("/proc/sys", name)
        lab.callback(setting.write_text, setting.read_text())
        setting.write_text(value)
    result = lab.launch([workload_path("lifecycle"), "keep 10 100", "drop 3"])
    result.profile.assert_totals_match(last_ledger(result.stdout))


@pytest.mark.vm_only
@pytest.mark.last
def test_lockdown(lab: Lab) -> None:
    """Secure Boot's level lets heapwatch work; the one above does not. There is no way back."""
    lockdown = Path("/sys/kernel/security/lockdown")
    target = lab.workload("lifecycle")
    lockdown.write_text("integrity")
    watch = lab.attach(target.pid)
    ledger = target.step("keep 10 100")
    watch.stop().profile.assert_totals_match(ledger)

    lockdown.write_text("confidentiality")
    assert_both_object(lab, [HEAPWATCH], target.pid, "(?i)lockdown")
