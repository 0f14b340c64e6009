"""What the weights are fitted on: each sampled input, scored by the model without it.

Counts subtract exactly, so this is leave-one-out cross-validation with no retraining.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.features.batch import Bags, Features
from stream_nb.features.hashing import family_of
from stream_nb.jit import Flags, Floats, Ints, kernel, unsigned
from stream_nb.model import cross_validation, moments
from stream_nb.model.correction import TrainingSet
from stream_nb.model.likelihood import Smoothing, WeightTable, log_smoothed
from stream_nb.model.sample import SampledInputs
from stream_nb.model.scorer import PARALLEL_FEATURES, Scorer, Totals
from stream_nb.model.store import LOW, Store, cells_of, locate, word
from stream_nb.model.table import widened
from stream_nb.overlap import in_halves

FEWEST = 50  # inputs to fit on; below that, scoring is textbook
_MOST_VALUES = 12_000_000  # inputs x predictors x classes, which bounds a fit's memory
# Scored at once, while learning waits. Values take several times their size in passing.
_SLICE_VALUES, _SLICE_FEATURES = 1_000_000, 400_000
_CHUNK_VALUES = 1 << 17
_RECALL_EVERY = 16  # of inputs that never came again, one in this many is expected to
_MOST_REPEATS = 4  # times the sample's size, so that a flood of one input cannot decide the fit


class ScoredInputs(NamedTuple):
    """A chunk of the regression's data, small enough to stay in the processor's cache."""

    log_likelihoods: NDArray[
        np.float32
    ]  # [predictor, class, input], less their mean over the classes
    log_prior: Floats  # [class, input]
    targets: Floats  # [class, input]; a column adds up to its input's weight


def score_sample(
    scorer: Scorer,
    sample: SampledInputs,
    order: Ints,
    predictors: Ints,
    lock: AbstractContextManager[object],
    training: TrainingSet | None = None,
) -> list[ScoredInputs]:
    """Score each sampled input as if it had never been learned; nothing if too few can be.

    Inputs that are likely to come again are also scored as learned. `order` has the classes to
    tell apart, and `predictors` the first of each run of components that is summed into one. The
    model is read a slice at a time under `lock`, and may learn in between.
    """
    statistics, components = scorer.statistics, len(scorer.textbook_weights)
    with lock:
        classes = len(statistics.classes)
        inputs = min(sample.fitted(), max(_MOST_VALUES // (len(predictors) * classes), 2 * FEWEST))
        copies = sample.copies_of(sample.identities[:inputs], classes)
        if statistics.floods:
            rows, floods = statistics.floods.find(sample.identities[:inputs])
            copies[rows] -= np.minimum(statistics.floods.excess[floods], copies[rows].clip(0))
    repeats = _expected_repeats(np.maximum(copies, 0).sum(axis=1))
    chosen = np.concatenate([np.arange(inputs), np.flatnonzero(repeats)])
    weights = np.concatenate([np.ones(inputs), repeats[repeats > 0]])
    as_new, usable = np.arange(len(chosen)) < inputs, np.zeros(len(chosen), np.bool_)
    fitted = sample.features.take(np.arange(inputs))
    by_folds = cross_validation.covariances(scorer, fitted, copies, chosen[inputs:], lock)
    if training:
        by_folds.append(
            cross_validation.correction(scorer, training, fitted, chosen[inputs:], classes)
        )

    def score(some: Ints) -> list[ScoredInputs]:
        features = sample.features.take(chosen[some])
        own = widened(copies[chosen[some]].T, len(statistics.classes)).T
        scores, log_prior, known = leave_out(scorer, features, own * as_new[some, None])
        for held_out in by_folds:
            scores[:, held_out.components, :classes] = held_out.terms[some]
        for vectors in features.vectors:
            known |= vectors.any(axis=1)
        if len(predictors) < components:
            scores[:, (scorer.textbook_weights == 0) & ~np.isin(range(components), predictors)] = 0
            scores = np.add.reduceat(scores, predictors, axis=1)
        labels = (np.maximum(own, 0) * np.isfinite(log_prior))[:, order]
        usable[some] = known & labels.any(axis=1)
        targets = labels * (weights[some] / np.maximum(labels.sum(axis=1), 1))[:, None]
        return list(_chunks(scores, log_prior, targets, np.flatnonzero(usable[some]), order))

    def score_slice(some: Ints) -> list[list[ScoredInputs]]:
        with lock:
            scorer.totals()  # settles what the statistics derive on demand, before two threads ask
            parallel = sizes[some].sum() >= PARALLEL_FEATURES
            return in_halves(len(some), lambda half: score(some[half]), parallel)

    sizes = np.diff(sample.features.bags.starts)[chosen]
    sizes += statistics.pairs.size if statistics.pairs else 0
    work = np.cumsum(np.maximum(sizes / _SLICE_FEATURES, components * classes / _SLICE_VALUES))
    slices = np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(work // 1)) + 1)
    chunks = [chunk for some in slices for half in score_slice(some) for chunk in half]
    return chunks if np.count_nonzero(usable & as_new) >= FEWEST else []


def leave_out(scorer: Scorer, features: Features, copies: Ints) -> tuple[Floats, Floats, Flags]:
    """Score record r by the model that lacks copies[r, c] of it in class c.

    Returns log likelihoods as [record, component, class], log priors, and which records are known.
    """
    copies = np.ascontiguousarray(copies)
    statistics, whole, records = scorer.statistics, scorer.totals(), features.records
    had = np.column_stack([np.ones(records, np.int64), features.present])
    sizes = statistics.sizes - copies[:, :, None] * had[:, None, :]
    counts, vocabulary = whole.counts.repeat(records, 0), whole.vocabulary.repeat(records, 0)
    log_absent = whole.log_absent.repeat(records, 0)
    totals, documents = Totals(sizes, counts, vocabulary, log_absent, None), scorer.documents(sizes)
    if scorer.event_model == "bernoulli":
        _resize_classes(scorer, copies, documents, log_absent)
    entries, store = np.empty(features.bags.bound(), np.int64), statistics.table.store
    _subtract(store, scorer.smoothing, features.bags, copies, documents, entries, totals)
    if whole.numbers is not None:
        numbers = moments.describe_without(*scorer.number_sums(), features.numbers, copies)
        totals = totals._replace(numbers=numbers)
    distributions = scorer.estimate(totals)
    ones = WeightTable(np.empty(0, np.int64), np.ones((1, len(scorer.textbook_weights))), True)
    scores, known, _ = scorer.log_likelihoods(features, distributions, ones, copies)
    return scores, distributions.features.log_prior, known


def _resize_classes(scorer: Scorer, copies: Ints, documents: Ints, log_absent: Floats) -> None:
    """Sum `log_absent` again for each class that a record leaves, once for each new size."""
    histogram = scorer.statistics.histogram()
    for label in np.flatnonzero(copies.any(axis=0)).tolist():
        rows, own = np.flatnonzero(copies[:, label]), histogram.where(histogram.classes == label)
        _, firsts, group = np.unique(
            documents[rows, :, label], axis=0, return_index=True, return_inverse=True
        )
        sums = np.array([scorer.log_absent(own, documents[row])[:, label] for row in rows[firsts]])
        log_absent[rows, :, label] = sums[group]


@kernel
def _subtract(
    store: Store,
    smoothing: Smoothing,
    bags: Bags,
    left_out: Ints,
    documents: Ints,
    entries: Ints,
    totals: Totals,
) -> None:
    """Take each record's own features out of its own totals. Symbols are as in `likelihood`."""
    heap, (starts, keys, counts) = store.heap, bags
    for row in range(len(left_out)):
        locate(store, keys, starts[row], starts[row + 1], entries)
        for index in range(starts[row], starts[row + 1]):
            family, x = unsigned(family_of(word(keys, index))), counts[unsigned(index)]
            (at, end), had, has = cells_of(heap, word(entries, index - starts[row])), False, False
            while at < end:
                label = unsigned(word(heap, at + 1) & LOW)
                copies, n, d = left_out[row, label], word(heap, at), word(heap, at + 1) >> 16
                had, has, at = had | (n > 0), has | (n > copies * x), at + 2
                if copies:
                    old, new, m = max(d, 0), max(d - copies, 0), documents[row, family, label]
                    totals.counts[row, label, family, 0] += max(n - copies * x, 0) - max(n, 0)
                    totals.counts[row, label, family, 1] += new - old
                    totals.log_absent[row, family, label] += log_smoothed(
                        max(m - new, 0), smoothing
                    )
                    totals.log_absent[row, family, label] -= log_smoothed(
                        max(m - old, 0), smoothing
                    )
            totals.vocabulary[row, family] += int(has) - int(had)


