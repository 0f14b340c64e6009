"""The `predict` command."""

import contextlib
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli import options, terminal, unused
from stream_nb.cli.options import ParsedOptions
from stream_nb.errors import InputError, SnapshotError
from stream_nb.settings import PredictionOptions, ScoringOptions

if TYPE_CHECKING:
    from stream_nb.model.model import Model
    from stream_nb.sources import Rows, SourceOptions

_CLASSES_SHOWN = 20


@click.command()
@click.argument("sources", nargs=-1, type=click.Path(allow_dash=True))
@options.model
@options.fields
@options.reading
@options.scoring
@options.answering
def predict(sources: tuple[str, ...], **shared: Any) -> None:
    """Classify files, a query or typed lines with a snapshot.

    It prints one prediction for each input, in order: a table on a terminal, otherwise JSON
    Lines. With no source it reads bare lines from stdin.

    \b
    Examples:
      stream-nb predict
      echo 红烧排骨 | stream-nb predict --top 3 --explain
      stream-nb predict new.csv --min-probability 0.9 > predictions.jsonl
    """
    from stream_nb.classifier import saving
    from stream_nb.cli import inputs
    from stream_nb.snapshot import load

    given = ParsedOptions(shared)
    unused.warn_for_sources(sources or ["-"], labeled=False)
    answering, scoring = given.answering, given.scoring
    stored = load(given.path)
    given.choices.check_against(stored.contents.schema)
    if scoring == ScoringOptions() != (saved := saving.read_extras(stored)[0]):
        terminal.log.warning("Python scored this model with %s; give those to match it", saved)
    model = stored.model(scoring)
    if not model.class_sizes():
        raise SnapshotError(f"{given.path} has learned nothing yet")
    model.fit_weights()
    reading = given.reading(*inputs.settle(given.choices, stored, sources), labeled=False)
    del stored
    if not sources and sys.stdin.isatty():
        _converse(model, reading, answering)
    else:
        doing = None if sys.stdout.isatty() else "scoring"
        _answer(model, inputs.read(sources or ["-"], reading, doing), answering)


def _answer(model: Model, chunks: Iterable[Rows], answering: PredictionOptions) -> None:
    from stream_nb.cli import tables
    from stream_nb.records import doubts, strict
    from stream_nb.records.unlabeled import Answerer
    from stream_nb.records.values import ByteStrings

    answerer, output = Answerer(model.schema, answering), tables.Output()
    wanted = list(dict.fromkeys([*model.schema.names, *answering.keep]))
    gaps, columns = doubts.Gaps(wanted), list(map(answerer.columns.index, wanted))
    for rows in chunks:
        for part, scored in answerer(model, ByteStrings.of_lines(rows.jsonl)):
            written, bad = answerer.write(scored), scored.cells.problems.nonzero()[0]
            output.write(written.data[: written.starts[bad[0]] if len(bad) else None].tobytes())
            strict.check_unlabeled(
                rows, scored.cells.problems, answerer.message, model.schema, part.start
            )
            gaps.note(scored.cells.spans[columns, :, 0].T != 0)
    gaps.warn()


def _converse(model: Model, reading: SourceOptions, answering: PredictionOptions) -> None:
    import msgspec

    from stream_nb.cli import tables
    from stream_nb.records.unlabeled import Answerer
    from stream_nb.records.values import ByteStrings
    from stream_nb.sources import parse_line

    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (gives `input` editing and history)
    answerer = Answerer(model.schema, replace(answering, top=answering.top or _CLASSES_SHOWN))
    terminal.log.info("Type %s. Ctrl-D ends.", " ".join(model.schema.names))
    while True:
        try:
            record = parse_line(input("> "), reading)
            if not record:
                continue
            ((_, scored),) = answerer(model, ByteStrings.of([msgspec.json.encode(record)]))
            if problem := int(scored.cells.problems[0]):
                raise InputError(answerer.message(problem))
            answer = msgspec.json.decode(answerer.write(scored).data.data)
            tables.show_reasoning(answer, model.class_sizes())
        except (InputError, UnicodeError) as error:
            terminal.log.error("%s", error)
        except EOFError, KeyboardInterrupt:
            click.echo()
            return
