"""Self-weighting: how far to trust each channel of evidence, fitted by leave-one-out log loss."""

from typing import NamedTuple

import numpy as np

from stream_nb.jit import Floats, Ints
from stream_nb.model.newton import Trial, minimise
from stream_nb.model.scorer import Scorer
from stream_nb.model.tally import Tally
from stream_nb.settings import Scoring

_FEWEST = 50  # inputs to fit on; below that, scoring is textbook
_MOST_VALUES = 12_000_000  # inputs x channels x classes, which bounds a fit's memory
_SLICE_VALUES = 1_000_000  # scored at once; each takes ten times its size in passing
_MOST_BIASES = 256  # past this many classes the sample says too little about each
_RECALL_EVERY = 16  # of inputs that never came again, one in this many is expected to
_MOST_REPEATS = 4  # times the sample's size, so that a flood of one input cannot decide the fit
# The pull of a kind's weight, a family's, a channel's and a bias toward what each is named for.
_TO_TEXTBOOK, _TO_KIND, _TO_FAMILY, _TO_NO_BIAS = 2.0, 0.5, 3.0, 1.0


class Weights(NamedTuple):
    scoring: Scoring
    records: int  # in the model that they were fitted to
    channels: list[float] | None  # None is textbook
    biases: dict[str, float]


def hold_out(tally: Tally, scorer: Scorer) -> Trial | None:
    """Score each sampled input as if it had never been learned; None if too few can be.

    Inputs that are likely to come again are also scored as learned.
    """
    classes = sorted(name for name, at in tally.classes.items() if tally.sizes[at, 0] > 0)
    entries = tally.sample.entries()
    room = max(_MOST_VALUES // (len(scorer.textbook) * max(len(tally.classes), 1)), 2 * _FEWEST)
    inputs = min(len(entries.identities), room)
    if len(classes) < 2 or inputs < _FEWEST:
        return None
    rows = np.searchsorted(entries.identities, entries.copies.keys)
    copies, rows = entries.copies.where(rows < inputs), rows[rows < inputs]
    held = np.zeros((inputs, len(tally.classes)), np.int64)
    held[rows, copies.classes] = copies.occurrences
    order = [tally.classes[name] for name in classes]
    repeats = _repeats(np.maximum(held, 0).sum(axis=1))
    chosen = np.concatenate([np.arange(inputs), np.flatnonzero(repeats)])
    counts = np.concatenate([np.ones(inputs), repeats[repeats > 0]])
    unseen = np.arange(len(chosen)) < inputs
    evidence = np.empty((len(scorer.textbook), len(classes), len(chosen)))
    log_prior, truth = np.empty((2, len(classes), len(chosen)))
    step, end, tried = max(_SLICE_VALUES // (len(scorer.textbook) * len(tally.classes)), 1), 0, 0
    for first in range(0, len(chosen), step):
        rows, hidden = chosen[first : first + step], unseen[first : first + step]
        features, own = entries.features.take(rows), held[rows] * hidden[:, None]
        terms = scorer.terms_without(features, own)
        scores, known = scorer.weigh(features, terms, np.ones(len(scorer.textbook)), own)
        labels = (np.maximum(held[rows], 0) * terms.visible)[:, order]
        usable = np.flatnonzero(known & labels.any(axis=1))
        place, tried = slice(end, end + len(usable)), tried + hidden[usable].sum()
        evidence[..., place] = scores[usable].transpose(1, 2, 0)[:, order]
        log_prior[:, place] = terms.log_prior[usable].T[order]
        truth[:, place] = labels[usable].T * counts[first + usable] / labels[usable].sum(axis=1)
        end = place.stop
    if tried < _FEWEST:
        return None
    evidence, log_prior, truth = evidence[..., :end], log_prior[:, :end], truth[:, :end]
    evidence = evidence - evidence.mean(axis=1, keepdims=True)
    # A finite stand-in for minus infinity keeps 0 * log(0) out of the loss.
    return Trial(classes, evidence, np.maximum(log_prior, -1e9), truth)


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


def fit(trial: Trial, scorer: Scorer) -> tuple[list[float], dict[str, float]]:
    """Fit one weight for each kind of field, then let families and channels depart from it.

    How far they may is measured in their kind's weight, as images need about 0.001 and tables 1.
    """
    channels, classes = len(scorer.textbook), len(trial.classes)
    biases = np.zeros(classes if classes <= _MOST_BIASES else 0)
    members = scorer.channel_kinds == np.unique(scorer.channel_kinds)[:, None]
    shapes = members * scorer.textbook
    usual = shapes.max(axis=1)
    shapes[usual == 0] = members[usual == 0]
    coarse = trial._replace(evidence=np.tensordot(shapes, trial.evidence, 1))
    # From zero, not from textbook weights, where images' probabilities are all 0 or 1.
    kinds = minimise(coarse, np.zeros(len(usual)), usual, _TO_TEXTBOOK * np.eye(len(usual)))

    # A kind that is of no use as a whole may still have a family that is.
    scales = (kinds + 0.5 / (1 + coarse.evidence.std(axis=(1, 2)))) @ members
    same = scorer.channel_families[:, None] == scorer.channel_families
    average = same / same.sum(axis=1)
    within = _TO_FAMILY * (np.eye(channels) - average) + _TO_KIND * average / same.sum(axis=1)
    pull = _TO_NO_BIAS * np.eye(channels + len(biases))
    pull[:channels, :channels] = within / scales**2
    centre = np.concatenate([kinds @ shapes, biases])
    point = minimise(trial, centre, centre, pull).tolist()
    return point[:channels], dict(zip(trial.classes, point[channels:], strict=False))