def _chunks(
    scores: Floats, log_prior: Floats, targets: Floats, rows: Ints, order: Ints
) -> Iterator[ScoredInputs]:
    """Some `rows` of scores, with their classes in `order`."""
    step = max(_CHUNK_VALUES // scores[0].size, 32)
    for first in range(0, len(rows), step):
        some = rows[first : first + step]
        centred = np.empty((scores.shape[1], len(order), len(some)), np.float32)
        _centre(scores, some, order, centred)
        # A finite stand-in for minus infinity keeps 0 * log(0) out of the loss.
        yield ScoredInputs(
            centred, np.maximum(log_prior[some].T[order], -1e9), targets[some].T.copy()
        )


@kernel
def _centre(scores: Floats, rows: Ints, order: Ints, out: NDArray[np.float32]) -> None:
    """Turn scores to [component, class, row], each less its mean over the classes."""
    for component in range(len(out)):
        for at in range(len(rows)):
            own, mean = scores[rows[at], component], 0.0
            for label in order:
                mean += own[unsigned(label)]
            mean /= len(order)
            for place in range(len(order)):
                out[component, place, at] = own[unsigned(order[place])] - mean


def _expected_repeats(copies: Ints) -> Floats:
    """How often each input is expected again, where an unseen one counts as 1.

    Copies are measured against the usual number, so data that was all sent twice has no repeats.
    A few inputs repeat in any case: where labels follow no pattern, that keeps the weights from
    falling to zero, which would forget every taught word.
    """
    usual = np.median(copies[copies > 0]) if copies.any() else 1
    repeats: Floats = np.maximum(copies / usual - 1, 0)
    repeats /= max(repeats.sum() / (_MOST_REPEATS * len(copies)), 1)
    repeats[::_RECALL_EVERY] += 1
    return repeats
