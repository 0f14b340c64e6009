"""The features of a batch of records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.features.hashing import FULL_MASK, key_of, mix
from stream_nb.intrinsics import rarely
from stream_nb.jit import Flags, Floats, Int16s, Int32s, Ints, kernel, signed, unsigned
from stream_nb.settings import FEATURISER_VERSION

_FEW = 1023  # features; an index for this many keeps collisions rare in ordinary records


class Bags(NamedTuple):
    """Bags of words, as sparse rows: record `r` has keys[starts[r]:starts[r + 1]], each once."""

    starts: Ints
    keys: Ints
    counts: Int32s

    @classmethod
    def room(cls, records: int, features: int) -> Bags:
        return cls(
            np.zeros(records + 1, np.int64),
            np.empty(features, np.int64),
            np.empty(features, np.int32),
        )

    @classmethod
    def singles(cls, keys: Ints) -> Bags:
        return cls(np.arange(len(keys) + 1), keys, np.ones(len(keys), np.int32))

    @classmethod
    def side_by_side(cls, parts: Sequence[Bags]) -> Bags:
        """Join the bags that different fields gave for the same records."""
        if len(parts) == 1:
            return parts[0]
        starts = np.sum([part.starts for part in parts], axis=0)
        joined = cls.room(0, starts[-1])._replace(starts=starts)
        rows, ends = np.arange(len(starts) - 1), starts[:-1].copy()
        for part in parts:
            _append_rows(part, rows, ends, joined)
        return joined

    @classmethod
    def stack(cls, batches: Sequence[Bags]) -> Bags:
        """One batch's records after another's."""
        parts = [batch.trimmed() for batch in (cls.room(0, 0), *batches)]
        return cls(
            np.concatenate([[0], *(part.starts[1:] - part.starts[:-1] for part in parts)]).cumsum(),
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.counts for part in parts]),
        )

    def trimmed(self) -> Bags:
        end = self.starts[-1]
        return Bags(self.starts, self.keys[:end], self.counts[:end])

    def bound(self) -> int:
        """No bag has more keys than this."""
        return max(_longest(self.starts), _FEW) if len(self.keys) > _FEW else _FEW

    def totals(self) -> Ints:
        """Each bag's sum of counts."""
        totals = np.zeros(len(self.starts) - 1, np.int64)
        _add_up(self.starts, self.counts, totals)
        return totals

    def merged(self) -> Bags:
        """Add up the counts of keys that stand more than once in a bag, in place."""
        _merge(*self, np.zeros(4 << self.bound().bit_length(), np.int32))
        return self.trimmed()

    def take(self, rows: Ints) -> Bags:
        starts = np.concatenate([[0], np.cumsum(self.starts[rows + 1] - self.starts[rows])])
        taken = Bags.room(0, starts[-1])._replace(starts=starts)
        _append_rows(self, rows, starts[:-1].copy(), taken)
        return taken


class Features(NamedTuple):
    bags: Bags
    numbers: Floats  # [record, number field]; NaN where missing
    present: Flags  # [record, field]
    # For each of `Schema.vectors`, [record, element]: zeros where a record has none, and no
    # elements while the field has no length.
    vectors: tuple[Int16s, ...] = ()

    @classmethod
    def gather(cls, batches: Sequence[Features], rows: Ints) -> Features:
        """Some rows of the batches, which are numbered through. No other row is copied."""
        sizes = np.concatenate([np.diff(batch.bags.starts) for batch in batches])[rows]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        bags, order = Bags.room(0, starts[-1])._replace(starts=starts), np.argsort(rows)
        firsts = np.cumsum([0, *(batch.records for batch in batches)])
        places = np.split(order, np.searchsorted(rows[order], firsts[1:-1]))
        for batch, first, own in zip(batches, firsts, places, strict=False):
            _append_rows(batch.bags, rows[own] - first, starts[own], bags)
        numbers = np.concatenate([batch.numbers for batch in batches])[rows]
        present = np.concatenate([batch.present for batch in batches])[rows]
        by_field = zip(*(batch.vectors for batch in batches), strict=True)
        return cls(bags, numbers, present, tuple(_stacked(each)[rows] for each in by_field))

    @property
    def records(self) -> int:
        return len(self.present)

    def take(self, rows: Ints) -> Features:
        return self._with_rows(self.bags.take(rows), rows)

    def part(self, rows: slice) -> Features:
        """A view of some records, to be scored; its bags do not start at zero."""
        if rows.stop - rows.start == len(self.present):
            return self
        starts = self.bags.starts[rows.start : rows.stop + 1]
        return self._with_rows(self.bags._replace(starts=starts), rows)

    def sizes(self) -> Ints:
        """Each record's number of features, where two elements of a vector count as one."""
        sizes = np.diff(self.bags.starts)
        for vectors in self.vectors:
            sizes += np.count_nonzero(vectors, axis=1) // 2
        return sizes

    def identities(self, featuriser: int = FEATURISER_VERSION) -> Ints:
        """A key for each record, equal where the model cannot tell two records apart."""
        identities, numbers = np.empty(self.records, np.int64), self.numbers.view(np.int64)
        _identify(*self.bags, numbers, self.present, featuriser > 1, identities)
        for vectors in self.vectors:
            _identify_vectors(vectors, identities)
        return identities

    def _with_rows(self, bags: Bags, rows: Ints | slice) -> Features:
        vectors = self.vectors and tuple(each[rows] for each in self.vectors)
        return Features(bags, self.numbers[rows], self.present[rows], vectors)


