"""The fixtures of the end-to-end tests, and the rules for skipping."""

import os
from collections.abc import Generator, Iterator
from typing import Any, cast

import pytest

pytest.register_assert_rewrite("harness")

from harness import Lab, kernel_link_kinds, pythons


@pytest.fixture
def lab() -> Iterator[Lab]:
    with Lab() as opened:
        yield opened
        # pytest shows this if the test failed.
        for process in opened.processes:
            print(f"$ {' '.join(process.argv)}\n{process.stdout[-2000:]}{process.stderr[-3000:]}")


@pytest.fixture(params=kernel_link_kinds())
def links(request: pytest.FixtureRequest, lab: Lab) -> str:
    """Runs the test once for each kind of uprobe link that this kernel has."""
    lab.env["HEAPWATCH_LINKS"] = request.param
    return str(request.param)


@pytest.fixture(params=pythons.SUPPORTED)
def python(request: pytest.FixtureRequest) -> pythons.Python:
    """Runs the test once for each supported version of CPython."""
    return cast(pythons.Python, request.param)


@pytest.fixture(params=pythons.UNSUPPORTED)
def unsupported_python(request: pytest.FixtureRequest) -> pythons.Python:
    """Runs the test for a debug build, and for a free-threaded one."""
    return cast(pythons.Python, request.param)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("vm_only") and not os.path.exists("/run/vm/command"):
        pytest.skip("changes the whole machine, so it runs only under scripts/vm-run")
    if os.geteuid() != 0 and not item.get_closest_marker("unprivileged"):
        pytest.skip("needs root, to load BPF programs and attach uprobes")


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]  # pluggy ships no types
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped in CI: {report.longrepr}"
