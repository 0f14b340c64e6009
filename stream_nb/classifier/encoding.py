"""Columns of Python values, to cells. Strings go straight in; all else goes by way of JSON."""

import io
import math
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from stream_nb.classifier.columns import Columns, refusal
from stream_nb.errors import require
from stream_nb.features.cells import Cells
from stream_nb.jit import Ints
from stream_nb.records.parser import Parser
from stream_nb.records.values import Values
from stream_nb.settings import Schema

SLICE_BYTES = 512 << 10
_STRINGS, _NOTHING = {str}, {type(None)}
_PLAIN = {str, int, float, bool, list, dict, type(None)}
_UNENCODABLE = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)


def _nested(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a value of type {type(value).__name__} has no plain form")


_json = msgspec.json.Encoder(enc_hook=_nested, decimal_format="number")


class Encoder:
    def __init__(self, schema: Schema, columns: Sequence[str]) -> None:
        self._columns, self._images = columns, schema.named("image")
        self._parse = Parser(columns, "json", (), False)
        names = {f"column{at}": name for at, name in enumerate(columns)}
        self._row = msgspec.defstruct("Row", names, rename=names, gc=False)

    def __call__(self, given: Columns) -> Iterator[tuple[slice, Cells]]:
        """The cells, in runs of about SLICE_BYTES, each with the rows that it holds."""
        columns: list[list[Any] | None] = []
        only_strings = True
        for name in self._columns:
            values = given.values.get(name)
            types = set(map(type, values)) if values else _NOTHING
            if not values or types == _NOTHING:
                values = None
            elif types != _STRINGS:
                values, only_strings = self._plain(name, values, types, given.first), False
            columns.append(values)
        try:
            yield from (self._strings if only_strings else self._anything)(columns, given.records)
        except _UNENCODABLE:
            self._blame(columns, given.first)
            raise

    def _strings(self, columns: list[Any], records: int) -> Iterator[tuple[slice, Cells]]:
        filled = [column for column in columns if column]
        if records == 1 or sum([sum(map(len, column)) for column in filled]) <= SLICE_BYTES:
            yield slice(0, records), Cells.of_strings(columns, records)
            return
        sizes = np.sum([np.fromiter(map(len, column), np.int64) for column in filled], axis=0)
        for rows in _runs(sizes.cumsum()):
            part = [column and column[rows] for column in columns]
            yield rows, Cells.of_strings(part, rows.stop - rows.start)

    def _anything(self, columns: list[Any], records: int) -> Iterator[tuple[slice, Cells]]:
        rows = map(self._row, *[column or [None] * records for column in columns])
        lines = Values.of_lines(_json.encode_lines(rows))
        for run in _runs(lines.ends) if len(lines.data) > SLICE_BYTES else [slice(0, records)]:
            yield run, self._parse(lines.take(run))

    def _plain(self, name: str, values: list[Any], types: set[type], first: int) -> list[Any]:
        if types <= _PLAIN and not (float in types and (math.inf in values or -math.inf in values)):
            return values
        convert, converted = _image if name in self._images else _value, []
        for value in values:
            try:
                converted.append(convert(value))
            except ValueError as error:
                raise refusal(first + len(converted), f"field {name!r} {error}") from None
        return converted

    def _blame(self, columns: list[Any], first: int) -> None:
        for name, column in zip(self._columns, columns, strict=True):
            for at, value in enumerate(column or ()):
                try:
                    _json.encode(value)
                except _UNENCODABLE as error:
                    cause = "it is not valid Unicode" if isinstance(error, UnicodeError) else error
                    raise refusal(first + at, f"field {name!r} cannot be read: {cause}") from None


def _runs(ends: Ints) -> list[slice]:
    cuts = np.flatnonzero(np.diff(ends // SLICE_BYTES)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(ends)])]


def _value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes | bytearray | memoryview):
        raise ValueError("holds bytes, which only an image field takes: decode them first")
    if isinstance(value, float) and math.isinf(value):
        return str(value)  # JSON would make it null, which passes for a gap
    pandas = sys.modules.get("pandas")
    return None if pandas and (value is pandas.NA or value is pandas.NaT) else value


def _image(value: Any) -> Any:
    """Pixels become a PNG file, which is what a topic would carry."""
    if isinstance(value, bytes | bytearray | memoryview):
        return value
    pillow = require("PIL.Image", "images")
    if isinstance(value, np.ndarray):
        value = pillow.fromarray(_pixels(value))
    if not isinstance(value, pillow.Image):
        return _value(value)
    file = io.BytesIO()
    value.convert("RGB").save(file, "PNG", compress_level=int(math.prod(value.size) > 1 << 18))
    return file.getvalue()


def _pixels(array: Any) -> Any:
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"has shape {array.shape}, not H x W or H x W x 3")
    if array.dtype != np.uint8 and not (
        array.dtype.kind in "iuf" and ((array >= 0) & (array <= 255) & (array % 1 == 0)).all()
    ):
        raise ValueError("has pixels that are not whole numbers from 0 to 255")
    return (array[..., 0] if array.shape[2:] == (1,) else array).astype(np.uint8, copy=False)
