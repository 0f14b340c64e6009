"""The service's side of the snapshot: resuming from it and writing it, or reloading another's."""

import logging
import threading
from dataclasses import replace

from stream_nb.errors import SnapshotError, UsageError
from stream_nb.kafka.provision import for_new_model, open_topic, warn_of_loss
from stream_nb.kafka.retention import WindowedLog
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.service.fingerprint import Fingerprint
from stream_nb.service.health import Fault, FaultKind
from stream_nb.service.learning import check_log
from stream_nb.service.loop import Interval, ServiceSettings
from stream_nb.service.status import Status
from stream_nb.settings import ReadOptions
from stream_nb.state import ModelState, Snapshot
from stream_nb.state.object_errors import StoreOutageError
from stream_nb.state.offsets import Coverage, OffsetRanges

_REFIT_GROWTH = 0.1  # between checkpoints, the weights are fitted once the model grows this much

log = logging.getLogger(__name__)


class Checkpointer:
    """Resumes from the snapshot, and writes it. The caller holds the store's lock."""

    def __init__(self, settings: ServiceSettings, status: Status) -> None:
        self._store, self._status, overrides = settings.store, status, settings.overrides
        self._version, stored = self._store.version(), self._store.load_if_present()
        self._origin, self._group = stored.outline if stored else None, settings.names.group
        stored = None if stored and stored.coverage.all_rejected else stored
        # A snapshot that has learned nothing binds nobody to its options or offsets.
        learned = stored if stored and not stored.coverage.is_blank else None
        self._stored: tuple[Coverage, ReadOptions] | None = None
        with Topics(settings.cluster) as topics:
            if not learned:
                overrides = for_new_model(overrides, topics, settings.names.labeled)
            schema, options = overrides.apply(stored.configuration if stored else None)
            options.check_for_topic()
            if settings.names.one_input and not options.keyed:
                raise UsageError(
                    f"topic {settings.names.labeled} is given two roles, which only a keyed model "
                    "allows: give --keyed or --envelope debezium"
                )
            self.state = ModelState(schema, options, settings.scoring)
            if learned:
                self._stored = self._resume(learned, settings, topics), learned.options
            open_topic(topics, settings.names, "labeled", reading=True, options=options)
            warn_of_loss(topics, settings.names.labeled, options)
        status.saved_at = status.clock() if stored else None
        self._checkpoint = Interval(settings.checkpoint_every, status.clock)
        self._refit, self._fitting = Interval(1.0, status.clock), threading.Lock()
        self._copied: Coverage | None = None

    def _resume(self, stored: Snapshot, settings: ServiceSettings, topics: Topics) -> Coverage:
        """Take up the counts, or prepare a recount. Returns what the next snapshot must hold."""
        state, labeled, coverage = self.state, settings.names.labeled, stored.coverage
        if stored.statistics.records:
            settings.overrides.check_against(stored.statistics.schema)
        if stored.offsets.topic_id:
            stored.offsets.check_name(labeled)
            topic = topics.find(labeled)
            stored.offsets.check_topic(topic and topic.id)
        state.python = stored.python
        if not (state.options.keyed or _needs_recount(stored, state.options)):
            state.options.check_window_against(stored.options)
            state.restore(stored, state.options)
            return coverage
        check_log(topics, topic := topics.ensure(labeled), stored.offsets)
        topic_log = WindowedLog.of(state, settings.cluster, topics, topic, topics.ends(topic))
        left = stored.offsets.since(replace(topic_log, before=stored.options).after_losses())
        if state.options.keyed:
            _check_keyed_recount(stored, left, settings.accept_gap)
            state.offsets = _at_start_of(left)
            return coverage._replace(offsets=left)
        _check_recount(stored, state.options, left, topic)
        return coverage

    def poll(self) -> None:
        if self._status.caught_up and self._refit.is_due():
            with self._fitting:
                self.state.model.fit_weights(_REFIT_GROWTH)
        self._poll_checkpoint()

    def _poll_checkpoint(self) -> None:
        if self._checkpoint.is_due():
            self.save()
            if self._status.caught_up and not self._copied:
                self._copy()  # a replica that has nothing new to save still has a fingerprint
            self._checkpoint.restart()

    def _copy(self) -> Snapshot:
        with self._fitting:
            snapshot = self.state.snapshot()
        self._copied = snapshot.coverage
        self._status.fingerprint = Fingerprint.of(snapshot, self._group)
        return snapshot

    def save(self) -> None:
        coverage, options, now = self.state.coverage, self.state.options, self._status.clock()
        version = self._store.version()
        # A recount leaves even a changed file alone until it knows as much.
        if (
            self._stored
            and version != self._version
            and (options == self._stored[1] or not version)
        ):
            log.warning("%s was deleted or changed, and is written again", self._store)
            self._stored = None
        if (coverage, options) != self._stored:
            if self._stored and coverage.lacks(self._stored[0], True, self._stored[1] != options):
                self._status.snapshot_note = "the recount does not yet know as much as the snapshot"
                return
            self._store.save(snapshot := self._copy())
            self._stored, self._version = (snapshot.coverage, options), self._store.version()
        self._status.saved_at, self._status.snapshot_note = now, None


