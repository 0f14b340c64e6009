"""The model: statistics, a way of scoring them, and the locks that let threads share them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from stream_nb.errors import UsageError
from stream_nb.features.batch import Features
from stream_nb.features.featuriser import Featuriser
from stream_nb.jit import Floats, Ints
from stream_nb.model import correction, floods, leave_one_out, weighting
from stream_nb.model.coefficients import Coefficients, Weights, length_quantiles
from stream_nb.model.correction import Correction, TrainingSet
from stream_nb.model.likelihood import WeightTable
from stream_nb.model.sample import SampledInputs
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
    shifts: Floats | None = None  # [class] -> what other priors added to the model's own score

    def stated(self) -> Floats:
        """The probability of each record's answer; it means nothing for an abstention."""
        if not self.classes:
            return np.zeros(len(self.best))
        return self.probabilities[np.arange(len(self.best)), np.maximum(self.best, 0)]


class _Arrangement(NamedTuple):
    """The part of a view that outlasts learning, while the same classes are active."""

    active: bytes
    fitted: Weights | None
    classes: list[str]
    order: Ints
    coefficients: Coefficients
    correction: Correction | None


class View(NamedTuple):
    """All that scoring derives from the counts and weights of one moment."""

    classes: list[str]  # the active ones, in name order
    order: Ints  # the index in the statistics of each of `classes`
    weights: WeightTable
    distributions: Distributions
    intercepts: Floats  # [range of lengths, class] -> log prior plus bias
    caches: dict[bool, Cache]  # for each half of a batch, made when first needed


