"""The builds of CPython that tests run. tests/workloads/pythons.mk installs them."""

from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from harness.lab import Result
from harness.machine import BUILD, ROOT, workload_path
from harness.process import Word
from harness.report import Profile

SCRIPTS = ROOT / "tests/workloads/python"
# A sanitized build has only a link to the workloads.
_INSTALLED = (BUILD / "workloads").resolve().parent
DEBIAN13_ROOT = _INSTALLED / "debian13"


@dataclass(frozen=True)
class Python:
    name: str
    minor: int
    program: Path  # as the process itself sees it
    root: Path | None = None  # has its /usr and /etc, if they are not this machine's

    def argv(self, *args: Word) -> list[Word]:
        """With a root, the process starts as enter_root, and keeps its pid through one exec."""
        enter = [workload_path("enter_root"), self.root, ROOT] if self.root else []
        return [*enter, self.program, "-B", *args]

    def command(self, script: str | Path, *args: Word) -> list[Word]:
        """Runs a script of tests/workloads/python, or one at an absolute path."""
        return self.argv(SCRIPTS / script, *args)

    def with_libpython(self) -> "Python":
        """The same version, as a small program and a shared library."""
        program = workload_path(f"libpython-3.{self.minor}")
        return replace(self, name=f"lib{self.name}", program=program)


def launched_profile(result: Result) -> Profile:
    """The only profile of a launch, apart from enter_root's. Under a root, probes come some
    milliseconds after the exec, so a script whose calls must all be seen waits to be told to begin.
    """
    (profile,) = [profile for profile in result.profiles if profile["comm"] != "enter_root"]
    return profile


def _from_conda(name: str, minor: int, package: str = "python") -> Python:
    return Python(name, minor, _INSTALLED / f"versions/{package}@3.{minor}/bin/python")


DEBIAN12 = Python("python3.11", 11, Path("/usr/bin/python3.11"))
DEBIAN13 = Python("python3.13", 13, Path("/usr/bin/python3.13"), DEBIAN13_ROOT)
CONDA = [_from_conda(f"python3.{minor}", minor) for minor in (9, 10, 12, 14)]
DEBUG = Python("python3.11d", 11, Path("/usr/bin/python3.11d"))
FREE_THREADED = _from_conda("python3.13t", 13, "python-freethreading")


def _parameters(from_debian: list[Python], from_conda: list[Python]) -> list[object]:
    return [
        *(pytest.param(python, id=python.name) for python in from_debian),
        *(pytest.param(python, id=python.name, marks=pytest.mark.versions) for python in from_conda),
    ]


SUPPORTED = _parameters([DEBIAN12, DEBIAN13], CONDA)
UNSUPPORTED = _parameters([DEBUG], [FREE_THREADED])
