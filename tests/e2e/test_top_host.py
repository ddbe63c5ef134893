"""`heapwatch top` with no target, on a host of the test's own."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from harness import HEAPWATCH, Lab, Process, Profile, Workload, workload_path
from harness.breakpoints import changed_code
from harness.process import Word
from harness.service import Service, private_copy, watch_section
from test_top import Terminal

LIST = r"PID USER +RESIDENT +ANON SHARED +SWAP +GROWTH COMMAND"
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


class Host:
    """Namespaces in which the list has only the test's processes, and /run has no service."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        init = "mount -t tmpfs none /run; echo ready; exec sleep infinity"
        unshare = lab.spawn("unshare", "-pf", "--mount-proc", "--kill-child", "sh", "-ec", init)
        unshare.wait_for_stdout("ready")
        self.enter = ("nsenter", "-p", "-m", f"-t{outer_pid(unshare.pid)}", f"--wd={lab.dir}")

    def spawn(self, *argv: Word) -> Process:
        return self.lab.spawn(*self.enter, *argv)

    def run(self, *argv: Word) -> Process:
        return self.lab.run(*self.enter, *argv)

    def workload(self, name: str, *commands: str) -> Workload:
        workload = Workload(self.spawn(workload_path(name)))
        workload.step(*commands)
        return workload

    def top(self, words: str, program: Word = HEAPWATCH) -> Terminal:
        terminal = Terminal(self.lab)
        terminal.type(f"{' '.join(self.enter)} {program} {words}")
        terminal.expect(LIST)
        return terminal


def outer_pid(parent: int) -> int:
    """Of the program that unshare or nsenter started."""
    return int(Path(f"/proc/{parent}/task/{parent}/children").read_text())


def select(terminal: Terminal, pid: int) -> None:
    terminal.press("/", "C-u")
    terminal.type(str(pid))
    terminal.expect(rf"^\S+ \({pid}\)  .*\n.*\n.*\nEnter attach")


@pytest.fixture
def host(lab: Lab) -> Host:
    return Host(lab)


def test_enter_attaches_and_d_goes_back(host: Host) -> None:
    shop, other = host.workload("shop"), host.workload("shop")
    terminal = host.top("--top allocs functions --budget none -i 100ms")
    heapwatch = outer_pid(terminal.heapwatch_pid())

    for target, calls in (shop, 70), (other, 90):
        select(terminal, target.pid)
        terminal.press("Enter")
        terminal.expect(rf"(?s)^shop \({target.pid}\)  glibc  exact.*sort:allocs.*d detach")
        target.step(f"greet {calls}")
        terminal.expect(rf"(?s)\[2 func.*^ +{calls} [^\n]* greet")
        assert changed_code(outer_pid(target.process.pid))
        terminal.press("Escape")
        terminal.expect("d detaches")
        terminal.press("d")
        terminal.expect(rf"(?s){LIST}.*^shop \({target.pid}\)")
        assert not changed_code(outer_pid(target.process.pid))
        assert "bpf" not in host.lab.run("ls", "-l", f"/proc/{heapwatch}/fd").stdout
    os.kill(heapwatch, signal.SIGINT)
    terminal.expect_shell(0)
    assert shop.finish() == other.finish() == 0


def test_what_grows_comes_first_and_the_selection_stays(host: Host) -> None:
    large = host.workload("resident", "hold 200 3", "leave")
    leaking = host.workload("resident", "hold 1 30")
    terminal = host.top("top -i 100ms")
    terminal.expect(rf"{LIST}\n +{large.pid} root +20[3-6]M +20[01]M +3\.0M +0 +- resident")
    assert "No growth shows" in terminal.last_screen

    leaking.step("grow")
    terminal.expect(
        rf"^Growing: resident \({leaking.pid}\), \+.*/h\.\n.*\n"
        rf" +{leaking.pid} .* \+\S+ \w+/h resident\n +{large.pid} .* - resident"
    )
    terminal.expect(rf"(?s)^resident \({large.pid}\)  root  no change.* 2/3$")

    for key, name, pid in ("R", "resident", large.pid), ("H", "shared", leaking.pid):
        terminal.press(key)
        terminal.expect(rf"(?s){LIST}\n +{pid} .*sort:{name}")
    terminal.type("/INFIN")
    terminal.expect(rf"{LIST}\n +1 root .* sleep infinity\n\n")
    terminal.press("?")
    terminal.expect("is no all-clear")
    for width, height, pattern in (3, 2, ""), (48, 8, r"^ +1 +\S+ +0 +- sleep inf"):
        terminal.tmux("resize-window", "-x", str(width), "-y", str(height))
        terminal.press("x")
        terminal.expect(pattern)
    terminal.tmux("resize-window", "-x", "80", "-y", "24")
    terminal.press("q")
    terminal.expect_shell(0)


def test_a_reused_pid_is_not_attached_to(host: Host) -> None:
    first = host.workload("shop")
    # The list is not read again, so only the attach can notice.
    terminal = host.top("top -i 1h")
    select(terminal, first.pid)
    assert first.finish() == 0
    again = f"echo {first.pid - 1} >/proc/sys/kernel/ns_last_pid; {workload_path('shop')}; true"
    second = Workload(host.spawn("sh", "-c", again))
    assert second.pid == first.pid

    terminal.press("Enter")
    terminal.expect(rf"(?s){LIST}.*shop \({first.pid}\) has ended")
    terminal.press("q")
    terminal.expect_shell(0)


