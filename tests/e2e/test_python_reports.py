"""One run of a Python program, in every format."""

import re
from collections.abc import Iterator

import pytest
from harness import HEAPWATCH, Lab, samples
from harness.browser import Browser
from harness.pythons import DEBIAN12
from harness.samples import Sample
from harness.saved import sql

ONES, PARSE, MAKE, INIT = (f"libraries.py:{line}" for line in (19, 20, 21, 14))


@pytest.fixture(scope="module")
def sample() -> Iterator[Sample]:
    with Lab() as lab:
        target = lab.spawn(*DEBIAN12.command("libraries.py"))
        target.wait_for_stdout("accounts")
        watch = lab.attach(target.pid, "--no-inspect", *samples.outputs(lab.dir / "run"))
        target.send("keep 10")
        target.wait_for_stdout(r"accounts.*\n.*accounts")
        yield Sample(lab, watch.stop(), lab.dir / "run")


def output(sample: Sample, *command: str) -> str:
    process = sample.lab.run(*command)
    assert process.wait() == 0, process.stderr
    return process.stdout


def test_text_has_a_row_for_each_line_and_what_it_called(sample: Sample) -> None:
    text = output(sample, str(HEAPWATCH), "report", "run.hw", "-n", "3")
    titles = [row.split() for row in re.findall(r"^\d .*?  (\S+ +libraries.py.*)$", text, re.M)]
    assert titles == [
        ["keep", ONES, "via", "numpy.ones"],
        ["keep", PARSE, "via", "libxml2"],
        ["Größe.__init__", INIT],
    ], text
    assert "+0x" not in text and "Names are missing" not in text


def test_a_capture_keeps_the_language(sample: Sample) -> None:
    query = "SELECT DISTINCT module = '[python]' AS python, language FROM frames ORDER BY 1"
    rows = sql(sample.lab, sample.file(".hw"), query)
    assert rows == [{"python": 0, "language": 0}, {"python": 1, "language": 1}]
    output(sample, str(HEAPWATCH), "report", "run.hw", "-o", "again.json")
    assert (sample.lab.dir / "again.json").read_bytes() == sample.result.json_path.read_bytes()


def test_other_tools_read_names_and_lines(sample: Sample) -> None:
    top = output(sample, "go", "tool", "pprof", "-top", "-cum", "-lines", "-nodefraction=0", "run.pb.gz")
    for name, place in (("keep", ONES), ("keep", PARSE), ("keep.<locals>.<lambda>", MAKE)):
        assert re.search(rf" {re.escape(name)} /\S+/{place}$", top, re.M), top
    assert f";keep.<locals>.<lambda> ({MAKE});Größe.__init__ ({INIT});" in sample.file(".folded").read_text()
    assert re.search(rf"^->[\d.]+% \(\S+\) \S+ keep \({ONES}\)", output(sample, "ms_print", "run.massif"), re.M)


def test_the_page_leads_with_the_application(sample: Sample) -> None:
    with Browser() as browser:
        browser.open(sample.file(".html"))
        titles = browser.each("#stacks tr.stack button")
        assert titles[0].startswith(f"keep {ONES} via numpy.ones")
        assert titles[1].startswith(f"keep {PARSE} via lxml") and "libxml2" in titles[1]
        assert browser.each("#functions button .bold")[:2] == ["keep", "Größe.__init__"]
        assert browser.console() == []
