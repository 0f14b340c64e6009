"""Writing JSON from kernels, with one spelling for each type of value in every format.

A writer takes the buffer and a position, and returns the position after what it has written. Its
caller sees to the room. Values are spelled as they are from Python and from SQL:

    decimal      12.3                             date    "2027-01-05"
    bytes        base64                           time    "09:30:00", "09:30:00.250000"
    timestamp    "2027-01-05T09:30:00.250000Z", with no Z for a local one
"""

import string

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, copy
from stream_nb.formats.json_syntax import BACKSLASH, QUOTE, ZERO
from stream_nb.jit import Bytes, as_array, inlined, kernel, signed, unsigned

MARGIN = 512  # bytes that hold any value but a string or bytes
DECIMAL_BYTES, DECIMAL_SCALE = 64, 150  # the longest decimal, and its most digits after the point
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # since 1970, of the years 1 to 9999
MICROS_A_DAY = 86_400_000_000

_EXPANSION = 256  # how many times larger than its own bytes a record may become
_FLOAT_MARK = 1  # JSON has this byte only as an escape
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
BASE64 = np.frombuffer(
    f"{string.ascii_uppercase}{string.ascii_lowercase}0123456789+/".encode(), np.uint8
)
_NULL, _INFINITY = np.frombuffer(b"null", np.uint8), np.frombuffer(b'"inf"', np.uint8)


def output_for(records: ByteStrings, fixed: int) -> ByteStrings:
    """Room for each record's `size_limit` and a MARGIN. Memory that is not touched is free."""
    sizes = np.maximum(records.ends - records.starts, 0) * _EXPANSION + fixed
    room = int(np.minimum(sizes, limits.RECORD_BYTES).sum()) + MARGIN
    return ByteStrings(np.empty(room, np.uint8), *np.zeros((2, records.size), np.int64))


@inlined
def size_limit(size: int, fixed: int) -> int:
    """The most JSON for a record of `size` bytes, whose schema alone can add `fixed` more."""
    return min(max(size, 0) * _EXPANSION + fixed, limits.RECORD_BYTES)


@inlined
def write_byte(byte: int, out: Bytes, to: int) -> int:
    out[unsigned(to)] = byte
    return to + 1


@inlined
def write_integer(value: int, digits: int, out: Bytes, to: int) -> int:
    """A number from 0 up, in at least `digits` digits."""
    rest, ten, size = unsigned(value), unsigned(10), 0
    while rest or size < digits:
        rest, size = rest // ten, size + 1
    rest = unsigned(value)
    for at in range(size):
        out[unsigned(to + size - 1 - at)] = rest % ten + unsigned(ZERO)
        rest //= ten
    return to + size


@inlined
def write_string(data: Bytes, start: int, end: int, out: Bytes, to: int) -> int:
    """UTF-8 in quotes. A control character grows to the six bytes of \\u00XX."""
    to = write_byte(QUOTE, out, to)
    for at in range(start, end):
        byte = data[unsigned(at)] + 0
        if byte < 32:
            out[to], out[to + 1], out[to + 2], out[to + 3] = BACKSLASH, ord("u"), ZERO, ZERO
            to, byte = write_byte(_HEX[byte >> 4] + 0, out, to + 4), _HEX[byte & 15] + 0
        elif (byte == QUOTE) | (byte == BACKSLASH):
            to = write_byte(BACKSLASH, out, to)
        to = write_byte(byte, out, to)
    return write_byte(QUOTE, out, to)


@inlined
def write_signed(value: int, out: Bytes, to: int) -> int:
    if value < 0:
        return write_integer(signed(unsigned(0) - unsigned(value)), 1, out, write_byte(45, out, to))
    return write_integer(value, 1, out, to)


@inlined
def write_base64(data: Bytes, start: int, end: int, out: Bytes, to: int) -> int:
    to = write_byte(QUOTE, out, to)
    for at in range(start, end, 3):
        bits = 0
        for index in range(3):
            bits = bits << 8 | (data[at + index] + 0 if at + index < end else 0)
        for index in range(4):
            digit = BASE64[bits >> 18 - 6 * index & 63] + 0
            to = write_byte(digit if index <= end - at else ord("="), out, to)
    return write_byte(QUOTE, out, to)


@inlined
def write_decimal(data: Bytes, start: int, end: int, scale: int, out: Bytes, to: int) -> int:
    """A big-endian two's complement integer times 10 ** -scale, with no zeros after its digits.

    It has at most DECIMAL_BYTES, and the scale is within DECIMAL_SCALE of zero.
    """
    negative = end > start and data[start] >= 128
    # The magnitude's digits, lowest first, are worked out at the far end of the margin.
    digits, count = out[to + MARGIN - 3 * DECIMAL_BYTES : to + MARGIN], 0
    for at in range(start, end):
        carry = (data[at] ^ 255 * negative) + (negative and at == end - 1)
        index = 0
        while index < count or carry:
            carry += 256 * digits[index] if index < count else 0
            digits[index], carry, index = carry % 10, carry // 10, index + 1
        count = index
    if not count:
        return write_byte(ZERO, out, to)
    lowest = 0
    while lowest < scale and not digits[lowest]:
        lowest += 1
    to = write_byte(ord("-"), out, to) if negative else to
    for index in range(max(count - 1, scale), min(lowest, scale) - 1, -1):
        to = write_byte(ord("."), out, to) if index == scale - 1 else to
        to = write_byte(ZERO + (digits[index] if 0 <= index < count else 0), out, to)
    return to


