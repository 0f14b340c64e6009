"""How well one class's probability ranks its records above the others, at every threshold."""

from dataclasses import dataclass

import numpy as np

from stream_nb.errors import InputError
from stream_nb.jit import Floats
from stream_nb.model.model import UNKNOWN, Scores
from stream_nb.model.statistics import Examples


@dataclass(frozen=True)
class Ranking:
    positive: str
    roc_auc: float
    average_precision: float
    target_precision: float | None
    threshold: float | None  # None if no threshold reaches the target
    recall: float | None  # at that threshold


class RankingAccumulator:
    def __init__(self, positive: str) -> None:
        self._positive = positive
        self._parts: list[Floats] = []  # [probability, positive weight or negative weight; record]

    def probabilities(self, scores: Scores) -> Floats:
        """Of the positive class; zero for a record that no threshold would get an answer for."""
        if self._positive not in scores.classes:
            return np.zeros(len(scores.best))
        own = scores.probabilities[:, scores.classes.index(self._positive)]
        return np.where(scores.best == UNKNOWN, 0.0, own)

    def add(self, examples: Examples, probabilities: Floats) -> None:
        is_positive = np.array([name == self._positive for name in examples.names])
        for labels, sign in (examples.labels, 1), (examples.was, -1):
            if (rows := labels >= 0).any():
                weights, own = sign * examples.weights[rows], is_positive[labels[rows]]
                self._parts.append(np.array([probabilities[rows], weights * own, weights * ~own]))

    def ranking(self, target_precision: float | None) -> Ranking:
        """The area under the ROC curve is by trapezoids; average precision is by steps."""
        probabilities, *weights = np.concatenate(self._parts, axis=1)
        negated, group = np.unique(-probabilities, return_inverse=True)
        positives, negatives = (np.bincount(group, each) for each in weights)
        true, false = positives.cumsum(), negatives.cumsum()
        if min(true[-1], false[-1]) <= 0:
            raise InputError(
                f"--positive needs test records of the class {self._positive!r}, and of another"
            )
        precision, recall = true / np.maximum(true + false, 1), true / true[-1]
        roc_auc = negatives @ (true - positives / 2) / (true[-1] * false[-1])
        areas = float(roc_auc), float(positives @ precision / true[-1])
        if target_precision is None:
            return Ranking(self._positive, *areas, None, None, None)
        reaching = np.flatnonzero((precision >= target_precision) & (negated < 0) & (true > 0))
        if not len(reaching):
            return Ranking(self._positive, *areas, target_precision, None, None)
        at = reaching[recall[reaching].argmax()]  # the highest threshold with the most recall
        # Halfway to the next record down, so that rounding moves no record across it.
        below = -negated[at + 1] if at + 1 < len(negated) else 0.0
        threshold = max((below - negated[at]) / 2, np.nextafter(below, 1))
        return Ranking(self._positive, *areas, target_precision, float(threshold), recall.item(at))
