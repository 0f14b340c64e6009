"""The wanted values of a batch of records, as spans of one byte buffer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.jit import Bytes, Flags, Int32s, Ints, as_array, inlined, kernel, unsigned

# A string is held unescaped. A literal (number, true, false) or nested value is held as JSON.
ABSENT, STRING, LITERAL, NESTED = range(4)


class Cells(NamedTuple):
    data: Bytes  # valid UTF-8 within each span
    spans: Int32s  # [column, record] -> kind, start, end
    problems: Int32s  # [record] -> 0, or why it is rejected

    @classmethod
    def of_strings(cls, columns: Sequence[Sequence[str] | None], records: int) -> "Cells":
        """Columns of Python strings; `None` stands for a column that no record has."""
        data = as_array("".join(["".join(column) for column in columns if column]).encode())
        spans = np.zeros((len(columns), records, 3), np.int32)
        at = 0
        for index, column in enumerate(columns):
            if column:
                at = _measure(data, at, np.fromiter(map(len, column), np.int64), spans[index])
        return cls(data, spans, np.zeros(records, np.int32))

    def values(self, column: int, rows: Ints | slice = slice(None)) -> list[bytes]:
        view = self.data.data
        return [bytes(view[start:end]) for _, start, end in self.spans[column, rows].tolist()]

    def reject(self, rows: Ints | Flags | int, problem: int, column: int) -> None:
        """Mark records as bad, keeping any earlier reason."""
        earlier = self.problems[rows]
        self.problems[rows] = np.where(earlier, earlier, problem | column << 8)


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
    lead = data[at] + 0
    if lead < 0x80:
        return lead, at + 1
    code = lead << 6 | (data[at + 1] & 63)
    if lead < 0xE0:
        return code & 0x7FF, at + 2
    code = code << 6 | (data[at + 2] & 63)
    if lead < 0xF0:
        return code & 0xFFFF, at + 3
    return (code << 6 | (data[at + 3] & 63)) & 0x1FFFFF, at + 4


@kernel
def _measure(data: Bytes, at: int, lengths: Ints, spans: Int32s) -> int:
    for row in range(len(lengths)):
        start = at
        for _ in range(lengths[row]):
            lead = data[at]
            at += 1 + (lead >= 0x80) + (lead >= 0xE0) + (lead >= 0xF0)
        put(spans, row, STRING, start, at)
    return at
