"""Sources, read with progress bars and checked record by record."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from stream_nb import sources
from stream_nb.cli import terminal
from stream_nb.errors import InputError, UsageError
from stream_nb.settings import Overrides, ReadOptions, Schema
from stream_nb.snapshot import Snapshot
from stream_nb.sources import Rows, SourceOptions


def settle(
    choices: Overrides, stored: Snapshot | None, names: Sequence[str]
) -> tuple[Schema, ReadOptions]:
    """Options given, else the snapshot's, else defaults that suit the sources."""
    if stored:
        schema = choices.schema(stored.contents.schema)
        if not (choices.fields or schema.named("image")):
            for name in filter(sources.holds_images, names):
                raise UsageError(
                    f"{name} is read as images, but the snapshot was made with {schema}: "
                    "give images their own --name or --model"
                )
        return schema, choices.rules(stored.rules)
    images = bool(names) and all(map(sources.holds_images, names))
    return choices.schema(Schema.of(image="image") if images else None), choices.rules()


def read(names: Sequence[str], reading: SourceOptions, doing: str | None) -> Iterator[Rows]:
    """With no word for what it is `doing`, there is no progress bar."""
    for name in names:
        records = 0
        with _progress(name, doing) as advance:
            for rows in sources.read(name, reading):
                yield rows
                records += len(rows)
                advance(rows.done)
        if not records and len(names) > 1:
            terminal.log.warning("%s", nothing_in([name]))


def _progress(
    name: str, doing: str | None
) -> AbstractContextManager[Callable[[float | None], None]]:
    if doing is None or name == "-":
        return nullcontext(lambda _: None)
    return terminal.progress(f"{doing} {sources.shown(name)}")


def nothing_in(names: Sequence[str]) -> InputError:
    return InputError(f"there are no records in {', '.join(map(sources.shown, names))}")
