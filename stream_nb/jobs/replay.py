"""Rebuilding a model from its topic: split by offset range, count each share, add them up."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby

from stream_nb import errors
from stream_nb.errors import SnapshotError, StreamNBError, UsageError
from stream_nb.jobs.inputs import Progress, no_progress
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.provision import for_new_model, missing_topic
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.retention import WindowedLog
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.model.statistics import NO_BUCKET
from stream_nb.settings import BUCKETS, Overrides, ReadOptions, Schema
from stream_nb.state import ModelState, OffsetRanges, Snapshot, SnapshotStore
from stream_nb.state.offsets import Coverage, PartitionRange, Position

type Advance = Callable[[int], None]  # takes how many more offsets have been read


@dataclass(frozen=True)
class RangeCounter:
    """Counts ranges of a topic. It is all that a worker needs."""

    cluster: Cluster
    topic: Topic
    schema: Schema
    options: ReadOptions
    newest: int | None = None  # a bucket at which to hold the window

    def empty_state(self) -> ModelState:
        offsets = OffsetRanges(self.topic.name, self.topic.id)
        state = ModelState(self.schema, self.options, offsets=offsets)
        if state.window and self.newest is not None:
            state.window.hold_at(self.newest)
        return state

    def count(self, ranges: list[PartitionRange], advance: Advance = lambda _: None) -> ModelState:
        state = self.empty_state()
        while ranges:
            # A reader follows one range of each partition at a time.
            lowest = {each.partition: each for each in sorted(ranges, reverse=True)}
            ranges = [each for each in ranges if each != lowest[each.partition]]
            self._read(state, list(lowest.values()), advance)
        with Topics(self.cluster) as topics:
            topic = topics.find(self.topic.name)
        state.offsets.check_topic(topic and topic.id)
        return state

    def count_share(self, ranges: list[PartitionRange]) -> Snapshot:
        return self.count(ranges).snapshot(fit_weights=False)

    def _read(self, state: ModelState, ranges: list[PartitionRange], advance: Advance) -> None:
        decoder = state.decoder(self.cluster.registry(self.options.schema_registry))
        starts, ends = {}, {}
        for partition, start, end in ranges:
            starts[partition], ends[partition] = Position(start), end
            state.offsets = state.offsets.extended(partition, start, start)
        with Reader(self.cluster, self.topic.name, starts, ends) as reader:
            for records in reader.to_end():
                for batch, halt in state.prepare(decoder(records)):
                    if halt:
                        raise errors.TooManyClassesError(halt)
                    state.learn(batch, reader.epoch_before)
                advance(records.size)


@dataclass(frozen=True)
class Workers:
    executor: Executor | None = None  # None counts in this process
    shares: int = 1
    failures: tuple[type[BaseException], ...] = ()  # how the executor says that it has given up

    def count(
        self, counter: RangeCounter, ranges: list[PartitionRange], advance: Advance
    ) -> ModelState:
        if self.executor is None:
            return counter.count(ranges, advance)
        state, submit = counter.empty_state(), self.executor.submit
        shares = (split_by_partition if counter.options.keyed else split)(ranges, self.shares)
        sizes = {submit(counter.count_share, share): _size(share) for share in shares}
        try:
            for future in as_completed(sizes):
                state.merge(future.result())
                advance(sizes.pop(future))
        except BrokenProcessPool as error:
            raise StreamNBError("a worker died, perhaps for lack of memory: try fewer") from error
        except self.failures as error:
            raise StreamNBError(
                f"the Dask cluster could not count a share ({type(error).__name__}): see its log"
            ) from error
        return state


@contextmanager
def start_workers(count: int | None, scheduler: str | None) -> Iterator[Workers]:
    if scheduler:
        distributed = errors.require("distributed", "dask")
        try:
            client = distributed.Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise StreamNBError(f"cannot reach a Dask scheduler at {scheduler}") from error
        with client:
            if not (threads := sum(client.nthreads().values())):
                raise StreamNBError(f"the Dask scheduler at {scheduler} has no workers")
            # Two shares for each thread, so that a lost worker's part spreads over the others.
            executor = client.get_executor(pure=False, retries=2)
            failures = distributed.KilledWorker, CancelledError
            yield Workers(executor, count or 2 * threads, failures)
    elif count and count > 1:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
            yield Workers(pool, count)
    else:
        yield Workers()


@dataclass(frozen=True)
class Replay:
    cluster: Cluster
    topic: str
    overrides: Overrides
    workers: Workers = field(default_factory=Workers)
    progress: Progress = no_progress
    partitions: tuple[int, ...] | None = None
    until: float | None = None
    accept_gap: bool = False
    force: bool = False

    def check(self, stored: Snapshot) -> str:
        """The digest of the offsets that a snapshot covers, counted afresh."""
        self.overrides.check_against(stored.statistics.schema)
        if stored.from_files:
            raise SnapshotError("the snapshot holds counts from files, which no replay can match")
        schema, options = stored.statistics.schema, self.overrides.read_options(stored.options)
        options.check_window_against(stored.options)
        stored.offsets.check_name(self.topic)
        newest = window.newest if (window := stored.coverage.window) else NO_BUCKET
        with Topics(self.cluster) as topics:
            topic = self._find(topics)
            stored.offsets.check_topic(topic.id)
            ends = topics.high_watermarks(topic)
            log = WindowedLog(self.cluster, topics, topic, schema, options, ends, newest, True)
            in_log = _between(topic, dict.fromkeys(ends, 0) | log.after_losses(), ends)
            needed = stored.offsets.since(log.first_needed())
        for partition, start, end in stored.offsets.without(in_log):
            raise SnapshotError(
                f"cannot check: the log has a gap, and no longer holds offsets {start} "
                f"to {end - 1} of {topic.name} partition {partition}"
            )
        counter = RangeCounter(self.cluster, topic, schema, options, newest)
        with self._showing_progress(needed) as advance:
            return self.workers.count(counter, needed.ranges, advance).model.digest()

    def save(self, store: SnapshotStore) -> Snapshot:
        with store.locked():
            store.save(snapshot := self.rebuild(store.load_if_present()).snapshot(), self.force)
        return snapshot

    def rebuild(self, stored: Snapshot | None) -> ModelState:
        """Count the topic with today's features, unless that would lose what is `stored`."""
        stored = None if stored and stored.coverage.all_rejected else stored
        overrides = self.overrides
        if not stored or stored.coverage.is_blank:
            with Topics(self.cluster) as topics:
                overrides = for_new_model(overrides, topics, self.topic)
        schema, options = overrides.apply(stored.configuration if stored else None)
        nothing = Coverage(0, OffsetRanges(self.topic), from_files=False)
        old = stored.coverage if stored and stored.coverage.records and not self.force else nothing
        if old.records and (self.partitions or self.until is not None):
            _keep_snapshot("a partial replay knows less")
        options.check_for_topic()
        before = stored.options if stored else None
        topic, offsets, needed = self._offsets_to_count(old, schema, options, before)
        counter = RangeCounter(self.cluster, topic, schema.upgraded(), options)
        with self._showing_progress(needed) as advance:
            # Counted apart, since new records would hide old ones that the log has lost.
            starts = {partition: own[0][0] for partition, own in needed.partitions.items()}
            first = old.offsets.since(starts) if old.records and not options.keyed else needed
            state = self.workers.count(counter, first.ranges, advance)
            if not (options.keyed or options.window):
                _keep_snapshot(state.coverage._replace(offsets=offsets).lacks(old, False))
            by_bucket = state.window.records_by_bucket() if state.window else {}
            if rest := needed.without(first):
                state.merge(self.workers.count(counter, rest, advance).snapshot(fit_weights=False))
        state.advance()
        changed, counted = before != options, state.coverage._replace(offsets=offsets)
        _keep_snapshot(counted.lacks(old, owns_files=False, filtered=changed))
        if stored and old.records and state.window and not (changed or options.keyed):
            _keep_snapshot(_lost_from_window(stored, by_bucket, state.window.newest))
        state.offsets = replace(offsets, epochs=state.offsets.epochs)
        state.python = stored.python if stored else state.python
        return state

    def _offsets_to_count(
        self, old: Coverage, schema: Schema, options: ReadOptions, before: ReadOptions | None
    ) -> tuple[Topic, OffsetRanges, OffsetRanges]:
        """The topic, the offsets that the new counts will cover, and those that must be read."""
        with Topics(self.cluster) as topics:
            topic = self._find(topics)
            ends = topics.ends(topic) if self.until is None else topics.at_time(topic, self.until)
            if old.offsets.topic_id == topic.id:
                for partition in topics.truncations(topic, old.offsets.positions):
                    _keep_snapshot(f"partition {partition} has lost records that it holds")
            for index in set(self.partitions or ()) - set(ends):
                raise UsageError(f"{topic.name} has partitions 0 to {len(ends) - 1}, not {index}")
            ends = {partition: ends[partition] for partition in self.partitions or ends}
            log = WindowedLog(self.cluster, topics, topic, schema, options, ends, before=before)
            starts, firsts = dict.fromkeys(ends, 0) | log.after_losses(), log.first_needed()
        offsets = _between(topic, starts, ends)
        _keep_snapshot(Coverage(old.records, offsets, False).lacks(old, owns_files=False))
        old.offsets.resumed(starts, self.accept_gap or self.force)
        return topic, offsets, offsets.since(firsts)

    def _find(self, topics: Topics) -> Topic:
        if topic := topics.find(self.topic):
            return topic
        raise missing_topic(
            self.topic, topics.names(), "check --name or --labeled-topic, or send records first"
        )

    @contextmanager
    def _showing_progress(self, offsets: OffsetRanges) -> Iterator[Advance]:
        done, total = 0, max(_size(offsets.ranges), 1)

        def advance(more: int) -> None:
            nonlocal done
            show((done := done + more) / total)

        with self.progress("replaying") as show:
            yield advance


