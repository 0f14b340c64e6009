"""What the weights are fitted on: each sampled input, scored by the model without it.

Counts subtract exactly, so this is leave-one-out cross-validation with no retraining.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Bags, Features
from stream_nb.features.hashing import family_of
from stream_nb.jit import Flags, Floats, Ints, kernel, unsigned
from stream_nb.model import moments
from stream_nb.model.likelihood import Smoothing, log_smoothed
from stream_nb.model.scorer import PARALLEL_FEATURES, Scorer, Totals
from stream_nb.model.store import LOW, Store, cells_of, locate, word
from stream_nb.overlap import in_halves

_FEWEST = 50  # inputs to fit on; below that, scoring is textbook
_MOST_VALUES = 12_000_000  # inputs x components x classes, which bounds a fit's memory
_SLICE_VALUES = 1_000_000  # scored at once; each takes several times its size in passing
_CHUNK_VALUES = 1 << 17
_RECALL_EVERY = 16  # of inputs that never came again, one in this many is expected to
_MOST_REPEATS = 4  # times the sample's size, so that a flood of one input cannot decide the fit


class ScoredInputs(NamedTuple):
    """A chunk of the regression's data, small enough to stay in the processor's cache."""

    log_likelihoods: Floats  # [component, class, input], less their mean over the classes
    log_prior: Floats  # [class, input]
    targets: Floats  # [class, input]; a column adds up to its input's weight


def score_sample(scorer: Scorer, classes: list[str]) -> list[ScoredInputs]:
    """Score each sampled input as if it had never been learned; nothing if too few can be.

    Inputs that are likely to come again are also scored as learned.
    """
    statistics, entries = scorer.statistics, scorer.statistics.sample.entries()
    values = len(scorer.textbook_weights) * max(len(statistics.classes), 1)
    inputs = min(len(entries.identities), max(_MOST_VALUES // values, 2 * _FEWEST))
    if len(classes) < 2 or inputs < _FEWEST:
        return []
    rows = np.searchsorted(entries.identities, entries.copies.keys)
    cells, rows = entries.copies.where(rows < inputs), rows[rows < inputs]
    copies = np.zeros((inputs, len(statistics.classes)), np.int64)
    copies[rows, cells.classes] = cells.occurrences
    order = np.array([statistics.classes[name] for name in classes])
    repeats = _expected_repeats(np.maximum(copies, 0).sum(axis=1))
    chosen = np.concatenate([np.arange(inputs), np.flatnonzero(repeats)])
    weights = np.concatenate([np.ones(inputs), repeats[repeats > 0]])
    as_new, usable = np.arange(len(chosen)) < inputs, np.zeros(len(chosen), np.bool_)
    step = max(_SLICE_VALUES // values, 1)

    def score(half: slice) -> list[ScoredInputs]:
        chunks: list[ScoredInputs] = []
        for first in range(half.start, half.stop, step):
            some = slice(first, min(first + step, half.stop))
            features, own = entries.features.take(chosen[some]), copies[chosen[some]]
            scores, log_prior, known = leave_out(scorer, features, own * as_new[some, None])
            labels = (np.maximum(own, 0) * np.isfinite(log_prior))[:, order]
            usable[some] = known & labels.any(axis=1)
            targets = labels * (weights[some] / np.maximum(labels.sum(axis=1), 1))[:, None]
            chunks += _chunks(scores, log_prior, targets, np.flatnonzero(usable[some]), order)
        return chunks

    scorer.totals()  # settles what the statistics derive on demand, before two threads ask
    halves = in_halves(len(chosen), score, len(entries.features.bags.keys) >= PARALLEL_FEATURES)
    enough = np.count_nonzero(usable & as_new) >= _FEWEST
    return [chunk for half in halves for chunk in half] if enough else []


def leave_out(scorer: Scorer, features: Features, copies: Ints) -> tuple[Floats, Floats, Flags]:
    """Score record r by the model that lacks copies[r, c] of it in class c.

    Returns log likelihoods as [record, component, class], log priors, and which records are known.
    """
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
        sums = moments.sums(statistics.moments)
        totals = totals._replace(numbers=moments.describe_without(sums, features.numbers, copies))
    distributions, ones = scorer.estimate(totals), np.ones(len(scorer.textbook_weights))
    scores, known = scorer.log_likelihoods(features, distributions, ones, copies)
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
        centred = np.empty((scores.shape[1], len(order), len(some)))
        _centre(scores, some, order, centred)
        # A finite stand-in for minus infinity keeps 0 * log(0) out of the loss.
        yield ScoredInputs(
            centred, np.maximum(log_prior[some].T[order], -1e9), targets[some].T.copy()
        )


@kernel
def _centre(scores: Floats, rows: Ints, order: Ints, out: Floats) -> None:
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