class SnapshotReloader:
    """Serves the snapshot that another process writes, and reloads it when it is replaced."""

    def __init__(self, settings: ServiceSettings, status: Status) -> None:
        self._store, self._overrides, self._status = settings.store, settings.overrides, status
        self.state = ModelState(*settings.overrides.apply(None), settings.scoring)
        self._latest_version = self._store.version()
        self._served_version: object = None
        if not (self._latest_version or settings.until_idle):
            log.warning("waiting for a snapshot at %s", self._store)
        elif not self._load():
            problem = f"the learner that wrote {self._store} had not caught up with its topic"
            if settings.until_idle:
                raise SnapshotError(f"{problem}: let it finish first")
            log.warning("%s: waiting for a later snapshot", problem)

    def poll(self) -> None:
        version = self._store.version()
        if version != self._latest_version:
            self._latest_version, fault = version, None
            try:
                self._load()
            except StoreOutageError:
                self._latest_version = self._served_version  # so that it is fetched again
                raise
            except SnapshotError as error:
                message = f"going on with the model in memory: {error}"
                fault = Fault(FaultKind.SNAPSHOT_UNUSABLE, message)
            self._status.set_fault("snapshot", fault)
        # However old it is: an idle learner rewrites nothing.
        if version and version == self._served_version:
            self._status.saved_at = self._status.clock()

    def _load(self) -> bool:
        """Predictions are permanent, so none is made from a part of the labeled topic."""
        stored = self._store.load()
        if stored.offsets.catching_up:
            self._status.snapshot_note = "the learner that writes it has not caught up"
            return False
        self._status.snapshot_note = None
        self._overrides.check_against(stored.statistics.schema)
        overrides = replace(self._overrides, window=None, event_time=None)  # the learner's to set
        self.state.restore(stored, overrides.read_options(stored.options), fit_weights=True)
        self._status.caught_up, self._served_version = True, self._latest_version
        fault = None
        if stored.coverage.all_rejected:
            message = f"the learner of {self._store} has rejected every record: see its log"
            fault = Fault(FaultKind.ALL_REJECTED, message)
        self._status.set_fault("labeled", fault)
        return True


def _check_keyed_recount(stored: Snapshot, left: OffsetRanges, accept_gap: bool) -> None:
    """A keyed model is counted again at each start. Refuse if that would lose records."""
    if stored.from_files:
        raise SnapshotError(
            "the snapshot holds counts from files, and a keyed model has only what its topic "
            "holds: use another --model, or accept the loss with replay --keyed --force"
        )
    for partition, start, end in stored.offsets.without(left):
        gap = f"offsets {start} to {end - 1} of {left.topic} partition {partition}"
        if not accept_gap:
            raise SnapshotError(
                f"a keyed model is counted again at each start, but the log has a gap: {gap} "
                "have been deleted. Set cleanup.policy=compact, send those keys again, and give "
                "--accept-gap. Meanwhile --only score serves the snapshot"
            )
        log.warning("going on without %s", gap)


def _at_start_of(learned: OffsetRanges) -> OffsetRanges:
    """Nothing is covered, and reading begins where those counts began."""
    starts = {index: ranges[0][0] for index, ranges in learned.partitions.items() if ranges}
    empty = {index: ((start, start),) for index, start in starts.items()}
    return replace(learned, partitions=dict(empty), epochs={}, catching_up=True)


def _needs_recount(stored: Snapshot, new: ReadOptions) -> bool:
    """Counts made under other options would not be what a replay gives."""
    old = stored.options
    if not stored.offsets.partitions:
        return False
    excludes_none = old.classes is None and set(stored.statistics.classes) <= set(new.classes or ())
    return not old.counts_like(new) or (old.classes != new.classes and not excludes_none)


def _check_recount(stored: Snapshot, new: ReadOptions, left: OffsetRanges, topic: Topic) -> None:
    """Refuse unless what is `left` in the log is all that was learned."""
    old = stored.options
    before = "other --classes" if old.counts_like(new) else str(old)
    if stored.from_files or not left.covers(stored.offsets) or topic.compacted:
        raise SnapshotError(
            f"the snapshot was learned with {before}. These options need a recount, but the log "
            "may not hold all that it has counted: leave them out, or accept the loss with "
            "replay --force"
        )
    log.warning("the snapshot was learned with %s, so %s is counted again", before, topic.name)
