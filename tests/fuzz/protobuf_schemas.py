"""Random Protobuf schemas and records, and what the protobuf library reads from them."""

import base64
import datetime
import decimal
import functools
import math
import struct

import msgspec
import numpy as np
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import (
    descriptor_pool,
    message_factory,
    struct_pb2,
    timestamp_pb2,
    wrappers_pb2,
)
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import Edition, FeatureSet, FileDescriptorProto
from google.type import date_pb2, timeofday_pb2

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.schemas import RegisteredSchema
from tests.fuzz.mutation import WORDS

IMPORTS = [
    module.DESCRIPTOR
    for module in (struct_pb2, timestamp_pb2, wrappers_pb2, date_pb2, timeofday_pb2, decimal_pb2)
]
WELL_KNOWN = [each.full_name for file in IMPORTS for each in file.message_types_by_name.values()]
SCALARS = [*range(1, 10), 12, 13, *range(15, 19)]
KEYS = [each for each in SCALARS if each not in (1, 2, 12)]
WIRE_TYPES = {1: 1, 6: 1, 16: 1, 2: 5, 7: 5, 15: 5, 9: 2, 11: 2, 12: 2, 10: 3}
NUMBERS = [*range(1, 20), 2047, 2048, 2**29 - 1]
INTEGERS = [
    0,
    0,
    1,
    1,
    2,
    7,
    -1,
    -3,
    2**31 - 1,
    2**31,
    -(2**31),
    2**32,
    2**32 + 1,
    2**63,
    2**63 - 1,
]
IN_RANGE = {  # for each field of these types
    "Timestamp": [(-62_135_596_800, 253_402_300_799), (0, 10**9 - 1)],
    "Date": [(0, 9999), (0, 12), (0, 31)],
    "TimeOfDay": [(0, 23), (0, 59), (0, 59), (0, 10**9 - 1)],
    "Decimal": [None, (0, 30), (-5, 20)],
}


def varint(value):
    value, out = value % 2**64, bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])


def field(number, wire_type, body):
    tag = varint(number << 3 | wire_type)
    if wire_type == 3:
        return tag + body + varint(number << 3 | 4)
    return tag + varint(len(body)) + body if wire_type == 2 else tag + body


def registered(file):
    return RegisteredSchema("PROTOBUF", base64.b64encode(file).decode(), {})


def transcode(transcoder, payloads):
    """Each record's JSON, or its error."""
    errors = np.zeros(len(payloads), np.int32)
    written = transcoder(ByteStrings.of(payloads), errors).tolist()
    assert [bool(each) for each in written] == [not error for error in errors]
    return [each or int(error) for each, error in zip(written, errors, strict=True)]


def random_file(random):
    """A serialized file, and the indexes and the descriptor of each of its messages."""
    syntax = random.choice(["proto2", "proto3", "editions"])
    file = FileDescriptorProto(name="f", syntax=syntax, dependency=[each.name for each in IMPORTS])
    enum = file.enum_type.add(name="E")
    for number in 0, 7, -3, 2:
        enum.value.add(name=f"E{abs(number)}", number=number)
    if syntax == "editions":
        file.edition = Edition.EDITION_2023
        enum.options.features.enum_type = random.choice([FeatureSet.OPEN, FeatureSet.CLOSED])
    first, second = (file.message_type.add(name=name) for name in "AB")
    messages = {"A": first, "B": second, "B.C": second.nested_type.add(name="C")}
    for name, message in messages.items():
        _add_fields(random, file, name, message, list(messages))
    pool = descriptor_pool.DescriptorPool()
    for each in IMPORTS:
        pool.AddSerializedFile(each.serialized_pb)
    pool.Add(file)
    indexes = random.choice([b"\0", b"\2\0"]), b"\2\2", b"\4\2\0"
    descriptors = map(pool.FindMessageTypeByName, messages)
    return file.SerializeToString(), list(zip(indexes, descriptors, strict=True))


def _add_fields(random, file, name, message, names):
    shapes = random.choices(["plain", "plain", "repeated", "map"], k=random.randint(1, 6))
    shapes += ["oneof"] * random.choice([0, 2, 3]) + ["optional"] * random.randrange(2)
    if "oneof" in shapes:
        message.oneof_decl.add(name="choice")
    for shape, number in zip(shapes, random.sample(NUMBERS, len(shapes)), strict=True):
        label = Field.LABEL_REPEATED if shape in ("repeated", "map") else Field.LABEL_OPTIONAL
        new = value = message.field.add(name=f"f_{number}", number=number, label=label)
        if shape == "map":
            entry = message.nested_type.add(name=f"F{number}Entry", options={"map_entry": True})
            entry.field.add(name="key", number=1, label=1, type=random.choice([*KEYS, *[9] * 9]))
            value = entry.field.add(name="value", number=2, label=1)
            new.type, new.type_name = Field.TYPE_MESSAGE, f".{name}.{entry.name}"
        value.type = random.choice([*SCALARS, *[Field.TYPE_ENUM] * 3, *[Field.TYPE_MESSAGE] * 12])
        if value.type == Field.TYPE_ENUM:
            value.type_name = ".E"
        elif value.type == Field.TYPE_MESSAGE:
            value.type_name = "." + random.choice(random.choice([names, WELL_KNOWN]))
            if shape != "map" and file.syntax != "proto3" and random.random() < 0.3:
                if file.syntax == "proto2":
                    value.type = Field.TYPE_GROUP
                else:
                    value.options.features.message_encoding = FeatureSet.DELIMITED
        elif shape == "plain" and file.syntax == "editions":
            value.options.features.field_presence = FeatureSet.IMPLICIT
        if shape == "oneof":
            new.oneof_index = 0
        elif shape == "optional" and file.syntax == "proto3":
            new.oneof_index, new.proto3_optional = len(message.oneof_decl), True
            message.oneof_decl.add(name=f"_{new.name}")


