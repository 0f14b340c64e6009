"""The wanted values of a batch of records, as spans of one byte buffer."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.jit import Bytes, Flags, Int32s, Ints, as_array, inlined, kernel, unsigned

# A string is held unescaped. A literal (number, true, false) or nested value is held as JSON.
# Python's floats come to number fields as they are, in eight bytes.
ABSENT, STRING, LITERAL, NESTED, FLOAT = range(5)


class Cells(NamedTuple):
    data: Bytes  # valid UTF-8 within each span but a float's
    spans: Int32s  # [column, record] -> kind, start, end
    problems: Int32s  # [record] -> 0, or why it is rejected

    @classmethod
    def of_strings(
        cls, columns: Sequence[Sequence[str] | None], records: int, lengths: Ints | None = None
    ) -> "Cells":
        """Columns of Python strings; `None` stands for a column that no record has."""
        data = as_array("".join(["".join(column) for column in columns if column]).encode())
        spans = np.zeros((len(columns), records, 3), np.int32)
        _measure(data, lengths_of(columns, records) if lengths is None else lengths, spans)
        return cls(data, spans, np.zeros(records, np.int32))

    def take(self, rows: slice) -> "Cells":
        return Cells(self.data, np.ascontiguousarray(self.spans[:, rows]), self.problems[rows])

    def joined(self, other: "Cells", columns: Iterable[int]) -> "Cells":
        """These cells, with those `columns` replaced by all of another's."""
        for column, spans in zip(columns, other.spans, strict=True):
            _shift(spans, len(self.data), self.spans[column])
        found = np.where(self.problems, self.problems, other.problems)
        return Cells(np.concatenate([self.data, other.data]), self.spans, found)

    def values(self, column: int, rows: Ints | slice = slice(None)) -> list[bytes]:
        view = self.data.data
        return [bytes(view[start:end]) for _, start, end in self.spans[column, rows].tolist()]

    def reject(self, rows: Ints | Flags | int, problem: int, column: int) -> None:
        """Mark records as bad, keeping any earlier reason."""
        earlier = self.problems[rows]
        self.problems[rows] = np.where(earlier, earlier, problem | column << 8)


def lengths_of(columns: Sequence[Sequence[str] | None], records: int) -> Ints:
    """[column, record] -> characters, or -1 throughout a column that no record has."""
    absent = struct.pack("q", -1) * records
    # struct takes Python's integers several times as fast as numpy does.
    packed = [struct.pack(f"{records}q", *map(len, each)) if each else absent for each in columns]
    return np.frombuffer(bytearray().join(packed), np.int64).reshape(len(columns), records)


@inlined
def put(spans: Int32s, row: int, kind: int, start: int, end: int) -> None:
    spans[row, 0], spans[row, 1], spans[row, 2] = kind, start, end


@inlined
def copy(source: Bytes, start: int, end: int, out: Bytes, at: int) -> int:
    """Append a span to `out`, and return where it ends there."""
    for index in range(end - start):
        out[unsigned(at + index)] = source[unsigned(start + index)]
    return at + max(end - start, 0)


@inlined
def character(data: Bytes, at: int) -> tuple[int, int]:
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


@inlined
def is_long_ascii(data: Bytes, start: int, end: int) -> bool:
    """Short text is not worth the look."""
    if end - start < 16:
        return False
    bits = 0
    for at in range(start, end):
        bits |= data[unsigned(at)]
    return bits < 0x80


@kernel
def _measure(data: Bytes, lengths: Ints, spans: Int32s) -> None:
    at = 0
    for column in range(len(lengths)):
        for row in range(lengths.shape[1]):
            start, length = at, lengths[column, row]
            if length < 0:
                break
            if is_long_ascii(data, at, at + length):
                at, length = at + length, 0
            for _ in range(length):
                lead = data[unsigned(at)]
                at += 1 + (lead >= 0x80) + (lead >= 0xE0) + (lead >= 0xF0)
            put(spans[column], row, STRING, start, at)


@kernel
def _shift(spans: Int32s, by: int, out: Int32s) -> None:
    for row in range(len(spans)):
        put(out, row, spans[row, 0], spans[row, 1] + by, spans[row, 2] + by)
