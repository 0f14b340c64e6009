"""Where a snapshot's counts came from."""

from dataclasses import dataclass, field, replace

from stream_nb.errors import SnapshotError

Range = tuple[int, int]  # the first offset, and the one after the last


@dataclass(frozen=True)
class Origin:
    topic: str | None = None
    topic_id: str | None = None
    offsets: dict[int, tuple[Range, ...]] = field(default_factory=dict)  # ascending, by partition
    files: bool = False  # whether it holds counts that are not in the topic

    def position(self, partition: int) -> int:
        ranges = self.offsets.get(partition)
        return ranges[-1][1] if ranges else 0

    def extended(self, partition: int, start: int, end: int) -> Origin:
        ranges = _joined(partition, (*self.offsets.get(partition, ()), (start, end)))
        return replace(self, offsets={**self.offsets, partition: ranges})

    def merged(self, other: Origin) -> Origin:
        if self.topic_id and other.topic_id and self.topic_id != other.topic_id:
            raise SnapshotError(
                f"cannot merge counts of different topics: {self.topic} (id {self.topic_id}) "
                f"and {other.topic} (id {other.topic_id})"
            )
        offsets = {
            partition: _joined(
                partition, self.offsets.get(partition, ()) + other.offsets.get(partition, ())
            )
            for partition in sorted({*self.offsets, *other.offsets})
        }
        topic_id, files = self.topic_id or other.topic_id, self.files or other.files
        return Origin(self.topic or other.topic, topic_id, offsets, files)

    def holds(self, other: Origin) -> bool:
        """Whether counts of this origin are sure to include those of the other."""
        return not other.files and other.topic_id in (None, self.topic_id) and self.covers(other)

    def covers(self, other: Origin) -> bool:
        return all(
            any(low <= start and end <= high for low, high in self.offsets.get(partition, ()))
            for partition, ranges in other.offsets.items()
            for start, end in ranges
            if start < end
        )


def _joined(partition: int, ranges: tuple[Range, ...]) -> tuple[Range, ...]:
    joined: list[Range] = []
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
