"""The service: the two loops on their own threads, and the snapshot on the caller's."""

import logging
import threading
import time
from contextlib import ExitStack
from typing import Self

from stream_nb.errors import BrokerError, OutageError, StreamNBError
from stream_nb.kafka.cluster import UnreachableError
from stream_nb.kafka.topics import Topics
from stream_nb.service import instance
from stream_nb.service.keeping import Checkpoints, Follower
from stream_nb.service.learning import LearningLoop
from stream_nb.service.loop import Every, Loop, Settings
from stream_nb.service.scoring import ScoringLoop
from stream_nb.service.summary import log_status
from stream_nb.service.warmup import warm_up

_REPORT_EVERY = 30.0
_START_PATIENCE = 60.0
_GRACE = 20.0  # seconds for a loop to end, which it may not in an outage

log = logging.getLogger(__name__)


class Service:
    """Entering takes the snapshot and checks the broker; `run` works until `stop` is set."""

    def __init__(self, settings: Settings, stop: threading.Event | None = None) -> None:
        self._settings = settings
        self.stop = stop or threading.Event()
        self._failures: list[Exception] = []

    def __enter__(self) -> Self:
        settings = self._settings
        with ExitStack() as resources:
            self._keeper = self._take_snapshot(resources)
            self.status = self._keeper.status
            self._loops: list[Loop] = []
            if isinstance(self._keeper, Checkpoints):
                self._loops.append(
                    LearningLoop(settings, self.status, self.stop, self._keeper.ledger)
                )
            if settings.only != "learn":
                name = instance.claim(settings.instance, settings.path, resources)
                self._loops.append(
                    ScoringLoop(
                        settings, self.status, self.stop, lambda: self._keeper.rules.format, name
                    )
                )
            warm_up(
                {field.kind for field in self.status.model.schema.fields}, self._keeper.rules.format
            )
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self) -> None:
        threads = [
            threading.Thread(target=self._guard, args=(loop,), name=loop.name, daemon=True)
            for loop in self._loops
        ]
        for thread in threads:
            thread.start()
        due = Every(_REPORT_EVERY, self.status.clock)
        due.postpone()
        try:
            while not self.stop.is_set():
                if alive := [thread for thread in threads if thread.is_alive()]:
                    alive[0].join(0.2)
                elif self._settings.until_idle or self.stop.wait(0.2):
                    break
                self.status.turn("snapshot")
                self._keeper.tend()
                if due():
                    log_status(self.status)
        finally:
            self.stop.set()
            for thread in threads:
                thread.join(_GRACE / len(threads))
        # After a fault of any other kind, the counts cannot be trusted to match their offsets.
        if isinstance(self._keeper, Checkpoints) and all(
            isinstance(failure, BrokerError) or type(failure) is StreamNBError
            for failure in self._failures
        ):
            self._keeper.save()
        if self._failures:
            raise self._failures[0]
        log_status(self.status)
        if self.status.halted and self._settings.until_idle:
            raise StreamNBError(self.status.halted)

    def _take_snapshot(self, resources: ExitStack) -> Checkpoints | Follower:
        """A cluster that answers at all gets time to replace a broker that it has lost."""
        settings, deadline = self._settings, time.monotonic() + _START_PATIENCE
        if settings.only == "score":
            with Topics(settings.cluster):
                return Follower(settings)
        while True:
            try:
                return Checkpoints(settings, resources)
            except OutageError as error:
                resources.close()
                if isinstance(error, UnreachableError) or time.monotonic() > deadline:
                    raise
                log.warning("the start is interrupted, and will be tried again: %s", error)
                if self.stop.wait(1):
                    raise

    def _guard(self, loop: Loop) -> None:
        try:
            loop.run()
        except Exception as error:
            self._failures.append(error)
            self.stop.set()
