"""Debezium's change events, `{"before": ..., "after": ..., "source": ..., "op": ...}`.

An event is parsed like any record, in whichever format it has. This picks the row out of it.
"""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings, equal
from stream_nb.formats import reasons
from stream_nb.formats.columns import ABSENT, NESTED, STRING, UNAVAILABLE, Columns, FieldPath, put
from stream_nb.jit import Flags, Ints, kernel

OPERATIONS = "crudtm"  # create, read in a snapshot, update, delete, truncate, message
_IS_OPERATION = np.isin(np.arange(256), list(OPERATIONS.encode()))
_MARKER = "__debezium_unavailable_value"
# As it stands in a text, bytea, text[], hstore and integer[] column.
_MARKERS = ByteStrings.of(
    [
        _MARKER.encode(),
        base64.b64encode(_MARKER.encode()),
        *map(msgspec.json.encode, ([_MARKER], {_MARKER: _MARKER}, list(_MARKER.encode()))),
    ]
)


class _Places(NamedTuple):
    """Among the columns that are parsed."""

    in_event: Ints  # of each wanted field
    bare: Ints
    operation: int
    after: int
    source: int


class DebeziumEnvelope:
    """Reads paths in each event's `after`. A record that is no event is read as it is."""

    def __init__(self, wanted: Sequence[FieldPath]) -> None:
        inside = [path._replace(name=f"after.{path.name}") for path in wanted]
        own = [FieldPath(name) for name in ("op", "after", "source")]
        by_name = {path.name: path for path in (*own, *wanted, *inside)}
        self.paths = list(by_name.values())  # to be parsed

        def places(paths: Sequence[FieldPath]) -> list[int]:
            return [list(by_name).index(path.name) for path in paths]

        self._places = _Places(np.array(places(inside)), np.array(places(wanted)), *places(own))

    def unwrap(self, parsed: Columns, has_key: Flags) -> Columns:
        """From a column for each of `paths`, to one for each wanted field."""
        rows = Columns.blank(len(self._places.bare), parsed.errors, 0)._replace(data=parsed.data)
        _unwrap(parsed, self._places, _MARKERS, has_key, rows)
        return rows


def reject_unavailable(columns: Columns, fields: int) -> None:
    """Reject records that lack a value in the first columns. Any other value is just left out."""
    for column, types in enumerate(columns.spans[:, :, 0]):
        unavailable = types == UNAVAILABLE
        types[unavailable] = ABSENT
        if column < fields:
            columns.reject(unavailable, reasons.UNAVAILABLE, column)


@kernel
def _unwrap(
    parsed: Columns, places: _Places, markers: ByteStrings, has_key: Flags, out: Columns
) -> None:
    """A table may have a column called `op`, so that alone does not make a record an event."""
    data, spans, errors = parsed
    for row in range(len(errors)):
        value_type, start, end = spans[places.operation, row]
        operation = data[start] + 0 if value_type == STRING and end == start + 1 else 0
        is_bare = False
        for column in places.bare:
            is_bare |= spans[column, row, 0] != 0
        is_bare &= spans[places.after, row, 0] != NESTED and spans[places.source, row, 0] != NESTED
        is_event = _IS_OPERATION[operation] and not is_bare
        if is_event and not errors[row]:
            if operation == ord("t") or operation == ord("m"):
                errors[row] = reasons.NOT_A_ROW
            elif not has_key[row] and (operation == ord("u") or operation == ord("d")):
                errors[row] = reasons.NO_PRIMARY_KEY
            elif operation == ord("d"):
                errors[row] = reasons.DELETED
        for field, column in enumerate(places.in_event if is_event else places.bare):
            value_type, start, end = spans[column, row]
            put(out.spans[field], row, value_type, start, end)
            for marker in range(len(markers.starts)):
                if equal(data, start + 0, end, markers, marker):
                    put(out.spans[field], row, UNAVAILABLE, 0, 0)
