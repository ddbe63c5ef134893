"""heapwatch lives in a cgroup whose limit is its --max-memory: the kernel kills it if that is
exceeded. The limit counts BPF's ring and tables too."""

import http.client
import json
import lzma
import os
import re
import time
import shutil
import socket
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

from harness import HEAPWATCH, Lab, Workload, workload_path
from harness.cgroup import Cgroup
from harness.lab import Result, Watch
from harness.process import PATIENCE_SECONDS, Word
from harness.service import Service, private_copy, start_target, watch_section

MIB = 1 << 20
LOADING_MIB = 32  # for a moment, whatever the cap: libbpf reads the kernel's type information
CHILDREN = 1000
FORMATS = ("hw", "html", "pb.gz", "folded", "massif", "txt")


def attach_within(lab: Lab, cap_mib: int, pid: int, *options: Word) -> Watch:
    group = Cgroup.with_memory_limit(lab, max(cap_mib, LOADING_MIB) * MIB)
    cap = ("--max-memory", f"{cap_mib}M")
    watch = lab.attach(pid, *cap, *options, preexec_fn=lambda: group.add(os.getpid()))
    group.set_memory_limit(cap_mib * MIB)
    return watch


def children_profiled_or_counted(result: Result) -> int:
    parent, *children = result.profiles
    missed = re.search(r"Child process(?:es)? (.*?) (?:and (\d+) more )?w(?:as|ere) not", str(parent["quality"]))
    return len(children) + (len(missed[1].split(", ")) + int(missed[2] or 0) if missed else 0)


@pytest.mark.parametrize("steps", [(f"gather {CHILDREN}", "disperse"), (f"relay {CHILDREN}",)])
def test_a_thousand_children_are_profiled_or_counted(lab: Lab, steps: tuple[str, ...]) -> None:
    target = lab.workload("brood")
    outputs = [word for ending in FORMATS for word in ("-o", f"out.{ending}")]
    watch = attach_within(lab, 32, target.pid, "-q", "--follow-forks", "-i", "500ms", *outputs)
    target.step(*steps)
    result = watch.stop()

    assert children_profiled_or_counted(result) == CHILDREN
    assert all((lab.dir / f"out.{ending}").stat().st_size for ending in FORMATS)


def test_a_snapshot_that_the_stop_overtakes_counts_later_forks(lab: Lab) -> None:
    target = lab.workload("brood")
    watch = lab.attach(target.pid, "--follow-forks", "-i", "100ms")
    # Attaching to these takes so long that the next snapshot waits behind them.
    target.step("gather 400")
    time.sleep(0.2)
    target.step("gather 20")
    assert children_profiled_or_counted(watch.stop()) == 420


def test_children_that_do_not_fit_are_counted_and_the_parent_stays_exact(lab: Lab) -> None:
    target = lab.workload("brood")
    target.step("gather 200")
    result = attach_within(lab, 16, target.pid, "-q", "--follow-forks").stop()

    parent, *children = result.profiles
    assert 10 < len(children) < 190
    assert result.stderr.count("no memory left for another process") == 1
    warning = f"and {200 - len(children) - 8} more were not profiled: heapwatch reached its memory"
    assert warning in str(parent["quality"]["warnings"])
    assert parent["quality"]["hit_memory_limit"] and parent["quality"]["dropped_allocs"] == 0


def section_of(program: Path, name: str) -> bytes:
    dump = program.with_name("dumped")
    subprocess.run(["objcopy", f"--dump-section={name}={dump}", program, os.devnull], check=True)
    return dump.read_bytes()


def add_section(program: Path, name: str, contents: bytes) -> None:
    file = program.with_name("section")
    file.write_bytes(contents)
    subprocess.run(["objcopy", f"--add-section={name}={file}", program], check=True)


