"""What a running service knows about itself. The loops write it; logs and HTTP read it."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_nb.features import problems
from stream_nb.jit import Int32s, Ints
from stream_nb.model.model import ABSTENTIONS, Model
from stream_nb.service.quality import Quality

LATENCY_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)  # seconds
STUCK_AFTER = 120.0  # seconds without a turn of a loop


class Rejection(NamedTuple):
    time: float  # seconds since the epoch
    stream: str  # "labeled" or "unlabeled"
    partition: int
    offset: int
    message: str


@dataclass
class Status:
    """Other threads change these: copy a collection, with dict() or list(), before a loop."""

    model: Model  # replaced when a snapshot is reloaded
    clock: Callable[[], float] = time.monotonic
    quality: Quality = field(default_factory=Quality)
    learned: int = 0
    scored: int = 0  # committed predictions, abstentions included
    abstained: Counter[str] = field(default_factory=Counter)  # by reason
    rejected: Counter[tuple[str, str]] = field(default_factory=Counter)  # by stream and reason
    rejections: deque[Rejection] = field(default_factory=lambda: deque(maxlen=20))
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
    turns: dict[str, float] = field(default_factory=dict)  # when each loop last went round

    def turn(self, loop: str) -> None:
        self.turns[loop] = self.clock()

    def stuck(self) -> list[str]:
        return [loop for loop, at in dict(self.turns).items() if self.clock() - at > STUCK_AFTER]

    def note_rejections(
        self, stream: str, found: Int32s, places: Ints, message: Callable[[int], str]
    ) -> None:
        """`places` is [partition or offset, record], for records that all have a problem."""
        for problem, count in Counter(found.tolist()).items():
            self.rejected[stream, problems.reason(problem)] += count
        for problem, (partition, offset) in zip(
            found[-20:].tolist(), places.T[-20:].tolist(), strict=True
        ):
            self.rejections.append(
                Rejection(time.time(), stream, partition, offset, message(problem))
            )

    def note_answers(self, best: Ints, timestamps: Ints) -> None:
        """Count committed predictions, given their inputs' timestamps in milliseconds."""
        self.scored += len(best)
        for code, reason in ABSTENTIONS.items():
            self.abstained[reason] += int(np.count_nonzero(best == code))
        waits = np.maximum(time.time() - timestamps[timestamps > 0] / 1000, 0)
        bars = np.searchsorted(LATENCY_BOUNDS, waits)
        self.latencies += np.bincount(bars, minlength=len(self.latencies))
        self.latency_sum += float(waits.sum())
