"""How long a large HTML page keeps its reader waiting."""

import time

from figures import Samples, number, print_table
from harness import HEAPWATCH
from harness.browser import Browser
from programs import PROGRAMS, program_lab

# Runs a statement in the page, and answers in milliseconds once the next frame has been drawn.
TIMED = """
const began = performance.now(), answer = arguments[0];
%s;
requestAnimationFrame(() => setTimeout(() => answer(performance.now() - began)));
"""
ACTIONS = {
    "choosing another metric": "document.querySelector('#metric-allocs').click()",
    "a keystroke of a search": "const box = document.querySelector('#search');"
    "box.value = 'sema'; box.dispatchEvent(new Event('input'))",
    "sorting by name": "document.querySelector('#stacks-by-where').click()",
    "going back on the timeline": "document.querySelector('#timeline')"
    ".dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowLeft'}))",
}


def page(rounds: int) -> None:
    """The HTML page of clang++, in headless Chromium without a GPU"""
    ms = {name: Samples() for name in ("writing it from a capture", "until usable", *ACTIONS)}
    with program_lab() as lab:
        capture, path = lab.dir / "clang.hw", lab.dir / "clang.html"
        run = lab.run(HEAPWATCH, "-i", "1s", "-o", capture, "--", *PROGRAMS["clang++"])
        assert run.wait() == 0, run.stderr
        for _ in range(rounds):
            began = time.monotonic()
            assert lab.run(HEAPWATCH, "report", capture, "-q", "-o", path).wait() == 0
            ms["writing it from a capture"].append((time.monotonic() - began) * 1000)
            # A new browser has no compiled script to reuse.
            with Browser() as browser:
                time.sleep(2)  # it is still starting itself, which is not the page's doing
                began = time.monotonic()
                browser.open(path)
                browser.driver.execute_async_script(TIMED % "")
                ms["until usable"].append((time.monotonic() - began) * 1000)
                stacks = browser.text("#stacks-count").partition(" of ")[2]
                for name, action in ACTIONS.items():
                    ms[name].append(browser.driver.execute_async_script(TIMED % action))
                assert browser.console() == []
        print_table([f"{stacks}, {number(path.stat().st_size / 1e6)} MB", "ms"], ms.items())
