"""A sparse table of signed counts for each (feature, class), in one flat array.

The array starts with open-addressed slots of four words, so that a feature that one class has
costs one cache line:

    key | first cell << 16 | number of cells | the only cell, or: sum of positive counts | map

A cell is two words: occurrences, and documents << 16 | class. A feature with several cells keeps
them in class order after the slots, in a block that moves whenever it doubles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.features.batch import Bags
from stream_nb.features.hashing import family_of
from stream_nb.jit import (
    Flags,
    Int32s,
    Ints,
    count_bits,
    inlined,
    kernel,
    prefetch,
    signed,
    unsigned,
)

AHEAD = 12  # how many keys ahead memory is requested
LOW = 0xFFFF
_MAPPED = 62  # classes below this have a bit in a slot, which says where their cell is
_SLOTS, _USED, _TOP, _CELLS = range(4)  # the words of `Table.state`
_NOWHERE = np.empty(0, np.int64)


class Counts(NamedTuple):
    """Cells as columns."""

    keys: Ints
    classes: Ints
    occurrences: Ints
    documents: Ints

    def features(self) -> int:
        """How many features these are, given that each one's cells stand together."""
        return int(np.count_nonzero(self.keys[1:] != self.keys[:-1])) + bool(len(self.keys))

    def where(self, chosen: Flags) -> "Counts":
        return Counts(*(column[chosen] for column in self))


class Table:
    def __init__(self, families: int) -> None:
        self.memory, self.state = _allocate(0, 0)
        # Both read cells as max(n, 0), and are kept current by every addition.
        self.totals = np.zeros((0, families, 2), np.int64)  # [class, family] -> occurrences, docs
        self.vocabulary = np.zeros(families, np.int64)

    @property
    def slots(self) -> int:
        return int(self.state[_SLOTS])

    @property
    def cells(self) -> int:
        """Cells in memory, those that have fallen to zero included."""
        return int(self.state[_CELLS])

    def add(self, bags: Bags, classes: Int32s, weights: Ints, before: Ints = _NOWHERE) -> None:
        """Count each bag for its class. `before` receives each cell's earlier document count."""
        at = 0
        while (at := _add_bags(*self._arrays(), *bags, classes, weights, before, at)) >= 0:
            self.memory, self.state = self.grown()

    def add_counts(self, counts: Counts) -> None:
        # Cells come in hash order, which would pile up in a table that grew as they came.
        features = counts.features()
        if self.state[_USED] + features > self.slots * 0.7:
            self.memory, self.state = self.grown(features, len(counts.keys))
        at = 0
        while (at := _add_counts(*self._arrays(), *counts, at)) >= 0:
            self.memory, self.state = self.grown()

    def crowded(self) -> bool:
        slots, used, top, _ = self.state.tolist()
        return bool(used > slots * 0.7 or top - 4 * slots > (len(self.memory) - 4 * slots) * 0.8)

    def grown(self, more_features: int = 0, more_cells: int = 0) -> tuple[Ints, Ints]:
        """A roomier copy of `memory` and `state`. The table can be read meanwhile."""
        features = int(self.state[_USED]) + more_features
        memory, state = _allocate(features, self.cells + more_cells)
        _move(self.memory, self.slots, memory, state)
        return memory, state

    def export(self) -> Counts:
        """The cells that are not zero."""
        columns = np.empty((4, self.cells), np.int64)
        return Counts(*columns[:, : _export(self.memory, self.slots, columns)])

    def has(self, keys: Ints) -> Flags:
        found = np.empty(len(keys), np.bool_)
        _has(self.memory, self.slots, keys, found)
        return found

    def widen(self, classes: int) -> None:
        self.totals = widened(self.totals, classes)

    def _arrays(self) -> tuple[Ints, Ints, Ints, Ints]:
        return self.memory, self.state, self.totals, self.vocabulary


def widened(array: NDArray[np.int64], classes: int) -> Ints:
    """`array`, with rows of zeros for classes that it lacks."""
    if len(array) >= classes:
        return array
    return np.concatenate([array, np.zeros((classes - len(array), *array.shape[1:]), np.int64)])


