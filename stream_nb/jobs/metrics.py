"""Accuracy, calibration and confusion, added up one batch at a time."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from stream_nb.errors import InputError
from stream_nb.jit import Floats, Ints
from stream_nb.model.statistics import Examples

BINS = 15


@dataclass(frozen=True)
class ClassMetrics:
    records: int
    precision: float | None  # None if the class was never predicted
    recall: float | None  # None if it was never tested
    f1: float
    abstained: int


@dataclass(frozen=True)
class CalibrationBin:
    """The answers whose probability lay from `low` to `high`."""

    low: float
    high: float
    records: int
    probability: float
    accuracy: float


@dataclass(frozen=True)
class Metrics:
    """An abstention counts as wrong. It states no probability, so calibration leaves it out."""

    tested: int
    accuracy: float
    ece: float | None
    macro_f1: float
    abstained: int
    classes: dict[str, ClassMetrics]
    confusion: dict[str, dict[str, int]]  # label -> predicted -> records, where not zero
    calibration: list[CalibrationBin]

    def largest(self, most: int) -> list[str]:
        """The `most` classes with the most test records, in name order."""
        return sorted(sorted(self.classes, key=lambda name: -self.classes[name].records)[:most])


class MetricsAccumulator:
    """Compares one model's answers with the labels. A record counts as often as its weight says."""

    def __init__(self) -> None:
        self._pairs: Counter[tuple[str, str | None]] = Counter()
        self._bins = np.zeros((3, BINS))  # records, their probabilities, right answers

    def add(self, examples: Examples, classes: list[str], best: Ints, stated: Floats) -> None:
        """Each answer is an index into `classes`, or negative; `stated` is its probability."""
        guesses, answers = np.maximum(best, -1) + 1, [None, *classes]
        answered = guesses > 0
        # Multiples of a power of two add up exactly, however the records are cut into batches.
        stated = np.round(stated * 2**30) / 2**30
        bins = np.minimum(stated * BINS, BINS - 1).astype(np.int64)
        places = {name: at for at, name in enumerate(answers)}
        wanted = np.array([places.get(name, -1) for name in examples.names])
        for labels, sign in (examples.labels, 1), (examples.was, -1):
            rows = labels >= 0
            weights = sign * examples.weights[rows]
            pairs, group = np.unique(
                labels[rows].astype(np.int64) * len(answers) + guesses[rows], return_inverse=True
            )
            for pair, count in zip(pairs.tolist(), np.bincount(group, weights), strict=True):
                label, guess = divmod(pair, len(answers))
                self._pairs[examples.names[label], answers[guess]] += int(count)
            right = wanted[labels[rows]] == guesses[rows]
            for total, each in zip(
                self._bins, np.broadcast_arrays(1, stated[rows], right), strict=True
            ):
                total += np.bincount(bins[rows], weights * answered[rows] * each, BINS)

    def metrics(self) -> Metrics:
        if min(self._pairs.values(), default=0) < 0:
            raise InputError(
                "the test records retract or correct records that they do not hold: "
                "add the originals, or leave out those with _was or a negative _weight"
            )
        tested, predicted, abstained = Counter[str](), Counter[str](), Counter[str]()
        confusion: dict[str, dict[str, int]] = {}
        pairs = +self._pairs
        for label, guess in sorted(pairs, key=lambda pair: (pair[0], pair[1] or "")):
            tested[label] += pairs[label, guess]
            row = confusion.setdefault(label, {})
            if guess is None:
                abstained[label] = pairs[label, guess]
            else:
                row[guess] = pairs[label, guess]
                predicted[guess] += row[guess]
        if not tested:
            raise InputError("there are no records to test on")
        classes = {
            name: ClassMetrics(
                records=tested[name],
                precision=pairs[name, name] / predicted[name] if predicted[name] else None,
                recall=pairs[name, name] / tested[name] if tested[name] else None,
                f1=2 * pairs[name, name] / (tested[name] + predicted[name]),
                abstained=abstained[name],
            )
            for name in sorted(tested | predicted)
        }
        calibration = [
            CalibrationBin(
                at / BINS, (at + 1) / BINS, int(records), stated / records, right / records
            )
            for at, (records, stated, right) in enumerate(self._bins.T.tolist())
            if records > 0
        ]
        gaps = sum(each.records * abs(each.probability - each.accuracy) for each in calibration)
        return Metrics(
            tested=tested.total(),
            accuracy=sum(pairs[name, name] for name in classes) / tested.total(),
            ece=gaps / predicted.total() if predicted else None,
            macro_f1=sum(each.f1 for each in classes.values()) / len(classes),
            abstained=abstained.total(),
            classes=classes,
            confusion=confusion,
            calibration=calibration,
        )
