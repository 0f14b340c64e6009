"""Kernels for the blocks of the state file.

A block holds entries up to about a kilobyte, or one larger entry. As in Kafka's records, a string
follows its length as a zigzag varint:

    flags (one byte) | key | value
"""

from typing import NamedTuple

from stream_nb.byte_strings import ByteStrings, equal
from stream_nb.formats.varints import read_sized, write_sized
from stream_nb.jit import Bytes, Ints, kernel
from stream_nb.jobs.join.index import with_flags

_BLOCK_BYTES = 1000


class Entries(NamedTuple):
    keys: ByteStrings
    values: ByteStrings  # null where a key was not found
    slots: Ints  # in the index; zero where a key was not found

    def take(self, rows: Ints) -> Entries:
        return Entries(self.keys.take(rows), self.values.take(rows), self.slots[rows])


@kernel
def pack_blocks(
    keys: ByteStrings, values: ByteStrings, flags: Ints, out: Bytes, starts: Ints, blocks: Ints
) -> tuple[int, int]:
    """Fill in where each block starts, and each entry's block; return how many, and their size."""
    to = count = 0
    for row in range(len(flags)):
        start, out[to] = to, flags[row]
        to = write_sized(values, row, out, write_sized(keys, row, out, to + 1))
        if not count or to - starts[count - 1] > _BLOCK_BYTES:
            starts[count], count = start, count + 1
        blocks[row] = count - 1
    return count, to


@kernel
def find_entries(blocks: ByteStrings, rows: Ints, slots: Ints, found: Entries) -> None:
    """Look in each block for the key of a row, and if it is there note its value and the slot."""
    data = blocks.data
    for index, row in enumerate(rows):
        at, end = blocks.starts[index], blocks.ends[index]
        while at < end:
            flags = data[at]
            key, key_end, at = read_sized(data, at + 1, end)
            value, value_end, at = read_sized(data, at, end)
            if equal(data, key, key_end, found.keys, row):
                found.values.starts[row], found.values.ends[row] = value, value_end
                found.slots[row] = with_flags(slots[index], flags)


@kernel
def list_entries(blocks: ByteStrings, table: Ints) -> int:
    """Fill a row for each entry: flags, block, and the start and end of its key and its value."""
    data, count = blocks.data, 0
    for block in range(len(blocks.starts)):
        at, end = blocks.starts[block], blocks.ends[block]
        while at + 3 <= end:
            row = table[count]
            row[0], row[1] = data[at] & 3, block
            row[2], row[3], at = read_sized(data, at + 1, end)
            row[4], row[5], at = read_sized(data, at, end)
            count += at <= end
    return count
