"""The commands that need no broker."""

import contextlib
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli import options, terminal
from stream_nb.cli.help import Command
from stream_nb.cli.options import ParsedOptions
from stream_nb.cli.terminal import log
from stream_nb.errors import InputError, UsageError
from stream_nb.settings import PredictionOptions, ScoringOptions

if TYPE_CHECKING:
    from stream_nb.sources import SourceOptions
    from stream_nb.state import ModelState

_CLASSES_SHOWN = 20


@click.command(cls=Command)
@click.argument("sources", nargs=-1, required=True, type=options.SOURCE)
@options.model
@options.fields
@options.learning
@options.window
@options.source
@options.scoring
def train(sources: tuple[str, ...], **shared: Any) -> None:
    """Learn files or a query into a snapshot, with no broker.

    \b
    Examples:
      stream-nb train words.csv
      stream-nb train lists/*.txt --columns text,count --label-from file
      stream-nb train sqlite:///words.db --query 'select word, type from words' \\
          --text word --label type

    It adds to a snapshot that exists. If any row is bad, nothing is learned.
    """
    from stream_nb.jobs import offline

    parsed = ParsedOptions(shared)
    state, learned = offline.train(parsed.store, parsed.inputs(sources), parsed.scoring)
    classes = len(state.model.class_sizes())
    log.info("learned %s records; %s has %d classes", f"{learned:,}", parsed.store, classes)
    if state.window:
        log.info("its window holds %s records", f"{state.records:,}")
    if classes == 1:
        log.warning("with one class, every answer is that class until another is learned")
    if parsed.scoring != ScoringOptions():
        log.warning("a snapshot holds only counts: give %s to predict and run too", parsed.scoring)


@click.command(cls=Command)
@click.argument("sources", nargs=-1, type=options.SOURCE)
@options.model
@options.fields
@options.source
@options.scoring
@options.prediction
def predict(sources: tuple[str, ...], **shared: Any) -> None:
    """Classify files, a query or typed lines with a snapshot.

    \b
    Examples:
      stream-nb predict
      echo 红烧排骨 | stream-nb predict --top 3 --explain
      stream-nb predict new.csv --min-probability 0.9 > predictions.jsonl

    It prints one prediction for each input, in order: a table on a terminal, otherwise JSON
    Lines. With no source it reads bare lines from stdin.
    """
    from stream_nb.cli.output import PredictionPrinter
    from stream_nb.jobs import offline
    from stream_nb.jobs.inputs import no_progress

    parsed, printer = ParsedOptions(shared), PredictionPrinter()
    inputs, prediction = parsed.inputs(sources or ["-"], labeled=False), parsed.prediction
    state, inputs = offline.open_for_predicting(parsed.store, inputs, parsed.scoring)
    if parsed.scoring == ScoringOptions() != state.python.scoring:
        log.warning(
            "Python scored this model with %s; give those to match it", state.python.scoring
        )
    if not sources and sys.stdin.isatty():
        _prompt(state, inputs.options, prediction)
        return
    if sys.stdout.isatty():  # the table shows the progress
        inputs = replace(inputs, progress=no_progress)
    chunks = inputs.read(inputs.options.schema, state.options, "scoring")
    for lines in offline.predict(state, chunks, prediction):
        printer.write(lines)


def _prompt(state: ModelState, source: SourceOptions, prediction: PredictionOptions) -> None:
    from stream_nb.byte_strings import ByteStrings
    from stream_nb.cli.output import show_reasoning
    from stream_nb.formats.predictions import Predictor
    from stream_nb.sources import parse_line

    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (gives `input` editing and history)
    predictor = Predictor(state.schema, replace(prediction, top=prediction.top or _CLASSES_SHOWN))
    log.info("Type %s. Ctrl-D ends.", " ".join(state.schema.names))
    while True:
        try:
            if not (record := parse_line(input("> "), source)):
                continue
            ((_, answer),) = predictor(state.model, ByteStrings.of([json.dumps(record).encode()]))
            if error := answer.batch.errors[0]:
                raise InputError(predictor.decoder.message(error))
            line = predictor.encode(answer).data.tobytes()
            show_reasoning(json.loads(line), state.model.class_sizes())
        except (InputError, UnicodeError) as failure:
            log.error("%s", failure)
        except EOFError, KeyboardInterrupt:
            click.echo()
            return


