"""Reading records from files, where one bad record refuses the whole job."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Protocol, TypeVar

from stream_nb.errors import InputError
from stream_nb.jit import Int32s
from stream_nb.model.tally import Lessons
from stream_nb.records.labeled import LabeledReader
from stream_nb.records.values import Values
from stream_nb.settings import Rules, Schema


class Batch(Protocol):
    @property
    def jsonl(self) -> bytes: ...

    def where(self, index: int) -> str: ...


AnyBatch = TypeVar("AnyBatch", bound=Batch)


def check(batch: Batch, found: Int32s, message: Callable[[int], str], first: int = 0) -> None:
    """Refuse the first record that has a problem; `found` starts at record `first`."""
    for row in found.nonzero()[0][:1].tolist():
        raise InputError(f"{batch.where(first + row)}: {message(int(found[row]))}")


def lessons(
    batches: Iterable[AnyBatch], schema: Schema, rules: Rules, classes: Collection[str] = ()
) -> Iterator[tuple[AnyBatch, Values, Lessons]]:
    """Labeled records, until one is bad or has a label too many after the known `classes`."""
    reader, known = LabeledReader(schema, replace(rules, format="json")), set(classes)
    for batch in batches:
        values = Values.of_lines(batch.jsonl)
        taught, found = reader(values)
        if (row := reader.first_past_limit(taught, known)) is not None:
            raise InputError(
                f"{batch.where(row)}: there are more than {rules.max_classes:,} classes. If the "
                "wrong column is read as the label, give --label, or name the columns with "
                "--columns, such as --columns label,text; otherwise raise --max-classes"
            )
        check(batch, found, reader.message)
        known.update(taught.names)
        yield batch, values, taught
