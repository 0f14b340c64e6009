"""Reading the id of an input, and the id and the label of a label record."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import UsageError
from stream_nb.formats import reasons
from stream_nb.formats.advice import refine_errors
from stream_nb.formats.batch import HEADERS, KEY, TIMESTAMP, VALUE, ConsumerRecords
from stream_nb.formats.columns import ABSENT, NESTED, Columns
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.lines import is_metadata
from stream_nb.formats.schemas import SchemaSource
from stream_nb.jit import Flags, Int32s, Ints
from stream_nb.kafka.outgoing import own_timestamps
from stream_nb.settings import ReadOptions, Schema


class Identified(NamedTuple):
    records: ConsumerRecords  # those with no error, in the form that `pairs` takes
    errors: Int32s  # for every record that was given
    columns: tuple[str, ...]  # the names of the fields that the errors concern


class IdReader:
    """A label record may name its fields as the options do, or else `id` and `label`."""

    def __init__(self, id_field: str, options: ReadOptions, registry: SchemaSource | None) -> None:
        if options.format == "text" and not is_metadata(id_field):
            raise UsageError("a bare line has no id: give --id _key or --id _header.NAME")
        if id_field in (options.label, "label"):
            raise UsageError(f"{id_field!r} cannot be both the id and the label")
        self._id = id_field
        self._inputs = RecordDecoder(Schema.of(category=id_field), options, False, (), registry)
        fields = Schema.of(category=sorted({id_field, "id", "label"} - {options.label}))
        options = replace(options, format="json") if options.format == "text" else options
        self._labels = RecordDecoder(fields, options, registry=registry)

    def inputs(self, records: ConsumerRecords) -> Identified:
        columns, options = self._inputs.read_fields(records), self._inputs.options
        ids = _ids(columns, 0, 0)
        refine_errors(records.values, columns.errors, options)
        parts = {KEY: ids}
        if options.format == "text" and not options.schema_registry:
            # In the labeled topic, what follows a line's last tab is its label.
            lines = records.values.tolist()
            parts[VALUE] = ByteStrings.of([line + b"\t" * (b"\t" in line) for line in lines])
        return Identified(_with_parts(records, columns, parts), columns.errors, self._inputs.names)

    def labels(self, records: ConsumerRecords) -> Identified:
        """A null label erases, as does a tombstone. A missing one is more likely a mistake."""
        columns, place = self._labels.read_fields(records), self._labels.names.index
        label, plain = place(self._labels.options.label), place("label")
        deletes = records.values.ends - records.values.starts == -1
        deletes |= columns.errors == reasons.DELETED
        columns.errors[deletes] = 0
        ids = _ids(columns, place(self._id), place("id"))
        types, starts, ends = _either(columns, label, plain)
        erases: Flags = deletes | (types == ABSENT) & (
            columns.is_null(label) | columns.is_null(plain)
        )
        unfit = (types == NESTED) | (ends - starts > limits.LABEL_BYTES)
        columns.reject(~erases & (ends == starts), reasons.NO_LABEL, label)
        columns.reject(~erases & unfit, reasons.BAD_LABEL, label)
        refine_errors(records.values, columns.errors, self._labels.options)
        labels = ByteStrings(columns.data, starts, np.where(erases, starts - 1, ends))
        usable = _with_parts(records, columns, {KEY: ids, HEADERS: labels})
        return Identified(usable, columns.errors, self._labels.names)


def _either(columns: Columns, first: int, second: int) -> Ints:
    """[type, start or end; record] from the first column that has a value."""
    spans = columns.spans
    chosen = np.where(spans[first, :, :1] != ABSENT, spans[first], spans[second])
    return np.asarray(chosen.T, np.int64)


def _ids(columns: Columns, first: int, second: int) -> ByteStrings:
    types, starts, ends = _either(columns, first, second)
    columns.reject(ends == starts, reasons.NO_ID, first)
    columns.reject(types == NESTED, reasons.NOT_SCALAR, first)
    return ByteStrings(columns.data, starts, ends)


def _with_parts(
    records: ConsumerRecords, columns: Columns, parts: dict[int, ByteStrings]
) -> ConsumerRecords:
    """The records that have no error, with other strings as their keys, values or headers."""
    sound = columns.errors == 0
    table = records.table.compress(sound, axis=1)
    table[TIMESTAMP] = own_timestamps(records)[sound]
    # The buffer can be a whole fetch, of which these records are a small part.
    start, end = table[VALUE].min(initial=len(records.data)), table[HEADERS + 1].max(initial=0)
    table[KEY:] -= start
    buffers = [records.data[start:end]]
    for part, strings in parts.items():
        table[part : part + 2] = strings.starts[sound], strings.ends[sound]
        table[part : part + 2] += sum(map(len, buffers))
        buffers.append(strings.data)
    return ConsumerRecords(np.concatenate(buffers), table, records.positions)
