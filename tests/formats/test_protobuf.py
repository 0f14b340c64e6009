"""Protobuf records, against the protobuf library and Confluent's serializer."""

import json
import random
import struct
import tempfile

import msgspec
import numpy as np
import pytest
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import message_factory, struct_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import RegistryOutageError
from stream_nb.formats import protobuf_schema, reasons
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.protobuf import ProtobufTranscoder
from stream_nb.formats.schemas import RegisteredSchema
from stream_nb.model.model import Model
from stream_nb.settings import ReadOptions, Schema
from tests.fuzz import protobuf_schemas as schemas
from tests.fuzz.protobuf_schemas import field, transcode, varint
from tests.support.registry import StandInRegistry

TICKET = """
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
message Ticket {
  string text = 1 [(confluent.field_meta) = { tags: ["PII"] }];
  Ticket parent = 2;
  map<string, int32> counts = 3;
  repeated sint32 sizes = 4;
  google.protobuf.Timestamp at = 5;
  google.type.Date due = 6;
  confluent.type.Decimal price = 7;
  google.protobuf.Struct extra = 8;
  google.protobuf.DoubleValue size = 9;
  oneof who { string user = 10; int64 robot = 11; }
  Kind label = 12;
  repeated string words = 13;
  repeated Ticket children = 14;
  enum Kind { option allow_alias = true; OTHER = 0; BUG = 1; DEFECT = 1; }
  message Note { string note = 1; }
}
"""


def text_schema(text, **references):
    return RegisteredSchema("PROTOBUF", f'syntax = "proto3";\n{text}', references)


def read(transcoder, *payloads):
    results = transcode(transcoder, payloads)
    return [each if isinstance(each, int) else json.loads(each) for each in results]


def count(key, value):
    return field(3, 2, field(1, 2, key) + field(2, 0, varint(value)))


@pytest.fixture(scope="module")
def tickets():
    return ProtobufTranscoder(text_schema(TICKET), None)


@pytest.mark.parametrize("seed", range(4))
def test_random_schemas_give_the_values_that_the_library_reads(seed):
    rng = random.Random(seed)
    for _ in range(40):
        file, messages = schemas.random_file(rng)
        chosen = [(*each, schemas.random_record(rng, each[1])) for each in messages * 4]
        payloads = [indexes + body for indexes, _, body in chosen]
        expected = [schemas.library_values(message, body) for _, message, body in chosen]
        whole = transcode(ProtobufTranscoder(schemas.registered(file), None), payloads)
        assert list(map(schemas.parse, whole)) == expected

        paths = [schemas.random_path(rng, value) for value in expected]
        wanted = frozenset(".".join(map(str, steps)) for steps in paths)
        parts = transcode(ProtobufTranscoder(schemas.registered(file), wanted), payloads)
        for part, value, steps in zip(parts, expected, paths, strict=True):
            if steps:
                assert schemas.follow(schemas.parse(part), steps) == schemas.follow(value, steps)


def test_random_schemas_give_the_digest_of_the_same_values_in_json():
    rng, learned = random.Random(0), 0
    encode = msgspec.json.Encoder(decimal_format="number").encode
    for _ in range(60):
        file, [(indexes, message), *_] = schemas.random_file(rng)
        plain = [each for each in message.fields if not (each.is_repeated or each.message_type)]
        if len(plain) < 2:
            continue
        label, *others = plain
        kinds = {"text": [], "number": [], "category": []}
        for each in others:
            kinds[{1: "number", 2: "number", 9: "text"}.get(each.type, "category")] += [each.name]
        schema, options = Schema.of(**kinds), ReadOptions(label=label.name)
        bodies = [schemas.random_record(rng, message, 1) for _ in range(20)]
        decoder = RecordDecoder(schema, options)
        transcoder = ProtobufTranscoder(schemas.registered(file), frozenset(decoder.names))
        from_protobuf = transcode(transcoder, [indexes + body for body in bodies])
        from_json = [encode(schemas.library_values(message, body)) for body in bodies]
        models = Model(schema), Model(schema)
        for model, records in zip(models, (from_protobuf, from_json), strict=True):
            batch = decoder(ByteStrings.of(records))
            model.learn(batch.examples)
        assert models[0].digest() == models[1].digest()
        learned += np.count_nonzero(batch.errors == 0)
    assert learned > 300


