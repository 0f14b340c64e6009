"""The plan that leads the Protobuf kernel: a schema's wanted fields, as tables of integers.

A message type has one row for each set of paths that is wanted in it. A *slot* is a place in a
message that holds one value: a field, or a whole oneof.
"""

from collections import deque
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.protobuf_schema import Descriptor
from stream_nb.formats.schemas import Wanted, wanted_in_elements, wanted_in_field
from stream_nb.jit import Ints

# Field types, numbered as in descriptor.proto, and wire types.
DOUBLE, FLOAT, INT64, UINT64, INT32, FIXED64, FIXED32, BOOL, STRING = range(1, 10)
GROUP, MESSAGE, BYTES, UINT32, ENUM, SFIXED32, SFIXED64, SINT32, SINT64 = range(10, 19)
VARINT, I64, LEN, START_GROUP, END_GROUP, I32 = range(6)
_WIRE_TYPES = {
    **dict.fromkeys([DOUBLE, FIXED64, SFIXED64], I64),
    **dict.fromkeys([FLOAT, FIXED32, SFIXED32], I32),
    **dict.fromkeys([STRING, BYTES, MESSAGE], LEN),
    GROUP: START_GROUP,
}

# How a field is written. An unwanted one is planned only if it can displace another in a oneof.
UNWANTED, SINGLE, LIST, MAP = range(4)
# How a message is written. A bare one is written as the value in its only slot.
OBJECT, BARE, TIMESTAMP, DATE, TIME_OF_DAY, DECIMAL = range(6)

_WRAPPERS = {"Double": DOUBLE, "Float": FLOAT, "Int64": INT64, "UInt64": UINT64, "Int32": INT32}
_WRAPPERS |= {"UInt32": UINT32, "Bool": BOOL, "String": STRING, "Bytes": BYTES}
_STRUCT = "google.protobuf.Struct"
# Each with the types of its fields 1, 2, ..., since any schema may declare one of these names.
_WELL_KNOWN = {
    **{f"google.protobuf.{name}Value": (BARE, [each]) for name, each in _WRAPPERS.items()},
    _STRUCT: (BARE, [MESSAGE]),
    "google.protobuf.ListValue": (BARE, [MESSAGE]),
    "google.protobuf.Value": (BARE, [ENUM, DOUBLE, STRING, BOOL, MESSAGE, MESSAGE]),
    "google.protobuf.Timestamp": (TIMESTAMP, [INT64, INT32]),
    "google.type.Date": (DATE, [INT32] * 3),
    "google.type.TimeOfDay": (TIME_OF_DAY, [INT32] * 4),
    "confluent.type.Decimal": (DECIMAL, [BYTES, UINT32, INT32]),
}
_VALUE_BYTES = 28  # of JSON for a number or a time, with its comma


class _MessageRow(NamedTuple):
    form: int
    tags: int  # the lookup table from a tag to its field
    defaults: int  # where its slots start in Plan.defaults
    slots: int


class _FieldRow(NamedTuple):
    shape: int
    type: int
    wire_type: int  # of one value
    slot: int
    key: int  # the text to write before its value
    target: int  # a message's row, or an enum's lookup table from a number to its text
    is_closed: int  # an enum whose undeclared numbers are unknown fields
    wanted_keys: int  # of a map: where they start among the texts; and how many, with 0 for all
    wanted_key_count: int


class Plan(NamedTuple):
    messages: NDArray[Any]  # records with the fields of _MessageRow
    fields: NDArray[Any]  # records with the fields of _FieldRow
    defaults: Ints  # [slot] -> the field to write when the record has none, or -1
    # Lookup tables. Each is a row (length, 0), then (key, value) in order of key. Row 0 starts the
    # table from an index to a top-level message's table, where key -1 gives that message's row and
    # any other the table of a nested message.
    lookups: Ints
    texts: ByteStrings
    fixed_bytes: int  # of JSON that names and defaults may add to a record of any size


def make_plan(messages: Sequence[Descriptor], wanted: Wanted) -> Plan:
    return _Planner().plan(messages, wanted)


