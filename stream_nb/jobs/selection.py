"""Choosing the records of the labeled topic that meet a condition and still count.

The model's own fields play no part. A record that is rejected for one of them is chosen too, and
its retraction is rejected alike, so it stays taken back if the model's options change.
"""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_nb.byte_strings import ByteStrings, equal
from stream_nb.errors import InputError, UsageError
from stream_nb.features.hashing import hash_bytes, mix
from stream_nb.formats import reasons
from stream_nb.formats.advice import refine_errors
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.columns import ABSENT, LITERAL, NESTED, STRING, UNAVAILABLE, Columns
from stream_nb.formats.decoder import RecordDecoder, read_weights
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.json_scanner import split_arrays
from stream_nb.formats.lines import is_metadata
from stream_nb.formats.schemas import SchemaSource
from stream_nb.jit import Flags, Ints, kernel, unsigned
from stream_nb.settings import HEADER, WAS, WEIGHT, Field, ReadOptions, Schema

# The header that marks a retraction. It holds its original's fingerprint and not its offset, which
# a mirror of the topic would change.
RETRACTS = "_retracts"
_ONE_FIELD = JsonFormat(["v"])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Condition:
    """Every field of `where` must match, each by any one of its values."""

    since: float | None = None  # seconds since 1970
    until: float | None = None
    where: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        if self.since is None and self.until is None and not self.where:
            raise UsageError("say which records to take back: give --since, --until or --where")
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise UsageError("--since must be earlier than --until")

    @property
    def fields(self) -> dict[str, list[str]]:
        return {name: [v for each, v in self.where if each == name] for name, _ in self.where}

    def covers(self, timestamps: Ints) -> Flags:
        since = -np.inf if self.since is None else round(1000 * self.since)
        until = np.inf if self.until is None else round(1000 * self.until)
        return (timestamps >= since) & (timestamps < until)


class Chosen(NamedTuple):
    """In each partition's order."""

    partitions: Ints
    offsets: Ints
    weights: Ints
    classes: Counter[str]  # how many records have each label


class Selection:
    """Give it the topic's records, each partition's in order."""

    def __init__(
        self,
        condition: Condition,
        schema: Schema,
        options: ReadOptions,
        registry: SchemaSource | None,
    ) -> None:
        self._condition, self._keyed = condition, options.keyed
        known = *schema.names, options.label, WAS, WEIGHT
        others = [name for name in (*condition.fields, HEADER + RETRACTS) if name not in known]
        for name in others:
            if options.format == "text" and not is_metadata(name):
                raise UsageError(
                    f"a bare line has no field {name!r}: it holds {schema} and a label"
                )
        fields = *schema.fields, *(Field(name, "category") for name in others)
        self._decoder = RecordDecoder(replace(schema, fields=fields), options, registry=registry)
        self._column = self._decoder.names.index
        self._classes: dict[bytes, int] = {}
        # A column for each match: partition, offset, weight, class, and fingerprint.
        self._matches, self._count = [np.empty((5, 0), np.int64)], 0
        self._retracted: list[int] = []  # fingerprints
        self.keys: dict[tuple[int, bytes], int] = {}  # each one's match, if that is its latest
        self.has_keys = False  # whether any match has a key
        self._unseen_fields, self._read = set(condition.fields), 0
        self._unknown = 0  # values that Debezium has left out
        self._left_alone: Counter[str] = Counter()  # by why they count nothing

    def add(self, records: ConsumerRecords) -> None:
        columns = self._decoder.read_fields(records)
        label, mark = self._column(self._decoder.options.label), self._column(HEADER + RETRACTS)
        marks = columns.of_type(mark, STRING)[1].tolist()
        self._retracted += [int(each) for each in marks if each.isdigit() and len(each) <= 18]
        wanted = self._condition.covers(records.timestamps) & (columns.spans[mark, :, 0] == ABSENT)
        wanted &= columns.errors != reasons.DELETED
        unreadable = columns.errors != 0
        for name, values in self._condition.fields.items():
            self._unknown += int(
                (wanted & (columns.spans[self._column(name), :, 0] == UNAVAILABLE)).sum()
            )
            wanted &= _has_any(columns, self._column(name), values) | unreadable
            if columns.spans[self._column(name), :, 0].any():
                self._unseen_fields.discard(name)
        types, starts, ends = columns.spans[label].T
        columns.reject(ends == starts, reasons.NO_LABEL, label)
        columns.reject(types == NESTED, reasons.BAD_LABEL, label)
        weights = read_weights(columns, self._column(WEIGHT))
        refine_errors(records.values, columns.errors, self._decoder.options)
        for error, count in Counter(
            columns.errors[wanted & (columns.errors != 0)].tolist()
        ).items():
            self._left_alone[self._decoder.message(error)] += count
        # To a keyed model, a record with no label is no error.
        self._read += int((~unreadable if self._keyed else columns.errors == 0).sum())
        matches = wanted & (columns.errors == 0) & (weights != 0)
        self._note(records, matches, weights, columns.strings(label, np.flatnonzero(matches)))

    def chosen(self) -> Chosen:
        partitions, offsets, weights, classes, prints = np.hstack(self._matches)
        counts = np.zeros(self._count, np.bool_)
        counts[list(self.keys.values())] = True
        # Records with one fingerprint are the same, so any of them may be the ones taken back.
        rows = np.flatnonzero(prints >= 0)
        rows = rows[np.argsort(prints[rows], kind="stable")]
        ordered, retracted = prints[rows], np.sort(np.array(self._retracted, np.int64))
        ranks = np.arange(len(rows)) - ordered.searchsorted(ordered)
        taken = retracted.searchsorted(ordered, "right") - retracted.searchsorted(ordered)
        counts[rows] = ranks >= taken
        sizes = np.bincount(classes[counts], minlength=len(self._classes)).tolist()
        by_name = {name.decode(): size for name, size in zip(self._classes, sizes, strict=True)}
        return Chosen(partitions[counts], offsets[counts], weights[counts], +Counter(by_name))

    def report(self) -> None:
        """Say what was passed over. If that was everything, the options do not fit the topic."""
        for reason, count in self._left_alone.most_common(3):
            if not self._read:
                raise InputError(
                    f"no record could be read ({reason}): give the service's --model or its options"
                )
            log.warning("%s records count nothing, and are left alone: %s", f"{count:,}", reason)
        if self._unknown:
            log.warning(
                f"{self._unknown:,} change events leave out a field of --where, and so do not "
                "match: give the table REPLICA IDENTITY FULL"
            )
        for name in sorted(self._unseen_fields) if self._read else ():
            log.warning("no record has a field %r", name)

    def _note(
        self, records: ConsumerRecords, matches: Flags, weights: Ints, labels: ByteStrings
    ) -> None:
        matching = records.take(matches)
        classes = [self._classes.setdefault(each, len(self._classes)) for each in labels.tolist()]
        prints, has_key = fingerprints(matching), records.keys.ends >= records.keys.starts
        self.has_keys |= bool(has_key[matches].any())
        if self._keyed and (self.keys or matching.size):
            prints[has_key[matches]] = -1  # these go by their keys
            numbers = np.where(matches, self._count + matches.cumsum() - 1, -1)[has_key].tolist()
            for key, number in zip(keys_of(records.take(has_key)), numbers, strict=True):
                if number >= 0:
                    self.keys[key] = number
                else:
                    self.keys.pop(key, None)
        rows = *matching.locations, weights[matches], classes, prints
        self._matches.append(np.array(rows, np.int64))
        self._count += matching.size


