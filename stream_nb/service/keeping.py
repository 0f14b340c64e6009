"""The service's side of the snapshot: resuming from it, writing it, or following another's."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace

from stream_nb.errors import SnapshotError, UsageError
from stream_nb.kafka.topics import LABELED, Topics
from stream_nb.model.model import Model
from stream_nb.service.counting import Ledger, check_topic
from stream_nb.service.loop import Every, Settings
from stream_nb.service.status import Status
from stream_nb.snapshot import Origin, Snapshot, SnapshotFile, load

log = logging.getLogger(__name__)


class Checkpoints:
    """Owns the snapshot of a process that learns."""

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self._file = resources.enter_context(SnapshotFile(settings.path))
        stored, self._file.existing = self._file.existing, None
        choices = settings.choices
        self.rules = choices.rules(stored.rules if stored else None)
        self._saved, self._python = Origin(), stored.python if stored else {}
        model = Model(choices.schema(stored.contents.schema if stored else None), settings.scoring)
        origin = Origin()
        with Topics(settings.cluster) as topics:
            # A snapshot that has learned nothing binds nobody to its options or offsets.
            if stored and stored.contents.records:
                choices.check_against(stored.contents.schema)
                self._saved = stored.origin
                if stored.origin.topic_id:
                    check_topic(stored.origin, topics.find(settings.names.labeled))
                if not self._must_recount(stored, topics, settings):
                    model, origin = stored.model(settings.scoring), stored.origin
            topics.ensure(settings.names.labeled, LABELED)
            topics.warn_of_loss(settings.names.labeled)
        self.ledger = Ledger(model, self.rules, origin)
        self._current = origin if stored and stored.rules == self.rules else None
        self.status = Status(model, saved_at=time.time() if stored else None)
        self._due = Every(settings.checkpoint_every, self.status.clock)
        self._due.postpone()
        self._refit = Every(1.0, self.status.clock)

    def tend(self) -> None:
        if self.status.caught_up and self._refit():
            self.ledger.model.fit_weights(slack=0.1)
        if self._due():
            self.save()
            self._due.postpone()

    def save(self) -> None:
        origin, now = self.ledger.origin, time.time()
        if origin != self._current:
            if not origin.covers(self._saved):  # a recount has not got that far yet
                return
            snapshot = self.ledger.snapshot(self._python)
            self._file.save(snapshot)
            self._current = snapshot.origin
        self.status.saved_at = now

    def _must_recount(self, stored: Snapshot, topics: Topics, settings: Settings) -> bool:
        """Counts made under other rules would not be what a replay gives."""
        old, new, origin = stored.rules, self.rules, stored.origin
        if not origin.offsets:
            return False
        if (old.label, old.format) != (new.label, new.format):
            raise UsageError(
                f"the snapshot was learned with --label {old.label} --format {old.format}: leave "
                "those options out, or rebuild it with replay --force"
            )
        if old.classes == new.classes or (
            old.classes is None and set(stored.contents.classes) <= set(new.classes or ())
        ):
            return False
        topic = topics.ensure(settings.names.labeled)
        kept = replace(
            origin, offsets={p: ((at, 2**62),) for p, at in topics.starts(topic).items()}
        )
        if origin.files or not kept.covers(origin):
            raise SnapshotError(
                "other --classes need a recount, but the snapshot holds counts that the log does "
                "not: keep the classes, or accept the loss with replay --force"
            )
        log.warning("--classes has changed, so %s is counted again from its start", topic.name)
        return True


class Follower:
    """Serves the snapshot that another process writes, and reloads it when it is replaced."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._seen = settings, self._stamp(settings)
        self.status = Status(Model(settings.choices.schema(), settings.scoring))
        self.rules = settings.choices.rules()
        self._served: object = None
        if self._seen or settings.until_idle:
            self._load()
        else:
            log.warning("waiting for a snapshot at %s", settings.path)

    def tend(self) -> None:
        stamp = self._stamp(self._settings)
        if stamp and stamp != self._seen:
            self._seen = stamp
            try:
                self._load()
            except SnapshotError as error:
                log.error("going on with the model in memory: %s", error)
        if stamp and stamp == self._served:  # however old: an idle learner rewrites nothing
            self.status.saved_at = time.time()

    def _load(self) -> None:
        stored, settings = load(self._settings.path), self._settings
        settings.choices.check_against(stored.contents.schema)
        model = stored.model(settings.scoring)
        model.fit_weights()
        self.rules = settings.choices.rules(stored.rules)
        self.status.model, self.status.caught_up = model, True
        self._served = self._seen

    @staticmethod
    def _stamp(settings: Settings) -> tuple[int, float, int] | None:
        try:
            found = settings.path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime, found.st_size
