"""Lists of Python values, to columns. Strings and floats go straight in, all else as JSON."""

import functools
import io
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings, copy
from stream_nb.errors import InputError, require
from stream_nb.formats import reasons
from stream_nb.formats.columns import FLOAT, STRING, Columns, FieldPath, Part, put
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.paths import PathResolver
from stream_nb.jit import Bytes, Floats, Int32s, Ints, kernel
from stream_nb.settings import Schema

_MOST_BYTES = 1 << 30  # that spans can reach, with room for other columns
SLICE_BYTES = 512 << 10
_PART_BYTES, _SAMPLED = 8 * SLICE_BYTES, 128  # one record in this many is measured
_STRINGS, _NOTHING = set[type]([str]), {type(None)}
_NUMBERS = {float, int, np.float64, type(None)}
_PLAIN = {str, int, float, bool, list, dict, type(None)}
_UNENCODABLE = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)

type _ByColumn = dict[int, list[Any]]


class ValueLists(NamedTuple):
    first: int  # the index of the first record, within the call
    records: int
    values: dict[str, list[Any]]  # by name; a field that no record has may be left out


def bad_record(index: int, cause: str) -> InputError:
    return InputError(f"record {index}: {cause}")


class _JoinedStrings(NamedTuple):
    """Lists of strings in one buffer, each string followed by a zero byte."""

    data: Bytes
    ends: Ints  # list after list
    places: Ints  # each list's column

    @classmethod
    def of(cls, lists: Mapping[int, Sequence[str]]) -> Self:
        """One pass in C, which raises TypeError at anything but a string."""
        text = "\0".join([*map("\0".join, lists.values()), ""])
        data = np.frombuffer(bytearray(text, "utf-8"), np.uint8)
        ends = (data == 0).nonzero()[0]
        if len(ends) > sum(map(len, lists.values())):
            zeros = [each.count("\0") + 1 for strings in lists.values() for each in strings]
            ends = ends[np.cumsum(zeros) - 1]
        return cls(data, ends, np.array(list(lists), np.int64))

    def sizes(self) -> Ints:
        """The bytes of all records up to each."""
        ends = self.ends.reshape(len(self.places), -1)
        sizes: Ints = ends.sum(axis=0) - ends[:-1, -1].sum()
        return sizes

    def columns(self, count: int, rows: slice) -> Columns:
        out = Columns.blank(count, np.zeros(rows.stop - rows.start, np.int32), len(self.data))
        size = _copy_strings(self, rows.start, out)
        if size > _MOST_BYTES:
            size, out.spans[:], out.errors[:] = 0, 0, reasons.TOO_LARGE
        return Columns(out.data[:size], out.spans, out.errors)


