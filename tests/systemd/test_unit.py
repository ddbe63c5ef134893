"""The Debian package and its unit, under a real systemd. The tests share one guest, in order."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest
from guest import KERNEL, Guest
from harness import Json, Lab, workload_path

CONFIG = "/etc/heapwatch/heapwatch.conf"
DROP_INS = "/run/systemd/system/heapwatch.service.d"
CAPABILITIES = {"CAP_DAC_OVERRIDE": 1, "CAP_SYS_PTRACE": 19, "CAP_SYS_ADMIN": 21}

# Another user's program, in a private folder that the service's own view hides.
LEAKY_UNIT = """
[Service]
ExecStart=/home/private/leaky_unit
User=nobody
MemoryMax=48M
MemorySwapMax=0
PrivateTmp=yes
"""


@pytest.fixture(scope="module")
def guest() -> Iterator[Guest]:
    package = Path(os.environ["HEAPWATCH_DEB"])
    with Lab() as lab:
        guest = Guest(lab, package, workload_path("leaky_unit"))
        guest.run(
            f"""
            install -d -o nobody -m 700 /home/private
            install -o nobody -m 700 /srv/leaky_unit /home/private
            echo '{LEAKY_UNIT}' >/etc/systemd/system/leaky.service
            dpkg -i /srv/{package.name}
            """
        )
        yield guest
        assert not re.search(r"\] (BUG:|WARNING: CPU|Oops)", guest.console.read_text())


def watch(guest: Guest, mode: str = "sampled") -> None:
    guest.run(
        f"printf '[watch leaky]\\nunit = leak*.service\\nmode = {mode}\\nbudget = none\\n' >{CONFIG}"
        "; systemctl reload heapwatch"
    )


def main_pid(guest: Guest, unit: str) -> int:
    return int(guest.run(f"systemctl show -P MainPID {unit}"))


def entry(guest: Guest, pid: int, event: str) -> Json:
    """Waits for the journal's first such entry."""
    fields = f"HEAPWATCH_PID={pid} HEAPWATCH_EVENT={event}"
    found = guest.wait_for(f"journalctl -u heapwatch --all -o json {fields} | grep -m 1 .")
    parsed: Json = json.loads(found)
    return parsed


def restart_leaky(guest: Guest) -> int:
    guest.run("systemctl restart leaky")
    pid = main_pid(guest, "leaky")
    assert entry(guest, pid, "attached")["HEAPWATCH_WATCH"] == "leaky"
    return pid


def assert_kill_is_explained(guest: Guest, pid: int) -> None:
    guest.run(f"kill -USR1 {pid}")
    ending = entry(guest, pid, "ended")
    assert guest.run("systemctl show -P Result leaky") == "oom-kill"
    assert (ending["HEAPWATCH_REASON"], ending["PRIORITY"]) == ("oom", "3")
    assert re.search(r"(?m)^ *1 .* open_session +leaky_unit\.c:\d+", ending["MESSAGE"]), ending

    [stem] = re.findall(r"report: (/var/lib/heapwatch/.*)\.txt", ending["MESSAGE"])
    assert "open_session" in guest.run(f"cat {stem}.txt")
    assert "open_session" in guest.run(f"test -s {stem}.html; heapwatch report {stem}.hw")


def assert_leaks_are_found(guest: Guest, pid: int, mode: str) -> None:
    guest.run(f"kill -USR2 {pid}")
    guest.wait_for(f"heapwatch snapshot -p {pid} | grep open_session")
    [process] = json.loads(guest.run(f"heapwatch snapshot -p {pid} --leaks -f json"))["processes"]
    stack = process["stacks"][0]
    assert (process["mode"], stack["frames"][0]["function"]) == (mode, "open_session")
    assert stack["leaked"]["bytes"] > 0


def test_installing_starts_the_service(guest: Guest) -> None:
    assert guest.run("cat /proc/1/comm") == "systemd"
    assert guest.run("systemctl is-enabled heapwatch; systemctl is-active heapwatch").split() == [
        "enabled",
        "active",
    ]
    assert guest.run("systemctl show -P StatusText heapwatch").startswith("ready: 0 watches")
    as_nobody = "setpriv --reuid nobody --regid nogroup {} heapwatch status"
    assert "Nothing is watched" in guest.run(as_nobody.format("--groups heapwatch"))
    assert "only root and the group" in guest.attempt(as_nobody.format("--clear-groups"))[1]


def test_a_killed_unit_is_explained_and_watched_again(guest: Guest) -> None:
    watch(guest)
    assert_kill_is_explained(guest, restart_leaky(guest))
    assert_leaks_are_found(guest, restart_leaky(guest), "sampled")


def test_it_can_inject_and_scan_for_leaks(guest: Guest) -> None:
    pid = main_pid(guest, "leaky")
    watch(guest, "inject")
    guest.wait_for(f"journalctl HEAPWATCH_PID={pid} | grep 'being profiled: inject'")
    assert_leaks_are_found(guest, pid, "inject")


