"""What every format turns records into: the wanted fields, as spans of one byte buffer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.jit import Bytes, Flags, Int32s, Ints, inlined, kernel

# The types of a value. A string is held as UTF-8. A literal (number, true, false) or a nested value
# is held as JSON. Python's floats come to number fields as they are, in eight bytes. A value
# is unavailable, and has no bytes, where Debezium says only that it has not changed.
ABSENT, STRING, LITERAL, NESTED, FLOAT, UNAVAILABLE = range(6)
NULL_AT = -1  # where an absent value starts and ends, if the record spells it out as null

UNREADABLE = -2  # the length of a record whose Kafka batch could not be read; a null has -1


class Columns(NamedTuple):
    data: Bytes
    spans: Int32s  # [column, record] -> type, start, end
    errors: Int32s  # [record] -> 0, or why it is rejected

    @classmethod
    def blank(cls, columns: int, errors: Int32s, size: int) -> Self:
        """Every value is absent, and there is room for `size` bytes."""
        return cls(np.empty(size, np.uint8), np.zeros((columns, len(errors), 3), np.int32), errors)

    def take(self, rows: slice) -> Columns:
        return Columns(self.data, np.ascontiguousarray(self.spans[:, rows]), self.errors[rows])

    def filled(self, parts: Sequence[Part]) -> Columns:
        """These columns, with the parts' values where they have none. Their spans are reused."""
        if not parts:
            return self
        size = len(self.data)
        for other, places, rows, replaces in parts:
            rows = np.arange(len(self.errors)) if rows is None else rows
            _fill(other.spans, size, np.array(places, np.int64), rows, replaces, self.spans)
            size += len(other.data)
        data = np.concatenate([self.data, *(part.columns.data for part in parts)])
        return Columns(data, self.spans, self.errors)

    def strings(self, column: int, rows: Ints) -> ByteStrings:
        return ByteStrings(self.data, *self.spans[column, rows, 1:].T.astype(np.int64, "C"))

    def of_type(self, column: int, value_type: int) -> tuple[Ints, ByteStrings]:
        """The records whose value in a column has this type, and those values."""
        rows = np.flatnonzero(self.spans[column, :, 0] == value_type)
        return rows, self.strings(column, rows)

    def is_null(self, column: int) -> Flags:
        """Whether each record names the field, and gives it no value."""
        return np.asarray(self.spans[column, :, 1] == NULL_AT)

    def values(self, column: int) -> list[bytes]:
        return ByteStrings(self.data, *self.spans[column, :, 1:].T).tolist()

    def reject(self, rows: Ints | Flags | int, code: int, column: int = 0) -> None:
        """Mark records as bad, keeping any earlier reason."""
        earlier = self.errors[rows]
        self.errors[rows] = np.where(earlier, earlier, code | column << 8)


class Part(NamedTuple):
    """Values for some of a batch's columns and records."""

    columns: Columns
    places: Sequence[int]  # each column's place in the batch
    rows: Ints | None = None  # each record's place; None is all of them
    replaces: bool = False  # whether they win over values that are there


class FieldPath(NamedTuple):
    name: str  # a key, or steps with dots between
    is_text: bool = False  # the values that `*` finds are then joined, and not listed
    convert: Callable[[Columns, int], Columns] | None = None  # respells the values of a column


class Format:
    """How the records of a topic are written."""

    def __init__(
        self,
        paths: Sequence[FieldPath | str],
        order: Sequence[str] = (),
        labeled: bool = False,
        envelope: str = "none",
    ) -> None:
        """`paths` are the fields to read. A format with no names in its records holds the fields
        of `order` in turn, and if `labeled` the last of those is the label.
        """
        self.paths = [FieldPath(path) if isinstance(path, str) else path for path in paths]
        self.names = [path.name for path in self.paths]
        self.order, self.labeled, self.envelope = order, labeled, envelope

    def parse(self, values: ByteStrings) -> Columns:
        """A column for each path. A bad record gets an error, and harms no other."""
        raise NotImplementedError

    def from_json(self, records: ByteStrings, errors: Int32s) -> ByteStrings:
        """JSON records in this format, with an error for each one that it cannot hold."""
        raise NotImplementedError

    def predictions_from_json(self, predictions: ByteStrings, errors: Int32s) -> ByteStrings:
        return self.from_json(predictions, errors)


def check_sizes(values: ByteStrings) -> tuple[Int32s, int]:
    """An error for each record that is empty or too large, and the bytes of all the others."""
    errors = np.zeros(values.size, np.int32)
    return errors, _check_sizes(values.starts, values.ends, errors)


@inlined
def put(spans: Int32s, row: int, value_type: int, start: int, end: int) -> None:
    spans[row, 0], spans[row, 1], spans[row, 2] = value_type, start, end


@kernel
def _check_sizes(starts: Ints, ends: Ints, errors: Int32s) -> int:
    total = 0
    for row in range(len(starts)):
        size = ends[row] - starts[row]
        if 0 < size <= limits.RECORD_BYTES:
            total += size
        elif size == UNREADABLE:
            errors[row] = reasons.BAD_BATCH
        else:
            errors[row] = reasons.TOO_LARGE if size > 0 else reasons.EMPTY
    return total


@kernel
def _fill(spans: Int32s, shift: int, places: Ints, rows: Ints, replaces: bool, out: Int32s) -> None:
    for index, column in enumerate(places):
        for at, row in enumerate(rows):
            value_type, start, end = spans[index, at]
            if value_type and (replaces or not out[column, row, 0]):
                put(out[column], row, value_type, start + shift, end + shift)
            elif start == NULL_AT and not out[column, row, 0]:
                put(out[column], row, ABSENT, NULL_AT, NULL_AT)
