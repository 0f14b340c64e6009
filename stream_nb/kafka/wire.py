"""Kernels for Kafka's record batch format, version 2. Every length that they read is checked.

A batch starts with 61 bytes of big-endian numbers, at these places:

     0 base offset     8 length           12 leader epoch     16 magic (2)      17 CRC-32C
    21 attributes     23 last offset delta    27 base timestamp    35 max timestamp
    43 producer id    51 producer epoch       53 base sequence     57 record count

In a record every number is a zigzag varint, and a string is its length (-1 for null) and bytes:

    length | attributes | timestamp delta | offset delta | key | value | header count | headers
"""

from typing import NamedTuple, Self

import numpy as np

from stream_nb.byte_strings import ByteStrings, copy
from stream_nb.formats.batch import HEADERS, KEY, OFFSET, PARTITION, TIMESTAMP, VALUE
from stream_nb.formats.varints import (
    read_sized,
    read_zigzag,
    write_sized,
    write_zigzag,
    zigzag_size,
)
from stream_nb.jit import Bytes, Flags, Ints, inlined, kernel

HEADER = 61
CRC_AT, CHECKED_FROM = 17, 21
CODEC, APPEND_TIME, TRANSACTIONAL, CONTROL = 7, 8, 16, 32  # attribute bits

# The columns of a table of batches. Records from LOW up to, but not including, HIGH are wanted.
START, END, BASE, LOW, HIGH, COUNT, ATTRIBUTES, PRODUCER, TIME, CRC, EPOCH = range(11)
PARTITION_ID, BATCH_COLUMNS = 11, 12

SMALLEST_RECORD = 7
OLD_FORMAT, MALFORMED = -1, -2
_FRAMING = 24  # at most this many bytes of lengths and deltas for each record


class ProducerRecords(NamedTuple):
    keys: ByteStrings
    values: ByteStrings
    headers: ByteStrings  # as they are on the wire
    timestamps: Ints = np.empty(0, np.int64)  # with none, all get the time at which they are sent

    @classmethod
    def of_values(cls, values: ByteStrings) -> Self:
        zeros = np.zeros(values.size, np.int64)
        zero = np.zeros(1, np.uint8)  # as a header count
        return cls(ByteStrings(zero, zeros, zeros - 1), values, ByteStrings(zero, zeros, zeros + 1))

    @classmethod
    def of_tombstones(cls, keys: ByteStrings, timestamps: Ints) -> Self:
        nulls, _, no_headers, _ = cls.of_values(keys)
        return cls(keys, nulls, no_headers, timestamps)

    def take(self, rows: Ints | Flags | slice) -> ProducerRecords:
        keys, values, headers, timestamps = self
        timestamps = timestamps[rows] if len(timestamps) else timestamps
        return ProducerRecords(keys.take(rows), values.take(rows), headers.take(rows), timestamps)

    def sizes(self) -> Ints:
        """The most that each record can take up in a batch."""
        key, value, headers = (np.maximum(part.ends - part.starts, 0) for part in self[:3])
        return np.asarray(key + value + headers + _FRAMING + 8 * bool(len(self.timestamps)))

    def too_large(self, batch_bytes: int) -> Flags:
        return self.sizes() > batch_bytes - HEADER


@inlined
def _big_endian(data: Bytes, at: int, size: int) -> int:
    value = (data[at] ^ 128) - 128
    for index in range(1, size):
        value = value << 8 | data[at + index]
    return value  # type: ignore[no-any-return]


