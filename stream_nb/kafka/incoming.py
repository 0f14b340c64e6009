"""From the bytes of fetched partitions to columns of committed records."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from crc32c import crc32c

from stream_nb import limits
from stream_nb.errors import BrokerError, OutageError
from stream_nb.jit import Bytes, Flags, Ints, as_array
from stream_nb.kafka import codecs, wire
from stream_nb.kafka.wire import ATTRIBUTES, COUNT, END, HIGH, LOW, OWNER, PRODUCER, START
from stream_nb.records.values import UNREADABLE, ByteStrings

CHUNK_BYTES = 1 << 19  # a chunk's features then stay in the processor's cache
_COMMIT_FLAG = 8  # where a marker's record says that its transaction committed


class Fetched(NamedTuple):
    """One partition's part of a fetch. A batch that is not to be read has a count of zero."""

    data: Bytes
    batches: Ints


class Records(NamedTuple):
    data: Bytes
    table: Ints
    positions: dict[int, int]  # where reading goes on after these, by partition

    @property
    def size(self) -> int:
        return int(self.table.shape[1])

    @property
    def places(self) -> Ints:
        """[partition or offset, record]"""
        return self.table[: wire.TIMESTAMP]

    @property
    def timestamps(self) -> Ints:
        return self.table[wire.TIMESTAMP : wire.KEY].ravel()

    @property
    def keys(self) -> ByteStrings:
        return ByteStrings(self.data, *self.table[wire.KEY : wire.KEY + 2])

    @property
    def values(self) -> ByteStrings:
        return ByteStrings(self.data, *self.table[wire.VALUE : wire.VALUE + 2])

    @property
    def headers(self) -> ByteStrings:
        """Each record's headers, as they are on the wire."""
        return ByteStrings(self.data, *self.table[wire.HEADERS : wire.HEADERS + 2])

    def take(self, rows: slice | Flags) -> Records:
        """Some of the records. Only a slice's positions mean anything."""
        if isinstance(rows, slice) and rows.stop >= self.size:
            if not rows.start:
                return self
            return Records(self.data, self.table[:, rows].copy(), self.positions)
        table = np.ascontiguousarray(self.table[:, rows])
        return Records(self.data, table, _last(table[wire.PARTITION], table[wire.OFFSET] + 1))