def test_each_kind_of_value_is_spelled_as_documented(tickets):
    extra = struct_pb2.Struct()
    extra.update({"a": [1.5, None, {"b": True}], "c": "d"})
    body = [
        field(1, 2, "红\1".encode()),
        field(5, 2, field(1, 0, varint(1_799_141_400)) + field(2, 0, varint(250_000_999))),
        field(6, 2, b"\x10\x02\x18\x1d"),
        field(7, 2, field(1, 2, (-1230).to_bytes(2, signed=True)) + b"\x18\2"),
        field(8, 2, extra.SerializeToString()),
        field(9, 2, b""),
        field(12, 0, b"\1"),
    ]
    absent = {"text": "", "counts": {}, "sizes": [], "label": "OTHER", "words": [], "children": []}
    assert read(tickets, b"\0", b"\0" + b"".join(body), b"\0" + field(12, 0, b"\x09")) == [
        absent,
        absent
        | {"text": "红\1", "at": "2027-01-05T09:30:00.250000Z", "due": "0000-02-29", "price": -12.3}
        | {"extra": {"a": [1.5, None, {"b": True}], "c": "d"}, "size": 0, "label": "BUG"},
        absent | {"label": 9},
    ]


def test_only_wanted_parts_are_written_and_a_key_is_written_once():
    wanted = frozenset({"parent.text", "counts.a.b", "user", "children.*.label", "missing"})
    body = [
        field(1, 2, b"unwanted"),
        field(2, 2, field(1, 2, b"kept") + field(4, 0, b"\1")),
        count(b"a.b", 1) + count(b"c", 2) + count(b"a.b", 3),
        field(5, 2, b"\xff not even valid"),
        field(10, 2, b"ann") + field(11, 0, b"\7"),
        field(14, 2, field(1, 2, b"unwanted") + field(12, 0, b"\1")),
    ]
    assert transcode(ProtobufTranscoder(text_schema(TICKET), wanted), [b"\0" + b"".join(body)]) == [
        b'{"parent":{"text":"kept"},"counts":{"a.b":3},"children":[{"label":"BUG"}]}'
    ]


def nested(levels):
    body = b""
    for _ in range(levels - 1):
        body = field(2, 2, body)
    return b"\0" + body


