"""The sufficient statistics: all that learning adds up, the same in any order of records."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.features.batch import Bags, Features
from stream_nb.features.hashing import FULL_MASK, mix
from stream_nb.jit import Flags, Int32s, Ints, kernel, unsigned
from stream_nb.model import moments
from stream_nb.model.sample import Entries, Sample
from stream_nb.model.table import CountColumns, Table, widened
from stream_nb.settings import Schema


class Examples(NamedTuple):
    """A batch of labeled records. A rejected one has weight 0 and label -1."""

    features: Features
    names: list[str]
    labels: Int32s  # indices into `names`
    was: Int32s  # the label to take each record from, or -1
    weights: Ints

    def take(self, rows: Ints) -> Examples:
        taken = self.labels[rows], self.was[rows], self.weights[rows]
        return Examples(self.features.take(rows), self.names, *taken)


class StatisticsCopy(NamedTuple):
    """Statistics as plain values, to store or to add to another."""

    schema: Schema
    records: int
    classes: list[str]
    sizes: Ints  # [class] -> records, then records that have each field
    moments: Ints  # [class, number field, digit]
    counts: CountColumns
    sample: Entries

    def digest(self) -> str:
        """A fingerprint of the fields and of every count that is not zero, by class name."""
        lanes = np.zeros((len(self.classes), 2), np.uint64)
        _fingerprint(self.counts, lanes)
        digest = hashlib.sha256(msgspec.json.encode([self.schema.canonical, self.schema.hash_bits]))
        for name, at in sorted((name, at) for at, name in enumerate(self.classes)):
            words = np.concatenate([lanes[at].view(np.int64), self.sizes[at], *self.moments[at]])
            if words.any():
                digest.update(msgspec.json.encode(name) + words.astype("<i8").tobytes())
        return digest.hexdigest()


class Statistics:
    def __init__(self, schema: Schema, families: int) -> None:
        fields, numbers = len(schema.fields), len(schema.named("number"))
        self.schema = schema
        self.records = 0
        self.classes: dict[str, int] = {}
        self.sizes = np.zeros((0, 1 + fields), np.int64)
        self.moments = np.zeros((0, numbers, moments.DIGITS), np.int64)
        self.table = Table(families)
        self.sample = Sample(
            Features(Bags.room(0, 0), np.empty((0, numbers)), np.empty((0, fields), np.bool_))
        )
        self._histogram: Table | None = None

    def learn(self, examples: Examples) -> None:
        features, used = examples.features, np.zeros(len(examples.names) + 1, np.bool_)
        records, corrections = _mark_used(examples.labels, examples.was, examples.weights, used)
        index = np.zeros(len(used), np.int32)
        index[used] = self._indices(name for name, on in zip(examples.names, used) if on)  # noqa: B905
        identities = features.identities()
        self._add(features, identities, index[examples.labels], examples.weights)
        if corrections:
            taken_back = np.where(examples.was >= 0, -examples.weights, 0)
            self._add(features, identities, index[examples.was], taken_back)
        self.records += records

    def merge(self, other: StatisticsCopy) -> None:
        index = np.array(self._indices(other.classes), np.int64)
        self.records += other.records
        self.sizes[index] += other.sizes
        self.moments[index] += other.moments
        self.table.add_counts(other.counts._replace(classes=index[other.counts.classes]))
        copies = other.sample.copies._replace(classes=index[other.sample.copies.classes])
        self.sample.merge(other.sample._replace(copies=copies))
        self._histogram = None

    def export(self) -> StatisticsCopy:
        arrays = self.sizes.copy(), self.moments.copy(), self.table.export(), self.sample.entries()
        return StatisticsCopy(self.schema, self.records, list(self.classes), *arrays)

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
            histogram = Table(len(self.table.vocabulary))
            histogram.widen(len(self.classes))
            histogram.add_counts(cells)
            self._histogram = histogram
        return cells

    def _indices(self, names: Iterable[str]) -> list[int]:
        indices = [self.classes.setdefault(name, len(self.classes)) for name in names]
        if len(self.classes) > len(self.sizes):
            self.sizes = widened(self.sizes, len(self.classes))
            self.moments = widened(self.moments, len(self.classes))
            self.table.widen(len(self.classes))
            self.sample.widen(len(self.classes))
        return indices

    def _add(self, features: Features, identities: Ints, classes: Int32s, weights: Ints) -> None:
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
        _add_sizes(self.sizes, features.present, classes, weights)
        if features.numbers.size:
            moments.add(self.moments, features.numbers, classes, weights)
        self.sample.offer(features, identities, classes, weights)

    def _add_to_histogram(
        self, histogram: Table, keys: Ints, classes: Ints | Int32s, documents: Ints, by: Ints
    ) -> None:
        histogram.widen(len(self.classes))
        bars = Bags.singles(keys & ~FULL_MASK | np.maximum(documents, 0))
        histogram.add(bars, classes.astype(np.int32), np.where(documents > 0, by, 0))


@kernel
def _mark_used(labels: Int32s, was: Int32s, weights: Ints, used: Flags) -> tuple[int, bool]:
    records, corrections = 0, False
    for row in range(len(labels)):
        records += labels[row] >= 0
        if weights[row]:
            used[labels[row]] = True
            if was[row] >= 0:
                used[was[row]] = corrections = True
    return records, corrections


@kernel
def _add_sizes(sizes: Ints, present: Flags, classes: Int32s, weights: Ints) -> None:
    for row in range(len(classes)):
        if weights[row]:
            sizes[classes[row], 0] += weights[row]
            for field in range(present.shape[1]):
                sizes[classes[row], 1 + field] += weights[row] * present[row, field]


@kernel
def _fingerprint(counts: CountColumns, lanes: NDArray[np.uint64]) -> None:
    """Sum two hashes of each cell by class, so that no sorting is needed."""
    keys, classes, occurrences, documents = counts
    for at in range(len(keys)):
        for lane in range(2):
            hashed = mix(mix(mix(mix(lane, keys[at]), occurrences[at]), documents[at]), lane)
            lanes[classes[at], lane] += unsigned(hashed)
