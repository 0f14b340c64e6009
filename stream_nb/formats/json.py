"""JSON records (RFC 8259). A kernel checks each, and copies out the wanted fields.

The bytes come from the network: every read is checked against the end of its own record.
"""

from functools import cached_property
from typing import override

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, copy, equal
from stream_nb.formats import json_syntax as syntax
from stream_nb.formats import reasons
from stream_nb.formats.columns import ABSENT, NESTED, STRING, Columns, Format, check_sizes, put
from stream_nb.formats.json_syntax import INVALID, peek, skip_space
from stream_nb.jit import Bytes, Int32s, Ints, as_array, inlined, kernel


class JsonFormat(Format):
    @override
    def parse(self, values: ByteStrings) -> Columns:
        return self.scan(values, *check_sizes(values))

    @override
    def from_json(self, records: ByteStrings, errors: Int32s) -> ByteStrings:
        return records

    def scan(self, records: ByteStrings, errors: Int32s, size: int) -> Columns:
        """Parse the records that have no error yet, which hold `size` bytes."""
        columns = Columns.blank(len(self.names), errors, size)
        _scan_records(records, self._names, columns)
        return columns

    @cached_property
    def _names(self) -> ByteStrings:
        return ByteStrings.of([name.encode() for name in self.names])


def split_array(array: bytes) -> ByteStrings | int:
    """The elements of a JSON array, still to be parsed; or the error that it has as a whole."""
    data, commas = as_array(array), np.empty(array.count(b",") + 2, np.int64)
    count = _find_separators(data, commas)
    return ByteStrings(data, commas[:count] + 1, commas[1 : count + 1]) if count >= 0 else -count


@kernel
def _scan_records(records: ByteStrings, names: ByteStrings, out: Columns) -> None:
    data, to = records.data, 0
    for row in range(len(records.starts)):
        if out.errors[row]:
            continue
        end = records.ends[row]
        at = skip_space(data, syntax.skip_byte_order_mark(data, records.starts[row], end), end)
        if peek(data, at, end) != syntax.OPEN_OBJECT:
            out.errors[row] = reasons.NOT_OBJECT
            continue
        at, to = _scan_object(data, at, end, names, out, row, to)
        if at < 0:
            out.errors[row] = -at
            for column in range(len(out.spans)):
                put(out.spans[column], row, ABSENT, 0, 0)


@inlined
def _scan_object(
    data: Bytes, at: int, end: int, names: ByteStrings, out: Columns, row: int, to: int
) -> tuple[int, int]:
    """Walk one record, copying its wanted values to out.data[to:].

    Returns where it ends, or minus its error, and the next free byte of `out`. `arrays` has a bit
    for each open container, which is set for an array.
    """
    depth, arrays, column, start, wants_key = 0, 0, -1, at, False
    while True:
        byte, value_type, written = peek(data, at, end), -1, to
        if depth == 1 and not wants_key:
            start = at
        if byte == syntax.QUOTE:
            at, written = syntax.read_string(data, at, end, out.data, to)
            value_type = STRING
        elif wants_key:
            return INVALID, to
        elif syntax.opens_container(byte):
            depth, arrays = depth + 1, arrays << 1 | (byte == syntax.OPEN_ARRAY)
            if depth > limits.NESTING:
                return -reasons.TOO_DEEP, to
            at, wants_key = skip_space(data, at + 1, end), byte == syntax.OPEN_OBJECT
            if not syntax.closes_container(peek(data, at, end)):
                continue
            wants_key = False
        else:
            at, value_type = syntax.read_literal(data, at, end)
        if at < 0:
            return at, to
        if wants_key:
            if depth == 1:
                column = _find_name(out.data, to, written, names, column + 1)
            at = skip_space(data, at, end)
            if peek(data, at, end) != syntax.COLON:
                return INVALID, to
            at, wants_key = skip_space(data, at + 1, end), False
            continue
        while depth:  # a value has ended, and perhaps the containers around it
            if depth == 1 and column >= 0 and value_type >= 0:
                if value_type != STRING:
                    stop = start if value_type == ABSENT else _without_point(data, start, at)
                    written = copy(data, start, stop, out.data, to)
                put(out.spans[column], row, value_type, to, written)
                to = written
            at = skip_space(data, at, end)
            byte, at = peek(data, at, end), at + 1
            if byte == syntax.COMMA:
                at, wants_key = skip_space(data, at, end), not arrays & 1
                break
            if byte != (syntax.CLOSE_ARRAY if arrays & 1 else syntax.CLOSE_OBJECT):
                return INVALID, to
            depth, arrays, value_type = depth - 1, arrays >> 1, NESTED
        if not depth:
            return at if skip_space(data, at, end) == end else INVALID, to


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
def _find_separators(data: Bytes, out: Ints) -> int:
    """Note where an array's own brackets and commas are. Returns its length, or minus an error."""
    at, end, depth, count = 0, len(data), 0, 0
    while at < end:
        byte = data[at] + 0
        if byte == syntax.QUOTE:
            at = syntax.skip_string(data, at, end) - 1
        depth += syntax.opens_container(byte) - syntax.closes_container(byte)
        if depth > limits.NESTING + 1:
            return -reasons.TOO_DEEP
        if not count or not depth or (depth == 1 and byte == syntax.COMMA):
            out[count], count = at, count + 1
        at += 1
        if not depth:
            if byte != syntax.CLOSE_ARRAY or skip_space(data, at, end) < end:
                break
            if skip_space(data, out[count - 2] + 1, end) < at - 1:
                return count - 1
            return 0 if count == 2 else INVALID  # nothing but a comma before the end
    return INVALID
