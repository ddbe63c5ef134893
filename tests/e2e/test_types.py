"""Blocks get the names of their types, and no name by chance."""

import json
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import HEAPWATCH, Lab, workload_path
from harness.process import Word
from harness.workload import Workload

pytestmark = pytest.mark.unprivileged

# What tests/workloads/types/objects.cc holds. Each of three Holders has a map, lists and a string.
CLASSES = {
    "Circle": 300,
    "Label": 4,
    "Shared": 5,
    "Hidden": 7,
    "shop::Box<std::map<std::string, std::vector<int>>>": 11,
    "Holder": 3,
    "Circle[]": 1,
    "Wide[]": 1,
    "std::shared_ptr<Session>": 17,
}
CONTAINERS = {
    "std::shared_ptr<Session> control block": 13,
    "std::string": 1000 + 3 + 3,
    "std::map/set node": 1000 + 1000 + 3 * 2,
    "std::list node": 300 + 3 * 4 + 5 + 4,
    "std::unordered_map/set node": 1000,
    "std::unordered_map/set buckets": 2,
    "std::deque map": 1,
    "std::deque chunk": 5,
    "std::vector<Circle*>": 1,
    "std::vector<Circle>": 1,
    "std::vector": 5,
}
BY_DWARF = {
    "Session": 13,
    "shop::Item": 19,
    "std::vector<shop::Shelf>": 1,
    "std::vector<std::unique_ptr<Shape>>": 1,
    "std::vector": 3,
}

# And structs.c.
STRUCTS = {
    "struct conn": 107,
    "stats_t": 107,
    "struct conn*[]": 1,
    "struct slot[]": 1,
    "struct slot_value": 11,
    "struct message": 13,
    "struct engine": 1,
    "struct piston": 4,
    "struct derived": 1,
}


def types_in(lab: Lab, pid: int, *options: Word) -> list[dict[str, Any]]:
    run = lab.run(HEAPWATCH, "inspect", "-p", pid, "--format", "json", *options)
    assert run.wait() == 0, run.stderr
    [process] = json.loads(run.stdout)["processes"]
    return list(process["contents"]["types"])


def blocks_of(types: list[dict[str, Any]], *kinds: str) -> dict[str, int]:
    return {row["name"]: row["blocks"] for row in types if row["kind"] in kinds}


def named_in(lab: Lab, program: Path, *options: Word, preload: str = "") -> dict[str, int]:
    target = Workload(lab.spawn(program, env={"LD_PRELOAD": preload}))
    return blocks_of(types_in(lab, target.pid, *options), "class", "container")


@pytest.mark.parametrize(
    "build",
    [pytest.param("stripped", marks=pytest.mark.vm), "stripped-no-pie", "static", "no-rtti"],
)
def test_classes_and_containers_need_no_debug_information(lab: Lab, build: str) -> None:
    target = lab.workload(f"objects-{build}")
    types = types_in(lab, target.pid)

    assert blocks_of(types, "class") == CLASSES
    assert blocks_of(types, "container") == CONTAINERS


@pytest.mark.parametrize("build", ["debug", "clang"])
def test_dwarf_adds_classes_without_a_vtable(lab: Lab, build: str) -> None:
    assert named_in(lab, workload_path(f"objects-{build}")) == CLASSES | CONTAINERS | BY_DWARF


def test_blocks_without_headers_between_them_get_the_same_names(lab: Lab) -> None:
    named = named_in(lab, workload_path("objects-stripped"), preload="libjemalloc.so.2")
    assert named == CLASSES | CONTAINERS


def test_without_rtti_and_symbols_no_class_is_named(lab: Lab) -> None:
    program = lab.dir / "objects"
    subprocess.run(["strip", "-o", program, workload_path("objects-no-rtti")], check=True)
    types = types_in(lab, Workload(lab.spawn(program)).pid)

    assert blocks_of(types, "class") == {}
    assert blocks_of(types, "container")["std::string"] == CONTAINERS["std::string"]


def test_containers_that_change_meanwhile_leave_the_others_named(lab: Lab) -> None:
    target = lab.workload("objects-stripped")
    target.step("churn")
    named = blocks_of(types_in(lab, target.pid), "class", "container")

    for name in ("Circle", "Holder", "std::unordered_map/set node", "std::deque chunk"):
        assert named[name] == (CLASSES | CONTAINERS)[name]
    assert named["std::map/set node"] >= 1000 + 3 * 2


@pytest.mark.parametrize("build", ["gcc", "clang", "dwarf4", "with-libstdc++"])
def test_structs_are_named_from_typed_variables(lab: Lab, build: str) -> None:
    types = types_in(lab, lab.workload(f"structs-{build}").pid)

    assert blocks_of(types, "class", "container") == STRUCTS
    assert blocks_of(types, "text") == {"text": 107 + 1}
    sizes = blocks_of(types, "size")
    assert (sizes["168-byte blocks"], sizes["200-byte blocks"]) == (2, 1)


@pytest.mark.parametrize("shares", [False, True], ids=["alone", "dwz"])
def test_structs_are_named_from_a_separate_debug_file(lab: Lab, shares: bool) -> None:
    def run(*argv: str | Path) -> None:
        subprocess.run(argv, check=True, cwd=lab.dir)

    for name in ("structs.debug", "twin.debug"):
        run("objcopy", "--only-keep-debug", workload_path("structs-gcc"), name)
    if shares:
        run("dwz", "-m", lab.dir / "common.debug", "structs.debug", "twin.debug")
    run("objcopy", "-S", "--add-gnu-debuglink=structs.debug", workload_path("structs-gcc"), "structs")
    assert named_in(lab, lab.dir / "structs") == STRUCTS

    (lab.dir / "structs.debug").unlink()
    assert named_in(lab, lab.dir / "structs") == {}
