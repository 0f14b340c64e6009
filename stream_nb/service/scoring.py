"""The scoring loop. Replicas share the unlabeled topic through a consumer group."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

from stream_nb.errors import EmptyModelError, InstanceTakenError, OutageError, UsageError
from stream_nb.kafka.reader import GroupReader
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.writer import Writer
from stream_nb.service.group import GroupOffsets
from stream_nb.service.loop import CHECK_EVERY, Interval, Loop, ServiceSettings
from stream_nb.service.status import Status
from stream_nb.service.transactions import (
    AVRO_NEEDS_REGISTRY,
    ModelChangedError,
    ScoringTopics,
    SizeLimit,
    TransactionalScorer,
)
from stream_nb.service.watcher import TopicWatcher, check_unchanged
from stream_nb.state import ModelState

# Brokers look for expired transactions every 10 s, so readers wait for a dead one 14 s at most.
TRANSACTION_TIMEOUT = 4.0
_REQUEST_TIMEOUT, _JOIN_TIMEOUT = 6.0, 60.0
_FENCED_AGAIN, _FAILED_AGAIN = 60.0, 10.0  # seconds within which a second time is no accident
_HEARTBEAT_WAIT = 2.0  # for a duplicate instance to join, and a heartbeat to say so


class ScoringLoop(Loop):
    name, stream = "scoring", "unlabeled"

    def __init__(
        self,
        settings: ServiceSettings,
        state: ModelState,
        status: Status,
        stop: threading.Event,
        watcher: TopicWatcher,
    ) -> None:
        super().__init__(settings, state, status, stop, watcher)
        assert settings.instance
        # A scorer by itself may yet get the registry from a snapshot.
        if settings.predictions_format == "avro" and not (self.registry or settings.only):
            raise UsageError(AVRO_NEEDS_REGISTRY)
        self._instance = settings.instance
        self._initial_ends: dict[str, dict[int, int]] = {}  # by topic id; where --until-idle stops
        self._high_watermarks: dict[int, int] = {}
        self._limit = SizeLimit()
        self._fenced_at = self._failed_at = -math.inf

    def attempt(self) -> None:
        """Take the name back once: a join of our own that the network held up also takes it."""
        try:
            self._connect_and_score()
        except InstanceTakenError as error:
            before, self._fenced_at = self._fenced_at, self.status.clock()
            if self._fenced_at - before < _FENCED_AGAIN:
                raise
            self.stop.wait(CHECK_EVERY)  # any other late joins arrive meanwhile
            raise OutageError(f"something else has joined as {self._instance}") from error

    def _connect_and_score(self) -> None:
        names, cluster = self.settings.names, self.settings.cluster
        transactional_id = f"{names.name}-{self._instance}"
        with Topics(cluster) as topics:
            roles = ScoringTopics._fields
            in_use = ScoringTopics(*(self.watcher.open(topics, role) for role in roles))
            source = in_use.unlabeled
            if source.id not in self._initial_ends:
                self._initial_ends[source.id] = topics.ends(source)
                self.accepted_before = any(topics.high_watermarks(in_use.predictions).values())
            while self._await_model(topics, in_use):
                with (
                    Writer(cluster, transactional_id, TRANSACTION_TIMEOUT, _REQUEST_TIMEOUT) as out,
                    GroupReader(cluster, source.name, names.group, self._instance) as reader,
                    ThreadPoolExecutor(1, "commit") as committer,
                ):
                    clients = topics, reader, out, committer
                    scorer = TransactionalScorer(self, *clients, in_use, self._limit)
                    try:
                        self._score(scorer, reader, topics, in_use)
                    except ModelChangedError:
                        continue
                    except OutageError:
                        self._check_for_duplicate_instance(reader)
                        raise
                    reader.leave()
                    topics.await_markers(out.ends)
                    return

    def _check_for_duplicate_instance(self, reader: GroupReader) -> None:
        """It fences our writer before our reader, so both could start afresh for ever."""
        if self.status.clock() - self._failed_at < _FAILED_AGAIN:
            self.stop.wait(_HEARTBEAT_WAIT)
        self._failed_at = self.status.clock()
        reader.check_fencing()

    def _await_model(self, topics: Topics, in_use: ScoringTopics) -> bool:
        """Committed predictions are permanent, so none is made from a part of the model."""
        status, settings, source = self.status, self.settings, in_use.unlabeled
        check = Interval(CHECK_EVERY, status.clock, due_now=True)
        while not self.stop.is_set():
            status.heartbeat(self.name)
            caught_up = status.caught_up
            if caught_up and self.state.model.class_sizes():
                return True
            if check.is_due() or (caught_up and settings.until_idle):
                check_unchanged(topics, *in_use)
                done = topics.group_offsets(source, settings.names.group)
                self._high_watermarks = topics.high_watermarks(source)
                self._set_lag(
                    {p: max(done.get(p, 0), at) for p, at in topics.starts(source).items()}
                )
                self.end_outage()
            if caught_up and settings.until_idle:
                if status.total_lag(self.stream) and "labeled" not in status.conditions:
                    raise EmptyModelError(
                        f"records are waiting in {source.name}, but the model is empty: "
                        f"send labeled ones to {settings.names.labeled} first"
                    )
                break
            self.stop.wait(0.01 if settings.until_idle else 0.1)
        return False

    def _score(
        self,
        scorer: TransactionalScorer,
        reader: GroupReader,
        topics: Topics,
        in_use: ScoringTopics,
    ) -> None:
        status, source = self.status, in_use.unlabeled
        group = GroupOffsets(self, topics, source, in_use.predictions)
        self._check(topics, in_use)
        check, stable_at = Interval(CHECK_EVERY, status.clock), status.clock()
        while not self.stop.is_set():
            status.heartbeat(self.name)
            if not reader.is_stable():
                scorer.discard()
                status.lag[self.stream] = None
                reader.rejoin(group.resume)
                scorer.committed = dict(reader.positions)
                if status.clock() - stable_at > _JOIN_TIMEOUT:
                    raise OutageError(f"could not join group {self.settings.names.group}")
                continue
            stable_at = status.clock()
            self._set_lag(scorer.committed)
            if self.settings.until_idle and _reach(reader.positions, self._initial_ends[source.id]):
                break
            scorer.poll()
            if check.is_due():
                self._check(topics, in_use)
                if _reach(scorer.committed, topics.ends(source)):
                    self.end_outage()
        scorer.flush()
        if reader.is_stable():
            self._set_lag(scorer.committed)

    def _check(self, topics: Topics, in_use: ScoringTopics) -> None:
        check_unchanged(topics, *in_use)
        source, *outputs = in_use
        ends = self._high_watermarks = topics.high_watermarks(source)
        # A truncation can take away an end that had not been reached.
        initial = self._initial_ends[source.id]
        self._initial_ends[source.id] = {p: min(end, ends[p]) for p, end in initial.items()}
        for topic in outputs:
            self.watcher.check_output(topics, topic)

    def _set_lag(self, committed: dict[int, int]) -> None:
        ends = self._high_watermarks
        self.status.lag[self.stream] = {p: max(ends[p] - at, 0) for p, at in committed.items()}


def _reach(positions: dict[int, int], ends: dict[int, int]) -> bool:
    return all(at >= ends.get(partition, 0) for partition, at in positions.items())
