"""Protobuf records from a schema registry, rewritten as JSON. docs/protobuf.md has the rules.

Every value is written with a comma after it, which the bracket that closes its container replaces.
A writer returns the position after what it has written, or minus the error that it met.
"""

import secrets

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, copy, equal
from stream_nb.formats import json_writer as writer
from stream_nb.formats import protobuf_plan as pb
from stream_nb.formats import protobuf_wire as wire
from stream_nb.formats import reasons
from stream_nb.formats.json_syntax import (
    BACKSLASH,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
)
from stream_nb.formats.json_writer import write_byte
from stream_nb.formats.protobuf_plan import Plan, make_plan
from stream_nb.formats.protobuf_schema import load_messages
from stream_nb.formats.protobuf_wire import END, FIELD, NEXT, START, Scratch
from stream_nb.formats.schemas import RegisteredSchema, Wanted
from stream_nb.jit import Bytes, Int32s, inlined, kernel, unsigned

_FRAMES = 3 * limits.NESTING + 3  # a level of a Struct is three messages: itself, an entry, a Value
_NO_LIST = -1
_TRUE, _FALSE = np.frombuffer(b"true", np.uint8), np.frombuffer(b"false", np.uint8)
_TOO_LARGE = -reasons.EXPANDS


class ProtobufTranscoder:
    """A `schemas.Transcoder` whose payloads start at Confluent's message indexes."""

    def __init__(self, schema: RegisteredSchema, wanted: Wanted) -> None:
        self._plan = plan = make_plan(load_messages(schema), wanted)
        self._slots = int(plan.messages["slots"].max(initial=0))
        self._has_floats = bool(np.isin(plan.fields["type"], [pb.DOUBLE, pb.FLOAT]).any())
        self._seed = secrets.randbits(63)

    def __call__(self, payloads: ByteStrings, errors: Int32s) -> ByteStrings:
        longest = min(int((payloads.ends - payloads.starts).max(initial=0)), limits.RECORD_BYTES)
        # A field takes two bytes or more and gets one node. A map's entry gets two.
        scratch = Scratch(
            np.empty((longest + 3 + _FRAMES * self._slots, 4), np.int32),
            np.empty((_FRAMES, 5), np.int64),
            np.empty(limits.NESTING, np.int64),
            np.empty(longest + 1, np.int32),
            self._seed,
        )
        scratch.nodes[:2] = 0
        out = writer.output_for(payloads, self._plan.fixed_bytes)
        _write_records(payloads, self._plan, scratch, errors, out)
        return writer.spell_floats(out) if self._has_floats else out


@kernel
def _write_records(
    payloads: ByteStrings, plan: Plan, scratch: Scratch, errors: Int32s, out: ByteStrings
) -> None:
    to = 0
    for row in range(len(errors)):
        start, size = payloads.starts[row], payloads.ends[row] - payloads.starts[row]
        out.starts[row] = to
        if not errors[row]:
            written = -reasons.TOO_LARGE
            if size <= limits.RECORD_BYTES:
                data = payloads.data[start : start + max(size, 0)]
                written = _write_record(data, plan, scratch, out.data, to)
            errors[row], to = max(-written, 0), max(written, to)
        out.ends[row] = to


