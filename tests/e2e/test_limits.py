"""Past a limit of docs/limits.md there is a refusal or a notice. Other files test the rest."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import HEAPWATCH, Lab, Process, Workload, workload_path
from harness.private_stack import held_ids
from harness.targets import assert_refused

NOBODY = 65534


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "options, limit",
    [
        ("--ring-size 2049M", "at most 2.0 GiB"),
        ("--max-memory 1023K", "at least 1.0 MiB"),
        ("--sample-bytes 1025M", "at most 1.0 GiB"),
        ("-i 9ms", "at least 10ms"),
        ("--max-size 8388608T", "too large"),
        ("-d 106752d", "too large"),
        ("--suppressions /dev/zero", "over 1 MiB"),
        pytest.param("-d " + "x" * 5000, "such as 500ms", id="long"),
    ],
)
def test_an_option_past_its_limit(lab: Lab, options: str, limit: str) -> None:
    run = lab.run(HEAPWATCH, "--leaks", *options.split(), "--", "true")
    assert run.wait() != 0 and limit in run.stderr


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "text, limit",
    [
        (";" * (256 * 1024 + 1), "over 256 KiB"),
        ("[daemon]\ngroup = " + "x" * 1016, "under 1024 bytes"),
        ("[daemon]\nsocket = /" + "x" * 107, "within 107 bytes"),
        ("[daemon]\nstate_dir = /" + "x" * 256, "within 256 bytes"),
        (f"[watch {'x' * 41}]", "1 to 40"),
        ("[watch a]\nmax_processes = 1025", "1 to 1024"),
        ("".join(f"[watch w{n}]\nname = x\n" for n in range(65)), "over 64 watches"),
    ],
    ids=lambda text: str(text)[-16:].strip(),
)
def test_a_configuration_past_its_limit(lab: Lab, text: str, limit: str) -> None:
    (lab.dir / "conf").write_text(text)
    run = lab.run(HEAPWATCH, "daemon", "--check", "-c", "conf")
    assert run.wait() != 0 and limit in run.stderr


@pytest.mark.unprivileged
def test_too_many_processes_are_refused_before_any_is_touched(lab: Lab) -> None:
    no_process = int(Path("/proc/sys/kernel/pid_max").read_text())
    run = lab.run(HEAPWATCH, "-p", ",".join(str(no_process + n) for n in range(1025)))
    assert run.wait() != 0 and "at most 1024 at once" in run.stderr


@pytest.mark.parametrize(
    "option, least", [("-n", 128), ("-v", 1 << 20), ("-d", 256 << 10), ("-s", 1024)]
)
def test_the_least_ulimit_is_enough(lab: Lab, option: str, least: int) -> None:
    def launch_under(limit: int) -> Process:
        command = [HEAPWATCH, "--leaks", "-o", "run.hw", "--", workload_path("blocks"), "keep 9 48"]
        return lab.run("sh", "-c", f'ulimit {option} {limit} && exec "$@"', "sh", *command)

    assert_refused(launch_under(least // 8), f"`ulimit {option}` to at least {least}")
    enough = launch_under(least)
    assert enough.wait() == 0 and "blocks.c:" in enough.stderr


def test_threads_that_have_ended_do_not_count_towards_the_limit(lab: Lab) -> None:
    target = lab.workload("requests")
    watch = lab.attach(target.pid)
    target.step("burst 200")

    def bpftool(action: str, map_id: str) -> Any:
        command = ["/usr/sbin/bpftool", "-j", "map", action, "id", map_id]
        return json.loads(subprocess.check_output(command))

    maps = {bpftool("show", id).get("name"): id for id in held_ids(watch.process.pid, "map")}
    assert len(bpftool("dump", maps["threads"])) == 1
    watch.stop().profile.assert_nothing_lost()


def test_a_file_that_is_too_large_is_named(lab: Lab) -> None:
    program = shutil.copy(workload_path("blocks"), lab.dir)
    os.truncate(program, (16 << 30) + 1)
    result = lab.launch([program, "keep 1 48"])
    assert result.stderr.count(f"{program} is over 16.0 GiB") == 1


def test_a_section_that_inflates_too_far_is_named(lab: Lab) -> None:
    program, section = lab.dir / "blocks", lab.dir / "section"
    section.write_bytes(b"ZLIB" + struct.pack(">Q", (1 << 30) + 1))
    subprocess.run(["objcopy", "--strip-debug", workload_path("blocks"), program], check=True)
    subprocess.run(["objcopy", "--add-section", f".zdebug_info={section}", program], check=True)
    assert ".debug_info of build" in lab.launch([program, "keep 1 48"]).stderr


@pytest.mark.parametrize("depth, width, cut", [(200, 1, False), (6, 250, True)])
def test_a_long_path_is_whole_or_marked(lab: Lab, depth: int, width: int, cut: bool) -> None:
    folder = lab.dir.joinpath(*["d" * width] * depth)
    folder.mkdir(parents=True)
    libc = shutil.copy("/lib/x86_64-linux-gnu/libc.so.6", folder)
    command = ["env", f"LD_PRELOAD={libc}", str(workload_path("blocks"))]
    watch = lab.watch("-i", "50ms", "--", *command)
    target = Workload(watch.process)

    # Probes follow an exec a little later, and a cut path is no way to an ended process's file.
    def is_named() -> bool:
        target.step("keep 1 48")
        return "blocks.c:" in watch.process.stderr

    watch.process.wait_for(is_named, "a named stack")
    watch.process.close_stdin()
    stacks = watch.wait().profiles[-1]["stacks"]
    modules = {frame["module"] for stack in stacks for frame in stack["frames"]}
    [shown] = [module for module in modules if module.endswith("d/libc.so.6")]
    assert shown == (f"...{str(libc)[-len(shown) + 3 :]}" if cut else str(libc))


def test_under_sudo_the_command_has_all_of_many_groups(lab: Lab) -> None:
    groups = lab.dir / "group"
    groups.write_text("".join(f"g{n}:x:{n}:nobody\n" for n in range(7000, 7300)))
    script = 'mount --bind "$0" /etc/group && exec "$@"'
    sudo = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    command = [str(HEAPWATCH), "--", "id", "-G"]
    run = lab.run("unshare", "-m", "sh", "-c", script, groups, *command, env=sudo)
    assert len(run.stdout.split()) == 301
