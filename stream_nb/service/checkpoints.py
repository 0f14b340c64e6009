"""The service's side of the snapshot: resuming from it and writing it, or reloading another's."""

import logging
import time

from stream_nb.errors import SnapshotError, UsageError
from stream_nb.kafka.topics import LABELED, Topics
from stream_nb.service.loop import Interval, ServiceSettings
from stream_nb.service.status import Status
from stream_nb.settings import ReadOptions
from stream_nb.state import ModelState, Snapshot

_REFIT_GROWTH = 0.1  # between checkpoints, the weights are fitted once the model grows this much

log = logging.getLogger(__name__)


class Checkpointer:
    """Resumes from the snapshot, and writes it. The caller holds the store's lock."""

    def __init__(self, settings: ServiceSettings, status: Status) -> None:
        self._store, self._status, overrides = settings.store, status, settings.overrides
        stored = self._store.load_if_present()
        self.state = ModelState(
            *overrides.apply(stored.configuration if stored else None), settings.scoring
        )
        options, labeled = self.state.options, settings.names.labeled
        with Topics(settings.cluster) as topics:
            # A snapshot that has learned nothing binds nobody to its options or offsets.
            if stored and stored.statistics.records:
                overrides.check_against(stored.statistics.schema)
                if stored.offsets.topic_id:
                    topic = topics.find(labeled)
                    stored.offsets.check_topic(topic and topic.id)
                if _needs_recount(stored, options):
                    _check_recount(stored, topics.starts(topics.ensure(labeled)))
                    self.state.python = stored.python
                else:
                    self.state.restore(stored, options)
            topics.ensure(labeled, LABELED)
            topics.warn_of_loss(labeled)
        self._stored = None
        if stored and stored.statistics.records:
            self._stored = stored.coverage, stored.options
        status.saved_at = time.time() if stored else None
        self._checkpoint = Interval(settings.checkpoint_every, status.clock)
        self._refit = Interval(1.0, status.clock)

    def poll(self) -> None:
        if self._status.caught_up and self._refit.is_due():
            self.state.model.fit_weights(_REFIT_GROWTH)
        if self._checkpoint.is_due():
            self.save()
            self._checkpoint.restart()

    def save(self) -> None:
        coverage, options, now = self.state.coverage, self.state.options, time.time()
        if (coverage, options) != self._stored:
            if self._stored and coverage.lacks(self._stored[0], True, self._stored[1] != options):
                return  # a recount has not got that far yet
            self._store.save(snapshot := self.state.snapshot())
            self._stored = snapshot.coverage, options
        self._status.saved_at = now


class SnapshotReloader:
    """Serves the snapshot that another process writes, and reloads it when it is replaced."""

    def __init__(self, settings: ServiceSettings, status: Status) -> None:
        self._store, self._overrides, self._status = settings.store, settings.overrides, status
        self.state = ModelState(*settings.overrides.apply(None), settings.scoring)
        self._latest_version = self._store.version()
        self._served_version: object = None
        if self._latest_version or settings.until_idle:
            self._load()
        else:
            log.warning("waiting for a snapshot at %s", self._store)

    def poll(self) -> None:
        version = self._store.version()
        if version and version != self._latest_version:
            self._latest_version = version
            try:
                self._load()
            except SnapshotError as error:
                log.error("going on with the model in memory: %s", error)
        # However old it is: an idle learner rewrites nothing.
        if version and version == self._served_version:
            self._status.saved_at = time.time()

    def _load(self) -> None:
        stored = self._store.load()
        self._overrides.check_against(stored.statistics.schema)
        self.state.restore(stored, self._overrides.read_options(stored.options), fit_weights=True)
        self._status.caught_up, self._served_version = True, self._latest_version


def _needs_recount(stored: Snapshot, new: ReadOptions) -> bool:
    """Counts made under other options would not be what a replay gives."""
    old = stored.options
    if not stored.offsets.partitions:
        return False
    if not old.counts_like(new):
        raise UsageError(
            f"the snapshot was learned with {old}: leave "
            "those options out, or rebuild it with replay --force"
        )
    excludes_none = old.classes is None and set(stored.statistics.classes) <= set(new.classes or ())
    return old.classes != new.classes and not excludes_none


def _check_recount(stored: Snapshot, log_starts: dict[int, int]) -> None:
    expired = any(start < log_starts.get(index, 0) for index, start, _ in stored.offsets.ranges)
    if stored.from_files or expired:
        raise SnapshotError(
            "other --classes need a recount, but the snapshot holds counts that the log does "
            "not: keep the classes, or accept the loss with replay --force"
        )
    topic = stored.offsets.topic
    log.warning("--classes has changed, so %s is counted again from its start", topic)