@kernel
def _copy_strings(strings: _JoinedStrings, first: int, out: Columns) -> int:
    """Copy each list's strings from record `first` on, and return how many bytes they take."""
    ends, to = strings.ends, 0
    for index, column in enumerate(strings.places):
        at = index * (len(ends) // len(strings.places)) + first
        start = left = ends[at - 1] + 1 if at else 0
        for row in range(len(out.errors)):
            put(out.spans[column], row, STRING, to + left - start, to + ends[at + row] - start)
            left = ends[at + row] + 1
        to = copy(strings.data, start, left, out.data, to)
    return to


def _float_columns(table: Floats) -> Columns:
    """`table` is [column, record], and NaN is a gap."""
    out = Columns.blank(len(table), np.zeros(table.shape[1], np.int32), 0)
    _span_floats(values := table.ravel(), out.spans.reshape(-1, 3))
    return Columns(values.view(np.uint8), out.spans, out.errors)


@kernel
def _span_floats(values: Floats, spans: Int32s) -> None:
    for at in range(len(values)):
        given = not np.isnan(values[at])
        put(spans, at, FLOAT * given, 8 * at, 8 * (at + given))


def _nested(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a value of type {type(value).__name__} has no plain form")


_json = msgspec.json.Encoder(enc_hook=_nested, decimal_format="number")


class _Json:
    """Some columns as JSON Lines, and back again. msgspec refuses some fields' own names."""

    def __init__(self, columns: int) -> None:
        names = [f"c{at}" for at in range(columns)]
        self.parse = JsonFormat(names).parse
        self._row = msgspec.defstruct("Row", names, gc=False)

    def lines(self, columns: Iterable[list[Any]]) -> ByteStrings:
        return ByteStrings.of_lines(_json.encode_lines(map(self._row, *columns, strict=True)))


_json_for = functools.lru_cache(32)(_Json)


class PythonFormat:
    def __init__(self, schema: Schema, paths: Sequence[FieldPath]) -> None:
        self._paths, self._fields = PathResolver(paths), set(schema.names)
        self.keys = self._paths.keys  # to be picked out of each record
        self._images, self._numbers = schema.named("image"), set(schema.named("number"))

    def parse(self, given: ValueLists) -> Iterator[tuple[slice, Columns]]:
        """The columns, in runs of about SLICE_BYTES, each with its records' indices in the call."""
        for part in _parts(given):
            columns = {
                at: part.values[name] for at, name in enumerate(self.keys) if name in part.values
            }
            try:
                for rows, parsed in self._runs(columns, part):
                    yield slice(part.first + rows.start, part.first + rows.stop), parsed
            except InputError:
                raise
            except _UNENCODABLE:
                self._name_bad_value(columns, part.first)
                raise

    def _runs(self, columns: _ByColumn, part: ValueLists) -> Iterator[tuple[slice, Columns]]:
        try:  # a look at every value's type would take as long as all the rest
            strings, floats, others = self._by_type(columns, part.first, trusting=True)
        except TypeError:
            strings, floats, others = self._by_type(columns, part.first, trusting=False)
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
            parsed, parts = strings.columns(len(self.keys), rows), []
            if others:
                parts.append(Part(json.parse(lines.take(rows)), list(others)))
                np.copyto(parsed.errors, parts[0].columns.errors, where=parsed.errors == 0)
            if floats:
                parts.append(Part(_float_columns(table[:, rows]), list(floats)))
            yield rows, self._paths.resolve(parsed.filled(parts))

    def _by_type(
        self, columns: _ByColumn, first: int, trusting: bool
    ) -> tuple[_JoinedStrings, _ByColumn, _ByColumn]:
        """Strings, floats and all else. `trusting` takes a column's first string for the rule."""
        strings, floats, others = {}, {}, {}
        for at, values in columns.items():
            name = self.keys[at]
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
        return _JoinedStrings.of(strings), floats, others

    def _plain(self, name: str, values: list[Any], types: set[type], first: int) -> list[Any]:
        if types <= _PLAIN and not (float in types and (math.inf in values or -math.inf in values)):
            return values
        convert, converted = _image if name in self._images else _value, []
        for value in values:
            try:
                converted.append(convert(value))
            except ValueError as error:
                raise bad_record(first + len(converted), f"field {name!r} {error}") from None
        return converted

    def _name_bad_value(self, columns: _ByColumn, first: int) -> None:
        for place, column in columns.items():
            name = self.keys[place]
            for at, value in enumerate(column):
                try:
                    _json.encode(value)
                except _UNENCODABLE as error:
                    cause = "it is not valid Unicode" if isinstance(error, UnicodeError) else error
                    raise bad_record(
                        first + at, f"field {name!r} cannot be read: {cause}"
                    ) from None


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
    if isinstance(value, np.datetime64) and isinstance(value.item(), int):
        value = value.astype("datetime64[us]")  # Python has no nanoseconds, and would give a count
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes | bytearray | memoryview):
        raise ValueError("holds bytes, which only an image field takes: decode them first")
    if isinstance(value, float) and math.isinf(value):
        return str(value)  # JSON would make it null, which passes for a gap
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Timestamp):
        return value.to_pydatetime(warn=False)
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