def split(ranges: list[PartitionRange], shares: int) -> list[list[PartitionRange]]:
    """Shares of equal size, which may cut a partition.

    >>> [list(map(tuple, share)) for share in split([(0, 0, 90), (1, 5, 15)], 2)]
    [[(0, 0, 50)], [(0, 50, 90), (1, 5, 15)]]
    """
    size, passed = max(-(-_size(ranges) // shares), 1), 0
    parts: list[list[PartitionRange]] = [[] for _ in range(shares)]
    for partition, start, end in ranges:
        while start < end:
            stop = min(end, start + size - passed % size)
            parts[passed // size].append(PartitionRange(partition, start, stop))
            start, passed = stop, passed + stop - start
    return [part for part in parts if part]


def split_by_partition(ranges: list[PartitionRange], shares: int) -> list[list[PartitionRange]]:
    """Shares of whole partitions, since a key's records must be read in order, by one worker."""
    parts: list[list[PartitionRange]] = [[] for _ in range(shares)]
    partitions = [list(own) for _, own in groupby(sorted(ranges), lambda each: each.partition)]
    for own in sorted(partitions, key=_size, reverse=True):
        min(parts, key=_size).extend(own)
    return [part for part in parts if part]


def _size(ranges: list[PartitionRange]) -> int:
    return sum(end - start for _, start, end in ranges)


def _between(topic: Topic, starts: dict[int, int], ends: dict[int, int]) -> OffsetRanges:
    ranges = {index: ((start, max(start, ends[index])),) for index, start in starts.items()}
    return OffsetRanges(topic.name, topic.id, dict(ranges))


def _lost_from_window(stored: Snapshot, counted: dict[int, int], newest: int) -> str | None:
    """`counted` has the records that the snapshot's offsets now give, by bucket."""
    buckets = window.buckets if (window := stored.statistics.window) else []
    inside = [each for each in buckets if each.number >= newest - BUCKETS]
    lost = sum(max(each.statistics.records - counted.get(each.number, 0), 0) for each in inside)
    return f"the log has a gap, and has lost {lost:,} records of its window" if lost else None


def _keep_snapshot(reason: str | None) -> None:
    if reason:
        raise SnapshotError(
            f"the snapshot was kept, because {reason}: replay into another --model, or use --force"
        )
