"""The learning loop. Every replica reads all of the labeled topic, in no group."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache

from stream_nb.errors import OutageError, SnapshotError
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import REJECTED, Topic, Topics
from stream_nb.kafka.writer import Writer
from stream_nb.overlap import consume_behind
from stream_nb.records.advice import advise
from stream_nb.service.counting import Ledger, Step, bridge_gaps, check_topic
from stream_nb.service.loop import CHECK_EVERY, LONGEST_POLL, Every, Loop, Settings
from stream_nb.service.rejections import pack_rejections
from stream_nb.service.status import Status

_EXAMPLES = 100
# A few records are gathered for a moment: a turn for each would take the scorer's time.
_TRICKLE, _TRICKLE_EVERY = 1_000, 0.02
_IDENTIFY_EVERY = 0.1  # seconds; less than it takes to delete, make and fill a topic

log = logging.getLogger(__name__)


class _TopicChangedError(Exception):
    pass


class LearningLoop(Loop):
    name = "learning"

    def __init__(
        self, settings: Settings, status: Status, stop: threading.Event, ledger: Ledger
    ) -> None:
        super().__init__(settings, status, stop)
        self._ledger = ledger
        self._goal: dict[int, int] | None = None  # the ends that were seen at the start
        self._ends: dict[int, int] = {}
        self._examples: list[bytes] = []  # of rejected records, while nothing has been learned
        self._advised = False

    def attempt(self) -> None:
        with Topics(self.settings.cluster) as topics:
            rejected = topics.ensure(self.settings.names.rejected, REJECTED)
            while not self._done():
                self._follow(topics, self._look(topics), rejected)

    def _done(self) -> bool:
        finished = self.settings.until_idle and self.status.caught_up
        return self.stop.is_set() or finished or self.status.halted is not None

    def _follow(self, topics: Topics, topic: Topic, rejected: Topic) -> None:
        """Learn until the topic's partitions change."""
        ledger, status, cluster = self._ledger, self.status, self.settings.cluster
        positions = {index: ledger.origin.position(index) for index in range(topic.partitions)}
        due, identify = Every(CHECK_EVERY, status.clock), Every(_IDENTIFY_EVERY, status.clock)
        due.postpone()

        def steps() -> Iterator[Step]:
            for records in reader.poll(LONGEST_POLL):
                # Fetches go by name, so these could be from a topic that was made again.
                if identify() and topics.find(topic.name) != topic:
                    raise _TopicChangedError
                if self._done():
                    return
                yield ledger.read(records)

        with ExitStack() as clients, suppress(_TopicChangedError):
            reader = clients.enter_context(Reader(cluster, topic.name, positions))
            writer = cache(lambda: clients.enter_context(Writer(cluster)))
            self._take_stock()
            while not self._done():
                began, before = status.clock(), status.learned
                consume_behind(steps(), lambda step: self._learn(step, writer, rejected))
                self._take_stock()
                if status.caught_up and status.learned - before < _TRICKLE and not self._done():
                    self.stop.wait(began + _TRICKLE_EVERY - status.clock())
                if due() and self._look(topics) != topic:
                    return

    def _look(self, topics: Topics) -> Topic:
        """Check that the topic is still the one that the counts came from, and measure it."""
        ledger, topic = self._ledger, topics.find(self.settings.names.labeled)
        if topic is None and self._goal is not None:
            # A broker that is starting up may not know the topic yet.
            raise OutageError(f"topic {self.settings.names.labeled} has gone")
        check_topic(ledger.origin, topic)
        assert topic
        starts, self._ends = topics.starts(topic), topics.ends(topic)
        # An open transaction holds the committed ends back, so only the log's own can show a loss.
        if self._short(self._ends) and (lost := self._short(topics.written(topic))):
            raise SnapshotError(
                f"{topic.name} partition {lost[0]} has lost records that the model has learned, "
                "so new ones would be skipped: rebuild the model with replay --force"
            )
        with ledger.model.learning_lock:
            origin = replace(ledger.origin, topic=topic.name, topic_id=topic.id)
            ledger.origin = bridge_gaps(origin, starts, self.settings.accept_gap)
        self._goal = self._goal or self._ends
        self.working()
        return topic

    def _short(self, ends: dict[int, int]) -> list[int]:
        """The partitions that end before what has been learned."""
        return [p for p, end in ends.items() if end < self._ledger.origin.position(p)]

    def _reject(self, step: Step, writer: Writer, topic: Topic) -> None:
        """Published before the offsets move on, so at least once."""
        bad, message = step.problems != 0, self._ledger.reader.message
        records, found = step.records.take(bad), step.problems[bad]
        writer.send(pack_rejections(topic, self.settings.names.labeled, records, found, message))
        writer.flush()
        self.status.note_rejections("labeled", found, records.places, message)
        if not self._ledger.model.records and not self._examples:
            self._examples = records.values.take(slice(0, _EXAMPLES)).tolist()

    def _learn(self, step: Step, writer: Callable[[], Writer], rejected: Topic) -> None:
        model, status = self._ledger.model, self.status
        if status.halted:
            return
        step = self._ledger.within_limit(step)
        if step.problems.any():
            self._reject(step, writer(), rejected)
        status.quality.observe(model, step.examples)
        before = model.records
        self._ledger.count(step)
        status.learned += model.records - before
        status.turn(self.name)
        if step.halt:
            status.halted = step.halt
            if not self.settings.until_idle:
                log.error("%s", step.halt)

    def _take_stock(self) -> None:
        ledger, status = self._ledger, self.status
        status.turn(self.name)
        position = ledger.origin.position
        status.lag["labeled"] = {p: max(end - position(p), 0) for p, end in self._ends.items()}
        if not status.halted and any(position(p) < end for p, end in (self._goal or {}).items()):
            return
        if self._examples and not ledger.model.records and not self._advised:
            self._advised = True
            log.error(
                "nothing has been learned: every record in %s was rejected (%s); %s",
                ledger.origin.topic, status.rejections[-1].message,
                advise(self._examples, ledger.reader.rules),
            )  # fmt: skip
        if not status.caught_up:
            ledger.model.fit_weights()
            status.caught_up = True
