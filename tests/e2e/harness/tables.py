"""Fills one of a running heapwatch's BPF tables, as a very large target would."""

import ctypes
import os
import struct

from harness.private_stack import bpf, held_ids

MAP_GET_FD_BY_ID = 14
OBJ_GET_INFO_BY_FD = 15
MAP_UPDATE_BATCH = 26
BATCH = 1024
# No pid is that high, and no task has such an address.
FIRST_UNUSED_KEY = 1 << 30


def add_blanks(fd: int, key_bytes: int, value_bytes: int, numbers: range) -> None:
    packed = b"".join((FIRST_UNUSED_KEY + n).to_bytes(key_bytes, "little") for n in numbers)
    keys = ctypes.create_string_buffer(packed)
    values = ctypes.create_string_buffer(value_bytes * len(numbers))
    addresses = (ctypes.addressof(keys), ctypes.addressof(values))
    bpf(MAP_UPDATE_BATCH, struct.pack("16xQQII", *addresses, len(numbers), fd))


def fill_table(heapwatch: int, name: str, entries: int) -> None:
    """Adds that many blank entries, under keys that mean nothing."""
    for map_id in held_ids(heapwatch, "map"):
        fd = bpf(MAP_GET_FD_BY_ID, struct.pack("I", int(map_id)))
        info = ctypes.create_string_buffer(40)
        bpf(OBJ_GET_INFO_BY_FD, struct.pack("IIQ", fd, len(info), ctypes.addressof(info)))
        key_bytes, value_bytes, own_name = struct.unpack("8xII8x16s", info.raw)

        if own_name.rstrip(b"\0").decode() == name:
            for done in range(0, entries, BATCH):
                add_blanks(fd, key_bytes, value_bytes, range(done, min(done + BATCH, entries)))
        os.close(fd)
