"""The values of number fields, and of any other number that a record holds."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import copy
from stream_nb.formats import reasons
from stream_nb.formats.columns import FLOAT, Columns
from stream_nb.jit import Bytes, Flags, Floats, Int32s, kernel

_MISSING = {b"", b"na", b"n/a", b"nan", b"null", b"?"}
_FROM_FULL_WIDTH = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | {0x3000: 0x20}
_IN_JSON_NUMBER = np.isin(np.arange(256), list(b"0123456789+-.eE"))

_decode = msgspec.json.Decoder(list[float]).decode


class _Sorted(NamedTuple):
    """Values sorted by how they are to be parsed."""

    floats: Bytes  # eight bytes for each value, filled for those that came as floats
    is_text: Flags
    is_json: Flags  # text with only the characters of a JSON number
    array: Bytes  # a JSON array of those, so that one call parses them all


def read_numbers(columns: Columns, wanted: range, code: int = reasons.BAD_NUMBER) -> Floats:
    """[record, column], NaN where missing. A record with anything but a number is rejected."""
    spans = columns.spans[wanted.start : wanted.stop].reshape(-1, 3)
    table = parse_floats(columns.data, spans).reshape(len(wanted), -1)
    bad = np.abs(table) > limits.NUMBER
    for index in np.flatnonzero(bad.any(axis=1)).tolist():
        columns.reject(bad[index], code, wanted[index])
    table[bad] = np.nan
    table += 0.0  # turns -0.0 into 0.0
    return table.T.copy()


def parse_floats(data: Bytes, spans: Int32s) -> Floats:
    """A value for each span: NaN where missing, and infinite for anything but a number."""
    values, (is_text, is_json) = np.full(len(spans), np.nan), np.empty((2, len(spans)), np.bool_)
    array = np.empty(len(data) + len(spans) + 2, np.uint8)
    size = _sort_values(data, spans, _Sorted(values.view(np.uint8), is_text, is_json, array))
    try:
        values[is_json] = _decode(array[:size].data)
    except msgspec.DecodeError:  # spelled as JSON does not, such as .5 or 007
        is_json[:] = False
    for at in np.flatnonzero(is_text & ~is_json).tolist():
        values[at] = _parse_float(data[spans[at, 1] : spans[at, 2]].tobytes())
    return values


def _parse_float(text: bytes) -> float:
    text = text.decode().translate(_FROM_FULL_WIDTH).encode()
    if text.strip().lower() in _MISSING:
        return math.nan
    try:
        return float(text)
    except ValueError:
        return math.inf


@kernel
def _sort_values(data: Bytes, spans: Int32s, out: _Sorted) -> int:
    """Returns the size of the JSON array."""
    out.array[0], size = ord("["), 1
    for row in range(len(spans)):
        value_type, start, end = spans[row]
        is_json = out.is_text[row] = end > start and value_type != FLOAT
        if value_type == FLOAT:
            copy(data, start, start + 8, out.floats, 8 * row)
        for at in range(start, end if is_json else start):
            is_json &= _IN_JSON_NUMBER[data[at]]
        out.is_json[row] = is_json
        if is_json:
            size = copy(data, start, end, out.array, size) + 1
            out.array[size - 1] = ord(",")
    size = max(size, 2)
    out.array[size - 1] = ord("]")
    return size