def survey(partition: int, raw: bytes, offset: int, aborted: Iterable[tuple[int, int]]) -> Fetched:
    """List the whole batches from `offset` on. `aborted` holds (first offset, producer id)."""
    data = as_array(raw)
    batches = np.empty((len(data) // wire.HEADER, wire.BATCH_COLUMNS), np.int64)
    count = wire.list_batches(data, partition, offset, batches)
    if count == wire.OLD_FORMAT:
        raise BrokerError(
            f"partition {partition} holds records in a format from before Kafka 0.11, near "
            f"offset {offset}: copy them to a new topic"
        )
    batches, view = batches[: max(count, 0)], data.data
    back = wire.HEADER - wire.CHECKED_FROM
    spans = zip(*batches[:, (START, END, wire.CRC)].T.tolist(), strict=True)
    if count < 0 or any(crc32c(view[start - back : end]) != crc for start, end, crc in spans):
        raise OutageError(f"partition {partition} gave a corrupt batch at or after offset {offset}")
    if pending := sorted(aborted, reverse=True):
        _drop_aborted(data, batches, pending)
    batches[batches[:, ATTRIBUTES] & wire.CONTROL != 0, COUNT] = 0
    return Fetched(data, batches[batches[:, HIGH] > offset])


def unpack(fetched: Sequence[Fetched]) -> Iterator[Records]:
    """Records in chunks of bounded size, decompressed only as they are asked for."""
    if not fetched:
        return
    data, batches = fetched[0]
    if len(fetched) > 1:
        data, batches = map(np.concatenate, zip(*fetched, strict=True))
        shifts = np.cumsum([0] + [len(each.data) for each in fetched[:-1]])
        batches[:, START : END + 1] += shifts.repeat([len(f.batches) for f in fetched])[:, None]
    if (batches[:, ATTRIBUTES] & wire.CODEC).any():
        groups = _expanded(data, batches)
    else:
        groups = ((data, batches[rows]) for rows in _chunks(batches[:, END]))
    for group in groups:
        for records in _parsed(*group):
            ends = records.table[wire.HEADERS + 1]
            if records.size and ends[-1] - ends[0] > 3 * CHUNK_BYTES:
                yield from map(records.take, _chunks(ends))
            else:
                yield records


def _drop_aborted(data: Bytes, batches: Ints, pending: list[tuple[int, int]]) -> None:
    aborting: set[int] = set()
    columns = batches[:, (START, END, HIGH, ATTRIBUTES, PRODUCER)].tolist()
    for row, (start, end, high, attributes, producer) in enumerate(columns):
        while pending and pending[-1][0] < high:
            aborting.add(pending.pop()[1])
        if attributes & wire.CONTROL:
            if start + _COMMIT_FLAG < end and not data[start + _COMMIT_FLAG]:
                aborting.discard(producer)
        elif attributes & wire.TRANSACTIONAL and producer in aborting:
            batches[row, COUNT] = 0


def _chunks(ends: Ints) -> Iterator[slice]:
    start = 0
    while start < len(ends):
        stop = int(np.searchsorted(ends, ends[start] + CHUNK_BYTES, "right"))
        yield slice(start, stop)
        start = stop


def _expanded(data: Bytes, batches: Ints) -> Iterator[tuple[Bytes, Ints]]:
    """Groups of batches, decompressed. One that cannot be has a negative count."""
    view, first, size = data.data, 0, 0
    out = np.empty(limits.BATCH_BYTES + CHUNK_BYTES, np.uint8)  # costs only what is touched
    columns = batches[:, (START, END, ATTRIBUTES, COUNT)].tolist()
    for row, (start, end, attributes, count) in enumerate(columns):
        room = out[size : size + limits.BATCH_BYTES]
        grown = codecs.expand(attributes & wire.CODEC, view[start:end], room) if count else 0
        if grown is None:
            batches[row, COUNT], grown = -1, 0
        batches[row, START], batches[row, END] = size, size + grown
        size += grown
        if size >= CHUNK_BYTES or row == len(batches) - 1:
            yield out[:size].copy(), batches[first : row + 1]
            first, size = row + 1, 0


def _parsed(data: Bytes, batches: Ints) -> Iterator[Records]:
    while len(batches):
        fitting = (batches[:, END] - batches[:, START]) // wire.SMALLEST_RECORD
        room = np.clip(batches[:, COUNT], 0, fitting).sum()
        table = np.empty((wire.RECORD_ROWS, room), np.int64)
        count, sound = wire.list_records(data, batches, table)
        positions = _last(batches[:sound, OWNER], batches[:sound, HIGH])
        yield Records(data, np.ascontiguousarray(table[:, :count]), positions)
        if sound < len(batches):
            yield from _unreadable(*batches[sound, (OWNER, LOW, HIGH)].tolist())
        batches = batches[sound + 1 :]


def _unreadable(partition: int, low: int, high: int) -> Iterator[Records]:
    """Stand-ins for the records of a batch that cannot be read, so that each is rejected."""
    for start in range(low, high, 10_000):
        offsets = np.arange(start, min(start + 10_000, high))
        table = np.zeros((wire.RECORD_ROWS, len(offsets)), np.int64)
        table[wire.PARTITION], table[wire.OFFSET] = partition, offsets
        table[wire.VALUE + 1] = UNREADABLE
        yield Records(np.empty(0, np.uint8), table, {partition: start + len(offsets)})


def _last(partitions: Ints, positions: Ints) -> dict[int, int]:
    if not len(partitions):
        return {}
    rows = [*(partitions[1:] != partitions[:-1]).nonzero()[0], -1]
    return dict(zip(partitions[rows].tolist(), positions[rows].tolist(), strict=True))