class _Planner:
    def __init__(self) -> None:
        self._messages: list[_MessageRow] = []
        self._fields: list[_FieldRow] = []
        self._defaults: list[int] = []
        self._lookups: list[tuple[int, int]] = []
        self._texts = [b""]
        self._rows: dict[tuple[Descriptor, int, Wanted], int] = {}
        self._pending: deque[tuple[Descriptor, int, Wanted]] = deque()
        self._enums: dict[Descriptor, int] = {}
        self._largest_message = self._longest_enum_name = 0

    def plan(self, messages: Sequence[Descriptor], wanted: Wanted) -> Plan:
        self._lookups += [(0, 0)] * (len(messages) + 1)  # kept free for the first table
        tables = [self._index_table(message, wanted) for message in messages]
        self._lookups[: len(messages) + 1] = [(len(messages), 0), *enumerate(tables)]
        while self._pending:
            self._messages.append(self._plan_message(*self._pending.popleft()))
        return Plan(
            np.array(self._messages, [(name, np.int64) for name in _MessageRow._fields]),
            np.array(self._fields, [(name, np.int64) for name in _FieldRow._fields]),
            np.array(self._defaults, np.int64),
            np.array(self._lookups, np.int64),
            ByteStrings.of(self._texts),
            4 * (self._largest_message + self._longest_enum_name + _VALUE_BYTES),
        )

    def _index_table(self, message: Descriptor, wanted: Wanted) -> int:
        form = _form(message) if message.full_name == _STRUCT else OBJECT  # a record is an object
        table = {-1: self._row(message, form, wanted)}
        for index, nested in enumerate(message.nested_types):
            if not nested.GetOptions().map_entry:
                table[index] = self._index_table(nested, wanted)
        return self._lookup(table)

    def _row(self, message: Descriptor, form: int, wanted: Wanted) -> int:
        if (key := (message, form, wanted)) not in self._rows:
            self._rows[key] = len(self._rows)
            self._pending.append(key)
        return self._rows[key]

    def _plan_message(self, message: Descriptor, form: int, wanted: Wanted) -> _MessageRow:
        fields = sorted(message.fields, key=lambda field: field.number)
        if form == OBJECT:
            paths = {field: wanted_in_field(wanted, field.name) for field in fields}
        else:
            paths = dict.fromkeys(fields, wanted if wanted and form == BARE else None)
        places = {field: field.containing_oneof or field for field in fields}
        if form == BARE and message.GetOptions().map_entry:
            fields.reverse()  # the value has slot 0; the key has slot 1, and its map writes it
        used = dict.fromkeys(places[field] for field in fields if paths[field] != frozenset())
        slots = {place: slot for slot, place in enumerate(used)}
        tags, defaults, size = {}, [-1] * len(slots), 0
        for field in (each for each in fields if places[each] in slots):
            key = f'"{field.name}":'.encode() if form == OBJECT else b""
            row = self._plan_field(field, paths[field], slots[places[field]], key)
            tags[field.number << 3 | row.wire_type] = len(self._fields)
            if field.is_repeated and row.wire_type in (VARINT, I32, I64):
                tags[field.number << 3 | LEN] = len(self._fields)  # packed
            if defaults[row.slot] < 0 and (form != OBJECT or not field.has_presence):
                defaults[row.slot] = len(self._fields)
            self._fields.append(row)
            size += len(key) + _VALUE_BYTES
        self._largest_message = max(self._largest_message, size)
        self._defaults += defaults
        return _MessageRow(form, self._lookup(tags), len(self._defaults) - len(slots), len(slots))

    def _plan_field(self, field: Descriptor, wanted: Wanted, slot: int, key: bytes) -> _FieldRow:
        shape, target, message, keys = SINGLE, -1, field.message_type, []
        if wanted == frozenset():
            shape = UNWANTED
        elif field.is_repeated and message and message.GetOptions().map_entry:
            _check_entry(message)
            shape, keys, wanted = MAP, _wanted_keys(message, wanted), None
        elif field.is_repeated:
            shape, wanted = LIST, wanted_in_elements(wanted)
        if field.enum_type:
            target = self._enum(field.enum_type)
        elif message and shape != UNWANTED:
            target = self._row(message, BARE if shape == MAP else _form(message), wanted)
        text, wire_type = len(self._texts), _WIRE_TYPES.get(field.type, VARINT)
        self._texts += [key, *keys]
        is_closed = bool(field.enum_type and field.enum_type.is_closed)
        return _FieldRow(
            shape, field.type, wire_type, slot, text, target, is_closed, text + 1, len(keys)
        )

    def _enum(self, enum: Descriptor) -> int:
        if enum not in self._enums:
            table, is_null = {}, enum.full_name == "google.protobuf.NullValue"
            for value in reversed(enum.values):  # of aliases, the first is the name
                table[value.number] = len(self._texts)
                self._texts.append(b"null" if is_null else f'"{value.name}"'.encode())
                self._longest_enum_name = max(self._longest_enum_name, len(value.name))
            self._enums[enum] = self._lookup(table)
        return self._enums[enum]

    def _lookup(self, table: dict[int, int]) -> int:
        self._lookups += [(len(table), 0), *sorted(table.items())]
        return len(self._lookups) - len(table) - 1


def _form(message: Descriptor) -> int:
    form, types = _WELL_KNOWN.get(message.full_name, (OBJECT, []))
    fields = message.fields
    if sorted((field.number, field.type) for field in fields) != list(enumerate(types, 1)):
        return OBJECT
    slots = len({field.containing_oneof or field for field in fields})
    if form == BARE:
        return BARE if slots == 1 else OBJECT
    return form if slots == len(types) and not any(each.is_repeated for each in fields) else OBJECT


def _check_entry(entry: Descriptor) -> None:
    """protoc makes only sound entries, but a descriptor can hold anything."""
    plain = [
        each.number for each in entry.fields if not (each.is_repeated or each.containing_oneof)
    ]
    if sorted(plain) != [1, 2] or len(entry.fields) != 2:
        raise ValueError(f"{entry.full_name} is not a map's key and value")


def _wanted_keys(entry: Descriptor, wanted: Wanted) -> list[bytes]:
    """The keys of a map that a path can lead through, or none for all. A key may hold dots."""
    if wanted is None or entry.fields_by_number[1].type != STRING:
        return []
    keys = {key for path in wanted for key in accumulate(path.split("."), "{}.{}".format)}
    return sorted(key.encode() for key in keys)
