"""Learning from Python: all of a call or none of it, and single records gathered into batches."""

import json
import os
import signal
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from stream_nb import limits
from stream_nb.classifier.containers import SLICE_RECORDS, ColumnPicker, slices
from stream_nb.classifier.labels import TaughtLabels
from stream_nb.errors import InputError
from stream_nb.formats.batch import RecordBatch
from stream_nb.formats.columns import STRING
from stream_nb.formats.python import SLICE_BYTES, PythonFormat, ValueLists, bad_record
from stream_nb.model.statistics import Examples
from stream_nb.overlap import consume_behind
from stream_nb.settings import WAS, WEIGHT
from stream_nb.state import ModelState
from stream_nb.state.model_state import first_past_class_limit

_HELD_FEATURES = 4_000_000  # a call with more is counted apart, then added
_SHORT = 100_000  # bytes of text that fit every limit, however they are folded or escaped
_SCALARS = (str, int, float, np.generic)
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)  # whose handlers commonly raise

type _Labeled = tuple[ValueLists, list[Any]]


class Learner:
    def __init__(self, state: ModelState, labels: dict[str, Any]) -> None:
        self.state, self.labels = state, TaughtLabels(labels)
        # `call_lock` admits one call at a time. `state_lock` is held only while the state is in
        # use, and never while a user's generator runs, so a fork can safely wait for it.
        self.call_lock, self.state_lock = threading.RLock(), threading.RLock()
        self._decoder, self._options = state.decoder(), state.options
        self._format = PythonFormat(state.schema, self._decoder.paths)
        self._picker = ColumnPicker(state.schema, self._format.keys)
        kinds = dict(state.schema.fields)
        self._take_text = {name for name in kinds if kinds[name] in ("text", "tokens", "category")}
        self._take_numbers = {name for name in kinds if kinds[name] in ("category", "number")}
        self._accepted: set[tuple[type, Any]] = set()  # labels known to name a class
        self._queue: list[tuple[Any, Any]] = []
        self._queued_size = 0
        _learners.add(self)

    def one(self, x: Any, y: Any) -> None:
        """Queue a record that nothing could reject; learn any other now."""
        size = self._size_if_valid(x) if isinstance(y, _SCALARS) else 0
        if size and (type(y), y) in self._accepted:
            self._queue.append((x if type(x) is str else x.copy(), y))
            self._queued_size += size
            if len(self._queue) == SLICE_RECORDS or self._queued_size > SLICE_BYTES:
                self.flush()
        else:
            self.many([x], None if y is None else [y])
            if size:
                self._accepted.add((type(y), y))

    def flush(self) -> ModelState:
        """The state, once it has learned the queued records."""
        if self._queue:
            with self.atomically():
                xs, ys = map(list, zip(*self._queue, strict=True))
                self._queue, self._queued_size = [], 0
                for batch in self._batches(iter([(self._picker.some(xs), ys)]), None, {}):
                    self.state.learn(batch)
        if self._options.needs_times:
            with self.atomically():
                self.state.advance()
        return self.state

    def many(self, xs: Any, ys: Any) -> int:
        """Nothing reaches the state until the last record is read. Returns how many there were."""
        lengths, before = self.state.schema.lengths, self.state.schema.lengths.copy()
        try:
            return self._learn_all(xs, ys)
        except InputError:  # vectors that were not learned fix no field's length
            for name in lengths.keys() - before.keys():
                del lengths[name]
            raise

    def _learn_all(self, xs: Any, ys: Any) -> int:
        state = self.flush() if self._options.window else self.state  # as rows have an order
        taught, records = dict(self.labels.by_name), 0
        classes, held, features, apart = set(state.labels), [], 0, None

        def counted(batch: RecordBatch) -> RecordBatch:
            nonlocal records
            records += len(batch.errors)
            return batch

        batches = map(counted, self._batches(self._paired(xs, ys), classes, taught))
        for batch in batches:
            held.append(batch)
            features += len(batch.features.bags.keys) + sum(v.size for v in batch.features.vectors)
            if features > _HELD_FEATURES or (len(held) > 1 and not state.records):
                apart = state.continuation()
                consume_behind(chain(held, batches), apart.learn)
        with self.atomically():
            if apart:
                state.take(apart)
            for batch in () if apart else held:
                state.learn(batch)
            if new := (taught.keys() - self.labels.by_name.keys()) & classes:
                self.labels.add({name: taught[name] for name in new})
        return records

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """Change the state, with Ctrl-C and forks put off until it is whole again."""
        pending: list[Any] = []
        handlers: dict[signal.Signals, Any] = {}
        try:
            if threading.current_thread() is threading.main_thread():
                for number in _SIGNALS:
                    if callable(handler := signal.getsignal(number)):
                        handlers[number] = handler
                        signal.signal(number, lambda *arguments: pending.append(arguments))
            with self.state_lock:
                yield
        finally:
            for number, handler in reversed(handlers.items()):
                signal.signal(number, handler)
            for number, frame in pending:
                handlers[number](number, frame)

    def _size_if_valid(self, x: Any) -> int:
        """Roughly the bytes of a record that is sure to be accepted; otherwise 0."""
        if self._options.needs_times and not _has_plain_time(x, self._options.event_time):
            return 0
        if type(x) is str:
            fits = self._picker.lone_field in self._take_text and _is_short_text(x)
            return len(x) + 1 if fits else 0
        if type(x) is not dict or WAS in x or WEIGHT in x:
            return 0
        size = 0
        for name in self.state.schema.names:
            value = x.get(name)
            if type(value) is str and name in self._take_text and _is_short_text(value):
                size += len(value) + 1
            elif type(value) in (int, float) and name in self._take_numbers:
                if not abs(value) <= limits.NUMBER:  # type: ignore[arg-type]
                    return 0
                size += 16
            elif value is not None or "." in name:
                return 0
        return size if size <= _SHORT else 0

    def _paired(self, xs: Any, ys: Any) -> Iterator[_Labeled]:
        if ys is None:
            for lists in self._picker.many(xs):
                yield lists, lists.values.get(self._options.label) or [None] * lists.records
            return
        paired = 0
        labeled = slices(ys, self._picker.size, "the labels")
        for lists, labels in zip_longest(self._picker.many(xs), labeled):
            records, given = lists.records if lists else 0, len(labels or ())
            paired += min(records, given)
            if records != given:
                short = "records" if records < given else "labels"
                raise InputError(f"each record needs one label, but the {short} end after {paired}")
            yield lists, labels

    def _batches(
        self, labeled: Iterator[_Labeled], classes: set[str] | None, taught: dict[str, Any]
    ) -> Iterator[RecordBatch]:
        """Decode and check records, adding any new `classes`, with their labels to `taught`."""
        for lists, labels in labeled:
            lists.values[self._options.label] = labels
            for rows, columns in self._format.parse(lists):
                batch = self._decoder.from_columns(columns)
                if (row := batch.first_rejected()) is not None:
                    raise bad_record(rows.start + row, self._decoder.message(batch.errors[row]))
                if classes is not None:
                    self._add_classes(batch.labeled(), classes, rows.start)
                    _note_first_labels(batch, labels, rows.start - lists.first, taught)
                yield batch

    def _add_classes(self, examples: Examples, classes: set[str], first: int) -> None:
        if classes.issuperset(examples.names):
            return
        limit = self._options.max_classes
        if (row := first_past_class_limit(examples, classes, limit)) is not None:
            raise bad_record(
                first + row,
                f"its label is one more than max_classes={limit} allows: "
                "raise that, or check that records and labels are not swapped",
            )
        counted = examples.weights != 0
        used = np.union1d(examples.labels[counted], examples.was[counted])
        classes.update(examples.names[code] for code in used[used >= 0].tolist())


