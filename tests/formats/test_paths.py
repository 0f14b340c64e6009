"""Paths, the Kafka record's own parts and Connect's envelope, against plain Python."""

import base64
import datetime
import decimal
import json
import random
import re

import msgpack
import numpy as np
import pandas as pd
import pytest

from stream_nb import NaiveBayes
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import batch
from stream_nb.formats.advice import suggest_options
from stream_nb.formats.columns import ABSENT, STRING, FieldPath
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.json import JsonFormat
from stream_nb.kafka.outgoing import encode_headers
from stream_nb.settings import ReadOptions, Schema
from stream_nb.state import ModelState
from tests.formats.test_json import assert_agrees, mutated, random_object
from tests.model.helpers import values

KEYS = ["a", "b", "a.b", "0", "s", "é"]


def random_tree(rng, depth=0):
    match rng.randrange(3 if depth > 3 else 7):
        case 0 | 1 | 2:
            return rng.choice(["x", 'q"\n', "", 7, 2.5, True, None])
        case 3 | 4:
            return [random_tree(rng, depth + 1) for _ in range(rng.randrange(4))]
    return {key: random_tree(rng, depth + 1) for key in rng.sample(KEYS, rng.randrange(5))}


def follow(value, path):
    if isinstance(value, dict):
        steps = path.split(".")
        for cut in range(len(steps), 0, -1):
            inner = value.get(".".join(steps[:cut]))
            found = follow(inner, ".".join(steps[cut:])) if steps[cut:] else inner
            if found is not None:
                return found
    step, dot, rest = path.partition(".")
    if isinstance(value, list) and (step == "*" or step.isdigit()):
        found = [follow(each, rest) if dot else each for each in value]
        if step != "*":
            return found[int(step)] if int(step) < len(found) else None
        found = [each for each in found if each is not None]
        if "*" in rest.split("."):
            return [x for each in found for x in (each if isinstance(each, list) else [each])]
        return found
    return None


