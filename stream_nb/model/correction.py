"""A linear classifier over the model's own features, trained on the sample, as one more component.

Counts say how often a feature comes with a class, and not how much it adds to the features beside
it. Logistic regression finds that, and errs in other places than Naive Bayes does:

    term of class c = sum over a record's features f of w_fc x_f
    x_f = 1 + log((1 + inputs) / (1 + inputs that have f)), scaled so that the record has norm 1

A weight exists only where a feature of two or more inputs was seen with the class. They are found
by stochastic gradient descent on the softmax loss, in the sample's own order. So they follow from
the sample alone, and no snapshot stores them. See Wang and Manning (2012), "Baselines and bigrams",
for why the two models do better together.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Bags, Features
from stream_nb.features.hashing import HASH_BITS
from stream_nb.features.pairs import PairLayout
from stream_nb.jit import Flags, Floats, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.model.sample import SampledInputs
from stream_nb.model.store import LOW, TOP, Store, cells_of, locate, word
from stream_nb.model.table import Table

FEWEST = 200  # inputs to train on

_PASSES, _RATE = 3, 8.0  # the rate falls with each pass
_SETTLED = 0.99  # an input with this probability of its label changes no weight
_RESOLUTIONS = 2  # finer pairs of numbers seldom come twice in a sample
_MOST_FEATURES, _MOST_WORK = 4_000_000, 300_000_000  # the second is features times classes


class TrainingSet(NamedTuple):
    rows: Ints  # in the sample
    bags: Bags  # with the keys of their pairs
    labels: Int32s  # the most frequent of each, as a place in `classes`
    classes: Ints  # the model's number for each, in name order
    names: list[str]  # of those
    pairs: PairLayout | None

    @classmethod
    def of(
        cls, sample: SampledInputs, classes: Ints, names: list[str], pairs: PairLayout | None
    ) -> TrainingSet:
        pairs = pairs and pairs._replace(resolutions=min(pairs.resolutions, _RESOLUTIONS))
        sizes = np.diff(sample.features.bags.starts)[: sample.trained()]
        sizes += pairs.size if pairs else 0
        most = min(_MOST_FEATURES, _MOST_WORK // len(classes))
        identities = sample.identities[: np.searchsorted(sizes.cumsum(), most)]
        known = int(max(sample.copies.classes.max(initial=0), classes.max())) + 1
        copies = sample.copies_of(identities, known)[:, classes]
        rows = np.flatnonzero(copies.max(axis=1) > 0)
        labels = copies[rows].argmax(axis=1)
        features = sample.features.take(rows)
        bags = features.bags
        if pairs:
            blocks = [Bags.stack([block]) for _, block in pairs.blocks(features)]  # copies
            bags = Bags.side_by_side([bags, Bags.stack(blocks)])
        return cls(rows, bags, labels.astype(np.int32), classes, names, pairs)


class _Weights(NamedTuple):
    """`store` finds a feature's classes. Each pair of words in its heap has one of `values`: x_f
    before scaling for an entry's head, and w_fc for a cell.
    """

    store: Store
    values: Floats


class Correction(NamedTuple):
    classes: Ints  # as in a TrainingSet; -1 for one that the model no longer has
    names: list[str]
    pairs: PairLayout | None
    weights: _Weights

    @classmethod
    def train(cls, data: TrainingSet, used: Flags | None = None) -> Correction:
        """On all the inputs, or those that are `used`."""
        ones = np.ones(len(data.rows), np.int64) if used is None else used.astype(np.int64)
        bags, classes = data.bags, len(data.classes)
        families = int(bags.keys.max(initial=0) >> HASH_BITS)
        every, common = Table(families, classes, len(bags.keys) // 4), Table(families, classes)
        every.add(bags, data.labels, ones)
        cells = every.export()
        firsts = np.flatnonzero(np.diff(cells.keys, prepend=0))
        inputs = np.add.reduceat(cells.documents, firsts).repeat(
            np.diff(firsts, append=len(cells.keys))
        )
        common.add_counts(cells.where(inputs > 1))
        weights = _Weights(common.store, np.zeros(common.store.state[TOP] // 2))
        entries = np.empty(len(bags.keys), np.int64)
        _train(weights, bags, data.labels, ones, entries, np.empty(classes))
        return cls(data.classes, data.names, data.pairs, weights)

    def numbered(self, classes: dict[str, int]) -> Correction:
        """A window numbers its classes anew when one leaves."""
        return self._replace(classes=np.array([classes.get(name, -1) for name in self.names]))

    def terms(self, features: Features, classes: int) -> Floats:
        """[record, 1, class]; zero for a class that has come since."""
        out, squares = self.unscaled(features.bags)
        for rows, bags in self.pairs.blocks(features) if self.pairs else ():
            more, more_squares = self.unscaled(bags)
            out[rows] += more
            squares[rows] += more_squares
        terms = np.zeros((len(out), 1, classes))
        _scale(out, squares, self.classes, terms)
        return terms

    def margins(self, record: Features, classes: Ints) -> tuple[Ints, Floats]:
        """One record's keys, and what each adds to the log odds of two classes. Pairs come last."""
        paired = [bags.keys for _, bags in self.pairs.blocks(record)] if self.pairs else []
        keys = np.concatenate([record.bags.keys, *paired])
        terms, squares = self.unscaled(Bags.singles(keys))
        signs = 1.0 * (self.classes == classes[0]) - (self.classes == classes[1])
        return keys, terms @ signs / math.sqrt(max(squares.sum(), 1))

    def unscaled(self, bags: Bags) -> tuple[Floats, Floats]:
        """The terms before x is scaled, and each record's sum of the squares of x."""
        records = len(bags.starts) - 1
        out, squares = np.zeros((records, len(self.classes))), np.empty(records)
        _add_terms(self.weights, bags, np.empty(bags.bound(), np.int64), out, squares)
        return out, squares


