"""An id's latest input and latest label, as one entry of the store."""

from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.batch import HEADERS, KEY, TABLE_ROWS, VALUE, ConsumerRecords
from stream_nb.formats.varints import read_sized, read_zigzag, write_sized, write_zigzag
from stream_nb.jit import Bytes, Flags, Ints, inlined, kernel
from stream_nb.jobs.join.blocks import Entries


class Held(NamedTuple):
    """What the store has for some ids. Where it has no input or no label, the offset is -1."""

    inputs: ConsumerRecords
    labels: ConsumerRecords
    slots: Ints

    @classmethod
    def of(cls, entries: Entries) -> Held:
        tables = np.empty((2, TABLE_ROWS, entries.keys.size), np.int64)
        _decode(entries.values, tables)
        inputs, labels = (ConsumerRecords(entries.values.data, each, {}) for each in tables)
        return cls(inputs, labels, entries.slots)

    def take(self, rows: Flags) -> Held:
        return Held(only(self.inputs, rows), only(self.labels, rows), self.slots[rows])

    def entries(self, ids: ByteStrings) -> Entries:
        inputs, labels, slots = self
        parts = inputs.values, inputs.headers, labels.values, labels.headers
        room = sum(int(np.maximum(each.ends - each.starts, 0).sum()) for each in parts)
        values = ByteStrings(
            np.empty(room + 80 * ids.size, np.uint8), *np.empty((2, ids.size), np.int64)
        )
        _encode(inputs.data, inputs.table, labels.data, labels.table, values)
        return Entries(ids, values, slots)


def only(records: ConsumerRecords, rows: Flags) -> ConsumerRecords:
    """As `take`, but with no copy in the usual case that all are wanted."""
    return records if rows.all() else records._replace(table=records.table.compress(rows, axis=1))


@kernel
def _encode(
    input_data: Bytes, inputs: Ints, label_data: Bytes, labels: Ints, out: ByteStrings
) -> None:
    """An entry is the input and then the label, each as zigzag varints and sized strings:

    partition | offset | timestamp | value | headers
    """
    to = 0
    for row in range(len(out.starts)):
        out.starts[row], to = to, _write_record(input_data, inputs, row, out.data, to)
        out.ends[row] = to = _write_record(label_data, labels, row, out.data, to)


@inlined
def _write_record(data: Bytes, table: Ints, row: int, out: Bytes, to: int) -> int:
    for number in range(KEY):
        to = write_zigzag(table[number, row], out, to)
    to = write_sized(ByteStrings(data, table[VALUE], table[VALUE + 1]), row, out, to)
    return write_sized(ByteStrings(data, table[HEADERS], table[HEADERS + 1]), row, out, to)


@kernel
def _decode(entries: ByteStrings, tables: Ints) -> None:
    """Fill tables[input or label], with no keys. A null entry gives two records at offset -1."""
    for row in range(len(entries.starts)):
        at, end = entries.starts[row], entries.ends[row]
        for table in tables:
            for number in range(KEY):
                value, at = read_zigzag(entries.data, at, end)
                table[number, row] = max(value, -1)
            table[KEY, row], table[KEY + 1, row] = 0, -1
            for part in VALUE, HEADERS:
                table[part, row], table[part + 1, row], at = read_sized(entries.data, at, end)
