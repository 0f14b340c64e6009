"""Packed batches must arrive as the records that kafka-python's own `send()` would send."""

import time
from random import Random

import numpy as np
import pytest
from kafka import KafkaProducer

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BrokerError
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import encode_headers, pack, pack_copartitioned
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer


def column(parts):
    values = ByteStrings.of([part or b"" for part in parts])
    values.ends[[part is None for part in parts]] -= 1
    return values


def write(site, role, packing):
    cluster = Cluster(site.bootstrap)
    with Topics(cluster) as topics, Writer(cluster) as writer:
        writer.send(packing(topics.ensure(site.topic(role))))
        writer.flush()


def contents(site, role):
    return [(m.offset(), m.key(), m.value(), m.headers()) for m in site.consume(role)]


def test_keys_values_nulls_and_headers_arrive_as_from_the_stock_producer(site):
    random, began = Random(1), time.time()
    parts = [None, *map(random.randbytes, (0, 1, 63, 64, 8191, 8192))]
    keys, values = random.choices(parts[1:], k=300), random.choices(parts, k=300)
    keys[0], values[0] = None, b"no key"
    headers = random.choices([[], [("a", "")], [("词", "b" * 70), ("词", "c")]], k=300)
    site.create("stock", 1)
    producer = KafkaProducer(bootstrap_servers=site.bootstrap)
    for key, value, own in zip(keys, values, headers, strict=True):
        producer.send(site.topic("stock"), value, key, [(k, v.encode()) for k, v in own])
    producer.close()
    records = ProducerRecords(
        column(keys), column(values), column(list(map(encode_headers, headers)))
    )
    write(site, "ours", lambda topic: pack(topic, 0, records))
    assert len(found := contents(site, "ours")) == 300
    assert found == contents(site, "stock")
    assert all(began - 1 < m.timestamp()[1] / 1000 <= time.time() for m in site.consume("ours"))


@pytest.mark.parametrize("compression", ["producer", "gzip", "snappy", "lz4", "zstd"])
def test_every_record_that_is_said_to_fit_a_topic_does(site, compression):
    # A broker that compresses checks the size again, and noise grows when it is compressed.
    site.create("small", 1, {"max.message.bytes": 2000, "compression.type": compression})
    values = [Random(size).randbytes(size) for size in (*range(1500, 2010, 3), *[40] * 200)]
    records, fitting = ProducerRecords.of_values(ByteStrings.of(values)), []

    def packing(topic):
        fitting.extend(np.flatnonzero(~records.too_large(topic.batch_bytes)))
        return pack(topic, 0, records.take(np.array(fitting)))

    write(site, "small", packing)
    assert 280 < len(fitting) < len(values)
    assert [m.value() for m in site.consume("small")] == [values[row] for row in fitting]


def test_a_topic_that_allows_huge_batches_takes_many_records(site):
    site.create("roomy", 1, {"max.message.bytes": 2**31 - 1})
    values = ByteStrings.of([bytes(1_000_000)] * 110)  # more than a broker takes in one request
    write(site, "roomy", lambda topic: pack(topic, 0, ProducerRecords.of_values(values)))
    with Topics(Cluster(site.bootstrap)) as topics:
        assert topics.ends(topics.find(site.topic("roomy"))) == {0: 110}
    site.admin.delete_topics([site.topic("roomy")])[site.topic("roomy")].result()


def test_records_keep_their_order_in_a_topic_with_fewer_partitions(site):
    site.create("two", 2)
    records = ProducerRecords.of_values(ByteStrings.of([b"a", b"b", b"c", b"d", b"e"]))
    write(site, "two", lambda topic: pack_copartitioned(topic, np.array([0, 0, 3, 2, 3]), records))
    found = sorted((m.partition(), m.offset(), m.value()) for m in site.consume("two"))
    assert found == [(0, 0, b"a"), (0, 1, b"b"), (0, 2, b"d"), (1, 0, b"c"), (1, 1, b"e")]


def test_a_batch_larger_than_a_log_segment_is_not_an_outage(site):
    site.create("short", 1, {"max.message.bytes": 4 << 20, "segment.bytes": 1 << 20})
    records = ProducerRecords.of_values(ByteStrings.of([bytes(2 << 20)]))
    with pytest.raises(BrokerError, match=r"refused to write .*RecordListTooLarge"):
        write(site, "short", lambda topic: pack(topic, 0, records))