def pad_strings(program: Path, mib: int) -> None:
    """Its DWARF stays valid, with a .debug_str that inflates to over this much."""
    strings = section_of(program, ".debug_str")
    packer = zlib.compressobj(1)
    packed = packer.compress(strings) + packer.flush(zlib.Z_FULL_FLUSH)
    # After a full flush, the same block can follow itself.
    block = packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
    checksum = zlib.adler32(strings)
    for _ in range(mib):
        checksum = zlib.adler32(bytes(MIB), checksum)
    packed += block * mib + packer.flush()[:-4] + struct.pack(">I", checksum)

    header = b"ZLIB" + struct.pack(">Q", len(strings) + mib * MIB)
    subprocess.run(["objcopy", "--remove-section=.debug_str", program], check=True)
    add_section(program, ".zdebug_str", header + packed)


def copy_of_blocks(lab: Lab) -> Path:
    return Path(shutil.copy(workload_path("blocks"), lab.dir))


def profile_within(lab: Lab, cap_mib: int, program: Path) -> Result:
    target = Workload(lab.spawn(program))
    watch = attach_within(lab, cap_mib, target.pid)
    target.step("keep 10 48")
    return watch.stop()


def test_debug_information_that_does_not_fit_leaves_symbols_and_a_notice(lab: Lab) -> None:
    program = copy_of_blocks(lab)
    pad_strings(program, 400)
    result = profile_within(lab, 16, program)

    frame = result.profile.stack("keep")["frames"][0]
    assert (frame["function"], frame["file"]) == ("keep", None)
    notice = f"frames in {program} have symbols only.* inflates to 400.0 MiB.*raise --max-memory"
    assert len(re.findall(notice, result.stderr)) == 1


def test_a_large_section_that_is_not_compressed_is_read_in_place(lab: Lab) -> None:
    program = copy_of_blocks(lab)
    strings, image = section_of(program, ".debug_str"), bytearray(program.read_bytes())
    # The section moves to the file's end, where it can grow by a hole.
    place = struct.pack("<QQ", image.index(strings), len(strings))
    at = image.rindex(place)
    image[at : at + len(place)] = struct.pack("<QQ", len(image), 400 * MIB)
    program.write_bytes(image + strings)
    os.truncate(program, len(image) + 400 * MIB)

    frame = profile_within(lab, 16, program).profile.stack("keep")["frames"][0]
    assert frame["file"].endswith("blocks.c")


def test_modules_that_fit_only_in_turn_all_have_lines(lab: Lab) -> None:
    first = copy_of_blocks(lab)
    pad_strings(first, 24)
    targets = [Workload(lab.spawn(shutil.copy(first, lab.dir / f"copy{n}"))) for n in range(4)]
    others = [word for target in targets[1:] for word in ("-p", target.pid)]
    watch = attach_within(lab, 64, targets[0].pid, *others)
    for target in targets:
        target.step("keep 10 48")
    result = watch.stop()

    files = [profile.stack("keep")["frames"][0]["file"] for profile in result.profiles]
    assert [Path(file).name for file in files] == ["blocks.c"] * 4
    assert "frames in" not in result.stderr


def test_a_symbol_table_that_does_not_fit_still_names_frames(lab: Lab) -> None:
    program = copy_of_blocks(lab)
    image = bytearray(program.read_bytes())
    table, count = struct.unpack_from("<Q", image, 40)[0], struct.unpack_from("<H", image, 60)[0]
    headers = range(table, table + 64 * count, 64)
    [symtab] = [at for at in headers if struct.unpack_from("<I", image, at + 4)[0] == 2]
    offset, size = struct.unpack_from("<QQ", image, symtab + 24)
    more = (struct.pack("<IBBHQQ", 1, 2, 0, 1, (1 << 32) + 32 * n, 16) for n in range(400_000))
    symbols = image[offset : offset + size] + b"".join(more)
    struct.pack_into("<QQ", image, symtab + 24, len(image), len(symbols))
    program.write_bytes((image + symbols).replace(b".debug_info", b".other_info"))

    assert profile_within(lab, 16, program).profile.usage("keep")["live_bytes"] == 480


