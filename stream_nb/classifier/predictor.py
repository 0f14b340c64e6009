"""Scoring from Python, and when the weights are fitted for it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from stream_nb.classifier.columns import Columns, Splitter, refusal
from stream_nb.classifier.encoding import Encoder
from stream_nb.features.cells import Cells
from stream_nb.model.model import ABSTENTIONS, UNCERTAIN, Model, Scores
from stream_nb.records.unlabeled import Answerer, Scored
from stream_nb.settings import Answering, Schema

_SLACK = 0.1  # how far the model may grow between fits, while calls are small
_LARGE = 1000  # records in a call that is worth a fit of its own


class Predictor:
    def __init__(self, schema: Schema, answering: Answering) -> None:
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
        answer = self._explain if explain else self._answer
        [scored] = self._scored(model, self._split.some([x]), answer)
        return scored

    def many(self, model: Model, xs: Any) -> Iterator[Scores]:
        for columns in self._split.many(xs):
            self.note(_LARGE if columns.records == self._split.size else columns.records)
            for scored in self._scored(model, columns, self._answer):
                yield scored.scores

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

    def _scored(self, model: Model, columns: Columns, answer: Answerer) -> Iterator[Scored]:
        model.reweigh(self._slack)
        self._slack, step = _SLACK, model.batch_rows
        for rows, whole in self._encode(columns):
            for start in range(0, len(whole.problems), step):
                cells = whole if len(whole.problems) <= step else _part(whole, start, start + step)
                scored = answer.from_cells(model, cells)
                if np.count_nonzero(cells.problems):
                    row = int(np.flatnonzero(cells.problems)[0])
                    cause = answer.message(int(cells.problems[row]))
                    raise refusal(columns.first + rows.start + start + row, cause)
                yield scored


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


def _part(cells: Cells, start: int, stop: int) -> Cells:
    return Cells(cells.data, cells.spans[:, start:stop].copy(), cells.problems[start:stop])
