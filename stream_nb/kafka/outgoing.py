"""From columns of records to the batches that a producer sends."""

import struct
import time
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from crc32c import crc32c
from kafka.record.util import decode_varint, encode_varint

from stream_nb.errors import BrokerError
from stream_nb.jit import Bytes, Flags, Ints
from stream_nb.kafka import wire
from stream_nb.kafka.topics import Topic
from stream_nb.records.values import ByteStrings

_HEADER = struct.Struct(">qiibIhiqqqhii")
_FRAMING = 24  # at most this many bytes of lengths and deltas for each record
_USUAL_BYTES = 4 << 20  # a topic may allow more than a broker takes in one request


class Outgoing(NamedTuple):
    keys: ByteStrings
    values: ByteStrings
    headers: ByteStrings  # as they are on the wire

    @classmethod
    def of_values(cls, values: ByteStrings) -> Outgoing:
        zeros = np.zeros(values.records, np.int64)
        nothing = np.zeros(1, np.uint8)  # also the header count
        return cls(
            ByteStrings(nothing, zeros, zeros - 1), values, ByteStrings(nothing, zeros, zeros + 1)
        )

    def take(self, rows: Ints | Flags | slice) -> Outgoing:
        return Outgoing(*(part.take(rows) for part in self))

    def sizes(self) -> Ints:
        """The most that each record can take up in a batch."""
        return sum((np.maximum(part.ends - part.starts, 0) for part in self), _FRAMING)  # type: ignore[return-value]

    def too_large(self, topic: Topic) -> Flags:
        return self.sizes() > topic.batch_bytes - wire.HEADER


class Batch:
    """Packed records, with the methods that kafka-python's sender calls on its own builder."""

    def __init__(self, topic: Topic, partition: int, data: Bytes, count: int) -> None:
        self.topic, self.partition = topic, partition
        self._data, self._count = data, count
        self.producer_id = self.producer_epoch = self.base_sequence = -1

    def set_producer_state(
        self, producer_id: int, epoch: int, sequence: int, transactional: bool
    ) -> None:
        self.producer_id, self.producer_epoch, self.base_sequence = producer_id, epoch, sequence
        now, view = int(time.time() * 1000), self._data.data
        _HEADER.pack_into(
            view, 0, 0, len(view) - 12, -1, 2, 0, wire.TRANSACTIONAL * transactional,
            self._count - 1, now, now, producer_id, epoch, sequence, self._count,
        )  # fmt: skip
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


def pack(topic: Topic, partition: int, records: Outgoing) -> list[Batch]:
    """Batches within the topic's limit, for records of which none is `too_large`."""
    batches: list[Batch] = []
    sizes, first = records.sizes(), 0
    wanted = min(sizes.sum(), sizes.max(initial=_USUAL_BYTES))
    room = min(topic.batch_bytes, wire.HEADER + int(wanted))
    while first < records.values.records:
        out = np.empty(room, np.uint8)
        after, size = wire.pack_records(
            *records.keys, *records.values, *records.headers, first, out
        )
        if after == first:  # such as a rejection's reason alone
            raise BrokerError(
                f"topic {topic.name} takes {topic.batch_bytes:,} bytes at a time, too few for "
                "one record: raise its max.message.bytes"
            )
        batches.append(Batch(topic, partition % topic.partitions, out[:size], after - first))
        first = after
    return batches


def pack_beside(topic: Topic, partitions: Ints, records: Outgoing) -> list[Batch]:
    """Send each record to the partition with its input's number, which keeps their order."""
    edges = [0, *((partitions[1:] != partitions[:-1]).nonzero()[0] + 1).tolist(), len(partitions)]
    return [
        batch
        for start, stop in pairwise(edges)
        if start < stop
        for batch in pack(topic, int(partitions[start]), records.take(slice(start, stop)))
    ]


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
