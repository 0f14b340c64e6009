"""The latest record of each key, kept so that its counts can be subtracted again.

A record is kept as the decoder's columns, whichever those are. Each has an entry in a heap, padded
to a multiple of eight bytes, in which every number is a zigzag varint:

    partition + 1 | key's length | key | (length << 3 | type, bytes) for each column

An entry that is replaced or erased is overwritten with zeros, and such gaps are closed when they
add up. A hash index finds entries by linear probing. Each slot holds

    tag (a hash of partition and key) << 32 | entry // 8
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings, copy, equal
from stream_nb.errors import StreamNBError
from stream_nb.features.hashing import hash_bytes, mix
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.columns import Columns, put
from stream_nb.formats.varints import read_zigzag, write_zigzag
from stream_nb.intrinsics import prefetch
from stream_nb.jit import Bytes, Flags, Ints, inlined, kernel, unsigned

_HALF = 0xFFFFFFFF
_FIRST = 8  # where the heap's entries start, so that 0 can mean none
_MOST_BYTES = 8 * _HALF
_MOST_LOAD = 0.7  # of the index
_SLACK = 16  # the heap grows by one part in this many, and may hold twice that in gaps
_AHEAD = 16  # how many keys ahead the index is prefetched
_BYTES_AT_ONCE = 1 << 20


class RecordKeys(NamedTuple):
    """A key belongs to its partition, as in compaction. A record may have none."""

    partitions: Ints
    keys: ByteStrings

    @classmethod
    def of(cls, records: ConsumerRecords) -> RecordKeys:
        return cls(records.locations[0], records.keys)


class Entries(NamedTuple):
    """Where some records lie in the heap, until the table next changes."""

    starts: Ints  # 0 for none
    sizes: Ints

    def where(self, chosen: Flags) -> Entries:
        """The first of them, with none in place of those that are not chosen."""
        return Entries(*(each[: len(chosen)] * chosen for each in self))

    def in_pieces(self) -> Iterator[Entries]:
        """Those that exist, a few at a time."""
        starts, sizes = (each[self.starts > 0] for each in self)
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BYTES_AT_ONCE)) + 1
        if len(starts):
            yield from map(Entries, np.split(starts, cuts), np.split(sizes, cuts), strict=True)


class _Memory(NamedTuple):
    slots: Ints
    heap: Bytes
    columns: int


class KeyTable:
    def __init__(self, columns: int) -> None:
        self.keys = 0
        self._memory = _Memory(np.zeros(64, np.int64), np.zeros(_FIRST, np.uint8), columns)
        self._top, self._gaps = _FIRST, 0

    @property
    def size(self) -> int:
        """In bytes."""
        return self._memory.slots.nbytes + self._memory.heap.nbytes

    def find(self, keys: RecordKeys) -> Entries:
        found = Entries(*np.zeros((2, keys.keys.size), np.int64))
        _find(self._memory, keys, _tags(keys), found)
        return found

    def read(self, entries: Entries) -> Columns:
        """A record for each entry, and one with no values where there is none."""
        errors = np.zeros(len(entries.starts), np.int32)
        out = Columns.blank(self._memory.columns, errors, int(entries.sizes.sum()))
        _read(self._memory, entries.starts, out)
        return out

    def read_all(self) -> Iterator[Columns]:
        slots = self._memory.slots
        starts = np.sort(8 * (slots[slots != 0] & _HALF))
        room = np.diff(starts, append=self._top)  # each entry, and any gap after it
        return map(self.read, Entries(starts, room).in_pieces())

    def lengths(self, entries: Entries, column: int) -> Ints:
        """Of each entry's value in a column."""
        lengths = np.zeros(len(entries.starts), np.int64)
        _measure(self._memory.heap, entries.starts, column, lengths)
        return lengths

    def replace(self, keys: RecordKeys, columns: Columns, kept: Flags) -> Entries:
        """In order, make each record its key's latest, or erase the key if it is not `kept`.

        Returns what each one has displaced, which must be passed to `remove`.
        """
        most_framing = 10 + 5 * len(columns.spans) + 7
        key_bytes = int(np.maximum(keys.keys.ends - keys.keys.starts, 0).sum())
        value_bytes = int(columns.spans[:, :, 2].sum() - columns.spans[:, :, 1].sum())
        self._make_room(len(kept), key_bytes + value_bytes + most_framing * len(kept))
        old = Entries(*np.zeros((2, len(kept)), np.int64))
        self._top, added = _replace(self._memory, self._top, keys, _tags(keys), columns, kept, old)
        self.keys += added
        return old

    def remove(self, displaced: Entries) -> Iterator[Columns]:
        """The displaced records, a few at a time. Nothing of them is left here."""
        for some in displaced.in_pieces():
            records = self.read(some)
            _wipe(self._memory.heap, some)
            yield records
        self._gaps += int(displaced.sizes.sum())
        if self._gaps > 2 * self._top // _SLACK:
            self._top, self._gaps = _close_gaps(self._memory, self._top), 0
            self._resize_heap(self._top)

    def _make_room(self, keys: int, size: int) -> None:
        slots, heap, _ = self._memory
        if (wanted := int((self.keys + keys) / _MOST_LOAD)) > len(slots):
            self._memory = self._memory._replace(slots=np.zeros(1 << wanted.bit_length(), np.int64))
            _rehash(slots, self._memory.slots)
        if self._top + size > _MOST_BYTES:
            raise StreamNBError("the keys and their fields have passed 32 GB: name fewer fields")
        if self._top + size > len(heap):
            self._resize_heap(self._top + size)

    def _resize_heap(self, size: int) -> None:
        """In place, so that a large heap is never held twice. No view of it is ever kept."""
        self._memory.heap.resize(size + size // _SLACK, refcheck=False)


def previous_rows(keys: RecordKeys) -> Ints:
    """For each record of a batch, the row of the last before it with the same key, or -1."""
    previous = np.full(keys.keys.size, -1)
    _link(keys, _tags(keys), np.full(2 << len(previous).bit_length(), -1), previous)
    return previous


def _tags(keys: RecordKeys) -> Ints:
    tags = np.empty(keys.keys.size, np.int64)
    _hash_keys(keys, tags)
    return tags


@inlined
def _tag(data: Bytes, start: int, end: int, partition: int) -> int:
    return mix(hash_bytes(data, start, end), partition) & ~_HALF


@inlined
def _home(slots: Ints, tagged: int) -> int:
    """Where a search starts. It follows from the tag alone, so growing reads no entries."""
    return tagged >> 32 & len(slots) - 1


@inlined
def _key_of(heap: Bytes, entry: int) -> tuple[int, int, int]:
    """An entry's partition, and the start and end of its key."""
    partition, at = read_zigzag(heap, entry, len(heap))
    length, at = read_zigzag(heap, at, len(heap))
    return partition - 1, at, at + length


@inlined
def _size_of(table: _Memory, entry: int) -> int:
    at = _key_of(table.heap, entry)[2]
    for _ in range(table.columns):
        described, at = read_zigzag(table.heap, at, len(table.heap))
        at += described >> 3
    return at - entry + 7 & -8


@inlined
def _slot_of(table: _Memory, keys: RecordKeys, tags: Ints, row: int) -> int:
    """The slot of a record's key, or the free one where it belongs."""
    slots, heap = table.slots, table.heap
    prefetch(slots, _home(slots, tags[min(row + _AHEAD, len(tags) - 1)]))
    slot = _home(slots, tags[row])
    while slots[unsigned(slot)]:
        if slots[unsigned(slot)] & ~_HALF == tags[row]:
            partition, start, end = _key_of(heap, 8 * (slots[slot] & _HALF))
            if partition == keys.partitions[row] and equal(heap, start, end, keys.keys, row):
                break
        slot = slot + 1 & len(slots) - 1
    return slot


@inlined
def _free_slot(slots: Ints, hole: int) -> None:
    """Move later slots back, so that no search stops short at the hole (Knuth's algorithm R)."""
    mask = len(slots) - 1
    slot = hole + 1 & mask
    while slots[slot]:
        if slot - _home(slots, slots[slot]) & mask >= slot - hole & mask:
            slots[hole], hole = slots[slot], slot
        slot = slot + 1 & mask
    slots[hole] = 0


@kernel
def _hash_keys(keys: RecordKeys, tags: Ints) -> None:
    data, starts, ends = keys.keys
    for row in range(len(tags)):
        tags[row] = _tag(data, starts[row], ends[row], keys.partitions[row])


@kernel
def _find(table: _Memory, keys: RecordKeys, tags: Ints, found: Entries) -> None:
    for row in range(len(tags)):
        entry = 8 * (table.slots[_slot_of(table, keys, tags, row)] & _HALF)
        if entry:
            found.starts[row], found.sizes[row] = entry, _size_of(table, entry)


@kernel
def _replace(
    table: _Memory,
    top: int,
    keys: RecordKeys,
    tags: Ints,
    columns: Columns,
    kept: Flags,
    old: Entries,
) -> tuple[int, int]:
    """Append entries at `top`. Returns the new top, and how many more keys there are."""
    slots, heap, (data, starts, ends), added = table.slots, table.heap, keys.keys, 0
    for row in range(len(tags)):
        if ends[row] < starts[row]:
            continue
        slot = _slot_of(table, keys, tags, row)
        entry = 8 * (slots[slot] & _HALF)
        if entry:
            old.starts[row], old.sizes[row], added = entry, _size_of(table, entry), added - 1
        if not kept[row]:
            if entry:
                _free_slot(slots, slot)
            continue
        slots[slot], added = tags[row] | top >> 3, added + 1
        top = write_zigzag(keys.partitions[row] + 1, heap, top)
        top = write_zigzag(ends[row] - starts[row], heap, top)
        top = copy(data, starts[row], ends[row], heap, top)
        for column in range(table.columns):
            value_type, start, end = columns.spans[column, row]
            top = write_zigzag(end - start << 3 | value_type, heap, top)
            top = copy(columns.data, start, end, heap, top)
        top = top + 7 & -8
    return top, added


@kernel
def _read(table: _Memory, entries: Ints, out: Columns) -> None:
    heap, to = table.heap, 0
    for row in range(len(entries)):
        if not entries[row]:
            continue
        at = _key_of(heap, entries[row])[2]
        for column in range(table.columns):
            described, at = read_zigzag(heap, at, len(heap))
            length = described >> 3
            put(out.spans[column], row, described & 7, to, to + length)
            at, to = at + length, copy(heap, at, at + length, out.data, to)


@kernel
def _measure(heap: Bytes, entries: Ints, column: int, lengths: Ints) -> None:
    for row in range(len(entries)):
        if entries[row]:
            at = _key_of(heap, entries[row])[2]
            for _ in range(column + 1):
                described, at = read_zigzag(heap, at + lengths[row], len(heap))
                lengths[row] = described >> 3


@kernel
def _wipe(heap: Bytes, entries: Entries) -> None:
    for row in range(len(entries.starts)):
        for at in range(entries.starts[row], entries.starts[row] + entries.sizes[row]):
            heap[unsigned(at)] = 0


@kernel
def _close_gaps(table: _Memory, top: int) -> int:
    """Move every entry down, and return the new top. No entry starts with a zero."""
    slots, heap, entry, to = table.slots, table.heap, _FIRST + 0, _FIRST + 0
    while entry < top:
        if not heap[unsigned(entry)]:
            entry += 8
            continue
        size = _size_of(table, entry)
        if to < entry:
            partition, start, end = _key_of(heap, entry)
            tag = _tag(heap, start, end, partition)
            slot = _home(slots, tag)
            while slots[unsigned(slot)] != tag | entry >> 3:
                slot = slot + 1 & len(slots) - 1
            slots[unsigned(slot)] = tag | to >> 3
            copy(heap, entry, entry + size, heap, to)
        entry, to = entry + size, to + size
    for at in range(to, top):
        heap[unsigned(at)] = 0
    return to


@kernel
def _rehash(old: Ints, slots: Ints) -> None:
    for tagged in old:
        if tagged:
            slot = _home(slots, tagged)
            while slots[unsigned(slot)]:
                slot = slot + 1 & len(slots) - 1
            slots[unsigned(slot)] = tagged


@kernel
def _link(keys: RecordKeys, tags: Ints, latest: Ints, previous: Ints) -> None:
    """`latest` is a hash table of rows."""
    data, starts, ends = keys.keys
    for row in range(len(tags)):
        if ends[row] < starts[row]:
            continue
        slot = _home(latest, tags[row])
        while latest[slot] >= 0 and not (
            keys.partitions[latest[slot]] == keys.partitions[row]
            and equal(data, starts[row], ends[row], keys.keys, latest[slot])
        ):
            slot = slot + 1 & len(latest) - 1
        previous[row], latest[slot] = latest[slot], row
