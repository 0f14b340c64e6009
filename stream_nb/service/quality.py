"""Prequential evaluation: score a sample of labeled records just before they are learned."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from stream_nb.jit import Flags, Ints
from stream_nb.model.model import Model
from stream_nb.model.statistics import Examples

RECENT = 2_000  # scored records behind a report
PAST = 10_000  # scored records before those, which drift is tested against
DRIFT_HOLDS = 900.0  # seconds; a catch-up can pass a change between two scrapes

# Work is counted in features, of which a short word has about twenty.
_WORK_A_SECOND = 80_000
_WORK_SAVED = 2 * _WORK_A_SECOND
_WORK_A_BATCH = 16_000
_GROWTH = 1.125  # a backlog can pass in no time, so growing by this much also earns a sample

_SHORT_WINDOW = 250  # a second, shorter window, so that a slow stream shows a large fall early
_TEST_EVERY = 50
_ACCURACY_FALL, _RECALL_FALL = 0.05, 0.4
_LOG_LIKELIHOOD_RATIO = 15.0  # chance alone gives such a fall less than once in exp(15) tests

_LABEL, _PREDICTED, _MAJORITY, _PREVIOUS = range(4)
_NOTHING = -1


@dataclass(frozen=True)
class QualityReport:
    """Figures over the most recently scored records. An abstention counts as a miss."""

    records: int = 0
    accuracy: float | None = None
    majority: float | None = None  # the accuracy of always naming the largest class
    previous: float | None = None  # the accuracy of repeating the last record's label
    drifting: bool = False
    recall: dict[str, float] = field(default_factory=dict)
    confusion: dict[tuple[str, str | None], int] = field(default_factory=dict)  # label, predicted


class QualityMonitor:
    """One thread observes; any thread may ask for a report."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._random = np.random.default_rng(0)
        self._budget, self._budget_at = float(_WORK_SAVED), clock()
        self._seen = self._seen_at_sample = 0
        self._last_label: str | None = None
        self._untested = 0
        self._drifted_at = -np.inf
        self._lock = threading.Lock()
        self._codes: dict[str, int] = {}
        self._outcomes: NDArray[np.int32] = np.empty((0, 4), np.int32)  # oldest first

    def observe(
        self, model: Model, examples: Examples, seen: Callable[[Ints], Flags] | None = None
    ) -> None:
        """Score some of a batch that the model has not learned yet.

        `seen` tells which of some rows are updates of records that it has learned.
        """
        now = self._clock()
        earned = (now - self._budget_at) * _WORK_A_SECOND
        self._budget, self._budget_at = min(self._budget + earned, _WORK_SAVED), now
        self._seen += len(examples.labels)
        if self._budget <= 0 and self._seen < self._seen_at_sample * _GROWTH:
            self._last_label = None
            return
        self._seen_at_sample = self._seen
        # Corrections are left out: the model has seen them, under the wrong label.
        usable = np.flatnonzero((examples.weights > 0) & (examples.was < 0))
        if seen:
            usable = usable[~seen(usable)]
        if not len(usable):
            return
        if sizes := model.class_sizes():
            self._score(model, examples, usable, max(sizes, key=sizes.__getitem__))
        self._last_label = examples.names[examples.labels[usable[-1]]]
        if self._untested >= _TEST_EVERY:
            self._untested = 0
            if _has_fallen(self._outcomes, _SHORT_WINDOW) or _has_fallen(self._outcomes, RECENT):
                self._drifted_at = now

    def report(self) -> QualityReport:
        with self._lock:
            outcomes, names = self._outcomes[-RECENT:], list(self._codes)
        if not len(outcomes):
            return QualityReport()
        pairs = Counter(zip(*outcomes.T[[_LABEL, _PREDICTED]].tolist(), strict=True))
        sizes = Counter(outcomes[:, _LABEL].tolist())
        hits = (outcomes == outcomes[:, [_LABEL]]).mean(axis=0).tolist()
        return QualityReport(
            records=len(outcomes),
            accuracy=hits[_PREDICTED],
            majority=hits[_MAJORITY],
            previous=hits[_PREVIOUS],
            drifting=self._clock() - self._drifted_at < DRIFT_HOLDS,
            recall={names[code]: pairs[code, code] / size for code, size in sizes.items()},
            confusion={
                (names[label], None if predicted == _NOTHING else names[predicted]): count
                for (label, predicted), count in pairs.items()
            },
        )

    def _score(
        self, model: Model, examples: Examples, usable: NDArray[np.int64], largest: str
    ) -> None:
        features = examples.features
        work = 2 + len(features.bags.keys) / features.records + len(model.statistics.classes) / 4
        chosen, most = np.arange(len(usable)), 1 + int(_WORK_A_BATCH / work)
        if len(usable) > most:  # at random, since even steps could keep time with the labels
            chosen = np.sort(self._random.choice(len(usable), most, replace=False, shuffle=False))
        if self._budget > 0:
            self._budget -= len(chosen) * work
        scores = model.predict(features.take(usable[chosen]))
        outcomes = np.empty((len(chosen), 4), np.int32)
        with self._lock:
            labels = self._encode(examples.names, examples.labels[usable[chosen]])
            before = np.where(chosen > 0, examples.labels[usable[chosen - 1]], _NOTHING)
            outcomes[:, _LABEL] = labels
            outcomes[:, _PREDICTED] = self._encode(scores.classes, scores.best)
            outcomes[:, _MAJORITY] = self._code(largest)
            outcomes[:, _PREVIOUS] = self._encode(examples.names, before)
            if chosen[0] == 0 and self._last_label is not None:
                outcomes[0, _PREVIOUS] = self._code(self._last_label)
            self._outcomes = np.concatenate([self._outcomes, outcomes])[-RECENT - PAST :]
        self._untested += len(chosen)

    def _code(self, name: str) -> int:
        return self._codes.setdefault(name, len(self._codes))

    def _encode(self, names: list[str], indices: NDArray[np.signedinteger]) -> NDArray[np.int32]:
        """Only names in use get a code: a batch also lists the labels of rejected records."""
        indices = np.maximum(indices, _NOTHING)
        codes = np.full(len(names) + 1, _NOTHING, np.int32)
        for at in np.bincount(indices + 1)[1:].nonzero()[0].tolist():
            codes[at] = self._code(names[at])
        return np.asarray(codes[indices])


def _has_fallen(outcomes: NDArray[np.int32], window: int) -> bool:
    """Whether accuracy, or one class's recall, is clearly lower in the last `window` outcomes."""
    if len(outcomes) < window + _SHORT_WINDOW:
        return False
    cells = 2 * outcomes[:, _LABEL] + (outcomes[:, _LABEL] == outcomes[:, _PREDICTED])
    size = int(cells.max() | 1) + 1
    periods = [np.bincount(part, minlength=size) for part in np.split(cells, [-window])]
    by_class = np.reshape(periods, (2, -1, 2)).swapaxes(0, 1)  # [class, past or now, miss or hit]
    tables = np.concatenate([by_class.sum(axis=0, keepdims=True), by_class]) + 1e-9
    totals = tables.sum(axis=2, keepdims=True)
    past, now = (tables / totals)[:, :, 1].T
    fell = past - now > _RECALL_FALL
    fell[0] = past[0] - now[0] > _ACCURACY_FALL
    # Half the G statistic, which holds up on the few records of a small class.
    expected = totals * tables.sum(axis=1, keepdims=True) / totals.sum(axis=1, keepdims=True)
    ratio = (tables * np.log(tables / expected)).sum(axis=(1, 2))
    return bool((fell & (ratio > _LOG_LIKELIHOOD_RATIO)).any())
