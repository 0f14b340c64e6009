"""Where counts lie in memory, and how a feature's are found.

Each feature has an entry in a heap, in order of arrival. Common features arrive early, so they
lie together and stay in the processor's cache.

    key | bitmap << 16 | number of cells | cell | cell ...

A cell is two words: occurrences, and documents << 16 | class. Cells are in class order, and the
bitmap has a bit for each early class that has one. An entry that is full moves to twice the room,
and leaves a key of zero behind. Entry 0 stands for every feature that is not there.

A hash index finds entries by linear probing, from the start of a cache line. Each slot holds

    tag (a hash of the key) << 32 | entry // 2
"""

from typing import NamedTuple

import numpy as np

from stream_nb.errors import StreamNBError
from stream_nb.intrinsics import LINE, least_xor, prefetch, rarely
from stream_nb.jit import Ints, inlined, kernel, signed, unsigned

HEAD, LOW = 2, 0xFFFF  # an entry's words before its cells; the bits of a class or a size
FEATURES, CELLS, TOP = range(3)  # the words of `Store.state`

_AHEAD = 64  # how many keys ahead the index is prefetched
_HALF = 0xFFFFFFFF
_SPARE = 1 << 25  # words; room that is never touched costs nothing, and spares copies
_MOST_WORDS = (2 << 32) - _SPARE


class Store(NamedTuple):
    slots: Ints  # the index
    heap: Ints
    state: Ints  # how many features, cells and words of the heap are in use

    @classmethod
    def empty(cls, cells: int = 0) -> Store:
        """With room for so many cells, if each is of another feature."""
        slots = max(1 << (2 * cells).bit_length(), 256)
        return cls(_aligned(slots), _aligned(1024 + 4 * cells), np.array([0, 0, 2 * HEAD]))

    @property
    def size(self) -> int:
        """In bytes, without room that has never been touched."""
        return self.slots.nbytes + self.heap[: self.state[TOP]].nbytes

    def with_room(self, features: int = 0, cells: int = 0) -> Store:
        """This store or a roomier copy, with room to spare after that much more.

        The store can be read meanwhile.
        """
        slots, heap, (stored, _, top) = self.slots, self.heap, self.state.tolist()
        if (wanted := int((stored + features) / 0.6)) > len(slots):
            slots = _aligned(1 << wanted.bit_length())
            _rehash(self.slots, slots)
        if (wanted := top + 4 * cells) > 0.8 * len(heap):
            if wanted > _MOST_WORDS // 2:
                raise StreamNBError("the model has passed 32 GB: make one with --hash-bits")
            heap = _aligned(2 * wanted + min(30 * wanted, _SPARE))
            heap[:top] = self.heap[:top]
        return Store(slots, heap, self.state)


def _aligned(words: int) -> Ints:
    memory = np.zeros(words + LINE, np.int64)
    return memory[-memory.ctypes.data // 8 % LINE :][:words]


@inlined
def word(array: Ints, at: int) -> int:
    return array[unsigned(at)]  # type: ignore[no-any-return]


@inlined
def cells_of(heap: Ints, entry: int) -> tuple[int, int]:
    """The start and end of an entry's cells."""
    return entry + HEAD, entry + HEAD + 2 * (word(heap, entry + 1) & LOW)


@inlined
def _tag(key: int) -> int:
    """The upper half of an index word. It is never zero, which marks a free slot."""
    return signed(unsigned(key) * unsigned(0x9E3779B97F4A7C15)) & ~_HALF | _HALF + 1


@inlined
def _home(slots: Ints, tag: int) -> int:
    """Where a search starts. It follows from the tag alone, so growing reads no entries."""
    return tag >> 32 & len(slots) - LINE


@inlined
def slot_of(store: Store, key: int) -> int:
    """The slot of `key` in the index, or the free one where it belongs."""
    slots, heap, tag = store.slots, store.heap, _tag(key)
    slot = _home(slots, tag)
    while word(slots, slot) and (
        word(slots, slot) & ~_HALF != tag or word(heap, entry_at(slots, slot)) != key
    ):
        slot = slot + 1 & len(slots) - 1
    return slot


@inlined
def entry_at(slots: Ints, slot: int) -> int:
    return 2 * (word(slots, slot) & _HALF)


@inlined
def set_slot(slots: Ints, slot: int, key: int, entry: int) -> None:
    slots[unsigned(slot)] = _tag(key) | entry >> 1


@inlined
def probe(store: Store, keys: Ints, start: int, stop: int, entries: Ints) -> None:
    """Fill `entries` for keys[start:stop] by their tags alone, and prefetch those entries.

    Zero is sure; any other entry may be another key's. A whole line is compared by arithmetic,
    because a mispredicted branch would also stall the prefetches behind it.
    """
    slots, heap, half = store.slots, store.heap, unsigned(_HALF)
    for at in range(start, stop):
        if at + _AHEAD < len(keys):
            prefetch(slots, _home(slots, _tag(word(keys, at + _AHEAD))))
        tag = _tag(word(keys, at))
        slot = _home(slots, tag)
        nearest = least_xor(slots, slot, tag)
        # A line that is full may have overflowed into the next.
        while rarely(min(unsigned(nearest), unsigned(word(slots, slot + LINE - 1))) > half):
            slot = slot + LINE & len(slots) - 1
            nearest = least_xor(slots, slot, tag)
        entry = 2 * nearest if unsigned(nearest) <= half else 0
        entries[unsigned(at - start)] = entry
        prefetch(heap, entry)
        prefetch(heap, entry + HEAD + 3)


@inlined
def locate(store: Store, keys: Ints, start: int, stop: int, entries: Ints) -> None:
    """Fill `entries` for keys[start:stop]."""
    probe(store, keys, start, stop, entries)
    for at in range(start, stop):
        key, entry = word(keys, at), word(entries, at - start)
        if rarely(min(unsigned(word(store.heap, entry) ^ key), unsigned(entry)) != 0):
            entries[at - start] = entry_at(store.slots, slot_of(store, key))


@kernel
def _rehash(old: Ints, slots: Ints) -> None:
    for source in range(len(old)):
        if word(old, source):
            slot = _home(slots, word(old, source))
            while word(slots, slot):
                slot = slot + 1 & len(slots) - 1
            slots[unsigned(slot)] = word(old, source)
