"""Kernels that check records and copy out the wanted fields, making no Python objects.

The bytes come from the network: every read is checked against the end of its own record.
Helpers return the position after what they read, or minus the problem that they met.
"""

import numpy as np

from stream_nb import limits
from stream_nb.features import problems
from stream_nb.features.cells import ABSENT, LITERAL, NESTED, STRING, copy, put
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.records.values import UNREADABLE

_QUOTE, _COMMA, _COLON, _BACKSLASH, _MINUS, _DOT, _ZERO, _TAB = b'",:\\-.0\t'
_OPEN, _CLOSE, _OPEN_LIST = b"{}["
_TRUE, _FALSE, _NULL, _NAN = (int.from_bytes(w) for w in (b"true", b"false", b"null", b"NaN"))
_BAD = -problems.NOT_JSON
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


@inlined
def _peek(data: Bytes, at: int, end: int) -> int:
    return data[unsigned(at)] + 0 if at < end else 0


@inlined
def _skip_space(data: Bytes, at: int, end: int) -> int:
    byte = _peek(data, at, end)
    while byte <= 32 and (byte == 32 or byte == 10 or byte == 13 or byte == 9):
        at += 1
        byte = _peek(data, at, end)
    return at


@inlined
def _skip_mark(data: Bytes, at: int, end: int) -> int:
    """Pass a byte order mark."""
    marked = end - at > 2 and data[at] == 0xEF and data[at + 1] == 0xBB and data[at + 2] == 0xBF
    return at + 3 * marked


@inlined
def _sequence(data: Bytes, at: int, end: int) -> int:
    """The length of the UTF-8 sequence at a byte from 0x80 up, or 0 if it is invalid."""
    lead, second = _peek(data, at, end), _peek(data, at + 1, end)
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not (0xC2 <= lead <= 0xF4 and low <= second <= high):
        return 0
    if lead < 0xE0:
        return 2
    if _peek(data, at + 2, end) & 0xC0 != 0x80:
        return 0
    return 3 if lead < 0xF0 else 4 * (_peek(data, at + 3, end) & 0xC0 == 0x80)


@inlined
def _unit(data: Bytes, at: int, end: int) -> int:
    """The value of a \\uXXXX escape, or -1."""
    if _peek(data, at, end) != _BACKSLASH or _peek(data, at + 1, end) != ord("u"):
        return -1
    code = 0
    for index in range(at + 2, at + 6):
        byte = _peek(data, index, end)
        if not (48 <= byte <= 57 or 97 <= byte | 32 <= 102):
            return -1
        code = code << 4 | (byte & 15) + 9 * (byte > 57)
    return code


@inlined
def _string(data: Bytes, at: int, end: int, out: Bytes, to: int) -> tuple[int, int]:
    """Unescape the string whose quote is at `at` into out[to:]; it never grows."""
    at += 1
    while True:
        byte = _peek(data, at, end)
        if byte == _QUOTE:
            return at + 1, to
        if byte < 32:
            return _BAD, to
        if byte >= 0x80:
            size = _sequence(data, at, end)
            if not size:
                return -problems.NOT_UTF8, to
            out[to], out[to + 1] = byte, data[at + 1]
            out[to + size - 2], out[to + size - 1] = data[at + size - 2], data[at + size - 1]
            at, to = at + size, to + size
        elif byte != _BACKSLASH:
            out[unsigned(to)] = byte
            at, to = at + 1, to + 1
        elif _ESCAPED[_peek(data, at + 1, end)]:
            out[to] = _ESCAPED[data[at + 1]]
            at, to = at + 2, to + 1
        else:
            code, at = _unit(data, at, end), at + 6
            if code < 0:
                return _BAD, to
            if 0xD800 <= code < 0xE000:
                low, at = _unit(data, at, end), at + 6
                if code >= 0xDC00 or not 0xDC00 <= low < 0xE000:
                    return -problems.NOT_UTF8, to
                code = 0x10000 + (code - 0xD800 << 10) + low - 0xDC00
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            out[to] = code >> 6 * more | (0xFF80 >> more & 0xFF if more else 0)
            for index in range(1, more + 1):
                out[to + index] = 0x80 | code >> 6 * (more - index) & 63
            to += more + 1


