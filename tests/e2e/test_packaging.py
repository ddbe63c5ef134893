"""`make install`, `make deb`, the manual page and the completion."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BUILD, HEAPWATCH, ROOT, Lab
from harness.service import Service, start_target, watch_section


def make(lab: Lab, *words: str) -> None:
    """Packs the binary that is under test, without building it again."""
    made = lab.run("make", "-C", ROOT, f"BUILD={BUILD}", "-o", HEAPWATCH, *words)
    assert made.wait() == 0, made.stderr


@pytest.fixture(scope="module")
def prefix() -> Iterator[Path]:
    with Lab() as lab:
        make(lab, "install", f"PREFIX={lab.dir}")
        yield lab.dir


def assert_does_the_main_job(lab: Lab, program: Path) -> None:
    """With the checkout and the build hidden from it."""
    hidden = lab.dir / "hidden"
    hidden.write_text(
        "#!/usr/bin/env -S unshare --mount sh -e\n"
        + "".join(f"mount -t tmpfs none {shlex.quote(str(path))}\n" for path in (BUILD, ROOT))
        + f'exec {program} "$@"\n'
    )
    hidden.chmod(0o755)
    target = start_target(lab)
    service = Service(lab, watch_section(lab), program=hidden)
    service.wait_for_state("profiled", target.pid)
    ledger = target.step("keep 100 48")
    service.profile(target.pid).assert_totals_match(ledger)
    target.finish()
    report = service.wait_for_report(target.pid)
    assert " keep " in report.read_text()
    assert report.with_suffix(".html").read_text().endswith("</html>\n")


def test_an_installed_copy_works_away_from_the_checkout(lab: Lab, prefix: Path) -> None:
    assert_does_the_main_job(lab, prefix / "bin/heapwatch")
    unit = (prefix / "lib/systemd/system/heapwatch.service").read_text()
    [start] = re.findall("^ExecStart=(.*)", unit, re.M)
    assert "max_disk = 2G" in lab.run(*start.split(), "--check").stdout


def test_the_package_works_away_from_the_checkout(lab: Lab) -> None:
    make(lab, "deb", f"DEB={lab.dir}/heapwatch.deb")
    assert lab.run("dpkg-deb", "-x", "heapwatch.deb", "root").wait() == 0
    assert_does_the_main_job(lab, lab.dir / "root/usr/bin/heapwatch")


@pytest.mark.unprivileged
def test_installing_again_keeps_the_configuration(lab: Lab) -> None:
    make(lab, "install", f"DESTDIR={lab.dir}")
    (lab.dir / "etc/heapwatch/heapwatch.conf").write_text("; mine\n")
    make(lab, "install", f"DESTDIR={lab.dir}")
    assert (lab.dir / "etc/heapwatch/heapwatch.conf").read_text() == "; mine\n"
    unit = (lab.dir / "usr/local/lib/systemd/system/heapwatch.service").read_text()
    assert "ExecStart=/usr/local/bin/heapwatch daemon -c /etc/heapwatch/heapwatch.conf" in unit


def options_in_help(lab: Lab) -> set[str]:
    options = set(re.findall(r"^ +(?:-., )?(--[\w-]+)", lab.run(HEAPWATCH, "--help").stdout, re.M))
    assert {"--pid", "--inject", "--socket"} < options
    return options


@pytest.mark.unprivileged
def test_the_manual_has_every_option_and_key(lab: Lab, prefix: Path) -> None:
    man = lab.run("man", "--warnings", "-l", prefix / "share/man/man1/heapwatch.1")
    assert (man.wait(), man.stderr) == (0, "") and "@" not in man.stdout
    assert options_in_help(lab) <= set(re.findall(r"^ {7}(?:-., )?(--[\w-]+)", man.stdout, re.M))
    assert re.search(r"-p, --pid PID\S*\n +these running processes", man.stdout)

    guide = (prefix / "share/doc/heapwatch/service.md").read_text()
    for title in "daemon", "watch w":
        (lab.dir / "conf").write_text(f"[{title}]\nx = y\n")
        refusal = lab.run(HEAPWATCH, "daemon", "--check", "-c", "conf").stderr
        for key in refusal.strip().split("this section has ")[1].split(", "):
            assert re.search(rf"^ {{7}}(\w+, )*{key}\b", man.stdout, re.M), key
            assert f"`{key}`" in guide


@pytest.mark.unprivileged
def test_completion(lab: Lab, prefix: Path) -> None:
    def complete(line: str) -> set[str]:
        script = f"""
            . /usr/share/bash-completion/bash_completion
            . {prefix}/share/bash-completion/completions/heapwatch
            COMP_LINE='{HEAPWATCH} {line}' COMP_POINT=${{#COMP_LINE}}
            COMP_WORDS=({HEAPWATCH} {line}{"''" if line.endswith(" ") else ""})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _heapwatch {HEAPWATCH}
            echo "${{COMPREPLY[@]}}"
        """
        return set(lab.run("bash", "-c", script).stdout.split())

    (lab.dir / "saved.hw").touch()
    assert complete("--") == options_in_help(lab)
    assert complete("s") == {"snapshot", "status"}
    assert complete("--sort all") == {"allocs", "allocated"}
    assert complete("-f ") > {"text", "json", "html"}
    assert complete("t") == {"top"}
    assert complete("--top t") == {"temporary", "tree", "threads", "types", "touches"}
    assert complete("top t") == complete("--top t")
    assert complete("report s") == complete("-o sa") == {"saved.hw"}
    assert "1" in complete("-p ")
    assert complete("--duration ") == set()
