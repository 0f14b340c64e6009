import json
import struct
from random import Random

import pytest

from stream_nb import NaiveBayes, limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.registry import RegistryDecoder, RegistryFormat, frame_of
from stream_nb.formats.schemas import RegisteredSchema
from stream_nb.model.model import Model
from stream_nb.settings import ReadOptions, Schema
from tests.fuzz.avro import Schemas
from tests.fuzz.avro_schemas import RandomSchema, as_json, leaves, long, sized, some_paths

NULLS = {"type": "array", "items": "null"}
CHAIN = {"type": "record", "name": "C", "fields": [{"name": "next", "type": ["null", "C"]}]}


def record_of(name="R", /, **types):
    fields = [{"name": field, "type": of} for field, of in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def framed(payloads):
    return ByteStrings.of([frame_of(1) + payload for payload in payloads])


def decoded(tree, *payloads, wanted=None):
    """Each record's JSON, or its error."""
    json, errors, *_ = RegistryDecoder(Schemas.of(tree), wanted).decode(framed(payloads))
    return [error or text.decode() for text, error in zip(json.tolist(), errors, strict=True)]


@pytest.mark.parametrize("block", range(4))
def test_random_schemas_give_the_values_that_fastavro_reads(block):
    for seed in range(60 * block, 60 * block + 60):
        schema = RandomSchema(random := Random(seed))
        payloads = [schema.record() for _ in range(10)]
        records = list(map(schema.read, payloads))
        expected = list(map(as_json, records))
        whole = decoded(schema.tree, *payloads)
        assert list(map(json.loads, whole)) == list(map(json.loads, expected)), seed
        plain = JsonFormat(some_paths(random, records))
        ours = RegistryFormat(Schemas.of(schema.tree), plain).parse(framed(payloads))
        theirs = plain.parse(ByteStrings.of(expected))
        assert not ours.errors.any()
        for column, path in enumerate(plain.names):
            assert ours.values(column) == theirs.values(column), (seed, path)
            assert (ours.spans[column, :, 0] == theirs.spans[column, :, 0]).all()


def test_the_same_values_give_one_digest_as_avro_as_json_and_from_python():
    tried = set()
    for seed in range(60):
        schema = RandomSchema(random := Random(seed))
        tree = record_of(x=schema.tree, label="string")
        payloads = [schema.record() for _ in range(12)]
        records = [{"x": schema.read(each), "label": "ab"[len(each) % 2]} for each in payloads]
        payloads = [a + sized(b["label"].encode()) for a, b in zip(payloads, records, strict=True)]
        found = [{".".join(map(str, path)): v for path, v in leaves(each)} for each in records]
        kinds = {"text": [], "category": [], "number": []}
        for path in sorted(set(found[0]).intersection(*found) - {"label"})[:8]:
            types = {type(each[path]).__name__ for each in found}
            fitting = ["number"] * (types <= {"int", "float", "Decimal"})
            # Python spells a Decimal with the zeros after its digits.
            fitting += ["category", "text"] * types.isdisjoint({"Decimal", "NoneType"})
            if fitting:
                kinds[random.choice(fitting)].append(path)
                tried |= types
        if not any(kinds.values()):
            continue
        decoder = RecordDecoder(fields := Schema.of(**kinds), ReadOptions())
        columns = RegistryFormat(Schemas.of(tree), decoder.format).parse(framed(payloads))
        batches = decoder.from_columns(columns), decoder(ByteStrings.of([*map(as_json, records)]))
        assert (batches[0].errors == batches[1].errors).all()
        models = Model(fields), Model(fields), NaiveBayes(**kinds)
        for model, batch in zip(models, batches, strict=False):
            model.learn(batch.examples)
        good = [each for each, error in zip(records, batches[0].errors, strict=True) if not error]
        models[2].learn_many([{"x": each["x"]} for each in good], [each["label"] for each in good])
        assert len({model.digest() for model in models}) == 1, seed
    assert tried >= {"str", "int", "float", "bool", "bytes", "Decimal", "UUID", "date", "datetime"}


def test_unwanted_parts_are_not_written():
    tags = {"type": "map", "values": "string"}
    tree = record_of(a=record_of("A", b="string", c="long"), d="string", tags=tags)
    entries = long(2) + b"".join(map(sized, (b"x", b"1", b"y", b"2"))) + b"\0"
    payload = sized(b"\xff") + long(5) + sized(b"no") + entries
    wanted = frozenset({"a.c", "tags.y"})
    assert decoded(tree, payload, wanted=wanted) == ['{"a":{"c":5},"tags":{"y":"2"}}']


@pytest.mark.parametrize(
    ("of", "payload", "expected"),
    [
        ("long timestamp-nanos", long(-1), '"1969-12-31T23:59:59.999999Z"'),
        ("long local-timestamp-nanos", long(10**9 + 999), '"1970-01-01T00:00:01"'),
        ("bytes big-decimal", sized(sized((-1230).to_bytes(2, signed=True)) + long(2)), "-12.3"),
        ("bytes big-decimal", sized(sized(b"\x07") + long(-2)), "700"),
        ("bytes big-decimal", sized(sized(b"\x07") + long(10**6)), reasons.OUT_OF_RANGE),
        ("bytes big-decimal", sized(long(9)), reasons.NOT_AVRO),
        ("string date", sized(b"x"), '"x"'),
        ("long unheard-of", long(3), "3"),
        ("int date", long(2**31 - 1), reasons.OUT_OF_RANGE),
        ("int time-millis", long(86_400_000), reasons.OUT_OF_RANGE),
        ("long timestamp-millis", long(2**63 - 1), reasons.OUT_OF_RANGE),
        ("long timestamp-millis", long(-(2**63)), reasons.OUT_OF_RANGE),
        ("long timestamp-micros", long(2**62), reasons.OUT_OF_RANGE),
    ],
)
def test_logical_types_that_fastavro_does_not_read(of, payload, expected):
    tree = dict(zip(("type", "logicalType"), of.split(), strict=True))
    assert decoded(tree, payload) == [expected]


def test_a_duration_and_debeziums_times():
    took = {"type": "fixed", "name": "D", "size": 12, "logicalType": "duration"}
    at = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    (text,) = decoded(record_of(took=took, at=at), struct.pack("<III", 1, 2, 2**32 - 1) + long(1))
    assert json.loads(text) == {
        "took": {"months": 1, "days": 2, "milliseconds": 2**32 - 1},
        "at": "1970-01-01T00:00:00.000001",
    }


def test_a_record_that_is_cut_anywhere_or_too_long_is_rejected():
    for seed in range(30):
        schema = RandomSchema(Random(seed))
        whole = schema.record()
        damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0"]
        for wanted in None, frozenset({"f1"}):
            *errors, last = decoded(schema.tree, *damaged, whole, wanted=wanted)
            assert set(errors) == {reasons.NOT_AVRO}
            assert isinstance(last, str)


def doubling(levels):
    """A record of 2 ** levels empty ones, which takes no bytes."""
    tree = record_of("T0")
    for level in range(1, levels):
        tree = record_of(f"T{level}", a=tree, b=f"T{level - 1}")
    return tree


@pytest.mark.parametrize("wanted", [None, frozenset({"after"})], ids=["read", "skipped"])
@pytest.mark.parametrize(
    ("of", "payload", "error"),
    [
        ("string", long(2**62), reasons.NOT_AVRO),
        ("bytes", long(-1), reasons.NOT_AVRO),
        ("long", b"\xff" * 11, reasons.NOT_AVRO),
        (["null", "int"], long(2), reasons.NOT_AVRO),
        ({"type": "enum", "name": "E", "symbols": ["a"]}, long(-1), reasons.NOT_AVRO),
        ({"type": "fixed", "name": "F", "size": 2**63}, b"", reasons.NOT_AVRO),
        ({"type": "map", "values": "null"}, long(1) + long(2**40), reasons.NOT_AVRO),
        (NULLS, long(-1) + long(2**62), reasons.NOT_AVRO),
        (NULLS, long(-(2**63)) + long(0) + b"\0", reasons.NOT_AVRO),
        (NULLS, long(2**62) + b"\0", reasons.EXPANDS),
        (NULLS, long(1000) * 50 + b"\0", reasons.EXPANDS),
        (doubling(50), b"", reasons.EXPANDS),
        (CHAIN, long(1) * (limits.NESTING - 1) + long(0), reasons.TOO_DEEP),
        (record_of("Endless", again="Endless"), b"", reasons.TOO_DEEP),
    ],
)
def test_a_huge_length_count_or_depth_is_rejected_between_sound_records(of, payload, error, wanted):
    tree, sound = record_of(x=["boolean", record_of("X", x=of)], after="int"), b"\0\1" + long(7)
    before, bad, after = decoded(tree, sound, long(1) + payload + long(7), sound, wanted=wanted)
    assert (bad, json.loads(before)["after"], json.loads(after)["after"]) == (error, 7, 7)


def test_what_is_just_within_the_limits_is_read():
    (deep,) = decoded(CHAIN, long(1) * (limits.NESTING - 1) + long(0))
    assert deep.count("{") == limits.NESTING
    assert json.loads(decoded(NULLS, long(200) + b"\0")[0]) == [None] * 200
    large, escaped = decoded("string", sized(b"a" * 15_000_000), sized(b"\0" * 3_000_000))
    assert (len(large), escaped) == (15_000_002, reasons.EXPANDS)


def test_references_namespaces_and_a_default_that_does_not_fit():
    def schema(tree, **references):
        return RegisteredSchema("AVRO", json.dumps(tree), references)

    kind = schema({"type": "enum", "name": "Kind", "namespace": "a", "symbols": ["x", "y"]})
    left, right = (schema(record_of(f"a.{name}", kind="Kind"), Kind=kind) for name in "LR")
    tree = record_of("b.Top", left="a.L", right="a.R", n="int")
    tree["fields"][2]["default"] = "none"
    registry = Schemas({1: schema(["null", tree], L=left, R=right)})
    text = RegistryDecoder(registry).decode(framed([b"\2\0\2\4"])).json.tolist()[0]
    assert json.loads(text) == {"left": {"kind": "x"}, "right": {"kind": "y"}, "n": 2}


@pytest.mark.parametrize(
    "text",
    ["", "{}", "3", '"Missing"', '{"type": "array"}', '{"type": []}', "[" * 100_000],
    ids=lambda text: text[:20],
)
def test_a_schema_that_cannot_be_used_rejects_its_records_and_is_logged_once(text, caplog):
    decoder = RegistryDecoder(Schemas({1: RegisteredSchema("AVRO", text, {})}))
    for _ in range(2):
        assert decoder.decode(framed([b"\0"])).errors.tolist() == [reasons.BAD_SCHEMA]
    assert caplog.text.count("not a valid Avro schema") == 1
