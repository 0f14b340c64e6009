"""Paths into nested records, such as `ticket.subject`, `items.0.name` and `tags.*`.

The JSON parser finds only an object's own keys, and leaves a nested value as JSON. So a path is
followed a level at a time: its first step is read as a key, and the rest from the value found.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stream_nb.byte_strings import ByteStrings, copy
from stream_nb.formats.columns import NESTED, STRING, Columns, FieldPath, Part, put
from stream_nb.formats.json_scanner import scan_objects, split_arrays
from stream_nb.formats.json_syntax import OPEN_ARRAY
from stream_nb.formats.json_writer import write_byte, write_string
from stream_nb.jit import Int32s, Ints, kernel

EVERY = "*"
_WRAPPER = np.frombuffer(b'{"e":', np.uint8)  # an element of a list is read as this key's value


class PathResolver:
    def __init__(self, paths: Sequence[FieldPath]) -> None:
        self._paths = paths
        inside = defaultdict[str, dict[int, FieldPath]](dict)
        for column, path in enumerate(paths):
            for dot in (at for at, char in enumerate(path.name) if char == "."):
                inside[path.name[:dot]][column] = path._replace(name=path.name[dot + 1 :])
        # A key may be spelled with dots, and the longest that is there wins.
        self._inside = dict(sorted(inside.items(), key=lambda item: -len(item[0])))
        self._inner: dict[object, PathResolver] = {}
        self._converted = [column for column, path in enumerate(paths) if path.convert]
        # The paths themselves come first, so a flat record needs nothing more.
        self.keys = tuple(dict.fromkeys([*(path.name for path in paths), *self._inside]))

    def scan(self, records: ByteStrings, errors: Int32s, size: int) -> Columns:
        """A column for each path, from JSON objects that hold `size` bytes."""
        return self.resolve(scan_objects(records, self._encoded_keys, errors, size))

    def resolve(self, columns: Columns) -> Columns:
        """From a column for each of `keys`, to one for each path."""
        if not (self._inside or self._converted):
            return columns
        parts = []
        for key, paths in self._inside.items():
            rows, values = columns.of_type(self.keys.index(key), NESTED)
            if len(rows):
                inner = self._resolver(key, list(paths.values()))
                parts.append(Part(inner.read(values), list(paths), rows))
        own = columns._replace(spans=columns.spans[: len(self._paths)])
        for column in self._converted:
            if convert := self._paths[column].convert:
                parts.append(Part(convert(own, column), [column], replaces=True))
        return own.filled(parts)

    def read(self, values: ByteStrings) -> Columns:
        """A column for each path, from objects and lists that have been checked as JSON."""
        size = int((values.ends - values.starts).sum())
        columns = self.scan(values, np.zeros(values.size, np.int32), size)
        columns.errors[:] = 0
        lists = np.flatnonzero(values.data[values.starts] == OPEN_ARRAY)
        return columns.filled(self._from_lists(values, lists)) if len(lists) else columns

    def _from_lists(self, values: ByteStrings, rows: Ints) -> list[Part]:
        bounds, bare = split_arrays(values.take(rows))
        room = int((bare.ends - bare.starts).sum()) + bare.size * (len(_WRAPPER) + 1)
        elements = ByteStrings(np.empty(room, np.uint8), *np.empty((2, bare.size), np.int64))
        _wrap(bare, elements)
        parts = []
        for column, path in enumerate(self._paths):
            step, dot, rest = path.name.partition(".")
            inner = self._resolver(column, [path._replace(name=f"e{dot}{rest}")])
            if step == EVERY:
                found, flatten = inner.read(elements), EVERY in rest.split(".")
                room = 6 * len(found.data) + 3 * (elements.size + len(rows))
                gathered = Columns.blank(1, np.zeros(len(rows), np.int32), room)
                size = _gather(found, bounds, path.is_text, flatten, gathered)
                parts.append(Part(gathered._replace(data=gathered.data[:size]), [column], rows))
            elif step.isascii() and step.isdigit() and len(step) < 10:
                has = np.diff(bounds) > int(step)
                found = inner.read(elements.take(bounds[:-1][has] + int(step)))
                parts.append(Part(found, [column], rows[has]))
        return parts

    def _resolver(self, key: object, paths: list[FieldPath]) -> PathResolver:
        """Made only when a record has such a level, since a path has many ways to be cut."""
        if key not in self._inner:
            self._inner[key] = PathResolver(paths)
        return self._inner[key]

    @cached_property
    def _encoded_keys(self) -> ByteStrings:
        return ByteStrings.of([key.encode() for key in self.keys])


@kernel
def _wrap(elements: ByteStrings, out: ByteStrings) -> None:
    to = 0
    for at in range(len(elements.starts)):
        out.starts[at], to = to, copy(_WRAPPER, 0, len(_WRAPPER), out.data, to)
        to = copy(elements.data, elements.starts[at], elements.ends[at], out.data, to)
        out.ends[at] = to = write_byte(ord("}"), out.data, to)


@kernel
def _gather(found: Columns, bounds: Ints, as_text: bool, flatten: bool, out: Columns) -> int:
    """Make one value for record `r` of those found from bounds[r] up to bounds[r + 1].

    It is a JSON list, or `as_text` their lines. With `flatten`, those are lists to be joined.
    Returns the size of all.
    """
    to = 0
    for row in range(len(bounds) - 1):
        is_list = not as_text
        for at in range(bounds[row], bounds[row + 1]):
            is_list |= found.spans[0, at, 0] == NESTED  # a text field then rejects it
        first = to = write_byte(ord("["), out.data, to)
        for at in range(bounds[row], bounds[row + 1]):
            value_type, start, end = found.spans[0, at]
            brackets = int(flatten and value_type == NESTED)
            if not value_type or (brackets and end - start == 2):
                continue
            if to > first:
                to = write_byte(ord(",") if is_list else ord("\n"), out.data, to)
            if is_list and value_type == STRING:
                to = write_string(found.data, start, end, out.data, to)
            else:
                to = copy(found.data, start + brackets, end - brackets, out.data, to)
        to = write_byte(ord("]"), out.data, to)
        if is_list:
            put(out.spans[0], row, NESTED, first - 1, to)
        else:
            put(out.spans[0], row, STRING, first, to - 1)
    return to
