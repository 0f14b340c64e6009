"""What a running service knows about itself. The loops write it; logs and HTTP read it."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_nb.formats import reasons
from stream_nb.formats.batch import ConsumerRecords
from stream_nb.jit import Int32s, Ints
from stream_nb.model.model import ABSTENTIONS
from stream_nb.service.quality import QualityMonitor
from stream_nb.state import ModelState

LATENCY_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)  # seconds
_RECENT = 20  # rejections that are kept to be shown
STUCK_AFTER = 120.0  # seconds without a heartbeat from a loop

log = logging.getLogger(__name__)


class Rejection(NamedTuple):
    time: float  # seconds since the epoch
    stream: str  # "labeled" or "unlabeled"
    partition: int
    offset: int
    message: str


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
    lag: dict[str, dict[int, int]] = field(default_factory=dict)  # by stream, then partition
    # From a record's timestamp to its commit: a count for each bound and one beyond, and the sum.
    latencies: Ints = field(default_factory=lambda: np.zeros(len(LATENCY_BOUNDS) + 1, np.int64))
    latency_sum: float = 0.0
    aborts: int = 0
    # When the snapshot last held all that was learned, in seconds since the epoch.
    saved_at: float | None = None
    caught_up: bool = False  # with the ends of the labeled topic that were seen at the start
    halted: str | None = None  # why learning has stopped at a record
    outages: dict[str, str] = field(default_factory=dict)  # why a loop cannot reach Kafka
    heartbeats: dict[str, float] = field(default_factory=dict)  # when each loop last went round

    def heartbeat(self, loop: str) -> None:
        self.heartbeats[loop] = self.clock()

    def stuck(self) -> list[str]:
        now = self.clock()
        return [loop for loop, at in dict(self.heartbeats).items() if now - at > STUCK_AFTER]

    def snapshot_age(self) -> float | None:
        return None if self.saved_at is None else max(time.time() - self.saved_at, 0.0)

    def count_rejections(
        self, stream: str, records: ConsumerRecords, errors: Int32s, columns: Sequence[str]
    ) -> None:
        for error, count in Counter(errors.tolist()).items():
            self.rejected[stream, reasons.name(error)] += count
        recent = errors[-_RECENT:].tolist(), *records.locations[:, -_RECENT:].tolist()
        for error, partition, offset in zip(*recent, strict=True):
            message = reasons.message(error, columns)
            self.rejections.append(Rejection(time.time(), stream, partition, offset, message))

    def count_answers(self, best: Ints, timestamps: Ints) -> None:
        """Count committed predictions, given their inputs' timestamps in milliseconds."""
        self.scored += len(best)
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
        "lag": sum(sum(lags.values()) for lags in list(status.lag.values())),
        "model": state.records,
        "classes": len(state.model.class_sizes()),
    }
    if quality.accuracy is not None:
        figures["accuracy"] = round(quality.accuracy, 3)
    faults = ["halted"] * bool(status.halted)
    faults += [f"{loop} interrupted" for loop in dict(status.outages)]
    faults += [f"{loop} stuck" for loop in status.stuck()]
    faults += ["accuracy has fallen"] * quality.drifting
    line = ", ".join([*(f"{name} {value:,}" for name, value in figures.items()), *faults])
    log.log(logging.WARNING if faults else logging.INFO, line, extra={"figures": figures})
