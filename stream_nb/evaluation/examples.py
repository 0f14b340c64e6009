"""Labeled records, read as often as needed, and the fifth of them that is held out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import InputError
from stream_nb.jit import Flags
from stream_nb.model.tally import Lessons
from stream_nb.records.labeled import LabeledReader
from stream_nb.records.values import Values

_LISTED = 100_000  # distinct inputs, up to which the held-out share is exact


class Batch(Protocol):
    @property
    def jsonl(self) -> bytes: ...

    def where(self, index: int) -> str: ...


Batches = Callable[[], Iterable[Batch]]  # each call starts again from the first record


def read(batches: Batches, reader: LabeledReader) -> Iterator[Lessons]:
    """The lessons of each batch. A bad record, or one class too many, ends the reading."""
    classes: set[str] = set()
    for batch in batches():
        lessons, problems = reader(Values.of_lines(batch.jsonl))
        for row in np.flatnonzero(problems)[:1].tolist():
            raise InputError(f"{batch.where(row)}: {reader.message(problems[row])}")
        if (past := reader.first_past_limit(lessons, classes)) is not None:
            raise InputError(
                f"{batch.where(past)}: more than {reader.rules.max_classes:,} classes; "
                "check --label and --columns, or raise --max-classes"
            )
        classes.update(lessons.names)
        yield lessons


class Split:
    """Holds out the fifth of the distinct inputs that have the lowest hashes.

    Equal inputs so fall on one side, and the order of the records changes nothing.
    """

    def __init__(self, lessons: Iterable[Lessons]) -> None:
        hashes = np.empty(0, np.uint64)
        for each in lessons:
            hashes = np.union1d(hashes, scatter(each))
            if len(hashes) > _LISTED:  # so many that chance alone gives a fifth
                self._bound = np.uint64((1 << 64) // 5)
                return
        if len(hashes) < 2:
            raise InputError(
                "fewer than two distinct inputs cannot be split: add records, or give --test"
            )
        self._bound = hashes[max(round(len(hashes) / 5), 1)]

    def holds_out(self, lessons: Lessons) -> Flags:
        return scatter(lessons) < self._bound


def scatter(lessons: Lessons) -> NDArray[np.uint64]:
    """A hash of each input, unrelated to the order by which self-weighting picks its sample."""
    return lessons.features.identities().view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
