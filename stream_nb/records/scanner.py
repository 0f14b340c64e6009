"""Kernels that check records and copy out the wanted fields, making no Python objects.

The bytes come from the network: every read is checked against the end of its own record.
"""

from stream_nb import limits
from stream_nb.features import problems
from stream_nb.features.cells import ABSENT, NESTED, STRING, copy, put
from stream_nb.features.syntax import (
    BAD,
    CLOSE,
    COLON,
    COMMA,
    DOT,
    OPEN,
    OPEN_LIST,
    QUOTE,
    ZERO,
    literal,
    peek,
    sequence,
    skip_space,
    string,
)
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel
from stream_nb.records.values import UNREADABLE

_TAB = 9


@inlined
def _skip_mark(data: Bytes, at: int, end: int) -> int:
    """Pass a byte order mark."""
    marked = end - at > 2 and data[at] == 0xEF and data[at + 1] == 0xBB and data[at + 2] == 0xBF
    return at + 3 * marked


@inlined
def _without_zeros(data: Bytes, start: int, end: int) -> int:
    """Where a number ends once 1.0 is written 1, so that both make one label or category."""
    at = end
    while at > start and data[at - 1] == ZERO:
        at -= 1
    return at - 1 if at > start and data[at - 1] == DOT else end


@inlined
def _column(out: Bytes, start: int, end: int, names: Bytes, bounds: Ints, guess: int) -> int:
    columns = len(bounds) - 1
    for step in range(columns):
        column = guess + step - columns * (guess + step >= columns)
        if bounds[column + 1] - bounds[column] == end - start:
            at = 0
            while at < end - start and out[start + at] == names[bounds[column] + at]:
                at += 1
            if at == end - start:
                return column
    return -1


@inlined
def _object(
    data: Bytes, at: int, end: int, names: Bytes, bounds: Ints, out: Bytes, to: int,
    spans: Int32s, row: int,
) -> tuple[int, int]:  # fmt: skip
    """Walk one record. `lists` has a bit for each open container, set for an array."""
    depth, lists, column, guess, start, wants_key = 0, 0, -1, 0, at, False
    while True:
        byte, kind, written = peek(data, at, end), -1, to
        if depth == 1 and not wants_key:
            start = at
        if byte == QUOTE:
            at, written = string(data, at, end, out, to)
            kind = STRING
        elif wants_key:
            return BAD, to
        elif byte == OPEN or byte == OPEN_LIST:  # noqa: SIM109
            depth, lists = depth + 1, lists << 1 | (byte == OPEN_LIST)
            if depth > limits.NESTING:
                return -problems.TOO_DEEP, to
            at, wants_key = skip_space(data, at + 1, end), byte == OPEN
            if peek(data, at, end) != byte + 2:  # its closing bracket
                continue
            wants_key = False
        else:
            at, kind = literal(data, at, end)
        if at < 0:
            return at, to
        if wants_key:
            if depth == 1:
                column = _column(out, to, written, names, bounds, guess)
                guess = column + 1
            at = skip_space(data, at, end)
            if peek(data, at, end) != COLON:
                return BAD, to
            at, wants_key = skip_space(data, at + 1, end), False
            continue
        while depth:  # a value has ended, and perhaps the containers around it
            if depth == 1 and column >= 0 and kind >= 0:
                if kind != STRING:
                    stop = start if kind == ABSENT else _without_zeros(data, start, at)
                    written = copy(data, start, stop, out, to)
                put(spans[column], row, kind, to, written)
                to = written
            at = skip_space(data, at, end)
            byte, at = peek(data, at, end), at + 1
            if byte == COMMA:
                at, wants_key = skip_space(data, at, end), not lists & 1
                break
            if byte != CLOSE - 32 * (lists & 1):
                return BAD, to
            depth, lists, kind = depth - 1, lists >> 1, NESTED
        if not depth:
            return at if skip_space(data, at, end) == end else BAD, to


@kernel
def screen(starts: Ints, ends: Ints, found: Int32s) -> int:
    """Reject what is empty or too large, and return the size of the rest."""
    total = 0
    for row in range(len(starts)):
        size = ends[row] - starts[row]
        if 0 < size <= limits.RECORD_BYTES:
            total += size
        elif size == UNREADABLE:
            found[row] = problems.BATCH_UNREADABLE
        else:
            found[row] = problems.TOO_LARGE if size > 0 else problems.EMPTY
    return total


@kernel
def scan_json(
    data: Bytes, starts: Ints, ends: Ints, names: Bytes, bounds: Ints, out: Bytes, spans: Int32s,
    found: Int32s,
) -> None:  # fmt: skip
    to = 0
    for row in range(len(starts)):
        if found[row]:
            continue
        at = skip_space(data, _skip_mark(data, starts[row], ends[row]), ends[row])
        if peek(data, at, ends[row]) != OPEN:
            found[row] = problems.NOT_OBJECT
            continue
        at, to = _object(data, at, ends[row], names, bounds, out, to, spans, row)
        if at < 0:
            found[row] = -at
            for column in range(len(spans)):
                put(spans[column], row, ABSENT, 0, 0)


@kernel
def scan_lines(
    data: Bytes, starts: Ints, ends: Ints, columns: Ints, labeled: bool, out: Bytes,
    spans: Int32s, found: Int32s,
) -> None:  # fmt: skip
    """Split bare lines at tabs, into `columns`. A label is the last cell; spare tabs stay in
    the last field."""
    to = 0
    for row in range(len(starts)):
        at, last_tab = _skip_mark(data, starts[row], ends[row]), -1
        start, end = at, ends[row]
        while at < end and not found[row]:
            size = sequence(data, at, end) if data[at] >= 0x80 else 1
            found[row] = 0 if size else problems.NOT_UTF8
            last_tab = at if data[at] == _TAB else last_tab
            at += size
        fields_end = last_tab if labeled and last_tab >= 0 else end
        for index in range(0 if found[row] else len(columns)):
            stop = fields_end
            if labeled and index == len(columns) - 1:
                start, stop = fields_end + 1, end
            elif index < len(columns) - 1 - labeled:
                stop = start
                while stop < fields_end and data[stop] != _TAB:
                    stop += 1
            left, right, start = skip_space(data, start, stop), stop, stop + 1
            while right > left and data[right - 1] <= 32:
                right -= 1
            if right > left:
                put(spans[columns[index]], row, STRING, to, to + right - left)
                to = copy(data, left, right, out, to)