def keys_of(records: ConsumerRecords) -> list[tuple[int, bytes]]:
    """A key belongs to its partition."""
    return list(zip(records.locations[0].tolist(), records.keys.tolist(), strict=True))


def fingerprints(records: ConsumerRecords) -> Ints:
    """A hash of each record's timestamp, key, value and headers, in at most 18 digits."""
    prints = records.timestamps.copy()
    for part in records.keys, records.values, records.headers:
        _absorb(part, prints)
    return prints


def _has_any(columns: Columns, column: int, values: list[str]) -> Flags:
    """Values are compared as labels are, so 1.0 is 1. A list matches by any of its elements."""
    texts = {value.encode(errors="surrogateescape") for value in values}
    numbers = set(_as_column(texts).of_type(0, LITERAL)[1].tolist())
    found = np.zeros(len(columns.errors), np.bool_)
    for value_type, wanted in (STRING, texts), (LITERAL, texts | numbers):
        rows, strings = columns.of_type(column, value_type)
        _mark_equal(strings, rows, ByteStrings.of(list(wanted)), found)
    rows, nested = columns.of_type(column, NESTED)
    if len(rows := rows[nested.data[nested.starts] == ord("[")]):
        bounds, elements = split_arrays(columns.strings(column, rows))
        hits = _has_any(_as_column(elements.tolist()), 0, values)
        found[rows.repeat(np.diff(bounds))[hits]] = True
    return found


def _as_column(json_values: Iterable[bytes]) -> Columns:
    return _ONE_FIELD.parse(ByteStrings.of([b'{"v":%s}' % each for each in json_values]))


@kernel
def _mark_equal(strings: ByteStrings, rows: Ints, wanted: ByteStrings, found: Flags) -> None:
    for at, row in enumerate(rows):
        for index in range(len(wanted.starts)):
            found[row] |= equal(strings.data, strings.starts[at], strings.ends[at], wanted, index)


@kernel
def _absorb(strings: ByteStrings, hashes: Ints) -> None:
    for row in range(len(hashes)):
        hashed = hash_bytes(strings.data, strings.starts[row], strings.ends[row])
        hashes[row] = unsigned(mix(hashes[row], hashed)) % unsigned(10**18)
