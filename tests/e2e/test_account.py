"""The account of resident memory, against the kernel's figures and what a process really did."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from typing import Any

import pytest
from harness import Lab
from harness.cgroup import Cgroup
from harness.looks import MIB, account, inspect, smaps_bytes
from harness.process import wait_until, wait_until_asleep
from harness.targets import warnings_of

POSTGRES = Path("/usr/lib/postgresql/15/bin")
NOBODY = 65534


@pytest.mark.vm
def test_each_kind_of_memory_goes_to_its_part(lab: Lab) -> None:
    target = lab.workload("holders")
    # The first thread and its arena take pages of their own.
    target.step("jobs 1")
    _, before = account(lab, target.pid)
    target.step(f"private {24 * MIB}", f"shared {12 * MIB}", f"stack {6 * MIB}", "orders 50000")
    # A second mapping of the program's file does not make data of all that lies between.
    target.step("own_code", f"private {MIB}")
    _, after = account(lab, target.pid)

    def grew(part: str) -> int:
        return int(after[f"{part}_bytes"] - before[f"{part}_bytes"])

    assert grew("mapped") == 25 * MIB
    assert abs(grew("data")) < MIB / 8
    assert grew("shared") == 12 * MIB
    assert grew("stack") == pytest.approx(6 * MIB, rel=0.01)
    assert grew("heap_in_use") == pytest.approx(50000 * (392 + 56), rel=0.01)
    assert grew("allocator") == pytest.approx(50000 * 2 * 8, rel=0.02)
    assert after["swapped_bytes"] == smaps_bytes(target.pid, "Swap")


@pytest.mark.vm
def test_huge_pages_are_those_that_the_kernel_counts(lab: Lab) -> None:
    target = lab.workload("holders")
    target.step(f"huge {16 * MIB}")
    least = smaps_bytes(target.pid, "AnonHugePages")
    _, resident = account(lab, target.pid)
    assert least <= resident["huge_page_bytes"] <= smaps_bytes(target.pid, "AnonHugePages")


@pytest.mark.vm_only
def test_what_is_swapped_out_is_counted_and_left_there(lab: Lab) -> None:
    assert lab.run("sh", "-c", "mkswap /dev/ram0 && swapon /dev/ram0").wait() == 0
    lab.callback(lambda: subprocess.check_call(["/sbin/swapoff", "/dev/ram0"]))
    target = lab.workload("holders")
    target.step("audits 20000", f"page_out {4 * MIB}")
    swapped_bytes = smaps_bytes(target.pid, "Swap")
    assert swapped_bytes > 3 * MIB

    result = inspect(lab, "-p", target.pid)
    contents, resident = result.profile["contents"], result.profile["memory"]["resident"]
    assert smaps_bytes(target.pid, "Swap") >= swapped_bytes
    assert resident["swapped_bytes"] == pytest.approx(swapped_bytes, rel=0.1)
    assert result.profile["memory"]["rss_bytes"] == pytest.approx(smaps_bytes(target.pid), rel=0.01)
    assert "is swapped out" in warnings_of(result.profile)
    # The walk goes on past the gap.
    assert contents["bytes"] + contents["unread_bytes"] > 20000 * 950 > 4 * contents["unread_bytes"]


def test_free_memory_that_arenas_keep_is_called_that(lab: Lab) -> None:
    target = lab.workload("holders")
    target.step(*["retain 1000"] * 6)
    result, resident = account(lab, target.pid)

    assert resident["heap_free_bytes"] == pytest.approx(6 * 1000 * 10000, rel=0.25)
    assert len(result.profile["contents"]["arenas"]) == 7
    assert "What is free but kept is no leak" in result.stdout
    assert "malloc_trim" in result.stdout
    before = smaps_bytes(target.pid, "Anonymous")
    target.step("trim")
    returned = before - smaps_bytes(target.pid, "Anonymous")
    assert resident["returnable_bytes"] == pytest.approx(returned, rel=0.1)


def test_another_allocator_gets_the_pages_and_no_guess(lab: Lab) -> None:
    target = lab.workload("c_calls-musl")
    result, resident = account(lab, target.pid)

    assert resident["heap_in_use_bytes"] is None and result.profile["contents"]["blocks"] is None
    assert "No heap of glibc" in warnings_of(result.profile) and "No heap of" in result.stdout
    inspect(lab, "-p", target.pid, "--fail-on-leak", status=1)


def test_a_cgroups_figure_is_taken_apart(lab: Lab) -> None:
    group = Cgroup.with_memory_limit(lab, 512 * MIB)
    target, neighbour = lab.workload("holders"), lab.workload("holders")
    group.add(target.pid)
    group.add(neighbour.pid)
    target.step(f"private {32 * MIB}")
    neighbour.step(f"private {64 * MIB}", f"shared {48 * MIB}")

    result = inspect(lab, "-p", target.pid)
    cgroup = result.profile["contents"]["cgroup"]
    # The kernel's counts lag by a batch for each core.
    slack = MIB * (2 + (os.cpu_count() or 1) // 2)
    assert cgroup["own_anon_bytes"] == pytest.approx(32 * MIB, abs=slack)
    assert cgroup["other_anon_bytes"] == pytest.approx(64 * MIB, abs=slack)
    assert cgroup["shmem_bytes"] == pytest.approx(48 * MIB, abs=slack)
    assert result.profile["memory"]["cgroup_limit_bytes"] == 512 * MIB
    assert "other processes" in result.stdout.replace("\n", " ")


def children_of(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def assert_explained(lab: Lab, pid: int, allocator: str) -> dict[str, int]:
    """A server has timers, so it is paused for the comparison with the kernel's figure."""
    wait_until_asleep(pid)  # or it may still be freeing what its last request took
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text(), "the pause")
    result, resident = account(lab, pid)
    profile = result.profile
    os.kill(pid, signal.SIGCONT)
    assert profile["allocator"] == allocator and not profile["contents"]["unread_bytes"]
    return resident


