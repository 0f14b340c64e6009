"""Labels of any plain type, and the class names that stand for them in the model."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from stream_nb.classifier.columns import ValueLists
from stream_nb.classifier.encoding import Encoder
from stream_nb.errors import UsageError
from stream_nb.model.statistics import Examples
from stream_nb.settings import Schema

_READERS: dict[str, Callable[[str], Any]] = {"bool": "true".__eq__, "int": int, "float": float}


def class_names(given: str | Iterable[Any], label: str) -> tuple[str, ...]:
    """Name labels as the scanner does, so that 1, 1.0 and "1" are one class."""
    labels = [*map(str.strip, given.split(","))] if isinstance(given, str) else list(given)
    if not labels:
        raise UsageError("classes must name at least one class")
    runs = Encoder(Schema(), [label])(ValueLists(0, len(labels), {label: labels}))
    return tuple(dict.fromkeys(name.decode() for _, cells in runs for name in cells.values(0)))


def note_first(taught: dict[str, Any], examples: Examples, labels: list[Any], offset: int) -> None:
    """Keep the first label given for each class. `lessons` start at labels[offset]."""
    if not all(map(taught.__contains__, examples.names)):
        for code, row in zip(*np.unique(examples.labels, return_index=True), strict=True):
            label = labels[offset + row]
            plain = label.item() if isinstance(label, np.generic) else label
            taught.setdefault(examples.names[code], plain)


def types_of(labels: Mapping[str, Any]) -> dict[str, str]:
    """What a snapshot needs to bring labels back; msgpack cannot hold every integer."""
    kinds = {"bool": bool, "int": int, "float": float}
    return {
        name: next((word for word, kind in kinds.items() if isinstance(label, kind)), "str")
        for name, label in labels.items()
    }


def restored(types: Mapping[str, str]) -> dict[str, Any]:
    return {name: _READERS.get(kind, str)(name) for name, kind in types.items()}
