"""What both loops share: their settings, and riding out outages with fresh clients."""

import logging
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from stream_nb.errors import OutageError
from stream_nb.kafka.cluster import Cluster
from stream_nb.service.status import Status
from stream_nb.settings import Overrides, PredictionOptions, ScoringOptions, TopicNames

CHECK_EVERY = 2.0  # seconds between looks at the topics themselves
LONGEST_POLL = 0.5  # and so the longest that a stop goes unnoticed
_LONGEST_PAUSE = 4.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    cluster: Cluster
    names: TopicNames
    path: Path
    choices: Overrides = field(default_factory=Overrides)
    scoring: ScoringOptions = field(default_factory=ScoringOptions)
    answering: PredictionOptions = field(default_factory=PredictionOptions)
    only: str | None = None
    until_idle: bool = False
    accept_gap: bool = False
    instance: str | None = None
    checkpoint_every: float = 30.0


class Every:
    """True at first, and then once in each interval."""

    def __init__(self, seconds: float, clock: Callable[[], float]) -> None:
        self._seconds, self._clock, self._next = seconds, clock, clock()

    def __call__(self) -> bool:
        due = self._clock() >= self._next
        if due:
            self.postpone()
        return due

    def postpone(self) -> None:
        self._next = self._clock() + self._seconds


class Loop:
    """Runs `attempt` until it returns, starting it afresh after each outage."""

    name: str

    def __init__(self, settings: Settings, status: Status, stop: threading.Event) -> None:
        self.settings, self.status, self.stop = settings, status, stop
        self._pause = 0.0
        self._causes: set[str] = set()  # that have been logged in this outage

    def attempt(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        while not self.stop.wait(self._pause):
            self.status.turn(self.name)
            try:
                self.attempt()
                break
            except OutageError as error:
                if (cause := re.sub(r"\d+", "", str(error))) not in self._causes:
                    self._causes.add(cause)
                    log.warning("%s is interrupted, and will try again: %s", self.name, error)
                self.status.outages[self.name] = str(error)
                self._pause = min(self._pause * 2 + 0.1, _LONGEST_PAUSE)
        self.status.turns.pop(self.name, None)

    def working(self) -> None:
        """Say that Kafka has answered."""
        self._pause = 0.0
        self._causes.clear()
        if self.status.outages.pop(self.name, None):
            log.info("%s has resumed", self.name)
