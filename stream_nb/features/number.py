"""Number fields: the values themselves for a Gaussian, and logarithmic bins beside it."""

import math

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.features import problems
from stream_nb.features.batch import Bags
from stream_nb.features.cells import FLOAT, Columns, copy, put
from stream_nb.features.hashing import key_of, mix
from stream_nb.jit import Bytes, Flags, Floats, Int32s, Ints, kernel

FAMILIES = ("Gaussian", "bin")
GAUSSIAN, BIN = range(2)

_MISSING = {b"", b"na", b"n/a", b"nan", b"null", b"?"}
_BIN_SHIFT = 49  # keeps a float's sign, exponent and three more bits: eight bins to a doubling

_decode = msgspec.json.Decoder(list[float]).decode


def parse(cells: Columns, columns: range, problem: int = problems.NOT_NUMBER) -> Floats:
    """[record, column], NaN where missing. Records with anything but a number are rejected."""
    spans = cells.spans[columns.start : columns.stop].reshape(-1, 3)
    table = read(cells.data, spans).reshape(len(columns), -1)
    bad = np.abs(table) > limits.NUMBER
    for index in np.flatnonzero(bad.any(axis=1)).tolist():
        cells.reject(bad[index], problem, columns[index])
    table[bad] = np.nan
    table += 0.0  # turns -0.0 into 0.0
    return table.T.copy()


def read(data: Bytes, spans: Int32s) -> Floats:
    """A value for each span: NaN where missing, and infinite for anything but a number."""
    listed, plain = np.empty(len(data) + len(spans) + 2, np.uint8), np.empty(len(spans), bool)
    values, written = np.full(len(spans), np.nan), np.empty(len(spans), bool)
    size = _list(data, spans, values.view(np.uint8), written, listed, plain)
    try:
        values[plain] = _decode(listed[:size].data)
    except msgspec.DecodeError:  # spelled as JSON does not, such as .5 or 007
        plain[:] = False
    for at in np.flatnonzero(written & ~plain).tolist():
        values[at] = _spelled(data[spans[at, 1] : spans[at, 2]].tobytes())
    return values


def as_cells(table: Floats) -> Columns:
    """Cells for floats as [column, record]. NaN is a gap."""
    spans = np.empty((*table.shape, 3), np.int32)
    _span(table.ravel(), spans.reshape(-1, 3))
    return Columns(table.ravel().view(np.uint8), spans, np.zeros(table.shape[1], np.int32))


def featurise(numbers: Floats, family: int, mask: int) -> Bags:
    bags = Bags.room(len(numbers), numbers.size)
    _bin(numbers, numbers.view(np.int64), family, mask, *bags)
    return bags.trimmed()


def _spelled(text: bytes) -> float:
    if text.strip().lower() in _MISSING:
        return math.nan
    try:
        return float(text)
    except ValueError:
        return math.inf


@kernel
def _span(values: Floats, spans: Int32s) -> None:
    for at in range(len(values)):
        given = not np.isnan(values[at])
        put(spans, at, FLOAT * given, 8 * at, 8 * (at + given))


@kernel
def _list(
    data: Bytes, spans: Int32s, floats: Bytes, written: Flags, out: Bytes, plain: Flags
) -> int:
    """Copy floats. Of `written` values, list those with only a number's characters as JSON."""
    out[0], end = ord("["), 1
    for row in range(len(spans)):
        kind, left, right = spans[row]
        written[row] = plain[row] = right > left and kind != FLOAT
        if kind == FLOAT:
            copy(data, left, left + 8, floats, 8 * row)
            continue
        for at in range(left, right):
            byte = data[at]
            plain[row] &= 48 <= byte <= 57 or 45 <= byte <= 46 or byte == 43 or byte | 32 == 101
        if plain[row]:
            end = copy(data, left, right, out, end) + 1
            out[end - 1] = ord(",")
    end = max(end, 2)
    out[end - 1] = ord("]")
    return end


@kernel
def _bin(
    numbers: Floats, bits: Ints, family: int, mask: int, starts: Ints, keys: Ints, counts: Int32s
) -> None:
    end = 0
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            if not np.isnan(numbers[row, column]):
                hashed = mix(0, bits[row, column] >> _BIN_SHIFT)
                keys[end], counts[end] = key_of(family + 2 * column + BIN, hashed, mask), 1
                end += 1
        starts[row + 1] = end