BAD = {
    "no indexes": (b"", reasons.NOT_PROTOBUF),
    "cut indexes": (b"\4\0", reasons.NOT_PROTOBUF),
    "no such message": (b"\2\2", reasons.NO_SUCH_MESSAGE),
    "negative index": (b"\4\0\1", reasons.NO_SUCH_MESSAGE),
    "negative count": (b"\1", reasons.NO_SUCH_MESSAGE),
    "huge count": (varint(2**62) + bytes(9), reasons.NO_SUCH_MESSAGE),
    "index of a map's entry": (b"\4\0\2", reasons.NO_SUCH_MESSAGE),
    "cut string": (b"\0\x0a\5abc", reasons.NOT_PROTOBUF),
    "huge length": (b"\0\x0a" + varint(2**63 - 1), reasons.NOT_PROTOBUF),
    "negative length": (b"\0\x0a" + varint(-11), reasons.NOT_PROTOBUF),
    "length past its message": (b"\0\x12\2\x0a\2\x60\1", reasons.NOT_PROTOBUF),
    "cut packed value": (b"\0" + field(4, 2, b"\1\x80"), reasons.NOT_PROTOBUF),
    "cut map entry": (b"\0" + field(3, 2, b"\x0a\1"), reasons.NOT_PROTOBUF),
    "endless varint": (b"\0\x60" + b"\xff" * 10 + b"\1", reasons.NOT_PROTOBUF),
    "field zero": (b"\0\0\0", reasons.NOT_PROTOBUF),
    "wire type 7": (b"\0\x0f", reasons.NOT_PROTOBUF),
    "open group": (b"\0\x0b", reasons.NOT_PROTOBUF),
    "another group's end": (b"\0\x0b\x14", reasons.NOT_PROTOBUF),
    "deep groups": (b"\0" + b"\x0b" * 100_000, reasons.TOO_DEEP),
    "deep messages": (nested(1000), reasons.TOO_DEEP),
    "year 10000": (b"\0" + field(5, 2, b"\x08" + varint(253_402_300_800)), reasons.OUT_OF_RANGE),
    "month 13": (b"\0" + field(6, 2, b"\x10\x0d"), reasons.OUT_OF_RANGE),
    "huge scale": (b"\0" + field(7, 2, b"\x18" + varint(2**30)), reasons.OUT_OF_RANGE),
    "many defaults": (b"\0" + field(14, 2, b"") * 300_000, reasons.EXPANDS),
    "many escapes": (b"\0" + field(1, 2, bytes(3 << 20)), reasons.EXPANDS),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_record_is_rejected_with_its_cause_and_harms_no_other(tickets, name):
    good, (bad, reason) = b"\0" + field(9, 2, b"\x09" + struct.pack("<d", 0.1)), BAD[name]
    (alone,) = read(tickets, good)
    assert read(tickets, good, bad, good) == [alone, reason, alone]


def test_nesting_ends_where_it_does_in_json():
    parents = ProtobufTranscoder(text_schema("message A { A a = 2; }"), None)
    deepest, too_deep = transcode(parents, [nested(limits.NESTING), nested(limits.NESTING + 1)])
    assert (deepest.count(b"{"), too_deep) == (limits.NESTING, reasons.TOO_DEEP)


def test_a_large_map_and_a_message_in_many_pieces_are_read_whole(tickets):
    entries = b"".join(count(b"%d" % (at % 50_000), at) for at in range(100_000))
    (record,) = read(tickets, b"\0" + entries + field(2, 2, field(4, 0, b"\1")) * 200_000)
    assert record["counts"] == {str(at % 50_000): at for at in range(50_000, 100_000)}
    assert record["parent"]["sizes"] == [-1] * 200_000


def test_an_earlier_error_stands(tickets):
    errors = np.array([reasons.EMPTY, 0], np.int32)
    written = tickets(ByteStrings.of([b"\0", b"\4\0\0"]), errors)
    assert (written.tolist(), errors.tolist()) == ([b"", b'{"note":""}'], [reasons.EMPTY, 0])


def test_a_map_entry_that_the_text_spells_out_is_a_map_and_has_an_index():
    text = """message A {
        repeated .A.CountsEntry counts = 3;
        message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }
        message B { bool b = 1; }
    }"""
    transcoder = ProtobufTranscoder(text_schema(text), None)
    assert read(transcoder, b"\0" + count(b"a", 1), b"\4\0\2") == [
        {"counts": {"a": 1}},
        {"b": False},
    ]


def test_references_may_be_text_or_descriptors_under_any_name(tmp_path):
    kind = FileDescriptorProto(name="other", syntax="proto3")
    kind.enum_type.add(name="Kind").value.add(name="NONE", number=0)
    names = [f"{tmp_path}/a.proto", f"--descriptor_set_out={tmp_path}/b", "../c d.proto"]
    kinds = {names[0]: schemas.registered(kind.SerializeToString())}
    one, two = (
        text_schema(f'import "{names[0]}"; message {each} {{ Kind kind = 1; }}', **kinds)
        for each in ("One", "Two")
    )
    text = f'import "{names[1]}"; import "{names[2]}"; message A {{ One one = 1; Two two = 2; }}'
    transcoder = ProtobufTranscoder(text_schema(text, **{names[1]: one, names[2]: two}), None)
    kind = {"kind": "NONE"}
    assert read(transcoder, b"\0\x0a\0\x12\0") == [{"one": kind, "two": kind}]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("start", ["", "../" * 9], ids=["absolute", "relative"])
def test_an_import_is_never_read_from_a_file(tmp_path, monkeypatch, start):
    (tmp_path / "a.proto").write_text('syntax = "proto3"; message B {}')
    monkeypatch.chdir(tmp_path)
    text = f'import "{start}{tmp_path}/a.proto"; message A {{ B b = 1; }}'
    with pytest.raises(ValueError, match=r"a\.proto"):
        ProtobufTranscoder(text_schema(text), None)


def test_a_schema_that_cannot_be_used_is_refused_with_its_cause():
    imports = FileDescriptorProto(dependency=["gone.proto"]).SerializeToString()
    untyped = FileDescriptorProto(message_type=[{"name": "A", "field": [{"name": "a"}]}])
    for schema, cause in [
        (text_schema("message A {\n Gone a = 1; }"), r':3:2: "Gone" is not defined'),
        (schemas.registered(imports), "gone.proto"),
        (schemas.registered(b"\xff"), "neither"),
        (schemas.registered(untyped.SerializeToString()), "Couldn't build"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ProtobufTranscoder(schema, None)


def test_a_well_known_name_with_other_fields_is_an_ordinary_message():
    text = "package google.type; message A { Date a = 1; } message Date { string day = 1; }"
    assert read(ProtobufTranscoder(text_schema(text), None), b"\0\x0a\0") == [{"a": {"day": ""}}]


def test_what_confluents_serializer_writes_and_registers_is_read():
    rng, context = random.Random(1), SerializationContext("topic", "value")
    with StandInRegistry() as registry:
        client = registry.client()
        for _, message in (each for _ in range(8) for each in schemas.random_file(rng)[1]):
            kind = message_factory.GetMessageClass(message)
            body = schemas.random_record(rng, message)
            framed = ProtobufSerializer(kind, client)(kind.FromString(body), context)
            text = registry.client().get_schema(int.from_bytes(framed[1:5])).schema_str
            transcoder = ProtobufTranscoder(RegisteredSchema("PROTOBUF", text, {}), None)
            (written,) = transcode(transcoder, [framed[5:]])
            assert schemas.parse(written) == schemas.library_values(message, body)


@pytest.mark.parametrize(
    "text",
    [
        "message A { optional group Part = 1 { required int32 n = 2 [default = 5]; } }",
        """edition = "2024"; import option "google/protobuf/java_features.proto";
        option features.(pb.java).large_enum = true;
        message A { B part = 1 [features.message_encoding = DELIMITED]; }
        message B { int32 n = 2; }""",
    ],
    ids=["proto2", "editions"],
)
def test_text_in_the_other_syntaxes(text):
    transcoder = ProtobufTranscoder(RegisteredSchema("PROTOBUF", text, {}), None)
    payloads = [b"\0" + field(1, 3, body) for body in (b"", b"\x10\0")]
    assert read(transcoder, *payloads) == [{"part": {}}, {"part": {"n": 0}}]


def test_a_struct_nests_as_deep_as_json(tickets):
    def wrapped(levels):
        body = b""
        for _ in range(levels - 2):
            body = field(1, 2, field(1, 2, b"k") + field(2, 2, field(5, 2, body)))
        return b"\0" + field(8, 2, body)

    deepest, too_deep = transcode(tickets, [wrapped(limits.NESTING), wrapped(limits.NESTING + 1)])
    assert (deepest.count(b'{"k":'), too_deep) == (limits.NESTING - 2, reasons.TOO_DEEP)


def test_a_fault_of_the_machine_is_an_outage_and_not_the_schemas(monkeypatch, tmp_path):
    schema = text_schema("message A {}")
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
        with pytest.raises(RegistryOutageError, match="gone"):
            ProtobufTranscoder(schema, None)
    monkeypatch.setattr(protobuf_schema, "_PROTOC", "raise MemoryError")
    with pytest.raises(RegistryOutageError, match="MemoryError"):
        ProtobufTranscoder(schema, None)
    monkeypatch.undo()
    assert read(ProtobufTranscoder(schema, None), b"\0") == [{}]
