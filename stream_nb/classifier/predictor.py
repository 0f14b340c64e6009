"""Scoring from Python, and when the weights are fitted for it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from stream_nb.classifier.columns import Splitter, is_stored, refusal
from stream_nb.classifier.encoding import Encoder
from stream_nb.features.batch import Features
from stream_nb.features.cells import Columns
from stream_nb.model.model import ABSTENTIONS, UNCERTAIN, Model, Scores
from stream_nb.overlap import consume_behind
from stream_nb.records.unlabeled import Answerer, Scored
from stream_nb.settings import PredictionOptions, Schema

_SLACK = 0.1  # how far the model may grow between fits, while calls are small
_LARGE = 1000  # records in a call that is worth a fit of its own

Part = TypeVar("Part")


class Predictor:
    def __init__(self, schema: Schema, answering: PredictionOptions) -> None:
        self.answering = answering
        self._answer = Answerer(schema, answering)
        self._explain = Answerer(schema, replace(answering, explain=True))
        self._split = Splitter(schema, schema.names)
        self._encode = Encoder(schema, self._answer.columns)
        self._slack = 0.0

    def note(self, records: int = _LARGE) -> None:
        """After a large call, or a merge, the next prediction waits for exact weights."""
        if records >= _LARGE:
            self._slack = 0.0

    def one(self, model: Model, x: Any, explain: bool = False) -> Scored:
        [(_, cells)] = self._encode(self._split.some([x]))
        self._reweigh(model)
        scored = (self._explain if explain else self._answer).from_cells(model, cells)
        self._check(cells, 0)
        return scored

    def many(self, model: Model, xs: Any, answer: Callable[[Scores], Part]) -> list[Part]:
        """The `answer` to each part of the records."""
        parts: list[Part] = []

        def score(features: Features) -> None:
            parts.append(answer(model.predict(features, self.answering.min_probability)))

        if is_stored(xs):
            consume_behind(self._features(model, xs), score)
        else:  # a generator may teach the model, so it must not run ahead of the scoring
            for features in self._features(model, xs):
                score(features)
        return parts

    def chances(self, scores: Scores, labels: list[Any]) -> list[dict[Any, float]]:
        """A map of labels to probabilities for each record; empty where nothing is known."""
        if top := self.answering.top:
            ranked = np.argsort(-scores.probabilities, axis=1, kind="stable")[:, :top]
            values = np.take_along_axis(scores.probabilities, ranked, axis=1).tolist()
            names = [[labels[at] for at in row] for row in ranked.tolist()]
        else:
            values, names = scores.probabilities.tolist(), [labels] * len(scores.best)
        return [
            dict(zip(keys, row, strict=True)) if best >= 0 or best == UNCERTAIN else {}
            for keys, row, best in zip(names, values, scores.best.tolist(), strict=True)
        ]

    def _features(self, model: Model, xs: Any) -> Iterator[Features]:
        for columns in self._split.many(xs):
            self.note(_LARGE if columns.records == self._split.size else columns.records)
            self._reweigh(model)
            for run, whole in self._encode(columns):
                for rows in model.batches(len(whole.problems)):
                    cells = whole.take(rows)
                    features = model.featuriser(cells)
                    self._check(cells, run.start + rows.start)
                    yield features

    def _reweigh(self, model: Model) -> None:
        model.fit_weights(self._slack)
        self._slack = _SLACK

    def _check(self, cells: Columns, first: int) -> None:
        if np.count_nonzero(cells.problems):
            row = int(np.flatnonzero(cells.problems)[0])
            raise refusal(first + row, self._answer.message(int(cells.problems[row])))


def explained(scored: Scored, labels: dict[str, Any]) -> dict[str, Any]:
    best, explanation = int(scored.scores.best[0]), scored.explanations[0]
    if explanation is None:
        return {"label": None, "reason": ABSTENTIONS[best]}
    label, against = explanation["label"], explanation["against"]
    return {
        **explanation,
        "label": labels.get(label, label),
        "against": against and labels.get(against, against),
        "probability": float(scored.scores.probabilities[0, best]),
    }
