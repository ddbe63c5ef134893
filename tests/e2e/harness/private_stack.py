"""Loaded BPF programs, read back to see whether the kernel may give them a per-CPU stack."""

import contextlib
import ctypes
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

SYS_BPF = 321
PROG_LOAD, PROG_GET_FD_BY_ID, OBJ_GET_INFO_BY_FD = 5, 13, 15
TYPE_UPROBE, TYPE_PERF_EVENT = 2, 7
INSTRUCTION = struct.Struct("BBhi")
TAIL_CALL = (0x85, 0, 0, 12)


@dataclass(repr=False)
class Program:
    kind: int
    machine_code: bytes
    verified_code: bytes

    @property
    def has_private_stack(self) -> bool:
        # movabs r9, STACK; add r9, gs:[this_cpu_off]
        return bool(re.search(rb"\x49\xb9.{8}\x65\x4c\x03", self.machine_code, re.S))

    @property
    def has_tail_call(self) -> bool:
        """One that survived the compiler and the verifier rules out a private stack."""
        return TAIL_CALL in INSTRUCTION.iter_unpack(self.verified_code)


def bpf(command: int, attributes: bytes) -> int:
    buffer = ctypes.create_string_buffer(attributes, len(attributes))
    result: int = ctypes.CDLL(None, use_errno=True).syscall(SYS_BPF, command, buffer, len(buffer))
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


def read_program(fd: int) -> Program:
    """Closes the descriptor."""
    room = 1 << 20
    machine, verified = ctypes.create_string_buffer(room), ctypes.create_string_buffer(room)
    layout = struct.Struct("I12xIIQQ")  # the start of struct bpf_prog_info
    request = layout.pack(0, room, room, ctypes.addressof(machine), ctypes.addressof(verified))
    info = ctypes.create_string_buffer(request)
    bpf(OBJ_GET_INFO_BY_FD, struct.pack("IIQ", fd, layout.size, ctypes.addressof(info)))
    os.close(fd)
    kind, machine_length, verified_length, shown, _ = layout.unpack_from(info.raw)
    assert shown and 0 < machine_length <= room, "the kernel does not show the machine code"
    return Program(kind, machine.raw[:machine_length], verified.raw[:verified_length])


def descriptor_fields(pid: int, name: str) -> list[str]:
    """That field of each descriptor that has it. Some may be closed meanwhile."""
    values = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            values += re.findall(rf"^{name}:\s+(\w+)", path.read_text(), re.M)
    return values


def held_ids(pid: int, kind: str) -> set[str]:
    """Of the BPF objects that the process has open; `kind` is prog or map."""
    return set(descriptor_fields(pid, f"{kind}_id"))


def uprobe_programs(pid: int) -> list[Program]:
    """Those that the process has loaded."""
    ids = held_ids(pid, "prog")
    programs = [read_program(bpf(PROG_GET_FD_BY_ID, struct.pack("I", int(id)))) for id in ids]
    return [program for program in programs if program.kind == TYPE_UPROBE]


def program_with_a_large_frame() -> Program:
    """Of a type that gets a private stack on any kernel that has them. It is never attached."""
    store, clear_result, leave = (0x7A, 10, -256, 0), (0xB7, 0, 0, 0), (0x95, 0, 0, 0)
    words = b"".join(INSTRUCTION.pack(*word) for word in (store, clear_result, leave))
    text, licence = ctypes.create_string_buffer(words), ctypes.create_string_buffer(b"GPL")
    addresses = (ctypes.addressof(text), ctypes.addressof(licence))
    return read_program(bpf(PROG_LOAD, struct.pack("IIQQ", TYPE_PERF_EVENT, 3, *addresses)))