def test_a_refusal_returns_to_the_list_and_options_apply(lab: Lab, host: Host) -> None:
    refused = host.spawn(workload_path("sleeper32"))
    shop = host.workload("shop")
    terminal = host.top("top live stacks --inject --sample-bytes 4K -o shop.json")
    terminal.type("/sleeper32")
    terminal.expect(r"^sleeper32 \(")
    terminal.press("Enter")
    terminal.expect(rf"(?s){LIST}.*Cannot attach to sleeper32 .*32-bit")
    assert not changed_code(outer_pid(refused.pid))

    select(terminal, shop.pid)
    terminal.press("Enter")
    # Another attach would replace the file.
    assert "d detach" not in terminal.expect(rf"(?s)^shop \({shop.pid}\)  glibc.*q quit")
    shop.step("stock 10 102400")
    terminal.press("d")
    terminal.expect("add_stock")
    terminal.press("q")
    terminal.expect_shell(0)
    [saved] = json.loads((lab.dir / "shop.json").read_bytes())["processes"]
    assert (saved["pid"], saved["method"], saved["sample_bytes"]) == (shop.pid, "gate", 4096)
    assert Profile(saved).usage("add_stock")["live_blocks"] == 10


def test_without_root_it_lists_and_says_what_is_needed(lab: Lab, host: Host) -> None:
    own = Workload(host.spawn(*AS_NOBODY, private_copy(lab, workload_path("shop"), "shop")))
    program = f"{' '.join(AS_NOBODY)} {private_copy(lab, HEAPWATCH, 'heapwatch')}"
    terminal = host.top("top --fail-on-leak", program)
    terminal.expect(rf"^ +{own.pid} nobody ")

    for pid, remedy in (1, r"as\s+root"), (own.pid, rf"as\s+root.*inspect\s+--top\s+-p\s+{own.pid}"):
        select(terminal, pid)
        terminal.press("Enter")
        terminal.expect(rf"(?s){LIST}.*Cannot attach to \w+ \({pid}\).*{remedy}")
    terminal.press("q")
    terminal.expect("nothing was attached to")
    terminal.expect_shell(1)


def test_names_stay_text(host: Host) -> None:
    script = f"exec -a $'\\e]2;y\\a\\n\\021\\xff'$(printf %9000s | tr ' ' z) {workload_path('shop')}"
    shop = Workload(host.spawn("bash", "-c", script))
    shop.step("rename", "stock 1000 4000")
    terminal = host.top("top")
    terminal.expect(r" - \?\]2;y\?\?\?\ufffdz+\.\.\.$")
    terminal.expect(rf"^\?\]2;x\?\u5546\u5e97 \({shop.pid}\)")
    assert terminal.fact("pane_title") not in ("x", "y")

    printed = host.run(HEAPWATCH, "top", "-d", "100ms").stdout
    assert "?]2;y" in printed and printed.replace("\n", "").isprintable()


def test_without_a_terminal_it_prints_lists(host: Host) -> None:
    large = host.workload("resident", "hold 20 1")
    top = host.spawn(HEAPWATCH, "top", "-n", "1", "-i", "50ms")
    top.wait_for_stdout(rf"(?:{LIST}\n +{large.pid} root .* resident\n\n2 processes.*\n.*\n *){{2}}")
    os.kill(outer_pid(top.pid), signal.SIGTERM)
    assert (top.wait(), top.stderr) == (0, "")

    refused = host.run(HEAPWATCH, "top", "--fail-on-leak")
    assert (refused.wait(), "give -p PID" in refused.stderr) == (2, True)


def test_only_a_service_with_watches_takes_the_list_s_place(lab: Lab, host: Host) -> None:
    service = Service(lab)
    host.run("mkdir", "/run/heapwatch")
    host.run("ln", "-s", service.socket, "/run/heapwatch/control.sock")

    def top(*words: Word, program: tuple[Word, ...] = (HEAPWATCH,)) -> str:
        ran = host.run(*program, "top", "-d", "10ms", *words)
        return ran.stdout + ran.stderr

    assert re.search(LIST, top()) and re.search(LIST, top("--socket", service.socket))
    service.configure(watch_section(lab))
    service.reload()
    assert "--duration does not apply to the service" in top()
    assert re.search(LIST, top("--no-service"))
    outsider = top(program=(*AS_NOBODY, private_copy(lab, HEAPWATCH, "heapwatch")))
    assert re.search(LIST, outsider) and "The service is not shown" in outsider

    service.stop()
    for words in ["top", "--socket", str(service.socket)], ["snapshot", "--top"]:
        absent = host.run(HEAPWATCH, *words)
        assert (absent.wait(), "no service answers at" in absent.stderr) == (1, True)


def test_a_program_named_top_is_launched(lab: Lab) -> None:
    folder = private_copy(lab, workload_path("shop"), "top").parent
    path = {"PATH": f"{folder}:{lab.env['PATH']}"}
    profile = lab.launch(["top", "stock 3 100"], env=path).profile
    assert (profile["comm"], profile.usage("add_stock")["live_blocks"]) == ("top", 3)
