"""A model of only the records inside a window: its statistics are the sum of those buckets."""

import time
from collections.abc import Callable, Iterable
from typing import override

import numpy as np

from stream_nb.jit import Ints
from stream_nb.model.model import Model
from stream_nb.model.sample import SampledInputs
from stream_nb.model.scorer import Scorer
from stream_nb.model.statistics import Examples, Statistics, StatisticsCopy
from stream_nb.model.window import Clock, Window
from stream_nb.settings import BUCKETS, Schema, ScoringOptions, WindowSize

_FEW_CELLS = 20_000  # a table of no more is not worth making again to free memory


class WindowedModel(Model):
    def __init__(
        self, schema: Schema, scoring: ScoringOptions, size: WindowSize, clock: Clock = time.time
    ) -> None:
        super().__init__(schema, scoring)
        self.window = Window(size, self._empty_statistics, clock)
        self._sample_is_stale = False  # it still has inputs that have left

    @override
    def learn(self, examples: Examples, tally: bool = True) -> None:
        """With `tally`, the window adds up the records that are too late or too early."""
        with self.learning_lock:
            times = self.window.times_of(examples)
            self.advance(None if examples.undoing else times[examples.labels >= 0])
            for number, bucket, part in self.window.split(examples, times, tally):
                if number <= self.window.newest:
                    super().learn(part)
                bucket.statistics.learn(part)
                self._note_waiting(number, bucket.statistics)

    def advance(self, times: Ints | None = None) -> None:
        """Move as far as the clock allows, given the records so far and any more at these times."""
        with self.learning_lock:
            self._move_to(self.window.reached(times))

    def move_back(self, remaining: Callable[[], Iterable[Examples]]) -> None:
        """If the newest bucket's records were all undone, become a model of those that remain."""
        with self.learning_lock:
            start = self.window.size.start(self.window.newest - BUCKETS)
            if self.window.drop_empty():
                for examples in remaining():
                    left_before = self.window.times_of(examples) < start
                    self.learn(examples.take(np.flatnonzero(left_before)), tally=False)

    @override
    def merge(self, other: StatisticsCopy) -> None:
        assert other.window, "only a window's buckets can be added to a window"
        with self.learning_lock:
            self._move_to(other.window.position.newest)
            for number, bucket, copy in self.window.split_copy(other.window):
                if number <= self.window.newest:
                    super().merge(copy.statistics)
                bucket.statistics.merge(copy.statistics)
                self._note_waiting(number, bucket.statistics)

    @override
    def take(self, other: Model) -> None:
        self.merge(other.export())

    @override
    def export(self) -> StatisticsCopy:
        with self.learning_lock:
            self._renew_sample()
            return super().export()._replace(window=self.window.export())

    @override
    def digest(self) -> str:
        return super().export().digest()

    @override
    def _sampled_inputs(self) -> SampledInputs:
        self._renew_sample()
        return super()._sampled_inputs()

    def _renew_sample(self) -> None:
        if self._sample_is_stale:
            self.statistics.resample(self.window.inside())
            self._sample_is_stale = False

    def _empty_statistics(self) -> Statistics:
        return Statistics(self.schema, len(self.featuriser.families))

    def _note_waiting(self, number: int, bucket: Statistics) -> None:
        """The classes of a bucket that waits outside the window count toward the limit too."""
        if number > self.window.newest:
            with self._scoring_lock:
                self._view = self._arrangement = None
                self.statistics.add_classes(bucket.classes)

    def _move_to(self, newest: int) -> None:
        if newest <= self.window.newest:
            return
        leaving, entering = self.window.move_to(newest)
        floods = self.statistics.floods if leaving else None
        if floods:  # their excess is in the buckets, and so must be in the sum
            self._discount([], 1)
        for bucket in leaving:
            self._subtract(bucket)
        for bucket in entering:
            super().merge(bucket.export())
        most_live = sum(bucket.table.cells for bucket in self.window.inside())
        mostly_dead = self.statistics.table.cells > max(2 * most_live, _FEW_CELLS)
        if mostly_dead or not self.window.classes().issuperset(self.statistics.classes):
            self._compact()
        if floods:
            self._renew_sample()
            self._discount(floods.identities.tolist(), floods.scored)

    def _subtract(self, bucket: Statistics) -> None:
        """Scoring goes on between the slices."""
        self._sample_is_stale, steps = True, self.statistics.subtract(bucket)
        while True:
            with self._scoring_lock:
                self._view = None
                if next(steps, True):
                    return

    def _compact(self) -> None:
        """Drop the cells that are at zero, and the classes that no bucket has."""
        old, new = self.statistics, self._empty_statistics()
        old.resample([])
        new.merge(old.export().without_traces())
        new.add_classes(sorted(self.window.classes()))
        new.undone, self._sample_is_stale = old.undone, True
        scorer = Scorer(new, self.featuriser.families, self.scoring)
        with self._scoring_lock:
            self.statistics, self.scorer = new, scorer
            self._view = self._arrangement = None


def new_model(
    schema: Schema, scoring: ScoringOptions, size: WindowSize | None, clock: Clock = time.time
) -> Model:
    return WindowedModel(schema, scoring, size, clock) if size else Model(schema, scoring)
