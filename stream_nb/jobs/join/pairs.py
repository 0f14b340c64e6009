"""Which input and which label of an id count, and what is written for them.

Of each, the latest counts: by timestamp, then partition, then offset. They are a pair if their
timestamps are within the wait of each other. So the outcome does not depend on when join ran.

Both come as `ConsumerRecords` whose keys are their ids. A label record has the label in place of
its headers, and a null there erases.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.formats.batch import (
    HEADERS,
    KEY,
    OFFSET,
    PARTITION,
    TABLE_ROWS,
    TIMESTAMP,
    VALUE,
    ConsumerRecords,
)
from stream_nb.formats.varints import read_sized, read_zigzag, write_sized, write_zigzag
from stream_nb.jit import Bytes, Flags, Int32s, Ints, inlined, kernel
from stream_nb.jobs.join.index import flags_of, last_equal
from stream_nb.jobs.join.store import Entries, Store
from stream_nb.kafka.outgoing import with_header
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.settings import LABEL

INPUT_WAITS, LABEL_WAITS = 1, 2  # an id's flags: it has that record, which has been in no pair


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
        return Held(self.inputs.take(rows), self.labels.take(rows), self.slots[rows])


class Pairs(NamedTuple):
    """For the labeled topic."""

    records: ProducerRecords
    causes: ConsumerRecords  # the record that has completed each one


class Erasures(NamedTuple):
    labels: ConsumerRecords


class Unmatched(NamedTuple):
    labels: ConsumerRecords
    errors: Int32s


class Expired(NamedTuple):
    """Inputs that no label came for."""

    inputs: int


type Outcome = Pairs | Erasures | Unmatched | Expired


class Joiner:
    """Times are in seconds since 1970, and the wait is in seconds."""

    def __init__(self, store: Store, wait: float) -> None:
        self._store, self._wait = store, wait

    def waiting(self, flag: int) -> int:
        return int(self._store.counts[[flag, INPUT_WAITS | LABEL_WAITS]].sum())

    def add_inputs(self, records: ConsumerRecords, now: float) -> Iterator[Outcome]:
        for inputs, held in self._with_held(records):
            wins = _is_latest(inputs, held.inputs, np.ones(inputs.size, np.bool_))
            inputs, held = inputs.take(wins), held.take(wins)
            paired = self._are_pairs(inputs, held.labels)
            flags = np.where(paired, 0, flags_of(held.slots) | INPUT_WAITS)
            self._put(inputs.keys, held._replace(inputs=inputs), flags, now)
            inputs = inputs.take(paired)
            yield Pairs(_labeled(inputs.keys, inputs, held.labels.take(paired)), inputs)

    def add_labels(self, records: ConsumerRecords, now: float, seen: float) -> Iterator[Outcome]:
        """Every input that was sent before the time `seen` has been added."""
        for labels, held in self._with_held(records):
            delays = labels.timestamps - held.inputs.timestamps
            late = ~_erases(labels) & _exists(held.inputs) & (delays > 1000 * self._wait)
            yield _unmatched(labels.take(late), reasons.LATE_LABEL)
            wins = _is_latest(labels, held.labels, ~late)
            labels, held = labels.take(wins), held.take(wins)
            paired, erases = self._are_pairs(held.inputs, labels), _erases(labels)
            # Such a label is still kept, as an input with an old timestamp may yet be sent.
            overdue = ~paired & ~erases & (labels.timestamps < 1000 * (seen - self._wait))
            flags = flags_of(held.slots) & INPUT_WAITS | LABEL_WAITS * ~(overdue | erases)
            self._put(labels.keys, held._replace(labels=labels), flags * ~paired, now)
            yield _unmatched(labels.take(overdue), reasons.NO_INPUT)
            yield Erasures(labels.take(erases))
            labels = labels.take(paired)
            yield Pairs(_labeled(labels.keys, held.inputs.take(paired), labels), labels)

    def expire(self, seen: float) -> Iterator[Outcome]:
        """Forget what has waited long enough, given that both topics are read up to `seen`."""
        while True:
            before = self.waiting(INPUT_WAITS)
            if not (dropped := self._store.drop_oldest(seen - self._wait, LABEL_WAITS)):
                return
            yield _unmatched(Held.of(dropped).labels, reasons.NO_INPUT)
            yield Expired(before - self.waiting(INPUT_WAITS))

    def _with_held(self, records: ConsumerRecords) -> Iterator[tuple[ConsumerRecords, Held]]:
        """In pieces where the inputs are large. Each is read once the one before is stored."""
        if entries := self._store.get(records.keys):
            yield records, Held.of(entries)
            return
        half = records.size // 2
        for rows in slice(0, half), slice(half, records.size):
            yield from self._with_held(records.take(rows))

    def _are_pairs(self, inputs: ConsumerRecords, labels: ConsumerRecords) -> Flags:
        near = np.abs(labels.timestamps - inputs.timestamps) <= 1000 * self._wait
        return np.asarray(_exists(inputs) & _exists(labels) & ~_erases(labels) & near)

    def _put(self, ids: ByteStrings, held: Held, flags: Ints, now: float) -> None:
        inputs, labels, slots = held
        parts = inputs.values, inputs.headers, labels.values, labels.headers
        room = sum(int(np.maximum(each.ends - each.starts, 0).sum()) for each in parts)
        values = ByteStrings(
            np.empty(room + 80 * ids.size, np.uint8), *np.empty((2, ids.size), np.int64)
        )
        _encode(inputs.data, inputs.table, labels.data, labels.table, values)
        self._store.put(Entries(ids, values, slots), flags, now)


def _exists(records: ConsumerRecords) -> Flags:
    return np.asarray(records.table[OFFSET] >= 0)


def _erases(labels: ConsumerRecords) -> Flags:
    return np.asarray(labels.headers.ends < labels.headers.starts)


def _is_latest(new: ConsumerRecords, held: ConsumerRecords, eligible: Flags) -> Flags:
    """Whether each record is the latest of its id, among the eligible ones and those held.

    The held record itself is, so that to read it again writes its pair again.
    """
    order = [OFFSET, PARTITION, TIMESTAMP]  # the last decides first
    later = np.ones(new.size, np.bool_)
    for ours, theirs in zip(new.table[order], held.table[order], strict=True):
        later = (ours > theirs) | (ours == theirs) & later
    rows = np.flatnonzero(later & eligible)
    ids = last_equal(new.keys, new.keys)
    rows = rows[np.lexsort([*new.table[order][:, rows], ids[rows]])]
    latest = np.zeros(new.size, np.bool_)
    latest[rows[np.diff(ids[rows], append=-1) != 0]] = True
    return latest


def _labeled(ids: ByteStrings, inputs: ConsumerRecords, labels: ConsumerRecords) -> ProducerRecords:
    headers = with_header(inputs.headers, LABEL, labels.headers)
    return ProducerRecords(ids, inputs.values, headers, inputs.timestamps)


def _unmatched(labels: ConsumerRecords, reason: int) -> Unmatched:
    return Unmatched(labels, np.full(labels.size, reason, np.int32))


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
