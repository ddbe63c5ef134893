"""`heapwatch --top`, typed into a shell in tmux and read off its screen."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import HEAPWATCH, Lab, Profile, Workload, samples, wait_until, workload_path

PROMPT = "shell>"
COLOR = re.compile(r"\x1b\[(\d+;)*[34][0-7]m")


class Terminal:
    """A tmux server of its own, with one shell."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.socket = lab.dir / "tmux"
        self.last_screen = ""
        lab.spawn("tmux", "-u", "-D", "-f", "/dev/null", "-S", self.socket)
        wait_until(self.socket.exists, "tmux to start")
        # Without HISTFILE= it would write its history while the lab's folder is being removed.
        shell = f"env HISTFILE= PS1='{PROMPT} ' bash --norc --noediting"
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", "-c", str(lab.dir), shell)
        lab.callback(lambda: print(self.last_screen))
        self.expect(PROMPT)
        self.type("stty -g >modes-before")

    def tmux(self, *args: str) -> str:
        argv = ["tmux", "-u", "-S", str(self.socket), *args]
        return subprocess.check_output(argv, env=self.lab.env, text=True)

    def fact(self, name: str) -> str:
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def type(self, line: str) -> None:
        self.press("-l", line)
        self.press("Enter")

    def screen(self, *options: str) -> str:
        self.last_screen = self.tmux("capture-pane", "-p", *options)
        return self.last_screen

    def expect(self, pattern: str) -> str:
        wait_until(lambda: re.search(pattern, self.screen(), re.M), repr(pattern))
        return self.last_screen

    def expect_gone(self, pattern: str) -> None:
        wait_until(lambda: not re.search(pattern, self.screen(), re.M), f"{pattern!r} to go")

    def start_top(self, pid: int, words: str = "", env: str = "") -> None:
        self.type(f"{env} {HEAPWATCH} --top {words} --budget none -i 100ms -p {pid}")
        self.expect(rf"\({pid}\)  glibc  exact")
        self.lab.adopt(self.heapwatch_pid())

    def heapwatch_pid(self) -> int:
        shell = self.fact("pane_pid")
        stat = Path(f"/proc/{shell}/stat").read_text()
        return int(stat.rpartition(")")[2].split()[5])  # the terminal's foreground group

    def expect_shell(self, status: int) -> None:
        """heapwatch has let go with this status, and the terminal is as it was."""
        wait_until(lambda: self.heapwatch_pid() == int(self.fact("pane_pid")), "the shell")
        self.type('echo "status $?"; stty -g | cmp - modes-before && echo modes kept')
        self.expect(rf"status {status}\nmodes kept")
        flags = [self.fact(name) for name in ("alternate_on", "cursor_flag", "keypad_cursor_flag")]
        assert flags == ["0", "1", "0"]


@pytest.fixture
def terminal(lab: Lab) -> Terminal:
    return Terminal(lab)


def open_shop(lab: Lab, terminal: Terminal, words: str = "", env: str = "") -> Workload:
    shop = lab.workload("shop")
    terminal.start_top(shop.pid, words, env)
    shop.step("stock 10 102400", "order 300 1024", "greet 5000", "rent 4194304")
    terminal.expect(r"mmap 4\.0 MiB")
    return shop


def test_every_view_and_sort(lab: Lab, terminal: Terminal) -> None:
    shop = open_shop(lab, terminal, "live stacks")
    screen = terminal.expect(r"^1 +1000\.0 KiB +10 .* add_stock +shop\.c:\d+")
    assert "Live  1.3 MiB in 310 blocks" in screen
    assert "nothing dropped" in screen

    for key, pattern in [
        ("A", r"^1 +5,000 .* greet .*\n2 +300 .* note_order"),
        ("f", r"^1 +5,000 .* \w*strdup"),
        ("f", r"^1 +5,000 .* greet"),
        ("L", r"sort:live"),
        ("2", r"^ +0 B +0% +300\.0 KiB +23% +take_orders"),
        ("3", r"^ *300\.0 KiB +23% .* take_orders > note_order"),
        ("4", rf"^ *{shop.pid} +5,310 .* shop"),
        ("5", r"^ *1 KiB +2 KiB +300 +300 +#+ busiest"),
        ("6", r"^M1 +4\.0 MiB +0 B +anonymous .* rent_space"),
        ("7", rf"^ *{shop.pid} +shop +1\.3 MiB"),
        ("?", r"save a report"),
        ("i", r"Allocated since the attach"),
    ]:
        terminal.press(key)
        terminal.expect(pattern)
    terminal.press("q")
    terminal.expect_shell(0)
    shop.assert_untouched()