def test_it_can_look_at_memory(guest: Guest) -> None:
    pid = main_pid(guest, "leaky")
    guest.wait_for(f"""heapwatch snapshot -p {pid} -f json | grep '"depth": *"holders"'""")


def test_a_bad_file_fails_the_reload_and_changes_nothing(guest: Guest) -> None:
    assert guest.attempt(f"echo 'colour = blue' >>{CONFIG}; systemctl reload heapwatch")[0] != 0
    guest.wait_for(f"""journalctl -u heapwatch | grep "{CONFIG}:5: unknown key 'colour'" """)
    assert " profiled " in guest.run(f"sed -i /colour/d {CONFIG}; heapwatch status")


def test_it_is_confined(guest: Guest) -> None:
    pid = main_pid(guest, "heapwatch")
    status = dict(re.findall(r"(\w+):\s+(\S+)", guest.run(f"cat /proc/{pid}/status")))
    assert int(status["CapEff"], 16) == sum(1 << bit for bit in CAPABILITIES.values())
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert "-20" in guest.run(f"cut -d ' ' -f 19 /proc/{pid}/task/*/stat").split()
    modes = guest.run("stat -c %a /var/lib/heapwatch /var/lib/heapwatch/*").split()
    assert (modes[0], set(modes[1:])) == ("700", {"600"})

    places = "/etc /usr /var/lib /var/lib/heapwatch /proc/sys/vm/swappiness /sys/fs/cgroup"
    look = f"""sh -c 'for path in {places}; do test -w $path && echo $path; done
        ls -d /home/private /dev/nvme0n1 /tmp/outside 2>&-; true'"""
    outside = guest.run(f"touch /tmp/outside; {look}").split()
    assert len(outside) == len(places.split()) + 3
    assert guest.run(f"nsenter -t {pid} -m {look}") == "/var/lib/heapwatch"


def test_injecting_under_seccomp_takes_the_example_drop_in(guest: Guest) -> None:
    guest.run(
        """
        echo SystemCallFilter=@system-service >>/etc/systemd/system/leaky.service
        systemctl daemon-reload
        systemctl restart leaky
        """
    )
    pid = main_pid(guest, "leaky")
    assert "no seccomp filter of its own" in entry(guest, pid, "refused")["MESSAGE"]
    guest.run(
        f"""
        install -D -t {DROP_INS} /usr/share/doc/heapwatch/examples/no-seccomp.conf
        systemctl daemon-reload
        systemctl restart heapwatch
        rm {DROP_INS}/no-seccomp.conf
        """
    )
    assert entry(guest, pid, "attached")["MESSAGE"].endswith("is being profiled: inject")


def test_no_capability_can_be_spared(guest: Guest) -> None:
    guest.run("systemctl stop heapwatch; systemctl start leaky")
    pid = main_pid(guest, "leaky")

    def attach_with(capabilities: str, option: str = "") -> str:
        bounds = "".join(f",+{name}" for name in capabilities.split())
        attach = f"heapwatch -q -d 10ms -p {pid} {option}"
        return guest.attempt(f"setpriv --bounding-set=-all{bounds} {attach}")[1]

    assert re.search("(?i)permission", attach_with("sys_admin sys_ptrace"))
    assert re.search("(?i)permission", attach_with("sys_admin dac_override"))
    assert "CAP_DAC_OVERRIDE" in attach_with("sys_admin sys_ptrace dac_read_search", "--inject")
    # These stand in for CAP_SYS_ADMIN only where the kernel has multi links.
    lesser = attach_with("bpf perfmon checkpoint_restore sys_ptrace dac_override")
    assert lesser.startswith("heapwatch: attached") == (KERNEL != "6.1"), lesser


def test_the_watchdog_restarts_a_service_that_hangs(guest: Guest) -> None:
    guest.run(
        f"""
        systemctl stop leaky
        mkdir -p {DROP_INS}
        printf '[Service]\\nWatchdogSec=3\\nWatchdogSignal=KILL' >{DROP_INS}/quick.conf
        systemctl daemon-reload
        systemctl restart heapwatch
        """
    )
    pid = main_pid(guest, "heapwatch")
    stamp = "$(systemctl show -P WatchdogTimestampMonotonic heapwatch)"
    first = int(guest.run(f"echo {stamp}"))
    guest.wait_for(f"(({stamp} > {first + 3_000_000}))")
    assert main_pid(guest, "heapwatch") == pid

    guest.run(f"kill -STOP {pid}")
    guest.wait_for("journalctl -u heapwatch | grep 'Watchdog timeout'")
    guest.wait_for("heapwatch status")
    assert main_pid(guest, "heapwatch") != pid


def test_purging_leaves_nothing(guest: Guest) -> None:
    pid = main_pid(guest, "heapwatch")
    guest.run(f"dpkg --purge heapwatch; test ! -e /proc/{pid}")
    assert guest.run("shopt -s nullglob; echo {/etc,/etc/systemd/system/*,/var/lib,/run}/heapw*") == ""
