"""What a running service knows about itself. The loops write it; logs and HTTP read it."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_nb.formats import reasons
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.jit import Int32s, Ints
from stream_nb.model.model import ABSTENTIONS
from stream_nb.service.fingerprint import Fingerprint
from stream_nb.service.health import Fault, FaultKind, RejectionStreak
from stream_nb.service.quality import QualityMonitor
from stream_nb.state import ModelState

LATENCY_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)  # seconds
_RECENT = 20  # rejections, and incidents, that are kept to be shown
_ADVICE_RECORDS = 100
STUCK_AFTER = 120.0  # seconds without a heartbeat from a loop
INCIDENT_HOLDS = 120.0  # seconds for which something that happened once counts as a fault

log = logging.getLogger(__name__)


class Rejection(NamedTuple):
    time: float  # seconds since the epoch
    stream: str  # "labeled" or "unlabeled"
    partition: int
    offset: int
    message: str


class Incident(NamedTuple):
    time: float  # seconds since the epoch
    fault: Fault


@dataclass
class Status:
    """Other threads change these: copy a collection, with dict() or list(), before a loop."""

    clock: Callable[[], float] = time.monotonic
    quality: QualityMonitor = field(default_factory=QualityMonitor)
    learned: int = 0
    scored: int = 0  # committed predictions, abstentions included
    abstained: Counter[str] = field(default_factory=Counter)  # by reason
    rejected: Counter[tuple[str, str]] = field(default_factory=Counter)  # by stream and reason
    rejections: deque[Rejection] = field(default_factory=lambda: deque(maxlen=_RECENT))
    streaks: dict[str, RejectionStreak] = field(
        default_factory=lambda: defaultdict(RejectionStreak)
    )
    skipped: int = 0  # offsets that expired before they were answered
    # By each stream that this process reads, then by partition; None while it is not known.
    lag: dict[str, dict[int, int] | None] = field(default_factory=dict)
    # From a record's timestamp to its commit: a count for each bound and one beyond, and the sum.
    latencies: Ints = field(default_factory=lambda: np.zeros(len(LATENCY_BOUNDS) + 1, np.int64))
    latency_sum: float = 0.0
    aborts: int = 0
    throttled_seconds: float = 0.0
    saved_at: float | None = None  # when, by `clock`, the snapshot last held all that was learned
    snapshot_location: str | None = None
    snapshot_note: str | None = None  # why it is behind, where that is no fault
    fingerprint: Fingerprint | None = None  # of the last checkpoint
    caught_up: bool = False  # with the ends of the labeled topic that were seen at the start
    progress: float = 0.0  # the share of the way to those ends
    halted: str | None = None  # why learning has stopped at a record
    outages: dict[str, Fault] = field(default_factory=dict)  # by loop
    conditions: dict[str, Fault] = field(default_factory=dict)  # lasting faults, by their subject
    incidents: deque[Incident] = field(default_factory=lambda: deque(maxlen=_RECENT))
    latest: dict[FaultKind, tuple[float, Fault]] = field(default_factory=dict)  # with its `clock`
    heartbeats: dict[str, float] = field(default_factory=dict)  # when each loop last went round

    def heartbeat(self, loop: str) -> None:
        self.heartbeats[loop] = self.clock()

    def stuck(self) -> list[str]:
        now = self.clock()
        return [loop for loop, at in dict(self.heartbeats).items() if now - at > STUCK_AFTER]

    def snapshot_age(self) -> float | None:
        return None if self.saved_at is None else self.clock() - self.saved_at

    def why_snapshot_is_old(self) -> str | None:
        """None if it only waits for the next checkpoint."""
        fault = self.conditions.get("store") or self.conditions.get("snapshot")
        return fault.message if fault else self.snapshot_note

    def total_lag(self, *streams: str) -> int | None:
        lags = [self.lag.get(stream) for stream in streams]
        known = [sum(each.values()) for each in lags if each is not None]
        return sum(known) if len(known) == len(lags) and not self.stuck() else None

    def report(self, kind: FaultKind, message: str) -> None:
        """Something that has happened once."""
        log.error("%s", message)
        self.latest[kind] = self.clock(), Fault(kind, message)
        self.incidents.append(Incident(time.time(), Fault(kind, message)))

    def set_fault(self, subject: str, fault: Fault | None, logged: bool = True) -> None:
        """Something that lasts until it is set to None."""
        if fault is None:
            self.conditions.pop(subject, None)
            return
        if logged and subject not in self.conditions:
            log.error("%s", fault.message)
        self.conditions[subject] = fault

    def faults(self) -> list[Fault]:
        """All that is wrong now, the worst first."""
        now = self.clock()
        found = [*dict(self.conditions).values(), *dict(self.outages).values()]
        found += [fault for at, fault in dict(self.latest).values() if now - at < INCIDENT_HOLDS]
        found += [Fault(FaultKind.HALTED, self.halted)] if self.halted else []
        found += [Fault(FaultKind.STUCK, f"the {loop} loop is stuck") for loop in self.stuck()]
        return sorted(dict.fromkeys(found), key=lambda fault: list(FaultKind).index(fault.kind))

    def why_not_ready(self) -> str | None:
        """A title alone, since the probe needs no token."""
        titles = [fault.summary for fault in self.faults() if not fault.kind.stays_ready]
        return titles[0] if titles else None if self.caught_up else "catching up"

    def count_rejections(
        self, stream: str, records: ConsumerRecords, errors: Int32s, columns: Sequence[str]
    ) -> None:
        streak = self.streaks[stream]
        streak.values += records.values.take(slice(_ADVICE_RECORDS - len(streak.values))).tolist()
        for error, count in Counter(errors.tolist()).items():
            self.rejected[stream, reasons.name(error)] += count
            streak.reasons[reasons.name(error), reasons.message(error, columns)] += count
        recent = errors[-_RECENT:].tolist(), *records.locations[:, -_RECENT:].tolist()
        for error, partition, offset in zip(*recent, strict=True):
            message = reasons.message(error, columns)
            self.rejections.append(Rejection(time.time(), stream, partition, offset, message))

    def count_answers(self, best: Ints, timestamps: Ints) -> None:
        """Count committed predictions, given their inputs' timestamps in milliseconds."""
        self.scored += len(best)
        if len(best):
            self.streaks["unlabeled"].end()
        for code, reason in ABSTENTIONS.items():
            self.abstained[reason] += int(np.count_nonzero(best == code))
        waits = np.maximum(time.time() - timestamps[timestamps > 0] / 1000, 0)
        bars = np.searchsorted(LATENCY_BOUNDS, waits)
        self.latencies += np.bincount(bars, minlength=len(self.latencies))
        self.latency_sum += float(waits.sum())