@inlined
def _write_record(data: Bytes, plan: Plan, scratch: Scratch, out: Bytes, to: int) -> int:
    """Each turn of the loop writes the next slot, or the next element of a list or map.

    The message in hand is plan.messages[row], with its slots at nodes[base:]. `slot` is the next to
    write. If field `index` is an open list or map, `element` is its next node.
    """
    nodes, frames, room = (
        scratch.nodes,
        scratch.frames,
        writer.size_limit(len(data), plan.fixed_bytes),
    )
    limit, steps = to + room, 8 * room  # absent fields take time but no room
    inner, at = wire.read_message_indexes(data, plan.lookups)
    if inner < 0:
        return inner
    nodes[1, START], nodes[1, END], node, free = at, len(data), 1, 2
    row = base = slot = index = level = depth = 0
    element = _NO_LIST
    while 0 <= to <= limit and steps >= 0:
        if inner >= 0:  # enter the message whose spans are the list at `node`
            if level == _FRAMES:
                return -reasons.TOO_DEEP
            frame = frames[unsigned(level)]
            frame[0], frame[1], frame[2], frame[3], frame[4] = row, base, slot, index, element
            row, base, slot, element, level, inner = inner, free, 0, _NO_LIST, level + 1, -1
            free = wire.index_message(data, plan, row, node, scratch, base)
            if free < 0:
                return free
            form, slots = plan.messages[row].form, plan.messages[row].slots
            steps -= slots
            if form == pb.OBJECT:
                to, depth = write_byte(OPEN_OBJECT, out, to), depth + 1
            elif form != pb.BARE:
                to, slot = _write_well_known(data, form, nodes[base:], nodes, out, to), slots
                continue
        if depth > limits.NESTING:
            return -reasons.TOO_DEEP
        message = plan.messages[unsigned(row)]
        if element > 0:
            node, element = element, nodes[unsigned(element), NEXT] + 0
            nodes[unsigned(node), NEXT] = 0
        elif element == 0:
            is_map = plan.fields[index].shape == pb.MAP
            to = _close(CLOSE_OBJECT if is_map else CLOSE_ARRAY, out, to)
            element, depth = _NO_LIST, depth - 1
            continue
        elif slot < (1 if message.form == pb.BARE else message.slots):
            node = nodes[unsigned(base + slot), NEXT] + 0
            index = nodes[node, FIELD] + 0 if node else plan.defaults[message.defaults + slot]
            slot += 1
            if index < 0 or plan.fields[unsigned(index)].shape == pb.UNWANTED:
                continue
            field = plan.fields[unsigned(index)]
            to = _write_text(plan.texts, field.key, out, to, limit)
            if to >= 0 and field.shape >= pb.LIST:
                to = write_byte(OPEN_OBJECT if field.shape == pb.MAP else OPEN_ARRAY, out, to)
                element, depth = node, depth + 1
                if field.shape == pb.MAP:
                    free = wire.index_map(data, plan, field.target, node, scratch, free)
                    to = free if free < 0 else to
            if to < 0 or field.shape >= pb.LIST:
                continue
        else:
            if message.form == pb.OBJECT:
                to, depth = _close(CLOSE_OBJECT, out, to), depth - 1
            free, level = base, level - 1
            if not level:
                return to - 1 if to - 1 <= limit else _TOO_LARGE
            frame = frames[unsigned(level)]
            row, base, slot, index, element = frame[0], frame[1], frame[2], frame[3], frame[4]
            continue
        field = plan.fields[unsigned(index)]
        if field.shape == pb.MAP:
            key = nodes[node, FIELD]
            if key and _is_wanted_key(data, nodes[key], plan, index):
                to = _write_key(data, nodes[key], plan, field.target, out, to, limit)
                inner = field.target
        elif field.type in (pb.MESSAGE, pb.GROUP):
            inner = field.target
        else:
            to = _write_scalars(data, nodes[unsigned(node)], plan, index, out, to, limit)
    return to if to < 0 else _TOO_LARGE


@inlined
def _close(bracket: int, out: Bytes, to: int) -> int:
    to -= out[unsigned(to - 1)] == COMMA
    return write_byte(COMMA, out, write_byte(bracket, out, to))


@inlined
def _write_text(texts: ByteStrings, text: int, out: Bytes, to: int, limit: int) -> int:
    start, end = texts.starts[unsigned(text)], texts.ends[unsigned(text)]
    return copy(texts.data, start, end, out, to) if to + end - start <= limit else _TOO_LARGE


@inlined
def _write_string(data: Bytes, start: int, end: int, out: Bytes, to: int, limit: int) -> int:
    if to + 6 * (end - start) > limit:
        size = 0
        for byte in data[start:end]:
            size += 6 if byte < 32 else 1 + ((byte == QUOTE) | (byte == BACKSLASH))
        if to + size > limit:
            return _TOO_LARGE
    return writer.write_string(data, start, end, out, to)


@inlined
def _write_integer(value: int, type: int, out: Bytes, to: int) -> int:
    if type == pb.BOOL:
        word = _TRUE if value else _FALSE
        return copy(word, 0, len(word), out, to)
    if type in (pb.UINT64, pb.FIXED64):
        return writer.write_integer(value, 1, out, to)
    return writer.write_signed(value, out, to)


