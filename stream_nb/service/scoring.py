"""The scoring loop. Replicas share the unlabeled topic through a consumer group."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

from stream_nb.errors import EmptyModelError, InstanceTakenError, OutageError, UsageError
from stream_nb.kafka.reader import GroupReader
from stream_nb.kafka.topics import REJECTED, Topic, Topics
from stream_nb.kafka.writer import Writer
from stream_nb.service.loop import CHECK_EVERY, Interval, Loop, ServiceSettings
from stream_nb.service.status import Status
from stream_nb.service.transactions import (
    AVRO_NEEDS_REGISTRY,
    ModelChangedError,
    TransactionalScorer,
)
from stream_nb.state import ModelState

# Brokers look for expired transactions every 10 s, so readers wait for a dead one 14 s at most.
TRANSACTION_TIMEOUT = 4.0
_REQUEST_TIMEOUT, _JOIN_TIMEOUT = 6.0, 60.0
_FENCED_AGAIN, _FAILED_AGAIN = 60.0, 10.0  # seconds within which a second time is no accident
_HEARTBEAT_WAIT = 2.0  # for a duplicate instance to join, and a heartbeat to say so


class ScoringLoop(Loop):
    name = "scoring"

    def __init__(
        self, settings: ServiceSettings, state: ModelState, status: Status, stop: threading.Event
    ) -> None:
        super().__init__(settings, state, status, stop)
        assert settings.instance
        # A scorer by itself may yet get the registry from a snapshot.
        if settings.predictions_format == "avro" and not (self.registry or settings.only):
            raise UsageError(AVRO_NEEDS_REGISTRY)
        self._instance = settings.instance
        self._initial_ends: dict[int, int] = {}  # where --until-idle stops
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
            source = topics.ensure(names.unlabeled)
            targets = topics.ensure(names.predictions), topics.ensure(names.rejected, REJECTED)
            self._initial_ends = self._initial_ends or topics.ends(source)
            while self._await_model(topics, source):
                with (
                    Writer(cluster, transactional_id, TRANSACTION_TIMEOUT, _REQUEST_TIMEOUT) as out,
                    GroupReader(cluster, source.name, names.group, self._instance) as reader,
                    ThreadPoolExecutor(1, "commit") as committer,
                ):
                    scorer = TransactionalScorer(self, reader, out, committer, *targets)
                    try:
                        self._score(scorer, reader, topics)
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

    def _await_model(self, topics: Topics, source: Topic) -> bool:
        """Committed predictions are permanent, so none is made from a part of the model."""
        status, settings = self.status, self.settings
        check = Interval(CHECK_EVERY, status.clock, due_now=True)
        while not self.stop.is_set():
            status.heartbeat(self.name)
            caught_up = status.caught_up
            if caught_up and self.state.model.class_sizes():
                return True
            if check.is_due() or (caught_up and settings.until_idle):
                status.lag["unlabeled"] = topics.lag(source, settings.names.group)
                self.end_outage()
            if caught_up and settings.until_idle:
                if any(status.lag["unlabeled"].values()):
                    raise EmptyModelError(
                        f"records are waiting in {source.name}, but the model is empty: "
                        f"send labeled ones to {settings.names.labeled} first"
                    )
                break
            self.stop.wait(0.01 if settings.until_idle else 0.1)
        return False

    def _score(self, scorer: TransactionalScorer, reader: GroupReader, topics: Topics) -> None:
        status, names = self.status, self.settings.names
        check, stable_at = Interval(CHECK_EVERY, status.clock, due_now=True), status.clock()
        while not self.stop.is_set():
            status.heartbeat(self.name)
            if not reader.is_stable():
                scorer.discard()
                reader.rejoin()
                if status.clock() - stable_at > _JOIN_TIMEOUT:
                    raise OutageError(f"could not join group {names.group}")
                continue
            stable_at, positions = status.clock(), reader.positions
            if self.settings.until_idle and all(
                at >= self._initial_ends.get(partition, 0) for partition, at in positions.items()
            ):
                break
            scorer.poll()
            if check.is_due() and (source := topics.find(names.unlabeled)):
                ends = topics.ends(source)
                lag = {p: max(ends.get(p, 0) - at, 0) for p, at in reader.positions.items()}
                status.lag["unlabeled"] = lag
                if not any(lag.values()):
                    self.end_outage()
        scorer.flush()
