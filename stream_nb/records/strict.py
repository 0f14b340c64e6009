"""Reading records from files, where one bad record refuses the whole job."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import InputError
from stream_nb.features import problems
from stream_nb.model.statistics import Examples
from stream_nb.records import advice, doubts
from stream_nb.records.labeled import LabeledReader
from stream_nb.records.values import ByteStrings
from stream_nb.settings import ReadOptions, Schema

Problems = NDArray[np.int32]

_EXAMPLES = 100  # records from which options are suggested
_SHOWN = 40  # characters of a bad value


class Batch(Protocol):
    @property
    def jsonl(self) -> bytes: ...

    def where(self, index: int) -> str: ...


AnyBatch = TypeVar("AnyBatch", bound=Batch)


def check(batch: Batch, found: Problems, message: Callable[[int], str], first: int = 0) -> None:
    """Refuse the first record that has a problem; `found` starts at record `first`."""
    for row in found.nonzero()[0][:1].tolist():
        raise InputError(f"{batch.where(first + row)}: {message(int(found[row]))}")


def check_unlabeled(
    batch: Batch, found: Problems, message: Callable[[int], str], schema: Schema, first: int = 0
) -> None:
    """As `check`; a record that is meant for another model is told what this one reads."""

    def explained(problem: int) -> str:
        if problem != problems.NO_FIELDS:
            return message(problem)
        record = batch.jsonl.split(b"\n")[first + int(found.nonzero()[0][0])]
        return f"{message(problem)}{_has(record)}; the model reads {advice.listed(schema.names)}"

    check(batch, found, explained, first)


def examples[AnyBatch: Batch](
    batches: Iterable[AnyBatch], schema: Schema, rules: ReadOptions, classes: Collection[str] = ()
) -> Iterator[tuple[AnyBatch, ByteStrings, Examples]]:
    """Labeled records, until one is bad or has a label too many after the known `classes`."""
    reader, known = LabeledReader(schema, replace(rules, format="json")), set(classes)
    gaps, before = doubts.Gaps([field.name for field in schema.canonical]), len(known)
    for batch in batches:
        values = ByteStrings.of_lines(batch.jsonl)
        taught, found = reader(values)
        if (row := reader.first_past_limit(taught, known)) is not None:
            raise InputError(
                f"{batch.where(row)}: there are more than {rules.max_classes:,} classes. If the "
                "wrong column is read as the label, give --label, or name the columns with "
                "--columns, such as --columns label,text; otherwise raise --max-classes"
            )
        for row in found.nonzero()[0][:1].tolist():
            problem, none_fit = int(found[row]), bool(found.all()) and not gaps.records
            hint = _hint(problem, values.take(slice(row, row + _EXAMPLES)), reader, none_fit)
            raise InputError(f"{batch.where(row)}: {reader.message(problem)}{hint}")
        known.update(taught.names)
        gaps.note(taught.features.present)
        yield batch, values, taught
    gaps.warn()
    doubts.warn_of_twins(known)
    doubts.warn_of_lone_labels(len(known) - before, gaps.records)


def _hint(problem: int, values: ByteStrings, reader: LabeledReader, none_fit: bool) -> str:
    """What the record holds. Other options are suggested only if no record fits those in force."""
    if problem & 255 in (problems.NOT_NUMBER, problems.BAD_WEIGHT, problems.OTHER_CLASS):
        value = reader.parse(values.take(slice(1))).values(problem >> 8)[0]
        return f"; it is {value.decode()[:_SHOWN]!r}"
    if problem & 255 not in (problems.NO_FIELDS, problems.NO_LABEL):
        return ""
    records, rules = values.tolist(), reader.rules
    names = advice.fields_of(records[0])
    if not names or (problem != problems.NO_FIELDS and rules.label in names):
        return ""
    return f"; {advice.advise(records, rules, 'the records')}" if none_fit else _has(records[0])


def _has(record: bytes) -> str:
    names = advice.fields_of(record)
    return f"; it has {advice.listed(names)}" if names else ""