@inlined
def _write_scalars(
    data: Bytes, node: Int32s, plan: Plan, index: int, out: Bytes, to: int, limit: int
) -> int:
    """The value in a node's span, or all that are packed in it."""
    field, at, end = plan.fields[unsigned(index)], node[START] + 0, node[END] + 0
    if field.wire_type == pb.LEN:
        if field.type == pb.STRING:
            to = _write_string(data, at, end, out, to, limit)
        elif to + (end - at) // 3 * 4 <= limit:
            to = writer.write_base64(data, at, end, out, to)
        else:
            return _TOO_LARGE
        return write_byte(COMMA, out, to) if to >= 0 else to
    is_due = field.shape == pb.SINGLE  # even from an empty span
    while (is_due or at < end) and to <= limit:
        (value, at), is_due = wire.read_number(data, at, end, field.type, field.wire_type), False
        if at > end:
            return wire.MALFORMED
        name = wire.look_up(plan.lookups, field.target, value) if field.type == pb.ENUM else -1
        if name >= 0:
            to = _write_text(plan.texts, name, out, to, limit)
            if to < 0:
                return to
        elif field.is_closed and field.shape == pb.LIST:
            continue
        elif field.type in (pb.DOUBLE, pb.FLOAT):
            bits = writer.widen_float(value) if field.type == pb.FLOAT else value
            to = writer.write_float(bits, out, to)
        else:
            to = _write_integer(value, field.type, out, to)
        to = write_byte(COMMA, out, to)
    return to


@inlined
def _is_wanted_key(data: Bytes, key: Int32s, plan: Plan, index: int) -> bool:
    field = plan.fields[index]
    for text in range(field.wanted_keys, field.wanted_keys + field.wanted_key_count):
        if equal(data, key[START] + 0, key[END] + 0, plan.texts, text):
            return True
    return not field.wanted_key_count


@inlined
def _write_key(
    data: Bytes, key: Int32s, plan: Plan, row: int, out: Bytes, to: int, limit: int
) -> int:
    field, start, end = plan.fields[wire.key_field(plan, row)], key[START] + 0, key[END] + 0
    if field.wire_type == pb.LEN:
        to = _write_string(data, start, end, out, to, limit)
    else:
        value, _ = wire.read_number(data, start, end, field.type, field.wire_type)
        to = _write_integer(value, field.type, out, write_byte(QUOTE, out, to))
        to = write_byte(QUOTE, out, to)
    return write_byte(COLON, out, to) if to >= 0 else to


@inlined
def _integer_in(data: Bytes, node: Int32s, type: int) -> int:
    return wire.read_number(data, node[START] + 0, node[END] + 0, type, pb.VARINT)[0]


@inlined
def _write_well_known(
    data: Bytes, form: int, slots: Int32s, nodes: Int32s, out: Bytes, to: int
) -> int:
    first = nodes[slots[0, NEXT]]
    second = _integer_in(data, nodes[slots[1, NEXT]], pb.INT32)
    third = _integer_in(data, nodes[slots[2, NEXT]], pb.INT32) if form != pb.TIMESTAMP else 0
    if form == pb.DECIMAL:
        start, end, scale = first[START] + 0, first[END] + 0, third
        if end - start > writer.DECIMAL_BYTES or abs(scale) > writer.DECIMAL_SCALE:
            return -reasons.OUT_OF_RANGE
        to = writer.write_decimal(data, start, end, scale, out, to)
    elif form == pb.TIMESTAMP:
        seconds, nanos = _integer_in(data, first, pb.INT64), second
        if not (writer.FIRST_DAY <= seconds // 86_400 <= writer.LAST_DAY and 0 <= nanos < 10**9):
            return -reasons.OUT_OF_RANGE
        to = writer.write_timestamp(seconds * 10**6 + nanos // 1000, True, out, to)
    elif form == pb.DATE:  # a part that is not given is zero, as in a birthday with no year
        year, month, day = _integer_in(data, first, pb.INT32), second, third
        if not (0 <= year <= 9999 and 0 <= month <= 12 and 0 <= day <= 31):
            return -reasons.OUT_OF_RANGE
        to = writer.write_integer(year, 4, out, write_byte(QUOTE, out, to))
        to = writer.write_integer(month, 2, out, write_byte(ord("-"), out, to))
        to = writer.write_integer(day, 2, out, write_byte(ord("-"), out, to))
        to = write_byte(QUOTE, out, to)
    else:  # the type allows 24:00:00 and a leap second, which counts as the next one
        hours, minutes, seconds = _integer_in(data, first, pb.INT32), second, third
        nanos = _integer_in(data, nodes[slots[3, NEXT]], pb.INT32)
        if not (
            0 <= hours <= 24 and 0 <= minutes < 60 and 0 <= seconds <= 60 and 0 <= nanos < 10**9
        ):
            return -reasons.OUT_OF_RANGE
        micros = ((hours * 60 + minutes) * 60 + seconds) * 10**6 + nanos // 1000
        to = writer.write_time(micros, out, to)
    return write_byte(COMMA, out, to)
