"""Newton's method for the weights of channels and the biases of classes, under log loss."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.jit import Floats


class Trial(NamedTuple):
    """Scored inputs and their true classes, which are in name order."""

    classes: list[str]
    evidence: Floats  # [channel, class, input]
    log_prior: Floats  # [class, input]
    truth: Floats  # [class, input]; a column adds up to how much its input counts


def minimise(trial: Trial, start: Floats, centre: Floats, pull: Floats) -> Floats:
    """The channels' weights, none below zero, then any biases, that have the least loss.

    `pull` is the matrix of a quadratic penalty on the distance from `centre`.
    """
    point, biases = start, len(start) - len(trial.evidence)
    lowest = np.concatenate([np.zeros(len(trial.evidence)), np.full(biases, -np.inf)])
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
    return point


def _loss(trial: Trial, point: Floats, centre: Floats, pull: Floats) -> tuple[float, Floats]:
    channels = len(trial.evidence)
    logits = trial.log_prior + np.tensordot(point[:channels], trial.evidence, 1)
    if len(point) > channels:
        logits += point[channels:, None]
    logits -= logits.max(axis=0)
    chances = np.exp(np.maximum(logits, -50))  # smaller floats would be slow to multiply
    totals = chances.sum(axis=0)
    penalty = (point - centre) @ pull @ (point - centre) / 2
    loss = np.log(totals) @ trial.truth.sum(axis=0) - np.vdot(trial.truth, logits)
    return float(loss + penalty), chances / totals


def _derivatives(
    trial: Trial, rough: NDArray[np.float32], chances: Floats, biases: int
) -> tuple[Floats, Floats]:
    """The curvature only steers, so it comes from `rough`, the evidence in single precision."""
    expected, shares = chances * trial.truth.sum(axis=0), chances.astype(np.float32)
    errors = expected - trial.truth
    slope = np.tensordot(trial.evidence, errors, 2)
    roots = np.sqrt(expected.astype(np.float32))
    spread = rough - np.einsum("kcn,cn->kn", rough, shares)[:, None]
    spread *= roots
    flat = spread.reshape(len(spread), -1)
    curvature = (flat @ flat.T).astype(np.float64)
    # Rounding must not make the curvature of channels that say the same thing negative.
    curvature[np.diag_indices_from(curvature)] *= 1 + 1e-5
    if not biases:
        return slope, curvature
    mixed = np.einsum("kcn,cn->kc", spread, roots)
    among = np.diag(expected.sum(axis=1)) - expected @ chances.T
    slope = np.concatenate([slope, errors.sum(axis=1)])
    return slope, np.block([[curvature, mixed], [mixed.T, among]])


def _bounded_step(curvature: Floats, slope: Floats, lowest: Floats) -> Floats:
    """The Newton step, with parameters that it would take past their bound held there."""
    step, held = np.zeros(len(slope)), (lowest >= 0) & (slope > 0)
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
