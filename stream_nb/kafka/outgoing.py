"""From columns of records to the batches that a producer sends."""

import struct
import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from crc32c import crc32c
from kafka.record.util import decode_varint, encode_varint

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import BrokerError
from stream_nb.formats import reasons
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.jit import Bytes, Int32s, Ints, as_array
from stream_nb.kafka import wire
from stream_nb.kafka.partitioner import partitions_of
from stream_nb.kafka.topics import Topic
from stream_nb.kafka.wire import ProducerRecords

_HEADER = struct.Struct(">qiibIhiqqqhii")
_USUAL_BYTES = 4 << 20  # a topic may allow more than a broker takes in one request


class PackedBatch:
    """Packed records, with the methods that kafka-python's sender calls on its own builder."""

    def __init__(self, topic: Topic, partition: int, data: Bytes, count: int) -> None:
        self.topic, self.partition = topic, partition
        self._data, self._count = data, count
        self.producer_id = self.producer_epoch = self.base_sequence = -1
        self.timestamps: tuple[int, int] | None = None  # the base and the latest; by default, now

    def set_producer_state(
        self, producer_id: int, epoch: int, sequence: int, transactional: bool
    ) -> None:
        self.producer_id, self.producer_epoch, self.base_sequence = producer_id, epoch, sequence
        now, view = int(time.time() * 1000), self._data.data
        opening = 0, len(view) - 12, -1, 2, 0, wire.TRANSACTIONAL * transactional, self._count - 1
        times = self.timestamps or (now, now)
        _HEADER.pack_into(view, 0, *opening, *times, producer_id, epoch, sequence, self._count)
        struct.pack_into(">I", view, wire.CRC_AT, crc32c(view[wire.CHECKED_FROM :]))

    def buffer(self) -> bytes:
        return self._data.tobytes()

    def next_offset(self) -> int:
        return self._count

    def size_in_bytes(self) -> int:
        return len(self._data)

    def is_full(self) -> bool:
        return True

    def close(self) -> None:
        """Nothing is left to write."""


def pack(topic: Topic, partition: int, records: ProducerRecords) -> list[PackedBatch]:
    """Batches within the topic's limit, for records of which none is `too_large`."""
    batches: list[PackedBatch] = []
    sizes, first = records.sizes(), 0
    wanted = min(sizes.sum(), sizes.max(initial=_USUAL_BYTES))
    room = min(topic.batch_bytes, wire.HEADER + int(wanted))
    base = int(records.timestamps.min()) if len(records.timestamps) else 0
    while first < records.values.size:
        out = np.empty(room, np.uint8)
        after, size = wire.pack_records(records, first, base, out)
        if after == first:  # such as a rejection's reason alone
            raise BrokerError(
                f"topic {topic.name} takes {topic.batch_bytes:,} bytes at a time, too few for "
                "one record: raise its max.message.bytes"
            )
        batches.append(PackedBatch(topic, partition % topic.partitions, out[:size], after - first))
        if len(records.timestamps):
            batches[-1].timestamps = base, int(records.timestamps[first:after].max())
        first = after
    return batches


def pack_copartitioned(
    topic: Topic, partitions: Ints, records: ProducerRecords
) -> list[PackedBatch]:
    """Send each record to the partition with its input's number, which keeps their order."""
    edges = [0, *((partitions[1:] != partitions[:-1]).nonzero()[0] + 1).tolist(), len(partitions)]
    return [
        batch
        for start, stop in pairwise(edges)
        if start < stop
        for batch in pack(topic, int(partitions[start]), records.take(slice(start, stop)))
    ]


def pack_by_key(topic: Topic, records: ProducerRecords) -> list[PackedBatch]:
    """Send each record to its key's partition."""
    partitions = partitions_of(records.keys, topic.partitions)
    order = partitions.argsort(kind="stable")
    return pack_copartitioned(topic, partitions[order], records.take(order))


def pack_rejections(
    topic: Topic, source: str, records: ConsumerRecords, errors: Int32s, columns: Sequence[str]
) -> list[PackedBatch]:
    """Records for the rejected topic: the same bytes, keyed by where they came from.

    One that is too large for the topic goes with no bytes.
    """
    kinds, which = np.unique(errors, return_inverse=True)
    whole = [
        [("reason", reasons.message(error, columns)), ("code", reasons.name(error))]
        for error in kinds.tolist()
    ]
    omitted = [[*each, ("omitted", "the record is too large for this topic")] for each in whole]
    headers = ByteStrings.of([encode_headers(each) for each in whole + omitted])
    data, starts, ends = records.values
    # A null would be a tombstone, which compaction removes.
    values = ByteStrings(data, starts, np.maximum(starts, ends))
    keys = ByteStrings.of(_location_keys(source, records))
    large = ProducerRecords(keys, values, headers.take(which)).too_large(topic.batch_bytes)
    values.ends[large] = starts[large]
    fitting = ProducerRecords(keys, values, headers.take(which + len(kinds) * large))
    return pack_copartitioned(topic, records.locations[0], fitting)


def prediction_keys(topic: Topic, source: str, records: ConsumerRecords) -> ByteStrings:
    """The records' own keys. Where the topic insists on one, a record's location fills in."""
    keys = records.keys
    if not topic.compacted or (keys.ends >= keys.starts).all():
        return keys
    both = zip(keys.tolist(), _location_keys(source, records), keys.ends < keys.starts, strict=True)
    return ByteStrings.of([location if null else own for own, location, null in both])


def _location_keys(source: str, records: ConsumerRecords) -> list[bytes]:
    name, locations = source.encode(), zip(*records.locations.tolist(), strict=True)
    return [b"%s:%d:%d" % (name, partition, offset) for partition, offset in locations]


def with_header(headers: ByteStrings, name: str, values: ByteStrings) -> ByteStrings:
    """Each record's headers and one more, which wins over any earlier one of its name."""
    sizes = headers.ends - headers.starts + np.maximum(values.ends - values.starts, 0)
    room = int(sizes.sum()) + headers.size * (len(name) + 8)
    out = ByteStrings(np.empty(room, np.uint8), *np.empty((2, headers.size), np.int64))
    wire.append_header(headers, as_array(name.encode()), values, out)
    return out


def own_timestamps(records: ConsumerRecords) -> Ints:
    """To give to copies of the records. One that has none (-1) gets the present time."""
    stamps = records.timestamps
    return np.where((stamps >= 0) & (stamps < 2**61), stamps, int(time.time() * 1000))


def encode_headers(headers: Sequence[tuple[str, str]]) -> bytes:
    parts = [part.encode() for header in headers for part in header]
    return _varint(len(headers)) + b"".join(_varint(len(part)) + part for part in parts)


def decode_headers(data: bytes) -> dict[str, bytes]:
    """Headers that `wire.list_records` has checked."""
    parts, (_, at) = [], decode_varint(data, 0)
    while at < len(data):
        size, at = decode_varint(data, at)
        parts.append(data[at : at + max(size, 0)])
        at += max(size, 0)
    return {
        key.decode(errors="replace"): value
        for key, value in zip(parts[::2], parts[1::2], strict=True)
    }


def _varint(value: int) -> bytes:
    encoded = bytearray()
    encode_varint(value, encoded.append)
    return bytes(encoded)
