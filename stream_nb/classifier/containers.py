"""Records in Python's many containers, to columns of values, a slice at a time."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from stream_nb.classifier import frames
from stream_nb.classifier.frames import is_frame, is_series
from stream_nb.errors import InputError
from stream_nb.formats.python import ValueLists, bad_record
from stream_nb.settings import Schema

log = logging.getLogger(__name__)

SLICE_RECORDS = 8192
_SLICE_IMAGES, _SLICE_VECTORS = 64, 1024


def absent_fields(names: Iterable[str], header: Collection[str]) -> list[str]:
    """Those that no column of a frame holds, by its name or as the start of a path."""
    prefixes = tuple(f"{column}." for column in header)
    return sorted(name for name in names if name not in header and not name.startswith(prefixes))


def is_stored(xs: Any) -> bool:
    """Whether the records all exist already, so that reading them runs none of a user's code."""
    return isinstance(xs, list | tuple | np.ndarray) or is_frame(xs) or is_series(xs)


def slices(values: Any, size: int, what: str) -> Iterator[list[Any]]:
    """The items of a list, array, series or generator, with numpy's scalars made plain."""
    if is_frame(values):
        raise InputError(f"{what} must be one column, not a frame")
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list or the like, not one {type(values).__name__}")
    if isinstance(values, set | frozenset):
        raise InputError(f"{what} must be in order, which a set is not: give a list")
    if is_series(values):
        for start in range(0, len(values), size):  # type: ignore[arg-type]
            yield frames.values(values, slice(start, start + size))
    elif isinstance(values, np.ndarray) and values.ndim == 1:
        yield from (values[start : start + size].tolist() for start in range(0, len(values), size))
    elif type(values) is list:
        yield from (values[start : start + size] for start in range(0, len(values), size))
    else:
        items = iter(values)
        while some := list(islice(items, size)):
            yield some


class ColumnPicker:
    """Picks the columns called `names` out of records."""

    def __init__(self, schema: Schema, names: Sequence[str]) -> None:
        self._schema, self._names = schema, names
        self._warned: set[str] = set()  # fields that a frame has lacked
        self.size = _SLICE_IMAGES if schema.named("image") else SLICE_RECORDS
        if schema.named("vector"):
            self.size = min(self.size, _SLICE_VECTORS)
        alone = schema.names if len(schema.names) == 1 else schema.named("text")
        self.lone_field = alone[0] if len(alone) == 1 else None  # what a lone value fills
        # Where a whole record is one image, vector or token list, a sequence is a value, not a row.
        is_sequence = schema.fields[0].kind in ("image", "tokens", "vector")
        self._has_rows = len(schema.fields) > 1 or not is_sequence

    def many(self, xs: Any) -> Iterator[ValueLists]:
        if hasattr(xs, "tocsr"):
            raise InputError("a sparse matrix needs stream_nb.estimator.NaiveBayesClassifier")
        if is_frame(xs):
            yield from self._frame(xs)
        elif self._has_rows and isinstance(xs, np.ndarray) and xs.ndim == 2:
            for first in range(0, len(xs), self.size):
                part = xs[first : first + self.size]
                yield ValueLists(first, len(part), self._row(part.T.tolist(), first))
        else:
            for number, rows in enumerate(slices(xs, self.size, "the records")):
                yield self.some(rows, number * self.size)

    def some(self, rows: list[Any], first: int = 0) -> ValueLists:
        types = set(map(type, rows))
        if types == {str} and self.lone_field:
            return ValueLists(first, len(rows), {self.lone_field: rows})
        if types != {dict}:
            rows = [self._mapping(row, first + at) for at, row in enumerate(rows)]
        values = {name: [row.get(name) for row in rows] for name in self._names}
        return ValueLists(first, len(rows), values)

    def _frame(self, frame: Any) -> Iterator[ValueLists]:
        header = frames.header(frame)
        wanted = [name for name in self._names if name in header]
        for name in wanted:
            if header.count(name) > 1:
                raise InputError(f"the frame has two columns called {name!r}")
        absent = set(absent_fields(self._schema.names, header))
        if len(absent) == len(self._schema.names):
            raise InputError(f"the frame has none of the model's fields: {self._listed}")
        if absent := absent - self._warned:
            self._warned |= absent
            log.warning("the frame has no column %s", ", ".join(map(repr, sorted(absent))))
        series = {name: frames.column(frame, header.index(name)) for name in wanted}
        for first in range(0, len(frame), self.size):
            rows = slice(first, first + self.size)
            values = {name: frames.values(column, rows) for name, column in series.items()}
            yield ValueLists(first, min(self.size, len(frame) - first), values)

    def _mapping(self, record: Any, index: int) -> Mapping[str, Any]:
        if hasattr(record, "iloc"):  # a row of a frame
            return dict(zip(map(str, record.index), frames.values(record), strict=True))
        if isinstance(record, Mapping):
            return record
        if self._has_rows and isinstance(record, list | tuple | np.ndarray):
            return self._row(record, index)
        if self.lone_field is None:
            raise bad_record(index, f"give a dict of the fields {self._listed}, not a lone value")
        return {self.lone_field: record}

    def _row(self, values: Any, index: int) -> dict[str, Any]:
        if len(values) != len(self._schema.names):
            raise bad_record(index, f"{len(values)} values do not fit the fields {self._listed}")
        return dict(zip(self._schema.names, values, strict=True))

    @property
    def _listed(self) -> str:
        return ", ".join(self._schema.names)
