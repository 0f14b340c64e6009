"""Newton's method for the weights of channels and the biases of classes, under log loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.jit import Floats, kernel
from stream_nb.overlap import in_halves

_SHARED_FROM = 500_000  # values of evidence that are worth a second core


class Block(NamedTuple):
    """Scored inputs and their true classes: few enough to stay in the processor's cache."""

    evidence: Floats  # [channel, class, input]
    log_prior: Floats  # [class, input]
    truth: Floats  # [class, input]; a column adds up to how much its input counts


class _Shape(NamedTuple):
    loss: float
    slope: Floats
    curvature: Floats


def minimise(blocks: Sequence[Block], start: Floats, centre: Floats, pull: Floats) -> Floats:
    """The channels' weights, none below zero, then any biases, that have the least loss.

    `pull` is the matrix of a quadratic penalty on the distance from `centre`.
    """
    shared = sum(block.evidence.size for block in blocks) >= _SHARED_FROM

    def shape_at(point: Floats) -> _Shape:
        def add_up(some: slice) -> _Shape:
            slope, curvature = np.zeros(len(pull)), np.zeros(pull.shape)
            loss = sum(_add(block, point, slope, curvature) for block in blocks[some])
            return _Shape(loss, slope, curvature)

        gap = point - centre
        penalty = _Shape(float(gap @ pull @ gap) / 2, pull @ gap, pull)
        parts: Any = zip(penalty, *in_halves(len(blocks), add_up, shared), strict=True)
        return _Shape._make(map(sum, parts))

    point, shape = start, shape_at(start)
    lowest = np.where(np.arange(len(start)) < len(blocks[0].evidence), 0, -np.inf)
    for _ in range(50):
        step = _bounded_step(shape.curvature, shape.slope, lowest - point)
        if -shape.slope @ step < 1e-2:
            break
        for scale in 0.5 ** np.arange(30):
            if (tried := shape_at(point + scale * step)).loss < shape.loss:
                point, shape = point + scale * step, tried
                break
        else:
            break
    return point


def _add(block: Block, point: Floats, slope: Floats, curvature: Floats) -> float:
    """Add a block's slope and curvature at `point`, and return its loss."""
    channels, counts = len(block.evidence), block.truth.sum(axis=0)
    flat, weights, biases = block.evidence.reshape(channels, -1), point[:channels], point[channels:]
    logits = block.log_prior + (weights @ flat).reshape(block.truth.shape)
    if len(biases):
        logits += biases[:, None]
    logits -= logits.max(axis=0)
    chances = np.exp(np.maximum(logits, -50))  # smaller floats would be slow to multiply
    totals = chances.sum(axis=0)
    chances /= totals
    expected = chances * counts
    errors = expected - block.truth
    slope[:channels] += flat @ errors.ravel()

    # The curvature only steers, so single precision is enough.
    spread, roots = np.empty(block.evidence.shape, np.float32), np.sqrt(expected)
    means = np.einsum("kcn,cn->kn", block.evidence, chances)
    _spread(block.evidence, means, roots, spread)
    square = spread.reshape(flat.shape) @ spread.reshape(flat.shape).T
    # Rounding must not make the curvature of channels that say the same thing negative.
    curvature[:channels, :channels] += square + np.diag(1e-5 * square.diagonal())
    if len(biases):
        mixed = np.einsum("kcn,cn->kc", spread, roots.astype(np.float32))
        slope[channels:] += errors.sum(axis=1)
        curvature[:channels, channels:] += mixed
        curvature[channels:, :channels] += mixed.T
        curvature[channels:, channels:] += np.diag(expected.sum(axis=1)) - expected @ chances.T
    return float(np.log(totals) @ counts - np.vdot(block.truth, logits))


@kernel
def _spread(evidence: Floats, means: Floats, roots: Floats, out: NDArray[np.float32]) -> None:
    for channel in range(len(evidence)):
        for label in range(len(roots)):
            for at in range(roots.shape[1]):
                gap = evidence[channel, label, at] - means[channel, at]
                out[channel, label, at] = gap * roots[label, at]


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
