"""Scoring a tally under one event model. Derived values live here, apart from the counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.features import number, text
from stream_nb.features.batch import Features
from stream_nb.features.featuriser import Family
from stream_nb.features.hashing import FULL_MASK, HASH_BITS
from stream_nb.jit import Flags, Floats, Ints
from stream_nb.model import evidence, moments, slopes
from stream_nb.model.evidence import MULTINOMIAL
from stream_nb.model.statistics import Statistics
from stream_nb.model.table import CountColumns
from stream_nb.settings import EVENT_MODELS, ScoringOptions

SHARED_FROM = 30_000  # features that are worth a second core

_NUMBER_FLOOR = -20.0  # when weighted, one wild number cannot outvote all other fields
_NO_GAUSSIANS = np.empty((0, 0, 0, 3))
_MEMO_LINES, _MEMO_VALUES = 8192, 1 << 20


class Terms(NamedTuple):
    """What follows from the counts. The first axis is one model, or one for each record."""

    visible: Flags  # [., class]
    log_prior: Floats  # [., class]; minus infinity for a hidden class
    families: Floats  # [., family, slope or absence or documents, class]
    gaussians: Floats  # [., number field, class] -> mean, variance, log variance


class Memo(NamedTuple):
    """What costly features say, under one set of terms and weights, for one thread."""

    tags: Ints
    values: Floats

    @classmethod
    def of(cls, classes: int) -> Memo:
        lines = 1 << min(_MEMO_VALUES // classes, _MEMO_LINES).bit_length() - 1
        return cls(np.zeros((lines, 2), np.int64), np.empty((lines, 1, classes)))


NO_MEMO = Memo(np.empty((0, 2), np.int64), np.empty((0, 1, 0)))


class Scorer:
    def __init__(
        self, statistics: Statistics, families: Sequence[Family], scoring: ScoringOptions
    ) -> None:
        self._tally, self._scoring = statistics, scoring
        self._gains = evidence.gain_table(scoring.alpha)
        chosen = EVENT_MODELS.index(scoring.event_model)
        plan, textbook, groups = [], list[float](), list[int]()
        for family in families:
            event = MULTINOMIAL if family.kind in ("category", "number") else chosen
            channels = evidence.BANDS if family.kind in ("text", "tokens") else 1
            is_content = family.name != text.FAMILIES[text.LENGTH]
            plan.append((event, family.column, len(textbook), channels, is_content))
            groups += [len(textbook)] * channels
            textbook += [float(family.name != number.FAMILIES[number.BIN])] * channels
            if channels > 1:  # exclusiveness, which textbook scoring ignores
                groups.append(len(textbook))
                textbook.append(0.0)
        self._plan = np.array(plan, np.int64)
        _, self._fields, firsts, _, _ = self._plan.T.copy()
        self._gaussian = firsts[[f.name == number.FAMILIES[number.GAUSSIAN] for f in families]]
        self.textbook = np.array(textbook)
        self.channel_families = np.array(groups)  # equal where weights are pulled together
        # A number's Gaussian and its bins are two kinds of evidence.
        kinds = [each.name if each.kind == "number" else each.kind for each in families]
        self.channel_kinds = np.repeat(kinds, np.diff([*firsts, len(textbook)]))

    def terms(self) -> Terms:
        statistics = self._tally
        sizes, absence = statistics.sizes[None], None
        if self._scoring.event_model == "bernoulli":
            absence = self._absence(statistics.histogram(), self._documents(sizes)[0])[None]
        described = None
        if self._numbers and statistics.classes:
            described = moments.describe(moments.sums(statistics.moments))[None]
        table = statistics.table
        return self._terms(sizes, table.totals[None], table.vocabulary[None], absence, described)

    def terms_without(self, features: Features, held: Ints) -> Terms:
        """For each record, the terms of a model that was not taught its `held` copies."""
        statistics, table, records = self._tally, self._tally.table, features.records
        had = np.column_stack([np.ones(records, np.int64), features.present])
        sizes = statistics.sizes - held[:, :, None] * had[:, None, :]
        documents = self._documents(sizes)
        absence = np.zeros(documents.shape)
        if self._scoring.event_model == "bernoulli":
            self._absence_without(documents, held, absence)
        totals = np.repeat(table.totals[None], records, axis=0)
        vocabulary = np.repeat(table.vocabulary[None], records, axis=0)
        evidence.take_out(
            table.store.lines, table.store.heap, *features.bags, held, documents, self._gains,
            float(self._scoring.alpha), np.empty(features.bags.bound(), np.int64), totals,
            vocabulary, absence,
        )  # fmt: skip
        described = None
        if self._numbers:
            described = moments.without(moments.sums(statistics.moments), features.numbers, held)
        return self._terms(sizes, totals, vocabulary, absence, described)

    def weigh(
        self, features: Features, terms: Terms, weights: Floats, held: Ints | None = None,
        memo: Memo = NO_MEMO,
    ) -> tuple[Floats, Flags]:  # fmt: skip
        """Log likelihoods as [record, 0, class], and whether each record has known content.

        With `held`, for `terms_without`, the channels are kept apart as [record, channel, class].
        """
        store, records, classes = self._tally.table.store, features.records, terms.visible.shape[1]
        out = np.zeros((records, 1 if held is None else len(weights), classes))
        known = np.zeros(records, np.bool_)
        evidence.weigh_features(
            store.lines, store.heap, *features.bags, features.present, held, terms.visible,
            self._plan, terms.families, self._gains, float(self._scoring.alpha), weights,
            np.empty((4, features.bags.bound() + evidence.BLOCK_FEATURES), np.int64),
            np.zeros((min(records, evidence.BLOCK_RECORDS), len(weights))), *memo, out, known,
        )  # fmt: skip
        if self._numbers:
            floor = -np.inf if weights is self.textbook else _NUMBER_FLOOR
            moments.weigh(
                features.numbers, terms.gaussians, terms.visible, self._gaussian, floor, weights,
                np.empty(classes), out, known,
            )  # fmt: skip
        return out, known

    @property
    def _numbers(self) -> bool:
        return len(self._gaussian) > 0

    def _documents(self, sizes: Ints) -> Ints:
        """[., family, class] -> records that had the family's field."""
        return np.maximum(sizes[:, :, 1 + self._fields].swapaxes(1, 2), 0, order="C")

    def _terms(
        self, sizes: Ints, totals: Ints, vocabulary: Ints, absence: Floats | None,
        described: Floats | None,
    ) -> Terms:  # fmt: skip
        models, classes, _ = sizes.shape
        visible, log_prior = np.empty((models, classes), np.bool_), np.empty((models, classes))
        families = np.zeros((models, len(self._plan), 3, classes))
        slopes.derive(
            sizes, totals, vocabulary, self._plan, float(self._scoring.alpha),
            self._scoring.event_model != "complement", visible, log_prior, families,
        )  # fmt: skip
        if absence is not None:
            families[:, :, evidence.ABSENCE] += absence
        gaussians = _NO_GAUSSIANS
        if described is not None:
            described[..., 0] *= visible[:, None, :]
            gaussians = moments.gaussians(described)
        return Terms(visible, log_prior, families, gaussians)

    def _absence(self, histogram: CountColumns, documents: Ints) -> Floats:
        """[family, class] -> how much the features that a class has lower the odds of none."""
        family, count = (histogram.keys >> HASH_BITS) - 1, histogram.keys & FULL_MASK
        size, alpha = documents[family, histogram.classes], self._scoring.alpha
        each = histogram.occurrences * np.log(
            (np.maximum(size - count, 0) + alpha) / (size + alpha)
        )
        order = np.argsort(count, kind="stable")  # the table's own order depends on history
        cell = family * documents.shape[1] + histogram.classes
        summed = np.bincount(cell[order], each[order], documents.size)
        return summed.reshape(documents.shape).astype(np.float64)

    def _absence_without(self, documents: Ints, held: Ints, out: Floats) -> None:
        histogram, whole = self._tally.histogram(), self._documents(self._tally.sizes[None])[0]
        out[:] = self._absence(histogram, whole)
        for label in np.flatnonzero(held.any(axis=0)).tolist():
            rows, own = np.flatnonzero(held[:, label]), histogram.where(histogram.classes == label)
            _, firsts, group = np.unique(
                documents[rows, :, label], axis=0, return_index=True, return_inverse=True
            )
            sums = np.array([self._absence(own, documents[row])[:, label] for row in rows[firsts]])
            out[rows, :, label] = sums[group]