@inlined
def _add_record(weights: _Weights, entries: Ints, out: Floats) -> float:
    """Returns the sum of squares."""
    heap, values, squares = weights.store.heap, weights.values, 0.0
    for entry in entries:
        x, (cell, end) = values[unsigned(entry >> 1)], cells_of(heap, entry)
        squares += x * x
        while cell < end:
            out[unsigned(word(heap, cell + 1) & LOW)] += x * values[unsigned(cell >> 1)]
            cell += 2
    return squares


@kernel
def _add_terms(weights: _Weights, bags: Bags, entries: Ints, out: Floats, squares: Floats) -> None:
    for row in range(len(out)):
        start, end = bags.starts[row], bags.starts[row + 1]
        locate(weights.store, bags.keys, start, end, entries)
        squares[row] = _add_record(weights, entries[: end - start], out[row])


@kernel
def _scale(unscaled: Floats, squares: Floats, classes: Ints, out: Floats) -> None:
    for row in range(len(out)):
        scale = 1 / math.sqrt(max(squares[row], 1.0))
        for at, label in enumerate(classes):
            if label >= 0:
                out[row, 0, unsigned(label)] = scale * unscaled[row, at]


@kernel
def _train(
    weights: _Weights, bags: Bags, labels: Int32s, used: Ints, entries: Ints, errors: Floats
) -> None:
    heap, values, inputs = weights.store.heap, weights.values, used.sum()
    locate(weights.store, bags.keys, 0, len(entries), entries)
    values[0] = 1 + math.log((1 + inputs) / 2)  # for a feature that has no weights
    for entry in entries:
        if not values[unsigned(entry >> 1)]:
            (cell, end), having = cells_of(heap, entry), 0
            for at in range(cell, end, 2):
                having += heap[at + 1] >> 16
            values[entry >> 1] = 1 + math.log((1 + inputs) / (1 + having))
    for done in range(_PASSES):
        for row in range(len(used)):
            own = entries[bags.starts[row] : bags.starts[row + 1]]
            if not used[row] or not len(own):
                continue
            for label in range(len(errors)):
                errors[label] = 0.0
            scale = 1 / math.sqrt(_add_record(weights, own, errors))
            highest, total = max(errors), 0.0
            for label in range(len(errors)):
                errors[label] = math.exp((errors[label] - highest) * scale)
                total += errors[label]
            if errors[labels[row]] > _SETTLED * total:
                continue
            errors[labels[row]] -= total
            rate = _RATE * (1 - done / _PASSES) * scale / total
            for entry in own:
                step, (cell, end) = rate * values[unsigned(entry >> 1)], cells_of(heap, entry)
                while cell < end:
                    values[unsigned(cell >> 1)] -= (
                        step * errors[unsigned(word(heap, cell + 1) & LOW)]
                    )
                    cell += 2
