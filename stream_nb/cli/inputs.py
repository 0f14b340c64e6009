"""Sources, read with progress bars and checked record by record."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from stream_nb import sources
from stream_nb.cli import terminal
from stream_nb.errors import InputError
from stream_nb.jit import Int32s
from stream_nb.model.tally import Lessons
from stream_nb.records.labeled import LabeledReader
from stream_nb.records.values import Values
from stream_nb.settings import Choices, Rules, Schema
from stream_nb.snapshot import Snapshot
from stream_nb.sources import Reading, Rows


def settle(choices: Choices, stored: Snapshot | None, names: Sequence[str]) -> tuple[Schema, Rules]:
    """Options given, else the snapshot's, else defaults that suit the sources."""
    if stored:
        return choices.schema(stored.contents.schema), choices.rules(stored.rules)
    images = bool(names) and all(map(sources.holds_images, names))
    return choices.schema(Schema.of(image="image") if images else None), choices.rules()


def read(names: Sequence[str], reading: Reading, doing: str | None) -> Iterator[Rows]:
    """With no word for what it is `doing`, there is no progress bar."""
    for name in names:
        if doing is None or name == "-":
            yield from sources.read(name, reading)
            continue
        with terminal.progress(f"{doing} {sources.shown(name)}") as advance:
            for rows in sources.read(name, reading):
                yield rows
                advance(rows.done)


def check(rows: Rows, found: Int32s, message: Callable[[int], str], first: int = 0) -> None:
    """Refuse the first record that has a problem; `found` starts at row `first`."""
    for row in found.nonzero()[0][:1].tolist():
        raise InputError(f"{rows.where(first + row)}: {message(int(found[row]))}")


def lessons(
    chunks: Iterable[Rows], schema: Schema, rules: Rules, classes: Collection[str] = ()
) -> Iterator[tuple[Rows, Values, Lessons]]:
    """Labeled rows, until one is bad or has a label too many after the known `classes`."""
    reader, known = LabeledReader(schema, replace(rules, format="json")), set(classes)
    for rows in chunks:
        values = Values.of_lines(rows.jsonl)
        taught, found = reader(values)
        if (row := reader.first_past_limit(taught, known)) is not None:
            raise InputError(
                f"{rows.where(row)}: there are more than {rules.max_classes:,} different labels. "
                "If the wrong column is read as the label, name the columns with --columns, such "
                "as --columns label,text; otherwise raise --max-classes"
            )
        check(rows, found, reader.message)
        known.update(taught.names)
        yield rows, values, taught


def nothing_in(names: Sequence[str]) -> InputError:
    return InputError(f"there are no records in {', '.join(map(sources.shown, names))}")