def _note_first_labels(
    batch: RecordBatch, labels: list[Any], offset: int, taught: dict[str, Any]
) -> None:
    """Keep the first label given for each class. The batch starts at labels[offset]."""
    examples, column = batch.labeled(), batch.features.present.shape[1]
    if not all(map(taught.__contains__, examples.names)):
        for code, row in zip(*np.unique(examples.labels, return_index=True), strict=True):
            label, name = labels[offset + row], examples.names[code]
            if label is None:  # it was found by a path
                label = name if batch.columns.spans[column, row, 0] == STRING else json.loads(name)
            plain = label.item() if isinstance(label, np.generic) else label
            taught.setdefault(name, plain)


def _has_plain_time(x: Any, field: str | None) -> bool:
    time = x.get(field) if type(x) is dict else None
    return type(time) is datetime or (type(time) in (int, float) and abs(time) < 1e15)  # type: ignore[arg-type]


def _is_short_text(value: str) -> bool:
    try:
        return len(value.encode()) <= _SHORT
    except UnicodeEncodeError:
        return False


_learners = weakref.WeakSet[Learner]()
_forking, _held_for_fork = threading.Lock(), ExitStack()


def _before_fork() -> None:
    _held_for_fork.enter_context(_forking)
    for learner in list(_learners):
        _held_for_fork.enter_context(learner.state_lock)


def _after_fork(in_child: bool) -> None:
    for learner in _learners if in_child else ():
        learner.call_lock = threading.RLock()  # the thread that held it does not live on here
    _held_for_fork.pop_all().close()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork(in_child=False),
    after_in_child=lambda: _after_fork(in_child=True),
)
