"""A labeled topic as a table, in which the latest record of each key is the one that counts."""

from collections.abc import Iterator

import numpy as np

from stream_nb.byte_strings import copy
from stream_nb.formats import reasons
from stream_nb.formats.batch import RecordBatch
from stream_nb.formats.columns import UNAVAILABLE, Columns, put
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.jit import Flags, Ints, kernel
from stream_nb.state.key_table import KeyTable, RecordKeys, previous_rows
from stream_nb.state.offsets import KeyCounts

_FILLED_AT_ONCE = 32 << 20  # bytes; a small event can stand for a large row


class LatestRecords:
    """Knows what each record of a keyed topic displaces. It must see each partition in order."""

    def __init__(self, decoder: RecordDecoder) -> None:
        self._decoder, self._table = decoder, KeyTable(len(decoder.names))
        self._label, self.counts = len(decoder.schema.names), KeyCounts()
        self.has_filled = False  # whether any record has needed a value from an earlier one

    @property
    def size(self) -> int:
        """In bytes."""
        return self._table.size

    def replace(self, batch: RecordBatch) -> Iterator[RecordBatch]:
        """Make these records the latest of their keys, and yield those that no longer count.

        A rejected record erases its key, so that compaction changes nothing.
        """
        kept = _is_row(batch.columns)
        displaced = self._table.replace(RecordKeys.of(batch.from_topic()), batch.columns, kept)
        found, (_, updates, erasures, rejected) = displaced.starts > 0, self.counts
        self.counts = KeyCounts(
            self._table.keys,
            updates + int(np.count_nonzero(found & kept)),
            erasures + int(np.count_nonzero(found & ~kept)),
            rejected + int(np.count_nonzero(reasons.are_rejections(batch.errors))),
        )
        yield from map(self._as_batch, self._table.remove(displaced))

    def all(self) -> Iterator[RecordBatch]:
        """The latest record of every key."""
        return map(self._as_batch, self._table.read_all())

    def are_counted(self, batch: RecordBatch, rows: Ints) -> Flags:
        """Whether the keys of these rows already have a record in the counts."""
        partitions, keys = RecordKeys.of(batch.from_topic())
        entries = self._table.find(RecordKeys(partitions[rows], keys.take(rows)))
        return self._table.lengths(entries, self._label) > 0

    def completed(self, batch: RecordBatch) -> Iterator[RecordBatch]:
        """The batch, with each value that Debezium left out taken from its key's earlier record.

        It may come in parts, each of which must be passed to `replace` before the next is made.
        """
        columns, source = batch.columns, batch.from_topic()
        is_debezium = self._decoder.options.envelope == "debezium"
        if not (is_debezium and (columns.spans[:, :, 0] == UNAVAILABLE).any()):
            yield batch
            return
        self.has_filled = True
        while len(columns.errors):
            keys = RecordKeys.of(source)
            entries = self._table.find(keys)
            lacking = (columns.spans[:, :, 0] == UNAVAILABLE).any(axis=0)
            longest = (columns.spans[:, :, 2] - columns.spans[:, :, 1]).max(axis=1).sum()
            room = ((entries.sizes + longest) * lacking).cumsum()
            size = max(int(np.searchsorted(room, _FILLED_AT_ONCE)), 1)
            now, later = slice(0, size), slice(size, source.size)
            earlier = self._table.read(entries.where(lacking[now]))
            earlier.errors[entries.starts[now] == 0] = reasons.DELETED
            data = np.concatenate([columns.data, np.empty(room[size - 1], np.uint8)])
            part = columns.take(now)._replace(data=data)
            end = _fill(earlier, previous_rows(keys)[now], part, len(columns.data))
            part = part._replace(data=data[:end])
            yield self._decoder.from_columns(part, source=source.take(now))
            columns, source = columns.take(later), source.take(later)

    def _as_batch(self, stored: Columns) -> RecordBatch:
        _, starts, ends = stored.spans[self._label].T
        stored.reject(ends <= starts, reasons.OTHER_ROLE)
        return self._decoder.from_columns(stored)


def _is_row(columns: Columns) -> Flags:
    """Whether each record gives its key a value, with a label or without."""
    return np.asarray((columns.errors == 0) | (columns.errors == reasons.OTHER_ROLE))


@kernel
def _fill(earlier: Columns, previous: Ints, columns: Columns, to: int) -> int:
    """Copy each unavailable value to columns.data[to:], and return where the last ends.

    It comes from the row before with the same key; or, where `previous` has none, from `earlier`.
    """
    for row in range(len(previous)):
        source, at = (earlier, row) if previous[row] < 0 else (columns, previous[row])
        for column in range(len(columns.spans)):
            is_row = columns.errors[row] == 0 or columns.errors[row] == reasons.OTHER_ROLE
            if not is_row or columns.spans[column, row, 0] != UNAVAILABLE:
                continue
            if source.errors[at] == 0 or source.errors[at] == reasons.OTHER_ROLE:
                value_type, start, end = source.spans[column, at]
                put(columns.spans[column], row, value_type, to, to + end - start)
                to, columns.errors[row] = copy(source.data, start, end, columns.data, to), 0
            else:
                columns.errors[row] = reasons.in_column(reasons.UNAVAILABLE, column)
    return to