@inlined
def _digits(data: Bytes, at: int, end: int) -> int:
    start = at
    while 48 <= _peek(data, at, end) <= 57:
        at += 1
    return at if at > start else _BAD


@inlined
def _literal(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A number or word, and its kind. NaN, which Python writes for a gap, reads as null."""
    if _peek(data, at, end) > 57:
        word = 0
        while word < 1 << 40 and 97 <= _peek(data, at, end) | 32 <= 122:
            word, at = word << 8 | data[at], at + 1
        if word == _NULL or word == _NAN:  # noqa: SIM109
            return at, ABSENT
        return at if word == _TRUE or word == _FALSE else _BAD, LITERAL  # noqa: SIM109
    at += _peek(data, at, end) == _MINUS
    at = at + 1 if _peek(data, at, end) == _ZERO else _digits(data, at, end)
    if at > 0 and _peek(data, at, end) == _DOT:
        at = _digits(data, at + 1, end)
    if at > 0 and _peek(data, at, end) | 32 == ord("e"):
        sign = _peek(data, at + 1, end)
        at = _digits(data, at + 1 + (sign == _MINUS or sign == ord("+")), end)
    return at, LITERAL


@inlined
def _without_zeros(data: Bytes, start: int, end: int) -> int:
    """Where a number ends once 1.0 is written 1, so that both make one label or category."""
    at = end
    while at > start and data[at - 1] == _ZERO:
        at -= 1
    return at - 1 if at > start and data[at - 1] == _DOT else end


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
        byte, kind, written = _peek(data, at, end), -1, to
        if depth == 1 and not wants_key:
            start = at
        if byte == _QUOTE:
            at, written = _string(data, at, end, out, to)
            kind = STRING
        elif wants_key:
            return _BAD, to
        elif byte == _OPEN or byte == _OPEN_LIST:  # noqa: SIM109
            depth, lists = depth + 1, lists << 1 | (byte == _OPEN_LIST)
            if depth > limits.NESTING:
                return -problems.TOO_DEEP, to
            at, wants_key = _skip_space(data, at + 1, end), byte == _OPEN
            if _peek(data, at, end) != byte + 2:  # its closing bracket
                continue
            wants_key = False
        else:
            at, kind = _literal(data, at, end)
        if at < 0:
            return at, to
        if wants_key:
            if depth == 1:
                column = _column(out, to, written, names, bounds, guess)
                guess = column + 1
            at = _skip_space(data, at, end)
            if _peek(data, at, end) != _COLON:
                return _BAD, to
            at, wants_key = _skip_space(data, at + 1, end), False
            continue
        while depth:  # a value has ended, and perhaps the containers around it
            if depth == 1 and column >= 0 and kind >= 0:
                if kind != STRING:
                    stop = start if kind == ABSENT else _without_zeros(data, start, at)
                    written = copy(data, start, stop, out, to)
                put(spans[column], row, kind, to, written)
                to = written
            at = _skip_space(data, at, end)
            byte, at = _peek(data, at, end), at + 1
            if byte == _COMMA:
                at, wants_key = _skip_space(data, at, end), not lists & 1
                break
            if byte != _CLOSE - 32 * (lists & 1):
                return _BAD, to
            depth, lists, kind = depth - 1, lists >> 1, NESTED
        if not depth:
            return at if _skip_space(data, at, end) == end else _BAD, to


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
        at = _skip_space(data, _skip_mark(data, starts[row], ends[row]), ends[row])
        if _peek(data, at, ends[row]) != _OPEN:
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
            size = _sequence(data, at, end) if data[at] >= 0x80 else 1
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
            left, right, start = _skip_space(data, start, stop), stop, stop + 1
            while right > left and data[right - 1] <= 32:
                right -= 1
            if right > left:
                put(spans[columns[index]], row, STRING, to, to + right - left)
                to = copy(data, left, right, out, to)
