"""Frames get the function, file and line of the call, from programs that are already gone."""

import os
import re
import select
import shutil
import socket
from pathlib import Path

import pytest

from harness import ROOT, Json, Lab, Profile, functions, rows, workload_path

SOURCE = ROOT / "tests/workloads/names/shop.cc"
LINES = {
    marker[1]: number
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
    if (marker := re.search(r"// at: (\w+)", line))
}


def stack_of_size(profile: Profile, size: int) -> Json:
    [stack] = [stack for stack in profile["stacks"] if stack["live_bytes"] == size]
    assert stack["complete"]
    return dict(stack)


def calls_in_source(stack: Json) -> list[tuple[str, int, bool]]:
    """Name without parameters, line, and whether it was inlined."""
    return [
        (frame["function"].partition("(")[0], frame["line"], frame["inlined"])
        for frame in stack["frames"]
        if (frame.get("file") or "").endswith(SOURCE.name)
    ]


def assert_fully_named(profile: Profile) -> None:
    cart = stack_of_size(profile, 1001)
    assert functions(cart)[0].startswith("operator new")
    assert calls_in_source(cart) == [
        ("shop::Cart::create", LINES["new"], False),
        ("shop::open", LINES["create"], False),
        ("main", LINES["main"], False),
    ]
    assert functions(cart)[-1] == "_start"

    label = stack_of_size(profile, 20)
    assert "strdup" in functions(label)[0]
    assert calls_in_source(label)[0] == ("shop::copy_label", LINES["strdup"], False)

    name, line, _ = calls_in_source(stack_of_size(profile, 1003))[0]
    assert (name.removeprefix("void "), line) == ("shop::stock<char>", LINES["reserve"])

    assert calls_in_source(stack_of_size(profile, 1005))[:3] == [
        ("shop::inner", LINES["inner"], True),
        ("shop::outer", LINES["outer"], True),
        ("shop::wrap", LINES["wrap"], False),
    ]


@pytest.fixture
def stripped(lab: Lab) -> Path:
    return Path(shutil.copy(workload_path("shop-stripped"), lab.dir))


def assert_unnamed(lab: Lab, profile: Profile, program: Path) -> None:
    """The frame has a module and offset, which addr2line can take to the right line."""
    frame = stack_of_size(profile, 1005)["frames"][0]
    assert not frame.get("function")
    assert frame["module"] == str(program)
    place = lab.run("addr2line", "-e", workload_path("hidden/shop.debug"), hex(frame["offset"]))
    assert place.stdout.split()[0].endswith(f"{SOURCE.name}:{LINES['inner']}")


@pytest.mark.parametrize(
    "build",
    [pytest.param("gcc-pie", marks=pytest.mark.vm), "gcc-no-pie", "clang-pie", "clang-no-pie"],
)
def test_each_toolchain(lab: Lab, build: str) -> None:
    assert_fully_named(lab.launch([workload_path(f"shop-{build}")]).profile)


def test_a_debug_file_beside_the_program(lab: Lab, stripped: Path) -> None:
    shutil.copy(workload_path("hidden/shop.debug"), lab.dir)
    assert_fully_named(lab.launch([stripped]).profile)


def test_a_debug_file_by_build_id(lab: Lab, stripped: Path) -> None:
    [build_id] = re.findall(r"Build ID: (\w+)", lab.run("readelf", "-n", stripped).stdout)
    folder = lab.dir / "symbols/.build-id" / build_id[:2]
    folder.mkdir(parents=True)
    shutil.copy(workload_path("hidden/shop.debug"), folder / f"{build_id[2:]}.debug")
    assert_fully_named(lab.launch([stripped], "--debug-dir", lab.dir / "symbols").profile)


def test_without_symbols_frames_are_module_and_offset(lab: Lab, stripped: Path) -> None:
    result = lab.launch([stripped])
    assert_unnamed(lab, result.profile, stripped)
    assert "shop-stripped+0x" in result.stderr
    assert result.stderr.count("--debug-dir") == 1


@pytest.mark.parametrize("fault", ["truncated", "huge", "fifo", "of another build"])
def test_a_bad_debug_file_is_passed_over(lab: Lab, stripped: Path, fault: str) -> None:
    path = lab.dir / "shop.debug"
    if fault == "fifo":
        os.mkfifo(path)
    elif fault == "of another build":
        shutil.copy(workload_path("shop-clang-pie"), path)
    else:
        path.write_bytes(workload_path("hidden/shop.debug").read_bytes()[:500])
        os.truncate(path, 1 << 40 if fault == "huge" else 500)
    assert_unnamed(lab, lab.launch([stripped]).profile, stripped)


def test_debuginfod_is_asked_only_on_request(lab: Lab, stripped: Path) -> None:
    server = lab.enter_context(socket.create_server(("127.0.0.1", 0)))
    lab.env["DEBUGINFOD_URLS"] = f"http://127.0.0.1:{server.getsockname()[1]}"

    def was_asked() -> bool:
        return bool(select.select([server], [], [], 0)[0])

    assert_unnamed(lab, lab.launch([stripped]).profile, stripped)
    assert not was_asked()

    watch = lab.watch("--debuginfod", "--", stripped)
    watch.process.wait_for(was_asked, "a request to the debuginfod server")
    server.close()
    assert_unnamed(lab, watch.wait().profile, stripped)


@pytest.mark.parametrize(
    "mangling, method",
    [("legacy", "depot::depot::Shelf<T>::fill"), ("v0", "<depot::depot::Shelf<u8>>::fill")],
)
def test_rust_names_are_readable(lab: Lab, mangling: str, method: str) -> None:
    result = lab.launch([workload_path(f"depot-{mangling}")], "--limit", 1)
    names = functions(stack_of_size(result.profile, 4321))
    assert names[names.index(method) + 1] == "depot::main"
    assert not [name for name in names if re.search(r"^_(ZN|R)|\$LT\$|::h[0-9a-f]{16}$", name)]
    assert re.search(r"Shelf<\w+>::fill +depot\.rs:8", rows(result.stderr)[1])
