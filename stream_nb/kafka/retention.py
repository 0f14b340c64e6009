"""What a windowed model can do without: the part of its topic that lies before the window."""

import logging
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from stream_nb.formats.decoder import RecordDecoder
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import LABELED, Topic, Topics
from stream_nb.model.statistics import NO_BUCKET
from stream_nb.settings import BUCKETS, ReadOptions, Schema
from stream_nb.state import ModelState
from stream_nb.state.offsets import OffsetRanges, Position

_PROBED = 200  # offsets at the end of each partition

log = logging.getLogger(__name__)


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
        """The start of each partition that may have lost a record of the window."""
        return {p: at for p, at in self.starts.items() if at and not self._lost_nothing(p)}

    def across_gaps(self, offsets: OffsetRanges) -> OffsetRanges:
        """The offsets, as if they had read any deleted records that lay before the window."""
        for partition, start in self.starts.items():
            position = offsets.position(partition)
            if position < start and self._lost_nothing(partition, has_read=position > 0):
                log.info(
                    f"offsets {position} to {start - 1} of {self.topic.name} partition {partition} "
                    "have been deleted, and are taken to lie before the window"
                )
                offsets = offsets.extended(partition, position, start)
        return offsets

    def _lost_nothing(self, partition: int, has_read: bool = False) -> bool:
        """Whether a partition's deleted records were older than the window.

        Kafka keeps no trace of them. They were if the record after them is too, or if retention by
        time explains them and outlasts the window. For a reader that `has_read` up to them, it
        explains them only if what that reader last learned is as old.
        """
        size, start = self.options.window_size, self._window_start
        if not size or start is None:
            return False
        if self._first_inside[partition] > self.starts[partition]:
            return True
        settings = LABELED | self.topics.settings(self.topic.name)
        retention, by_size = int(settings["retention.ms"]), int(settings["retention.bytes"]) >= 0
        if retention < 0 or by_size or "delete" not in settings["cleanup.policy"]:
            return False
        expiry = time.time() * 1000 - retention
        return expiry <= start and not (has_read and size.start(self.newest) > expiry)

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
        registry = self.cluster.registry(self.options.schema_registry)
        decode, latest = RecordDecoder(self.schema, self.options, registry=registry), []
        firsts = {p: Position(max(end - _PROBED, self.starts[p])) for p, end in self.ends.items()}
        with Reader(self.cluster, self.topic.name, firsts, self.ends) as reader:
            for records in reader.to_end():
                examples = decode(records).labeled()
                assert examples.times is not None
                times = examples.times[examples.labels >= 0]
                latest += times[times <= time.time() * 1000].tolist()
        return max(latest, default=None)
