"""The variable-length integers of Kafka, Avro and Protobuf.

Each byte holds seven bits, lowest first, and its top bit says that another follows. Zigzag coding
first maps 0, -1, 1, -2 to 0, 1, 2, 3. A reader returns the next position too, which is past `end`
if the bytes are cut off or malformed.
"""

from stream_nb.byte_strings import ByteStrings, copy
from stream_nb.jit import Bytes, inlined, unsigned

_INVALID = -(2**62)


@inlined
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 64:
        byte = data[unsigned(at)]
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
        if byte < 128:
            return value, at
    return _INVALID, end + 1


@inlined
def read_zigzag(data: Bytes, at: int, end: int) -> tuple[int, int]:
    value, at = read_varint(data, at, end)
    return (value >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1) if at <= end else _INVALID, at


@inlined
def read_sized(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Bytes after their zigzag length: their start, end (one less for a null) and what follows."""
    size, at = read_zigzag(data, at, end)
    if not -1 <= size <= end - at:
        return 0, 0, end + 1
    return at, at + size, at + max(size, 0)


@inlined
def zigzag_size(value: int) -> int:
    """For a value from -1 to 2**34."""
    return 1 + (value >= 1 << 6) + (value >= 1 << 13) + (value >= 1 << 20) + (value >= 1 << 27)


@inlined
def write_zigzag(value: int, out: Bytes, to: int) -> int:
    """For a value within 2**62 of zero."""
    value = value << 1 ^ value >> 63
    while value > 127:
        out[to], value, to = value & 127 | 128, value >> 7, to + 1
    out[to] = value
    return to + 1


@inlined
def write_sized(strings: ByteStrings, row: int, out: Bytes, to: int) -> int:
    """One of the strings after its zigzag length, as `read_sized` reads it."""
    start, end = strings.starts[row], strings.ends[row]
    return copy(strings.data, start, end, out, write_zigzag(max(end - start, -1), out, to))
