"""Unlabeled records, to scores and predictions."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.features import problems
from stream_nb.features.batch import Glossary
from stream_nb.features.cells import Columns
from stream_nb.jit import Ints
from stream_nb.model.explanation import Explanation, explain
from stream_nb.model.model import Model, Scores
from stream_nb.records import predictions
from stream_nb.records.parser import Parser, to_msgpack
from stream_nb.records.values import ByteStrings
from stream_nb.settings import PredictionOptions, Schema

_EXPLAINED_AT_ONCE = 256  # learning waits meanwhile


class Scored(NamedTuple):
    cells: Columns  # a record with a problem here has scores that mean nothing
    scores: Scores
    explanations: list[Explanation | None]  # empty unless asked for


class Answerer:
    def __init__(self, schema: Schema, answering: PredictionOptions, format: str = "json") -> None:
        self._answering, self._format = answering, format
        fields = [field.name for field in schema.canonical]
        self.columns = tuple(dict.fromkeys([*fields, "id", *answering.keep]))
        self.parse = Parser(self.columns, format, schema.names, False)
        repeated = dict.fromkeys(["id", *(answering.keep or schema.named("text"))])
        self._repeated = np.array([self.columns.index(name) for name in repeated], np.int64)
        self._keys = [msgspec.json.encode(name) + b":" for name in repeated]

    def __call__(self, model: Model, values: ByteStrings) -> Iterator[tuple[slice, Scored]]:
        """Score the values, in slices small enough for the number of classes."""
        most = _EXPLAINED_AT_ONCE if self._answering.explain else values.records
        for rows in model.batches(values.records, most):
            yield rows, self.from_cells(model, self.parse(values.take(rows)))

    def from_cells(self, model: Model, cells: Columns) -> Scored:
        least = self._answering.min_probability
        if not self._answering.explain:
            return Scored(cells, model.predict(model.featuriser(cells), least), [])
        glossary: Glossary = {}
        features = model.featuriser(cells, glossary)
        with model.viewed():
            scores = model.predict(features, least)
            rows = range(features.records)
            return Scored(
                cells, scores, [explain(model, features, glossary, scores, r) for r in rows]
            )

    def write(self, scored: Scored, places: Ints | None = None) -> ByteStrings:
        """A prediction for each record without a problem; `places` is [partition, offset].

        As JSON, the buffer holds the predictions as lines, and nothing else.
        """
        written = predictions.write(
            scored.cells, scored.scores, self._repeated, self._keys, bool(self._answering.keep),
            self._answering.top, places, scored.explanations,
        )  # fmt: skip
        return to_msgpack(written, scored.cells.problems) if self._format == "msgpack" else written

    def message(self, problem: int) -> str:
        return problems.message(problem, self.columns)
