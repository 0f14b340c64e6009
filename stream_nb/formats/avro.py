"""Avro's binary encoding, to JSON. A kernel follows a schema's plan, and writes what is wanted.

    int, long       a zigzag varint            record        its fields in turn
    float, double   little-endian IEEE 754     enum, union   an index; then a union's value
    string, bytes   a size, then the bytes     array, map    blocks, up to one of no items

A block is a count, then that many items; after a negative count comes the block's size in bytes.
A map's item is a string and a value. The bytes come from the network: every read is checked
against the end of its own record.
"""

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, copy, equal
from stream_nb.formats import avro_plan as kinds
from stream_nb.formats import json_writer as writer
from stream_nb.formats import reasons
from stream_nb.formats.avro_plan import AvroPlan, make_plan
from stream_nb.formats.json_syntax import BACKSLASH, COLON, COMMA, QUOTE
from stream_nb.formats.json_writer import FIRST_DAY, LAST_DAY, MICROS_A_DAY, write_byte
from stream_nb.formats.schemas import RegisteredSchema, Wanted
from stream_nb.formats.varints import read_zigzag
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel, unsigned

_LITERALS = np.frombuffer(b"null falsetrue ", np.uint8)
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_MALFORMED, _EXPANDS = -reasons.NOT_AVRO, -reasons.EXPANDS
_OUT_OF_RANGE = -reasons.OUT_OF_RANGE


class AvroTranscoder:
    def __init__(self, schema: RegisteredSchema, wanted: Wanted) -> None:
        self._plan = make_plan(schema, wanted)
        kind, is_wanted = self._plan.nodes[:, :2].T
        self._has_floats = bool(is_wanted[np.isin(kind, [kinds.FLOAT, kinds.DOUBLE])].any())

    def __call__(self, payloads: ByteStrings, errors: Int32s) -> ByteStrings:
        out = writer.output_for(payloads, self._plan.fixed)
        _transcode(payloads, self._plan, np.empty((limits.NESTING, 2), np.int64), out, errors)
        return writer.spell_floats(out) if self._has_floats else out


@kernel
def _transcode(
    payloads: ByteStrings, plan: AvroPlan, stack: Ints, out: ByteStrings, errors: Int32s
) -> None:
    to = 0
    for row in range(len(errors)):
        out.starts[row] = to
        if not errors[row]:
            start, end = payloads.starts[row], payloads.ends[row]
            after = _record(payloads.data, start, end, plan, stack, out.data, to)
            errors[row], to = max(-after, 0), max(after, to)
        out.ends[row] = to


@inlined
def _record(
    data: Bytes, at: int, end: int, plan: AvroPlan, stack: Ints, out: Bytes, to: int
) -> int:
    """Write one record, and return where it ends in `out`, or minus its error.

    `stack` holds each open container's node, and a record's next member or the items left in a
    block. Every value is written with a comma after it, which a closing bracket then replaces.
    `budget` counts values down, since some take no bytes.
    """
    nodes, members = plan.nodes, plan.members
    budget = writer.size_limit(end - at, plan.fixed)
    limit, node, depth = to + budget, 0, 0
    while True:
        kind, is_wanted, first, last = nodes[unsigned(node)]
        budget -= kind != kinds.UNION
        if budget < 0 or to > limit:
            return _EXPANDS
        if kind >= kinds.RECORD:
            if depth == limits.NESTING:
                return -reasons.TOO_DEEP
            stack[depth, 0], stack[depth, 1] = node, first if kind == kinds.RECORD else 0
            depth += 1
            if is_wanted:
                to = write_byte(ord("[") if kind == kinds.ARRAY else ord("{"), out, to)
        else:
            value, start = first, at
            if kind >= kinds.LONG or first == kinds.SIZED:
                value, start = read_zigzag(data, at, end)
            if start > end or (kind < kinds.LONG and not 0 <= value <= end - start):
                return _MALFORMED
            if kind >= kinds.ENUM and not 0 <= value < last - first:
                return _MALFORMED
            at = start + value if kind < kinds.LONG else start
            if kind == kinds.UNION:
                node = members[unsigned(first + value), 0]
                continue
            if is_wanted:
                if kind < kinds.LONG:
                    to = _write_bytes(kind, last, data, start, at, out, to, limit)
                elif kind == kinds.ENUM:
                    to = _write_word(plan, first + value, out, to, limit)
                else:
                    to = _write_long(kind, first, last, value, out, to)
                if to < 0:
                    return to
                to = write_byte(COMMA, out, to)
        while depth:  # find the next value, closing the containers that have no more
            parent, cursor = stack[unsigned(depth - 1)]
            kind, is_wanted, first, last = nodes[unsigned(parent)]
            if kind == kinds.RECORD:
                if cursor < last:
                    node, stack[unsigned(depth - 1), 1] = members[unsigned(cursor), 0], cursor + 1
                    to = _write_word(plan, cursor, out, to, limit)
                    break
            else:
                if not cursor:
                    cursor, at = _next_block(data, at, end, is_wanted)
                if at > end or cursor > budget:
                    return _MALFORMED if at > end else _EXPANDS
                if cursor:
                    node, stack[unsigned(depth - 1), 1] = members[unsigned(first), 0], cursor - 1
                    if kind == kinds.MAP:
                        node, at, to = _map_key(data, at, end, plan, parent, out, to, limit)
                    break
            depth -= 1
            if is_wanted:
                to -= out[unsigned(to - 1)] == COMMA
                to = write_byte(ord("]") if kind == kinds.ARRAY else ord("}"), out, to)
                to = write_byte(COMMA, out, to)
        if to < 0:
            return to
        if not depth:  # bytes that are left over were written with another schema
            return _MALFORMED if at != end else _EXPANDS if to > limit else to - 1


