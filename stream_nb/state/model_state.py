"""The one owner of what is learned."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from stream_nb.errors import MergeError, UsageError
from stream_nb.formats import reasons
from stream_nb.formats.batch import RecordBatch
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.schemas import SchemaSource
from stream_nb.model.statistics import Examples
from stream_nb.model.window import Clock, Window
from stream_nb.model.windowed import WindowedModel, new_model
from stream_nb.settings import ReadOptions, Schema, ScoringOptions
from stream_nb.state.keyed import LatestRecords
from stream_nb.state.offsets import NO_EPOCH, Coverage, KeyCounts, OffsetRanges
from stream_nb.state.snapshot import PythonOptions, Snapshot

KEYED_LEARNS_FROM_TOPIC = (
    "a keyed model learns only from its topic, which it counts again at each start: "
    "add records with send --key, or use another model"
)


class ModelState:
    """A model, how its records are read, and which records its counts cover.

    Counts and offsets change together under the model's `learning_lock`, so a snapshot that is made
    on another thread always agrees with itself.
    """

    def __init__(
        self,
        schema: Schema,
        options: ReadOptions | None = None,
        scoring: ScoringOptions | None = None,
        offsets: OffsetRanges | None = None,
        clock: Clock = time.time,
    ) -> None:
        self.options, self._clock = options or ReadOptions(), clock
        self.model = new_model(schema, scoring or ScoringOptions(), self.options.window_size, clock)
        self.offsets = offsets or OffsetRanges()
        self.from_files = 0
        self.python = PythonOptions()
        # A snapshot holds no records, so a keyed state that comes from one can learn no more.
        self.latest = LatestRecords(self.decoder()) if self.options.keyed else None
        self._stored_keys: KeyCounts | None = None

    @classmethod
    def of(cls, snapshot: Snapshot, scoring: ScoringOptions | None = None) -> Self:
        state = cls(snapshot.statistics.schema, scoring=scoring)
        state.restore(snapshot)
        return state

    def restore(
        self, snapshot: Snapshot, options: ReadOptions | None = None, fit_weights: bool = False
    ) -> None:
        """Become what a snapshot holds. Threads that are scoring finish with the old model."""
        schema, size = snapshot.statistics.schema, snapshot.options.window_size
        model = new_model(schema, self.model.scoring, size, self._clock)
        model.restore(snapshot.statistics, snapshot.weights)
        if fit_weights:
            model.fit_weights()
        self.model, self.options, self.python = model, options or snapshot.options, snapshot.python
        self.offsets, self.from_files = snapshot.offsets, snapshot.from_files
        self._stored_keys, self.latest = snapshot.keys, None

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @property
    def records(self) -> int:
        return self.model.records

    @property
    def labels(self) -> Collection[str]:
        """Every label that has been counted, even one whose records have all been retracted."""
        return self.model.statistics.classes

    @property
    def keys(self) -> KeyCounts | None:
        """None unless the model is keyed."""
        return latest.counts if (latest := self.latest) else self._stored_keys

    @property
    def window(self) -> Window | None:
        return model.window if isinstance(model := self.model, WindowedModel) else None

    @property
    def coverage(self) -> Coverage:
        with self.model.learning_lock:
            position = window.position if (window := self.window) else None
            return Coverage(self.records, self.offsets, self.from_files, self.keys, position)

    def advance(self) -> None:
        """Take records that were dated ahead into the window, if the clock has reached them."""
        if isinstance(self.model, WindowedModel):
            self.model.advance()

    def continuation(self) -> ModelState:
        """An empty state for the records that come next, which this one can then `take`."""
        state = ModelState(self.schema, self.options, self.model.scoring, clock=self._clock)
        if state.window and self.window:
            state.window.rows = self.window.rows
        return state

    def decoder(self, registry: SchemaSource | None = None) -> RecordDecoder:
        """For the labeled topic's records."""
        return RecordDecoder(self.schema, self.options, registry=registry)

    def follow(
        self,
        topic: str,
        topic_id: str,
        starts: dict[int, int],
        accept_gap: bool,
        across_gaps: Callable[[OffsetRanges], OffsetRanges] = lambda offsets: offsets,
    ) -> None:
        """Bind the counts to the labeled topic, whose partitions' logs begin at `starts`.

        `across_gaps` takes the offsets past deleted records that would have counted nothing.
        """
        with self.model.learning_lock:
            self.offsets.check_topic(topic_id)
            named = replace(self.offsets, topic=topic, topic_id=topic_id)
            self.offsets = across_gaps(named).resumed(starts, accept_gap)

    def prepare(self, batch: RecordBatch) -> Iterator[tuple[RecordBatch, str | None]]:
        """A topic's batch as it is to be learned, in parts, each with any reason to halt after it.

        Learn each part before taking the next.
        """
        self._reject_too_early(batch)  # before a later record can take a value from one
        for part in self.latest.completed(batch) if self.latest else [batch]:
            self._reject_too_early(part)
            yield self._within_class_limit(part)

    def _reject_too_early(self, batch: RecordBatch) -> None:
        examples = batch.labeled()
        if not self.window or examples.times is None:
            return
        if (early := self.window.too_early(examples.times) & (batch.errors == 0)).any():
            batch.columns.reject(early, reasons.TOO_EARLY)
            examples.leave_out(early)

    def _within_class_limit(self, batch: RecordBatch) -> tuple[RecordBatch, str | None]:
        """A topic's batch up to any record with one class too many, and why it was cut there.

        To skip that record would make the counts depend on the order of records.
        """
        examples, limit = batch.labeled(), self.options.max_classes
        if (row := first_past_class_limit(examples, self.labels, limit)) is None:
            return batch, None
        if self.window:  # whose classes leave with their records
            staying, late = self.window.classes_after(examples)
            if first_past_class_limit(examples.take(np.flatnonzero(~late)), staying, limit) is None:
                return batch, None
        partition, offset = batch.from_topic().locations[:, row].tolist()
        columns, source = batch.columns.take(slice(0, row)), batch.from_topic().take(slice(0, row))
        return self.decoder().from_columns(columns, source=source), (
            f"learning has halted at {self.offsets.topic} partition {partition} offset {offset}, "
            f"whose label would make more than {self.options.max_classes:,} classes: raise "
            "--max-classes, or list the real ones with --classes"
        )

    def learn(
        self, batch: RecordBatch, epoch_before: Callable[[int, int], int] = lambda *_: NO_EPOCH
    ) -> None:
        """Count the records that are not rejected. Those of a topic must come in offset order.

        `epoch_before` gives the leader epoch of the record before a partition's offset.
        """
        if self.options.keyed and not (self.latest and batch.source):
            raise UsageError(KEYED_LEARNS_FROM_TOPIC)
        with self.model.learning_lock:
            self.model.learn(batch.labeled())
            for displaced in self.latest.replace(batch) if self.latest else ():
                self.model.learn(displaced.labeled().undone())
            if (latest := self.latest) and isinstance(self.model, WindowedModel):
                self.model.move_back(lambda: (each.labeled() for each in latest.all()))
            if batch.source is None:
                self.from_files += len(batch.errors)
                return
            for partition, end in batch.source.positions.items():
                start, epoch = self.offsets.position(partition), epoch_before(partition, end)
                self.offsets = self.offsets.extended(partition, start, end, epoch)

    def take(self, other: ModelState) -> None:
        """Add the counts of a state with the same settings, which must not be used again."""
        if self.options.keyed:
            raise UsageError(KEYED_LEARNS_FROM_TOPIC)
        with self.model.learning_lock:
            offsets = self.offsets.merged(other.offsets)
            self.model.take(other.model)
            self.offsets, self.from_files = offsets, self.from_files + other.from_files

    def merge(self, other: Snapshot) -> None:
        """Add a snapshot's counts, or raise MergeError and add nothing."""
        _check_schemas(self.schema, other.statistics.schema)
        _check_windows(self, other)
        options, keys = self.options, _merged_keys(self.coverage, other.coverage)
        if other.offsets.partitions:  # a topic goes on being read as it was
            options = replace(other.options, max_classes=self.options.max_classes)
            alike = options.counts_like(self.options) and options.classes == self.options.classes
            if self.offsets.partitions and not alike:
                raise MergeError(
                    "cannot merge counts of a topic that differ in --classes or in how it is read"
                )
        allowed, labels = self.options.classes, other.statistics.classes
        if allowed and (others := set(labels).difference(allowed)):
            raise MergeError(f"cannot merge: {min(others)!r} is not one of this model's classes")
        if (classes := len({*self.labels, *labels})) > options.max_classes:
            raise MergeError(
                f"cannot merge: {classes:,} classes are past max_classes={options.max_classes}; "
                "raise --max-classes"
            )
        with self.model.learning_lock:
            offsets = self.offsets.merged(other.offsets)
            self.model.merge(other.statistics)
            self.offsets, self.from_files = offsets, self.from_files + other.from_files
            self.options, self.python = options, self.python.merged(other.python)
            self._stored_keys, self.latest = keys, None

    def snapshot(self, fit_weights: bool = True) -> Snapshot:
        """Learning pauses only while the counts are copied."""
        if fit_weights:
            self.model.fit_weights()
        with self.model.learning_lock:
            counts, weights = self.model.export(), self.model.weights
            origin, keys = (self.options, self.offsets, self.from_files), self.keys
        if keys:
            counts = counts.without_traces()
            weights = weights and weights.only_of(counts.classes, counts.sample.identities)
        return Snapshot(counts, *origin, weights, self.python, keys)


