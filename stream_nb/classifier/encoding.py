"""Columns of Python values, to cells. Strings and floats go straight in, all else as JSON."""

import functools
import io
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.classifier.columns import ValueLists, refusal
from stream_nb.errors import InputError, require
from stream_nb.features import number
from stream_nb.features.cells import Columns, Strings
from stream_nb.records.parser import Parser
from stream_nb.records.values import ByteStrings
from stream_nb.settings import Schema

SLICE_BYTES = 512 << 10
_PART_BYTES, _SAMPLED = 8 * SLICE_BYTES, 128  # one record in this many is measured
_STRINGS, _NOTHING = set[type]([str]), {type(None)}
_NUMBERS = {float, int, np.float64, type(None)}
_PLAIN = {str, int, float, bool, list, dict, type(None)}
_UNENCODABLE = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)

_ByPlace = dict[int, list[Any]]  # columns, by their index among cells


def _nested(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a value of type {type(value).__name__} has no plain form")


_json = msgspec.json.Encoder(enc_hook=_nested, decimal_format="number")


class _Json:
    """Some columns as JSON Lines, and back as cells. msgspec refuses some fields' own names."""

    def __init__(self, columns: int) -> None:
        names = [f"c{at}" for at in range(columns)]
        self.parse = Parser(names, "json", (), False)
        self._row = msgspec.defstruct("Row", names, gc=False)

    def lines(self, columns: Iterable[list[Any]]) -> ByteStrings:
        return ByteStrings.of_lines(_json.encode_lines(map(self._row, *columns)))


_json_for = functools.lru_cache(32)(_Json)


class Encoder:
    def __init__(self, schema: Schema, columns: Sequence[str]) -> None:
        self._columns, self._fields = columns, set(schema.names)
        self._images, self._numbers = schema.named("image"), set(schema.named("number"))

    def __call__(self, given: ValueLists) -> Iterator[tuple[slice, Columns]]:
        """The cells, in runs of about SLICE_BYTES, each with its records' indices in the call."""
        for part in _parts(given):
            columns = {
                at: part.values[name]
                for at, name in enumerate(self._columns)
                if name in part.values
            }
            try:
                for rows, cells in self._runs(columns, part):
                    yield slice(part.first + rows.start, part.first + rows.stop), cells
            except InputError:
                raise
            except _UNENCODABLE:
                self._blame(columns, part.first)
                raise

    def _runs(self, columns: _ByPlace, part: ValueLists) -> Iterator[tuple[slice, Columns]]:
        try:  # a look at every value's type would take as long as all the rest
            strings, floats, others = self._sorted(columns, part.first, trusting=True)
        except TypeError:
            strings, floats, others = self._sorted(columns, part.first, trusting=False)
        if others:
            json = _json_for(len(others))
            lines = json.lines(others.values())
        if floats:
            table = np.array([np.fromiter(each, np.float64) for each in floats.values()])
        cuts = []
        if len(strings.data) + (len(lines.data) if others else 0) > SLICE_BYTES:
            sizes = (strings.sizes() if len(strings.data) else 0) + (lines.ends if others else 0)
            cuts = (np.flatnonzero(np.diff(sizes // SLICE_BYTES)) + 1).tolist()
        for rows in starmap(slice, pairwise([0, *cuts, part.records])):
            cells = strings.cells(len(self._columns), rows)
            if others:
                cells = cells.joined(json.parse(lines.take(rows)), others)
            if floats:
                cells = cells.joined(number.as_cells(table[:, rows]), floats)
            yield rows, cells

    def _sorted(
        self, columns: _ByPlace, first: int, trusting: bool
    ) -> tuple[Strings, _ByPlace, _ByPlace]:
        """Strings, floats and all else. `trusting` takes a column's first string for the rule."""
        strings, floats, others = {}, {}, {}
        for at, values in columns.items():
            name = self._columns[at]
            types = _STRINGS if trusting and type(values[0]) is str else set(map(type, values))
            if types == _STRINGS:
                strings[at] = values
            elif types == _NOTHING:
                continue
            elif name in self._numbers and _are_floats(values, types):
                floats[at] = values
            else:
                values = self._plain(name, values, types, first)
                if name not in self._fields and not types <= {int, bool}:
                    # To Python, and so to a dict of probabilities, -0.0 is the label 0.0.
                    values = [each + 0.0 if isinstance(each, float) else each for each in values]
                columns[at] = others[at] = values
        return Strings.of(strings), floats, others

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

    def _blame(self, columns: _ByPlace, first: int) -> None:
        for place, column in columns.items():
            name = self._columns[place]
            for at, value in enumerate(column):
                try:
                    _json.encode(value)
                except _UNENCODABLE as error:
                    cause = "it is not valid Unicode" if isinstance(error, UnicodeError) else error
                    raise refusal(first + at, f"field {name!r} cannot be read: {cause}") from None


def _parts(given: ValueLists) -> Iterator[ValueLists]:
    """Long records a few at a time, so that their copies stay small. A sample is enough here."""
    size = 0
    if given.records > _SAMPLED:
        sample = (value for column in given.values.values() for value in column[::_SAMPLED])
        size = _SAMPLED * sum(len(value) for value in sample if isinstance(value, str | list))
    if size <= _PART_BYTES:
        yield given
        return
    step = max(given.records * _PART_BYTES // size, 1)
    for start in range(0, given.records, step):
        values = {name: column[start : start + step] for name, column in given.values.items()}
        yield ValueLists(given.first + start, min(step, given.records - start), values)


def _are_floats(values: list[Any], types: set[type]) -> bool:
    """Whether numpy can make floats of these; `None` becomes NaN."""
    if int in types and types <= _NUMBERS:
        return all(abs(value) < limits.NUMBER for value in values if type(value) is int)
    return types <= _NUMBERS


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
