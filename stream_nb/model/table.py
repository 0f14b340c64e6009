"""A sparse table of signed counts for each (feature, class). `store` has its memory layout."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.features.batch import Bags
from stream_nb.features.hashing import family_of
from stream_nb.intrinsics import count_bits, rarely
from stream_nb.jit import Flags, Int32s, Ints, inlined, kernel, signed, unsigned
from stream_nb.model import store as layout
from stream_nb.model.store import CELLS, FEATURES, HEAD, LOW, TOP, Store, cells_of, word

_MAPPED = 46  # classes below this have a bit in an entry's bitmap
_BLOCK = 512  # keys that are looked up together
_PACKED_CELLS = 1 << 17  # in one block of a copy; more than any one feature has
_NOWHERE, _NOTHING = np.empty(0, np.int64), Store.empty()


class CountColumns(NamedTuple):
    """Cells as columns."""

    keys: Ints
    classes: Ints
    occurrences: Ints
    documents: Ints

    def where(self, chosen: Flags) -> CountColumns:
        return CountColumns(*(column[chosen] for column in self))


class CountBlock(NamedTuple):
    """Cells as sparse rows, each array in the narrowest type that holds it."""

    keys: NDArray[Any]
    cells: NDArray[Any]  # how many each key has
    classes: NDArray[Any]
    occurrences: NDArray[Any]
    documents: NDArray[Any]

    @classmethod
    def of(cls, counts: CountColumns) -> CountBlock:
        firsts = np.flatnonzero(np.diff(counts.keys, prepend=0))
        cells = np.diff(firsts, append=len(counts.keys))
        return cls(counts.keys[firsts], *map(narrowed, (cells, *counts[1:])))


class PackedCounts(NamedTuple):
    """A copy of a table, at about a fifth of its size."""

    blocks: list[CountBlock]

    def columns(self) -> Iterator[CountColumns]:
        for keys, cells, *rest in self.blocks:
            yield CountColumns(*(each.astype(np.int64) for each in (keys.repeat(cells), *rest)))

    def cells(self) -> int:
        return sum(len(block.classes) for block in self.blocks)

    def negative_cells(self) -> int:
        return sum(int(np.count_nonzero(block.occurrences < 0)) for block in self.blocks)

    def features(self) -> int:
        """A key may be repeated, if its rows stand together."""
        features = last = 0
        for keys, *_ in self.blocks:
            features, last = features + int(np.count_nonzero(np.diff(keys, prepend=last))), keys[-1]
        return features


class _Arrays(NamedTuple):
    """A table as kernels take it."""

    store: Store
    totals: Ints
    vocabulary: Ints
    entries: Ints  # room to look up a block of keys


class Table:
    def __init__(self, families: int, classes: int = 0, room: int = 0) -> None:
        self.store = Store.empty(room)
        # Both read cells as max(n, 0), and are kept current by every addition.
        self.totals = np.zeros((classes, families, 2), np.int64)  # occurrences, documents
        self.vocabulary = np.zeros(families, np.int64)
        self._entries = np.empty(_BLOCK, np.int64)

    @property
    def cells(self) -> int:
        """Cells in memory, those that have fallen to zero included."""
        return int(self.store.state[CELLS])

    def add(self, bags: Bags, classes: Int32s, weights: Ints, before: Ints = _NOWHERE) -> None:
        """Count each bag for its class. `before` receives each cell's earlier document count."""
        at = 0
        while (at := _add_bags(self._arrays(), bags, classes, weights, before, at)) >= 0:
            self._grow()

    def add_counts(self, counts: CountColumns) -> None:
        at = 0
        while (at := _add_counts(self._arrays(), counts, at)) >= 0:
            self._grow()

    def add_packed(self, counts: PackedCounts, classes: Ints) -> None:
        """`classes` has this table's number for each class of the copy."""
        self.store = self.store.with_room(counts.features(), counts.cells())
        for columns in counts.columns():
            self.add_counts(columns._replace(classes=classes[columns.classes]))

    def export(self) -> CountColumns:
        """The cells that are not zero. A large table is better packed."""
        columns = np.empty((4, self.cells), np.int64)
        return CountColumns(*columns[:, : _export(self.store, _NOTHING, 2 * HEAD, columns)[0]])

    def packed(self, plus: Table | None = None) -> PackedCounts:
        """The cells that are not zero once those of `plus` are added, which all exist here too."""
        return PackedCounts(list(map(CountBlock.of, self.slices(plus))))

    def slices(self, plus: Table | None = None) -> Iterator[CountColumns]:
        """The cells of `packed`, some at a time. Each slice is overwritten by the next."""
        columns, entry = np.empty((4, min(self.cells, _PACKED_CELLS)), np.int64), 2 * HEAD
        while entry < self.store.state[TOP]:
            cells, entry = _export(self.store, plus.store if plus else _NOTHING, entry, columns)
            if cells:
                yield CountColumns(*columns[:, :cells])

    def has(self, keys: Ints) -> Flags:
        entries = np.empty(len(keys), np.int64)
        _locate(self.store, keys, entries)
        return entries > 0

    def widen(self, classes: int) -> None:
        self.totals = widened(self.totals, classes)

    def _grow(self) -> None:
        self.store = self.store.with_room(cells=len(self.totals) + 1)

    def _arrays(self) -> _Arrays:
        return _Arrays(self.store, self.totals, self.vocabulary, self._entries)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """A copy in the narrowest signed type that holds the values."""
    reach = max(int(values.max(initial=0)), ~int(values.min(initial=0)))
    return values.astype(np.min_scalar_type(~reach).newbyteorder("<"))


