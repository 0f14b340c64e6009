"""What pairs of fields say beyond the fields alone.

Of the n records in a class, n_a have a record's value of one field, n_b its value of another, and
n_ab both. If the fields were independent, n_ab would be near n_a n_b / n. The evidence is

    sum over pairs of log((n_ab + 1/2) / (n_a n_b / n + 1/2))

which is pointwise mutual information, shrunk toward zero where counts are small. Each resolution
of `features.pairs` is one component. See Chow and Liu (1968), "Approximating discrete probability
distributions with dependence trees", where a tree of such terms is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Bags, Features
from stream_nb.features.hashing import HASH_BITS, family_of
from stream_nb.features.pairs import PairLayout, place_of
from stream_nb.jit import Floats, Ints, inlined, kernel, unsigned
from stream_nb.model.store import LOW, Store, cells_of, locate, word

_PSEUDOCOUNT = 0.5
_NOTHING_LEFT_OUT = np.empty((0, 0), np.int64)


class Interactions(NamedTuple):
    layout: PairLayout
    store: Store
    sizes: Ints  # [class] -> n

    def terms(self, features: Features, left_out: Ints | None = None) -> Floats:
        """[record, resolution, class], without left_out[record, class] copies of each record."""
        out = np.zeros((features.records, self.layout.resolutions, len(self.sizes)))
        for rows, bags in self.layout.blocks(features):
            self._add(bags, _NOTHING_LEFT_OUT if left_out is None else left_out[rows], out[rows])
        return out

    def terms_by_pair(self, record: Features) -> tuple[Ints, Floats]:
        """The place of each of one record's pairs, and its term as [pair, resolution, class]."""
        layout, ((_, (_, keys, _)),) = self.layout, self.layout.blocks(record)
        places, resolutions = layout.places(keys), (keys >> HASH_BITS) - 1 - layout.first_family
        by_place = np.zeros((layout.resolutions, len(layout.left)), np.int64)
        by_place[resolutions, places] = keys
        places, resolutions = (each[places >= layout.columns] for each in (places, resolutions))
        # Each pair is scored as a record of its own, after its two values.
        own = by_place[resolutions, [layout.left[places], layout.right[places], places]].T.ravel()
        bags = Bags.singles(own)._replace(starts=np.arange(0, len(own) + 1, 3))
        out = np.zeros((len(places), layout.resolutions, len(self.sizes)))
        self._add(bags, _NOTHING_LEFT_OUT, out)
        return places, out

    def _add(self, bags: Bags, left_out: Ints, out: Floats) -> None:
        entries = np.empty(max(self.layout.size, 3), np.int64)
        scratch = np.empty((self.layout.columns + 3, len(self.sizes)))
        _add_terms(self, bags, left_out, entries, scratch, out)


@inlined
def _count(heap: Ints, cell: int, left_out: Ints, row: int) -> tuple[int, int]:
    """A cell's class and count."""
    label = unsigned(word(heap, cell + 1) & LOW)
    return label, max(word(heap, cell) - (left_out[row, label] if len(left_out) else 0), 0)


@kernel
def _add_terms(
    model: Interactions, bags: Bags, left_out: Ints, entries: Ints, scratch: Floats, out: Floats
) -> None:
    """Numerators and denominators are multiplied up, as many as a float holds, to spare logarithms.

    `scratch` has n_a / sqrt(n * pseudocount) for each column a, and three more rows.
    """
    layout, heap, classes = model.layout, model.store.heap, len(model.sizes)
    scales, observed, expected = scratch[-3], scratch[-2], scratch[-1]
    largest = 1
    for size in model.sizes:
        largest = max(largest, size)
    run = int(600 / math.log(1 + largest / _PSEUDOCOUNT))
    for row in range(len(out)):
        for label in range(classes):
            size = model.sizes[label] - (left_out[row, label] if len(left_out) else 0)
            scales[label] = 1 / math.sqrt(size * _PSEUDOCOUNT) if size > 0 else 0.0
        start, end = bags.starts[row], bags.starts[row + 1]
        locate(model.store, bags.keys, start, end, entries)
        at = start
        while at < end:
            family, stop = family_of(word(bags.keys, at)), min(at + run, end)
            for label in range(classes):
                observed[label] = expected[label] = 1.0
            while at < stop and family_of(word(bags.keys, at)) == family:
                place = unsigned(place_of(word(bags.keys, at), layout.bits))
                (cell, last), at = cells_of(heap, word(entries, at - start)), at + 1
                left, right = unsigned(layout.left[place]), unsigned(layout.right[place])
                if left == right:
                    for label in range(classes):
                        scratch[left, label] = 0.0
                    while cell < last:
                        (own, count), cell = _count(heap, cell, left_out, row), cell + 2
                        scratch[left, own] = count * scales[own]
                    continue
                for label in range(classes):
                    expected[label] *= 1 + scratch[left, label] * scratch[right, label]
                while cell < last:
                    (own, count), cell = _count(heap, cell, left_out, row), cell + 2
                    observed[own] *= 1 + count / _PSEUDOCOUNT
            for label in range(classes):
                # Only a correction that came before its original makes a count pass the size.
                ratio = min(observed[label], 1e300) / min(expected[label], 1e300)
                out[row, family - layout.first_family, label] += math.log(ratio)