def test_minidebuginfo_that_does_not_fit_gets_a_notice(lab: Lab) -> None:
    program = copy_of_blocks(lab)
    packed = lzma.compress(program.read_bytes() + bytes(24 * MIB), preset=0)
    subprocess.run(["strip", program], check=True)
    add_section(program, ".gnu_debugdata", packed)
    result = profile_within(lab, 16, program)

    assert f"frames in {program} may have no names: its MiniDebugInfo does not fit" in result.stderr
    assert result.profile["totals"]["live_bytes"] == 480


def test_clients_that_are_slow_to_read_get_whole_answers(lab: Lab) -> None:
    group = Cgroup.with_memory_limit(lab, 64 * MIB)
    service = Service(lab, watch_section(lab), listen="127.0.0.1:0", max_memory="64M")
    group.add(service.process.pid)
    target = start_target(lab, workload="frames")
    service.wait_for_state("profiled", target.pid)
    for stacks in range(1000, 8001, 1000):
        target.step(f"spell {stacks} 8")
    target.finish()
    assert service.wait_for_report(target.pid).exists()

    routes = ["/report.json"] * 24 + ["/report.html", "/report.txt", "/debug/pprof/heap"] * 2
    clients = [http.client.HTTPConnection("127.0.0.1", service.port, timeout=PATIENCE_SECONDS) for _ in routes]
    for client, route in zip(clients, routes):
        client.request("GET", f"{route}?pid={target.pid}")
    askers = [lab.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(15)]
    for asker in askers:
        asker.connect(str(service.socket))
        asker.sendall(f"snapshot pid={target.pid}\n".encode())
    responses = [client.getresponse() for client in clients]
    assert service.get("/metrics")[0] == 200

    body = responses[0].read()
    [profile] = json.loads(body)["processes"]
    assert len(profile["stacks"]) >= 8000 and len(body) * routes.count("/report.json") > 256 * MIB
    for response in responses[1:]:
        # It raises if the body is shorter than was announced.
        assert response.status == 200 and response.read()
    for asker in askers:
        head, _, capture = asker.makefile("rb").read().partition(b"\n")
        assert head == b"ok %d" % len(capture) and capture.startswith(b"SQLite")
    service.stop()


@pytest.mark.parametrize("option, kib", [("-v", 1 << 20), ("-d", 256 << 10)])
def test_a_cap_is_lowered_to_fit_a_ulimit(lab: Lab, option: str, kib: int) -> None:
    command = [HEAPWATCH, "--max-memory", "4G", "--", workload_path("blocks"), "keep 9 48"]
    run = lab.run("sh", "-c", f'ulimit {option} {kib} && exec "$@"', "sh", *command)
    assert run.wait() == 0 and re.search(r"the memory cap is [\d.]+ MiB, not 4.0 GiB", run.stderr)


def test_the_service_takes_on_a_process_once_there_is_memory_for_it(lab: Lab) -> None:
    service = Service(lab, watch_section(lab), max_memory="16M")
    sleep = private_copy(lab, Path("/bin/sleep"), "app")
    crowd = [lab.spawn(sleep, 600)]
    service.wait_for_state("profiled", crowd[0].pid)
    crowd += [lab.spawn(sleep, 600) for _ in range(60)]
    service.process.wait_for(lambda: len(service.states()) == len(crowd), "all to be seen")
    last = start_target(lab, "app-last")
    # By then the attempts that any refused process gets are over.
    service.process.wait_for(lambda: int(service.profile(crowd[0].pid)["duration_ns"]) > 6e9, "6 s")
    assert service.states()[last.pid] == "waiting"

    for process in crowd:
        process.kill()
    service.wait_for_state("profiled", last.pid)
    assert "cannot be profiled" not in service.process.stderr
