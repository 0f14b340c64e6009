"""What a windowed model can do without: the part of its topic that lies before the window."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from stream_nb.formats.batch import ConsumerRecords
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import LABELED, Topic, Topics
from stream_nb.model.statistics import NO_BUCKET, Examples
from stream_nb.settings import BUCKETS, ReadOptions, Schema, WindowSize
from stream_nb.state import ModelState
from stream_nb.state.offsets import OffsetRanges, Position

_PROBED = 200  # offsets at the start or end of each partition

log = logging.getLogger(__name__)


class _LogStart(NamedTuple):
    """What is left just after a partition's deleted records."""

    time: int | None  # of the first record that is no retraction or correction
    inside_batch: bool


@dataclass(frozen=True)
class WindowedLog:
    """A labeled topic up to some offsets. For a model with no window, nothing is before it."""

    cluster: Cluster
    topics: Topics
    topic: Topic
    schema: Schema
    options: ReadOptions
    ends: dict[int, int]
    newest: int = NO_BUCKET  # a bucket that the window is known to have reached
    is_held: bool = False  # whether it stays there, as when a snapshot is checked
    before: ReadOptions | None = None  # those of the snapshot that a new count would replace

    @classmethod
    def of(
        cls, state: ModelState, cluster: Cluster, topics: Topics, topic: Topic, ends: dict[int, int]
    ) -> Self:
        newest = state.window.newest if state.window else NO_BUCKET
        return cls(cluster, topics, topic, state.schema, state.options, ends, newest)

    @cached_property
    def starts(self) -> dict[int, int]:
        return {p: at for p, at in self.topics.starts(self.topic).items() if p in self.ends}

    def first_needed(self) -> dict[int, int]:
        """Where a count may begin. A keyed model needs every record, to know what each replaces."""
        if self._window_start is None or self.options.event_time or self.options.keyed:
            return self.starts
        return self._first_inside

    def after_losses(self) -> dict[int, int]:
        """The start of each partition whose deleted records may have been inside the window."""
        deleted = {partition: start for partition, start in self.starts.items() if start}
        return {p: start for p, start in deleted.items() if not self._deleted_before_window(p)}

    def across_gaps(self, offsets: OffsetRanges) -> OffsetRanges:
        """The offsets, as if they had read any deleted records that lay before the window."""
        for partition, start in self.starts.items():
            position = offsets.position(partition)
            if position < start and self._deleted_before_window(partition, self.newest):
                log.warning(
                    f"offsets {position} to {start - 1} of {self.topic.name} partition {partition} "
                    "have been deleted, and are taken to lie before the window"
                )
                offsets = offsets.extended(partition, position, start)
        return offsets

    def _deleted_before_window(self, partition: int, learned: int = NO_BUCKET) -> bool:
        """Whether a partition's deleted records were older than the window.

        Kafka keeps no trace of them, so either of two signs must do: the record after them is
        older than the window too, or retention that outlasts the window can have deleted them.
        They came after any bucket that is given as `learned`.
        """
        size, start = self.options.window_size, self._window_start
        if not size or start is None:
            return False
        first_time, inside_batch = self._log_starts[partition]
        if first_time is not None and first_time < start:
            return True
        if inside_batch or self._has_grown(size):  # retention deletes whole segments
            return False
        settings = LABELED | self.topics.settings(self.topic.name)
        retention, by_size = int(settings["retention.ms"]), int(settings["retention.bytes"]) >= 0
        if retention < 0 or by_size or "delete" not in settings["cleanup.policy"]:
            return False
        return size.start(learned) <= time.time() * 1000 - retention <= start

    def _has_grown(self, size: WindowSize) -> bool:
        """If so, the retention may have been raised with it, after the records were deleted."""
        old = self.before and self.before.window_size
        return bool(old and old.length < size.length)

    @cached_property
    def _log_starts(self) -> dict[int, _LogStart]:
        ends = {p: min(start + _PROBED, self.ends[p]) for p, start in self.starts.items()}
        times: dict[int, int] = {}
        with self._reader(self.starts, ends) as reader:
            for records, examples in self._decoded(reader):
                assert examples.times is not None
                for row in np.flatnonzero((examples.weights > 0) & (examples.was < 0)):
                    times.setdefault(records.locations.item(0, row), examples.times.item(row))
            return {p: _LogStart(times.get(p), p in reader.began_inside_batch) for p in ends}

    @cached_property
    def _first_inside(self) -> dict[int, int]:
        first = self.topics.at_time(self.topic, (self._window_start or 0) / 1000)
        return {partition: min(first[partition], end) for partition, end in self.ends.items()}

    @cached_property
    def _window_start(self) -> int | None:
        """No later than the start that reading all of the log would give."""
        if not (size := self.options.window_size):
            return None
        newest = self.newest
        if not self.is_held and (latest := self._latest_time()) is not None:
            newest = max(newest, size.bucket(latest))
        return None if newest == NO_BUCKET else size.start(newest - BUCKETS)

    def _latest_time(self) -> int | None:
        """Among the last good records of each partition, up to the present."""
        firsts = {p: max(end - _PROBED, self.starts[p]) for p, end in self.ends.items()}
        latest = []
        with self._reader(firsts, self.ends) as reader:
            for _, examples in self._decoded(reader):
                assert examples.times is not None
                times = examples.times[examples.labels >= 0]
                latest += times[times <= time.time() * 1000].tolist()
        return max(latest, default=None)

    def _reader(self, starts: dict[int, int], ends: dict[int, int]) -> Reader:
        positions = {partition: Position(start) for partition, start in starts.items()}
        return Reader(self.cluster, self.topic.name, positions, ends)

    def _decoded(self, reader: Reader) -> Iterator[tuple[ConsumerRecords, Examples]]:
        registry = self.cluster.registry(self.options.schema_registry)
        decode = RecordDecoder(self.schema, self.options, registry=registry)
        return ((records, decode(records).labeled()) for records in reader.to_end())