def widened(array: Ints, classes: int) -> Ints:
    """`array`, with rows of zeros for classes that it lacks."""
    return array if len(array) >= classes else padded(array, (classes, *array.shape[1:]))


def padded(array: Ints, shape: tuple[int, ...]) -> Ints:
    """`array`, with zeros after it on any axis that is shorter than in `shape`."""
    if (shape := tuple(map(max, array.shape, shape, strict=True))) == array.shape:
        return array
    larger = np.zeros(shape, np.int64)
    larger[tuple(map(slice, array.shape))] = array
    return larger


@inlined
def _seek(heap: Ints, entry: int, label: int) -> tuple[int, bool]:
    """Where the cell of `label` is or belongs, and whether it is there."""
    bitmap, bit = word(heap, entry + 1) >> 16, 1 << min(label, _MAPPED)
    at = entry + HEAD + 2 * count_bits(bitmap & bit - 1)
    if label < _MAPPED:
        return at, bitmap & bit != 0
    left = cells_of(heap, entry)[1] - at >> 1
    if not left:
        return at, False
    while left > 1:
        half = left >> 1
        at += 2 * half & (word(heap, at + 2 * half + 1) & LOW) - label - 1 >> 63
        left -= half
    nearest = word(heap, at + 1) & LOW
    return at + 2 * (nearest < label), nearest == label


@inlined
def _insert(store: Store, key: int, label: int) -> tuple[int, int]:
    """The entry of `key` and its cell for `label`, made if need be; zeros if there is no room."""
    slots, heap, state = store
    slot, top = layout.slot_of(store, key), word(state, TOP)
    entry = layout.entry_at(slots, slot)
    at, exists = _seek(heap, entry, label)
    if exists:
        return entry, at
    first, end = cells_of(heap, entry)
    used = end - first
    if not used & used - 1:  # a power of two, and so full
        room = HEAD + max(2 * used, 2)
        if top + room > len(heap) or state[FEATURES] * 4 > len(slots) * 3:
            return 0, 0
        if end == top:
            top = entry
        else:
            for offset in range(1, HEAD + used):
                heap[unsigned(top + offset)] = word(heap, entry + offset)
            heap[unsigned(entry)], heap[unsigned(top)] = 0, key
            layout.set_slot(slots, slot, key, top)
        state[FEATURES] += not used
        state[TOP], entry, at, end = top + room, top, at + top - entry, end + top - entry
    while end > at:
        heap[unsigned(end)], heap[unsigned(end + 1)] = word(heap, end - 2), word(heap, end - 1)
        end -= 2
    heap[unsigned(entry + 1)] = word(heap, entry + 1) + 1 | 1 << 16 + min(label, _MAPPED)
    heap[unsigned(at)], heap[unsigned(at + 1)] = 0, label
    state[CELLS] += 1
    return entry, at


