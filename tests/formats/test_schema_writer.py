import datetime
import io
import json
from decimal import Decimal

import fastavro
import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import InputError
from stream_nb.formats.columns import FieldPath
from stream_nb.formats.registry import frame_of
from stream_nb.formats.schema_writer import SchemaWriter
from stream_nb.formats.schemas import RegisteredSchema
from tests.formats.test_avro import record_of
from tests.fuzz.avro import Schemas

STAMP = {"type": "long", "logicalType": "timestamp-millis"}
PRICE = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
KIND = {"type": "enum", "name": "Kind", "symbols": ["a", "b"]}
PROTO = 'syntax = "proto3"; message A { B b = 1; int32 n = 2; } message B { string text = 1; }'


def write(schema, record, *names):
    if not isinstance(schema, RegisteredSchema):
        schema = RegisteredSchema("AVRO", json.dumps(schema), {})
    writer = SchemaWriter(Schemas({1: schema}), 1, schema, list(map(FieldPath, names or record)))
    (value,) = writer(ByteStrings.of([json.dumps(record).encode()]), "subject").tolist()
    assert value[:5] == frame_of(1)
    return value[5:]


@pytest.mark.parametrize(
    ("of", "given", "expected"),
    [
        ("string", 12, "12"),
        ("long", "-12", -12),
        ("int", 3.0, 3),
        ("double", "0.1", 0.1),
        ("boolean", "True", True),
        ("bytes", "AAE=", b"\0\1"),
        (KIND, "b", "b"),
        (["null", "long", "string"], "12", "12"),
        (["null", "string", "long"], 12, 12),
        (["null", "double"], "", None),
        (PRICE, "12.30", Decimal("12.3")),
        ({"type": "int", "logicalType": "date"}, "2027-01-05", datetime.date(2027, 1, 5)),
        (STAMP, "1970-01-01T01:00:01+01:00", datetime.datetime.fromtimestamp(1, datetime.UTC)),
        ({"type": "array", "items": "int"}, ["1", 2], [1, 2]),
        ({"type": "map", "values": ["null", KIND]}, {"k": "a"}, {"k": "a"}),
    ],
)
def test_a_files_values_take_the_schemas_types(of, given, expected):
    schema = record_of(inner=record_of("Inner", x=of), spare=["null", "Inner"], n="int")
    schema["fields"][2]["default"] = 4
    written = write(schema, {"inner.x": given, "unread": 1}, "inner.x")
    read = fastavro.schemaless_reader(io.BytesIO(written), schema)
    assert read == {"inner": {"x": expected}, "spare": None, "n": 4}


@pytest.mark.parametrize(
    ("of", "given", "said"),
    [
        ("string", None, "needs field 'x'"),
        ("int", "007", "not of the schema's type, int"),
        ("int", 2**31, "not of the schema's type, int"),
        (["null", "long"], 1.5, "not of the schema's type, long"),
        ("string", [1], "not of the schema's type, string"),
        (KIND, "c", "not of the schema's type, enum"),
        (STAMP, "2027-01-05T09:30:00", "timestamp-millis"),
        (STAMP, 2**62, "out of range"),
        (PRICE, "0.001", "[Ss]cale"),
        ({"type": "fixed", "name": "F", "size": 3}, "AAE=", "length"),
    ],
)
def test_a_value_that_does_not_fit_is_named(of, given, said):
    with pytest.raises(InputError, match=f"^it does not fit subject: .*{said}"):
        write(record_of(x=of), {"x": given})


def test_protobuf_is_written_as_its_first_message_with_no_value_lost_or_made_up():
    schema = RegisteredSchema("PROTOBUF", PROTO, {})
    assert write(schema, {"b.text": "a", "n": "5"}) == b"\0\n\3\n\1a\x10\5"
    for record, said in [
        ({"n": "many"}, "Failed to parse n"),
        ({"n": 1, "other": 1}, "no place for field 'other'"),
        ({"b.text": "a"}, "would fill in the absent field 'n'"),
    ]:
        with pytest.raises(InputError, match=said):
            write(schema, record, "b.text", "n", "other")


def test_json_is_checked_against_its_schema_and_references():
    text = '{"properties": {"a": {"$ref": "word.json"}, "b": {"$ref": "absent.json"}}}'
    word = RegisteredSchema("JSON", '{"type": "string"}', {})
    schema = RegisteredSchema("JSON", text, {"word.json": word})
    assert write(schema, {"a": "x"}) == b'{"a":"x"}'
    for record, said in ({"a": 1}, "1 is not of type"), ({"b": 1}, "not among its references"):
        with pytest.raises(InputError, match=said):
            write(schema, record)
