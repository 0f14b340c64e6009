"""From the bytes of fetched partitions to columns of committed records."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cramjam
import numpy as np
from crc32c import crc32c

from stream_nb import limits
from stream_nb.errors import BrokerError, OutageError
from stream_nb.formats import batch
from stream_nb.formats.batch import ConsumerRecords, last_of_each
from stream_nb.formats.columns import UNREADABLE
from stream_nb.jit import Bytes, Ints, as_array
from stream_nb.kafka import wire
from stream_nb.kafka.wire import ATTRIBUTES, COUNT, END, HIGH, LOW, PARTITION_ID, PRODUCER, START

CHUNK_BYTES = 1 << 19  # a chunk's features then stay in the processor's cache
_COMMIT_FLAG = 8  # where a marker's record says that its transaction committed
_SNAPPY = 2
_STREAMS = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}
_XERIAL = b"\x82SNAPPY\x00"  # Java frames snappy as a 16-byte header, then sized blocks


class Fetched(NamedTuple):
    """One partition's part of a fetch. A batch that is not to be read has a count of zero."""

    data: Bytes
    batches: Ints


def find_batches(
    partition: int, raw: bytes, offset: int, aborted: Iterable[tuple[int, int]]
) -> Fetched:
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


def unpack(fetched: Sequence[Fetched]) -> Iterator[ConsumerRecords]:
    """Records in chunks of bounded size, decompressed only as they are asked for."""
    if not fetched:
        return
    data, batches = fetched[0]
    if len(fetched) > 1:
        data, batches = map(np.concatenate, zip(*fetched, strict=True))
        shifts = np.cumsum([0] + [len(each.data) for each in fetched[:-1]])
        batches[:, START : END + 1] += shifts.repeat([len(f.batches) for f in fetched])[:, None]
    if (batches[:, ATTRIBUTES] & wire.CODEC).any():
        groups = _decompressed(data, batches)
    else:
        groups = ((data, batches[rows]) for rows in _chunks(batches[:, END]))
    for group in groups:
        for records in _parsed(*group):
            ends = records.table[batch.HEADERS + 1]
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


def _decompressed(data: Bytes, batches: Ints) -> Iterator[tuple[Bytes, Ints]]:
    """Groups of batches, decompressed. One that cannot be has a negative count."""
    view, first, size = data.data, 0, 0
    out = np.empty(limits.BATCH_BYTES + CHUNK_BYTES, np.uint8)  # costs only what is touched
    columns = batches[:, (START, END, ATTRIBUTES, COUNT)].tolist()
    for row, (start, end, attributes, count) in enumerate(columns):
        room = out[size : size + limits.BATCH_BYTES]
        grown = _decompress(attributes & wire.CODEC, view[start:end], room) if count else 0
        if grown is None:
            batches[row, COUNT], grown = -1, 0
        batches[row, START], batches[row, END] = size, size + grown
        size += grown
        if size >= CHUNK_BYTES or row == len(batches) - 1:
            yield out[:size].copy(), batches[first : row + 1]
            first, size = row + 1, 0


def _parsed(data: Bytes, batches: Ints) -> Iterator[ConsumerRecords]:
    while len(batches):
        fitting = (batches[:, END] - batches[:, START]) // wire.SMALLEST_RECORD
        room = np.clip(batches[:, COUNT], 0, fitting).sum()
        table = np.empty((batch.TABLE_ROWS, room), np.int64)
        count, sound = wire.list_records(data, batches, table)
        positions = last_of_each(batches[:sound, PARTITION_ID], batches[:sound, HIGH])
        yield ConsumerRecords(data, np.ascontiguousarray(table[:, :count]), positions)
        if sound < len(batches):
            yield from _unreadable(*batches[sound, (PARTITION_ID, LOW, HIGH)].tolist())
        batches = batches[sound + 1 :]


def _unreadable(partition: int, low: int, high: int) -> Iterator[ConsumerRecords]:
    """Stand-ins for the records of a batch that cannot be read, so that each is rejected."""
    for start in range(low, high, 10_000):
        offsets = np.arange(start, min(start + 10_000, high))
        table = np.zeros((batch.TABLE_ROWS, len(offsets)), np.int64)
        table[batch.PARTITION], table[batch.OFFSET] = partition, offsets
        table[batch.VALUE + 1] = UNREADABLE
        yield ConsumerRecords(np.empty(0, np.uint8), table, {partition: start + len(offsets)})


def _decompress(codec: int, data: memoryview, out: Bytes) -> int | None:
    """Decompress into `out` and return the size, or None if it is malformed or does not fit."""
    try:
        if codec == 0:
            out[: len(data)] = np.frombuffer(data, np.uint8)
            return len(data)
        if codec != _SNAPPY:
            return int(_STREAMS[codec].decompress_into(data, out))
        if data[: len(_XERIAL)] != _XERIAL:
            return int(cramjam.snappy.decompress_raw_into(data, out.data))
        at, size = 16, 0
        while at < len(data):
            end = at + 4 + int.from_bytes(data[at : at + 4])
            size += cramjam.snappy.decompress_raw_into(data[at + 4 : end], out.data[size:])
            at = end
    except cramjam.DecompressionError, KeyError, ValueError, OSError:
        return None
    return size
