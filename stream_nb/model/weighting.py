"""Self-weighting: how far to trust each family of features, fitted by leave-one-out log loss."""

from typing import NamedTuple

import numpy as np

from stream_nb.jit import Floats, Ints
from stream_nb.model.scorer import Scorer
from stream_nb.model.tally import Tally
from stream_nb.settings import Scoring

_FEWEST = 50  # inputs to fit on; below that, scoring is textbook
_MOST_VALUES = 12_000_000  # inputs x channels x classes, which bounds a fit's memory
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
    evidence: Floats  # [channel, input, class]
    log_prior: Floats  # [input, class]
    truth: Floats  # [input, class]; each row adds up to 1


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
    features, order = entries.features.take(np.arange(inputs)), [tally.classes[c] for c in classes]
    terms = scorer.terms_without(features, held)
    evidence, known = scorer.weigh(features, terms, None, held)
    truth = (np.maximum(held, 0) * terms.visible)[:, order]
    usable = np.flatnonzero(known & truth.any(axis=1))
    if len(usable) < _FEWEST:
        return None
    evidence = np.ascontiguousarray(evidence[usable][:, :, order].swapaxes(0, 1))
    evidence -= evidence.mean(axis=2, keepdims=True)
    truth = truth[usable] / truth[usable].sum(axis=1, keepdims=True)
    # A finite stand-in for minus infinity keeps 0 * log(0) out of the loss.
    return Trial(classes, evidence, np.maximum(terms.log_prior[usable][:, order], -1e9), truth)


def fit(trial: Trial, textbook: Floats, families: Ints) -> tuple[list[float], dict[str, float]]:
    """Minimise the shrunk log loss by Newton's method, with no weight below zero."""
    channels, (_, _, classes) = len(textbook), trial.evidence.shape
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
    for _ in range(50):
        slope, curvature = _derivatives(trial, chances, biases)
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
    logits = trial.log_prior + np.einsum("k,knc->nc", point[:channels], trial.evidence)
    if len(point) > channels:
        logits += point[channels:]
    logits -= logits.max(axis=1, keepdims=True)
    chances = np.exp(logits)
    totals = chances.sum(axis=1, keepdims=True)
    penalty = (point - centre) @ pull @ (point - centre) / 2
    return float(np.log(totals).sum() - (trial.truth * logits).sum() + penalty), chances / totals


def _derivatives(trial: Trial, chances: Floats, biases: int) -> tuple[Floats, Floats]:
    evidence, errors = trial.evidence, chances - trial.truth
    expected = np.einsum("knc,nc->kn", evidence, chances)
    spread = (evidence * np.sqrt(chances)).reshape(len(evidence), -1)
    slope = np.einsum("knc,nc->k", evidence, errors)
    curvature = spread @ spread.T - expected @ expected.T
    if not biases:
        return slope, curvature
    mixed = np.einsum("knc,nc->kc", evidence, chances) - expected @ chances
    among = np.diag(chances.sum(axis=0)) - chances.T @ chances
    slope = np.concatenate([slope, errors.sum(axis=0)])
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
