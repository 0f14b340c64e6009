"""A sliding window over the records' times, kept as buckets that are subtracted as they leave.

    bucket(t) = floor(16 t / length)

The window is the newest bucket and the sixteen before it. The newest is that of the latest record
that is not dated in the future, so it does not depend on the order of records. A bucket after it
waits outside the window. A window of rows takes a record's number as its time.
"""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from stream_nb.errors import UsageError
from stream_nb.jit import Flags, Ints
from stream_nb.model.statistics import (
    NO_BUCKET,
    BucketCopy,
    Examples,
    Statistics,
    WindowCopy,
    WindowPosition,
)
from stream_nb.settings import BUCKETS, WindowSize

type Clock = Callable[[], float]  # seconds since 1970

_NEVER = 2**62

log = logging.getLogger(__name__)


@dataclass
class Bucket:
    statistics: Statistics
    earliest: int = _NEVER  # of its records' times


class Window:
    """The buckets. `Model` keeps the sum of those that are inside."""

    def __init__(
        self, size: WindowSize, empty: Callable[[], Statistics], clock: Clock = time.time
    ) -> None:
        self.size, self._empty, self._clock = size, empty, clock
        self.newest = self._last_allowed = NO_BUCKET
        self.rows = 0  # that have been numbered
        self.late = self.early = 0  # records that were too old, or too far ahead, to be counted
        self._buckets: dict[int, Bucket] = {}
        self._is_held = self._has_warned = False

    @property
    def position(self) -> WindowPosition:
        return WindowPosition(self.size, self.newest, self.rows, self.late, self.early)

    def hold_at(self, newest: int) -> None:
        """Make this bucket the newest for good, whatever is learned. For an empty window."""
        self.newest, self._clock = newest, lambda: -_NEVER / 1000
        self._is_held = True

    def inside(self) -> list[Statistics]:
        return [self._buckets[n].statistics for n in sorted(self._buckets) if n <= self.newest]

    def records_by_bucket(self) -> dict[int, int]:
        return {number: each.statistics.records for number, each in self._buckets.items()}

    def classes(self) -> set[str]:
        return {name for each in self._buckets.values() for name in each.statistics.classes}

    def times_of(self, examples: Examples) -> Ints:
        """In a window of rows, this numbers the records."""
        if not self.size.in_rows:
            if examples.times is None:
                raise UsageError(
                    f"a window of {self.size} needs each record's time: name its field with "
                    "--event-time, or give the window as a number of rows"
                )
            return examples.times
        numbers = self.rows - 1 + (examples.labels >= 0).cumsum()
        self.rows = int(numbers[-1]) + 1 if len(numbers) else self.rows
        return numbers

    def too_early(self, times: Ints) -> Flags:
        """Whether each is more than a window ahead of the clock. Those would wait without bound."""
        # It never goes back, so that a record that was counted can always be subtracted.
        ahead = self.size.bucket(self._now()) + BUCKETS
        self._last_allowed = max(self._last_allowed, self.newest, ahead)
        return np.asarray(self.size.bucket(times) > self._last_allowed)

    def reached(self, times: Ints | None = None) -> int:
        """The newest bucket, given the clock and any more records' times."""
        now, newest = self._now(), self.newest
        for number, bucket in self._buckets.items():
            if number > newest and bucket.earliest <= now:
                newest = number
        if times is not None and len(past := times[times <= now]):
            newest = max(newest, self.size.bucket(int(past.max())))
        return newest

    def move_to(self, newest: int) -> tuple[list[Statistics], list[Statistics]]:
        """Returns the buckets that leave the window, and those that enter it."""
        before, oldest, self.newest = self.newest, newest - BUCKETS, newest
        buckets = sorted((number, each.statistics) for number, each in self._buckets.items())
        self._buckets = {n: each for n, each in self._buckets.items() if n >= oldest}
        leaving = [each for number, each in buckets if number < oldest and number <= before]
        entering = [each for number, each in buckets if max(before + 1, oldest) <= number <= newest]
        return leaving, entering

    def drop_empty(self) -> bool:
        """Forget buckets whose records have all been undone. Returns whether the newest was one.

        The newest is then the latest that is left inside, if there is any.
        """
        self._buckets = {n: each for n, each in self._buckets.items() if each.statistics.records}
        if self._is_held or self.newest == NO_BUCKET or self.newest in self._buckets:
            return False
        self.newest = max((n for n in self._buckets if n < self.newest), default=NO_BUCKET)
        return True

    def classes_after(self, examples: Examples) -> tuple[set[str], Flags]:
        """The classes that would stay if these were learned, and which of them would be late."""
        times = self.times_of(examples)
        oldest = self.reached(times[examples.labels >= 0]) - BUCKETS
        staying = (each.statistics for n, each in self._buckets.items() if n >= oldest)
        return {name for each in staying for name in each.classes}, self.size.bucket(times) < oldest

    def split(
        self, examples: Examples, times: Ints, tally: bool = True
    ) -> Iterator[tuple[int, Bucket, Examples]]:
        """The records of each bucket, with its number. Those outside all buckets are left out."""
        accepted, numbers = examples.labels >= 0, self.size.bucket(times)
        if not len(own := numbers[accepted]):
            return
        if (first := int(own.min())) == own.max() and 0 <= self.newest - first <= BUCKETS:
            yield first, self._bucket(first, int(times[accepted].min())), examples
            return
        late, early = numbers < self.newest - BUCKETS, self.too_early(times)
        if tally and not (examples.undoing or self.size.in_rows):
            self._tally(np.count_nonzero(late & accepted), np.count_nonzero(early & accepted))
        rows = np.flatnonzero(accepted & ~late & ~early)
        for number in np.unique(numbers[rows]).tolist():
            some = rows[numbers[rows] == number]
            yield number, self._bucket(number, int(times[some].min())), examples.take(some)

    def split_copy(self, other: WindowCopy) -> Iterator[tuple[int, Bucket, BucketCopy]]:
        """Another window's buckets that this one, which has moved to its newest, still holds."""
        self.rows = max(self.rows, other.position.rows)
        self.late, self.early = self.late + other.position.late, self.early + other.position.early
        for copy in other.buckets:
            if copy.number >= self.newest - BUCKETS:
                self._last_allowed = max(self._last_allowed, copy.number)
                yield copy.number, self._bucket(copy.number, copy.earliest), copy

    def export(self) -> WindowCopy:
        buckets = sorted(self._buckets.items())
        # Only a bucket that waits needs its earliest time, which may be an erased record's.
        times = [each.earliest if n > self.newest else self.size.start(n) for n, each in buckets]
        copies = [
            BucketCopy(number, earliest, each.statistics.export())
            for (number, each), earliest in zip(buckets, times, strict=True)
        ]
        return WindowCopy(self.position, copies)

    def _bucket(self, number: int, earliest: int) -> Bucket:
        if number not in self._buckets:
            self._buckets[number] = Bucket(self._empty())
        bucket = self._buckets[number]
        bucket.earliest = min(bucket.earliest, earliest)
        return bucket

    def _now(self) -> int:
        return self.rows if self.size.in_rows else int(self._clock() * 1000)

    def _tally(self, late: int | np.intp, early: int | np.intp) -> None:
        if late and not self._has_warned:
            self._has_warned = True
            log.warning(
                "some records are older than the window of %s, and count nothing", self.size
            )
        if early and not self.early:
            log.warning("records dated more than %s in the future are not counted", self.size)
        self.late, self.early = self.late + int(late), self.early + int(early)


def describe_window(position: WindowPosition | None) -> dict[str, str | int | None]:
    """For JSON. The start and end are ISO 8601, or the numbers of rows; the end is outside."""
    span = position.span if position else None
    start, end = span or (None, None)
    facts: dict[str, str | int | None] = {"window_start": start, "window_end": end}
    if position and span and not position.size.in_rows:
        facts = {name: f"{np.datetime64(at, 'ms')}Z" for name, at in zip(facts, span, strict=True)}
    return facts | {"late_records": position.late if position else None}
