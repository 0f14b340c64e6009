"""The inputs that self-weighting is fitted on, with how often each was learned in each class.

The sample proper is a bottom-k sample: the distinct inputs whose identities, which are hashes, lie
below a ceiling that falls as the stream grows. It does not depend on order or sharding, and a
correction finds its original. Two more sets of inputs are kept from above the ceiling:

- The most frequent, for `floods`. They are found by a majority vote (Boyer and Moore) in each of
  a few hash buckets, and counted from then on.
- A reserve of those that the falling ceiling has passed. It stands in when most of the sample has
  been retracted, as after a flood of junk.
"""

import array
from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Bags, Features
from stream_nb.features.hashing import HASH_BITS
from stream_nb.jit import Flags, Floats, Int32s, Ints, kernel
from stream_nb.model.table import CountColumns, Table

INPUTS = 4096
_FEATURES = 4_000_000  # long documents and vectors fill this first, and so keep fewer inputs
_SHORT_TIMES, _SHORT_FEATURES = 2, 1_200_000  # so many times the inputs are kept, within so many
_LARGEST = _FEATURES // 16  # features of one input, which would otherwise crowd out the rest
_SPARE = 1.25  # times the sample is kept, so that it stays whole when a fifth is retracted
_DEPLETED = 0.4  # of its size; a sample with less is filled up to that from the reserve
_BUCKETS, _VOTES, _FREQUENT_COPIES, _FREQUENT_INPUTS = 256, 8, 32, 64
_MOST_RETRACTIONS = 2_000_000  # remembered for merges
_FEW_CANDIDATES = 1000  # features, which are not worth a selection of their own
_NO_CEILING = 2 << HASH_BITS


class SampledInputs(NamedTuple):
    identities: Ints  # ascending
    features: Features
    copies: CountColumns  # keyed by identity
    ceiling: int  # the copies of every input below this are all counted
    retracted: Ints | None = None  # every identity that lost a copy, where that is known

    def fitted(self) -> int:
        """How many inputs, from the first, the weights are fitted on."""
        sizes = self.features.sizes()
        whole = min(_room(sizes, 1), int(np.searchsorted(self.identities, self.ceiling)))
        return max(whole, _room(sizes, _DEPLETED))

    def trained(self) -> int:
        """Likewise for the correction, which takes more of them where they are short."""
        below = int(np.searchsorted(self.identities, self.ceiling))
        return max(self.fitted(), min(_larger_room(self.features.sizes(), 1), below))

    def copies_of(self, identities: Ints, classes: int) -> Ints:
        """[input, class], for ascending identities."""
        return _by_class(self.copies, identities, classes)

    def all_copies(self) -> Floats:
        """[input] -> its copies in all classes, whatever their sign."""
        rows = np.searchsorted(self.identities, self.copies.keys)
        return np.bincount(rows, np.abs(self.copies.occurrences), len(self.identities))


