"""The wanted values of a batch of records, as spans of one byte buffer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.features import problems
from stream_nb.jit import Bytes, Flags, Int32s, Ints, inlined, kernel, unsigned

# A string is held unescaped. A literal (number, true, false) or nested value is held as JSON.
# Python's floats come to number fields as they are, in eight bytes.
ABSENT, STRING, LITERAL, NESTED, FLOAT = range(5)

_MOST_BYTES = 1 << 30  # that spans can reach, with room for other columns


class Columns(NamedTuple):
    data: Bytes  # valid UTF-8 within each span but a float's
    spans: Int32s  # [column, record] -> kind, start, end
    problems: Int32s  # [record] -> 0, or why it is rejected

    @classmethod
    def of_strings(cls, columns: Sequence[Sequence[str] | None], records: int) -> Columns:
        """Columns of Python strings; `None` stands for a column that no record has."""
        filled = {at: column for at, column in enumerate(columns) if column}
        return Strings.of(filled).cells(len(columns), slice(0, records))

    def take(self, rows: slice) -> Columns:
        return Columns(self.data, np.ascontiguousarray(self.spans[:, rows]), self.problems[rows])

    def joined(self, other: Columns, columns: Iterable[int]) -> Columns:
        """These cells, with those `columns` replaced by all of another's."""
        for column, spans in zip(columns, other.spans, strict=True):
            _shift(spans, len(self.data), self.spans[column])
        found = np.where(self.problems, self.problems, other.problems)
        return Columns(np.concatenate([self.data, other.data]), self.spans, found)

    def values(self, column: int, rows: Ints | slice = slice(None)) -> list[bytes]:
        view = self.data.data
        return [bytes(view[start:end]) for _, start, end in self.spans[column, rows].tolist()]

    def reject(self, rows: Ints | Flags | int, problem: int, column: int) -> None:
        """Mark records as bad, keeping any earlier reason."""
        earlier = self.problems[rows]
        self.problems[rows] = np.where(earlier, earlier, problem | column << 8)


class Strings(NamedTuple):
    """Columns of Python strings in one buffer, each string followed by a zero byte."""

    data: Bytes
    ends: Ints  # column after column
    places: Ints  # each column's index among cells

    @classmethod
    def of(cls, columns: Mapping[int, Sequence[str]]) -> Strings:
        """One pass in C, which raises TypeError at anything but a string."""
        text = "\0".join([*map("\0".join, columns.values()), ""])
        data = np.frombuffer(bytearray(text, "utf-8"), np.uint8)
        ends = (data == 0).nonzero()[0]
        if len(ends) > sum(map(len, columns.values())):
            zeros = [each.count("\0") + 1 for column in columns.values() for each in column]
            ends = ends[np.cumsum(zeros) - 1]
        return cls(data, ends, np.array(list(columns), np.int64))

    def sizes(self) -> Ints:
        """The bytes of all records up to each."""
        ends = self.ends.reshape(len(self.places), -1)
        sizes: Ints = ends.sum(axis=0) - ends[:-1, -1].sum()
        return sizes

    def cells(self, columns: int, rows: slice) -> Columns:
        spans = np.zeros((columns, rows.stop - rows.start, 3), np.int32)
        out = np.empty_like(self.data)  # mostly never touched
        size = _cut(*self, rows.start, out, spans)
        found = np.zeros(spans.shape[1], np.int32)
        if size > _MOST_BYTES:
            size, spans[:], found[:] = 0, 0, problems.TOO_LARGE
        return Columns(out[:size], spans, found)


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


@kernel
def _cut(data: Bytes, ends: Ints, places: Ints, first: int, out: Bytes, spans: Int32s) -> int:
    to = 0
    for index in range(len(places)):
        at = index * (len(ends) // len(places)) + first
        start = left = ends[at - 1] + 1 if at else 0
        for row in range(spans.shape[1]):
            put(spans[places[index]], row, STRING, to + left - start, to + ends[at + row] - start)
            left = ends[at + row] + 1
        to = copy(data, start, left, out, to)
    return to


@kernel
def _shift(spans: Int32s, by: int, out: Int32s) -> None:
    for row in range(len(spans)):
        put(out, row, spans[row, 0], spans[row, 1] + by, spans[row, 2] + by)
