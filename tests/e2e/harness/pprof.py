"""Protocol buffers as they are on the wire: `go tool pprof` numbers a profile's ids afresh."""

import io
from collections import defaultdict
from typing import Any

DURATION = 10  # the field of a profile


def _varint(stream: io.BytesIO) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def fields(message: bytes) -> dict[int, list[Any]]:
    """The values of each field, as numbers or bytes."""
    found = defaultdict(list)
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        number, kind = divmod(_varint(stream), 8)
        value = _varint(stream)
        found[number].append(stream.read(value) if kind == 2 else value)
    return found


def numbers(values: list[Any]) -> list[int]:
    """Those of a repeated field, packed or not."""
    found = [value for value in values if isinstance(value, int)]
    packed = b"".join(value for value in values if isinstance(value, bytes))
    stream = io.BytesIO(packed)
    while stream.tell() < len(packed):
        found.append(_varint(stream))
    return found
