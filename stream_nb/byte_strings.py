"""Many byte strings in one buffer, so that a batch needs no Python object for each record."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_nb.jit import Bytes, Flags, Ints, as_array, inlined, unsigned


class ByteStrings(NamedTuple):
    """String `i` is data[starts[i]:ends[i]]. A null ends before it starts."""

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, values: Sequence[bytes]) -> Self:
        lengths = np.fromiter(map(len, values), np.int64, len(values))
        ends = lengths.cumsum()
        return cls(as_array(b"".join(values)), ends - lengths, ends)

    @classmethod
    def of_lines(cls, lines: bytes) -> Self:
        """Each line ends in a line feed."""
        data = as_array(lines)
        ends = (data == ord("\n")).nonzero()[0]
        starts = np.zeros(len(ends), np.int64)
        starts[1:] = ends[:-1] + 1
        return cls(data, starts, ends)

    @property
    def size(self) -> int:
        return len(self.starts)

    def take(self, rows: Ints | Flags | slice) -> ByteStrings:
        return ByteStrings(self.data, self.starts[rows], self.ends[rows])

    def tolist(self) -> list[bytes]:
        """The strings, with an empty one for a null."""
        view, spans = self.data.data, zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [bytes(view[start : max(start, end)]) for start, end in spans]


@inlined
def copy(source: Bytes, start: int, end: int, out: Bytes, to: int) -> int:
    """Copy source[start:end] to out[to:], and return where it ends there."""
    for index in range(end - start):
        out[unsigned(to + index)] = source[unsigned(start + index)]
    return to + max(end - start, 0)


@inlined
def equal(data: Bytes, start: int, end: int, strings: ByteStrings, index: int) -> bool:
    """Whether data[start:end] is the string at `index`."""
    other = strings.starts[unsigned(index)]
    if strings.ends[unsigned(index)] - other != end - start:
        return False
    while start < end and data[unsigned(start)] == strings.data[unsigned(other)]:
        start, other = start + 1, other + 1
    return start == end


@inlined
def same_bytes(data: Bytes, first: int, second: int, size: int) -> bool:
    """Whether two long spans are equal. A block has no branch in it, and so is vectorised."""
    for block in range(0, size, 256):
        difference = np.uint8(0)
        for at in range(block, min(block + 256, size)):
            difference |= np.uint8(data[unsigned(first + at)] ^ data[unsigned(second + at)])
        if difference:
            return False
    return True


@inlined
def code_point(data: Bytes, at: int) -> tuple[int, int]:
    """The code point at `at` in valid UTF-8, and where the next one starts."""
    lead = data[unsigned(at)] + 0
    if lead < 0x80:
        return lead, at + 1
    code = lead << 6 | (data[unsigned(at + 1)] & 63)
    if lead < 0xE0:
        return code & 0x7FF, at + 2
    code = code << 6 | (data[unsigned(at + 2)] & 63)
    if lead < 0xF0:
        return code & 0xFFFF, at + 3
    return (code << 6 | (data[unsigned(at + 3)] & 63)) & 0x1FFFFF, at + 4
