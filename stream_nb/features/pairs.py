"""Pairs of fields: the joint values of categories and binned numbers, in a bounded space of keys.

A number is binned at four resolutions, and each has a family. Every pair of columns has its own
slots there, so an id with endless values crowds no other pair. A column is also paired with
itself, which counts its values alone.

    key = family | place in the layout << bits | hash of the two values

These keys follow from a record's other features. So they are made when they are needed, a few
records at a time, and no batch or sample holds them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Bags, Features
from stream_nb.features.hashing import FULL_MASK, family_of, key_of, mix
from stream_nb.jit import Floats, Ints, inlined, kernel, signed, unsigned

FAMILY = "pair of fields"
RESOLUTIONS, _BITS_APART = 4, 3  # a bin keeps 0, 3, 6 or 9 bits of a number's mantissa

_MOST_PAIRS = 32 * 31 // 2
_SLOTS, _FEWEST_BITS = 1 << 20, 4  # in all of a model's pairs; and those of one pair's slots
_BLOCK_KEYS = 1 << 16


class PairLayout(NamedTuple):
    """Columns are the categories, then the numbers."""

    left: Ints  # [place] -> a column. Place c has column c with itself
    right: Ints
    columns: int
    first_category: int  # its family; those of the others follow
    first_family: int
    resolutions: int
    bits: int

    @classmethod
    def of(cls, categories: range, numbers: int, family: int, hash_bits: int | None) -> PairLayout:
        """Past `_MOST_PAIRS`, the columns stand in a ring and each is paired with the nearest."""
        columns, resolutions = len(categories) + numbers, RESOLUTIONS if numbers else 1
        left, right = np.triu_indices(columns, 1)
        if len(left) > _MOST_PAIRS:
            near = np.minimum(right - left, columns + left - right) <= max(
                _MOST_PAIRS // columns, 1
            )
            left, right = left[near], right[near]
        left, right = (np.concatenate([np.arange(columns), each]) for each in (left, right))
        slots = min(_SLOTS // resolutions, 1 << (hash_bits or 32)) // len(left)
        bits = max(slots.bit_length() - 1, _FEWEST_BITS)
        return cls(left, right, columns, categories.start, family, resolutions, bits)

    @property
    def size(self) -> int:
        """The most keys that a record can have."""
        return len(self.left) * self.resolutions

    def places(self, keys: Ints) -> Ints:
        return (keys & FULL_MASK) >> self.bits

    def blocks(self, features: Features) -> Iterator[tuple[slice, Bags]]:
        """The records' keys, by resolution and then place. Each block overwrites the one before."""
        records, step = features.records, max(_BLOCK_KEYS // self.size, 1)
        keys = np.empty(min(step, records) * self.size, np.int64)
        ones, values = np.ones(len(keys), np.int32), np.empty((2, self.columns), np.int64)
        for start in range(0, records, step):
            part = features.part(rows := slice(start, min(start + step, records)))
            bags = Bags(np.zeros(part.records + 1, np.int64), keys, ones)
            _pair(self, part.bags, part.numbers, part.numbers.view(np.int64), values, bags)
            yield rows, bags.trimmed()


@inlined
def place_of(key: int, bits: int) -> int:
    return (key & FULL_MASK) >> bits


@kernel
def _pair(
    layout: PairLayout, bags: Bags, numbers: Floats, patterns: Ints, values: Ints, out: Bags
) -> None:
    """A value's hash is odd, or zero where it is missing.

    A finer bin says nothing new of a category, or of a round number that the coarser bin holds
    exactly. Two such values are not paired again, which spares whole numbers most of the work.
    """
    hashes, is_new, count = values[0], values[1], 0
    categories, shift = layout.columns - numbers.shape[1], unsigned(64 - layout.bits)
    for row in range(len(numbers)):
        for column in range(categories):
            hashes[column] = 0
        for at in range(bags.starts[row], bags.starts[row + 1] if categories else 0):
            column = family_of(bags.keys[at]) - layout.first_category
            if 0 <= column < categories:
                hashes[column] = mix(bags.keys[at], 0) | 1
        for resolution in range(layout.resolutions):
            kept = _BITS_APART * resolution
            for column in range(layout.columns):
                is_new[column], field = resolution == 0, column - categories
                if field >= 0:
                    pattern = patterns[row, field]
                    is_new[column] |= pattern << 12 + kept - _BITS_APART != 0
                    hashed = mix(mix(column, pattern >> 52 - kept), is_new[column]) | 1
                    hashes[column] = 0 if np.isnan(numbers[row, field]) else hashed
            for place in range(len(layout.left)):
                left, right = unsigned(layout.left[place]), unsigned(layout.right[place])
                product = unsigned(hashes[left]) * unsigned(hashes[right])
                slot = place << layout.bits | signed(product >> shift)
                out.keys[unsigned(count)] = key_of(
                    layout.first_family + resolution, slot, FULL_MASK
                )
                count += (product != 0) & (is_new[left] | is_new[right] | (left == right))
        out.starts[row + 1] = count
