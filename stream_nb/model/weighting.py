"""Self-weighting: the weights and biases in `scorer`'s formula that predict the sample best.

This is a multinomial logistic regression on the leave-one-out log likelihoods of the components,
with a ridge penalty and lower bounds, solved by Newton's method. See Raina, Shen, Ng and
McCallum (2003), "Classification with hybrid generative/discriminative models".
"""

import functools
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from stream_nb.features import text
from stream_nb.jit import Flags, Floats, Ints, kernel
from stream_nb.model.leave_one_out import ScoredInputs
from stream_nb.model.scorer import Scorer
from stream_nb.overlap import in_halves

_MOST_BIASES = 256  # past this many classes the sample says too little about each
# Penalties on the distance of a kind's weight from the textbook's, a family's from its kind's,
# a component's from its family's, and a bias from zero.
_KIND_PENALTY, _FAMILY_PENALTY, _COMPONENT_PENALTY, _BIAS_PENALTY = 2.0, 0.5, 1.0, 1.0
# A text's length speaks for a class only while texts are cut as the sample's were. So these
# families are held at the weight of their kind, and the fit cannot come to lean on them.
_LENGTH_FAMILIES, _LENGTH_PENALTY = (text.FAMILIES[text.LENGTH], text.FAMILIES[text.EDGE]), 1e4
_MOST_PREDICTORS = 400  # the Hessian has their square; past this, a text field has one
_TEXT_KINDS, _AMPLE_INPUTS = ("text", "tokens"), 1000
# These kinds cost time in scoring, and add noise to a small model. So each must lower the held-out
# loss by more than chance would, which is more for one that has more to learn; and by a share.
_LEAST_GAINS, _LEAST_SHARE = {"correction": 8.0, "pairs": 4.0, "numbers": 1.0}, 0.005
_PARALLEL_VALUES = 500_000  # so many log likelihoods are worth a second core

_pools: Any = functools.cache(ThreadpoolController)
_limiting = threading.Lock()  # the limit is the process's, and must be put back in order
# A thread that was fitting does not live on in a forked child, and so would never let go.
os.register_at_fork(after_in_child=lambda: _limiting.release() if _limiting.locked() else None)


class Regression(NamedTuple):
    components: list[float]  # their weights
    biases: list[float]  # none where there are too many classes
    temperature: float  # that calibrates the textbook's log likelihood


class _Objective(NamedTuple):
    loss: float
    gradient: Floats
    hessian: Floats


def predictors(scorer: Scorer) -> Ints:
    """The first of each run of components that share a fitted weight."""
    if len(scorer.families) <= _MOST_PREDICTORS:
        return np.arange(len(scorer.families))
    shared = [each.kind in _TEXT_KINDS for each in scorer.families]
    columns = np.diff([each.column for each in scorer.families], prepend=-1)
    return np.flatnonzero(columns | ~np.array(shared))


def fit(data: Sequence[ScoredInputs], scorer: Scorer) -> Regression:
    # BLAS's threads spin while they wait for each other: ten times slower where cores are busy.
    with _limiting, _pools().limit(limits=1, user_api="blas"):
        return _fit(data, scorer)