def _allocate(features: int, cells: int) -> tuple[Ints, Ints]:
    slots = 1 << int(max(features * 1.6, 255)).bit_length()
    # Room for cells costs nothing until it is touched.
    memory = np.zeros(4 * slots + 8 * max(cells, slots) + 8, np.int64)
    aligned = memory[-memory.ctypes.data % 64 // 8 :]
    return aligned, np.array([slots, 0, 4 * slots, 0])


@inlined
def home(key: int, slots: int) -> int:
    """Where the search for `key` starts. Its order does not depend on the table's size."""
    spread = unsigned(key) * unsigned(0x9E3779B97F4A7C15) >> unsigned(32)
    return 4 * signed(spread * unsigned(slots) >> unsigned(32))


@inlined
def word(memory: Ints, at: int) -> int:
    return memory[unsigned(at)]  # type: ignore[no-any-return]


@inlined
def find(memory: Ints, slots: int, key: int) -> int:
    """The slot of `key`, or the free one where it belongs."""
    slot = home(key, slots)
    while True:
        # Two slots a turn, the first by arithmetic: mispredicted branches are the main cost.
        other = word(memory, slot)
        slot = (slot + 4 * ((other != key) & (other != 0))) & (4 * slots - 1)
        other = word(memory, slot)
        if (other == key) | (other == 0):
            return slot
        slot = (slot + 4) & (4 * slots - 1)


@inlined
def cells_of(memory: Ints, slot: int) -> tuple[int, int]:
    """The start and end of a slot's cells."""
    first = word(memory, slot + 1) >> 16 & 0x7FFFFFFFFFFF
    return first, first + 2 * (word(memory, slot + 1) & LOW)


@inlined
def look_ahead(memory: Ints, slots: int, keys: Ints, at: int) -> None:
    """Request a coming key's slot, and the cells of a nearer one, whose slot has arrived."""
    if at + 2 * AHEAD < len(keys):
        slot = home(word(keys, at + 2 * AHEAD), slots)
        prefetch(memory, slot)
        prefetch(memory, slot + 4)
        key = word(keys, at + AHEAD)
        slot = home(key, slots)
        first, end = cells_of(memory, slot + 4 * (word(memory, slot) != key))
        prefetch(memory, first)
        prefetch(memory, (first + end) >> 1)
        prefetch(memory, end - 1)


@inlined
def _cell(memory: Ints, state: Ints, slot: int, key: int, label: int) -> int:
    """The cell of `label` in this slot, made if need be; -1 if there is no room."""
    first, end = cells_of(memory, slot)
    size = (end - first) >> 1
    earlier = word(memory, slot + 3) & ((1 << min(label, _MAPPED)) - 1) & -(size > 1)
    at = first + 2 * count_bits(earlier)
    if label > _MAPPED:
        left = (end - at) >> 1
        while left > 1:
            half = left >> 1
            at += 2 * half * (word(memory, at + 2 * half + 1) & LOW <= label)
            left -= half
    if at < end and word(memory, at + 1) & LOW == label:
        return at
    if not size:
        if state[_USED] * 8 >= state[_SLOTS] * 7:
            return -1
        state[_USED] += 1
        memory[slot], first, at = key, slot + 2, slot + 2
    else:
        at += 2 * (at < end and memory[at + 1] & LOW < label)
        if size & (size - 1) == 0:
            if state[_TOP] + 4 * size > len(memory):
                return -1
            for index in range(2 * size):
                memory[state[_TOP] + index] = memory[first + index]
            if size == 1:
                memory[slot + 2] = max(memory[slot + 2], 0)
                memory[slot + 3] = 1 << min(memory[slot + 3] & LOW, _MAPPED)
            at, first = at - first + state[_TOP], state[_TOP]
            state[_TOP] += 4 * size
        for index in range(first + 2 * size - 1, at - 1, -1):
            memory[index + 2] = memory[index]
        memory[slot + 3] |= 1 << min(label, _MAPPED)
    memory[slot + 1] = first << 16 | (size + 1)
    memory[at], memory[at + 1] = 0, label
    state[_CELLS] += 1
    return at


@inlined
def _bump(
    memory: Ints, slots: int, state: Ints, totals: Ints, vocabulary: Ints, key: int, label: int,
    occurrences: int, documents: int,
) -> int:  # fmt: skip
    slot = find(memory, slots, key)
    at = _cell(memory, state, slot, key, label)
    if at >= 0:
        old, packed, total = word(memory, at), word(memory, at + 1), word(memory, slot + 2)
        family, gain = unsigned(family_of(key)), max(old + occurrences, 0) - max(old, 0)
        memory[unsigned(slot + 2)] = total + gain  # an only cell is its own total, and is set next
        memory[unsigned(at)] = old + occurrences
        memory[unsigned(at + 1)] = packed + (documents << 16)
        sums = totals[unsigned(label), family]
        sums[0] += gain
        sums[1] += max((packed >> 16) + documents, 0) - max(packed >> 16, 0)
        if (total > 0) != (word(memory, slot + 2) > 0):
            vocabulary[family] += 1 if total <= 0 else -1
    return at


@kernel
def _add_bags(
    memory: Ints, state: Ints, totals: Ints, vocabulary: Ints, starts: Ints, keys: Ints,
    counts: Int32s, classes: Int32s, weights: Ints, before: Ints, resume: int,
) -> int:  # fmt: skip
    """Returns -1 when done, or the feature to resume at once the table has grown."""
    slots = state[_SLOTS]
    for row in range(len(classes)):
        label, weight = classes[row] + 0, weights[row]
        for at in range(max(starts[row], resume), starts[row + 1] if weight else 0):
            look_ahead(memory, slots, keys, at)
            key, repeats = word(keys, at), weight * counts[unsigned(at)]
            cell = _bump(memory, slots, state, totals, vocabulary, key, label, repeats, weight)
            if cell < 0:
                return at
            if len(before):
                before[at] = (memory[cell + 1] >> 16) - weight
    return -1


@kernel
def _add_counts(
    memory: Ints, state: Ints, totals: Ints, vocabulary: Ints, keys: Ints, classes: Ints,
    occurrences: Ints, documents: Ints, resume: int,
) -> int:  # fmt: skip
    for at in range(resume, len(keys)):
        cell = keys[at], classes[at], occurrences[at], documents[at]
        if _bump(memory, state[_SLOTS], state, totals, vocabulary, *cell) < 0:
            return at
    return -1


@kernel
def _move(old: Ints, old_slots: int, memory: Ints, state: Ints) -> None:
    for source in range(0, 4 * old_slots, 4):
        first, end = cells_of(old, source)
        size = (end - first) >> 1
        if not size:
            continue
        slot = find(memory, state[_SLOTS], old[source])
        at, room = slot + 2, 2
        if size > 1:
            while room < size:
                room *= 2
            at = state[_TOP]
            state[_TOP] += 2 * room
        for index in range(4):
            memory[slot + index] = old[source + index]
        memory[slot + 1] = at << 16 | size
        for index in range(2 * size):
            memory[at + index] = old[first + index]
        state[_USED] += 1
        state[_CELLS] += size


@kernel
def _export(memory: Ints, slots: int, out: Ints) -> int:
    count = 0
    for slot in range(0, 4 * slots, 4):
        first, end = cells_of(memory, slot)
        for at in range(first, end, 2):
            if memory[at] or memory[at + 1] >> 16:
                out[0, count], out[1, count] = memory[slot], memory[at + 1] & LOW
                out[2, count], out[3, count] = memory[at], memory[at + 1] >> 16
                count += 1
    return count


@kernel
def _has(memory: Ints, slots: int, keys: Ints, found: Flags) -> None:
    for at in range(len(keys)):
        found[at] = memory[find(memory, slots, keys[at])] != 0
