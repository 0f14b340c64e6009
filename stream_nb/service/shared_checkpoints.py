"""Checkpoints to an object that replicas share. It never goes back to knowing less."""

from enum import Enum, auto

from stream_nb.errors import SnapshotError
from stream_nb.service.background import StoreTask
from stream_nb.service.checkpoints import Checkpointer, SnapshotReloader
from stream_nb.service.health import Fault, FaultKind
from stream_nb.service.loop import Interval, ServiceSettings
from stream_nb.service.status import Status
from stream_nb.state.object_errors import StoreOutageError
from stream_nb.state.offsets import Coverage
from stream_nb.state.snapshot import Outline

RELOAD_EVERY = 2.0  # seconds; stores charge by the request


class Verdict(Enum):
    REPLACE = auto()
    UP_TO_DATE = auto()  # the stored snapshot holds all that this replica has learned
    WAIT = auto()  # it holds records that this replica has yet to read


class Referee:
    """Judges a replica's counts against a snapshot that any process may have written."""

    def __init__(self, origin: Outline | None, starts: dict[int, int]) -> None:
        """The replica began from `origin`. If it is keyed, it counts again from `starts`."""
        self._origin, self._starts = origin, starts

    def forget_origin(self) -> None:
        """A replica replaces other options once at most, so that two never take turns."""
        self._origin = None

    def judge(self, ours: Outline, theirs: Outline | None) -> Verdict:
        """Raises SnapshotError, with a reason, if the replica can never replace `theirs`."""
        if theirs is None:
            return Verdict.REPLACE
        new, old = ours.coverage, theirs.coverage
        if _same_options(ours, theirs):
            self.forget_origin()
        # The options that this replica was started to change.
        outdated = bool(self._origin and _same_options(self._origin, theirs))
        alike = _count_alike(ours, theirs)
        if alike and not outdated and _holds(old, new):
            return Verdict.UP_TO_DATE
        if old.is_blank:
            return Verdict.REPLACE
        if not new.offsets.topic_id:
            return Verdict.WAIT
        if not (alike or outdated):
            raise SnapshotError("it was written with other fields, features or options")
        if old.from_files != new.from_files:
            raise SnapshotError("it has other counts from files")
        if old.offsets.topic_id not in (None, new.offsets.topic_id):
            raise SnapshotError(f"it was learned from another topic, of id {old.offsets.topic_id}")
        old = old._replace(offsets=old.offsets.since(self._starts))
        for partition, start, end in old.offsets.without(new.offsets):
            if start < new.offsets.position(partition):
                raise SnapshotError(
                    f"it holds offsets {start} to {end - 1} of partition {partition}, "
                    "which were deleted before this replica read them"
                )
        filtered = ours.options != theirs.options
        return Verdict.WAIT if new.lacks(old, True, filtered) else Verdict.REPLACE


class SharedCheckpointer(Checkpointer):
    """Whatever the store does, the service goes on. Only a failed last checkpoint is an error."""

    def __init__(self, settings: ServiceSettings, status: Status) -> None:
        super().__init__(settings, status)
        positions = self.state.offsets.positions if self.state.options.keyed else {}
        self._referee = Referee(self._origin, {p: at.offset for p, at in positions.items()})
        self._task = StoreTask(self._try_to_save, status)

    def save(self) -> None:
        self._task.wait()
        self._share()

    def _poll_checkpoint(self) -> None:
        if self._task.is_idle() and self._checkpoint.is_due():
            self._task.start()

    def _try_to_save(self) -> None:
        fault = None
        try:
            self._share()
        except StoreOutageError:
            raise
        except SnapshotError as error:
            fault = Fault(FaultKind.SNAPSHOT_CONFLICT, str(error))
        finally:
            self._checkpoint.restart()
        self._status.set_fault("snapshot", fault)

    def _share(self) -> None:
        state, status, began = self.state, self._status, self._status.clock()
        status.snapshot_note = "a checkpoint is under way"
        ours = Outline(state.schema, state.options, state.coverage)
        # Even a replica that need not write takes a copy, for its fingerprint.
        is_new = status.caught_up and ours.coverage != self._copied
        snapshot = self._copy() if is_new else None
        verdict = Verdict.REPLACE

        def may_replace(theirs: Outline | None) -> bool:
            nonlocal verdict
            verdict = self._judge(snapshot.outline if snapshot else ours, theirs)
            return verdict is Verdict.REPLACE

        if may_replace(self._store.outline()):
            snapshot = snapshot or self._copy()
            if self._store.save_if(snapshot, may_replace):
                self._referee.forget_origin()
        if verdict is Verdict.WAIT:
            status.snapshot_note = "the snapshot holds records that this replica has yet to read"
        else:
            status.saved_at, status.snapshot_note = began, None

    def _judge(self, ours: Outline, theirs: Outline | None) -> Verdict:
        try:
            return self._referee.judge(ours, theirs)
        except SnapshotError as error:
            raise SnapshotError(
                f"{self._store} is kept, and this replica's counts are not saved, because {error}: "
                "restart the replica to take it up, or give it its own --model"
            ) from None


class SharedReloader(SnapshotReloader):
    def __init__(self, settings: ServiceSettings, status: Status) -> None:
        super().__init__(settings, status)
        self._task = StoreTask(super().poll, status)
        self._reload = Interval(RELOAD_EVERY, status.clock)

    def poll(self) -> None:
        if self._task.is_idle() and self._reload.is_due():
            self._task.start()


def _same_options(one: Outline, other: Outline) -> bool:
    return one.options == other.options and one.schema.matches(other.schema)


def _count_alike(one: Outline, other: Outline) -> bool:
    ours, theirs = one.options, other.options
    same = ours.counts_like(theirs) and ours.classes == theirs.classes
    return same and one.schema.matches(other.schema)


def _holds(stored: Coverage, ours: Coverage) -> bool:
    """Whether to write would add nothing. Tallies that depend on timing are not compared."""
    old, new = stored.offsets, ours.offsets
    return (
        (old.topic_id, stored.from_files) == (new.topic_id, ours.from_files)
        and old.covers(new)
        and all(old.position(index) >= new.position(index) for index in new.partitions)
        and stored.is_blank <= ours.is_blank
        and old.catching_up <= new.catching_up  # a scorer serves only one that has caught up
        and not (stored.window and ours.window and stored.window.newest < ours.window.newest)
    )
