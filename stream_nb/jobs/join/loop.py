"""The loop of join. Two may run at once: they share a transactional id, so only one can write."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from stream_nb.errors import FencedError, OutageError, StreamNBError
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.jobs.join.ids import IdReader
from stream_nb.jobs.join.output import Output
from stream_nb.jobs.join.pairs import INPUT_WAITS, LABEL_WAITS, Joiner
from stream_nb.jobs.join.progress import STREAMS, JoinProgress
from stream_nb.jobs.join.settings import JoinSettings
from stream_nb.jobs.join.status import JoinStatus
from stream_nb.jobs.join.store import Store
from stream_nb.jobs.join.topics import find_topics, open_topics
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.registry import SchemaRegistry
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.kafka.writer import Writer
from stream_nb.service.loop import CHECK_EVERY, Interval, RetryingLoop
from stream_nb.service.watcher import TopicChangedError, TopicWatcher, check_unchanged
from stream_nb.state.offsets import Position

type Ends = dict[str, dict[int, int]]  # by the topic's role, then by partition

# In seconds:
_POLL = 0.2
_COMMIT_EVERY = 0.5  # while there is a backlog; when idle, at each check
_TAKE_OVER_AFTER = 10.0  # with no commit by the other join
_STALLED_AFTER = 20.0  # with nothing from a topic that has more
_REPORT_EVERY = 30.0

log = logging.getLogger(__name__)


class JoinLoop(RetryingLoop):
    name = "joining"
    status: JoinStatus

    def __init__(
        self, settings: JoinSettings, store: Store, status: JoinStatus, stop: threading.Event
    ) -> None:
        super().__init__(status, stop, STREAMS, settings.until_idle)
        self._settings, self._cluster, self._store = settings, settings.cluster, store
        self._registry = self._cluster.registry(settings.options.schema_registry)
        self._ids = IdReader(settings.id_field, settings.options, self._registry)
        self._joiner = Joiner(store, settings.label_wait)
        self._progress = JoinProgress(store, status, f"{settings.names.group}-join", str(settings))
        self._watcher = TopicWatcher(settings.names, status)
        self._check, self._report = (
            Interval(s, status.clock) for s in (CHECK_EVERY, _REPORT_EVERY)
        )
        self._had_records = bool(store.counts.any())
        with Topics(self._cluster) as topics:
            self._topics: dict[str, Topic] = open_topics(topics, settings)

    @property
    def registry(self) -> SchemaRegistry | None:
        return self._registry

    def run(self) -> None:
        super().run()
        self.status.log()
        if self._settings.until_idle:
            self.status.conclude(self._settings.names)

    def attempt(self) -> None:
        self._store.roll_back()
        with Topics(self._cluster) as topics:
            self._topics = find_topics(topics, self._settings.names)
            # Before the other join is stopped, since this can take long.
            self._fill(topics)
            if self.stop.is_set() or (self.status.standby and not self._stand_by(topics)):
                return
            try:
                with Writer(self._cluster, self._progress.group) as writer:
                    self._fill(topics)
                    self.status.standby = False
                    self._join(topics, Output(writer, self._topics, self._progress, self.status))
                    topics.await_markers(writer.ends)
            except FencedError:
                log.info("another join has taken over, or a transaction timed out: standing by")
                self.status.standby = True
                raise TopicChangedError from None

    def _fill(self, topics: Topics) -> None:
        """Bring the state file up to what has been joined, and write nothing."""
        progress, save = self._progress, Interval(_COMMIT_EVERY, self.status.clock)
        progress.load(topics, self._topics)
        for role in STREAMS:
            ends = {partition: at.offset for partition, at in progress.joined[role].items()}
            if not self._is_behind(role, ends):
                continue
            name = self._topics[role].name
            with Reader(self._cluster, name, progress.cached[role], ends) as reader:
                for records in self._read(topics, role, reader, ends):
                    if records:
                        # A label that is two waits old has been reported if it was unmatched.
                        self._add(role, records, progress.seen - self._settings.label_wait, None)
                    if save.is_due():
                        check_unchanged(topics, *self._topics.values())
                        progress.save()
        check_unchanged(topics, *self._topics.values())
        progress.save()

    def _stand_by(self, topics: Topics) -> bool:
        """Follow the join that writes. Returns True once that has stopped committing."""
        progress, ends = self._progress, self._ends(topics)
        last, since = topics.group_commits(progress.group), self.status.clock()
        while not self.stop.wait(CHECK_EVERY / 2):
            self._fill(topics)
            for _ in self._joiner.expire(progress.seen):
                pass  # the other has reported these
            progress.save()
            if (commits := topics.group_commits(progress.group)) != last:
                last, since = commits, self.status.clock()
                if progress.rival_options:
                    raise StreamNBError(
                        f"another join, with {progress.rival_options}, has taken over group "
                        f"{progress.group}: give each its own --group"
                    )
            elif self.status.clock() - since > _TAKE_OVER_AFTER:
                log.info("no other join is committing, so this one takes over")
                return True
            self._update_status(topics)
            self.end_outage()
            if not any(self._is_behind(role, ends[role]) for role in STREAMS):
                self.status.caught_up = True
                if self._settings.until_idle:
                    break
        return False

    def _join(self, topics: Topics, output: Output) -> None:
        """Each round reads the inputs up to their end, and then the labels up to theirs."""
        progress, clock = self._progress, self.status.clock
        commit, idle_commit = Interval(_COMMIT_EVERY, clock), Interval(CHECK_EVERY, clock, True)

        def commit_now() -> None:
            check_unchanged(topics, *self._topics.values())  # fetches go by name
            output.commit()
            self.status.heartbeat(self.name)
            commit.restart()
            idle_commit.restart()

        with contextlib.ExitStack() as stack:
            readers = {
                role: stack.enter_context(Reader(self._cluster, topic.name, progress.cached[role]))
                for role, topic in self._topics.items()
                if role in STREAMS
            }
            while not self.stop.is_set():
                began, ends, has_read = time.time(), self._ends(topics), False
                for role in STREAMS:
                    for records in self._read(topics, role, readers[role], ends[role]):
                        if records:
                            has_read = True
                            # Later labels may be for inputs that have not been read.
                            is_early = all(e <= ends[role][p] for p, e in records.positions.items())
                            self._add(role, records, began if is_early else 0, output)
                        if commit.is_due():
                            commit_now()
                if not self.stop.is_set():
                    for outcome in self._joiner.expire(began):
                        output.write("labels", [outcome])
                        if commit.is_due():
                            commit_now()
                    progress.seen = began
                if has_read or idle_commit.is_due() or self.stop.is_set() or not output.is_empty:
                    commit_now()
                self.end_outage()
                if self._check.is_due() or not self.status.caught_up:
                    self.status.caught_up = not self.stop.is_set()
                    self._update_status(topics)
                if self._settings.until_idle:
                    return
                self.stop.wait(began + _POLL - time.time())

    def _add(self, role: str, records: ConsumerRecords, seen: float, output: Output | None) -> None:
        if not records.size:
            return
        if role == "unlabeled":
            usable, errors, columns = self._ids.inputs(records)
            outcomes = self._joiner.add_inputs(usable, time.time())
        else:
            usable, errors, columns = self._ids.labels(records)
            outcomes = self._joiner.add_labels(usable, time.time(), seen)
        if output:
            output.reject(role, records.take(errors != 0), errors[errors != 0], columns)
            output.write(role, outcomes)
        else:
            for _ in outcomes:
                pass  # they were written when these records were first joined
        if usable.size:
            self.status.streaks[role].end()

    def _read(
        self, topics: Topics, role: str, reader: Reader, ends: dict[int, int]
    ) -> Iterator[ConsumerRecords | None]:
        """Records up to the ends or a little beyond, and None after an empty poll.

        The position has passed each batch by the time that it is yielded.
        """
        positions, status = self._progress.cached[role], self.status
        stalled = Interval(_STALLED_AFTER, status.clock)
        while self._is_behind(role, ends) and not self.stop.is_set():
            for records in reader.poll(_POLL):
                for partition, end in records.positions.items():
                    positions[partition] = Position(end, reader.epoch_before(partition, end))
                yield records
                stalled.restart()
                self.end_outage()
            yield None
            if self._check.is_due():
                self._update_status(topics)
            if stalled.is_due():
                raise OutageError(f"{self._topics[role].name} has more records, but gives none")

    def _ends(self, topics: Topics) -> Ends:
        """The labels' first, so that an input is read before a label that was sent after it."""
        check_unchanged(topics, *self._topics.values())
        return {role: topics.ends(self._topics[role]) for role in reversed(STREAMS)}

    def _is_behind(self, role: str, ends: dict[int, int]) -> bool:
        return any(at.offset < ends[p] for p, at in self._progress.cached[role].items())

    def _update_status(self, topics: Topics) -> None:
        """Also notice a log that has been truncated, and a labeled topic that is not compacted."""
        status = self.status
        status.heartbeat(self.name)
        if find_topics(topics, self._settings.names) != self._topics:
            raise TopicChangedError
        for role, flag in zip(STREAMS, (INPUT_WAITS, LABEL_WAITS), strict=True):
            topic, positions = self._topics[role], self._progress.cached[role]
            if topics.truncations(topic, positions):
                raise TopicChangedError
            ends = topics.high_watermarks(topic)
            status.lag[role] = {p: max(end - positions[p].offset, 0) for p, end in ends.items()}
            status.waiting[role] = self._joiner.waiting(flag)
            status.check_rejections(role, topic.name, self._had_records)
        self._watcher.check_output(topics, self._topics["labeled"], "join")
        if self._report.is_due():
            status.log()