def first_past_class_limit(examples: Examples, known: Collection[str], limit: int) -> int | None:
    """The first record whose label would be one class too many, if there is one."""
    new = [at for at, name in enumerate(examples.names) if name not in known]
    room = max(limit - len(known), 0)
    if len(new) <= room:
        return None
    used = np.column_stack([examples.labels, examples.was]).ravel()
    used[np.repeat(examples.weights == 0, 2)] = -1
    codes, firsts = np.unique(used, return_index=True)
    arrivals = np.sort(firsts[np.isin(codes, new)])
    return int(arrivals[room]) // 2 if len(arrivals) > room else None


def _merged_keys(ours: Coverage, theirs: Coverage) -> KeyCounts | None:
    """Keyed counts add up only where no key can be in both."""
    if not (ours.keys or theirs.keys):
        return None
    if any(each.records and not each.keys for each in (ours, theirs)):
        raise MergeError("cannot merge a keyed model with one that is not keyed")
    held = ({each.partition for each in side.offsets.ranges} for side in (ours, theirs))
    if shared := set.intersection(*held):
        raise MergeError(
            f"cannot merge keyed models that overlap in partition {min(shared)}, where the records "
            "of one may replace those of the other"
        )
    return KeyCounts(
        *map(sum, zip(ours.keys or KeyCounts(), theirs.keys or KeyCounts(), strict=True))
    )


def _check_windows(ours: ModelState, theirs: Snapshot) -> None:
    if (flags := ours.options.window_flags) != theirs.options.window_flags:
        raise MergeError(
            f"cannot merge models of different windows: {flags}; {theirs.options.window_flags}"
        )
    if ours.window and ours.window.rows and theirs.statistics.records:
        raise MergeError("cannot merge windows of rows, since their rows have no common order")


def _check_schemas(ours: Schema, theirs: Schema) -> None:
    if not ours.upgraded().matches(theirs.upgraded()):
        raise MergeError(f"cannot merge models of different fields: {ours}; {theirs}")
    if not ours.matches(theirs):
        made = (f"featuriser {each.featuriser}, Unicode {each.unicode}" for each in (ours, theirs))
        raise MergeError(
            f"cannot merge models whose features differ ({'; '.join(made)}): "
            "make the older one again, with replay or train"
        )
