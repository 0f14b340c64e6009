"""The model: a tally, a way of scoring it, and the locks that let threads share them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from stream_nb.errors import UsageError
from stream_nb.features.batch import Features
from stream_nb.features.featuriser import Featuriser
from stream_nb.jit import Floats, Ints
from stream_nb.model import softmax, weighting
from stream_nb.model.scorer import NO_MEMO, SHARED_FROM, Memo, Scorer, Terms
from stream_nb.model.statistics import Examples, Statistics, StatisticsCopy
from stream_nb.model.trial import hold_out
from stream_nb.model.weighting import Weights
from stream_nb.overlap import in_halves
from stream_nb.settings import Schema, ScoringOptions

UNTRAINED, UNKNOWN, UNCERTAIN = -1, -2, -3
ABSTENTIONS = {UNTRAINED: "untrained", UNKNOWN: "unknown", UNCERTAIN: "uncertain"}

_BATCH_ROWS, _BATCH_SCORES = 16_384, 500_000
_MEMO_FROM = 16  # records in a batch that is worth a memo


class Scores(NamedTuple):
    classes: list[str]  # in name order
    probabilities: Floats  # [record, class]
    best: Ints  # [record] -> an index into `classes`, or one of ABSTENTIONS
    records: int  # labeled records behind these scores


class View(NamedTuple):
    """All that scoring derives from the counts and weights of one moment."""

    classes: list[str]
    order: Ints  # the tally's index of each of `classes`
    terms: Terms
    weights: Floats
    base: Floats  # [tally's class] -> log prior plus bias
    memos: dict[bool, Memo]  # for each half of a batch, made when first needed


class _Outline(NamedTuple):
    """The part of a view that outlasts learning, while the same classes are `shown`."""

    shown: bytes
    fitted: Weights | None
    classes: list[str]
    order: Ints
    weights: Floats
    biases: Floats


class Model:
    def __init__(self, schema: Schema, scoring: ScoringOptions = ScoringOptions()) -> None:  # noqa: B008
        self.schema = schema
        self.featuriser = Featuriser(schema)
        self.statistics = Statistics(schema, len(self.featuriser.families))
        self.scoring = scoring
        self.scorer = Scorer(self.statistics, self.featuriser.families, scoring)
        self.weights: Weights | None = None
        # Long reads, such as a checkpoint, hold `still` alone, which stops learning but not
        # scoring. A change takes `still`, then `_busy`; scoring takes only `_busy`.
        self.learning_lock = threading.RLock()
        self._busy = threading.RLock()
        self._view: View | None = None
        self._outline: _Outline | None = None

    @classmethod
    def of(
        cls, contents: StatisticsCopy, scoring: ScoringOptions, weights: Weights | None = None
    ) -> Model:
        model = cls(contents.schema, scoring)
        model.merge(contents)
        # Kernels index the weights unchecked, so any of another shape are fitted afresh.
        shapes = (0, len(model.scorer.textbook))
        if weights and weights.scoring == scoring and len(weights.channels or ()) in shapes:
            model.weights = weights
        return model

    @property
    def records(self) -> int:
        return self.statistics.records

    def batches(self, records: int, most: int = _BATCH_ROWS) -> Iterator[slice]:
        """The rows to score at once, so that their scores stay small in memory."""
        start = 0
        while start < records:
            stop = start + min(
                most, _BATCH_ROWS, _BATCH_SCORES // max(len(self.statistics.classes), 1)
            )
            yield slice(start, min(stop, records))
            start = stop

    def class_sizes(self) -> dict[str, int]:
        """The classes that can be predicted, in name order."""
        with self._busy:
            sizes = zip(self.statistics.classes, self.statistics.sizes[:, 0].tolist(), strict=True)
            return {name: size for name, size in sorted(sizes) if size > 0}

    def learn(self, examples: Examples) -> None:
        with self.learning_lock:
            table = self.statistics.table
            roomier = table.store.with_room()
            with self._busy:
                table.store, self._view = roomier, None
                self.statistics.learn(examples)

    def merge(self, other: StatisticsCopy) -> None:
        if not self.schema.matches(other.schema):
            raise UsageError(
                f"cannot merge models of different fields: {self.schema}; {other.schema}"
            )
        with self.learning_lock, self._busy:
            self._view = None
            self.statistics.merge(other)

    def take(self, other: Model) -> None:
        """Add the counts of a model of the same settings, which must not be used again."""
        with self.learning_lock, self._busy:
            if self.records:
                self.merge(other.export())
            else:
                self.statistics, self.scorer = other.statistics, other.scorer
                self._view = self._outline = None

    def export(self) -> StatisticsCopy:
        with self.learning_lock:
            return self.statistics.export()

    def digest(self) -> str:
        return self.export().digest()

    def fit_weights(self, slack: float = 0.0) -> None:
        """Fit the weights, unless the model has grown by no more than `slack` since the last."""
        if self.scoring.weighting == "off" or (
            self.weights and self.records <= self.weights.records * (1 + slack)
        ):
            return
        with self.learning_lock:
            records, trial = self.records, hold_out(self.statistics, self.scorer)
        weights = Weights(self.scoring, records, None, {})
        if trial:
            fitted = weighting.fit(trial, self.scorer)
            weights = Weights(self.scoring, records, *fitted)
        with self._busy:
            if not self.weights or self.weights.records <= records:
                self.weights, self._view = weights, None

    @contextmanager
    def viewed(self) -> Iterator[View]:
        """Hold the model as it is, for work that must agree with one set of scores."""
        with self._busy:
            yield self._current_view()

    def predict(self, features: Features, min_probability: float = 0.0) -> Scores:
        best = np.full(features.records, UNTRAINED)
        with self._busy:
            view, records = self._current_view(), self.records
            probabilities = np.empty((len(best), len(view.classes)))
            if not view.classes:
                return Scores([], probabilities, best, records)

            def score(rows: slice) -> None:
                half = rows.start > 0
                if len(best) >= _MEMO_FROM and half not in view.memos:
                    view.memos[half] = Memo.of(len(view.base))
                memo, part = view.memos.get(half, NO_MEMO), features.part(rows)
                logits, known = self.scorer.weigh(part, view.terms, view.weights, None, memo)
                softmax.normalise(logits, view.base, view.order, probabilities[rows], best[rows])
                best[rows][~known] = UNKNOWN

            in_halves(len(best), score, len(features.bags.keys) >= SHARED_FROM)
        if min_probability:
            best[(probabilities.max(axis=1) < min_probability) & (best >= 0)] = UNCERTAIN
        return Scores(view.classes, probabilities, best, records)

    def _current_view(self) -> View:
        if self._view is None:
            terms, outline = self.scorer.terms(), self._outline
            shown = terms.visible.tobytes()
            if not outline or outline.shown != shown or outline.fitted is not self.weights:
                outline = self._outline = self._outlined(shown)
            base = terms.log_prior[0] + outline.biases
            self._view = View(outline.classes, outline.order, terms, outline.weights, base, {})
        return self._view

    def _outlined(self, shown: bytes) -> _Outline:
        classes, index, fitted = list(self.class_sizes()), self.statistics.classes, self.weights
        weights, biases = self.scorer.textbook, np.zeros(len(index))
        if fitted and fitted.channels:
            weights = np.array(fitted.channels)
            biases += [fitted.biases.get(name, 0.0) for name in index]
        order = np.array([index[name] for name in classes], np.int64)
        return _Outline(shown, fitted, classes, order, weights, biases)
