"""The `evaluate` command."""

import json
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from stream_nb.cli import options, terminal, unused
from stream_nb.cli.options import ParsedOptions

if TYPE_CHECKING:
    from stream_nb.evaluation import Batches
    from stream_nb.sources import Rows

_SOURCE = click.Path(allow_dash=True)


@click.command()
@click.argument("sources", nargs=-1, required=True, type=_SOURCE)
@click.option("--test", multiple=True, type=_SOURCE, help="Test on this source. Repeatable.")
@click.option("--compare", is_flag=True, help="Add a comparison of all event models.")
@click.option("--plot", type=options.FILE, help="Draw the results in a .png, .svg or .pdf file.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--min-probability", default=0.0, metavar="P", help="Abstain below this.")
@options.fields
@options.learning
@options.reading
@options.scoring
def evaluate(
    sources: tuple[str, ...],
    test: tuple[str, ...],
    compare: bool,
    plot: Path | None,
    as_json: bool,
    **shared: Any,
) -> None:
    """Train afresh and measure the result. No snapshot is read or written.

    Without --test, a fifth of the inputs is held out, chosen by their content.

    \b
    Examples:
      stream-nb evaluate words.csv
      stream-nb evaluate train.jsonl --test test.jsonl --json
      stream-nb evaluate land.h5 --compare --alpha 1 --plot land.png
    """
    from stream_nb import evaluation
    from stream_nb.cli import inputs
    from stream_nb.evaluation import plots, report

    terminal.say_each_once()
    given = ParsedOptions(shared)
    unused.warn_for_sources(sources + test)
    schema, rules = inputs.settle(given.choices, None, sources)
    experiment = evaluation.Experiment(
        schema, rules, given.scoring, given.answering.min_probability, compare, curve=bool(plot)
    )
    if plot:
        plots.check(plot)
    reading = given.reading(schema, rules)
    train: Batches = partial(inputs.read, sources, reading, "reading")
    with ExitStack() as stack:
        # A split reads its sources again, which a pipe cannot do, nor a changing database.
        if not test and not all(map(_can_be_read_again, sources)):
            train = _spooled(train(), stack.enter_context(tempfile.TemporaryFile()))
        held_out = partial(inputs.read, test, reading, "testing") if test else None
        result = evaluation.evaluate(experiment, train, held_out)
    if as_json:
        click.echo(json.dumps(result.as_json()))
    else:
        report.show(result, terminal.console())
    if plot:
        plots.save(result, plot)


def _can_be_read_again(source: str) -> bool:
    # Unlike Path's methods, these accept a URL that is too long to be a file's name.
    return source != "-" and (os.path.isfile(source) or os.path.isdir(source))  # noqa: PTH112, PTH113


def _spooled(chunks: Iterable[Any], file: IO[bytes]) -> Batches:
    """Copy the chunks to a file of our own, from which they can be read many times."""
    count = 0
    for rows in chunks:
        pickle.dump(rows, file)
        count += 1

    def again() -> Iterator[Rows]:
        file.seek(0)
        return (pickle.load(file) for _ in range(count))

    return again
