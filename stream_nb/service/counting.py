"""Counting a labeled topic into a model, while keeping the offsets that the counts cover."""

import logging
from typing import NamedTuple

import numpy as np

from stream_nb.errors import SnapshotError
from stream_nb.jit import Int32s
from stream_nb.kafka.incoming import Records
from stream_nb.kafka.topics import Topic
from stream_nb.model.model import Model
from stream_nb.model.statistics import Examples
from stream_nb.records.labeled import LabeledReader
from stream_nb.settings import ReadOptions
from stream_nb.snapshot import Origin, Snapshot

log = logging.getLogger(__name__)


class Step(NamedTuple):
    """A chunk that has been read, and not yet counted."""

    records: Records
    examples: Examples
    problems: Int32s
    halt: str | None = None  # why the chunk was cut short


class Ledger:
    """A model and its origin, which change together."""

    def __init__(self, model: Model, rules: ReadOptions, origin: Origin) -> None:
        self.model, self.origin = model, origin
        self.reader = LabeledReader(model.schema, rules)

    def read(self, records: Records) -> Step:
        return Step(records, *self.reader(records.values))

    def within_limit(self, step: Step) -> Step:
        """Cut a step short at a class too many. All earlier steps must have been counted."""
        records, examples, found, _ = step
        row = self.reader.first_past_limit(examples, self.model.statistics.classes)
        if row is None:
            return step
        partition, offset = records.places[:, row].tolist()
        halt = (
            f"learning has halted at {self.origin.topic} partition {partition} offset {offset}, "
            f"whose label would make more than {self.reader.rules.max_classes:,} classes: raise "
            "--max-classes, or list the real ones with --classes"
        )
        return Step(records.take(slice(0, row)), examples.take(np.arange(row)), found[:row], halt)

    def count(self, step: Step) -> None:
        with self.model.learning_lock:
            self.model.learn(step.examples)
            for partition, position in step.records.positions.items():
                self.origin = self.origin.extended(
                    partition, self.origin.position(partition), position
                )

    def snapshot(self, python: dict[str, object] | None = None) -> Snapshot:
        with self.model.learning_lock:
            self.model.fit_weights()
            contents, weights = self.model.export(), self.model.weights
            return Snapshot(contents, self.reader.rules, self.origin, weights, python or {})


def check_topic(origin: Origin, topic: Topic | None) -> None:
    if topic is None or origin.topic_id not in (None, topic.id):
        now = f"{topic.name} now has id {topic.id}" if topic else "it has been deleted"
        raise SnapshotError(
            f"the model was learned from topic {origin.topic} with id {origin.topic_id}, but "
            f"{now}: use another --model, or rebuild this one with replay --force"
        )


def bridge_gaps(origin: Origin, starts: dict[int, int], accept_gap: bool) -> Origin:
    """An origin that goes on from `starts` or later in every partition."""
    for partition, start in starts.items():
        if (position := origin.position(partition)) < start:
            gap = f"offsets {position} to {start - 1} of {origin.topic} partition {partition}"
            if not accept_gap:
                raise SnapshotError(
                    f"the log has a gap: {gap} were deleted before this model learned them. "
                    "Restore a later snapshot, or go on without them with --accept-gap"
                )
            log.warning("going on without %s", gap)
        if position < start or partition not in origin.offsets:
            origin = origin.extended(partition, start, start)
    return origin
