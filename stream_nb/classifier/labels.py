"""Labels of any plain type, and the class names that stand for them in the model."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from stream_nb.classifier.columns import Columns
from stream_nb.classifier.encoding import Encoder
from stream_nb.errors import UsageError
from stream_nb.features.cells import Cells
from stream_nb.settings import Schema

_READERS: dict[str, Callable[[str], Any]] = {"bool": "true".__eq__, "int": int, "float": float}


class Namer:
    """Names labels as the scanner does, so that 1, 1.0 and "1" are one class."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._encode = Encoder(Schema(), [label])

    def __call__(self, labels: list[Any], first: int = 0) -> tuple[Cells, dict[str, Any]]:
        """A cell for each label, and the first label given for each name."""
        distinct, codes = _distinct(labels)
        try:
            cells = self._cells(distinct, first)
        except ValueError:
            self._cells(labels, first)  # fails likewise, but names the right record
            raise
        taught: dict[str, Any] = {}
        for name, label in zip(cells.values(0), distinct, strict=True):
            taught.setdefault(
                name.decode(), label.item() if isinstance(label, np.generic) else label
            )
        return Cells(cells.data, cells.spans.take(codes, 1), cells.problems[codes]), taught

    def classes(self, labels: str | Iterable[Any]) -> tuple[str, ...]:
        given = [*map(str.strip, labels.split(","))] if isinstance(labels, str) else list(labels)
        if not given:
            raise UsageError("classes must name at least one class")
        return tuple(self(given)[1])

    def _cells(self, labels: list[Any], first: int) -> Cells:
        runs = [
            cells for _, cells in self._encode(Columns(first, len(labels), {self._label: labels}))
        ]
        if len(runs) == 1:
            return runs[0]
        starts = np.cumsum([0, *(len(run.data) for run in runs)])
        for run, start in zip(runs, starts, strict=False):
            run.spans[..., 1:] += start
        data, spans, problems = zip(*runs, strict=True)
        return Cells(np.concatenate(data), np.concatenate(spans, 1), np.concatenate(problems))


def _distinct(labels: list[Any]) -> tuple[list[Any], Any]:
    """Each label once, and where each is among those. Python's `True == 1` does not count."""
    places: dict[Any, int] = defaultdict(itertools.count().__next__)
    with contextlib.suppress(TypeError):  # a list, say, which the reader will refuse
        # The last is a spare, as for one label itemgetter would give no tuple.
        codes = np.fromiter(itemgetter(*labels, labels[0])(places), np.intp, len(labels))
        if set(map(type, places)) == {str} or len(set(map(type, labels))) == 1:
            return list(places), codes
    return labels, np.arange(len(labels))


def types_of(labels: Mapping[str, Any]) -> dict[str, str]:
    """What a snapshot needs to bring labels back; msgpack cannot hold every integer."""
    kinds = {"bool": bool, "int": int, "float": float}
    return {
        name: next((word for word, kind in kinds.items() if isinstance(label, kind)), "str")
        for name, label in labels.items()
    }


def restored(types: Mapping[str, str]) -> dict[str, Any]:
    return {name: _READERS.get(kind, str)(name) for name, kind in types.items()}
