"""Kernels that check JSON objects and copy out the wanted keys' values, and that split arrays.

The bytes come from the network: every read is checked against the end of its own record.
"""

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, copy, equal, same_bytes
from stream_nb.formats import json_syntax as syntax
from stream_nb.formats import reasons
from stream_nb.formats.columns import ABSENT, NESTED, NULL_AT, STRING, Columns, put
from stream_nb.formats.json_syntax import INVALID, peek, skip_space
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel

_WORTH_REMEMBERING = 128  # bytes of a nested value


def scan_objects(records: ByteStrings, keys: ByteStrings, errors: Int32s, size: int) -> Columns:
    """A column for each key. The records that have no error yet hold `size` bytes."""
    columns = Columns.blank(keys.size, errors, size)
    used = _scan_records(records, keys, columns)
    return Columns(columns.data[:used], columns.spans, errors)


def split_array(array: bytes) -> ByteStrings | int:
    """The elements of a JSON array, still to be parsed; or the error that it has as a whole."""
    bounds, elements = split_arrays(ByteStrings.of([array]))
    return elements if bounds[1] >= 0 else int(-bounds[1])


def split_arrays(arrays: ByteStrings) -> tuple[Ints, ByteStrings]:
    """Array `i` has the elements from bounds[i] up to bounds[i + 1]."""
    bounds = np.zeros(arrays.size + 1, np.int64)
    most = int((arrays.ends - arrays.starts).sum())
    elements = ByteStrings(arrays.data, *np.empty((2, most), np.int64))
    _split_arrays(arrays, bounds, elements)
    return bounds, elements.take(slice(max(bounds[-1], 0)))


@kernel
def _scan_records(records: ByteStrings, names: ByteStrings, out: Columns) -> int:
    data, to, known = records.data, 0, (0, 0)
    for row in range(len(records.starts)):
        if out.errors[row]:
            continue
        end = records.ends[row]
        at = skip_space(data, syntax.skip_byte_order_mark(data, records.starts[row], end), end)
        if peek(data, at, end) != syntax.OPEN_OBJECT:
            out.errors[row] = reasons.NOT_OBJECT
            continue
        at, to, known = _scan_object(data, at, end, names, out, row, to, known)
        if at < 0:
            out.errors[row] = -at
            for column in range(len(out.spans)):
                put(out.spans[column], row, ABSENT, 0, 0)
    return to


@inlined
def _scan_object(
    data: Bytes,
    at: int,
    end: int,
    names: ByteStrings,
    out: Columns,
    row: int,
    to: int,
    known: tuple[int, int],
) -> tuple[int, int, tuple[int, int]]:
    """Walk one record, copying its wanted values to out.data[to:].

    Returns where it ends, or minus its error; the next free byte of `out`; and the start and size
    of a long value that is `known` to be valid. A value that repeats it, as Kafka Connect's schema
    does in every record, is only compared. `arrays` has a bit for each open container, which is set
    for an array.
    """
    first, seen = at, known
    depth, arrays, column, start, wants_key = 0, 0, -1, at, False
    while True:
        byte, value_type, written = peek(data, at, end), -1, to
        if depth == 1 and not wants_key:
            start = at
        if byte == syntax.QUOTE:
            at, written = syntax.read_string(data, at, end, out.data, to)
            value_type = STRING
        elif wants_key:
            return INVALID, to, known
        elif depth == 1 and _repeats(data, at, end, seen):
            at, value_type, known = at + seen[1], NESTED, (at, seen[1])
        elif syntax.opens_container(byte):
            depth, arrays = depth + 1, arrays << 1 | (byte == syntax.OPEN_ARRAY)
            if depth > limits.NESTING:
                return -reasons.TOO_DEEP, to, known
            at, wants_key = skip_space(data, at + 1, end), byte == syntax.OPEN_OBJECT
            if not syntax.closes_container(peek(data, at, end)):
                continue
            wants_key = False
        else:
            at, value_type = syntax.read_literal(data, at, end)
        if at < 0:
            return at, to, known
        if wants_key:
            if depth == 1:
                column = _find_name(out.data, to, written, names, column + 1)
            at = skip_space(data, at, end)
            if peek(data, at, end) != syntax.COLON:
                return INVALID, to, known
            at, wants_key = skip_space(data, at + 1, end), False
            continue
        while depth:  # a value has ended, and perhaps the containers around it
            if depth == 1 and column >= 0 and value_type == ABSENT:
                put(out.spans[column], row, ABSENT, NULL_AT, NULL_AT)
            elif depth == 1 and column >= 0 and value_type > 0:
                if value_type != STRING:
                    written = copy(data, start, _without_point(data, start, at), out.data, to)
                put(out.spans[column], row, value_type, to, written)
                to = written
            at = skip_space(data, at, end)
            byte, at = peek(data, at, end), at + 1
            if byte == syntax.COMMA:
                at, wants_key = skip_space(data, at, end), not arrays & 1
                break
            if byte != (syntax.CLOSE_ARRAY if arrays & 1 else syntax.CLOSE_OBJECT):
                return INVALID, to, known
            depth, arrays, value_type = depth - 1, arrays >> 1, NESTED
            if depth == 1 and at - start >= _WORTH_REMEMBERING and known[0] < first:
                known = start, at - start
        if not depth:
            return at if skip_space(data, at, end) == end else INVALID, to, known


@inlined
def _repeats(data: Bytes, at: int, end: int, known: tuple[int, int]) -> bool:
    start, size = known
    return 0 < size <= end - at and data[at] == data[start] and same_bytes(data, start, at, size)


@inlined
def _find_name(data: Bytes, start: int, end: int, names: ByteStrings, guess: int) -> int:
    """The index of a key among `names`, or -1. Keys mostly come in order, hence the `guess`."""
    count = len(names.starts)
    for step in range(count):
        index = guess + step - count * (guess + step >= count)
        if equal(data, start, end, names, index):
            return index
    return -1


@inlined
def _without_point(data: Bytes, start: int, end: int) -> int:
    """Where a number ends once 1.0 is written 1, so that both make one label or category."""
    at = end
    while at > start and data[at - 1] == syntax.ZERO:
        at -= 1
    return at - 1 if at > start and data[at - 1] == syntax.POINT else end


@kernel
def _split_arrays(arrays: ByteStrings, bounds: Ints, out: ByteStrings) -> None:
    for index in range(len(arrays.starts)):
        start, end = arrays.starts[index], arrays.ends[index]
        bounds[index + 1] = _split_array(arrays.data, start, end, out, max(bounds[index], 0))


@inlined
def _split_array(data: Bytes, at: int, end: int, out: ByteStrings, first: int) -> int:
    """List an array's elements from out[first] on. Returns the next index, or minus an error."""
    depth, count, start = 0, first, at + 1
    while at < end:
        byte = data[at] + 0
        at = syntax.skip_string(data, at, end) if byte == syntax.QUOTE else at + 1
        depth += syntax.opens_container(byte) - syntax.closes_container(byte)
        if depth > limits.NESTING + 1:
            return -reasons.TOO_DEEP
        if not depth or (depth == 1 and byte == syntax.COMMA):
            if skip_space(data, start, end) < at - 1:
                out.starts[count], out.ends[count], count, start = start, at - 1, count + 1, at
            elif depth or count > first:  # nothing stands beside a comma
                break
        if not depth:
            whole = byte == syntax.CLOSE_ARRAY and skip_space(data, at, end) == end
            return count if whole else INVALID
    return INVALID
