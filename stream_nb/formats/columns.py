"""What every format turns records into: the wanted fields, as spans of one byte buffer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.jit import Bytes, Flags, Int32s, Ints, inlined, kernel

# The types of a value. A string is held as UTF-8. A literal (number, true, false) or a nested value
# is held as JSON. Python's floats come to number fields as they are, in eight bytes.
ABSENT, STRING, LITERAL, NESTED, FLOAT = range(5)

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

    def joined(self, other: Columns, columns: Iterable[int]) -> Columns:
        """These, with the given `columns` replaced by all of another's."""
        for column, spans in zip(columns, other.spans, strict=True):
            _shift(spans, len(self.data), self.spans[column])
        errors = np.where(self.errors, self.errors, other.errors)
        return Columns(np.concatenate([self.data, other.data]), self.spans, errors)

    def values(self, column: int) -> list[bytes]:
        return ByteStrings(self.data, *self.spans[column, :, 1:].T).tolist()

    def reject(self, rows: Ints | Flags | int, code: int, column: int = 0) -> None:
        """Mark records as bad, keeping any earlier reason."""
        earlier = self.errors[rows]
        self.errors[rows] = np.where(earlier, earlier, code | column << 8)


class Format:
    """How the records of a topic are written."""

    def __init__(self, names: Sequence[str], order: Sequence[str] = (), labeled: bool = False):
        """`names` are the fields to read. A format with no names in its records holds the fields
        of `order` in turn, and if `labeled` the last of those is the label.
        """
        self.names, self.order, self.labeled = names, order, labeled

    def parse(self, values: ByteStrings) -> Columns:
        """A column for each of `names`. A bad record gets an error, and harms no other."""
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
def _shift(spans: Int32s, by: int, out: Int32s) -> None:
    for row in range(len(spans)):
        put(out, row, spans[row, 0], spans[row, 1] + by, spans[row, 2] + by)
