"""The inputs that self-weighting is fitted on: the distinct ones with the smallest hashes.

This is a bottom-k sample: it does not depend on order or sharding, and a correction finds its
original.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Bags, Features
from stream_nb.features.hashing import HASH_BITS
from stream_nb.jit import Int32s, Ints
from stream_nb.model.table import CountColumns, Table

INPUTS = 4096
_FEATURES = 4_000_000  # long documents and images fill this first, and so keep fewer inputs


class Entries(NamedTuple):
    identities: Ints  # ascending
    features: Features
    copies: CountColumns  # how often each input was learned, by class
    ceiling: int  # no identity from here up can ever belong


class Sample:
    def __init__(self, nothing: Features) -> None:
        self._ceiling = 2 << HASH_BITS
        self._copies = Table(1)
        # The first batch is the selected sample; the rest are candidates.
        self._batches = [(np.empty(0, np.int64), nothing)]
        self._candidates = 0

    def widen(self, classes: int) -> None:
        self._copies.widen(classes)

    def offer(self, features: Features, identities: Ints, classes: Int32s, weights: Ints) -> None:
        rows = ((identities < self._ceiling) & (weights != 0)).nonzero()[0]
        if not len(rows):
            return
        new = rows[~self._copies.has(identities[rows])]
        self._copies.add(Bags.singles(identities[rows]), classes[rows], weights[rows])
        if len(new):
            self._batches.append((identities[new], features.take(new)))
            self._candidates += len(self._batches[-1][1].bags.keys) + len(new)
            if self._candidates > len(self._batches[0][1].bags.keys) // 2:
                self._select()

    def merge(self, entries: Entries) -> None:
        self._ceiling = min(self._ceiling, entries.ceiling)
        self._copies.add_counts(entries.copies)
        self._batches.append((entries.identities, entries.features))
        self._select()

    def entries(self) -> Entries:
        if len(self._batches) > 1:
            self._select()
        return Entries(*self._batches[0], self._copies.export(), self._ceiling)

    def _select(self) -> None:
        offered = np.concatenate([identities for identities, _ in self._batches])
        features = Features.stack([features for _, features in self._batches])
        identities, rows = np.unique(offered, return_index=True)
        sizes = np.cumsum(np.diff(features.bags.starts)[rows])
        fitting = int(np.searchsorted(sizes, _FEATURES, "right"))
        kept = min(INPUTS, fitting, int(np.searchsorted(identities, self._ceiling)))
        if kept < len(identities):
            self._ceiling = min(self._ceiling, int(identities[kept]))
            copies, classes = self._copies.export(), len(self._copies.totals)
            self._copies = Table(1)
            self._copies.widen(classes)
            self._copies.add_counts(copies.where(copies.keys < self._ceiling))
        self._batches, self._candidates = [(identities[:kept], features.take(rows[:kept]))], 0
