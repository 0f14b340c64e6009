"""Self-weighting: how far to trust each family of features, fitted by leave-one-out log loss."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.jit import Floats, Ints
from stream_nb.model.scorer import Scorer
from stream_nb.model.tally import Tally
from stream_nb.settings import Scoring

_FEWEST = 50  # inputs to fit on; below that, scoring is textbook
_MOST_VALUES = 12_000_000  # inputs x channels x classes, which bounds a fit's memory
_SLICE_VALUES = 500_000  # scored at once; each takes ten times its size in passing
_MOST_BIASES = 256  # past this many classes the sample says too little about each
_TO_TEXTBOOK, _TO_FAMILY, _TO_NO_BIAS = 2.0, 30.0, 2.0  # the pull on each kind of parameter


class Weights(NamedTuple):
    scoring: Scoring
    records: int  # in the model that they were fitted to
    channels: list[float] | None  # None is textbook
    biases: dict[str, float]


class Trial(NamedTuple):
    """Sampled inputs, each scored by a model that never saw it. Classes are in name order."""

    classes: list[str]
    evidence: Floats  # [channel, class, input]
    log_prior: Floats  # [class, input]
    truth: Floats  # [class, input]; each column adds up to 1


def hold_out(tally: Tally, scorer: Scorer) -> Trial | None:
    """Score the sample, or return None if too little of it can be scored."""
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
    evidence = np.empty((len(scorer.textbook), len(classes), inputs))
    log_prior, truth = np.empty((2, len(classes), inputs))
    step, end = max(_SLICE_VALUES // (len(scorer.textbook) * len(tally.classes)), 1), 0
    for first in range(0, inputs, step):
        rows = np.arange(first, min(first + step, inputs))
        features, own = entries.features.take(rows), held[rows]
        terms = scorer.terms_without(features, own)
        scores, known = scorer.weigh(features, terms, None, own)
        labels = (np.maximum(own, 0) * terms.visible)[:, order]
        usable = np.flatnonzero(known & labels.any(axis=1))
        place = slice(end, end := end + len(usable))
        evidence[..., place] = scores[usable].transpose(1, 2, 0)[:, order]
        log_prior[:, place], truth[:, place] = terms.log_prior[usable].T[order], labels[usable].T
    if end < _FEWEST:
        return None
    evidence, log_prior, truth = evidence[..., :end], log_prior[:, :end], truth[:, :end]
    evidence = evidence - evidence.mean(axis=1, keepdims=True)
    # A finite stand-in for minus infinity keeps 0 * log(0) out of the loss.
    return Trial(classes, evidence, np.maximum(log_prior, -1e9), truth / truth.sum(axis=0))


def fit(trial: Trial, textbook: Floats, families: Ints) -> tuple[list[float], dict[str, float]]:
    """Minimise the shrunk log loss by Newton's method, with no weight below zero."""
    channels, classes = len(textbook), len(trial.classes)
    biases = classes if classes <= _MOST_BIASES else 0
    same = families[:, None] == families
    average = same / same.sum(axis=1)
    pull = np.diag(np.full(channels + biases, _TO_NO_BIAS))
    pull[:channels, :channels] = _TO_FAMILY * (np.eye(channels) - average)
    pull[:channels, :channels] += _TO_TEXTBOOK * average / same.sum(axis=1)
    centre = np.concatenate([textbook, np.zeros(biases)])
    lowest = np.concatenate([np.zeros(channels), np.full(biases, -np.inf)])

    # From zero, not from textbook weights, where images' probabilities are all 0 or 1.
    point = np.zeros(channels + biases)
    loss, chances = _loss(trial, point, centre, pull)
    rough = trial.evidence.astype(np.float32)
    for _ in range(50):
        slope, curvature = _derivatives(trial, rough, chances, biases)
        slope += pull @ (point - centre)
        step = _bounded_step(curvature + pull, slope, lowest - point)
        if -slope @ step < 1e-2:
            break
        for scale in 0.5 ** np.arange(30):
            tried = _loss(trial, point + scale * step, centre, pull)
            if tried[0] < loss:
                point, (loss, chances) = point + scale * step, tried
                break
        else:
            break
    return point[:channels].tolist(), dict(zip(trial.classes, point[channels:].tolist()))  # noqa: B905


def _loss(trial: Trial, point: Floats, centre: Floats, pull: Floats) -> tuple[float, Floats]:
    channels = len(trial.evidence)
    logits = trial.log_prior + np.tensordot(point[:channels], trial.evidence, 1)
    if len(point) > channels:
        logits += point[channels:, None]
    logits -= logits.max(axis=0)
    chances = np.exp(np.maximum(logits, -50))  # smaller floats would be slow to multiply
    totals = chances.sum(axis=0)
    penalty = (point - centre) @ pull @ (point - centre) / 2
    return float(np.log(totals).sum() - np.vdot(trial.truth, logits) + penalty), chances / totals


def _derivatives(
    trial: Trial, rough: NDArray[np.float32], chances: Floats, biases: int
) -> tuple[Floats, Floats]:
    """The curvature only steers, so it comes from `rough`, the evidence in single precision."""
    errors, shares = chances - trial.truth, chances.astype(np.float32)
    slope = np.tensordot(trial.evidence, errors, 2)
    roots = np.sqrt(shares)
    spread = rough - np.einsum("kcn,cn->kn", rough, shares)[:, None]
    spread *= roots
    flat = spread.reshape(len(spread), -1)
    curvature = (flat @ flat.T).astype(np.float64)
    # Rounding must not make the curvature of channels that say the same thing negative.
    curvature[np.diag_indices_from(curvature)] *= 1 + 1e-5
    if not biases:
        return slope, curvature
    mixed = np.einsum("kcn,cn->kc", spread, roots)
    among = np.diag(chances.sum(axis=1)) - chances @ chances.T
    slope = np.concatenate([slope, errors.sum(axis=1)])
    return slope, np.block([[curvature, mixed], [mixed.T, among]])


def _bounded_step(curvature: Floats, slope: Floats, lowest: Floats) -> Floats:
    """The Newton step, with parameters that it would take past their bound held there."""
    step, held = np.zeros(len(slope)), np.zeros(len(slope), np.bool_)
    for _ in range(20):
        free = ~held
        step[held] = lowest[held]
        pressure = slope[free] + curvature[np.ix_(free, held)] @ step[held]
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], -pressure)
        wanted = np.where(held, slope + curvature @ step > 0, step < lowest)
        if (wanted == held).all():
            break
        held = wanted
    return np.maximum(step, lowest)
