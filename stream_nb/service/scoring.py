"""The scoring loop. Replicas share the unlabeled topic through a consumer group."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from stream_nb.errors import OutageError, StreamNBError
from stream_nb.kafka.cluster import InstanceTakenError
from stream_nb.kafka.reader import GroupReader
from stream_nb.kafka.topics import REJECTED, Topic, Topics
from stream_nb.kafka.writer import Writer
from stream_nb.service.loop import CHECK_EVERY, Every, Loop, Settings
from stream_nb.service.status import Status
from stream_nb.service.transactions import ModelChangedError, Shift

# Brokers look for expired transactions every 10 s, so readers wait for a dead one 14 s at most.
TRANSACTION_TIMEOUT = 4.0
_JOIN_PATIENCE = 60.0
_TAKEN_AGAIN, _FAILED_AGAIN = 60.0, 10.0  # seconds within which a second time is no accident
_TIME_TO_HEAR = 2.0  # for a rival to join, and a heartbeat to say so


class ScoringLoop(Loop):
    name = "scoring"

    def __init__(
        self,
        settings: Settings,
        status: Status,
        stop: threading.Event,
        format: Callable[[], str],
        instance: str,
    ) -> None:
        super().__init__(settings, status, stop)
        self._format = format  # known only once a snapshot has been loaded
        self._instance = instance
        self._goal: dict[int, int] | None = None  # the ends that were seen at the start
        self._taken_at = self._failed_at = -math.inf

    def attempt(self) -> None:
        """Take the name back once: a join of our own that the network held up also takes it."""
        try:
            self._work()
        except InstanceTakenError as error:
            before, self._taken_at = self._taken_at, self.status.clock()
            if self._taken_at - before < _TAKEN_AGAIN:
                raise
            self.stop.wait(CHECK_EVERY)  # any other late joins arrive meanwhile
            raise OutageError(f"something else has joined as {self._instance}") from error

    def _work(self) -> None:
        names, cluster = self.settings.names, self.settings.cluster
        with Topics(cluster) as topics:
            source = topics.ensure(names.unlabeled)
            targets = topics.ensure(names.predictions), topics.ensure(names.rejected, REJECTED)
            self._goal = self._goal or topics.ends(source)
            while self._await_model(topics, source):
                with (
                    Writer(
                        cluster, f"{names.name}-{self._instance}", TRANSACTION_TIMEOUT, 6
                    ) as writer,
                    GroupReader(cluster, source.name, names.group, self._instance) as reader,
                    ThreadPoolExecutor(1, "commit") as committer,
                ):
                    format = self._format()
                    shift = Shift(self, reader, writer, committer, format, *targets)
                    try:
                        self._answer(shift, topics, format)
                    except ModelChangedError:
                        continue
                    except OutageError:
                        self._look_for_rival(reader)
                        raise
                    reader.leave()
                    topics.await_markers(writer.ends)
                    return

    def _look_for_rival(self, reader: GroupReader) -> None:
        """A rival fences our writer before our reader, so both could start afresh for ever."""
        if self.status.clock() - self._failed_at < _FAILED_AGAIN:
            self.stop.wait(_TIME_TO_HEAR)
        self._failed_at = self.status.clock()
        reader.check_fencing()

    def _await_model(self, topics: Topics, source: Topic) -> bool:
        """Committed predictions are permanent, so none is made from a part of the model."""
        status, due = self.status, Every(CHECK_EVERY, self.status.clock)
        while not self.stop.is_set():
            status.turn(self.name)
            caught_up = status.caught_up
            if caught_up and status.model.class_sizes():
                return True
            if due() or (caught_up and self.settings.until_idle):
                status.lag["unlabeled"] = topics.waiting(source, self.settings.names.group)
                self.working()
            if caught_up and self.settings.until_idle:
                if any(status.lag["unlabeled"].values()):
                    raise StreamNBError(
                        f"records are waiting in {source.name}, but the model is empty: "
                        f"send labeled ones to {self.settings.names.labeled} first"
                    )
                break
            self.stop.wait(0.01 if self.settings.until_idle else 0.1)
        return False

    def _answer(self, shift: Shift, topics: Topics, format: str) -> None:
        status, reader = self.status, shift.reader
        due, settled_at = Every(CHECK_EVERY, status.clock), status.clock()
        while not self.stop.is_set():
            status.turn(self.name)
            if self._format() != format:  # a reloaded snapshot brings its own
                raise ModelChangedError
            if not reader.settled():
                shift.forget()
                reader.rejoin()
                if status.clock() - settled_at > _JOIN_PATIENCE:
                    raise OutageError(f"could not join group {self.settings.names.group}")
                continue
            settled_at, goal = status.clock(), self._goal or {}
            if self.settings.until_idle and all(
                at >= goal.get(partition, 0) for partition, at in reader.positions.items()
            ):
                break
            shift.step()
            if due() and (source := topics.find(self.settings.names.unlabeled)):
                ends, positions = topics.ends(source), reader.positions
                status.lag["unlabeled"] = {
                    p: max(ends.get(p, 0) - positions[p], 0) for p in positions
                }
                if not any(status.lag["unlabeled"].values()):
                    self.working()
        shift.finish()