@inlined
def _next_block(data: Bytes, at: int, end: int, is_wanted: int) -> tuple[int, int]:
    """A block's count, and where its items start. Unwanted blocks that give a size are leapt."""
    while True:
        count, at = read_zigzag(data, at, end)
        if count >= 0:
            return count, at
        size, at = read_zigzag(data, at, end)
        if not 0 <= size <= end - at or count < -(2**62):
            return 0, end + 1
        if is_wanted:
            return -count, at
        at += size


@inlined
def _map_key(
    data: Bytes, at: int, end: int, plan: AvroPlan, map_node: int, out: Bytes, to: int, limit: int
) -> tuple[int, int, int]:
    """Read a key, and write it if its value is wanted. Returns the value's node, `at` and `to`."""
    size, start = read_zigzag(data, at, end)
    if not 0 <= size <= end - start:
        return 0, at, _MALFORMED
    members, (_, _, first, last) = plan.members, plan.nodes[map_node]
    keys, node = ByteStrings(plan.words, members[:, 1], members[:, 2]), members[first, 0]
    for member in range(first + 1, last):
        if equal(data, start, start + size, keys, member):
            node = members[member, 0]
    if plan.nodes[node, 1]:
        to = _write_string(data, start, start + size, out, to, limit)
        to = write_byte(COLON, out, to) if to >= 0 else to
    return node, start + size, to


@inlined
def _write_word(plan: AvroPlan, member: int, out: Bytes, to: int, limit: int) -> int:
    _, start, end = plan.members[unsigned(member)]
    return copy(plan.words, start, end, out, to) if to + end - start <= limit else _EXPANDS


@inlined
def _write_string(data: Bytes, start: int, end: int, out: Bytes, to: int, limit: int) -> int:
    if to + 6 * (end - start) > limit:  # only then is it worth counting the escapes
        size = 0
        for byte in data[start:end]:
            size += 6 if byte < 32 else 1 + ((byte == QUOTE) | (byte == BACKSLASH))
        if to + size > limit:
            return _EXPANDS
    return writer.write_string(data, start, end, out, to)


@inlined
def _write_bytes(
    kind: int, scale: int, data: Bytes, start: int, end: int, out: Bytes, to: int, limit: int
) -> int:
    """Write a value that is held in data[start:end]."""
    if kind == kinds.STRING:
        return _write_string(data, start, end, out, to, limit)
    if kind == kinds.NULL:
        return copy(_LITERALS, 0, 4, out, to)
    if kind == kinds.BOOLEAN:
        if data[start] > 1:
            return _MALFORMED
        return copy(_LITERALS, 10, 14, out, to) if data[start] else copy(_LITERALS, 5, 10, out, to)
    if kind <= kinds.UINT32:
        bits = 0
        for at in range(end - 1, start - 1, -1):
            bits = bits << 8 | data[at]
        if kind == kinds.UINT32:
            return writer.write_signed(bits, out, to)
        return writer.write_float(
            writer.widen_float(bits) if kind == kinds.FLOAT else bits, out, to
        )
    if kind == kinds.BYTES:
        fits = to + (end - start) // 3 * 4 <= limit
        return writer.write_base64(data, start, end, out, to) if fits else _EXPANDS
    if kind == kinds.UUID:
        to = write_byte(QUOTE, out, to)
        for digit in range(32):
            to = write_byte(ord("-"), out, to) if digit in (8, 12, 16, 20) else to
            to = write_byte(_HEX[data[start + digit // 2] >> 4 - digit % 2 * 4 & 15] + 0, out, to)
        return write_byte(QUOTE, out, to)
    if kind == kinds.BIG_DECIMAL:  # it holds bytes and an int: its digits and its own scale
        size, start = read_zigzag(data, start, end)
        if not 0 <= size <= end - start:
            return _MALFORMED
        scale, after = read_zigzag(data, start + size, end)
        if after != end:
            return _MALFORMED
        end = start + size
    most = writer.DECIMAL_SCALE
    if end - start > writer.DECIMAL_BYTES or not -most <= scale <= most:
        return _OUT_OF_RANGE
    return writer.write_decimal(data, start, end, scale, out, to)


@inlined
def _write_long(kind: int, times: int, over: int, value: int, out: Bytes, to: int) -> int:
    """Write a value that is held in a varint. A time's unit is times / over microseconds."""
    if kind == kinds.LONG:
        return writer.write_signed(value, out, to)
    if kind == kinds.DATE:
        return (
            writer.write_date(value, out, to) if FIRST_DAY <= value <= LAST_DAY else _OUT_OF_RANGE
        )
    if times > 1 and not -(2**50) < value < 2**50:  # it would overflow
        return _OUT_OF_RANGE
    micros = value * times // over
    if kind == kinds.TIME:
        return writer.write_time(micros, out, to) if 0 <= micros < MICROS_A_DAY else _OUT_OF_RANGE
    if not FIRST_DAY <= micros // MICROS_A_DAY <= LAST_DAY:
        return _OUT_OF_RANGE
    return writer.write_timestamp(micros, kind == kinds.TIMESTAMP, out, to)