class Model:
    def __init__(self, schema: Schema, scoring: ScoringOptions = ScoringOptions()) -> None:  # noqa: B008
        self.schema = schema
        self.featuriser = Featuriser(schema)
        self.statistics = Statistics(schema, len(self.featuriser.families))
        self.scoring = scoring
        self.scorer = Scorer(self.statistics, self.featuriser.families, scoring)
        self.weights: Weights | None = None
        self.correction: Correction | None = None  # if the weights use one
        # Long reads, such as a checkpoint, hold `learning_lock` alone, which stops learning but
        # not scoring. A change takes it, then `_scoring_lock`; scoring takes only the latter.
        self.learning_lock = threading.RLock()
        self._scoring_lock = threading.RLock()
        self._view: View | None = None
        self._arrangement: _Arrangement | None = None
        self._fitted_size = 0  # the sum of class sizes at the last fit
        self._undone_at_fit = self._undone_at_export = 0

    @classmethod
    def of(
        cls, copy: StatisticsCopy, scoring: ScoringOptions, weights: Weights | None = None
    ) -> Model:
        return cls(copy.schema, scoring).restore(copy, weights)

    def restore(self, copy: StatisticsCopy, weights: Weights | None) -> Self:
        """Fill an empty model. Weights that were fitted for another way of scoring are not used."""
        self.merge(copy)
        if weights and weights.scoring == self.scoring and weights.suit(self.scorer):
            self.weights, self._fitted_size = weights, self._size()
            self.statistics.discount(weights.floods, weights.flood_copies)
            if weights.use(self.scorer.corrected):
                classes = self._order(), list(self.class_sizes())
                training = self._training_set(self._sampled_inputs(), *classes)
                self.correction = Correction.train(training) if training else None
        return self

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
            sizes = zip(
                self.statistics.classes, self.statistics.class_sizes().tolist(), strict=True
            )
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
            self.schema.lengths.update(other.schema.lengths)

    def take(self, other: Model) -> None:
        """Add the counts of a model of the same settings, which must not be used again."""
        with self.learning_lock, self._scoring_lock:
            if self.records:
                self.merge(other.export())
            else:
                self.statistics, self.scorer = other.statistics, other.scorer
                self._view = self._arrangement = None
                self.schema.lengths.update(other.schema.lengths)

    def export(self) -> StatisticsCopy:
        """A copy of the counts. Cells at zero leave memory if they are most, or were undone."""
        with self.learning_lock:
            statistics = self.statistics
            copy, undone = statistics.export(), statistics.undone > self._undone_at_export
            if statistics.table.cells > (1 if undone else 4) * copy.counts.cells():
                smaller = statistics.table_of(copy)
                with self._scoring_lock:
                    statistics.table = smaller
            self._undone_at_export = statistics.undone
            return copy

    def digest(self) -> str:
        return self.export().digest()

    def fit_weights(self, slack: float = 0.0) -> None:
        """Fit the weights, unless the model has changed by no more than `slack` since the last.

        Learning waits only while a slice of the sample is scored.
        """
        if self.scoring.weighting == "off" or self._is_fitted(slack):
            return
        with self.learning_lock:
            statistics, scorer, records = self.statistics, self.scorer, self.records
            classes, size, sample = list(self.class_sizes()), self._size(), self._sampled_inputs()
            order, undone = self._order(), statistics.undone
            enough = len(classes) > 1 and sample.fitted() >= leave_one_out.FEWEST
            flooding, scored = floods.detect(sample) if enough else ([], 1)
            self._discount(flooding, scored)
            if self.schema.vectors:
                scorer.invert_covariances()  # here, where scoring need not wait for it
        weights = Weights(self.scoring, records, None, {})
        training = self._training_set(sample, order, classes) if enough else None
        asked = sample, order, weighting.predictors(scorer), self.learning_lock, training
        if enough and (data := leave_one_out.score_sample(scorer, *asked)):
            components, biases, temperature = weighting.fit(data, scorer)
            weights = weights._replace(
                components=components, biases=dict(zip(classes, biases, strict=False))
            )
            if self.schema.named("text") or self.schema.named("tokens"):
                lengths = length_quantiles(np.diff(sample.features.bags.starts)[: sample.fitted()])
                weights = weights._replace(lengths=lengths, temperature=temperature)
        corrected = (
            Correction.train(training) if training and weights.use(scorer.corrected) else None
        )
        with self._scoring_lock:
            if not self.weights or self.weights.records <= self._as_growth(records, undone):
                self.weights = weights._replace(floods=tuple(flooding), flood_copies=scored)
                self.correction = corrected
                self._view, self._fitted_size, self._undone_at_fit = None, size, undone

    @contextmanager
    def viewed(self) -> Iterator[View]:
        """Hold the model as it is, for work that must agree with one set of scores."""
        with self._scoring_lock:
            yield self._current_view()

    def predict(self, features: Features) -> Scores:
        """The probability of each class for each record, by the formula in `scorer`."""
        best = np.empty(features.records, np.int64)
        with self._scoring_lock:
            classes, order, weights, distributions, intercepts, caches = self._current_view()
            records = self.records
            probabilities = np.empty((len(best), len(classes)))
            if not classes:
                return Scores([], probabilities, np.full_like(best, UNTRAINED), records)

            def score(rows: slice) -> None:
                half = rows.start > 0
                if len(best) >= _CACHED_ROWS and half not in caches:
                    caches[half] = new_cache(intercepts.shape[1])
                cache, part = caches.get(half, NO_CACHE), features.part(rows)
                scores, known, ranges = self.scorer.log_likelihoods(
                    part, distributions, weights, None, cache
                )
                softmax(scores, intercepts, ranges, order, probabilities[rows], best[rows])
                if np.count_nonzero(known) < len(known):
                    best[rows][~known] = UNKNOWN

            in_halves(len(best), score, self.scorer.work(features) >= PARALLEL_FEATURES)
            if self.statistics.floods:
                rows, shares = self.answer_floods(features, order)
                probabilities[rows], best[rows] = shares, shares.argmax(axis=1)
        return Scores(classes, probabilities, best, records)

    def answer_floods(self, features: Features, order: Ints) -> tuple[Ints, Floats]:
        """The records that are floods, and their probabilities of the classes in `order`."""
        if not self.statistics.floods:
            return np.empty(0, np.int64), np.empty((0, len(order)))
        return self.statistics.floods.answer(features.identities(self.schema.featuriser), order)

    def _sampled_inputs(self) -> SampledInputs:
        return self.statistics.sample.inputs()

    def _order(self) -> Ints:
        return np.array([self.statistics.classes[name] for name in self.class_sizes()], np.int64)

    def _training_set(
        self, sample: SampledInputs, order: Ints, classes: list[str]
    ) -> TrainingSet | None:
        """For the correction, if this model is to have one."""
        if not len(self.scorer.corrected) or len(order) < 2 or sample.fitted() < correction.FEWEST:
            return None
        return TrainingSet.of(sample, order, classes, self.statistics.pairs)

    def _size(self) -> int:
        with self._scoring_lock:
            return sum(self.statistics.class_sizes().tolist())

    def _is_fitted(self, slack: float) -> bool:
        """A few records with large weights can change a model as much as many."""
        fitted, records = self.weights, self._as_growth(self.records, self.statistics.undone)
        if not fitted or records > fitted.records * (1 + slack):
            return False
        size = self._fitted_size
        return records == fitted.records or abs(self._size() - size) <= slack * abs(size)

    def _as_growth(self, records: int, undone: int) -> int:
        """The number of records, if each one undone since the last fit had been added instead."""
        return records + 2 * (undone - self._undone_at_fit)

    def _discount(self, identities: list[int], scored: int) -> None:
        if identities or self.statistics.floods:
            with self._scoring_lock:
                self._view = None
                self.statistics.discount(identities, scored)

    def _current_view(self) -> View:
        if self._view is None:
            distributions, used = self.scorer.estimate(self.scorer.totals()), self._arrangement
            active = distributions.features.active.tobytes()
            if not used or used.active != active or used.fitted is not self.weights:
                classes, coefficients = (
                    list(self.class_sizes()),
                    Coefficients.of(self.weights, self.scorer),
                )
                corrected = self.correction and self.correction.numbered(self.statistics.classes)
                used = self._arrangement = _Arrangement(
                    active, self.weights, classes, self._order(), coefficients, corrected
                )
            intercepts = used.coefficients.intercepts(distributions.features.log_prior)
            weights = used.coefficients.weights
            distributions = self.scorer.with_covariances(distributions, weights)
            if used.correction:
                distributions = distributions._replace(correction=used.correction)
            self._view = View(used.classes, used.order, weights, distributions, intercepts, {})
        return self._view