def _stacked(batches: Sequence[Int16s]) -> Int16s:
    length = max(batch.shape[1] for batch in batches)
    return np.concatenate([b if b.size else np.zeros((len(b), length), np.int16) for b in batches])


@kernel
def _longest(starts: Ints) -> int:
    longest = 0
    for row in range(len(starts) - 1):
        longest = max(longest, starts[row + 1] - starts[row])
    return longest


@kernel
def _add_up(starts: Ints, counts: Int32s, totals: Ints) -> None:
    for row in range(len(totals)):
        for at in range(starts[row], starts[row + 1]):
            totals[row] += counts[unsigned(at)]


@kernel
def _merge(starts: Ints, keys: Ints, counts: Int32s, seen: Int32s) -> None:
    """`seen` holds positions plus one, so those from earlier bags read as free unerased."""
    start = end = 0
    for row in range(len(starts) - 1):
        first = end
        for at in range(start, starts[row + 1]):
            key, count = keys[unsigned(at)], counts[unsigned(at)]
            slot = unsigned(key * 0x9E3779B1 >> 7 & len(seen) - 1)
            while rarely(seen[slot] > first):
                if keys[unsigned(seen[slot] - 1)] == key:
                    counts[unsigned(seen[slot] - 1)] += count
                    break
                slot = unsigned(signed(slot) + 1 & len(seen) - 1)
            else:
                keys[unsigned(end)], counts[unsigned(end)] = key, count
                seen[slot] = end = end + 1
        start, starts[row + 1] = starts[row + 1], end


@kernel
def _append_rows(source: Bags, rows: Ints, ends: Ints, out: Bags) -> None:
    """Copy each of `rows` to its place in `ends`, which moves on."""
    starts, keys, counts = source
    for index in range(len(rows)):
        start, end = starts[rows[index]], ends[index]
        ends[index] += starts[rows[index] + 1] - start
        for at in range(ends[index] - end):
            out.keys[unsigned(end + at)] = keys[unsigned(start + at)]
            out.counts[unsigned(end + at)] = counts[unsigned(start + at)]


@kernel
def _identify(
    starts: Ints, keys: Ints, counts: Int32s, numbers: Ints, present: Flags, rehash: bool, out: Ints
) -> None:
    """Hash a sum over the bag, which has no order, and then the rest.

    Without `rehash`, as in featuriser 1, records that swap values between fields have equal sums.
    """
    for row in range(len(out)):
        total = unsigned(0)
        for at in range(starts[row], starts[row + 1]):
            key = keys[unsigned(at)]
            total += unsigned(mix(key, 0) if rehash else key) * unsigned(counts[unsigned(at)])
        state = mix(0, total)
        for column in range(numbers.shape[1]):
            state = mix(state, numbers[row, column])
        for field in range(present.shape[1]):
            state = mix(state, present[row, field])
        out[row] = key_of(0, mix(state, 0), FULL_MASK)


@kernel
def _identify_vectors(vectors: Int16s, identities: Ints) -> None:
    """Zeros add nothing, so a record with no vector is the same whatever the field's length."""
    for row in range(len(vectors)):
        total = unsigned(0)
        for at in range(vectors.shape[1]):
            total += unsigned(mix(at, 0)) * unsigned(signed(vectors[row, at]))
        identities[row] = key_of(0, mix(mix(identities[row], total), 0), FULL_MASK)
