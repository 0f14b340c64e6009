"""The pieces of JSON and UTF-8, for kernels.

The bytes come from the network: every read is checked against `end`. A reader returns the position
after what it has read, or minus the error that it met.
"""

import numpy as np

from stream_nb.byte_strings import copy
from stream_nb.formats import reasons
from stream_nb.formats.columns import ABSENT, LITERAL
from stream_nb.intrinsics import rarely
from stream_nb.jit import Bytes, inlined, unsigned

QUOTE, COMMA, COLON, BACKSLASH, _MINUS, POINT, ZERO = b'",:\\-.0'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
_TRUE, _FALSE, _NULL, _NAN = (int.from_bytes(w) for w in (b"true", b"false", b"null", b"NaN"))
INVALID = -reasons.NOT_JSON
_BLOCK = 32
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


@inlined
def peek(data: Bytes, at: int, end: int) -> int:
    return data[unsigned(at)] + 0 if at < end else 0


@inlined
def skip_space(data: Bytes, at: int, end: int) -> int:
    byte = peek(data, at, end)
    while byte <= 32 and (byte == 32 or byte == 10 or byte == 13 or byte == 9):
        at += 1
        byte = peek(data, at, end)
    return at


@inlined
def skip_byte_order_mark(data: Bytes, at: int, end: int) -> int:
    marked = end - at > 2 and data[at] == 0xEF and data[at + 1] == 0xBB and data[at + 2] == 0xBF
    return at + 3 * marked


@inlined
def opens_container(byte: int) -> bool:
    return byte | 32 == OPEN_OBJECT  # a bracket and its brace differ only in this bit


@inlined
def closes_container(byte: int) -> bool:
    return byte | 32 == CLOSE_OBJECT


@inlined
def skip_string(data: Bytes, at: int, end: int) -> int:
    """Pass the string whose quote is at `at` unchecked. If it does not end, that is past `end`."""
    at += 1
    while at < end and data[unsigned(at)] != QUOTE:
        at += 1 + (data[unsigned(at)] == BACKSLASH)
    return at + 1


@inlined
def utf8_length(data: Bytes, at: int, end: int) -> int:
    """The length of the UTF-8 sequence at a byte from 0x80 up, or 0 if it is invalid."""
    lead, second = peek(data, at, end), peek(data, at + 1, end)
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not (0xC2 <= lead <= 0xF4 and low <= second <= high):
        return 0
    if lead < 0xE0:
        return 2
    if peek(data, at + 2, end) & 0xC0 != 0x80:
        return 0
    return 3 if lead < 0xF0 else 4 * (peek(data, at + 3, end) & 0xC0 == 0x80)


@inlined
def _escaped_unit(data: Bytes, at: int, end: int) -> int:
    """The value of a \\uXXXX escape, or -1."""
    if peek(data, at, end) != BACKSLASH or peek(data, at + 1, end) != ord("u"):
        return -1
    code = 0
    for index in range(at + 2, at + 6):
        byte = peek(data, index, end)
        if not (48 <= byte <= 57 or 97 <= byte | 32 <= 102):
            return -1
        code = code << 4 | (byte & 15) + 9 * (byte > 57)
    return code


@inlined
def _is_plain(data: Bytes, at: int) -> bool:
    """Whether a block is ASCII that needs no escape. With no branch, the test is vectorised."""
    special = False
    for index in range(_BLOCK):
        byte = data[unsigned(at + index)]
        special |= (np.int8(byte) < 32) | (byte == QUOTE) | (byte == BACKSLASH)
    return not special


@inlined
def read_string(data: Bytes, at: int, end: int, out: Bytes, to: int) -> tuple[int, int]:
    """Unescape the string whose quote is at `at` into out[to:]; it never grows."""
    at, plain = at + 1, 0
    while True:
        byte = peek(data, at, end)
        if byte == QUOTE:
            return at + 1, to
        if byte < 32:
            return INVALID, to
        if byte >= 0x80:
            size = utf8_length(data, at, end)
            if not size:
                return -reasons.NOT_UTF8, to
            out[to], out[to + 1] = byte, data[at + 1]
            out[to + size - 2], out[to + size - 1] = data[at + size - 2], data[at + size - 1]
            at, to = at + size, to + size
        elif byte != BACKSLASH:
            out[unsigned(to)] = byte
            at, to, plain = at + 1, to + 1, plain + 1
            if rarely(plain == _BLOCK):  # a long string, then
                plain = 0
                while at + _BLOCK <= end and _is_plain(data, at):
                    at, to = at + _BLOCK, copy(data, at, at + _BLOCK, out, to)
        elif _ESCAPED[peek(data, at + 1, end)]:
            out[to] = _ESCAPED[data[at + 1]]
            at, to = at + 2, to + 1
        else:
            code, at = _escaped_unit(data, at, end), at + 6
            if code < 0:
                return INVALID, to
            if 0xD800 <= code < 0xE000:
                low, at = _escaped_unit(data, at, end), at + 6
                if code >= 0xDC00 or not 0xDC00 <= low < 0xE000:
                    return -reasons.NOT_UTF8, to
                code = 0x10000 + (code - 0xD800 << 10) + low - 0xDC00
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            out[to] = code >> 6 * more | (0xFF80 >> more & 0xFF if more else 0)
            for index in range(1, more + 1):
                out[to + index] = 0x80 | code >> 6 * (more - index) & 63
            to += more + 1


@inlined
def _skip_digits(data: Bytes, at: int, end: int) -> int:
    start = at
    while 48 <= peek(data, at, end) <= 57:
        at += 1
    return at if at > start else INVALID


@inlined
def read_literal(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A number or word, and its type. NaN, which Python writes for a gap, reads as null."""
    if peek(data, at, end) > 57:
        word = 0
        while word < 1 << 40 and 97 <= peek(data, at, end) | 32 <= 122:
            word, at = word << 8 | data[at], at + 1
        if word == _NULL or word == _NAN:  # noqa: SIM109
            return at, ABSENT
        return at if word == _TRUE or word == _FALSE else INVALID, LITERAL  # noqa: SIM109
    at += peek(data, at, end) == _MINUS
    at = at + 1 if peek(data, at, end) == ZERO else _skip_digits(data, at, end)
    if at > 0 and peek(data, at, end) == POINT:
        at = _skip_digits(data, at + 1, end)
    if at > 0 and peek(data, at, end) | 32 == ord("e"):
        sign = peek(data, at + 1, end)
        at = _skip_digits(data, at + 1 + (sign == _MINUS or sign == ord("+")), end)
    return at, LITERAL