def random_record(random, message, depth=4):
    """Sound bytes that no library would write: any order, repeats, and fields that do not fit."""
    is_entry = message.GetOptions().map_entry
    if is_entry and random.random() < 0.6:
        chosen = message.fields
    else:
        chosen = random.choices(message.fields, k=random.randrange(2 * len(message.fields) + 2))
    parts = []
    for each in chosen:
        wire_type = WIRE_TYPES.get(each.type, 0)
        if each.message_type and depth <= 0:
            continue
        # The library sets aside a map's entry that has an unknown field; C++ and Java do not.
        if random.random() < 0.1 and not is_entry:
            parts.append(_unknown(random, each, wire_type))
        elif each.is_repeated and wire_type not in (2, 3) and random.random() < 0.5:
            values = [_value(random, each, depth) for _ in range(random.randrange(4))]
            parts.append(field(each.number, 2, b"".join(values)))
        else:
            parts.append(field(each.number, wire_type, _value(random, each, depth)))
    return b"".join(parts)


def _unknown(random, known, its_wire_type):
    bodies = {0: b"\x81\1", 1: b"8 bytes.", 2: b"\xff", 3: field(1, 3, b"\x08\1"), 5: b"four"}
    wire_type = random.choice(list(bodies))
    fits = wire_type == its_wire_type or (wire_type == 2 and known.is_repeated)
    return field(99 if fits else known.number, wire_type, bodies[wire_type])


def _value(random, each, depth):
    if each.message_type:
        return random_record(random, each.message_type, depth - 1)
    if each.type == Field.TYPE_STRING:
        return "".join(random.choices([*WORDS, "\1", "a.b"], k=random.randrange(3))).encode()
    if each.type == Field.TYPE_BYTES:
        return random.randbytes(random.randrange(7))
    if ranges := IN_RANGE.get(each.containing_type.name):
        return varint(random.randint(*ranges[each.number - 1]))
    if each.enum_type and each.enum_type.name == "NullValue":
        return b"\0"
    if each.type in (Field.TYPE_DOUBLE, Field.TYPE_FLOAT):
        value = random.choice([0, 3, 0.1, random.gauss(0, 1e9), math.nan, -math.inf])
        return struct.pack("<d" if each.type == Field.TYPE_DOUBLE else "<f", value)
    value = random.choice([*INTEGERS, random.getrandbits(64)]) % 2**64
    size = {1: 8, 5: 4}.get(WIRE_TYPES.get(each.type))
    return value.to_bytes(8, "little")[:size] if size else varint(value)


def random_path(random, value):
    """The steps to some part of `value`."""
    steps = []
    while isinstance(value, dict | list) and value and (not steps or random.random() < 0.8):
        steps.append(random.choice(list(value) if isinstance(value, dict) else range(len(value))))
        value = value[steps[-1]]
    return steps


def follow(value, steps):
    return functools.reduce(lambda inner, step: inner[step], steps, value)


def parse(written):
    return msgspec.json.Decoder(float_hook=decimal.Decimal).decode(written)


def library_values(descriptor, body):
    """What the library reads, in the form that `parse` gives."""
    return _message(message_factory.GetMessageClass(descriptor).FromString(body))


def _message(message):
    name = message.DESCRIPTOR.name
    if name == "Timestamp":
        return msgspec.to_builtins(message.ToDatetime(datetime.UTC))
    if name == "Date":
        return f"{message.year:04}-{message.month:02}-{message.day:02}"
    if name == "TimeOfDay":
        parts = message.hours, message.minutes, message.seconds, message.nanos // 1000
        return datetime.time(*parts).isoformat()
    if name == "Decimal":
        return decimal.Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")
    values = {
        each.name: _field(each, getattr(message, each.name))
        for each in message.DESCRIPTOR.fields
        if not each.has_presence or message.HasField(each.name)
    }
    is_bare = message.DESCRIPTOR.full_name in WELL_KNOWN
    return next(iter(values.values()), None) if is_bare else values


def _field(each, value):
    if each.message_type and each.message_type.GetOptions().map_entry:
        inner = each.message_type.fields_by_name["value"]
        return {
            str(key).lower() if isinstance(key, bool) else str(key): _single(inner, value[key])
            for key in value
        }
    return [_single(each, one) for one in value] if each.is_repeated else _single(each, value)


def _single(each, value):
    if each.message_type:
        return _message(value)
    if each.enum_type and (known := each.enum_type.values_by_number.get(value)):
        return None if known.name == "NULL_VALUE" else known.name
    if isinstance(value, float):
        return {"nan": None, "inf": "inf"}.get(repr(abs(value)), decimal.Decimal(repr(value)))
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
