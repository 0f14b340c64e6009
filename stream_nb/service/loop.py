"""What the loops share: their settings, and riding out outages with fresh clients."""

import logging
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stream_nb.errors import MissingTopicError, OutageError
from stream_nb.formats.advice import suggest_options
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.registry import SchemaRegistry
from stream_nb.service.health import Fault, FaultKind
from stream_nb.service.status import Status
from stream_nb.service.watcher import TopicChangedError, TopicWatcher
from stream_nb.settings import Overrides, PredictionOptions, ScoringOptions, TopicNames
from stream_nb.state import ModelState, SnapshotStore

CHECK_EVERY = 2.0  # seconds between checks of the topics' metadata and offsets
LONGEST_POLL = 0.5  # and so the longest that a stop goes unnoticed
_LONGEST_BACKOFF = 4.0
_TOPIC_PATIENCE = 15.0  # seconds for which --until-idle waits for a topic that has been deleted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServiceSettings:
    cluster: Cluster
    names: TopicNames
    store: SnapshotStore
    overrides: Overrides = field(default_factory=Overrides)
    scoring: ScoringOptions = field(default_factory=ScoringOptions)
    prediction: PredictionOptions = field(default_factory=PredictionOptions)
    only: str | None = None
    until_idle: bool = False
    accept_gap: bool = False
    instance: str | None = None
    checkpoint_every: float = 30.0
    predictions_format: str | None = None  # by default, it follows the records' format


class Interval:
    """Comes due once in so many seconds, and at first only if `due_now`."""

    def __init__(self, seconds: float, clock: Callable[[], float], due_now: bool = False) -> None:
        self._seconds, self._clock = seconds, clock
        self._next = clock() + (0 if due_now else seconds)

    def is_due(self) -> bool:
        if due := self._clock() >= self._next:
            self.restart()
        return due

    def restart(self) -> None:
        self._next = self._clock() + self._seconds


class RetryingLoop:
    """Runs `attempt` until it returns, starting it afresh after each outage."""

    name: str

    def __init__(
        self, status: Status, stop: threading.Event, streams: Sequence[str], until_idle: bool
    ) -> None:
        """`streams` are the roles of the topics that it reads."""
        self.status, self.stop, self._streams, self._until_idle = status, stop, streams, until_idle
        self._backoff = 0.0
        self._missing_since: float | None = None
        self._causes: set[str] = set()  # that have been logged in this outage
        self._forget_lag()

    @property
    def registry(self) -> SchemaRegistry | None:
        raise NotImplementedError

    def attempt(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        while not self.stop.wait(self._backoff):
            self.status.heartbeat(self.name)
            try:
                if registry := self.registry:
                    registry.retry()  # first, since Kafka's answers would end its outage
                self.attempt()
                break
            except TopicChangedError:
                self._forget_lag()
                self._backoff = max(self._backoff, 0.1)  # brokers hear of a change one by one
            except OutageError as error:
                self._note_outage(error)
        self.status.heartbeats.pop(self.name, None)

    def end_outage(self) -> None:
        """Work has been done, or none is waiting."""
        self._backoff, self._missing_since = 0.0, None
        self._causes.clear()
        if self.status.outages.pop(self.name, None):
            log.info("%s has resumed", self.name)

    def _note_outage(self, error: OutageError) -> None:
        self._forget_lag()
        now = self.status.clock()
        self.status.outages[self.name] = Fault.of_outage(self.name, error)
        if isinstance(error, MissingTopicError) and self._until_idle:
            self._missing_since = self._missing_since or now
            if now - self._missing_since > _TOPIC_PATIENCE:
                raise error
        if (cause := re.sub(r"\d+", "", str(error))) not in self._causes:
            self._causes.add(cause)
            log.warning("%s is interrupted, and will try again: %s", self.name, error)
        self._backoff = min(self._backoff * 2 + 0.1, _LONGEST_BACKOFF)

    def _forget_lag(self) -> None:
        self.status.lag.update(dict.fromkeys(self._streams))


class Loop(RetryingLoop):
    """One of the service's two."""

    stream: str  # the role of the topic that it reads

    def __init__(
        self,
        settings: ServiceSettings,
        state: ModelState,
        status: Status,
        stop: threading.Event,
        watcher: TopicWatcher,
    ) -> None:
        super().__init__(status, stop, [self.stream], settings.until_idle)
        self.settings, self.state, self.watcher = settings, state, watcher
        self.accepted_before = False  # whether an earlier run accepted a record of the stream
        self._registry = settings.cluster.registry(state.options.schema_registry)

    @property
    def registry(self) -> SchemaRegistry | None:
        """A reloaded snapshot can name another."""
        if (url := self.state.options.schema_registry) != (self._registry and self._registry.url):
            self._registry = self.settings.cluster.registry(url)
        return self._registry

    def check_rejections(self) -> None:
        """Raise or clear the fault that all records are rejected."""
        state, streak, fault = self.state, self.status.streaks[self.stream], None
        if reason := streak.commonest_reason(self.accepted_before):
            topic = getattr(self.settings.names, self.stream)
            if self.stream == "labeled":
                outcome, advice = "learned", suggest_options(streak.values, state.options)
            else:
                outcome = "answered"
                advice = f"the model reads {state.schema} --format {state.options.format}"
            if streak.accepted or self.accepted_before:
                problem = f"nothing is being {outcome}: every new record in {topic} is rejected"
            else:
                problem = f"nothing has been {outcome}: every record in {topic} was rejected"
            fault = Fault(FaultKind.ALL_REJECTED, f"{problem} ({reason}); {advice}")
        # With --until-idle it is told at the end, when more is known.
        self.status.set_fault(self.stream, fault, logged=not self.settings.until_idle)
