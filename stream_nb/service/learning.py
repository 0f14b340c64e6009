"""The learning loop. Every replica reads all of the labeled topic, in no group."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache

from stream_nb.errors import OutageError, SnapshotError
from stream_nb.formats.advice import suggest_options
from stream_nb.formats.batch import RecordBatch
from stream_nb.kafka.outgoing import pack_rejections
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import REJECTED, Topic, Topics
from stream_nb.kafka.writer import Writer
from stream_nb.overlap import consume_behind
from stream_nb.service.loop import CHECK_EVERY, LONGEST_POLL, Interval, Loop, ServiceSettings
from stream_nb.service.status import Status
from stream_nb.state import ModelState

_ADVICE_RECORDS = 100
# With fewer records than this, a poll lingers so long: a turn for each would slow the scorer.
_LINGER_BELOW, _LINGER = 1_000, 0.02
_CHECK_ID_EVERY = 0.1  # seconds; less than it takes to delete, make and fill a topic

log = logging.getLogger(__name__)


class _TopicChangedError(Exception):
    pass


class LearningLoop(Loop):
    name = "learning"

    def __init__(
        self, settings: ServiceSettings, state: ModelState, status: Status, stop: threading.Event
    ) -> None:
        super().__init__(settings, state, status, stop)
        self._decoder = state.decoder(self.registry)
        self._initial_ends: dict[int, int] | None = None  # reaching these is catching up
        self._ends: dict[int, int] = {}
        self._first_rejected: list[bytes] = []  # while nothing has been learned
        self._advised = False

    def attempt(self) -> None:
        with Topics(self.settings.cluster) as topics:
            rejected = topics.ensure(self.settings.names.rejected, REJECTED)
            while not self._is_done():
                self._consume(topics, self._check_topic(topics), rejected)

    def _is_done(self) -> bool:
        finished = self.settings.until_idle and self.status.caught_up
        return self.stop.is_set() or finished or self.status.halted is not None

    def _consume(self, topics: Topics, topic: Topic, rejected: Topic) -> None:
        """Learn until the topic's partitions change."""
        status, cluster = self.status, self.settings.cluster
        positions = {index: self.state.offsets.position(index) for index in range(topic.partitions)}
        check = Interval(CHECK_EVERY, status.clock)
        check_id = Interval(_CHECK_ID_EVERY, status.clock, due_now=True)

        def batches() -> Iterator[RecordBatch]:
            for records in reader.poll(LONGEST_POLL):
                # Fetches go by name, so these could be from a topic that was made again.
                if check_id.is_due() and topics.find(topic.name) != topic:
                    raise _TopicChangedError
                if self._is_done():
                    return
                yield self._decoder(records)

        with ExitStack() as clients, suppress(_TopicChangedError):
            reader = clients.enter_context(Reader(cluster, topic.name, positions))
            writer = cache(lambda: clients.enter_context(Writer(cluster)))
            self._update_status()
            while not self._is_done():
                began, before = status.clock(), status.learned
                consume_behind(batches(), lambda batch: self._learn(batch, writer, rejected))
                self._update_status()
                few = status.learned - before < _LINGER_BELOW
                if few and status.caught_up and not self._is_done():
                    self.stop.wait(began + _LINGER - status.clock())
                if check.is_due() and self._check_topic(topics) != topic:
                    return

    def _check_topic(self, topics: Topics) -> Topic:
        """Check that the topic is the one that the counts came from, and read its offsets."""
        topic = topics.find(self.settings.names.labeled)
        if topic is None and self._initial_ends is not None:
            # A broker that is starting up may not know the topic yet.
            raise OutageError(f"topic {self.settings.names.labeled} has gone")
        self.state.offsets.check_topic(topic and topic.id)
        assert topic
        starts, self._ends = topics.starts(topic), topics.ends(topic)
        # An open transaction holds the committed ends back, so only the log's own can show a loss.
        if self._truncated(self._ends) and (lost := self._truncated(topics.high_watermarks(topic))):
            raise SnapshotError(
                f"{topic.name} partition {lost[0]} has lost records that the model has learned, "
                "so new ones would be skipped: rebuild the model with replay --force"
            )
        self.state.follow(topic.name, topic.id, starts, self.settings.accept_gap)
        self._initial_ends = self._initial_ends or self._ends
        self.end_outage()
        return topic

    def _truncated(self, ends: dict[int, int]) -> list[int]:
        """The partitions that end before what has been learned."""
        return [index for index, end in ends.items() if end < self.state.offsets.position(index)]

    def _learn(self, batch: RecordBatch, writer: Callable[[], Writer], rejected: Topic) -> None:
        state, status = self.state, self.status
        if status.halted:
            return
        batch, halt = state.within_class_limit(batch)
        if batch.errors.any():
            self._publish_rejections(batch, writer(), rejected)
        status.quality.observe(state.model, batch.labeled())
        before = state.records
        state.learn(batch)
        status.learned += state.records - before
        status.heartbeat(self.name)
        status.halted = halt
        if halt and not self.settings.until_idle:
            log.error("%s", halt)

    def _publish_rejections(self, batch: RecordBatch, writer: Writer, topic: Topic) -> None:
        """They are acknowledged before the offsets move on, and so are published at least once."""
        (records, errors), columns = batch.rejected(), self._decoder.names
        writer.send(pack_rejections(topic, self.settings.names.labeled, records, errors, columns))
        writer.flush()
        self.status.count_rejections("labeled", records, errors, columns)
        if not self.state.records and not self._first_rejected:
            self._first_rejected = records.values.take(slice(_ADVICE_RECORDS)).tolist()

    def _update_status(self) -> None:
        state, status, position = self.state, self.status, self.state.offsets.position
        status.heartbeat(self.name)
        status.lag["labeled"] = {p: max(end - position(p), 0) for p, end in self._ends.items()}
        behind = any(position(p) < end for p, end in (self._initial_ends or {}).items())
        if behind and not status.halted:
            return
        if self._first_rejected and not state.records and not self._advised:
            self._advised = True
            log.error(
                "nothing has been learned: every record in %s was rejected (%s); %s",
                state.offsets.topic,
                status.rejections[-1].message,
                suggest_options(self._first_rejected, state.options),
            )
        if not status.caught_up:
            state.model.fit_weights()
            status.caught_up = True