def _fit(data: Sequence[ScoredInputs], scorer: Scorer) -> Regression:
    """Fit one weight for each kind of field, then let families and components depart from it.

    How far they may is measured in their kind's weight, as images need about 0.001 and tables 1.
    """
    firsts, (size, classes, _) = predictors(scorer), data[0].log_likelihoods.shape
    families, textbook = [scorer.families[at] for at in firsts], scorer.textbook_weights[firsts]
    biases = np.zeros(classes if classes <= _MOST_BIASES else 0)
    names = np.array([each.evidence for each in families])
    members = names == np.unique(names)[:, None]
    design = members * textbook  # [kind, predictor]
    usual = design.max(axis=1)
    design[usual == 0] = members[usual == 0]
    optional = [(members @ [f.kind == k for f in families], n) for k, n in _LEAST_GAINS.items()]
    kinds, deviations = _fit_sums(data, design, usual, [each for each in optional if each[0].any()])
    dropped = ((usual == 0) & (kinds == 0)) @ members & [each.column < 0 for each in families]
    whole = kinds[kinds > 0]
    if len(whole) != 1 and np.isin(names, _TEXT_KINDS).any():  # only texts are tempered
        whole = _fit_sums(data, textbook[None], np.ones(1))[0]

    # A kind that is of no use as a whole may still have a family that is.
    scales = (kinds + 0.5 / (1 + deviations)) @ members
    # A text's many weights would follow the noise of a small sample, so they may depart less far.
    runs, inputs = np.diff(firsts, append=len(scorer.families)), _inputs(data)
    scales[np.isin(names, _TEXT_KINDS) & (runs == 1)] *= min(inputs / _AMPLE_INPUTS, 1)
    same = scorer.groups[firsts, None] == scorer.groups[firsts]
    mean = same / same.sum(axis=1)
    within = _COMPONENT_PENALTY * (np.eye(size) - mean)
    between = _FAMILY_PENALTY * mean / same.sum(axis=1)
    lengths = np.diag([_LENGTH_PENALTY * (each.name in _LENGTH_FAMILIES) for each in families])
    penalty = _BIAS_PENALTY * np.eye(size + len(biases))
    penalty[:size, :size] = (within + between + lengths + np.diag(1e12 * dropped)) / scales**2
    centre = np.concatenate([kinds @ design, biases])
    # No weight is below zero, but for a frequency band's: it may offset what other families repeat.
    lowest = np.concatenate([np.where(same.sum(axis=1) > 1, -np.inf, 0.0), biases - np.inf])
    point, _ = _minimise(data, centre, centre, penalty, lowest)

    weights = (point[:size] * ~dropped).repeat(runs) * np.where(
        runs.repeat(runs) > 1, scorer.textbook_weights, 1
    )
    temperature = 1 / float(whole[0]) if len(whole) == 1 else 1.0
    return Regression(weights.tolist(), point[size:].tolist(), temperature)


def _fit_sums(
    data: Sequence[ScoredInputs],
    design: Floats,
    usual: Floats,
    optional: Sequence[tuple[Flags, float]] = (),
) -> tuple[Floats, Floats]:
    """A weight for the sum of predictors in each row of `design`, and that sum's deviation.

    A sample cannot show that a weight is zero, so none is under three of its standard errors.
    But each set of `optional` rows gets zero unless it lowers the loss by its given gain.
    """
    rows = design.astype(np.float32)
    sums = [ScoredInputs(np.tensordot(rows, scores, 1), *rest) for scores, *rest in data]

    def fit_only(used: Flags, start: Floats) -> tuple[Floats, float]:
        some = [ScoredInputs(scores[used], *rest) for scores, *rest in sums]
        weights, penalty = 0 * usual, _KIND_PENALTY * np.eye(np.count_nonzero(used))
        weights[used], loss = _minimise(some, start[used], usual[used], penalty, weights[used])
        return weights, loss

    # From zero, not from textbook weights, where images' probabilities are all 0 or 1.
    weights, loss = fit_only(used := np.ones(len(usual), np.bool_), 0 * usual)
    for tried, least_gain in optional:
        fewer, higher = fit_only(used & ~tried, weights)
        if higher - loss < max(least_gain, _LEAST_SHARE * loss):
            weights, loss, used = fewer, higher, used & ~tried
    values = np.concatenate([each.log_likelihoods for each in sums], axis=2)
    deviations = values.std(axis=(1, 2), dtype=np.float64)
    standard_errors = 1 / (deviations * np.sqrt(_inputs(data)) + 1e-9)
    return np.maximum(weights, np.minimum(3 * standard_errors, usual)), deviations


def _inputs(data: Sequence[ScoredInputs]) -> int:
    return sum(chunk.targets.shape[1] for chunk in data)


