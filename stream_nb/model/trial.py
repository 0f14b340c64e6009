"""What self-weighting is fitted on: the sample, with each input scored as if it were new."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.jit import Floats, Ints, kernel, unsigned
from stream_nb.model.newton import Block
from stream_nb.model.scorer import SHARED_FROM, Scorer
from stream_nb.model.statistics import Statistics
from stream_nb.overlap import in_halves

_FEWEST = 50  # inputs to fit on; below that, scoring is textbook
_MOST_VALUES = 12_000_000  # inputs x channels x classes, which bounds a fit's memory
_SLICE_VALUES = 1_000_000  # scored at once; each takes several times its size in passing
_BLOCK_VALUES = 1 << 17
_RECALL_EVERY = 16  # of inputs that never came again, one in this many is expected to
_MOST_REPEATS = 4  # times the sample's size, so that a flood of one input cannot decide the fit


class Trial(NamedTuple):
    classes: list[str]  # in name order
    blocks: list[Block]


def hold_out(statistics: Statistics, scorer: Scorer) -> Trial | None:
    """Score each sampled input as if it had never been learned; None if too few can be.

    Inputs that are likely to come again are also scored as learned.
    """
    classes = sorted(name for name, at in statistics.classes.items() if statistics.sizes[at, 0] > 0)
    entries = statistics.sample.entries()
    room = max(
        _MOST_VALUES // (len(scorer.textbook) * max(len(statistics.classes), 1)), 2 * _FEWEST
    )
    inputs = min(len(entries.identities), room)
    if len(classes) < 2 or inputs < _FEWEST:
        return None
    rows = np.searchsorted(entries.identities, entries.copies.keys)
    copies, rows = entries.copies.where(rows < inputs), rows[rows < inputs]
    held = np.zeros((inputs, len(statistics.classes)), np.int64)
    held[rows, copies.classes] = copies.occurrences
    order = np.array([statistics.classes[name] for name in classes])
    repeats = _repeats(np.maximum(held, 0).sum(axis=1))
    chosen = np.concatenate([np.arange(inputs), np.flatnonzero(repeats)])
    counts = np.concatenate([np.ones(inputs), repeats[repeats > 0]])
    unseen = np.arange(len(chosen)) < inputs
    step = max(_SLICE_VALUES // (len(scorer.textbook) * len(statistics.classes)), 1)
    usable = np.zeros(len(chosen), np.bool_)

    def score(half: slice) -> list[Block]:
        blocks: list[Block] = []
        for first in range(half.start, half.stop, step):
            some = slice(first, min(first + step, half.stop))
            features, own = entries.features.take(chosen[some]), held[chosen[some]]
            hidden = own * unseen[some, None]
            terms = scorer.terms_without(features, hidden)
            scores, known = scorer.weigh(features, terms, np.ones(len(scorer.textbook)), hidden)
            labels = (np.maximum(own, 0) * terms.visible)[:, order]
            usable[some] = known & labels.any(axis=1)
            truth = labels * (counts[some] / np.maximum(labels.sum(axis=1), 1))[:, None]
            blocks += _blocks(scores, terms.log_prior, truth, np.flatnonzero(usable[some]), order)
        return blocks

    scorer.terms()  # settles what the tally derives on demand, before two threads ask
    halves = in_halves(len(chosen), score, len(entries.features.bags.keys) >= SHARED_FROM)
    if np.count_nonzero(usable & unseen) < _FEWEST:
        return None
    return Trial(classes, [block for half in halves for block in half])


def _blocks(
    scores: Floats, log_prior: Floats, truth: Floats, rows: Ints, order: Ints
) -> Iterator[Block]:
    """Some `rows` of scores, with their classes in `order`."""
    step = max(_BLOCK_VALUES // scores[0].size, 32)
    for first in range(0, len(rows), step):
        some = rows[first : first + step]
        evidence = np.empty((scores.shape[1], len(order), len(some)))
        _centre(scores, some, order, evidence)
        # A finite stand-in for minus infinity keeps 0 * log(0) out of the loss.
        yield Block(evidence, np.maximum(log_prior[some].T[order], -1e9), truth[some].T.copy())


@kernel
def _centre(scores: Floats, rows: Ints, order: Ints, out: Floats) -> None:
    """Turn scores to [channel, class, row], each less its mean over the classes."""
    for channel in range(len(out)):
        for at in range(len(rows)):
            own, mean = scores[rows[at], channel], 0.0
            for label in order:
                mean += own[unsigned(label)]
            mean /= len(order)
            for place in range(len(order)):
                out[channel, place, at] = own[unsigned(order[place])] - mean


def _repeats(copies: Ints) -> Floats:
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
