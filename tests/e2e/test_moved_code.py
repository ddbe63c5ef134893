"""Programs that copy their code, breakpoints and all, and run the copy."""

import shutil

import pytest

from harness import HEAPWATCH, Lab, Profile, Watch, Workload, functions, last_ledger, workload_path
from harness.targets import assert_refused, private_libc, try_attach, warnings_of

NODE_SCRIPT = """
const held = [];
process.stdin.on("data", () => {
    for (let i = 0; i < 50; i++) held.push(Buffer.allocUnsafeSlow(54321));
    console.log("holding");
});
console.log("ready");
"""


def assert_named(profile: Profile, function: str) -> None:
    stack = profile.stack(function)
    assert stack["complete"]
    assert functions(stack)[0] == function and "main" in functions(stack)


@pytest.mark.vm
def test_a_static_program_that_moves_at_its_start(lab: Lab) -> None:
    result = lab.launch([workload_path("code_mover-static"), "copy", "mremap", "keep 1000 4000"])
    assert result.profile.usage("keep") == last_ledger(result.stdout)["keep"]
    assert_named(result.profile, "keep")
    assert result.profile["quality"]["uncertain_blocks"] == 0


@pytest.mark.parametrize(
    "program, move",
    [("code_mover-static", move) for move in ("memfd 0", "memfd 1", "copy_back 1 0")]
    + [("code_mover", move) for move in ("mremap", "copy_back 0 0")],
)
def test_the_allocator_moves_after_the_attach(lab: Lab, program: str, move: str) -> None:
    target = lab.workload(program, env=private_libc(lab))
    watch = lab.attach(target.pid)
    ledger = target.step("keep 20 100", "copy 1", move, "drop 5", "keep_later 30 200")
    profile = watch.stop().profile

    profile.assert_totals_match(ledger)
    assert_named(profile, "keep_later")
    assert "not seen" not in warnings_of(profile)
    target.step("keep 1 1", "drop 1")


def test_another_users_program_goes_on_though_heapwatch_may_not_kill_it(lab: Lab) -> None:
    """As under the service's unit."""
    program = shutil.copy(workload_path("code_mover-static"), lab.dir)
    target = Workload(lab.spawn(program, user=65534))
    report = lab.dir / "report.json"
    argv = ["setpriv", "--bounding-set=-kill", HEAPWATCH, "-p", target.pid, "-o", report]
    watch = Watch(lab.spawn(*argv, "--budget", "none"), report)
    watch.process.wait_for_stderr("^heapwatch: attached")
    ledger = target.step("copy", "mremap", "keep 20 100")
    assert watch.stop().profile.usage("keep") == ledger["keep"]


def test_blocks_are_uncertain_if_moved_code_could_run_unprobed(lab: Lab) -> None:
    target = lab.workload("code_mover-static")
    watch = lab.attach(target.pid)
    ledger = target.step("keep 20 100", "copy", "copy_back 0 1", "keep_later 30 200")
    profile = watch.stop().profile

    assert profile.usage("keep_later") == ledger["keep_later"]
    assert profile["quality"]["uncertain_blocks"] == 20
    assert "were not seen for" in warnings_of(profile)
    assert "no longer" not in warnings_of(profile)


def test_moved_code_that_stays_writable_is_given_up(lab: Lab) -> None:
    target = lab.workload("code_mover-static")
    watch = lab.attach(target.pid)
    target.step("keep 20 100", "copy", "copy_back 0 1 1", "drop 20", "keep_later 30 200")
    profile = watch.stop().profile

    assert profile["totals"]["live_blocks"] == 0
    assert "no longer seen" in warnings_of(profile)


def test_a_leak_check_does_not_pass_for_code_that_was_given_up(lab: Lab) -> None:
    steps = ("keep 5 100", "drop 5", "copy", "copy_back 0 1 1", "keep 1 1")
    lab.launch([workload_path("code_mover-static"), *steps], "--fail-on-leak", status=1)


