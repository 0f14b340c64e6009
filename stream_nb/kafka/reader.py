"""Consumers whose polls give whole batches as bytes."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.structs import ConsumerGroupMetadata, MemberState

from stream_nb.errors import OutageError
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.kafka import incoming, wire
from stream_nb.kafka.cluster import Cluster, translated
from stream_nb.kafka.incoming import Fetched
from stream_nb.state.offsets import NO_EPOCH, Position

type Membership = Any  # kafka-python's ConsumerGroupMetadata

SESSION_MS = 8_000
_REQUEST_TIMEOUT_MS = 20_000
_MOST_EMPTY_POLLS = 300  # of 0.2 s
_REBALANCING = errors.CommitFailedError, errors.RebalanceInProgressError


class Commit(NamedTuple):
    """A group's offset in one partition."""

    position: Position
    topic_id: str  # kept as the commit's metadata, since Kafka knows the topic only by name

    def for_library(self) -> Any:
        return OffsetAndMetadata(self.position.offset, self.topic_id, self.position.epoch)


# From the commits of the assigned partitions to where each goes on; or None, to join again.
type Resume = Callable[[dict[int, Commit | None]], dict[int, Commit] | None]


def outside_group(group: str) -> Membership:
    """For offsets that are kept in a group with no members. Only the transactional id fences."""
    return ConsumerGroupMetadata(group)


class _WholeBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Takes the place of the class that makes an object of every record."""

    def _maybe_skip_record(self, _record: object) -> bool:
        return False

    def _unpack_records(self, source: Any, records: Any, *_: object) -> Iterator[Fetched]:
        if records.size_in_bytes():
            aborted = [(each.first_offset, each.producer_id) for each in self.aborted_transactions]
            fetched = incoming.find_batches(
                source.partition, records._buffer, self.fetch_offset, aborted
            )
            if len(fetched.batches):
                last = fetched.batches[-1].tolist()
                self.next_fetch_offset, self.leader_epoch = last[wire.HIGH], last[wire.EPOCH]
                self.bytes_read = last[wire.END]
                yield fetched
        self.drain()


class _Consumer:
    def __init__(self, cluster: Cluster, topic: str, isolation: str, **options: object) -> None:
        self._topic = topic
        self._consumer = cluster.connect(
            KafkaConsumer,
            isolation_level=isolation,
            enable_auto_commit=False,
            auto_offset_reset="none",
            fetch_max_bytes=8 << 20,
            max_partition_fetch_bytes=2 << 20,
            max_poll_records=1 << 20,
            metrics_enabled=False,
            retry_backoff_ms=20,
            **options,
        )
        self._consumer._fetcher.PartitionRecords = self._whole_batches
        self._epochs: dict[int, list[tuple[int, int]]] = {}  # each one's first offset, and itself

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2_000)

    def epoch_before(self, partition: int, offset: int) -> int:
        """The leader epoch of the record before an offset that has been read up to."""
        return next(epoch for first, epoch in reversed(self._epochs[partition]) if first < offset)

    def _seek(self, partition: int, position: Position) -> None:
        """With an epoch, the broker refuses to go on in a log that has diverged."""
        with_epoch = OffsetAndMetadata(position.offset, "", position.epoch)
        self._consumer._subscription.assignment[self._partition(partition)].seek(with_epoch)
        self._epochs[partition] = [(-1, position.epoch)]

    def _whole_batches(self, offset: int, source: Any, *rest: Any, **options: Any) -> _WholeBatches:
        part = _WholeBatches(offset, source, *rest, **options)
        # The library would forget the position's epoch at each empty fetch.
        part.leader_epoch = self._consumer._subscription.assignment[source].position.leader_epoch
        return part

    def _fetch(self, seconds: float) -> list[Fetched]:
        polled = self._consumer.poll(timeout_ms=seconds * 1000)
        for source, parts in polled.items():
            epochs = self._epochs.setdefault(source.partition, [(-1, NO_EPOCH)])
            for _, batches in parts:
                if len(batches) and batches[-1, wire.EPOCH] != epochs[-1][1]:
                    for first, epoch in batches[:, (wire.LOW, wire.EPOCH)].tolist():
                        if epoch != epochs[-1][1]:
                            epochs.append((first, epoch))
        return [fetched for parts in polled.values() for fetched in parts]

    def _partition(self, partition: int) -> Any:
        return TopicPartition(self._topic, partition)


class Reader(_Consumer):
    """Reads given partitions from given offsets, in no group, up to `ends` if there are any."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        starts: Mapping[int, Position],
        ends: dict[int, int] | None = None,
        isolation: str = "read_committed",
    ) -> None:
        super().__init__(cluster, topic, isolation)
        self._ends = ends
        self.began_inside_batch: set[int] = set()  # partitions
        self._open = {p for p, start in starts.items() if ends is None or start.offset < ends[p]}
        self._consumer.assign([self._partition(partition) for partition in self._open])
        for partition in self._open:
            self._seek(partition, starts[partition])

    @property
    def finished(self) -> bool:
        return not self._open

    def poll(self, seconds: float) -> Iterator[ConsumerRecords]:
        with translated(f"read topic {self._topic}"):
            fetched = self._fetch(seconds)
        for _, batches in fetched:
            if batches[0, wire.COUNT] > batches[0, wire.HIGH] - batches[0, wire.LOW]:
                self.began_inside_batch.add(int(batches[0, wire.PARTITION_ID]))
        if self._ends:
            self._stop_at(self._ends, fetched)
        return incoming.unpack(fetched)

    def to_end(self) -> Iterator[ConsumerRecords]:
        """Everything up to the `ends`."""
        empty_polls = 0
        while not self.finished:
            empty_polls += 1
            for records in self.poll(0.2):
                empty_polls = 0
                yield records
            if empty_polls > _MOST_EMPTY_POLLS:
                raise OutageError(f"{self._topic} has given nothing for a minute: try again")

    def _stop_at(self, ends: dict[int, int], fetched: list[Fetched]) -> None:
        for _, batches in fetched:
            partition = int(batches[0, wire.PARTITION_ID])
            if batches[-1, wire.HIGH] >= ends[partition]:
                batches[:, wire.HIGH] = batches[:, wire.HIGH].clip(max=ends[partition])
                batches[batches[:, wire.LOW] >= batches[:, wire.HIGH], wire.COUNT] = 0
                self._open.discard(partition)
                self._consumer.pause(self._partition(partition))


