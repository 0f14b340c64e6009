"""`RecordBatch`, the one type that goes into a model, and the Kafka records behind one."""

from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.features.batch import Features
from stream_nb.features.glossary import Glossary
from stream_nb.formats import reasons
from stream_nb.formats.columns import Columns
from stream_nb.jit import Bytes, Flags, Int32s, Ints
from stream_nb.model.statistics import Examples

# The rows of `ConsumerRecords.table`. Each of the last three is a start, followed by its end.
PARTITION, OFFSET, TIMESTAMP, KEY, _, VALUE, _, HEADERS, _ = range(TABLE_ROWS := 9)


class ConsumerRecords(NamedTuple):
    """Records as they were fetched from one topic."""

    data: Bytes
    table: Ints  # a column for each record
    positions: dict[int, int]  # the offset to read next after these, by partition

    @property
    def size(self) -> int:
        return int(self.table.shape[1])

    @property
    def locations(self) -> Ints:
        """[partition or offset, record]"""
        return self.table[:TIMESTAMP]

    @property
    def timestamps(self) -> Ints:
        return self.table[TIMESTAMP:KEY].ravel()

    @property
    def keys(self) -> ByteStrings:
        return ByteStrings(self.data, *self.table[KEY : KEY + 2])

    @property
    def values(self) -> ByteStrings:
        return ByteStrings(self.data, *self.table[VALUE : VALUE + 2])

    @property
    def headers(self) -> ByteStrings:
        """Each record's headers, as they are on the wire."""
        return ByteStrings(self.data, *self.table[HEADERS : HEADERS + 2])

    def take(self, rows: slice | Flags) -> ConsumerRecords:
        """Some of the records. Only a slice's positions mean anything."""
        table = np.ascontiguousarray(self.table[:, rows])
        if isinstance(rows, slice) and rows.stop >= self.size:
            return ConsumerRecords(self.data, table, self.positions)
        return ConsumerRecords(self.data, table, last_of_each(table[PARTITION], table[OFFSET] + 1))


class RecordBatch(NamedTuple):
    """Decoded records, from a topic, a file, HTTP or Python. Rejected ones keep their places."""

    columns: Columns  # the wanted fields, and each record's error
    features: Features
    examples: Examples | None  # the features with labels and weights, if the records are labeled
    source: ConsumerRecords | None  # keys, timestamps, headers and offsets, if they are Kafka's
    glossary: Glossary | None  # the names of the features, if they are to be explained

    @property
    def errors(self) -> Int32s:
        return self.columns.errors

    def labeled(self) -> Examples:
        assert self.examples, "the records were decoded as unlabeled"
        return self.examples

    def from_topic(self) -> ConsumerRecords:
        assert self.source, "the records did not come from Kafka"
        return self.source

    def rejected(self) -> tuple[ConsumerRecords, Int32s]:
        """A topic's records that are rejected, and their errors."""
        bad = reasons.are_rejections(self.errors)
        return self.from_topic().take(bad), self.errors[bad]

    def any_rejected(self) -> bool:
        return bool(reasons.are_rejections(self.errors).any())

    def first_rejected(self) -> int | None:
        return int(self.errors.nonzero()[0][0]) if np.count_nonzero(self.errors) else None


def last_of_each(partitions: Ints, positions: Ints) -> dict[int, int]:
    """The last position of each partition, where each partition's stand together."""
    if not len(partitions):
        return {}
    rows = [*(partitions[1:] != partitions[:-1]).nonzero()[0], -1]
    return dict(zip(partitions[rows].tolist(), positions[rows].tolist(), strict=True))
