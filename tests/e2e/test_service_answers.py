"""What `status` and the journal say about growth."""

import re
from collections.abc import Callable
from typing import TypeVar

from harness import Lab, Workload
from harness.report import Json
from harness.service import Service, start_target, watch_section

T = TypeVar("T")


class Leak:
    """Grows whenever it is asked whether something has happened yet."""

    def __init__(self, service: Service, target: Workload) -> None:
        self.service, self.target, self.blocks = service, target, 0

    def until(self, check: Callable[[], T | None], what: str) -> T:
        def grow_and_check() -> T | None:
            self.target.step("keep 5 1000")
            self.blocks += 5
            return check()

        return self.service.process.wait_for(grow_and_check, what)

    def until_said(self, pattern: str, text: Callable[[], str]) -> re.Match[str]:
        return self.until(lambda: re.search(pattern, text(), re.M), pattern)


def test_growth_is_explained_and_its_entry_withdrawn_when_it_ends(lab: Lab) -> None:
    target = start_target(lab)
    service = Service(lab, watch_section(lab), listen="127.0.0.1:0", interval="100ms")
    service.wait_for_state("profiled", target.pid)
    leak = Leak(service, target)
    headline = r"is growing by \+.*/h, allocated in keep blocks.c:\d+ < .*\n"
    details = leak.until_said(headline + r"((?:  .*\n)+)", lambda: service.process.stderr)[1]
    assert re.match(r"  Resident [\d.]+ .iB", details) and "keep, blocks.c:" in details

    def answer_with_cause() -> Json | None:
        answer: Json = service.ask_json("status")["processes"][0]["answer"]
        return answer if answer["causes"] else None

    answer = leak.until(answer_with_cause, "a cause")
    assert (answer["verdict"], answer["causes"][0]["function"]) == ("growing", "keep")
    assert answer["bytes_per_hour"] > 0 and answer["rss_bytes"] > 0
    paragraph = rf"^\[app\] app \({target.pid}\)\n  Resident (?s:.*)keep, blocks.c:(?s:.*)^  Next: "
    leak.until_said(paragraph, lambda: service.ask("status").stdout)
    leak.until_said("keep, blocks.c:", lambda: service.get("/")[1].decode())

    target.step(f"drop {leak.blocks}")
    service.process.wait_for_stderr(r"is no longer .* allocated in keep blocks.c")
    service.stop()
    assert service.process.stderr.count("allocated in keep ") == 2


def test_looks_alone_tell_the_journal_of_growth(lab: Lab) -> None:
    target = start_target(lab)
    service = Service(lab, watch_section(lab, profile_for="100ms"), interval="100ms")
    service.wait_for_state("finished", target.pid)
    entry = r"\) is growing.*\n  Resident .*\n  Growing: .* held by held"
    Leak(service, target).until_said(entry, lambda: service.process.stderr)
