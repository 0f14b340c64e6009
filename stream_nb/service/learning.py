"""The learning loop. Every replica reads all of the labeled topic, in no group."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial

import numpy as np

from stream_nb.errors import SnapshotError
from stream_nb.formats import advice, reasons
from stream_nb.formats.batch import RecordBatch
from stream_nb.kafka.outgoing import pack_rejections
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.retention import WindowedLog
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.kafka.writer import Writer
from stream_nb.overlap import consume_behind
from stream_nb.service.loop import CHECK_EVERY, LONGEST_POLL, Interval, Loop, ServiceSettings
from stream_nb.service.status import Status
from stream_nb.service.watcher import CHECK_ID_EVERY, TopicWatcher, check_unchanged, find_again
from stream_nb.state import ModelState, OffsetRanges

# With fewer records than this, a poll lingers so long: a turn for each would slow the scorer.
_LINGER_BELOW, _LINGER = 1_000, 0.02
_PROGRESS_EVERY = 5.0  # seconds between lines in the log while catching up

log = logging.getLogger(__name__)


class LearningLoop(Loop):
    name, stream = "learning", "labeled"

    def __init__(
        self,
        settings: ServiceSettings,
        state: ModelState,
        status: Status,
        stop: threading.Event,
        watcher: TopicWatcher,
    ) -> None:
        super().__init__(settings, state, status, stop, watcher)
        self._decoder, self.accepted_before = state.decoder(self.registry), bool(state.records)
        self._initial_ends: dict[int, int] = {}  # reaching these is catching up
        self._ends: dict[int, int] = {}  # the last stable offsets
        self._high_watermarks: dict[int, int] = {}
        self._checked_fields, self._checked_classes = False, 0
        self._warned_of_filling = False
        self._backlog = 0  # offsets that were waiting at the start
        self._progress = Interval(_PROGRESS_EVERY, status.clock)

    def attempt(self) -> None:
        with Topics(self.settings.cluster) as topics:
            rejected = self.watcher.open(topics, "rejected")
            topic = find_again(topics, self.settings.names.labeled)
            self._check(topics, topic, rejected)
            self._consume(topics, topic, rejected)
            # While learning is halted, the lag goes on growing.
            while not (self.settings.until_idle or self.stop.wait(CHECK_EVERY)):
                self._check(topics, topic, rejected)

    def _is_done(self) -> bool:
        finished = self.settings.until_idle and self.status.caught_up
        return self.stop.is_set() or finished or self.status.halted is not None

    def _consume(self, topics: Topics, topic: Topic, rejected: Topic) -> None:
        status, cluster = self.status, self.settings.cluster
        check = Interval(CHECK_EVERY, status.clock)
        check_id = Interval(CHECK_ID_EVERY, status.clock, due_now=True)

        def batches() -> Iterator[RecordBatch]:
            for records in reader.poll(LONGEST_POLL):
                if check_id.is_due():
                    check_unchanged(topics, topic)
                if self._is_done():
                    return
                yield self._decoder(records)

        with ExitStack() as clients:
            reader = clients.enter_context(
                Reader(cluster, topic.name, self.state.offsets.positions)
            )
            writer = cache(lambda: clients.enter_context(Writer(cluster)))
            while not self._is_done():
                began, before = status.clock(), status.learned
                consume_behind(batches(), lambda b: self._learn(b, reader, writer, rejected))
                self._update_status()
                few = status.learned - before < _LINGER_BELOW
                if few and status.caught_up and not self._is_done():
                    self.stop.wait(began + _LINGER - status.clock())
                if check.is_due():
                    self._check(topics, topic, rejected)

    def _check(self, topics: Topics, topic: Topic, rejected: Topic) -> None:
        """Check that the log is the one that the counts came from, and read its offsets."""
        state = self.state
        check_unchanged(topics, topic, rejected)
        check_log(topics, topic, state.offsets)
        self._ends, self._high_watermarks = topics.ends(topic), topics.high_watermarks(topic)
        topic_log = WindowedLog.of(state, self.settings.cluster, topics, topic, self._ends)
        accept_gap = self.settings.accept_gap
        state.follow(topic.name, topic.id, topic_log.starts, accept_gap, topic_log.across_gaps)
        # A truncation can take away an end that had not been reached.
        ends = self._initial_ends or self._ends
        self._initial_ends = {p: min(end, self._high_watermarks[p]) for p, end in ends.items()}
        if self.status.halted or not self._behind(self._ends):
            self.end_outage()
        self._update_status()
        self._advise()

    def _behind(self, ends: dict[int, int]) -> int:
        """By how many offsets."""
        position = self.state.offsets.position
        return sum(max(end - position(partition), 0) for partition, end in ends.items())

    def _learn(
        self, batch: RecordBatch, reader: Reader, writer: Callable[[], Writer], rejected: Topic
    ) -> None:
        state, status = self.state, self.status
        for part, halt in state.prepare(batch):
            if status.halted:
                return
            if part.any_rejected():
                self._publish_rejections(part, writer(), rejected)
            seen = partial(state.latest.are_counted, part) if state.latest else None
            status.quality.observe(state.model, part.labeled(), seen)
            state.learn(part, reader.epoch_before)
            status.learned += (learned := int(np.count_nonzero(part.errors == 0)))
            if learned or reasons.OTHER_ROLE in part.errors:
                status.streaks[self.stream].end()
            status.heartbeat(self.name)
            self.end_outage()
            status.halted = halt
            if halt and not self.settings.until_idle:
                log.error("%s", halt)

    def _publish_rejections(self, batch: RecordBatch, writer: Writer, topic: Topic) -> None:
        """They are acknowledged before the offsets move on, and so are published at least once."""
        (records, errors), columns = batch.rejected(), self._decoder.names
        writer.send(pack_rejections(topic, self.settings.names.labeled, records, errors, columns))
        writer.flush()
        self.status.count_rejections(self.stream, records, errors, columns)

    def _update_status(self) -> None:
        state, status, position = self.state, self.status, self.state.offsets.position
        status.heartbeat(self.name)
        state.advance()
        ends = self._high_watermarks
        status.lag[self.stream] = {p: max(end - position(p), 0) for p, end in ends.items()}
        behind = self._behind(self._initial_ends)
        self._backlog = max(self._backlog, behind)
        status.progress = 1 - behind / max(self._backlog, 1)
        catching_up = bool(behind) and not status.halted
        if catching_up != state.offsets.catching_up:
            with state.model.learning_lock:
                state.offsets = replace(state.offsets, catching_up=catching_up)
        if catching_up:
            if self._progress.is_due():
                done = f"{status.progress:.0%} of {self._backlog:,}"
                log.info("catching up with %s: %s offsets", state.offsets.topic, done)
            return
        self.check_rejections()
        if not status.caught_up:
            state.model.fit_weights()
            status.caught_up = True
            if state.keys and state.keys.live and not state.records:
                log.warning(
                    f"none of the {state.keys.live:,} records in {state.offsets.topic} has a label "
                    f"in {state.options.label!r}, so nothing is learned yet; check --label"
                )
            self._advise()

    def _advise(self) -> None:
        """Give the warnings that `train` gives, from the counts and so at no cost to a batch."""
        state, records = self.state, self.state.records
        if not (self.status.caught_up and self.status.learned):
            return
        if state.latest and state.latest.has_filled and not self._warned_of_filling:
            self._warned_of_filling = True
            log.warning(
                "Debezium leaves out large values that an update did not change. They are taken "
                "from each row's earlier event, for only as long as Kafka keeps that: set "
                "REPLICA IDENTITY FULL on the table"
            )
        if len(state.labels) != self._checked_classes:
            self._checked_classes = len(state.labels)
            advice.warn_of_similar_labels(state.model.class_sizes())
        if not self._checked_fields:
            self._checked_fields = True
            unfilled = advice.UnfilledFields([field.name for field in state.schema.canonical])
            unfilled.observe(state.model.statistics.sizes[:, 1:] != 0)
            unfilled.warn()
            advice.warn_of_unique_labels(len(state.labels), records)


def check_log(topics: Topics, topic: Topic, learned: OffsetRanges) -> None:
    """Refuse a topic that was made again, or was truncated below what has been learned."""
    learned.check_topic(topic.id)
    for partition in topics.truncations(topic, learned.positions):
        raise SnapshotError(
            f"{topic.name} partition {partition} has lost records that the model has learned, "
            "so new ones would be skipped: rebuild the model with replay --force"
        )
