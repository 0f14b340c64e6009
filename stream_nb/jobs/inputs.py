"""Reading a job's sources, where one bad record refuses the whole job."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from stream_nb import sources
from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import InputError, UsageError
from stream_nb.formats import advice, reasons
from stream_nb.formats.batch import RecordBatch
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.settings import Overrides, ReadOptions, Schema
from stream_nb.sources import Rows, SourceOptions
from stream_nb.state import Snapshot
from stream_nb.state.model_state import first_past_class_limit

# Given a description of some work, it yields a function that takes the fraction done, if known.
type Progress = Callable[[str], AbstractContextManager[Callable[[float | None], None]]]

_ADVICE_RECORDS = 100
_SHOWN = 40  # characters of a bad value

log = logging.getLogger(__name__)


def no_progress(_: str) -> AbstractContextManager[Callable[[float | None], None]]:
    return nullcontext(lambda _: None)


@dataclass(frozen=True)
class Inputs:
    """The sources that a command names, and how they are read."""

    names: Sequence[str]
    overrides: Overrides
    options: SourceOptions  # its schema and label are settled by `configuration`
    progress: Progress = no_progress

    def configuration(self, stored: Snapshot | None = None) -> tuple[Schema, ReadOptions]:
        """The options given, else the snapshot's, else defaults that suit the sources."""
        images = list(filter(sources.holds_images, self.names))
        if not stored:
            default = Schema.of(image="image") if len(images) == len(self.names) else Schema()
            return self.overrides.apply((default, ReadOptions()))
        schema, options = self.overrides.apply(stored.configuration)
        if images and not (self.overrides.fields or schema.named("image")):
            raise UsageError(
                f"{images[0]} is read as images, but the snapshot was made with {schema}: "
                "give images their own --name or --model"
            )
        return schema, options

    def read(self, schema: Schema, options: ReadOptions, doing: str) -> Iterator[Rows]:
        keep = self.options.keep
        if self.options.labeled and options.event_time:
            keep += (options.event_time,)
        wanted = replace(self.options, schema=schema, label=options.label, keep=keep)
        for name in self.names:
            progress, records = no_progress if name == "-" else self.progress, 0
            with progress(f"{doing} {sources.shown(name)}") as show:
                for rows in sources.read(name, wanted):
                    yield rows
                    records += len(rows)
                    show(rows.done)
            if not records and len(self.names) > 1:
                log.warning("there are no records in %s", sources.shown(name))

    def empty_error(self) -> InputError:
        shown = ", ".join(map(sources.shown, self.names))
        return InputError(f"there are no records in {shown}")


def labeled_batches(
    chunks: Iterable[Rows], schema: Schema, options: ReadOptions, labels: Collection[str] = ()
) -> Iterator[tuple[Rows, RecordBatch]]:
    """Decode records until one is bad, or has a label too many after the known `labels`.

    For a keyed model a record may have no label, unless the label's name looks mistyped.
    """
    decoder, known = RecordDecoder(schema, replace(options, format="json")), set(labels)
    unfilled, before = advice.UnfilledFields(decoder.names[: len(schema.names)]), len(known)
    for rows in chunks:
        batch = decoder(ByteStrings.of_lines(rows.jsonl))
        examples = batch.labeled()
        if (row := first_past_class_limit(examples, known, options.max_classes)) is not None:
            raise InputError(
                f"{rows.where(row)}: there are more than {options.max_classes:,} classes. If the "
                "wrong column is read as the label, give --label, or name the columns with "
                "--columns, such as --columns label,text; otherwise raise --max-classes"
            )
        if options.keyed and (examples.names or len(known) > before or _names_label(rows, options)):
            batch.errors[batch.errors == reasons.NO_LABEL | len(schema.names) << 8] = 0
        if (row := batch.first_rejected()) is not None:
            none_fit = bool(batch.errors.all()) and not unfilled.records
            hint = _hint(rows, batch, row, decoder, none_fit)
            raise InputError(f"{rows.where(row)}: {decoder.message(batch.errors[row])}{hint}")
        known.update(examples.names)
        unfilled.observe(batch.features.present)
        yield rows, batch
    unfilled.warn()
    advice.warn_of_similar_labels(known)
    advice.warn_of_unique_labels(len(known) - before, unfilled.records)


def check_unlabeled(rows: Rows, batch: RecordBatch, decoder: RecordDecoder, first: int = 0) -> None:
    """Refuse the first bad record of a batch that starts at record `first` of `rows`."""
    if (row := batch.first_rejected()) is not None:
        message = decoder.message(batch.errors[row])
        if batch.errors[row] == reasons.NO_FIELDS:
            has = _its_fields(rows.jsonl.split(b"\n")[first + row])
            message += f"{has}; the model reads {advice.listed(decoder.schema.names)}"
        raise InputError(f"{rows.where(first + row)}: {message}")


def _names_label(rows: Rows, options: ReadOptions) -> bool:
    return options.label in advice.fields_of(rows.jsonl.partition(b"\n")[0])


def _hint(rows: Rows, batch: RecordBatch, row: int, decoder: RecordDecoder, none_fit: bool) -> str:
    """What a bad record holds. Other options are suggested only if no record fits these."""
    code, column = reasons.split(int(batch.errors[row]))
    if code in (reasons.BAD_NUMBER, reasons.BAD_WEIGHT, reasons.BAD_TIME, reasons.OTHER_CLASS):
        return f"; it is {batch.columns.values(column)[row].decode()[:_SHOWN]!r}"
    records = rows.jsonl.split(b"\n")[row : row + _ADVICE_RECORDS]
    names = advice.fields_of(records[0])
    lacks_label = code == reasons.NO_LABEL and decoder.options.label not in names
    if not (names and (lacks_label or code == reasons.NO_FIELDS)):
        return ""
    if none_fit:
        return f"; {advice.suggest_options(records, decoder.options, 'the records')}"
    return _its_fields(records[0])


def _its_fields(record: bytes) -> str:
    names = advice.fields_of(record)
    return f"; it has {advice.listed(names)}" if names else ""
