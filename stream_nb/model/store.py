"""Where counts lie in memory, and how a feature's are found.

Each feature has an entry in a heap, in order of arrival. Common features arrive early, so they
lie together and stay in the processor's cache.

    key | map << 16 | number of cells | cell | cell ...

A cell is two words: occurrences, and documents << 16 | class. Cells are in class order, and the
map has a bit for each early class that has one. An entry that is full moves to twice the room,
and leaves a key of zero behind. Entry 0 stands for every feature that is not there.

An index finds entries by open addressing, from the start of a cache line. Each of its words is

    a hash of the key << 32 | entry // 2
"""

from typing import NamedTuple

import numpy as np

from stream_nb.errors import StreamNBError
from stream_nb.intrinsics import LINE, least_xor, prefetch, rarely
from stream_nb.jit import Ints, inlined, kernel, signed, unsigned

HEAD, LOW = 2, 0xFFFF  # an entry's words before its cells; the bits of a class or a size
FEATURES, CELLS, TOP = range(3)  # the words of `Store.state`

_AHEAD = 64  # how many keys ahead the index is requested
_HALF = 0xFFFFFFFF
_SPARE = 1 << 25  # words; room that is never touched costs nothing, and spares copies
_MOST_WORDS = (2 << 32) - _SPARE


class Store(NamedTuple):
    lines: Ints  # the index
    heap: Ints
    state: Ints

    @classmethod
    def empty(cls) -> Store:
        return cls(_aligned(256), _aligned(1024), np.array([0, 0, 2 * HEAD]))

    @property
    def size(self) -> int:
        """In bytes, without room that has never been touched."""
        return self.lines.nbytes + self.heap[: self.state[TOP]].nbytes

    def with_room(self, features: int = 0, cells: int = 0) -> Store:
        """This store or a roomier copy, with room to spare after that much more.

        The store can be read meanwhile.
        """
        lines, heap, (known, _, top) = self.lines, self.heap, self.state.tolist()
        if (wanted := int((known + features) / 0.6)) > len(lines):
            lines = _aligned(1 << wanted.bit_length())
            _spread(self.lines, lines)
        if (wanted := top + 4 * cells) > 0.8 * len(heap):
            if wanted > _MOST_WORDS // 2:
                raise StreamNBError("the model has passed 32 GB: make one with --hash-bits")
            heap = _aligned(2 * wanted + min(30 * wanted, _SPARE))
            heap[:top] = self.heap[:top]
        return Store(lines, heap, self.state)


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
    """The upper half of an index word. It is never zero, which marks a free place."""
    return signed(unsigned(key) * unsigned(0x9E3779B97F4A7C15)) & ~_HALF | _HALF + 1


@inlined
def _home(lines: Ints, tag: int) -> int:
    """Where a search starts. It follows from the tag alone, so growing reads no entries."""
    return tag >> 32 & len(lines) - LINE


@inlined
def place_of(lines: Ints, heap: Ints, key: int) -> int:
    """The place of `key` in the index, or the free one where it belongs."""
    tag = _tag(key)
    place = _home(lines, tag)
    while word(lines, place) and (
        word(lines, place) & ~_HALF != tag or word(heap, entry_at(lines, place)) != key
    ):
        place = place + 1 & len(lines) - 1
    return place


@inlined
def entry_at(lines: Ints, place: int) -> int:
    return 2 * (word(lines, place) & _HALF)


@inlined
def point(lines: Ints, place: int, key: int, entry: int) -> None:
    lines[unsigned(place)] = _tag(key) | entry >> 1


@inlined
def guess(lines: Ints, heap: Ints, keys: Ints, start: int, stop: int, entries: Ints) -> None:
    """Fill `entries` for keys[start:stop] by their tags alone, and request those entries.

    Zero is sure; any other entry may be another key's. A whole line is compared by arithmetic,
    because a mispredicted branch would also stall the requests behind it.
    """
    half = unsigned(_HALF)
    for at in range(start, stop):
        if at + _AHEAD < len(keys):
            prefetch(lines, _home(lines, _tag(word(keys, at + _AHEAD))))
        tag = _tag(word(keys, at))
        place = _home(lines, tag)
        nearest = least_xor(lines, place, tag)
        # A line that is full may have overflowed into the next.
        while rarely(min(unsigned(nearest), unsigned(word(lines, place + LINE - 1))) > half):
            place = place + LINE & len(lines) - 1
            nearest = least_xor(lines, place, tag)
        entry = 2 * nearest if unsigned(nearest) <= half else 0
        entries[unsigned(at - start)] = entry
        prefetch(heap, entry)
        prefetch(heap, entry + HEAD + 3)


@inlined
def locate(lines: Ints, heap: Ints, keys: Ints, start: int, stop: int, entries: Ints) -> None:
    """Fill `entries` for keys[start:stop]."""
    guess(lines, heap, keys, start, stop, entries)
    for at in range(start, stop):
        key, entry = word(keys, at), word(entries, at - start)
        if rarely(min(unsigned(word(heap, entry) ^ key), unsigned(entry)) != 0):
            entries[at - start] = entry_at(lines, place_of(lines, heap, key))


@kernel
def _spread(old: Ints, lines: Ints) -> None:
    for source in range(len(old)):
        if word(old, source):
            place = _home(lines, word(old, source))
            while word(lines, place):
                place = place + 1 & len(lines) - 1
            lines[unsigned(place)] = word(old, source)
