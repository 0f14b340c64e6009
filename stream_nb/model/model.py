"""The model: statistics, a way of scoring them, and the locks that let threads share them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from stream_nb.errors import UsageError
from stream_nb.features.batch import Features
from stream_nb.features.featuriser import Featuriser
from stream_nb.jit import Floats, Ints
from stream_nb.model import leave_one_out, weighting
from stream_nb.model.scorer import (
    NO_CACHE,
    PARALLEL_FEATURES,
    Cache,
    Distributions,
    Scorer,
    new_cache,
    softmax,
)
from stream_nb.model.statistics import Examples, Statistics, StatisticsCopy
from stream_nb.model.weighting import Weights
from stream_nb.overlap import in_halves
from stream_nb.settings import Schema, ScoringOptions

UNTRAINED, UNKNOWN, UNCERTAIN = -1, -2, -3
ABSTENTIONS = {UNTRAINED: "untrained", UNKNOWN: "unknown", UNCERTAIN: "uncertain"}

_BATCH_ROWS, _BATCH_SCORES = 16_384, 500_000
_CACHED_ROWS = 16  # a batch of so many is worth a cache


class Scores(NamedTuple):
    classes: list[str]  # in name order
    probabilities: Floats  # [record, class]
    best: Ints  # [record] -> an index into `classes`, or one of ABSTENTIONS
    records: int  # labeled records behind these scores


class Coefficients(NamedTuple):
    """The weights and biases in use. They outlast learning while the same classes are active."""

    active: bytes
    fitted: Weights | None
    classes: list[str]  # the active ones, in name order
    order: Ints  # the index in the statistics of each of `classes`
    weights: Floats
    biases: Floats


class View(NamedTuple):
    """All that scoring derives from the counts and weights of one moment."""

    coefficients: Coefficients
    distributions: Distributions
    intercepts: Floats  # [class] -> log prior plus bias
    caches: dict[bool, Cache]  # for each half of a batch, made when first needed


class Model:
    def __init__(self, schema: Schema, scoring: ScoringOptions = ScoringOptions()) -> None:  # noqa: B008
        self.schema = schema
        self.featuriser = Featuriser(schema)
        self.statistics = Statistics(schema, len(self.featuriser.families))
        self.scoring = scoring
        self.scorer = Scorer(self.statistics, self.featuriser.families, scoring)
        self.weights: Weights | None = None
        # Long reads, such as a checkpoint, hold `learning_lock` alone, which stops learning but
        # not scoring. A change takes it, then `_scoring_lock`; scoring takes only the latter.
        self.learning_lock = threading.RLock()
        self._scoring_lock = threading.RLock()
        self._view: View | None = None
        self._coefficients: Coefficients | None = None

    @classmethod
    def of(
        cls, contents: StatisticsCopy, scoring: ScoringOptions, weights: Weights | None = None
    ) -> Model:
        model = cls(contents.schema, scoring)
        model.merge(contents)
        # Kernels index the weights unchecked, so any of another shape are fitted afresh.
        shapes = (0, len(model.scorer.textbook_weights))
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
        with self._scoring_lock:
            sizes = zip(self.statistics.classes, self.statistics.sizes[:, 0].tolist(), strict=True)
            return {name: size for name, size in sorted(sizes) if size > 0}

    def learn(self, examples: Examples) -> None:
        with self.learning_lock:
            table = self.statistics.table
            roomier = table.store.with_room()
            with self._scoring_lock:
                table.store, self._view = roomier, None
                self.statistics.learn(examples)

    def merge(self, other: StatisticsCopy) -> None:
        if not self.schema.matches(other.schema):
            raise UsageError(
                f"cannot merge models of different fields: {self.schema}; {other.schema}"
            )
        with self.learning_lock, self._scoring_lock:
            self._view = None
            self.statistics.merge(other)

    def take(self, other: Model) -> None:
        """Add the counts of a model of the same settings, which must not be used again."""
        with self.learning_lock, self._scoring_lock:
            if self.records:
                self.merge(other.export())
            else:
                self.statistics, self.scorer = other.statistics, other.scorer
                self._view = self._coefficients = None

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
            records, classes = self.records, list(self.class_sizes())
            data = leave_one_out.score_sample(self.scorer, classes)
        components, biases = weighting.fit(data, self.scorer) if data else (None, [])
        weights = Weights(
            self.scoring, records, components, dict(zip(classes, biases, strict=False))
        )
        with self._scoring_lock:
            if not self.weights or self.weights.records <= records:
                self.weights, self._view = weights, None

    @contextmanager
    def viewed(self) -> Iterator[View]:
        """Hold the model as it is, for work that must agree with one set of scores."""
        with self._scoring_lock:
            yield self._current_view()

    def predict(self, features: Features, min_probability: float = 0.0) -> Scores:
        """The probability of each class for each record, by the formula in `scorer`."""
        best = np.empty(features.records, np.int64)
        with self._scoring_lock:
            (coefficients, distributions, intercepts, caches), records = (
                self._current_view(),
                self.records,
            )
            _, _, classes, order, weights, _ = coefficients
            probabilities = np.empty((len(best), len(classes)))
            if not classes:
                return Scores([], probabilities, np.full_like(best, UNTRAINED), records)

            def score(rows: slice) -> None:
                half = rows.start > 0
                if len(best) >= _CACHED_ROWS and half not in caches:
                    caches[half] = new_cache(len(intercepts))
                cache, part = caches.get(half, NO_CACHE), features.part(rows)
                scores, known = self.scorer.log_likelihoods(
                    part, distributions, weights, None, cache
                )
                softmax(scores, intercepts, order, probabilities[rows], best[rows])
                if np.count_nonzero(known) < len(known):
                    best[rows][~known] = UNKNOWN

            in_halves(len(best), score, len(features.bags.keys) >= PARALLEL_FEATURES)
        if min_probability:
            best[(probabilities.max(axis=1) < min_probability) & (best >= 0)] = UNCERTAIN
        return Scores(classes, probabilities, best, records)

    def _current_view(self) -> View:
        if self._view is None:
            distributions, used = self.scorer.estimate(self.scorer.totals()), self._coefficients
            active = distributions.features.active.tobytes()
            if not used or used.active != active or used.fitted is not self.weights:
                used = self._coefficients = self._arrange_coefficients(active)
            intercepts = distributions.features.log_prior[0] + used.biases
            self._view = View(used, distributions, intercepts, {})
        return self._view

    def _arrange_coefficients(self, active: bytes) -> Coefficients:
        classes, index, fitted = list(self.class_sizes()), self.statistics.classes, self.weights
        weights, biases = self.scorer.textbook_weights, np.zeros(len(index))
        if fitted and fitted.channels:
            weights = np.array(fitted.channels)
            biases += [fitted.biases.get(name, 0.0) for name in index]
        order = np.array([index[name] for name in classes], np.int64)
        return Coefficients(active, fitted, classes, order, weights, biases)
