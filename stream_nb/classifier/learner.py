"""Learning from Python: all of a call or none of it, and single records gathered into batches."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from stream_nb import limits
from stream_nb.classifier.columns import SLICE_RECORDS, Splitter, ValueLists, refusal, slices
from stream_nb.classifier.encoding import SLICE_BYTES, Encoder
from stream_nb.classifier.labels import note_first
from stream_nb.errors import InputError
from stream_nb.model.model import Model
from stream_nb.model.statistics import Examples
from stream_nb.overlap import consume_behind
from stream_nb.records.labeled import LabeledReader
from stream_nb.settings import WAS, WEIGHT, ReadOptions

_HELD_FEATURES = 4_000_000  # a call with more is counted apart, then added
_SHORT = 100_000  # bytes of text that fit every limit, however they are folded or escaped
_SCALARS = (str, int, float, np.generic)

Batch = tuple[ValueLists, list[Any]]  # records and their labels


class Learner:
    def __init__(self, model: Model, rules: ReadOptions, labels: dict[str, Any]) -> None:
        self.model, self.labels = model, labels  # labels as taught, by class name
        self._rules, self._reader = rules, LabeledReader(model.schema, rules)
        self._split = Splitter(model.schema, self._reader.columns)
        self._encode = Encoder(model.schema, self._reader.columns)
        kinds = dict(model.schema.fields)
        self._worded = {name for name in kinds if kinds[name] not in ("image", "number")}
        self._numeric = {name for name in kinds if kinds[name] in ("category", "number")}
        self._accepted: set[tuple[type, Any]] = set()  # labels known to name a class
        self._queue: list[Any] = []
        self._queued_labels: list[Any] = []
        self._queued_size = 0

    def one(self, x: Any, y: Any) -> None:
        """Queue a record that nothing could reject; learn any other now."""
        size = self._sure_size(x) if isinstance(y, _SCALARS) else 0
        if size and (type(y), y) in self._accepted:
            self._queue.append(x if type(x) is str else x.copy())
            self._queued_labels.append(y)
            self._queued_size += size
            if len(self._queue) == SLICE_RECORDS or self._queued_size > SLICE_BYTES:
                self.flush()
        else:
            self.many([x], None if y is None else [y])
            if size:
                self._accepted.add((type(y), y))

    def flush(self) -> None:
        if self._queue:
            batch = self._split.some(self._queue), self._queued_labels
            self._queue, self._queued_labels, self._queued_size = [], [], 0
            self._learn(iter([batch]))

    def many(self, xs: Any, ys: Any) -> int:
        """Returns how many records there were."""
        return self._learn(self._batches(xs, ys))

    def _sure_size(self, x: Any) -> int:
        """Roughly the bytes of a record that is sure to be accepted; otherwise 0."""
        if type(x) is str:
            return len(x) + 1 if self._split.bare in self._worded and _is_short_text(x) else 0
        if type(x) is not dict or WAS in x or WEIGHT in x:
            return 0
        size = 0
        for name in self.model.schema.names:
            value = x.get(name)
            if type(value) is str and name in self._worded and _is_short_text(value):
                size += len(value) + 1
            elif type(value) in (int, float) and name in self._numeric:
                if not abs(value) <= limits.NUMBER:  # type: ignore[arg-type]
                    return 0
                size += 16
            elif value is not None:
                return 0
        return size if size <= _SHORT else 0

    def _batches(self, xs: Any, ys: Any) -> Iterator[Batch]:
        if ys is None:
            for columns in self._split.many(xs):
                yield columns, columns.values.get(self._rules.label) or [None] * columns.records
            return
        paired = 0
        labeled = slices(ys, self._split.size, "the labels")
        for columns, labels in zip_longest(self._split.many(xs), labeled):
            records, given = columns.records if columns else 0, len(labels or ())
            paired += min(records, given)
            if records != given:
                short = "records" if records < given else "labels"
                raise InputError(f"each record needs one label, but the {short} end after {paired}")
            yield columns, labels

    def _learn(self, batches: Iterator[Batch]) -> int:
        """Nothing reaches the model until the last record has been read."""
        classes, taught = set(self.model.statistics.classes), dict(self.labels)
        held: list[Examples] = []
        read, features, before = self._lessons(batches, classes, taught), 0, self.model.records
        for examples in read:
            held.append(examples)
            features += len(examples.features.bags.keys)
            if features > _HELD_FEATURES or (len(held) > 1 and not before):
                apart = Model(self.model.schema, self.model.scoring)
                consume_behind(chain(held, read), apart.learn)
                self.model.take(apart)
                break
        else:
            for examples in held:
                self.model.learn(examples)
        for name in (taught.keys() - self.labels.keys()) & classes:
            self.labels[name] = taught[name]
        return self.model.records - before

    def _lessons(
        self, batches: Iterator[Batch], classes: set[str], taught: dict[str, Any]
    ) -> Iterator[Examples]:
        """Read and check records, adding their classes to `classes` and labels to `taught`."""
        for columns, labels in batches:
            columns.values[self._rules.label] = labels
            for rows, cells in self._encode(columns):
                examples, problems = self._reader.from_cells(cells)
                if np.count_nonzero(problems):
                    row = int(np.flatnonzero(problems)[0])
                    raise refusal(rows.start + row, self._reader.message(int(problems[row])))
                if not classes.issuperset(examples.names):
                    self._admit(examples, classes, rows.start)
                note_first(taught, examples, labels, rows.start - columns.first)
                yield examples

    def _admit(self, examples: Examples, classes: set[str], first: int) -> None:
        if (row := self._reader.first_past_limit(examples, classes)) is not None:
            raise refusal(
                first + row,
                f"its label is one more than max_classes={self._rules.max_classes} allows: "
                "raise that, or check that records and labels are not swapped",
            )
        counted = examples.weights != 0
        used = np.union1d(examples.labels[counted], examples.was[counted])
        classes.update(examples.names[code] for code in used[used >= 0].tolist())


def _is_short_text(value: str) -> bool:
    try:
        return len(value.encode()) <= _SHORT
    except UnicodeEncodeError:
        return False
