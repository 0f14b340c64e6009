"""The service: the two loops on their own threads, and the snapshot on the caller's."""

import hashlib
import itertools
import logging
import re
import socket
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

import filelock

from stream_nb import errors
from stream_nb.errors import OutageError, UsageError
from stream_nb.kafka.provision import check_name
from stream_nb.kafka.topics import Topics
from stream_nb.service.checkpoints import Checkpointer, SnapshotReloader
from stream_nb.service.health import FaultKind
from stream_nb.service.learning import LearningLoop
from stream_nb.service.loop import Interval, Loop, ServiceSettings
from stream_nb.service.scoring import ScoringLoop
from stream_nb.service.shared_checkpoints import SharedCheckpointer, SharedReloader
from stream_nb.service.status import Status, log_status
from stream_nb.service.warmup import warm_up
from stream_nb.service.watcher import TopicWatcher
from stream_nb.state import SnapshotStore

_REPORT_EVERY = 30.0
_START_TIMEOUT = 60.0
_GRACE = 20.0  # seconds for the loops to end, which they may not in an outage
# These arise between batches. After any other failure the counts may not match their offsets.
_SAFE_TO_SAVE = errors.BrokerError, errors.EmptyModelError, errors.MissingExtraError

log = logging.getLogger(__name__)


class Service:
    """Entering opens the snapshot and checks the broker; `run` works until `stop` is set."""

    def __init__(self, settings: ServiceSettings, stop: threading.Event | None = None) -> None:
        self._settings = settings
        self.stop, self.status = stop or threading.Event(), Status()
        self.status.snapshot_location = str(settings.store)
        self._failures: list[Exception] = []

    def __enter__(self) -> Self:
        settings = self._settings
        with ExitStack() as resources:
            self._snapshots = self._open_snapshot(resources)
            self.state = self._snapshots.state
            kinds: list[type[Loop]] = [] if settings.only == "score" else [LearningLoop]
            if settings.only != "learn":
                instance = _claim_instance(settings.instance, settings.store, resources)
                settings = replace(settings, instance=instance)
                kinds.append(ScoringLoop)
            shared = self.state, self.status, self.stop, TopicWatcher(settings.names, self.status)
            self._loops = [kind(settings, *shared) for kind in kinds]
            warm_up({field.kind for field in self.state.schema.fields}, self.state.options)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self) -> None:
        threads = [
            threading.Thread(target=self._run_loop, args=(loop,), name=loop.name, daemon=True)
            for loop in self._loops
        ]
        for thread in threads:
            thread.start()
        report = Interval(_REPORT_EVERY, self.status.clock)
        try:
            while not self.stop.is_set():
                if alive := [thread for thread in threads if thread.is_alive()]:
                    alive[0].join(0.2)
                elif self._settings.until_idle or self.stop.wait(0.2):
                    break
                self.status.heartbeat("snapshot")
                self._snapshots.poll()
                if report.is_due():
                    log_status(self.status, self.state)
        finally:
            self.stop.set()
            for thread in threads:
                thread.join(_GRACE / len(threads))
        consistent = all(isinstance(failure, _SAFE_TO_SAVE) for failure in self._failures)
        if consistent and isinstance(self._snapshots, Checkpointer):
            self._snapshots.save()
        if self._failures:
            raise self._failures[0]
        log_status(self.status, self.state)
        if self._settings.until_idle:
            self._check_outcome()

    def _check_outcome(self) -> None:
        """An exit status of 0 says that the records were dealt with."""
        status = self.status
        for stream in ("labeled", "unlabeled"):
            fault = status.conditions.get(stream)
            if fault and not status.streaks[stream].accepted:
                raise errors.LostRecordsError(fault.message)
        if status.halted:
            raise errors.TooManyClassesError(status.halted)
        _, loss = status.latest.get(FaultKind.RECORDS_LOST, (None, status.conditions.get("group")))
        if loss:
            raise errors.LostRecordsError(loss.message)

    def _open_snapshot(self, resources: ExitStack) -> Checkpointer | SnapshotReloader:
        """A cluster that answers at all gets time to replace a broker that it has lost."""
        settings, deadline = self._settings, time.monotonic() + _START_TIMEOUT
        if settings.only != "score":
            resources.enter_context(settings.store.locked())
        while True:
            try:
                self._check_names()
                shared = settings.store.is_shared
                if settings.only == "score":
                    return (SharedReloader if shared else SnapshotReloader)(settings, self.status)
                return (SharedCheckpointer if shared else Checkpointer)(settings, self.status)
            except OutageError as error:
                if isinstance(error, errors.UnreachableError) or time.monotonic() > deadline:
                    raise
                log.warning("the start is interrupted, and will be tried again: %s", error)
                if self.stop.wait(1):
                    raise

    def _check_names(self) -> None:
        """Refuse a mistyped topic before any other is made."""
        settings = self._settings
        unused = {"learn": ("unlabeled", "predictions"), "score": ("labeled",)}
        with Topics(settings.cluster) as topics:
            for role in ("labeled", "unlabeled", "predictions", "rejected"):
                if role not in unused.get(settings.only or "", ()):
                    check_name(topics, settings.names, role, reading=role.endswith("labeled"))

    def _run_loop(self, loop: Loop) -> None:
        try:
            loop.run()
        except Exception as error:
            self._failures.append(error)
            self.stop.set()


def _claim_instance(given: str | None, store: SnapshotStore, resources: ExitStack) -> str:
    """A `group.instance.id` that is never shared, and is the same after a restart.

    Replicas that serve one snapshot on one host each lock the first free number.
    """
    if given:
        if not re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,199}", given):
            raise UsageError(f"{given!r} cannot name an instance: use letters, digits and . _ -")
        return given
    path = name = store.identity
    for number in itertools.count():
        try:
            if store.is_shared:
                path = str(Path(tempfile.gettempdir(), f"stream-nb-{stable_id(name)}"))
            resources.enter_context(filelock.FileLock(f"{path}.{number}.lock", blocking=False))
            break
        except filelock.Timeout:
            continue
        except OSError as error:
            place = "in a temporary folder" if store.is_shared else f"beside {store}"
            raise UsageError(
                f"cannot keep this replica's name {place} ({error.strerror}): give --instance"
            ) from error
    return f"{stable_id(name)}-{number}"


def stable_id(work: str) -> str:
    """An id that is the same whenever this host does this work."""
    host = socket.gethostname()
    digest = hashlib.sha256(f"{host}\0{work}".encode(errors="replace")).hexdigest()
    return f"{re.sub('[^A-Za-z0-9-]', '-', host)[:60]}-{digest[:10]}"
