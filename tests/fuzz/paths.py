"""Damaged nested records, envelopes, keys and headers, among sound ones that come through whole."""

import base64
import json

from stream_nb.formats.decoder import RecordDecoder
from stream_nb.settings import ReadOptions, Schema
from tests.formats.test_paths import decimal_type, from_kafka, random_tree, typed
from tests.fuzz.avro_schemas import long, sized
from tests.fuzz.mutation import mutate

SCHEMA = Schema.of(
    text=["tree.*", "tree.a.*.b", "_key.id"],
    tokens=["days.*"],
    category=["at", "tree.a.b", "_header.app", "_key"],
    number=["price", "_timestamp"],
)
DECODERS = [RecordDecoder(SCHEMA, ReadOptions(envelope=each)) for each in ("none", "connect")]
_TIMES = ["Date", "Time", "NanoTime", "Timestamp", "MicroTimestamp", "NanoTimestamp"]


def case(random):
    decode, sound = random.choice(DECODERS), [_record(random) for _ in range(8)]
    mixed = [each for record in sound for each in (_damaged(random, record), record)]
    expected, batch = decode(from_kafka(*sound)), decode(from_kafka(*mixed))
    assert (batch.errors[1::2] == expected.errors).all()
    for row in range(len(sound)):
        if not expected.errors[row]:
            assert _fields(batch, 2 * row + 1) == _fields(expected, row)
    return ["records rejected" if error else "records read" for error in batch.errors[::2]]


def _fields(batch, row):
    data = batch.columns.data
    return [(kind, data[start:end].tobytes()) for kind, start, end in batch.columns.spans[:, row]]


def _record(random):
    def count():
        return random.randint(-1, 1) * random.getrandbits(random.randrange(1, 70))

    def time(field):
        return typed(field, f"io.debezium.time.{random.choice(_TIMES)}")

    price = base64.b64encode(random.randbytes(random.choice([0, 1, 9, 64, 65, 99]))).decode()
    value = {"tree": random_tree(random), "at": count(), "days": [count(), count()], "label": "a"}
    if random.random() < 0.7:
        fields = [decimal_type("price", random.randint(-160, 160)), time("at")]
        fields.append({"field": "days", "items": time("")})
        value = {"schema": {"fields": fields}, "payload": value | {"price": price}}
    headers = random.sample([("app", "词"), ("_label", "b"), ("_weight", "-2"), ("_was", "c")], 2)
    return json.dumps(value).encode(), b'{"id": "k"}', headers, random.getrandbits(41)


def _damaged(random, record):
    value, key, headers, timestamp = record
    match random.randrange(4):
        case 0:
            key = mutate(random, key)
        case 1:
            parts = (
                sized(name.encode()) + sized(mutate(random, v.encode())) for name, v in headers
            )
            headers = long(len(headers)) + b"".join(parts)
        case _:
            value = mutate(random, value)
    return value, key, headers, timestamp
