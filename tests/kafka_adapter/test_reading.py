"""Whole batches must give just what kafka-python's own `poll()` and librdkafka give."""

from random import Random

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import decode_headers
from stream_nb.kafka.reader import Reader
from stream_nb.state.offsets import Position

SIZES = (0, 1, 63, 64, 8191, 8192)  # either side of a longer varint
KEPT = {"retention.ms": -1}  # `fill` stamps records with years long past


def fill(site, codec, one_a_batch=False, count=120):
    random = Random(count)

    def part():
        return random.choice([None, random.randbytes(1) * random.choice(SIZES)])

    producer = KafkaProducer(
        bootstrap_servers=site.bootstrap, compression_type=codec, batch_size=900_000,
        linger_ms=0 if one_a_batch else 5000,
    )  # fmt: skip
    for _ in range(count):
        headers = [(name, part() or b"") for name in random.sample("ab词", random.randrange(3))]
        sent = producer.send(
            site.topic("in"), part(), part() or b"", headers, 0, random.randrange(1, 2**40)
        )
        if one_a_batch:
            sent.get(30)
    producer.flush()
    producer.close()


def nullable(values):
    present = (values.ends >= values.starts).tolist()
    return [value if there else None for value, there in zip(values.tolist(), present, strict=True)]


def ours(site, start, end):
    rows = []
    with Reader(
        Cluster(site.bootstrap), site.topic("in"), {0: Position(start)}, {0: end}
    ) as reader:
        while not reader.finished:
            for records in reader.poll(0.2):
                rows += zip(
                    records.locations[1].tolist(), records.timestamps.tolist(),
                    nullable(records.keys),
                    nullable(records.values), map(decode_headers, records.headers.tolist()),
                    strict=True,
                )  # fmt: skip
    return rows


def stock(site, count):
    consumer = KafkaConsumer(bootstrap_servers=site.bootstrap, auto_offset_reset="earliest")
    consumer.assign([TopicPartition(site.topic("in"), 0)])
    found = [next(consumer) for _ in range(count)]
    consumer.close()
    return [(m.offset, m.timestamp, m.key, m.value, dict(m.headers)) for m in found]


def librdkafka(site):
    return [
        (
            m.offset(),
            m.timestamp()[1],
            m.key(),
            m.value(),
            {k: v or b"" for k, v in m.headers() or ()},
        )
        for m in site.consume("in")
    ]


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
def test_records_read_as_other_clients_read_them_from_any_offset(site, codec):
    site.create("in", 1, KEPT)
    fill(site, codec)
    expected = stock(site, 120)
    assert ours(site, 0, 120) == expected == librdkafka(site)
    assert ours(site, 37, 90) == expected[37:90]


@pytest.mark.parametrize("stamp", ["CreateTime", "LogAppendTime"])
def test_batches_of_one_and_of_many_keep_their_timestamps(site, stamp):
    site.create("in", 1, KEPT | {"message.timestamp.type": stamp})
    fill(site, None, one_a_batch=True, count=30)
    fill(site, "lz4", count=20)
    assert ours(site, 0, 50) == librdkafka(site)


def test_null_keys_values_and_header_values_are_read(site):
    site.create("in", 1)
    site.produce("in", [None, b""], headers=[("a", None), ("b", b"c")])
    assert [row[2:] for row in ours(site, 0, 2)] == [
        (None, value, {"a": b"", "b": b"c"}) for value in (None, b"")
    ]


def test_a_batch_larger_than_a_fetch_is_read_and_so_is_one_that_a_fetch_cuts(site):
    site.create("in", 1, {"max.message.bytes": 20_000_000})
    values = [Random(size).randbytes(size) for size in (*[700_000] * 5, 9_000_000, 5)]
    site.produce("in", values, {"message.max.bytes": 20_000_000})
    assert [row[3] for row in ours(site, 0, 7)] == values
