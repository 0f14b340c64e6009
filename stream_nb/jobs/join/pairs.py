"""Which input and which label of an id count, and what is written for them.

Of each, the latest counts: by timestamp, then partition, then offset. They are a pair if their
timestamps are within the wait of each other. So the outcome does not depend on when join ran.

Both come as `ConsumerRecords` whose keys are their ids. A label record has the label in place of
its headers, and a null there erases.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings, equal
from stream_nb.features.hashing import hash_bytes
from stream_nb.formats import reasons
from stream_nb.formats.batch import (
    OFFSET,
    PARTITION,
    TIMESTAMP,
    ConsumerRecords,
)
from stream_nb.jit import Flags, Int32s, Ints, inlined, kernel
from stream_nb.jobs.join.held import Held, only
from stream_nb.jobs.join.index import flags_of
from stream_nb.jobs.join.store import Store
from stream_nb.kafka.outgoing import with_header
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.settings import LABEL

INPUT_WAITS, LABEL_WAITS = 1, 2  # an id's flags: it has that record, which has been in no pair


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
            inputs, held = only(inputs, wins), held.take(wins)
            paired = self._are_pairs(inputs, held.labels)
            flags = np.where(paired, 0, flags_of(held.slots) | INPUT_WAITS)
            self._put(inputs.keys, held._replace(inputs=inputs), flags, now)
            inputs = only(inputs, paired)
            yield Pairs(_labeled(inputs.keys, inputs, only(held.labels, paired)), inputs)

    def add_labels(self, records: ConsumerRecords, now: float, seen: float) -> Iterator[Outcome]:
        """Every input that was sent before the time `seen` has been added."""
        for labels, held in self._with_held(records):
            delays = labels.timestamps - held.inputs.timestamps
            late = ~_erases(labels) & _exists(held.inputs) & (delays > 1000 * self._wait)
            yield _unmatched(only(labels, late), reasons.LATE_LABEL)
            wins = _is_latest(labels, held.labels, ~late)
            labels, held = only(labels, wins), held.take(wins)
            paired, erases = self._are_pairs(held.inputs, labels), _erases(labels)
            # Such a label is still kept, as an input with an old timestamp may yet be sent.
            overdue = ~paired & ~erases & (labels.timestamps < 1000 * (seen - self._wait))
            flags = flags_of(held.slots) & INPUT_WAITS | LABEL_WAITS * ~(overdue | erases)
            self._put(labels.keys, held._replace(labels=labels), flags * ~paired, now)
            yield _unmatched(only(labels, overdue), reasons.NO_INPUT)
            yield Erasures(only(labels, erases))
            labels = only(labels, paired)
            yield Pairs(_labeled(labels.keys, only(held.inputs, paired), labels), labels)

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
        self._store.put(held.entries(ids), flags, now)


def _exists(records: ConsumerRecords) -> Flags:
    return np.asarray(records.table[OFFSET] >= 0)


def _erases(labels: ConsumerRecords) -> Flags:
    return np.asarray(labels.headers.ends < labels.headers.starts)


def _is_latest(new: ConsumerRecords, held: ConsumerRecords, eligible: Flags) -> Flags:
    """Whether each record is the latest of its id, among the eligible ones and those held.

    The held record itself is, so that to read it again writes its pair again.
    """
    latest, slots = np.zeros(new.size, np.bool_), np.zeros(2 << new.size.bit_length(), np.int64)
    _mark_latest(new.keys, new.table, held.table, eligible, slots, latest)
    return latest


def _labeled(ids: ByteStrings, inputs: ConsumerRecords, labels: ConsumerRecords) -> ProducerRecords:
    headers = with_header(inputs.headers, LABEL, labels.headers)
    return ProducerRecords(ids, inputs.values, headers, inputs.timestamps)


def _unmatched(labels: ConsumerRecords, reason: int) -> Unmatched:
    return Unmatched(labels, np.full(labels.size, reason, np.int32))


@kernel
def _mark_latest(
    ids: ByteStrings, new: Ints, held: Ints, eligible: Flags, slots: Ints, latest: Flags
) -> None:
    """`slots` is a hash table of rows plus one: the latest so far of each id."""
    for row in range(len(latest)):
        if eligible[row] and _order(new, row) >= _order(held, row):
            start, end = ids.starts[row], ids.ends[row]
            at = hash_bytes(ids.data, start, end) & len(slots) - 1
            while slots[at] and not equal(ids.data, start, end, ids, slots[at] - 1):
                at = at + 1 & len(slots) - 1
            if slots[at]:
                if _order(new, row) < _order(new, slots[at] - 1):
                    continue
                latest[slots[at] - 1] = False
            slots[at], latest[row] = row + 1, True


@inlined
def _order(table: Ints, row: int) -> tuple[int, int, int]:
    return table[TIMESTAMP, row], table[PARTITION, row], table[OFFSET, row]
