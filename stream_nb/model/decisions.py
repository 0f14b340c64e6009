"""From probabilities to an answer, where the likeliest class is not always the one wanted.

Uniform priors divide each probability by its class's size n_c, which is Bayes' rule for classes
of equal size (Saerens, Latinne and Decaestecker, 2002):

    P'(c | x) = (P(c | x) / n_c) / sum over classes j of (P(j | x) / n_j)

A class with a threshold is the answer exactly when its probability reaches that. Where several
do, the likeliest is; where none does, the likeliest class that has no threshold.
"""

import functools
import logging
from collections.abc import Collection

import numpy as np

from stream_nb.errors import UsageError
from stream_nb.features.batch import Features
from stream_nb.model.model import UNCERTAIN, Model, Scores
from stream_nb.settings import PredictionOptions

_CLASSES_NAMED = 10

log = logging.getLogger(__name__)


def decide(model: Model, features: Features, options: PredictionOptions) -> Scores:
    if options.priors == "uniform":
        with model.viewed():
            scores, sizes = model.predict(features), model.class_sizes()
        scores = _with_uniform_priors(scores, list(sizes.values()))
    else:
        scores = model.predict(features)
    if not (scores.classes and (options.threshold or options.min_probability)):
        return scores
    best, chosen = scores.best, np.zeros(len(scores.best), np.bool_)
    if options.threshold:
        thresholds = dict(options.threshold)
        for name in thresholds.keys() - scores.classes:
            _warn_of_absence(name)
        needed = np.array([thresholds.get(name, np.inf) for name in scores.classes])
        reached = scores.probabilities >= needed
        chosen = reached.any(axis=1)
        allowed = np.where(chosen[:, None], reached, np.isinf(needed))
        likeliest = np.where(allowed, scores.probabilities, -1).argmax(axis=1)
        best = np.where(best < 0, best, np.where(allowed.any(axis=1), likeliest, UNCERTAIN))
    scores = scores._replace(best=best)
    best[(best >= 0) & ~chosen & (scores.stated() < options.min_probability)] = UNCERTAIN
    return scores


def check_classes(options: PredictionOptions, classes: Collection[str], *more: str) -> None:
    """For a model that learns no more, where a class that it lacks can only be a mistake."""
    for name in sorted({*dict(options.threshold), *more}.difference(classes)):
        named = ", ".join(map(repr, sorted(classes)[:_CLASSES_NAMED]))
        rest = ", ..." * (len(classes) > _CLASSES_NAMED)
        raise UsageError(f"the model has no class {name!r}; it has {named}{rest}")


def _with_uniform_priors(scores: Scores, sizes: list[int]) -> Scores:
    if not sizes:
        return scores
    odds = scores.probabilities / np.array(sizes, np.float64)
    best = np.where(scores.best < 0, scores.best, odds.argmax(axis=1))
    probabilities, shifts = odds / odds.sum(axis=1, keepdims=True), -np.log(sizes)
    return scores._replace(probabilities=probabilities, best=best, shifts=shifts)


@functools.lru_cache(64)
def _warn_of_absence(name: str) -> None:
    log.warning("there is a threshold for %r, but the model has no such class yet", name)