def test_redis(lab: Lab) -> None:
    redis = lab.spawn("redis-server", "--port", 0, "--unixsocket", "r.sock", "--save", "", "--enable-debug-command", "yes")
    redis.wait_for_stdout("(?i)ready to accept connections")
    assert lab.run("redis-cli", "-s", "r.sock", "debug", "populate", 200000, "k", 100).wait() == 0

    resident = assert_explained(lab, redis.pid, "jemalloc")
    assert resident["heap_in_use_bytes"] > 200000 * 100 > 20 * resident["mapped_bytes"]


def test_nginx(lab: Lab) -> None:
    temporary = "".join(f"{kind}_temp_path temp;" for kind in "client_body proxy fastcgi uwsgi scgi".split())
    server = f"server {{ listen unix:{lab.dir}/n.sock; return 200 hello; }}"
    (lab.dir / "nginx.conf").write_text(
        f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {temporary} {server} }}"
    )
    nginx = lab.spawn("nginx", "-p", lab.dir, "-c", "nginx.conf", "-e", "stderr")
    [worker] = nginx.wait_for(lambda: children_of(nginx.pid), "its worker")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(lab.dir / "n.sock"))
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert client.makefile("rb").read().endswith(b"hello")

    assert assert_explained(lab, worker, "glibc")["heap_in_use_bytes"] > 100_000


def test_postgresql(lab: Lab) -> None:
    shutil.chown(lab.dir, NOBODY)
    nobody: dict[str, Any] = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    assert lab.run(POSTGRES / "initdb", "--no-sync", "-U", "test", "data", **nobody).wait() == 0
    server = lab.spawn(POSTGRES / "postgres", "-D", "data", "-k", lab.dir, "-h", "", **nobody)
    server.wait_for_stderr("ready to accept connections")
    client = lab.spawn(POSTGRES / "psql", "-h", lab.dir, "-U", "test", "-qAt", "postgres")
    client.send("create table t as select generate_series(1, 200000) n;")
    client.send("select format('prepare p%s as select n + %s from t', i, i) from generate_series(1, 2000) i \\gexec")
    client.send("select 'backend', pg_backend_pid();")
    backend = int(client.wait_for_stdout(r"backend\|(\d+)\n")[1])

    resident = assert_explained(lab, backend, "glibc")
    assert resident["heap_in_use_bytes"] > 5 * MIB and resident["shared_bytes"] > 5 * MIB
    # Its children leave its process group, and only it removes its shared memory.
    server.signal(signal.SIGQUIT)
    server.wait()