def test_search_and_drilling_down(lab: Lab, terminal: Terminal) -> None:
    open_shop(lab, terminal)
    terminal.type("/TAKE_ord")
    terminal.expect(r"\[search: TAKE_ord\]")
    assert "note_order" in terminal.last_screen
    assert not re.search(r"^1 .* add_stock", terminal.last_screen, re.M)

    terminal.press("Enter")
    terminal.expect(r"^ +0 note_order .*shop\.c:\d+\n +1 take_orders")
    assert "all 1.0 KiB" in terminal.last_screen

    terminal.press("Left", "Left", "3")
    terminal.expect(r"\| +add_stock")
    terminal.press("Left")
    terminal.expect_gone(r"\| +add_stock")
    terminal.press("Right")
    terminal.expect(r"\| +add_stock")
    terminal.press("Down", "Enter")
    terminal.expect(r'\[search: "add_stock"\]')
    terminal.press("Escape")
    terminal.expect(r"\[3 tree\] .* 2/3$")


def test_the_selection_follows_its_stack(lab: Lab, terminal: Terminal) -> None:
    shop = open_shop(lab, terminal)
    terminal.press("Down")
    terminal.expect(r" 2/2$")

    shop.step("order 3000 1024")
    terminal.expect(r"^1 .* note_order")
    terminal.expect(r" 1/2$")
    terminal.expect(r"< take_orders")


def test_the_stacks_of_one_cause_stay_under_their_sum(lab: Lab, terminal: Terminal) -> None:
    shop = lab.workload("shop")
    terminal.start_top(shop.pid)

    def all_grow() -> bool:
        shop.step("spread 16 20")
        return "Growing: #1-16 " in terminal.screen()

    wait_until(all_grow, "the stacks to grow")
    terminal.press("p")
    heading = r"WHERE\n +[\d.]+ .iB +[\d,]+ +\+[\d.]+ .iB/h +walk .* 16 stacks:\n"
    terminal.expect(rf"(?s:\[paused\].*){heading} ?1 ")
    terminal.press("End")
    terminal.expect(rf"16/16\n.*{heading}(.* walk .*\n)+16 .* walk ")


def test_pause_mark_and_save(lab: Lab, terminal: Terminal) -> None:
    shop = open_shop(lab, terminal)
    terminal.press("p")
    terminal.expect(r"\[paused\]")
    shop.step("order 7 1024")
    terminal.press("m")
    terminal.expect("Nothing here has changed")
    terminal.press("p")
    screen = terminal.expect(r"^1 +\+7\.0 KiB +\+7 .* note_order")
    assert not re.search(r"^\d .* add_stock", screen, re.M)
    terminal.press("m")
    terminal.expect("in 317 blocks")

    (lab.dir / "heap.json").write_text("precious")
    terminal.press("w", "C-u")
    terminal.type("heap.jsn")
    terminal.expect("does not tell a format")
    terminal.press("BSpace", "o", "n", "Enter")
    terminal.expect("That file exists")
    assert (lab.dir / "heap.json").read_text() == "precious"
    terminal.press("Enter")
    terminal.expect("saved heap.json")
    saved = Profile(json.loads((lab.dir / "heap.json").read_text())["processes"][0])
    assert saved.usage("note_order")["live_blocks"] == 307

    terminal.press("w", "C-u")
    terminal.type("missing/heap.txt")
    terminal.expect("not saved: .*missing")


def test_the_last_state_stays_when_the_target_ends(lab: Lab, terminal: Terminal) -> None:
    shop = open_shop(lab, terminal)
    shop.process.signal(signal.SIGKILL)
    terminal.expect(r"\[ended\] .*killed by SIGKILL")
    terminal.press("A")
    terminal.expect(r"^1 +5,000 .* greet")
    terminal.press("q")
    terminal.expect_shell(0)


@pytest.mark.parametrize("name", ["shop.hw", "shop.syscap"])
def test_a_saved_run_is_shown_and_saved_again(lab: Lab, terminal: Terminal, name: str) -> None:
    live = lab.launch([workload_path("shop"), "stock 10 102400", "greet 5000"], "-o", name)
    terminal.type(f"{HEAPWATCH} --top allocs {name}")
    terminal.expect(r"^1 +5,000 .* greet")
    terminal.press("w", "C-u")
    terminal.type("again.json")
    wait_until((lab.dir / "again.json").exists, "the file")
    [saved] = json.loads((lab.dir / "again.json").read_bytes())["processes"]
    assert Profile(saved).usage("add_stock") == live.profile.usage("add_stock")
    assert Profile(saved).usage("add_stock")["live_bytes"] == 1_024_000
    terminal.press("q")
    terminal.expect_shell(0)


def test_resizing_and_suspending(lab: Lab, terminal: Terminal) -> None:
    open_shop(lab, terminal)
    for width, height in [(40, 8), (3, 2), (160, 50)]:
        terminal.tmux("resize-window", "-x", str(width), "-y", str(height))
        if width > 3:
            terminal.expect(rf"(?s)^[^\n]{{{width - 3}}}1/2$.*add_stock.*q quit\n\Z")

    terminal.press("C-z")
    terminal.expect_shell(128 + signal.SIGTSTP)
    terminal.tmux("resize-window", "-x", "80", "-y", "24")
    terminal.type("clear; fg")
    terminal.expect(r"(?s)^[^\n]{77}1/2$.*add_stock.*q quit\n\Z")
    terminal.press("Down")
    terminal.expect(r" 2/2$")
    terminal.press("C-c")
    terminal.expect_shell(0)


