"""Labels of any plain type, and the class names that stand for them in the model."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_nb.errors import SnapshotError, UsageError
from stream_nb.formats.columns import FieldPath
from stream_nb.formats.predictions import likeliest
from stream_nb.formats.python import PythonFormat, ValueLists
from stream_nb.model.model import ABSTENTIONS, UNCERTAIN, Scores
from stream_nb.settings import PredictionOptions, Schema

_TYPES = {"bool": bool, "int": int, "float": float}
_PARSERS: dict[str, Callable[[str], Any]] = {**_TYPES, "bool": "true".__eq__}


class LabeledScores(NamedTuple):
    """Scores whose classes are Python's labels."""

    labels: list[Any]  # for each class, as `scores.best` counts them
    keys: list[Any]  # for each column of `scores.probabilities`: the distinct labels
    scores: Scores

    def best(self) -> list[Any]:
        # Abstentions are negative, and so pick from the end.
        choices = np.fromiter([*self.labels, *[None] * len(ABSTENTIONS)], object)
        return choices[self.scores.best].tolist()  # type: ignore[no-any-return]

    def as_dicts(self, top: int) -> list[dict[Any, float]]:
        """A map of labels to probabilities for each record; empty where nothing is known."""
        _, labels, scores = self
        if top:
            ranked = likeliest(scores, top)
            values = np.take_along_axis(scores.probabilities, ranked, axis=1).tolist()
            names = [[labels[at] for at in row] for row in ranked.tolist()]
        else:
            values, names = scores.probabilities.tolist(), [labels] * len(scores.best)
        return [
            dict(zip(keys, row, strict=True)) if best >= 0 or best == UNCERTAIN else {}
            for keys, row, best in zip(names, values, scores.best.tolist(), strict=True)
        ]


class TaughtLabels:
    """Each class's label, in the type that it was first taught in."""

    def __init__(self, by_name: dict[str, Any]) -> None:
        self.by_name: dict[str, Any] = {}
        self.add(by_name)

    def __getitem__(self, name: str) -> Any:
        return self.by_name.get(name, name)

    def add(self, by_name: dict[str, Any]) -> None:
        self.by_name = by_name | self.by_name
        # The classes `true` and `1` are one label to Python, and so one key of a dict.
        self.any_equal = len(set(self.by_name.values())) < len(self.by_name)

    def apply(self, scores: Scores, options: PredictionOptions) -> LabeledScores:
        """The probabilities of classes with equal labels add up."""
        labels = [self.by_name.get(name, name) for name in scores.classes]
        if not (self.any_equal and labels):
            return LabeledScores(labels, labels, scores)
        distinct = list(dict.fromkeys(labels))
        summed = np.zeros((len(scores.best), len(distinct)))
        np.add.at(summed.T, columns := list(map(distinct.index, labels)), scores.probabilities.T)
        if options.threshold:  # which is for a class, whatever its label equals
            return LabeledScores(labels, distinct, scores._replace(probabilities=summed))
        best = (scores.probabilities * (summed.argmax(axis=1)[:, None] == columns)).argmax(axis=1)
        best[summed.max(axis=1) < options.min_probability] = UNCERTAIN
        best = np.where((scores.best >= 0) | (scores.best == UNCERTAIN), best, scores.best)
        return LabeledScores(labels, distinct, scores._replace(probabilities=summed, best=best))


def class_names(given: str | Iterable[Any], label: str) -> tuple[str, ...]:
    """Name labels as the decoder does, so that 1, 1.0 and "1" are one class."""
    labels = [*map(str.strip, given.split(","))] if isinstance(given, str) else list(given)
    if not labels:
        raise UsageError("classes must name at least one class")
    parts = PythonFormat(Schema(), [FieldPath(label)]).parse(
        ValueLists(0, len(labels), {label: labels})
    )
    return tuple(dict.fromkeys(name.decode() for _, part in parts for name in part.values(0)))


def thresholds(given: Mapping[Any, float] | None) -> tuple[tuple[str, float], ...] | None:
    """From labels to the names of their classes."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise UsageError("threshold takes a dict of label to probability, such as {'spam': 0.9}")
    return tuple((class_names([label], "label")[0], float(given[label])) for label in given)


def types_of(labels: Mapping[str, Any]) -> dict[str, str]:
    """What a snapshot needs to bring labels back; msgpack cannot hold every integer."""
    return {
        name: next((word for word, kind in _TYPES.items() if isinstance(label, kind)), "str")
        for name, label in labels.items()
    }


def from_types(types: Mapping[str, str]) -> dict[str, Any]:
    try:
        return {name: _PARSERS.get(kind, str)(name) for name, kind in types.items()}
    except ValueError as error:
        raise SnapshotError(f"the snapshot's Python labels are damaged: {error}") from error