@click.command(cls=Command)
@click.argument("sources", nargs=-1, type=options.SOURCE)
@click.option("--test", multiple=True, type=options.SOURCE, help="Test on this source. Repeatable.")
@click.option("--in-order", is_flag=True, help="Test each record, then learn it.")
@click.option(
    "--compare", is_flag=True, help="Compare all event models; with --in-order, several windows."
)
@click.option("--plot", type=options.FILE, help="Draw the results in a .png, .svg or .pdf file.")
@click.option("--positive", metavar="CLASS", help="Measure how well this class is ranked.")
@click.option(
    "--target-precision", type=float, metavar="P", help="Find the --threshold that gives it this."
)
@options.as_json
@options.model
@options.decision
@options.fields
@options.learning
@options.window
@options.source
@options.scoring
def evaluate(
    sources: tuple[str, ...], test: tuple[str, ...], plot: Path | None, **shared: Any
) -> None:
    """Train afresh and measure the result, or test a snapshot. Nothing is saved.

    \b
    Examples:
      stream-nb evaluate words.csv
      stream-nb evaluate train.jsonl --test test.jsonl --json
      stream-nb evaluate --model spam.msgpack --test new.csv --positive spam
      stream-nb evaluate history.csv --in-order --compare
      stream-nb evaluate land.h5 --compare --alpha 1 --plot land.png

    Without --test, a fifth of the inputs is held out, chosen by their content. With --test and no
    sources to train on, the snapshot is tested.
    """
    from stream_nb.cli import plots, report
    from stream_nb.jobs.evaluate import Experiment, evaluate_inputs, evaluate_snapshot
    from stream_nb.jobs.in_order import TIME_WINDOWS, evaluate_in_order

    terminal.say_each_once()
    parsed, in_order = ParsedOptions(shared), shared["in_order"]
    if in_order and test:
        raise UsageError("--in-order tests on its sources: leave out --test")
    if not (sources or test):
        raise UsageError("name the sources to train on, or give --test to test a snapshot")
    inputs, stored = parsed.inputs(sources + test), None if sources else parsed.store.load()
    if stored:
        inputs.overrides.check_against(stored.statistics.schema)
        options.warn_unused("on a snapshot", "window", "event_time")
    else:
        options.warn_unused("with sources to train on", "model", "name")
    training = replace(inputs, names=sources or test)
    has_window = parsed["window"] not in (None, "none")
    if in_order and parsed["compare"] and parsed["event_time"] and not has_window:
        # The windows that are compared need the times.
        training = replace(training, overrides=replace(parsed.overrides, window=TIME_WINDOWS[0]))
    schema, reading = training.configuration(stored)
    wanted = parsed["compare"], bool(plot), parsed["positive"], parsed["target_precision"]
    experiment = Experiment(schema, reading, parsed.scoring, parsed.prediction, *wanted)
    if plot:
        plots.check(plot)
    if stored:
        result = evaluate_snapshot(experiment, stored, inputs)
    elif in_order:
        chunks = training.read(schema, reading, "testing")
        result = evaluate_in_order(experiment, reading.window if has_window else None, chunks)
    else:
        result = evaluate_inputs(experiment, training, replace(inputs, names=test))
    if parsed["as_json"]:
        click.echo(json.dumps(result.as_json()))
    else:
        report.show(result, terminal.console())
    if plot:
        plots.save(result, plot)


@click.command(cls=Command)
@click.argument("snapshots", nargs=-1, required=True, type=options.SNAPSHOT)
@options.model
@options.max_classes
@options.force
def merge(snapshots: tuple[str, ...], force: bool, **shared: Any) -> None:
    """Add snapshots together into --model.

    \b
    Example:
      stream-nb merge first.msgpack second.msgpack --model whole.msgpack

    It refuses offsets that overlap and fields that differ.
    """
    from stream_nb.jobs import offline
    from stream_nb.state import SnapshotStore

    parsed = ParsedOptions(shared)
    state = offline.merge(
        list(map(SnapshotStore, snapshots)), parsed.store, parsed.overrides, force
    )
    log.info("%s has %s records", parsed.store, f"{state.records:,}")


@click.command(cls=Command)
@click.argument("sources", nargs=-1, type=options.SOURCE)
@click.option(
    "--top-features", is_flag=True, help="Name the features that speak most for each class."
)
@click.option(
    "--per-class",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    metavar="N",
    help="How many.",
)
@options.as_json
@options.model
@options.source
def inspect(sources: tuple[str, ...], top_features: bool, as_json: bool, **shared: Any) -> None:
    """Show what a snapshot holds.

    \b
    Examples:
      stream-nb inspect --model words.msgpack --json
      stream-nb inspect --top-features words.csv

    A snapshot has only hashes of features, so --top-features takes their words from sources.
    """
    from stream_nb.cli.output import show_snapshot, show_top_features
    from stream_nb.jobs import offline
    from stream_nb.jobs.top_features import name_top_features

    if top_features and not sources:
        raise UsageError("--top-features needs a source, such as the file that was learned")
    if sources and not top_features:
        raise UsageError("sources are for --top-features; name a snapshot with --model")
    parsed = ParsedOptions(shared)
    facts = offline.inspect(snapshot := parsed.store.load())
    if top_features:
        inputs = parsed.inputs(sources, labeled=False)
        chunks = inputs.read(*inputs.configuration(snapshot), "reading")
        facts["top_features"] = name_top_features(snapshot.statistics, chunks, parsed["per_class"])
    else:
        reading = "per_class", "columns", "label_from", "encoding", "query"
        options.warn_unused("without --top-features", *reading)
    if as_json:
        click.echo(json.dumps(facts))
        return
    show_snapshot(facts)
    if top_features:
        show_top_features(facts["top_features"])