def _minimise(
    data: Sequence[ScoredInputs], start: Floats, centre: Floats, penalty: Floats, lowest: Floats
) -> tuple[Floats, float]:
    """The point (weights, then any biases) with the least log loss + d' penalty d / 2, and that.

    d is its distance from `centre`. Each Newton step is halved until the objective falls.
    """
    parallel = sum(chunk.log_likelihoods.size for chunk in data) >= _PARALLEL_VALUES

    def objective(point: Floats) -> _Objective:
        def add_up(some: slice) -> _Objective:
            gradient, hessian = np.zeros(len(penalty)), np.zeros(penalty.shape)
            loss = sum(_log_loss(chunk, point, gradient, hessian) for chunk in data[some])
            return _Objective(loss, gradient, hessian)

        d = point - centre
        ridge = _Objective(float(d @ penalty @ d) / 2, penalty @ d, penalty)
        parts: Any = zip(ridge, *in_halves(len(data), add_up, parallel), strict=True)
        return _Objective._make(map(sum, parts))

    point, current = start, objective(start)
    for _ in range(50):
        step = _bounded_step(current.hessian, current.gradient, lowest - point)
        if -current.gradient @ step < 1e-2:
            break
        for scale in 0.5 ** np.arange(30):
            if (tried := objective(point + scale * step)).loss < current.loss:
                point, current = point + scale * step, tried
                break
        else:
            break
    return point, current.loss


def _log_loss(chunk: ScoredInputs, point: Floats, gradient: Floats, hessian: Floats) -> float:
    """The sum of -target * log p, whose derivatives are added to `gradient` and `hessian`.

    For one input of weight 1, where class c has the log likelihoods L_c and the probability p_c,
    the weights' gradient is the sum of (p_c - target_c) L_c, and their Hessian is the covariance
    of L under p.
    """
    scores, log_prior, targets = chunk[0].astype(np.float64), *chunk[1:]
    components, input_weights = len(scores), targets.sum(axis=0)
    flat, weights, biases = scores.reshape(components, -1), point[:components], point[components:]
    logits = log_prior + (weights @ flat).reshape(targets.shape)
    if len(biases):
        logits += biases[:, None]
    logits -= logits.max(axis=0)
    p = np.exp(np.maximum(logits, -50))  # smaller floats would be slow to multiply
    totals = p.sum(axis=0)
    p /= totals
    expected = p * input_weights
    residuals = expected - targets
    gradient[:components] += flat @ residuals.ravel()

    # The Hessian only steers, so single precision is enough.
    deviations, roots = np.empty(scores.shape, np.float32), np.sqrt(expected)
    _scale_deviations(scores, np.einsum("kcn,cn->kn", scores, p), roots, deviations)
    covariance = deviations.reshape(flat.shape) @ deviations.reshape(flat.shape).T
    # Rounding must not make it indefinite where components say the same thing.
    hessian[:components, :components] += covariance + np.diag(1e-5 * covariance.diagonal())
    if len(biases):
        mixed = np.einsum("kcn,cn->kc", deviations, roots.astype(np.float32))
        gradient[components:] += residuals.sum(axis=1)
        hessian[:components, components:] += mixed
        hessian[components:, :components] += mixed.T
        hessian[components:, components:] += np.diag(expected.sum(axis=1)) - expected @ p.T
    return float(np.log(totals) @ input_weights - np.vdot(targets, logits))


@kernel
def _scale_deviations(scores: Floats, means: Floats, by: Floats, out: NDArray[np.float32]) -> None:
    for component in range(len(scores)):
        for label in range(len(by)):
            for at in range(by.shape[1]):
                deviation = scores[component, label, at] - means[component, at]
                out[component, label, at] = deviation * by[label, at]


def _bounded_step(hessian: Floats, gradient: Floats, lowest: Floats) -> Floats:
    """The Newton step that goes no lower than `lowest`, by an active-set method."""
    step, active = np.zeros(len(gradient)), (lowest >= 0) & (gradient > 0)
    for _ in range(20):
        free = ~active
        step[active] = lowest[active]
        reduced = gradient[free] + hessian[np.ix_(free, active)] @ step[active]
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], -reduced)
        wanted = np.where(active, gradient + hessian @ step > 0, step < lowest)
        if (wanted == active).all():
            break
        active = wanted
    return np.maximum(step, lowest)