@pytest.mark.parametrize(
    "number, status", [(signal.SIGTERM, 0), (signal.SIGABRT, 128 + signal.SIGABRT)]
)
def test_a_signal_restores_the_terminal(
    lab: Lab, terminal: Terminal, number: int, status: int
) -> None:
    terminal.type("ulimit -c 0")
    open_shop(lab, terminal)
    os.kill(terminal.heapwatch_pid(), number)
    terminal.expect_shell(status)


@pytest.mark.parametrize(
    "env, name, has_color",
    [
        ("", "\u5546\u5e97", True),
        ("LC_ALL=C NO_COLOR=1", "????", False),
        ("LC_ALL=C TERM=vt100", "????", False),
    ],
)
def test_names_stay_text_on_any_terminal(
    lab: Lab, terminal: Terminal, env: str, name: str, has_color: bool
) -> None:
    shop = lab.workload("shop")
    shop.step("rename")
    title = terminal.fact("pane_title")
    terminal.start_top(shop.pid, env=env)
    shop.step("stock 1 100")

    screen = terminal.expect("add_stock")
    assert screen.startswith(f"?]2;x?{name} ({shop.pid})")
    assert screen.isascii() == ("LC_ALL=C" in env)
    assert bool(COLOR.search(terminal.screen("-e"))) == has_color
    assert terminal.fact("pane_title") == title


def test_a_hundred_thousand_stacks_and_a_million_blocks(lab: Lab, terminal: Terminal) -> None:
    shop = lab.workload("shop")
    # With the unwind rules made first, this ring holds every record even if nothing reads it.
    terminal.start_top(shop.pid, "--ring-size 256M")
    shop.step("spread 4 10")
    terminal.expect(r"(?s) 1/4$.* walk ")
    shop.begin("spread 100000 10")
    for key, tab in [("3", "tree"), ("2", "functions"), ("1", "stacks")]:
        terminal.press(key)
        terminal.expect(rf"\[{key} {tab}\] .*\d$")
    shop.reply()

    terminal.expect(r"(?s)nothing dropped.*in 1,000,040 blocks.* 1/100000$")
    terminal.press("End")
    terminal.expect(r"^100000 +80 B +10 ")


def test_without_a_terminal_it_prints_plain_snapshots(lab: Lab) -> None:
    shop = lab.workload("shop")
    watch = lab.attach(shop.pid, "--top", "allocs", "functions", "-i", "50ms")
    shop.step("greet 10")
    watch.process.wait_for_stdout(r"(?s)greet.*greet")
    shop.step("greet 5")
    shop.finish()

    output = watch.wait().stdout
    last = output[output.rindex(f"shop ({shop.pid})") :]
    assert "exited with status 0" in last
    assert re.search(r"^ +15 .* greet", last, re.M)
    assert "\x1b" not in output


def test_a_key_scans_for_leaks(lab: Lab) -> None:
    target = lab.workload("reach")
    terminal = Terminal(lab)
    terminal.start_top(target.pid)
    target.step("abandon", "fill 10 1000")
    terminal.press("8")
    terminal.expect("no scan for leaks")
    terminal.press("c")
    assert "Leaked: 600 B in 1 block" in terminal.expect(r"^ *1 +600 B .* lose_with_thread")
    terminal.press("Down", "Enter")
    terminal.expect("10 blocks held by the global cache")
    assert target.finish() == 0


def test_a_look_alone_opens_on_its_types(lab: Lab, terminal: Terminal) -> None:
    target = samples.office(lab)
    terminal.type(f"{HEAPWATCH} inspect --top -p {target.pid}")
    screen = terminal.expect(r"^ +11\.\d MiB .* std::string +g_audit")
    lab.adopt(terminal.heapwatch_pid())
    assert re.search(r"^Resident .*:  heap in use", screen, re.M)
    assert "[Y types]" in screen and "Live" not in screen and "stacks" not in screen

    for keys, pattern in [
        (["Down", "Enter"], r"^Order\nKind +class.*\n.* in 6,000 blocks"),
        (["Escape", "Tab"], r"- g_orders\n.*\n.* Order$"),
        (["Left"], r"\+ g_audit\n.* g_orders"),
        (["Enter"], r"^Root +a global variable"),
        (["/", "stray", "Enter"], r"WHAT HOLDS WHAT\n.* no pointer found\n.* Stray$"),
        (["Escape", "Y", "c"], r"(?s)\[paused\].* 1\.9 MiB +Stray +nothing"),
        (["p"], r"Stray +no pointer found"),
        (["M"], r"^ *\S+ \w+ +\S+ +free but kept"),
        (["1"], r"No calls were collected"),
    ]:
        terminal.press(*keys)
        terminal.expect(pattern)
    terminal.press("q")
    terminal.expect_shell(0)
