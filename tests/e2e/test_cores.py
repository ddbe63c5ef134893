"""`heapwatch inspect` on real cores, from the kernel and from gcore."""

import gzip
import os
import re
import resource
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Json, Lab, Profile, samples, workload_path
from harness.looks import by_name, inspect
from harness.process import Word
from harness.saved import refusal
from harness.workload import Workload

DUMPED = workload_path("dumped")
CORE_PATTERN = Path("/proc/sys/kernel/core_pattern")
ARGUMENTS = ["two words", "x" * 100]

Dump = Callable[[Lab, Workload], Path]


def by_gcore(lab: Lab, target: Workload) -> Path:
    stem = lab.dir / f"gcore{len(lab.processes)}"
    run = lab.run("gcore", "-o", stem, target.pid)
    assert run.wait() == 0, run.stderr
    return stem.with_suffix(f".{target.pid}")


def by_kernel(lab: Lab, target: Workload) -> Path:
    target.process.signal(signal.SIGABRT)
    assert target.process.wait() == -signal.SIGABRT
    [core] = (lab.dir / "cwd").iterdir()
    return core


def kernel_dumps_beside_the_process() -> bool:
    is_unlimited = resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY
    return is_unlimited and bool(re.fullmatch(r"[^|@/][^/]*\n", CORE_PATTERN.read_text()))


# Where cores go is set for the whole machine. If they go elsewhere, only the test for QEMU has one.
KERNEL = [by_kernel] if kernel_dumps_beside_the_process() else []
either = pytest.mark.parametrize("dump", [by_gcore, *KERNEL])


def start(lab: Lab, *commands: str, program: Path = DUMPED) -> Workload:
    (lab.dir / "cwd").mkdir()
    target = Workload(lab.spawn(program, *ARGUMENTS, cwd=lab.dir / "cwd"))
    Path(f"/proc/{target.pid}/coredump_filter").write_text("0x33")
    target.step("order 5000", "lose 300", *commands)
    return target


def look_at(lab: Lab, *args: Word) -> Profile:
    return inspect(lab, *args).profile


def types_of(process: Profile) -> dict[str, Json]:
    return by_name(process, "types")


def warnings_of(process: Profile) -> str:
    return "\n".join(process["quality"]["warnings"])


def assert_says_what_the_process_held(lab: Lab, dump: Dump) -> None:
    target = start(lab, "share", "hand_over")
    live = look_at(lab, "-p", target.pid)
    core = look_at(lab, dump(lab, target))
    types = types_of(core)

    for key in ("pid", "ppid", "comm", "cmdline", "allocator"):
        assert core[key] == live[key]
    assert (core["method"], core["contents"]["core"], core["contents"]["judged"]) == ("none", True, True)
    assert {name: row["bytes"] for name, row in types.items()} == {
        name: row["bytes"] for name, row in types_of(live).items()
    }
    assert (types["Order"]["blocks"], types["Order"]["holder"]) == (5000, "g_orders")
    lost = {name: row["unreachable_blocks"] for name, row in types.items() if row["unreachable_blocks"]}
    assert lost == {"Orphan": 300}
    assert types["InShared"]["blocks"] == types["InRegister"]["blocks"] == 1

    resident, was_resident = core["memory"]["resident"], live["memory"]["resident"]
    assert resident["heap_in_use_bytes"] == pytest.approx(was_resident["heap_in_use_bytes"], rel=0.02)
    assert (resident["shared_bytes"], resident["file_bytes"]) == (resource.getpagesize(), None)


@pytest.mark.unprivileged
@either
def test_a_core_says_what_the_process_held(lab: Lab, dump: Dump) -> None:
    assert_says_what_the_process_held(lab, dump)


@pytest.mark.unprivileged
@either
def test_a_title_does_not_run_on_into_the_environment(lab: Lab, dump: Dump) -> None:
    target = start(lab, "set_title")
    [title] = look_at(lab, "-p", target.pid)["cmdline"]
    assert title.strip() == "worker"
    assert " ".join(look_at(lab, dump(lab, target))["cmdline"]).strip() == "worker"


@pytest.mark.vm_only
def test_each_kernels_core_says_the_same(lab: Lab) -> None:
    lab.callback(CORE_PATTERN.write_text, CORE_PATTERN.read_text())
    CORE_PATTERN.write_text("core")
    assert_says_what_the_process_held(lab, by_kernel)


