"""Which records some counts cover, and whether they may replace others."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stream_nb.errors import SnapshotError
from stream_nb.model.statistics import WindowPosition

type Ranges = tuple[tuple[int, int], ...]  # ascending; each from its first offset to its last + 1

NO_EPOCH = -1

log = logging.getLogger(__name__)


class Position(NamedTuple):
    """Where reading goes on. The epoch tells a log that was truncated and has grown again."""

    offset: int
    epoch: int = NO_EPOCH  # the leader epoch of the record before `offset`


class PartitionRange(NamedTuple):
    partition: int
    start: int
    end: int  # the offset after the last


@dataclass(frozen=True)
class OffsetRanges:
    topic: str | None = None
    topic_id: str | None = None
    partitions: dict[int, Ranges] = field(default_factory=dict)
    epochs: dict[int, int] = field(default_factory=dict)  # of `positions`, where they are known
    catching_up: bool = False  # the learner had not reached the ends that it saw at its start

    @property
    def ranges(self) -> list[PartitionRange]:
        """Those that are not empty. An empty one only says where reading goes on."""
        return [
            PartitionRange(partition, start, end)
            for partition, ranges in self.partitions.items()
            for start, end in ranges
            if start < end
        ]

    def position(self, partition: int) -> int:
        """The offset to read next."""
        ranges = self.partitions.get(partition)
        return ranges[-1][1] if ranges else 0

    @property
    def positions(self) -> dict[int, Position]:
        return {
            partition: Position(self.position(partition), self.epochs.get(partition, NO_EPOCH))
            for partition in self.partitions
        }

    def extended(self, partition: int, start: int, end: int, epoch: int = NO_EPOCH) -> OffsetRanges:
        """With one more range, whose last record has this leader epoch."""
        ranges = _joined(partition, (*self.partitions.get(partition, ()), (start, end)))
        epochs = self.epochs
        if end > self.position(partition) and epoch != epochs.get(partition, NO_EPOCH):
            epochs = epochs | {partition: epoch}
        return replace(self, partitions={**self.partitions, partition: ranges}, epochs=epochs)

    def merged(self, other: OffsetRanges) -> OffsetRanges:
        if self.topic_id and other.topic_id and self.topic_id != other.topic_id:
            raise SnapshotError(
                f"cannot merge counts of different topics: {self.topic} (id {self.topic_id}) "
                f"and {other.topic} (id {other.topic_id})"
            )
        partitions = {
            index: _joined(index, self.partitions.get(index, ()) + other.partitions.get(index, ()))
            for index in sorted({*self.partitions, *other.partitions})
        }
        furthest = sorted([*self.positions.items(), *other.positions.items()])
        return OffsetRanges(
            self.topic or other.topic,
            self.topic_id or other.topic_id,
            partitions,
            {index: at.epoch for index, at in dict(furthest).items() if at.epoch != NO_EPOCH},
            self.catching_up or other.catching_up,
        )

    def without(self, other: OffsetRanges) -> list[PartitionRange]:
        """The ranges that the other lacks."""
        rest = []
        for partition, start, end in self.ranges:
            for low, high in (*other.partitions.get(partition, ()), (end, end)):
                if start < min(low, end):
                    rest.append(PartitionRange(partition, start, min(low, end)))
                start = max(start, high)
        return rest

    def since(self, log_starts: dict[int, int]) -> OffsetRanges:
        """Without what lies before these offsets."""
        partitions = {
            index: tuple((max(start, first), end) for start, end in ranges if end >= first)
            for index, ranges in self.partitions.items()
            for first in [log_starts.get(index, 0)]
        }
        return replace(self, partitions=partitions)

    def covers(self, other: OffsetRanges) -> bool:
        return not other.without(self)

    def check_name(self, topic: str) -> None:
        """Refuse another topic. Most likely an option was left out, and nothing was deleted."""
        if self.topic_id and self.topic != topic:
            raise SnapshotError(
                f"the model was learned from topic {self.topic}, not {topic}: give "
                f"--labeled-topic {self.topic}, or use another --model"
            )

    def check_topic(self, topic_id: str | None) -> None:
        """Refuse a topic that has been deleted, or made again under the same name."""
        if topic_id is None or self.topic_id not in (None, topic_id):
            now = f"the labeled topic now has id {topic_id}" if topic_id else "it has been deleted"
            raise SnapshotError(
                f"the model was learned from topic {self.topic} with id {self.topic_id}, but "
                f"{now}: use another --model, or rebuild this one with replay --force"
            )

    def resumed(self, log_starts: dict[int, int], accept_gap: bool) -> OffsetRanges:
        """Ranges whose every position is still in the log."""
        offsets = self
        for partition, start in log_starts.items():
            if (position := self.position(partition)) < start:
                gap = f"offsets {position} to {start - 1} of {self.topic} partition {partition}"
                if not accept_gap:
                    restore = "Restore a later snapshot, or go" if self.ranges else "Go"
                    raise SnapshotError(
                        f"the log has a gap: {gap} were deleted before this model learned them. "
                        f"{restore} on without them with --accept-gap"
                    )
                log.warning("going on without %s", gap)
            if position < start or partition not in self.partitions:
                offsets = offsets.extended(partition, start, start)
        return offsets


class KeyCounts(NamedTuple):
    """What the records of a keyed topic have done, as far as the log still shows it."""

    live: int = 0  # keys that have a record now, with a label or without
    updates: int = 0
    erasures: int = 0
    rejected: int = 0


class Coverage(NamedTuple):
    """Which records some counts hold."""

    records: int
    offsets: OffsetRanges
    from_files: int  # how many are not in the topic, as those from train or Python
    keys: KeyCounts | None = None  # of a keyed model
    window: WindowPosition | None = None

    @property
    def is_blank(self) -> bool:
        """Whether no record has been accepted. Such counts bind nobody to their options."""
        erased_or_unlabeled = self.keys and (self.keys.live or self.keys.erasures)
        return not (self.records or self.from_files or erased_or_unlabeled)

    @property
    def all_rejected(self) -> bool:
        """Whether a topic was read, and gave nothing. Its options were then probably wrong."""
        return self.is_blank and bool(self.keys.rejected if self.keys else self.offsets.ranges)

    def lacks(self, old: Coverage, owns_files: bool, filtered: bool = False) -> str | None:
        """What would be lost if these counts replaced the `old` ones, if anything.

        Records from files leave no offsets to compare. With `owns_files` the caller vouches that
        those in `old` are its own, because it began from that snapshot or it wrote it.
        Fewer records are no loss if these were `filtered` by other options, unless none is left.
        Nor are they in a keyed model or a window, whose records can be erased or leave.
        """
        if old.is_blank or (owns_files and not old.offsets.topic_id):
            return None
        if old.from_files and not (owns_files and self.from_files):
            return "it holds counts from files"
        if old.offsets.topic_id != self.offsets.topic_id:
            return f"it was learned from topic {old.offsets.topic} with id {old.offsets.topic_id}"
        for partition, start, end in old.offsets.without(self.offsets):
            return (
                f"it holds offsets {start} to {end - 1} of {old.offsets.topic} partition "
                f"{partition}, where the new counts have a gap"
            )
        may_shrink = (self.keys or self.window) and not self.all_rejected
        explained = self.records if filtered else may_shrink
        if self.records < old.records and not explained:
            return (
                f"it has learned {old.records:,} records and the same offsets now give "
                f"{self.records:,} (compaction, or other options)"
            )
        return None


def _joined(partition: int, ranges: Iterable[tuple[int, int]]) -> Ranges:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if joined and start < joined[-1][1] and start < end:
            raise SnapshotError(
                f"offsets {start} to {min(end, joined[-1][1]) - 1} of partition {partition} "
                "overlap, and would be counted twice"
            )
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return tuple(joined)
