"""Runs that write every format, for the tests that open those files."""

import base64
import gzip
import re
from dataclasses import dataclass
from pathlib import Path

from harness.lab import Lab, Result
from harness.machine import HEAPWATCH, workload_path
from harness.process import Word
from harness.workload import Workload

ENDINGS = (".hw", ".pb.gz", ".folded", ".massif", ".html")

# What ends a name, a line or an element in one format or another, and a byte that is not UTF-8.
AWKWARD = "</script><img src=x>\"'&amp;a;b#c\nn0: 9\x1b[31m\udcff 77"
AWKWARD_SHOWN = "</script><img src=x>\"'&amp;a;b#c?n0: 9?[31m\ufffd 77"

STEPS = ("keep 300 1000", "keep_more 50 4000", "drop 25", "churn 700 64")


@dataclass(repr=False)
class Sample:
    lab: Lab
    result: Result
    stem: Path

    def file(self, ending: str) -> Path:
        return self.stem.with_suffix(ending)


def page_data(sample: Sample) -> bytes:
    [packed] = re.findall(r'type="application/gzip">([^<]+)', sample.file(".html").read_text())
    return gzip.decompress(base64.b64decode(packed))


def outputs(stem: Path) -> list[Word]:
    return [word for ending in ENDINGS for word in ("-o", stem.with_suffix(ending))]


def launch(lab: Lab, name: str, command: list[Word], *options: Word) -> Sample:
    stem = lab.dir / name
    return Sample(lab, lab.launch(command, *outputs(stem), *options), stem)


def plain(lab: Lab) -> Sample:
    return launch(lab, "plain", [workload_path("blocks"), *STEPS])


def sampled(lab: Lab) -> Sample:
    return launch(lab, "sampled", [workload_path("blocks"), *STEPS], "--sample-bytes", "4K")


def several(lab: Lab) -> Sample:
    stem = lab.dir / "several"
    smaller, larger = lab.workload("blocks"), lab.workload("blocks")
    watch = lab.attach(smaller.pid, "-p", larger.pid, *outputs(stem))
    smaller.step("keep 10 100000")
    larger.step("keep_more 20 100000")
    return Sample(lab, watch.stop(), stem)


def awkward(lab: Lab, *options: Word) -> Sample:
    """The function `keep` has an awkward name, and so has the program."""
    program = lab.dir / AWKWARD
    program.parent.mkdir()
    copy = lab.run(
        "objcopy", "--strip-debug", f"--redefine-sym=keep={AWKWARD}", workload_path("blocks"), program
    )
    assert copy.wait() == 0, copy.stderr
    return launch(lab, "awkward", [program, *STEPS], *options)


def comparison(lab: Lab) -> Sample:
    """Against its base, `keep` holds 200,000 bytes more and `keep_more` 100,000 fewer."""
    stem, blocks = lab.dir / "comparison", workload_path("blocks")
    lab.launch([blocks, "keep 100 1000", "keep_more 150 1000"], "-o", "base.hw")
    lab.launch([blocks, "keep 300 1000", "keep_more 50 1000"], "-o", "new.hw")
    files = [stem.with_suffix(ending) for ending in (".json", ".pb.gz", ".folded", ".html")]
    run = lab.run(HEAPWATCH, "report", "new.hw", "--base", "base.hw", *(f"-o{f}" for f in files))
    assert run.wait() == 0, run.stderr
    return Sample(lab, Result(0, run.stdout, run.stderr, files[0]), stem)


def rise_and_fall(lab: Lab) -> Sample:
    """A snapshot finds `keep` holding 300,000 bytes, and at the end it holds a third of that."""
    stem = lab.dir / "rise"
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "--interval", "100ms", *outputs(stem))
    target.step("keep 300 1000")
    watch.process.wait_for_stdout(r"(?s)(in 300 blocks.*){3}")
    target.step("drop 200")
    return Sample(lab, watch.stop(), stem)


def lossy(lab: Lab) -> Sample:
    stem = lab.dir / "lossy"
    target = lab.workload("blocks")
    watch = lab.attach(target.pid, "--ring-size", "256K", *outputs(stem))
    watch.process.pause()
    target.step("keep 10000 32")
    watch.process.resume()
    result = watch.stop()
    assert result.profile["quality"]["dropped_allocs"]
    return Sample(lab, result, stem)


def office(lab: Lab) -> Workload:
    """About 12 MiB of strings under g_audit, 6 of Order under g_orders, and 2 of lost Stray."""
    target = lab.workload("office")
    target.step("audit 6000", "order 6000", "lose 4000")
    return target


def inspected(lab: Lab, pid: int, *options: Word) -> Sample:
    stem = lab.dir / "inspected"
    files = [stem.with_suffix(end) for end in (".json", ".txt", ".pb.gz", ".folded", ".html")]
    run = lab.run(HEAPWATCH, "inspect", "-p", pid, *options, *(f"-o{file}" for file in files))
    assert run.wait() == 0, run.stderr
    return Sample(lab, Result(0, run.stdout, run.stderr, files[0]), stem)