def parsed(columns, column):
    types = columns.spans[column, :, 0]
    return [
        None if kind == ABSENT else text.decode() if kind == STRING else json.loads(text)
        for kind, text in zip(types, columns.values(column), strict=True)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_paths_find_what_plain_python_does(seed):
    rng = random.Random(seed)
    steps = ["a", "b", "0", "1", "*", "*", "é"]
    paths = sorted({".".join(rng.choices(steps, k=rng.randint(1, 4))) for _ in range(40)})
    records = [{key: random_tree(rng) for key in KEYS} for _ in range(150)]
    texts = [json.dumps(each, indent=rng.choice([None, 1])) for each in records]
    columns = JsonFormat(paths).parse(ByteStrings.of([text.encode() for text in texts]))
    found = 0
    for column, path in enumerate(paths):
        expected = [follow(json.loads(text), path) for text in texts]
        assert parsed(columns, column) == expected, path
        found += sum(each is not None for each in expected)
    assert not columns.errors.any()
    assert found > 300


def test_a_text_field_joins_what_a_star_finds_and_rejects_a_list_in_it():
    chat = [{"body": "hello"}, {}, {"body": 12}, {"body": 'a "b"'}]
    columns = JsonFormat([FieldPath("chat.*.body", True), FieldPath("m.*.*", True)]).parse(
        values([{"chat": chat, "m": [["a", "b"], ["c"]]}, {"chat": []}, {"chat": [{"body": [1]}]}])
    )
    assert parsed(columns, 0) == ['hello\n12\na "b"', "", [[1]]]
    assert parsed(columns, 1)[0] == "a\nb\nc"


@pytest.mark.parametrize("seed", range(2))
def test_long_and_repeated_values_are_checked_as_any_other(seed):
    rng, records = random.Random(seed), []
    for _ in range(1500):
        if not records or rng.random() < 0.1:
            long = {"list": [random_object(rng) for _ in range(9)], "s": "ab" * rng.randrange(90)}
        text = json.dumps({rng.choice(["id", "other"]): long, "text": "x" * rng.randrange(130)})
        records.append(rng.choice([text.encode(), mutated(rng, text.encode())]))
    assert 750 < (assert_agrees(records).errors == 0).sum() < 1400


NESTED = Schema.of(text="t.subject", tokens="t.tags.*.name", category="user.0", number="t.size")
FLAT = [
    {"t.subject": f"word {n}", "t.tags.*.name": ["a", f"b{n}"], "user.0": "u", "t.size": n + 0.5}
    | {"meta.label": n % 2}
    for n in range(9)
]
DEEP = [
    {"t": {"subject": f"word {n}", "tags": [{"name": "a"}, {"name": f"b{n}"}], "size": n + 0.5}}
    | {"user": ["u", "v"], "meta": {"label": n % 2}}
    for n in range(9)
]


def digest(records, schema=NESTED, **options):
    state = ModelState(schema, ReadOptions(**{"label": "meta.label"} | options))
    decoded = state.decoder()(values(records) if isinstance(records, list) else records)
    assert not decoded.errors.any()
    state.learn(decoded)
    return state.model.digest()


def test_nested_records_count_as_flat_ones_do_in_each_format_and_in_python():
    packed = ByteStrings.of(list(map(msgpack.packb, DEEP)))
    assert digest(FLAT) == digest(DEEP) == digest(packed, format="msgpack")
    fields = {kind: name for name, kind in NESTED.fields}
    whole, framed, singly = (NaiveBayes(label="meta.label", **fields) for _ in range(3))
    whole.learn_many(DEEP)
    framed.learn_many(pd.DataFrame(DEEP))
    for record in DEEP:
        singly.learn_one(record, record["meta"]["label"])
    assert whole.digest() == framed.digest() == singly.digest() == digest(FLAT)
    assert repr(whole.predict_many(DEEP[:2])) == repr(framed.predict_many(pd.DataFrame(DEEP[:2])))
    assert repr([whole.predict_one(each) for each in DEEP[:2]]) == "[0, 1]"


def from_kafka(*records):
    """Each is a value, then any key, headers and timestamp."""
    filled = [(*each, *(None, (), 0)[len(each) - 1 :]) for each in records]
    parts = [
        part
        for value, key, headers, _ in filled
        for part in (
            key or b"",
            value if type(value) is bytes else json.dumps(value).encode(),
            headers if type(headers) is bytes else encode_headers(headers),
        )
    ]
    strings, table = ByteStrings.of(parts), np.zeros((batch.TABLE_ROWS, len(records)), np.int64)
    table[batch.KEY :] = np.column_stack(strings[1:]).reshape(len(records), 6).T
    table[batch.KEY + 1] -= [key is None for _, key, _, _ in filled]
    table[batch.TIMESTAMP] = [each[3] for each in filled]
    return batch.ConsumerRecords(strings.data, table, {})


def test_the_key_headers_and_timestamp_are_fields_unless_the_record_has_its_own():
    schema = Schema.of(text="_key", category=["_header.shop", "_key.id"], number="_timestamp")
    headers = [("shop", "first"), ("class", "a"), ("shop", "last")]
    own = {"_key": "own", "_header.shop": "own", "_timestamp": 5, "_header.class": "own"}
    given = from_kafka(
        ({}, b'{"id":4}', headers, 1234), (own, b"\xff", headers, 9), ({}, None, headers, -1)
    )
    same = [
        {
            "_key": '{"id":4}',
            "_key.id": 4,
            "_header.shop": "last",
            "_timestamp": 1234,
            "_header.class": "a",
        },
        own,
        {"_header.shop": "last", "_header.class": "a"},
    ]
    assert digest(given, schema, label="_header.class") == digest(
        same, schema, label="_header.class"
    )
    decoder = RecordDecoder(schema, ReadOptions("_header.class"))
    (error,) = decoder(from_kafka(({}, b"\xff", headers))).errors
    assert decoder.message(error) == "the key or header that gives field '_key' is not valid UTF-8"


@pytest.mark.parametrize(("format", "label"), [("json", "label"), ("text", "_header.class")])
def test_the_label_headers_win_over_fields(format, label):
    value = {"text": "a b", "label": "old", "_weight": 5} if format == "json" else b"a b"
    headers = [("class", "old"), ("_label", "new"), ("_weight", "-2"), ("_was", "other")]
    same = {"text": "a b", "label": "new", "_weight": -2, "_was": "other"}
    given = from_kafka((value, None, headers))
    assert digest(given, Schema(), format=format, label=label) == digest(
        [same], Schema(), label="label"
    )


def typed(field, name, **more):
    return {"field": field, "type": "int64", "name": name, **more}


def decimal_type(field, scale):
    return typed(field, "org.apache.kafka.connect.data.Decimal", parameters={"scale": str(scale)})


def test_connects_logical_types_count_as_pythons_values_do():
    rng, epoch = random.Random(0), datetime.datetime(1970, 1, 1)
    wrapped, plain = [], []
    for n in range(300):
        scale, units, micros = (
            n // 40,
            rng.randint(-(10**12), 10**12),
            rng.randint(-(10**16), 10**16),
        )
        millis, day = micros // 1000, 86_400_000
        dates = {"type": "array", "field": "days", "items": typed("", "io.debezium.time.Date")}
        fields = [
            decimal_type("price", scale),
            typed("at", "org.apache.kafka.connect.data.Timestamp"),
            typed("clock", "org.apache.kafka.connect.data.Time"),
            {"field": "in", "fields": [typed("at", "io.debezium.time.MicroTimestamp"), dates]},
        ]
        payload = {
            "price": base64.b64encode(units.to_bytes(6, signed=True)).decode(),
            "at": millis,
            "clock": millis % day,
            "in": {"at": micros, "days": [millis // day]},
            "label": n % 2,
        }
        wrapped.append({"schema": {"type": "struct", "fields": fields}, "payload": payload})
        moment = epoch + datetime.timedelta(milliseconds=millis)
        plain.append(
            {"price": decimal.Decimal(units).scaleb(-scale), "label": n % 2}
            | {"at": moment.replace(tzinfo=datetime.UTC), "clock": moment.time()}
            | {"in.at": epoch + datetime.timedelta(microseconds=micros)}
            | {"in.days.*": [moment.date()]}
        )
    fields = {"number": "price", "category": ["at", "clock", "in.at"], "tokens": "in.days.*"}
    model = NaiveBayes(**fields)
    model.learn_many(plain)
    assert digest(wrapped, Schema.of(**fields), label="label", envelope="connect") == model.digest()


def test_an_envelope_may_have_any_schema_or_none_and_a_bare_record_is_read_as_it_is():
    record = {"text": "a", "label": "b"}
    schemas = [None, {}, {"fields": 3}, {"fields": [decimal_type("text", "x")]}]
    records = [{"schema": schema, "payload": record} for schema in schemas]
    records += [record, record | {"payload": {"text": "other"}}, record | {"schema": {}}]
    options = {"schema": Schema(), "label": "label"}
    assert digest(records, envelope="connect", **options) == digest([record] * 7, **options)


EVENT = {"before": None, "after": {"text": "a", "label": "b"}, "op": "c", "source": {}}


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"schema": {}, "payload": {"text": "a"}}, "give --envelope connect"),
        (EVENT, "--envelope debezium"),
        ({"schema": {}, "payload": EVENT}, "Debezium change event.*--envelope"),
        (b'\0\0\0\0\7{"text": "a"}', "give --schema-registry"),
        (json.dumps(json.dumps({"text": "a"})).encode(), "object inside a string"),
        (b'[{"text": "a"}]', "is a JSON array"),
        ({"other": 1}, "none of the model's fields"),
        (b"12345", "not a JSON object"),
    ],
)
def test_a_record_of_a_well_known_shape_is_told_what_it_is(record, cause):
    decoder = RecordDecoder(Schema(), ReadOptions())
    _, error = decoder(from_kafka(({"text": "a", "label": "b"},), (record,))).errors
    assert re.search(cause, decoder.message(error))


def test_suggested_options_reach_into_an_envelope():
    wrapped = [json.dumps({"schema": {}, "payload": each}).encode() for each in DEEP]
    assert suggest_options(wrapped, ReadOptions()).endswith(
        "try --text t.subject --text 't.tags.*.name' --number t.size --tokens user "
        "--label meta.label --envelope connect"
    )