@kernel
def list_batches(data: Bytes, partition: int, low: int, batches: Ints) -> int:
    """Fill a row for each whole batch, with START at its records, and return how many."""
    at = count = 0
    while at + CRC_AT <= len(data):
        end = at + 12 + _big_endian(data, at + 8, 4)
        if data[at + 16] != 2:
            return OLD_FORMAT if data[at + 16] < 2 else MALFORMED
        if end < at + HEADER:
            return MALFORMED
        if end > len(data):  # the broker cuts the last batch off at the size asked for
            break
        row, base = batches[count], _big_endian(data, at, 8)
        if not 0 <= base < 2**62 or data[at + 23] > 127:
            return MALFORMED
        row[START], row[END], row[BASE], row[PARTITION_ID] = at + HEADER, end, base, partition
        row[LOW], row[HIGH] = max(base, low), base + _big_endian(data, at + 23, 4) + 1
        row[EPOCH], row[CRC] = _big_endian(data, at + 12, 4), _big_endian(data, at + CRC_AT, 4)
        row[CRC] &= 0xFFFFFFFF
        row[ATTRIBUTES], row[PRODUCER] = data[at + 22], _big_endian(data, at + 43, 8)
        row[TIME] = _big_endian(data, at + (35 if row[ATTRIBUTES] & APPEND_TIME else 27), 8)
        row[COUNT] = _big_endian(data, at + 57, 4)
        at, count = end, count + 1
    return count


@kernel
def list_records(data: Bytes, batches: Ints, records: Ints) -> tuple[int, int]:
    """Fill a column for each wanted record; return how many, and how many batches were sound."""
    count = 0
    for index in range(len(batches)):
        batch, before, previous = batches[index], count, -1
        at = batch[START]
        if batch[COUNT] < 0:
            return before, index
        for _ in range(batch[COUNT]):
            at, end, after = read_sized(data, at, batch[END])
            delay, at = read_zigzag(data, at + 1, end)
            delta, at = read_zigzag(data, at, end)
            key, key_end, at = read_sized(data, at, end)
            value, value_end, headers = read_sized(data, at, end)
            left, at = read_zigzag(data, headers, end)
            while left > 0 and at <= end:
                name, name_end, at = read_sized(data, at, end)
                at, left = read_sized(data, at, end)[2], left - 1 if name_end >= name else -1
            if at != end or left or not previous < delta < 2**31 or count == records.shape[1]:
                return before, index
            at, previous = after, delta
            if batch[LOW] <= batch[BASE] + delta < batch[HIGH]:
                delay *= not batch[ATTRIBUTES] & APPEND_TIME
                records[PARTITION, count] = batch[PARTITION_ID]
                records[OFFSET, count] = batch[BASE] + delta
                records[TIMESTAMP, count] = batch[TIME] + delay
                records[KEY, count], records[KEY + 1, count] = key, key_end
                records[VALUE, count], records[VALUE + 1, count] = value, value_end
                records[HEADERS, count], records[HEADERS + 1, count] = headers, end
                count += 1
    return count, len(batches)


@kernel
def pack_records(records: ProducerRecords, first: int, base: int, out: Bytes) -> tuple[int, int]:
    """Write records from `first` on after room for a header; return the next and the size.

    No timestamp is before `base`, the batch's own.
    """
    (keys, values, headers, timestamps), to = records, HEADER
    for row in range(first, len(values.starts)):
        key, value = keys.ends[row] - keys.starts[row], values.ends[row] - values.starts[row]
        delay = timestamps[row] - base if len(timestamps) else 0
        size = 1 + (zigzag_size(delay) if delay < 1 << 28 else 4 + zigzag_size(delay >> 28))
        size += zigzag_size(row - first) + headers.ends[row] - headers.starts[row]
        size += zigzag_size(key) + max(key, 0) + zigzag_size(value) + max(value, 0)
        if to + zigzag_size(size) + size > len(out):
            return row, to
        to = write_zigzag(size, out, to)
        out[to] = 0  # attributes
        to = write_zigzag(row - first, out, write_zigzag(delay, out, to + 1))
        to = write_sized(values, row, out, write_sized(keys, row, out, to))
        to = copy(headers.data, headers.starts[row], headers.ends[row], out, to)
    return len(values.starts), to


@kernel
def append_header(headers: ByteStrings, name: Bytes, values: ByteStrings, out: ByteStrings) -> None:
    """Copy each record's headers, with one more at their end."""
    to = 0
    for row in range(len(headers.starts)):
        count, at = read_zigzag(headers.data, headers.starts[row], headers.ends[row])
        out.starts[row], to = to, write_zigzag(max(count, 0) + 1, out.data, to)
        to = copy(headers.data, at, headers.ends[row], out.data, to)
        to = copy(name, 0, len(name), out.data, write_zigzag(len(name), out.data, to))
        out.ends[row] = to = write_sized(values, row, out.data, to)
