"""Targets with a root and namespaces of their own, whose files heapwatch must not trust."""

import os
import random
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import HEAPWATCH, Lab, Profile, Watch, Workload, functions, workload_path
from harness.targets import fork, wait_for_probes

LIBRARIES = ("/lib/x86_64-linux-gnu/libc.so.6", "/lib64/ld-linux-x86-64.so.2")
PROGRAM = "/opt/app/server"
ENTER = f"""
    mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work overlay merged
    cd merged
    pivot_root . old
    exec {PROGRAM}
"""


class Container:
    """An overlay root holding a stripped workload, whose debug file is left outside."""

    def __init__(self, lab: Lab, workload: str) -> None:
        self.lab = lab
        self.debug_file = lab.dir / "outside.debug"
        for folder in ("image/old", "image/tmp", "upper", "work", "merged"):
            (lab.dir / folder).mkdir(parents=True)
        for library in LIBRARIES:
            shutil.copy(library, self.path(library))
        program = workload_path(workload)
        assert lab.run("objcopy", "--only-keep-debug", program, self.debug_file).wait() == 0
        assert lab.run("strip", "-o", self.path(PROGRAM), program).wait() == 0
        found = re.search(r"Build ID: (\w\w)(\w+)", lab.run("readelf", "-n", program).stdout)
        assert found
        self.debug_path = self.path(f"/usr/lib/debug/.build-id/{found[1]}/{found[2]}.debug")

    def path(self, inside: str) -> Path:
        """Where to put a file before the start. Its folder is made."""
        path = self.lab.dir / "image" / inside.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def start(self) -> tuple[Workload, int]:
        """The program, and its pid outside."""
        unshare = self.lab.spawn("unshare", "--mount", "--pid", "--fork", "sh", "-ec", ENTER)
        target = Workload(unshare)
        assert target.pid == 1
        return target, int(Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text())

    def profile(self, *commands: str) -> Profile:
        """Runs commands that keep 10 blocks of 100 bytes, which must be counted, named or not."""
        target, pid = self.start()
        watch = self.lab.attach(pid)
        target.step(*commands)
        profile = watch.stop().profile
        assert (profile["totals"]["live_blocks"], profile["totals"]["live_bytes"]) == (10, 1000)
        assert target.finish() == 0
        return profile


@pytest.mark.vm
@pytest.mark.usefixtures("links")
def test_a_container_gives_the_same_numbers_and_names(lab: Lab) -> None:
    container = Container(lab, "changing_code")
    shutil.copy(container.debug_file, container.debug_path)
    target, pid = container.start()
    watch = lab.attach(pid)
    ledger = target.step("compile", "announce", "run_jit 10 100")
    profile = watch.stop().profile

    profile.assert_totals_match(ledger)
    assert profile["pid"] == pid
    caller = profile.stack("run_jit")["frames"][1]
    assert (caller["function"], caller["module"]) == ("run_jit", PROGRAM)
    assert caller["file"].endswith("changing_code.c")


def test_a_link_to_a_debug_file_is_followed_inside_the_root(lab: Lab) -> None:
    container = Container(lab, "lifecycle")
    shutil.copy(container.debug_file, container.path("/srv/symbols"))
    container.debug_path.symlink_to("/srv/symbols")
    assert container.profile("keep 10 100").stacks("keep")


@pytest.mark.parametrize("up", ["", "../" * 20], ids=["absolute", "relative"])
def test_links_do_not_lead_out_of_the_root(lab: Lab, up: str) -> None:
    container = Container(lab, "changing_code")
    outside_map = lab.dir / "outside.map"
    container.debug_path.symlink_to(f"{up}{container.debug_file}")
    container.path("/tmp/perf-1.map").symlink_to(f"{up}{outside_map}")
    target, pid = container.start()
    watch = lab.attach(pid)
    target.step("compile")
    maps = Path(f"/proc/{pid}/maps").read_text()
    (code,) = re.findall(r"^(\w+)-\w+ rwxp", maps, re.M)
    outside_map.write_text(f"{code} 8 secret\n")
    target.step("run_jit 10 100")
    (stack,) = watch.stop().profile["stacks"]
    assert stack["live_bytes"] == 1000
    assert functions(stack)[:2] == ["?", "?"]


def test_fifos_in_place_of_debug_file_and_perf_map(lab: Lab) -> None:
    container = Container(lab, "changing_code")
    os.mkfifo(container.debug_path)
    os.mkfifo(container.path("/tmp/perf-1.map"))
    (stack,) = container.profile("compile", "run_jit 10 100")["stacks"]
    assert functions(stack)[:2] == ["?", "?"]


def test_damaged_debug_file_and_perf_map(lab: Lab) -> None:
    container = Container(lab, "changing_code")
    rng = random.Random(3)
    damaged = bytearray(container.debug_file.read_bytes())
    # The first page is spared, so that the build id still matches and the rest is read.
    for offset in rng.sample(range(4096, len(damaged)), 300):
        damaged[offset] = rng.randrange(256)
    container.debug_path.write_bytes(damaged)
    container.path("/tmp/perf-1.map").write_bytes(rng.randbytes(100_000) + b"\n")
    profile = container.profile("compile", "announce", "run_jit 10 100")
    assert functions(profile["stacks"][0])[0] == "jit one"


@pytest.mark.usefixtures("links")
def test_heapwatch_in_a_pid_namespace_with_its_target(lab: Lab) -> None:
    unshare = lab.spawn("unshare", "--pid", "--fork", "--mount-proc", workload_path("lifecycle"))
    target = Workload(unshare)
    namespaces = f"/proc/{unshare.pid}/ns"
    enter = ("nsenter", f"--pid={namespaces}/pid_for_children", f"--mount={namespaces}/mnt")
    report = lab.dir / "report.json"
    watch = Watch(lab.spawn(*enter, HEAPWATCH, "-p", 1, "--follow-forks", "-o", report), report)
    wait_for_probes(watch, 1)

    target.step("keep 10 100")
    child_pid = fork(target)
    wait_for_probes(watch, child_pid)
    child_ledger = target.step("keep_later 5 50")
    parent_ledger = target.step("exit 0", "drop 3")
    # nsenter passes no signal on, and the end of process 1 would kill heapwatch.
    children = Path(f"/proc/{watch.process.pid}/task/{watch.process.pid}/children")
    os.kill(int(children.read_text()), signal.SIGINT)
    parent, child = watch.wait().profiles

    parent.assert_totals_match(parent_ledger)
    child.assert_totals_match(child_ledger)
    assert (parent["pid"], child["pid"], child["ppid"]) == (1, child_pid, 1)
    assert [thread["tid"] for thread in child["threads"]] == [child_pid]


def test_files_that_differ_only_in_their_device_are_each_probed(lab: Lab) -> None:
    """As on snapshots of one file system."""
    script = f"mount -t tmpfs x $0; cp -p {LIBRARIES[0]} $0; LD_LIBRARY_PATH=$0 exec $1"
    (lab.dir / "lib").mkdir()
    command = ("unshare", "--mount", "sh", "-ec", script, "lib", workload_path("blocks"))
    targets = [Workload(lab.spawn(*command)) for _ in range(2)]
    watch = lab.watch("-p", ",".join(str(target.pid) for target in targets))
    ledgers = [target.step("keep 10 100") for target in targets]
    for profile, ledger in zip(watch.stop().profiles, ledgers, strict=True):
        profile.assert_totals_match(ledger)