@inlined
def _add_to_cell(
    table: _Arrays, sums: Ints, entry: int, key: int, label: int, occurrences: int, documents: int
) -> int:
    """Add to a cell, given a guess at its entry. Returns the cell, or 0 if there is no room."""
    heap = table.store.heap
    at, exists = _seek(heap, entry, label)
    if rarely(not exists or word(heap, entry) != key):
        entry, at = _insert(table.store, key, label)
        if not at:
            return 0
    old, packed, family = word(heap, at), word(heap, at + 1), family_of(key)
    new, repacked = old + occurrences, packed + (documents << 16)
    heap[unsigned(at)], heap[unsigned(at + 1)] = new, repacked
    sums[unsigned(family), 0] += occurrences
    sums[unsigned(family), 1] += documents
    # Totals ignore what is below zero, and the vocabulary has features with a count above it.
    if rarely(old - 1 | new - 1 | packed | repacked < 0):
        sums[unsigned(family), 0] -= min(new, 0) - min(old, 0)
        sums[unsigned(family), 1] -= min(repacked >> 16, 0) - min(packed >> 16, 0)
        if (old > 0) == (new > 0):
            return at
        other, end = cells_of(heap, entry)
        while other < end and (other == at or word(heap, other) <= 0):
            other += 2
        table.vocabulary[family] += (other == end) * (signed(new > 0) - (old > 0))
    return at


@kernel
def _add_bags(
    table: _Arrays, bags: Bags, classes: Int32s, weights: Ints, before: Ints, resume: int
) -> int:
    """Returns -1 when done, or the feature to resume at once the table has grown."""
    (starts, keys, counts), entries, first, last = bags, table.entries, 0, 0
    for row in range(len(classes)):
        label, weight = classes[row] + 0, weights[row]
        if not weight:
            continue
        sums = table.totals[label]
        for at in range(max(starts[row], resume), starts[row + 1]):
            if rarely(at >= last):
                first, last = at, min(at + len(entries), starts[-1])
                layout.probe(table.store, keys, first, last, entries)
            entry, occurrences = word(entries, at - first), weight * counts[unsigned(at)]
            cell = _add_to_cell(table, sums, entry, word(keys, at), label, occurrences, weight)
            if not cell:
                return at
            if rarely(len(before) > 0):
                before[at] = (table.store.heap[cell + 1] >> 16) - weight
    return -1


@kernel
def _add_counts(table: _Arrays, counts: CountColumns, resume: int) -> int:
    (keys, classes, occurrences, documents), entries = counts, table.entries
    for first in range(resume, len(keys), len(entries)):
        last = min(first + len(entries), len(keys))
        layout.probe(table.store, keys, first, last, entries)
        for at in range(first, last):
            cell = entries[at - first], keys[at], classes[at], occurrences[at], documents[at]
            if not _add_to_cell(table, table.totals[classes[at]], *cell):
                return at
    return -1


@kernel
def _export(store: Store, plus: Store, entry: int, out: Ints) -> tuple[int, int]:
    """Copy entries from `entry` on while they fit. Returns the cells copied and the next entry."""
    heap, count = store.heap, 0
    while entry < store.state[TOP]:
        (first, end), key, room = cells_of(heap, entry), heap[entry], 2
        if key and count + (end - first) // 2 > out.shape[1]:
            break
        for at in range(first, end if key else 0, 2):
            label, occurrences, documents = heap[at + 1] & LOW, heap[at], heap[at + 1] >> 16
            if rarely(plus.state[CELLS] > 0):
                other = layout.entry_at(plus.slots, layout.slot_of(plus, key))
                other, exists = _seek(plus.heap, other, label)
                if exists:
                    occurrences += plus.heap[other]
                    documents += plus.heap[other + 1] >> 16
            if occurrences or documents:
                out[0, count], out[1, count] = key, label
                out[2, count], out[3, count] = occurrences, documents
                count += 1
        while room < end - first:
            room *= 2
        entry = first + room
    return count, entry


@kernel
def _locate(store: Store, keys: Ints, entries: Ints) -> None:
    layout.locate(store, keys, 0, len(keys), entries)
