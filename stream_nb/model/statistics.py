"""The sufficient statistics: all that learning adds up, the same in any order of records."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import StreamNBError
from stream_nb.features.batch import Bags, Features
from stream_nb.features.featuriser import families_of
from stream_nb.features.hashing import FULL_MASK, mix
from stream_nb.jit import Flags, Int32s, Ints, kernel, unsigned
from stream_nb.model import moments
from stream_nb.model.floods import Floods
from stream_nb.model.sample import Sample, SampledInputs
from stream_nb.model.sums import Sums
from stream_nb.model.table import CountColumns, PackedCounts, Table, narrowed
from stream_nb.model.vectors import LARGEST_PRODUCT
from stream_nb.settings import BUCKETS, Schema, WindowSize

# Sums of weights, and of weights times feature counts, that no 64-bit counter overflows under.
MOST_RECORDS, MOST_OCCURRENCES = 10**13, 10**18
NO_BUCKET = -(2**60)  # the newest of a window that has no record
_CEILING_STEP = 1 << 28  # of 2**50 identities; one input in four million lies in a step


class Examples(NamedTuple):
    """A batch of labeled records. A rejected one has weight 0 and label -1."""

    features: Features
    names: list[str]
    labels: Int32s  # indices into `names`
    was: Int32s  # the label to take each record from, or -1
    weights: Ints
    undoing: bool = False  # they were learned before, and are to leave no trace
    times: Ints | None = None  # in milliseconds since 1970, if a window needs them

    def take(self, rows: Ints) -> Examples:
        taken = self.labels[rows], self.was[rows], self.weights[rows]
        times = None if self.times is None else self.times[rows]
        return Examples(self.features.take(rows), self.names, *taken, self.undoing, times)

    def leave_out(self, rows: Flags) -> None:
        self.weights[rows], self.labels[rows], self.was[rows] = 0, -1, -1

    def undone(self) -> Examples:
        """To learn these is to subtract what the originals added."""
        return self._replace(weights=-self.weights, undoing=True)


class StatisticsCopy(NamedTuple):
    """Statistics as plain values, to store or to add to another."""

    schema: Schema
    records: int
    classes: list[str]
    sums: Sums
    counts: PackedCounts
    sample: SampledInputs
    window: WindowCopy | None = None  # if the rest is the sum of a window's buckets

    @property
    def sizes(self) -> Ints:
        return self.sums.sizes

    def digest(self) -> str:
        """A fingerprint of the fields and of every count that is not zero, by class name."""
        lanes = np.zeros((len(self.classes), 2), np.uint64)
        for columns in self.counts.columns():
            _fingerprint(columns, lanes)
        schema = self.schema
        versions = [schema.featuriser] if schema.featuriser > 1 else []
        digest = hashlib.sha256(
            msgspec.json.encode([schema.canonical, schema.hash_bits, *versions])
        )
        for name, at in sorted((name, at) for at, name in enumerate(self.classes)):
            words = np.concatenate([lanes[at].view(np.int64), self.sums.words(at)])
            if words.any():
                digest.update(msgspec.json.encode(name) + words.astype("<i8").tobytes())
        for at, (_, products) in enumerate(self.sums.vectors):
            if products.any():
                digest.update(b"%d" % at + products.astype("<i8").tobytes())
        return digest.hexdigest()

    def without_traces(self) -> StatisticsCopy:
        """The same counts, with nothing left of records that were undone.

        That is the name of a class that they alone had, and the sample's ceiling, which is the
        hash of some input.
        """
        used, copies = self.sums.used(), self.sample.copies
        used[copies.classes] = True
        for block in self.counts.blocks:
            used[block.classes] = True
        index, blocks = used.cumsum() - 1, self.counts.blocks
        if not used.all():
            blocks = [each._replace(classes=narrowed(index[each.classes])) for each in blocks]
        sample = self.sample._replace(
            copies=copies._replace(classes=index[copies.classes]),
            ceiling=self.sample.ceiling & -_CEILING_STEP,
        )
        classes, counts = list(compress(self.classes, used)), PackedCounts(blocks)
        if window := self.window:
            buckets = [b._replace(statistics=b.statistics.without_traces()) for b in window.buckets]
            window = window._replace(buckets=buckets)
        parts = classes, self.sums.copy(used), counts, sample, window
        return StatisticsCopy(self.schema, self.records, *parts)

    def magnitudes(self) -> tuple[float, float]:
        """The largest counter of records, and the sum of occurrences, whatever their signs."""
        blocks, sample = self.counts.blocks, self.sample
        sizes, digits, _, vectors = self.sums
        counters = sizes, digits >> moments.DIGIT_BITS, *(b.documents for b in blocks)
        records = max(np.abs(each, dtype=np.float64).max(initial=0) for each in counters)
        occurrences = sum(np.abs(block.occurrences, dtype=np.float64).sum() for block in blocks)
        occurrences += sum(np.abs(v.products, dtype=np.float64).max(initial=0) for v in vectors)
        sampled = (sample.all_copies() * np.maximum(sample.features.bags.totals(), 1)).sum()
        return float(records), float(max(occurrences, sampled))


class WindowPosition(NamedTuple):
    """How far a window has moved, and what it has passed over."""

    size: WindowSize
    newest: int = NO_BUCKET
    rows: int = 0
    late: int = 0
    early: int = 0

    @property
    def span(self) -> tuple[int, int] | None:
        """Its first time or row, and the one after its last."""
        if self.newest == NO_BUCKET:
            return None
        start, end = self.size.start(self.newest - BUCKETS), self.size.start(self.newest + 1)
        return (max(start, 0), self.rows) if self.size.in_rows else (start, end)


class BucketCopy(NamedTuple):
    number: int
    earliest: int
    statistics: StatisticsCopy


class WindowCopy(NamedTuple):
    position: WindowPosition
    buckets: list[BucketCopy]


class Statistics:
    """All but the sample is what is scored, and so lacks the excess of any floods."""

    def __init__(self, schema: Schema, families: int) -> None:
        self.schema = schema
        self.records = self.undone = 0  # the first is net of the second
        self.changes = 0  # rises with each change to the sums; with vectors, by its records
        self.classes: dict[str, int] = {}
        self.sums = Sums.empty(schema)
        self.table, self.pairs = Table(families), families_of(schema)[1]
        self.sample = self._empty_sample()
        self.floods: Floods | None = None
        self._histogram: Table | None = None
        self._magnitudes = 0.0, 0.0  # no less than those of a copy

    @property
    def sizes(self) -> Ints:
        return self.sums.sizes

    def learn(self, examples: Examples) -> None:
        """Past the limit of the counters, raise an error and change nothing."""
        features, names, labels, was, weights, undoing, _ = examples
        used, totals = np.zeros(len(names) + 1, np.bool_), features.bags.totals()
        if self.pairs or features.vectors:
            totals += LARGEST_PRODUCT * len(features.vectors) + (
                self.pairs.size if self.pairs else 0
            )
        records, corrections, weight, occurrences = _survey(labels, was, weights, totals, used)
        self._check_room(weight, occurrences)
        index = np.zeros(len(used), np.int32)
        index[used] = self.add_classes(name for name, on in zip(names, used, strict=False) if on)
        identities, changes = features.identities(self.schema.featuriser), [(labels, weights)]
        if corrections:
            changes.append((was, np.where(was >= 0, -weights, 0)))
        for codes, amounts in changes:
            self._count(features, classes := index[codes], amounts)
            self.sample.offer(features, identities, classes, amounts, undoing)
        self.records += -records if undoing else records
        self.undone += records * undoing
        if self.floods and len(self.floods.find(identities)[0]):
            self._recount(self.floods)

    def merge(self, other: StatisticsCopy) -> None:
        if self.classes:
            self._check_room(*other.magnitudes())
        else:  # what was stored under a higher limit still opens
            self._magnitudes = other.magnitudes()
        index = np.array(self.add_classes(other.classes), np.int64)
        self.records += other.records
        self._add_sums(other.sums, index, 1)
        self.table.add_packed(other.counts, index)
        self._merge_sample(other.sample, index)
        self._histogram = None
        if self.floods:
            self._recount(self.floods)

    def subtract(self, other: Statistics) -> Iterator[None]:
        """Take away a part that was added, a slice for each step. The sample is left as it is."""
        index = np.array(self.add_classes(other.classes), np.int64)
        self.records, self.undone = self.records - other.records, self.undone + abs(other.records)
        self._add_sums(other.sums, index, -1)
        for keys, classes, occurrences, documents in other.table.slices():
            self._histogram = None
            self.table.add_counts(CountColumns(keys, index[classes], -occurrences, -documents))
            yield

    def resample(self, parts: Iterable[Statistics]) -> None:
        """Make the sample anew, from those of the parts that these statistics are the sum of."""
        self.sample = self._empty_sample()
        for part in parts:
            self._merge_sample(part.sample.inputs(), np.array(self.add_classes(part.classes), int))

    def export(self) -> StatisticsCopy:
        """Every count, with the excess of floods added back."""
        sums, excess = self.sums, None
        if self.floods:
            excess = Statistics(self.schema, len(self.table.vocabulary))
            index = np.array(excess.add_classes(self.classes), np.int64)
            excess._count_copies(self.floods.features, self.floods.excess)
            sums = excess.sums.plus(sums, index)
        counts, classes = self.table.packed(excess.table if excess else None), list(self.classes)
        parts = classes, sums.copy(), counts, self.sample.inputs()
        return StatisticsCopy(self.schema, self.records, *parts)

    def table_of(self, copy: StatisticsCopy) -> Table:
        """A table like this one, from a copy just made, with no cell that has fallen to zero."""
        table = Table(len(self.table.vocabulary), len(copy.classes))
        table.add_packed(copy.counts, np.arange(len(copy.classes)))
        if self.floods:
            rows, classes = np.nonzero(excess := self.floods.excess)
            features, weights = self.floods.features.take(rows), -excess[rows, classes]
            table.add(features.bags, classes.astype(np.int32), weights)
            self._count_pairs(table, features, classes.astype(np.int32), weights)
        return table

    def class_sizes(self) -> Ints:
        return self.sizes[:, 0] + (self.floods.excess.sum(axis=0) if self.floods else 0)

    def discount(self, identities: Sequence[int], scored: int) -> None:
        """Treat these sampled inputs, and no others, as floods."""
        if self.floods:
            self._count_copies(self.floods.features, self.floods.excess)
        self.floods = None
        if identities:
            floods = Floods.of(self.sample.inputs(), list(identities), scored)
            if len(floods.identities):
                self._recount(floods)

    def histogram(self) -> CountColumns:
        """How many features have each document count, keyed by family and that count.

        Only Bernoulli scoring needs it, so it is kept current only once it has been asked for.
        """
        if self._histogram is None:
            counts, histogram = self.table.export(), Table(len(self.table.vocabulary))
            ones = np.ones(len(counts.keys), np.int64)
            self._add_to_histogram(histogram, counts.keys, counts.classes, counts.documents, ones)
            self._histogram = histogram
        cells = self._histogram.export()
        if self._histogram.cells > 4 * len(cells.keys) + 1000:  # counts that no feature has now
            histogram = Table(len(self.table.vocabulary), len(self.classes))
            histogram.add_counts(cells)
            self._histogram = histogram
        return cells

    def add_classes(self, names: Iterable[str]) -> list[int]:
        """Returns the index of each, whether it was new or not."""
        indices = [self.classes.setdefault(name, len(self.classes)) for name in names]
        if len(self.classes) > len(self.sizes):
            self.sums = self.sums.widened(len(self.classes))
            self.table.widen(len(self.classes))
            self.sample.widen(len(self.classes))
            if self.floods:
                self.floods = self.floods.widened(len(self.classes))
        return indices

    def _empty_sample(self) -> Sample:
        numbers, fields = self.sums.moments.shape[1], len(self.schema.fields)
        vectors = (np.empty((0, 0), np.int16),) * len(self.sums.vectors)
        rest = np.empty((0, numbers)), np.empty((0, fields), bool), vectors
        sample = Sample(Features(Bags.room(0, 0), *rest))
        sample.widen(len(self.classes))
        return sample

    def _merge_sample(self, other: SampledInputs, index: Ints) -> None:
        copies = other.copies._replace(classes=index[other.copies.classes])
        self.sample.merge(other._replace(copies=copies))

    def _check_room(self, records: float, occurrences: float) -> None:
        def fits() -> bool:
            held = self._magnitudes
            return held[0] + records <= MOST_RECORDS and held[1] + occurrences <= MOST_OCCURRENCES

        if not fits():  # the running bound knows nothing of retractions
            self._magnitudes = self.export().magnitudes()
        if not fits():
            raise StreamNBError(
                f"the counts would pass the limit of {MOST_RECORDS:.0e} records in a class or "
                f"{MOST_OCCURRENCES:.0e} occurrences of features: use smaller values of _weight"
            )
        self._magnitudes = self._magnitudes[0] + records, self._magnitudes[1] + occurrences

    def _recount(self, floods: Floods) -> None:
        self.floods = floods.recounted(self.sample.copies_of(floods.identities))
        before = floods.widened(len(self.classes)).excess
        self._count_copies(floods.features, before - self.floods.excess)

    def _count_copies(self, features: Features, copies: Ints) -> None:
        rows, classes = np.nonzero(copies)
        self._count(features.take(rows), classes.astype(np.int32), copies[rows, classes])

    def _count(self, features: Features, classes: Int32s, weights: Ints) -> None:
        bags = features.bags
        if self._histogram is None:
            self.table.add(bags, classes, weights)
        else:
            before, lengths = np.zeros(len(bags.keys), np.int64), np.diff(bags.starts)
            self.table.add(bags, classes, weights, before)
            owners, steps = np.repeat(classes, lengths), np.repeat(weights, lengths)
            ones = (steps != 0).astype(np.int64)
            self._add_to_histogram(self._histogram, bags.keys, owners, before, -ones)
            self._add_to_histogram(self._histogram, bags.keys, owners, before + steps, ones)
        self.sums = self.sums.with_records(features, classes, weights)
        self.changes += int(np.abs(weights).sum()) if features.vectors else 1
        self._count_pairs(self.table, features, classes, weights)

    def _add_sums(self, other: Sums, index: Ints, sign: int) -> None:
        self.sums = self.sums.plus(other, index, sign)
        self.changes += 1 + int(np.abs(other.sizes[:, 0]).sum())

    def _count_pairs(
        self, table: Table, features: Features, classes: Int32s, weights: Ints
    ) -> None:
        for rows, bags in self.pairs.blocks(features) if self.pairs else ():
            table.add(bags, classes[rows], weights[rows])

    def _add_to_histogram(
        self, histogram: Table, keys: Ints, classes: Ints | Int32s, documents: Ints, by: Ints
    ) -> None:
        histogram.widen(len(self.classes))
        bars = Bags.singles(keys & ~FULL_MASK | np.maximum(documents, 0))
        histogram.add(bars, classes.astype(np.int32), np.where(documents > 0, by, 0))


@kernel
def _survey(
    labels: Int32s, was: Int32s, weights: Ints, totals: Ints, used: Flags
) -> tuple[int, bool, float, float]:
    """Mark the labels in use. Returns the records, whether any is a correction, and magnitudes."""
    records, corrections, weight, occurrences = 0, False, 0.0, 0.0
    for row in range(len(labels)):
        records += labels[row] >= 0
        if weights[row]:
            used[labels[row]], amount = True, float(abs(weights[row]))
            if was[row] >= 0:
                used[was[row]] = corrections = True
                amount *= 2
            weight, occurrences = weight + amount, occurrences + amount * totals[row]
    return records, corrections, weight, occurrences


@kernel
def _fingerprint(counts: CountColumns, lanes: NDArray[np.uint64]) -> None:
    """Sum two hashes of each cell by class, so that no sorting is needed."""
    keys, classes, occurrences, documents = counts
    for at in range(len(keys)):
        for lane in range(2):
            hashed = mix(mix(mix(mix(lane, keys[at]), occurrences[at]), documents[at]), lane)
            lanes[classes[at], lane] += unsigned(hashed)