class GroupReader(_Consumer):
    """A static member of a consumer group, whose offsets are committed by transactions."""

    def __init__(self, cluster: Cluster, topic: str, group: str, instance: str) -> None:
        timing = {"session_timeout_ms": SESSION_MS, "heartbeat_interval_ms": 500}
        names = {"group_id": group, "group_instance_id": instance}
        super().__init__(cluster, topic, "read_committed", **names, **timing)
        self.membership: Membership = None  # under which `positions` were last set
        self.positions: dict[int, int] = {}
        self._coordinator, self._fenced = self._consumer._coordinator, False
        on_heartbeat = self._coordinator._handle_heartbeat_response

        def watch(response: Any, sent: float) -> None:
            # The library only logs this, and goes on fetching.
            self._fenced |= response.error_code == errors.FencedInstanceIdError.errno
            on_heartbeat(response, sent)

        self._coordinator._handle_heartbeat_response = watch
        self._consumer.subscribe([topic])

    def is_stable(self) -> bool:
        """Whether the group is as it was at the last `rejoin`. If not, what was read is void."""
        if self._consumer.group_metadata() != self.membership or self._coordinator.need_rejoin():
            self.membership = None
        return self.membership is not None

    def check_fencing(self) -> None:
        with translated("stay in the group"):
            if self._fenced:
                raise errors.FencedInstanceIdError

    def rejoin(self, resume: Resume) -> None:
        """Try for a second to join; once in, go back to the committed offsets.

        The library keeps the positions of partitions that it gets back, although another member
        may have answered them meanwhile. Call this back to back: it throws away a join that
        ends between two calls.
        """
        self.check_fencing()
        with translated(f"join group {self._coordinator.group_id}"):
            self.membership = None
            # A leader that has not heard of the topic would give every member nothing.
            if not self._consumer.partitions_for_topic(self._topic):
                raise OutageError(f"topic {self._topic} has no partitions yet")
            joined = self._coordinator.poll(timeout_ms=1_000)
            membership = self._consumer.group_metadata()
            # A commit with no generation would pass the broker's fencing unchecked.
            if joined and membership.state == MemberState.STABLE and membership.generation_id >= 0:
                with contextlib.suppress(*_REBALANCING):
                    if self._go_on(resume):
                        self.membership = membership

    def _go_on(self, resume: Resume) -> bool:
        committed = self._committed()
        if (starts := resume(committed)) is None:
            # The broker rebalances if the leader asks, whether or not it knows that it leads.
            self._coordinator._cluster.request_update()
            self._coordinator.request_rejoin()
            return False
        moved = {p: start for p, start in starts.items() if start != committed[p]}
        offsets = {self._partition(p): start.for_library() for p, start in moved.items()}
        if offsets:
            self._coordinator.commit_offsets_sync(offsets, timeout_ms=_REQUEST_TIMEOUT_MS)
        for partition, start in starts.items():
            self._seek(partition, start.position)
        self.positions = {partition: start.position.offset for partition, start in starts.items()}
        return True

    def _committed(self) -> dict[int, Commit | None]:
        """Waits for any open transaction that holds these offsets."""
        assigned = sorted(self._consumer.assignment())
        found = self._coordinator.fetch_committed_offsets(assigned, timeout_ms=_REQUEST_TIMEOUT_MS)
        if found is None:
            raise OutageError("the group's offsets did not arrive")
        return dict.fromkeys(each.partition for each in assigned) | {
            each.partition: Commit(Position(entry.offset, entry.leader_epoch), entry.metadata or "")
            for each, entry in found.items()
        }

    def poll(self, seconds: float) -> Iterator[ConsumerRecords]:
        self.check_fencing()
        fetched: list[Fetched] = []
        # The second is what a rebalance inside the poll raises; `is_stable` is then false.
        with (
            translated(f"read topic {self._topic}"),
            contextlib.suppress(errors.NoOffsetForPartitionError),
        ):
            fetched = self._fetch(seconds)
        for records in incoming.unpack(fetched if self.is_stable() else []):
            self.positions |= records.positions
            yield records

    def is_caught_up(self) -> bool:
        """Whether the last fetches reached the ends of their partitions."""
        states = self._consumer._subscription.assignment
        ends = {each.partition: state.highwater or 0 for each, state in list(states.items())}
        return all(at >= ends.get(partition, 0) for partition, at in self.positions.items())

    def leave(self) -> None:
        """Hand the partitions over now. A static member's would wait for its session to end."""
        self._coordinator.is_dynamic_member = lambda: True