class Sample:
    def __init__(self, nothing: Features) -> None:
        self._ceiling, self._depleted = _NO_CEILING, False
        self._copies = Table(1)
        # The first batch is what was last selected; the rest are candidates.
        self._batches = [(np.empty(0, np.int64), nothing)]
        self._candidates, self._changed = 0, False
        self._votes = np.zeros((_BUCKETS, 2), np.int64)  # an identity and its lead
        self._retracted, self._knows_retractions = array.array("q"), True
        self._has_undone = False

    def widen(self, classes: int) -> None:
        self._copies.widen(classes)

    def offer(
        self,
        features: Features,
        identities: Ints,
        classes: Int32s,
        weights: Ints,
        undoing: bool = False,
    ) -> None:
        """Records that are `undoing` earlier ones leave nothing here, not even an identity."""
        chosen, starts = np.empty(len(identities), np.bool_), features.bags.starts
        votes = np.zeros_like(self._votes) if undoing else self._votes
        depleted = self._depleted and not undoing
        retracts = _choose(identities, starts, weights, self._ceiling, depleted, votes, chosen)
        if undoing:
            chosen |= self._copies.has(identities)
            buckets = identities & _BUCKETS - 1
            self._votes[buckets[self._votes[buckets, 0] == identities]] = 0
            self._has_undone = True
        elif retracts:
            lost = np.flatnonzero(weights < 0)
            chosen[lost] |= self._copies.has(identities[lost])
            self._remember(identities[lost])
        if not len(rows := chosen.nonzero()[0]):
            return
        new = rows[~self._copies.has(identities[rows])]
        self._copies.add(Bags.singles(identities[rows]), classes[rows], weights[rows])
        self._changed = True
        if len(new):
            self._batches.append((identities[new], features.take(new)))
            self._candidates += _room_taken(self._batches[-1][1]) + len(new)
            if self._candidates > max(_room_taken(self._batches[0][1]) // 2, _FEW_CANDIDATES):
                self._select()

    def merge(self, other: SampledInputs) -> None:
        """Above the lower ceiling, one side may have retracted an input that only the other has."""
        ours = self.inputs().identities
        if other.retracted is None:
            stale = np.concatenate([ours, other.identities]) if len(ours) else ours
            self._knows_retractions = False
        else:
            stale = np.concatenate([self._retracted, other.retracted])
            self._remember(other.retracted)
        self._ceiling = min(self._ceiling, other.ceiling)
        self._copies.add_counts(other.copies)
        self._batches.append((other.identities, other.features))
        self._select(stale)

    def inputs(self) -> SampledInputs:
        if self._changed:
            self._select()
        retracted = np.array(self._retracted, np.int64) if self._knows_retractions else None
        return SampledInputs(*self._batches[0], self._copies.export(), self._ceiling, retracted)

    def copies_of(self, identities: Ints) -> Ints:
        return _by_class(self._copies.export(), identities, len(self._copies.totals))

    def _remember(self, retracted: Ints) -> None:
        if len(self._retracted) + len(retracted) > _MOST_RETRACTIONS:
            self._retracted, self._knows_retractions = array.array("q"), False
        self._retracted.frombytes(retracted[-_MOST_RETRACTIONS:].tobytes())

    def _select(self, stale: Ints | None = None) -> None:
        """Keep the sample, the frequent inputs and the reserve. `stale` ones leave the reserve."""
        offered, batches = zip(*self._batches, strict=True)
        identities, rows = np.unique(np.concatenate(offered), return_index=True)
        sizes = np.concatenate([each.sizes() for each in batches])[rows]
        copies = self._copies.export()
        if self._has_undone:  # above the ceiling, more copies can be undone than were counted
            copies = copies.where((copies.keys < self._ceiling) | (copies.occurrences > 0))
        owners = np.searchsorted(identities, copies.keys)
        amounts = np.bincount(owners, np.abs(copies.occurrences), len(rows))

        kept = (amounts > 0) & (identities < self._ceiling)
        if len(passed := np.flatnonzero(kept)[_larger_room(sizes[kept], _SPARE) :]):
            self._ceiling, kept[passed] = int(identities[passed[0]]), False

        frequent = np.flatnonzero(~kept & (amounts >= _FREQUENT_COPIES))
        frequent = frequent[np.argsort(-amounts[frequent], kind="stable")[:_FREQUENT_INPUTS]]
        kept[frequent[np.cumsum(sizes[frequent]) <= _FEATURES // 4]] = True

        spare = ~kept & (np.bincount(owners, copies.occurrences, len(rows)) > 0)
        reserve = np.flatnonzero(spare if stale is None else spare & ~np.isin(identities, stale))
        # Candidates only fill vacancies, or a flood would push out all that came before it. The low
        # bits of an identity are as good as a second hash.
        order = np.lexsort([identities[reserve] & 0xFFFF, rows[reserve] >= len(offered[0])])
        reserve = reserve[order][:INPUTS]
        kept[reserve[np.cumsum(sizes[reserve]) <= _FEATURES // 4]] = True

        self._copies = Table(1, len(self._copies.totals), room=3 * int(kept.sum()))
        self._copies.add_counts(copies.where(kept[owners]))
        self._batches = [(identities[kept], Features.gather(batches, rows[kept]))]
        self._depleted = _room(sizes[kept], _DEPLETED) == np.count_nonzero(kept)
        self._candidates, self._changed = 0, False


def _room_taken(features: Features) -> int:
    return len(features.bags.keys) + sum(each.size for each in features.vectors) // 2


def _room(sizes: Ints, share: float) -> int:
    """How many inputs of these sizes, from the first, fit in that share of a sample."""
    by_features = int(np.searchsorted(np.cumsum(sizes), share * _FEATURES, "right"))
    return min(int(share * INPUTS), by_features)


def _larger_room(sizes: Ints, share: float) -> int:
    by_features = int(np.searchsorted(np.cumsum(sizes), share * _SHORT_FEATURES, "right"))
    return max(_room(sizes, share), min(int(share * _SHORT_TIMES * INPUTS), by_features))


def _by_class(copies: CountColumns, identities: Ints, classes: int) -> Ints:
    cells = copies.where(np.isin(copies.keys, identities))
    table = np.zeros((len(identities), classes), np.int64)
    table[np.searchsorted(identities, cells.keys), cells.classes] = cells.occurrences
    return table


@kernel
def _choose(
    identities: Ints,
    starts: Ints,
    weights: Ints,
    ceiling: int,
    depleted: bool,
    votes: Ints,
    chosen: Flags,
) -> bool:
    """Mark the records whose copies are to be counted. Returns whether any weight is negative."""
    retracts = False
    for row, identity in enumerate(identities):
        bucket, weight = identity & _BUCKETS - 1, abs(weights[row])
        lead = votes[bucket, 1] + (weight if votes[bucket, 0] == identity else -weight)
        votes[bucket, 0], votes[bucket, 1] = identity if lead < 0 else votes[bucket, 0], abs(lead)
        retracts |= weights[row] < 0
    for row, identity in enumerate(identities):
        bucket = identity & _BUCKETS - 1
        frequent = (votes[bucket, 0] == identity) & (votes[bucket, 1] >= _VOTES)
        wanted = (identity < ceiling) | frequent | depleted & (weights[row] > 0)
        chosen[row] = wanted & (weights[row] != 0) & (starts[row + 1] - starts[row] <= _LARGEST)
    return retracts