def log_status(status: Status, state: ModelState) -> None:
    quality = status.quality.report()
    figures: dict[str, object] = {
        "learned": status.learned,
        "scored": status.scored,
        "rejected": sum(dict(status.rejected).values()),
        "lag": status.total_lag(*status.lag),
        "model": state.records,
        "classes": len(state.model.class_sizes()),
    }
    if keys := state.keys:
        figures["keys"] = keys.live
    if window := state.window:
        figures["late"] = window.late
    if quality.accuracy is not None:
        figures["accuracy"] = round(quality.accuracy, 3)
    by_loop = FaultKind.KAFKA_OUTAGE, FaultKind.STUCK
    faults = [fault.summary for fault in status.faults() if fault.kind not in by_loop]
    if {"store", "snapshot"} & set(status.conditions) and (age := status.snapshot_age()):
        faults.append(f"the snapshot is {age:,.0f} s old")
    faults += [f"{loop} interrupted" for loop in dict(status.outages)]
    faults += [f"{loop} stuck" for loop in status.stuck()]
    faults += ["accuracy has fallen (see evaluate --in-order --compare)"] * quality.drifting
    shown = (f"{name} {'unknown' if n is None else f'{n:,}'}" for name, n in figures.items())
    line = ", ".join([*shown, *faults])
    log.log(logging.WARNING if faults else logging.INFO, "%s", line, extra={"figures": figures})