@inlined
def write_date(days: int, out: Bytes, to: int) -> int:
    """`days` since 1970, from FIRST_DAY to LAST_DAY."""
    return write_byte(QUOTE, out, _date(days, out, write_byte(QUOTE, out, to)))


@inlined
def write_time(micros: int, out: Bytes, to: int) -> int:
    """Microseconds since midnight, below MICROS_A_DAY."""
    return write_byte(QUOTE, out, _time(micros, out, write_byte(QUOTE, out, to)))


@inlined
def write_timestamp(micros: int, is_utc: bool, out: Bytes, to: int) -> int:
    """Microseconds since 1970, on a day from FIRST_DAY to LAST_DAY."""
    to = write_byte(ord("T"), out, _date(micros // MICROS_A_DAY, out, write_byte(QUOTE, out, to)))
    to = _time(micros % MICROS_A_DAY, out, to)
    return write_byte(QUOTE, out, write_byte(ord("Z"), out, to) if is_utc else to)


@inlined
def _date(days: int, out: Bytes, to: int) -> int:
    """Years are counted from March, so that a leap day is the last of its year."""
    century, day = divmod(4 * (days + 719_468) + 3, 146_097)  # days in 400 years
    year, day = divmod(day | 3, 1461)  # days in four years
    month, day = divmod(5 * (day // 4) + 2, 153)  # days in five months
    to = write_integer(100 * century + year + (month >= 10), 4, out, to)
    to = write_integer((month + 2) % 12 + 1, 2, out, write_byte(ord("-"), out, to))
    return write_integer(day // 5 + 1, 2, out, write_byte(ord("-"), out, to))


@inlined
def _time(micros: int, out: Bytes, to: int) -> int:
    seconds, micros = divmod(micros, 1_000_000)
    to = write_byte(ord(":"), out, write_integer(seconds // 3600, 2, out, to))
    to = write_byte(ord(":"), out, write_integer(seconds // 60 % 60, 2, out, to))
    to = write_integer(seconds % 60, 2, out, to)
    return write_integer(micros, 6, out, write_byte(ord("."), out, to)) if micros else to


@inlined
def write_float(bits: int, out: Bytes, to: int) -> int:
    """A double, given as its 64 bits. It stays in binary, behind a mark, until `spell_floats`.

    NaN is a gap. Infinity is a string, which a number field rejects.
    """
    if bits >> 52 & 0x7FF == 0x7FF:
        word = _NULL if bits << 12 else _INFINITY
        return copy(word, 0, len(word), out, to)
    to = write_byte(_FLOAT_MARK, out, to)
    for index in range(8):
        to = write_byte(bits >> 8 * index & 255, out, to)
    return to


@inlined
def widen_float(bits: int) -> int:
    """The bits of the double that equals a single-precision float."""
    return np.float64(np.uint32(bits).view(np.float32)).view(np.int64)  # type: ignore[return-value]


def spell_floats(records: ByteStrings) -> ByteStrings:
    """Give each float its shortest digits. The records must stand in order, with no overlap."""
    size = int(records.ends.max(initial=0))
    values = np.empty(size // 9)
    if not (count := _gather_floats(records, values.view(np.uint8))):
        return records
    spelled = as_array(msgspec.json.encode(values[:count].tolist()))
    out = ByteStrings(np.empty(size + len(spelled), np.uint8), *np.empty((2, records.size), int))
    _insert_floats(records, spelled, out)
    return out


@kernel
def _gather_floats(records: ByteStrings, out: Bytes) -> int:
    size = 0
    for row in range(len(records.starts)):
        at = records.starts[row]
        while at < records.ends[row]:
            if records.data[at] == _FLOAT_MARK:
                size, at = copy(records.data, at + 1, at + 9, out, size), at + 8
            at += 1
    return size // 8


@kernel
def _insert_floats(records: ByteStrings, spelled: Bytes, out: ByteStrings) -> None:
    """`spelled` is a JSON array of the floats."""
    to = source = 0
    for row in range(len(records.starts)):
        at, out.starts[row] = records.starts[row], to
        while at < records.ends[row]:
            if records.data[at] == _FLOAT_MARK:
                source, at = source + 1, at + 8
                while spelled[source] != ord(",") and spelled[source] != ord("]"):
                    to, source = write_byte(spelled[source], out.data, to), source + 1
            else:
                to = write_byte(records.data[at], out.data, to)
            at += 1
        out.ends[row] = to
