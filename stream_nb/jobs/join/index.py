"""A hash table that says which block of the log holds a key, in 10 to 13 bytes a key.

It holds no keys. A slot is one integer, and zero is a free slot:

    tag (31 bits of the key's hash) | flags (2 bits) | block number (its lowest 30 bits)

Keys can share a tag, so a search gives candidates, which the blocks themselves confirm. The table
uses linear probing, and a slot's place follows from its tag.
"""

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.features.hashing import hash_bytes
from stream_nb.jit import Flags, Ints, inlined, kernel

_BLOCK_BITS, _TAG_SHIFT = 30, 32
_BLOCK_MASK = (1 << _BLOCK_BITS) - 1
_FULLEST = 0.85


class BlockIndex:
    def __init__(self, keys: int) -> None:
        """With room for this many keys, and a third more."""
        self._table = np.zeros(8 * keys // 5 + 1024, np.int64)
        self.counts = np.zeros(4, np.int64)  # of keys, by their flags

    def has_room(self, keys: int) -> bool:
        return bool(self.counts.sum() + keys <= _FULLEST * len(self._table))

    def replace(self, old: Ints, new: Ints) -> Flags:
        """Take out each old slot and put in each new one; zero is none. Returns which were in."""
        found = np.zeros(len(old), np.bool_)
        _replace(self._table, old, new, self.counts, found)
        return found

    def candidates(self, keys: ByteStrings) -> tuple[Ints, Ints]:
        """Each slot that has the tag of one of the keys, and that key's row."""
        tags, found = _tags(keys), np.empty((2, 2 * keys.size), np.int64)
        if (count := _search(self._table, tags, found)) > found.shape[1]:
            _search(self._table, tags, found := np.empty((2, count), np.int64))
        return found[0, :count], found[1, :count]


def slots_for(keys: ByteStrings, flags: Ints, blocks: Ints) -> Ints:
    return _tags(keys) << _TAG_SHIFT | flags << _BLOCK_BITS | blocks & _BLOCK_MASK


def flags_of(slots: Ints) -> Ints:
    return slots >> _BLOCK_BITS & 3


@inlined
def with_flags(slot: int, flags: int) -> int:
    return slot & ~(3 << _BLOCK_BITS) | (flags & 3) << _BLOCK_BITS


def blocks_of(slots: Ints, newest: int) -> Ints:
    """Whole block numbers. None is 2**30 older than the newest."""
    return newest - (newest - slots & _BLOCK_MASK)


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
    """Fill found[slot or row] as far as it goes, and return how many slots there are."""
    count = 0
    for row, tag in enumerate(tags):
        at = _home(table, tag)
        while table[at]:
            if table[at] >> _TAG_SHIFT == tag:
                if count < found.shape[1]:
                    found[0, count], found[1, count] = table[at], row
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