@pytest.mark.unprivileged
@either
def test_a_cut_core_says_so_and_calls_nothing_unreachable(lab: Lab, dump: Dump) -> None:
    core = dump(lab, start(lab))
    size = core.stat().st_size
    for kept in (size - 20_000, size * 3 // 4, size // 4, 8192):
        os.truncate(core, kept)
        process = look_at(lab, core)
        assert "The core is cut short" in warnings_of(process)
        assert not process["contents"]["judged"]
        assert types_of(process).get("Order", {"blocks": 0})["blocks"] <= 5000
    os.truncate(core, 100)
    assert "is cut short" in refusal(lab, "inspect", core)


@pytest.mark.unprivileged
@either
def test_memory_that_was_filtered_out_is_named(lab: Lab, dump: Dump) -> None:
    target = start(lab, "share")
    Path(f"/proc/{target.pid}/coredump_filter").write_text("0x31")
    process = look_at(lab, dump(lab, target))

    assert "leaves out 4.0 KiB" in warnings_of(process)
    assert (types_of(process)["Order"]["blocks"], process["contents"]["judged"]) == (5000, False)


@pytest.mark.unprivileged
@pytest.mark.parametrize("dump", [pytest.param(by_kernel, marks=[] if KERNEL else pytest.mark.vm_only)])
def test_a_mapping_that_may_have_been_kept_out_is_named(lab: Lab, dump: Dump) -> None:
    assert "MADV_DONTDUMP" in warnings_of(look_at(lab, dump(lab, start(lab, "hide"))))


@pytest.mark.unprivileged
@either
def test_names_come_only_from_the_very_build(lab: Lab, dump: Dump) -> None:
    program = Path(shutil.copy(DUMPED, lab.dir))
    core = dump(lab, start(lab, program=program))
    root = lab.dir / "root"
    root.mkdir()
    program.rename(root / program.name)
    shutil.copy(workload_path("blocks"), program)

    rebuilt = look_at(lab, core)
    assert str(program) in warnings_of(rebuilt) and "Order" not in types_of(rebuilt)

    with_host = look_at(lab, core, "--root", root)
    assert "could not be read" not in warnings_of(with_host)
    assert types_of(with_host)["Order"]["holder"] == "g_orders"
    (lab.dir / "empty").mkdir()
    assert str(program) in warnings_of(look_at(lab, core, "--root", lab.dir / "empty"))

    for library in re.findall(r"(/\S+) \(0x", lab.run("ldd", DUMPED).stdout):
        path = Path(library).resolve()
        (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path.relative_to("/"))
    found = look_at(lab, core, "--root", root)
    assert "could not be read" not in warnings_of(found)
    assert types_of(found)["Order"]["holder"] == "g_orders"
    assert found["contents"]["bytes"] == rebuilt["contents"]["bytes"]


@pytest.mark.unprivileged
@either
def test_files_that_cannot_be_checked_get_a_warning(lab: Lab, dump: Dump) -> None:
    target = start(lab)
    assert "cannot check" not in warnings_of(look_at(lab, by_gcore(lab, target)))
    Path(f"/proc/{target.pid}/coredump_filter").write_text("0x23")
    process = look_at(lab, dump(lab, target))

    assert "cannot check" in warnings_of(process)
    assert types_of(process)["Order"]["holder"] == "g_orders"


def test_a_small_program_is_found_without_its_first_page(lab: Lab) -> None:
    """Its constants and its relocations are mapped from the same page of the file."""
    target = samples.office(lab)
    Path(f"/proc/{target.pid}/coredump_filter").write_text("0x3")
    assert types_of(look_at(lab, by_gcore(lab, target)))["Order"]["holder"] == "g_orders"


@pytest.mark.unprivileged
def test_a_core_is_the_base_of_a_later_look(lab: Lab) -> None:
    target = start(lab)
    core = by_gcore(lab, target)
    target.step("order 700")
    types = types_of(look_at(lab, "-p", target.pid, "--base", core))

    assert (types["Order"]["blocks"], types["Order"]["grown_blocks"]) == (5700, 700)
    assert "heapwatch inspect" in refusal(lab, "report", core)
    assert types["Orphan"]["grown_blocks"] == types["Orphan"]["held_by"][0]["grown_blocks"] == 0


@pytest.mark.unprivileged
def test_what_is_no_core_is_named(lab: Lab) -> None:
    (lab.dir / "core.gz").write_bytes(gzip.compress(b"\x7fELF"))
    os.mkfifo(lab.dir / "pipe")

    assert "gunzip" in refusal(lab, "inspect", "core.gz")
    assert "not a regular file" in refusal(lab, "inspect", "pipe")
    assert "is a program" in refusal(lab, "inspect", DUMPED)
    assert "--root" in refusal(lab, "inspect", lab.dir)