def test_a_move_under_the_leak_check(lab: Lab) -> None:
    steps = ("copy", "mremap", "keep 10 100")
    result = lab.launch([workload_path("code_mover-static"), *steps], "--fail-on-leak")
    assert result.profile.usage("keep") == last_ledger(result.stdout)["keep"]


@pytest.mark.parametrize("before", [True, False], ids=["before", "after"])
@pytest.mark.parametrize("move", ["mremap", "memfd 0", "copy_back 1 0"])
def test_frames_in_moved_code_keep_their_names(lab: Lab, move: str, before: bool) -> None:
    target = lab.workload("code_mover")
    if before:
        target.step("copy", move)
    watch = lab.attach(target.pid)
    if not before:
        target.step("copy", move)
    ledger = target.step("keep 20 100")
    assert target.finish() == 0
    profile = watch.wait().profile
    profile.assert_totals_match(ledger)
    assert_named(profile, "keep")


@pytest.mark.parametrize("launched", [True, False], ids=["launched", "attached"])
def test_node_with_large_pages(lab: Lab, launched: bool) -> None:
    command = ("node", "--use-largepages=on", "-e", NODE_SCRIPT)
    if launched:
        watch = lab.watch("--", *command)
        node = watch.process
        node.wait_for_stdout("ready")
    else:
        node = lab.spawn(*command)
        node.wait_for_stdout("ready")
        watch = lab.attach(node.pid)
    node.send("")
    node.wait_for_stdout("holding")
    node.close_stdin()

    buffers = [s for s in watch.wait().profile["stacks"] if s["size"]["max"] == 54321]
    assert sum(stack["allocs"] for stack in buffers) == 50
    for stack in buffers:
        assert "node::Start" in " ".join(functions(stack))
        assert not stack["frames"][1]["module"].startswith("[jit]")


def test_an_allocator_that_moved_before_the_attach_needs_the_gate(lab: Lab) -> None:
    target = lab.workload("code_mover-static")
    target.step("copy", "mremap")
    assert_refused(try_attach(lab, target.pid), "moved", "--inject")

    watch = lab.attach(target.pid, "--inject", "--sample-bytes", "1")
    ledger = target.step("keep 20 1000")
    profile = watch.stop().profile
    assert profile.usage("keep") == ledger["keep"]
    assert_named(profile, "keep")
    target.step("keep 1 1")


@pytest.mark.parametrize("order", [0, 1], ids=["copies first", "unprotects first"])
def test_a_hook_gets_no_breakpoint_in_its_trampoline(lab: Lab, order: int) -> None:
    target = lab.workload("code_mover-hookable")
    watch = lab.attach(target.pid)
    target.step("keep 20 100", f"hook {order}", "drop 20", "keep_later 30 200")
    profile = watch.stop().profile

    assert profile["totals"]["live_blocks"] == 0
    assert "no longer seen" in warnings_of(profile)
    target.step("keep 1 1")


def test_probes_return_to_code_that_was_only_unprotected(lab: Lab) -> None:
    target = lab.workload("code_mover-hookable")
    watch = lab.attach(target.pid)
    ledger = target.step("unprotect_briefly", "keep 30 200", "drop 5")
    watch.stop().profile.assert_totals_match(ledger)


@pytest.mark.parametrize("move", ["mremap", "memfd 1", "copy_back 0 1"])
def test_a_child_that_is_not_followed_moves_its_code(lab: Lab, move: str) -> None:
    steps = ("copy", "fork", move, "keep 10 100", "drop 10")
    result = lab.launch([workload_path("code_mover-static"), *steps])
    assert last_ledger(result.stdout)["keep"]["frees"] == 10


def test_a_program_that_moves_at_once_after_its_exec(lab: Lab) -> None:
    result = lab.launch([workload_path("code_mover-static"), "exec"])
    assert result.profiles[1].usage("keep") == last_ledger(result.stdout)["keep"]


def test_a_detach_between_the_copy_and_its_use(lab: Lab) -> None:
    target = lab.workload("code_mover-static")
    watch = lab.attach(target.pid)
    target.step("copy")
    watch.stop()
    target.step("mremap", "keep 10 100", "drop 10")
