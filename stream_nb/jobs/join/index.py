"""A hash table that says which block of the log holds a key, in 10 to 16 bytes a key.

It holds no keys. A slot is one integer, and zero is a free slot:

    tag (31 bits of the key's hash) | flags (2 bits) | block number (its lowest 30 bits)

Keys can share a tag, so a search gives candidates, which the blocks themselves confirm. The table
uses linear probing, and a slot's place follows from its tag.
"""

import numpy as np

from stream_nb.byte_strings import ByteStrings, equal
from stream_nb.features.hashing import hash_bytes
from stream_nb.jit import Flags, Ints, inlined, kernel

_BLOCK_BITS, _TAG_SHIFT = 30, 32
_BLOCK_MASK = (1 << _BLOCK_BITS) - 1
_FULLEST = 0.8


class BlockIndex:
    def __init__(self, keys: int) -> None:
        """With room for this many keys, and 60% more."""
        self._table = np.zeros(2 * keys + 1024, np.int64)
        self.counts = np.zeros(4, np.int64)  # of keys, by their flags

    def has_room(self, keys: int) -> bool:
        return bool(self.counts.sum() + keys <= _FULLEST * len(self._table))

    def replace(self, old: Ints, new: Ints) -> Flags:
        """Take out each old slot and put in each new one; zero is none. Returns which were in."""
        found = np.zeros(len(old), np.bool_)
        _replace(self._table, old, new, self.counts, found)
        return found

    def candidates(self, keys: ByteStrings) -> Ints:
        """The slots that have the tag of one of the keys."""
        tags, found = _tags(keys), np.empty(2 * keys.size, np.int64)
        if (count := _search(self._table, tags, found)) > len(found):
            _search(self._table, tags, found := np.empty(count, np.int64))
        return found[:count]


def slots_for(keys: ByteStrings, flags: Ints, blocks: Ints) -> Ints:
    return _tags(keys) << _TAG_SHIFT | flags << _BLOCK_BITS | blocks & _BLOCK_MASK


def flags_of(slots: Ints) -> Ints:
    return slots >> _BLOCK_BITS & 3


def blocks_of(slots: Ints, newest: int) -> Ints:
    """Whole block numbers, in order and each once. None is 2**30 older than the newest."""
    return np.unique(newest - (newest - slots & _BLOCK_MASK))


def last_equal(wanted: ByteStrings, among: ByteStrings) -> Ints:
    """For each wanted string, the last row of `among` that equals it, or -1."""
    rows = np.empty(wanted.size, np.int64)
    _last_equal(wanted, among, np.zeros(2 << among.size.bit_length(), np.int64), rows)
    return rows


def _tags(keys: ByteStrings) -> Ints:
    _hash_keys(keys, tags := np.empty(keys.size, np.int64))
    return tags


@kernel
def _hash_keys(keys: ByteStrings, tags: Ints) -> None:
    for row in range(len(tags)):
        tags[row] = max(hash_bytes(keys.data, keys.starts[row], keys.ends[row]) & 0x7FFFFFFF, 1)


@inlined
def _home(table: Ints, tag: int) -> int:
    return tag * len(table) >> 31


@inlined
def _next(table: Ints, at: int) -> int:
    return at + 1 if at + 1 < len(table) else 0


@kernel
def _search(table: Ints, tags: Ints, found: Ints) -> int:
    """Fill `found` as far as it goes, and return how many slots there are."""
    count = 0
    for tag in tags:
        at = _home(table, tag)
        while table[at]:
            if table[at] >> _TAG_SHIFT == tag:
                if count < len(found):
                    found[count] = table[at]
                count += 1
            at = _next(table, at)
    return count


@kernel
def _replace(table: Ints, old: Ints, new: Ints, counts: Ints, found: Flags) -> None:
    for row in range(len(old)):
        if old[row] and _remove(table, old[row]):
            counts[old[row] >> _BLOCK_BITS & 3] -= 1
            found[row] = True
        if new[row]:
            at = _home(table, new[row] >> _TAG_SHIFT)
            while table[at]:
                at = _next(table, at)
            table[at] = new[row]
            counts[new[row] >> _BLOCK_BITS & 3] += 1


@inlined
def _remove(table: Ints, slot: int) -> bool:
    """Later slots of the run move back into the hole, if that is not before their homes."""
    hole = _home(table, slot >> _TAG_SHIFT)
    while table[hole] and table[hole] != slot:
        hole = _next(table, hole)
    if not table[hole]:
        return False
    at = _next(table, hole)
    while table[at]:
        home = _home(table, table[at] >> _TAG_SHIFT)
        if not (hole < home <= at or at < hole < home or home <= at < hole):
            table[hole], hole = table[at], at
        at = _next(table, at)
    table[hole] = 0
    return True


@kernel
def _last_equal(wanted: ByteStrings, among: ByteStrings, table: Ints, rows: Ints) -> None:
    """`table` is a hash table of rows plus one."""
    for row in range(len(among.starts)):
        table[_place(among, row, among, table)] = row + 1
    for row in range(len(rows)):
        rows[row] = table[_place(wanted, row, among, table)] - 1


@inlined
def _place(strings: ByteStrings, row: int, among: ByteStrings, table: Ints) -> int:
    data, start, end = strings.data, strings.starts[row], strings.ends[row]
    at = hash_bytes(data, start, end) & len(table) - 1
    while table[at] and not equal(data, start, end, among, table[at] - 1):
        at = at + 1 & len(table) - 1
    return at
