"""Damaged fetches with sound checksums, taken all the way to predictions and rejections."""

import gzip
import itertools
import json
import struct

import msgpack
from crc32c import crc32c
from kafka import codec
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

from stream_nb.errors import BrokerError
from stream_nb.formats.advice import suggest_options
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.predictions import Predictor
from stream_nb.kafka import incoming, outgoing
from stream_nb.kafka.outgoing import pack_rejections
from stream_nb.kafka.topics import Topic
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.model.model import Model
from stream_nb.settings import FORMATS, PredictionOptions, ReadOptions
from tests.fuzz.mutation import SCHEMAS, mutate, record

CODECS = (
    (0, bytes),
    (0, bytes),
    (1, lambda data: gzip.compress(data, mtime=0)),
    (2, codec.snappy_encode),
    (2, lambda data: codec.snappy_encode(data, xerial_compatible=False)),
    (3, codec.lz4_encode),
    (4, codec.zstd_encode),
)
TOPIC = Topic("out", "", 2, 700)


def case(random):
    schema, format = random.choice(SCHEMAS), random.choice(FORMATS)
    raw = b"".join(_batch(random, 100 * at, schema, format) for at in range(random.randint(1, 3)))
    if random.random() < 0.1:
        raw = mutate(random, raw)
    start, aborted = random.choice([0, 0, 3]), random.choice([[], [(100, 5)]])
    try:
        fetched = [
            incoming.find_batches(p, raw, start, aborted) for p in range(random.randint(1, 2))
        ]
    except BrokerError:
        yield "fetches refused"
        return
    model, reader = Model(schema), RecordDecoder(schema, ReadOptions(format=format))
    answering = PredictionOptions(
        random.choice([0, 2]), 0.4, random.choice([(), ("tokens", "size")])
    )
    predictor = Predictor(schema, answering, reader.options)
    # A damaged header can claim two billion offsets, which are then rejected a chunk at a time.
    for records in itertools.islice(incoming.unpack(fetched), 8):
        assert (records.locations[1] >= start).all()
        records = records.take(slice(0, 40))
        for headers in filter(None, records.headers.tolist()):
            outgoing.decode_headers(headers)
        batch = reader(records)
        model.learn(batch.examples)
        found = batch.errors
        yield from ("records rejected" if problem else "records learned" for problem in found)
        if (bad := found != 0).any():
            rejections = pack_rejections(TOPIC, "in", *batch.rejected(), reader.names)
            assert len(_read_back(rejections)) == bad.sum()
            suggest_options(records.values.tolist(), reader.options)
        for value in _answer(records, model, predictor):
            assert "label" in (msgpack.unpackb if format == "msgpack" else json.loads)(value)
            yield "predictions"


def _answer(records, model, predictor):
    scored = predictor.predict(model, predictor.decoder(records))
    answers = ProducerRecords(records.keys, predictor.encode(scored), records.headers)
    good = (scored.batch.errors == 0) & ~answers.too_large(TOPIC.batch_bytes)
    answers = answers.take(good)
    outgoing.pack_copartitioned(TOPIC, records.locations[0][good], answers)
    values = _read_back(outgoing.pack(TOPIC, 0, ProducerRecords.of_values(answers.values)))
    assert values == answers.values.tolist()
    return values


def _read_back(batches):
    values = []
    for batch in batches:
        batch.set_producer_state(1, 0, 0, False)
        values += [each.value for each in MemoryRecords(batch.buffer()).next_batch()]
    return values


def _value(random, schema, format):
    fields = record(random)
    if format == "text":
        value = "\t".join(str(fields.get(name, "")) for name in (*schema.names, "label")).encode()
    elif format == "msgpack":
        value = msgpack.packb(fields)
    else:
        value = json.dumps(fields, ensure_ascii=random.random() < 0.5).encode()
    return random.choice([None, value, value, value, *[mutate(random, value)] * 4])


def _batch(random, base, schema, format):
    builder = DefaultRecordBatchBuilder(2, 0, random.random() < 0.2, 5, 0, 0, 1 << 20)
    for offset in range(random.randint(1, 12)):
        headers = random.choice([[], [("a", None), ("词", b"b")]])
        key = random.choice([None, b"", b"key"])
        builder.append(offset, 1000 + offset, key, _value(random, schema, format), headers)
    whole = builder.build()
    (number, compress), layer = random.choice(CODECS), random.randrange(6)
    body = bytes(whole[61:])
    body = compress(mutate(random, body) if layer == 0 else body)
    checked = bytearray(whole[21:61])
    checked[1] |= number
    if layer == 1:
        checked[random.randrange(40)] = random.choice([0, 1, 32, 127, 255, random.randrange(256)])
    checked += mutate(random, body) if layer == 2 else body
    return struct.pack(">qiibI", base, len(checked) + 9, 0, 2, crc32c(checked)) + checked
