"""Kernels for Kafka's record batch format, version 2. Every length that they read is checked."""

from stream_nb.features.cells import copy
from stream_nb.jit import Bytes, Ints, inlined, kernel, unsigned

HEADER = 61
CRC_AT, CHECKED_FROM = 17, 21
CODEC, APPEND_TIME, TRANSACTIONAL, CONTROL = 7, 8, 16, 32  # attribute bits

# The columns of a table of batches. Records from LOW up to, but not including, HIGH are wanted.
START, END, BASE, LOW, HIGH, COUNT, ATTRIBUTES, PRODUCER, TIME, CRC, EPOCH, OWNER = range(12)
# The rows of a table of records. Each of the last three is followed by its end.
PARTITION, OFFSET, TIMESTAMP, KEY, _, VALUE, _, HEADERS, _ = range(9)
BATCH_COLUMNS, RECORD_ROWS = 12, 9

SMALLEST_RECORD = 7
OLD_FORMAT, MALFORMED = -1, -2
_INVALID = -(2**62)


@inlined
def _big_endian(data: Bytes, at: int, size: int) -> int:
    value = (data[at] ^ 128) - 128
    for index in range(1, size):
        value = value << 8 | data[at + index]
    return value  # type: ignore[no-any-return]


@inlined
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The value and the next position, which is past `end` if the number is cut off."""
    value = shift = 0
    while at < end and shift < 64:
        byte = data[unsigned(at)]
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
        if byte < 128:
            return (value >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1), at
    return _INVALID, end + 1


@inlined
def _sized(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """A string's start, its end (one less for a null), and the next position."""
    size, at = _varint(data, at, end)
    if not -1 <= size <= end - at:
        return 0, 0, end + 1
    return at, at + size, at + max(size, 0)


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
        row[START], row[END], row[BASE], row[OWNER] = at + HEADER, end, base, partition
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
            at, end, after = _sized(data, at, batch[END])
            delay, at = _varint(data, at + 1, end)
            delta, at = _varint(data, at, end)
            key, key_end, at = _sized(data, at, end)
            value, value_end, headers = _sized(data, at, end)
            left, at = _varint(data, headers, end)
            while left > 0 and at <= end:
                name, name_end, at = _sized(data, at, end)
                at, left = _sized(data, at, end)[2], left - 1 if name_end >= name else -1
            if at != end or left or not previous < delta < 2**31 or count == records.shape[1]:
                return before, index
            at, previous = after, delta
            if batch[LOW] <= batch[BASE] + delta < batch[HIGH]:
                records[PARTITION, count], records[OFFSET, count] = (
                    batch[OWNER],
                    batch[BASE] + delta,
                )
                records[TIMESTAMP, count] = batch[TIME] + delay * (
                    not batch[ATTRIBUTES] & APPEND_TIME
                )
                records[KEY, count], records[KEY + 1, count] = key, key_end
                records[VALUE, count], records[VALUE + 1, count] = value, value_end
                records[HEADERS, count], records[HEADERS + 1, count] = headers, end
                count += 1
    return count, len(batches)


@inlined
def _varint_size(value: int) -> int:
    return 1 + (value >= 1 << 6) + (value >= 1 << 13) + (value >= 1 << 20) + (value >= 1 << 27)


@inlined
def _put_varint(value: int, out: Bytes, to: int) -> int:
    value = value << 1 ^ value >> 63
    while value > 127:
        out[to], value, to = value & 127 | 128, value >> 7, to + 1
    out[to] = value
    return to + 1


@kernel
def pack_records(
    keys: Bytes, key_starts: Ints, key_ends: Ints, values: Bytes, value_starts: Ints,
    value_ends: Ints, headers: Bytes, header_starts: Ints, header_ends: Ints, first: int,
    out: Bytes,
) -> tuple[int, int]:  # fmt: skip
    """Write records from `first` on after room for a header; return the next and the size."""
    to = HEADER
    for row in range(first, len(value_starts)):
        key, value = key_ends[row] - key_starts[row], value_ends[row] - value_starts[row]
        size = 2 + _varint_size(row - first) + header_ends[row] - header_starts[row]
        size += _varint_size(key) + max(key, 0) + _varint_size(value) + max(value, 0)
        if to + _varint_size(size) + size > len(out):
            return row, to
        to = _put_varint(size, out, to)
        out[to] = out[to + 1] = 0  # attributes, and the batch's own timestamp
        to = _put_varint(key, out, _put_varint(row - first, out, to + 2))
        to = _put_varint(value, out, copy(keys, key_starts[row], key_ends[row], out, to))
        to = copy(values, value_starts[row], value_ends[row], out, to)
        to = copy(headers, header_starts[row], header_ends[row], out, to)
    return len(value_starts), to
