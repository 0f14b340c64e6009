"""Commands that write a snapshot with no broker: `train` and `merge`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stream_nb.cli import options, unused
from stream_nb.cli.options import ParsedOptions
from stream_nb.cli.terminal import log
from stream_nb.errors import SnapshotError
from stream_nb.settings import ScoringOptions


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(allow_dash=True))
@options.model
@options.fields
@options.learning
@options.reading
@options.scoring
def train(sources: tuple[str, ...], **shared: Any) -> None:
    """Learn files or a query into a snapshot, with no broker.

    It adds to a snapshot that exists. If any row is bad, nothing is learned.

    \b
    Examples:
      stream-nb train words.csv
      stream-nb train lists/*.txt --columns text,count --label-from file
      stream-nb train sqlite:///words.db --query 'select word, type from words' \\
          --text word --label type
    """
    from stream_nb.cli import inputs
    from stream_nb.model.model import Model
    from stream_nb.overlap import consume_behind
    from stream_nb.records import strict
    from stream_nb.snapshot import Origin, Snapshot, SnapshotFile

    given = ParsedOptions(shared)
    unused.warn_for_sources(sources)
    with SnapshotFile(given.path) as file:
        stored = file.existing if file.existing and file.existing.contents.records else None
        schema, rules = inputs.settle(given.choices, stored, sources)
        if stored:
            given.choices.check_against(stored.contents.schema)
        model = stored.model(given.scoring) if stored else Model(schema, given.scoring)
        before = model.records
        chunks = inputs.read(sources, given.reading(schema, rules), "learning")
        checked = strict.examples(chunks, schema, rules, model.statistics.classes)
        consume_behind((examples for _, _, examples in checked), model.learn)
        if model.records == before:
            raise inputs.nothing_in(sources)
        model.fit_weights()
        origin = replace(stored.origin if stored else Origin(), files=True)
        if stored and origin.offsets:  # the topic is still read as it was
            rules = replace(stored.rules, max_classes=rules.max_classes)
        python = stored.python if stored else {}
        file.save(Snapshot(model.export(), rules, origin, model.weights, python))
    learned, classes = f"{model.records - before:,}", len(model.class_sizes())
    log.info("learned %s records; %s has %d classes", learned, given.path, classes)
    if classes == 1:
        log.warning("with one class, every answer is that class until another is learned")
    if given.scoring != ScoringOptions():
        log.warning("a snapshot holds only counts: give %s to predict and run too", given.scoring)


@click.command()
@click.argument("snapshots", nargs=-1, required=True, type=options.FILE)
@options.model
@options.force
def merge(snapshots: tuple[Path, ...], force: bool, **shared: Any) -> None:
    """Add snapshots together into --model.

    It refuses offsets that overlap and fields that differ.

    \b
    Example:
      stream-nb merge first.msgpack second.msgpack --model whole.msgpack
    """
    from stream_nb.classifier import saving
    from stream_nb.snapshot import Snapshot, SnapshotFile, load

    path, paths = ParsedOptions(shared).path, [each.resolve() for each in snapshots]
    if len(set(paths)) < len(paths):
        raise SnapshotError("a snapshot is given twice: its counts would overlap")
    with SnapshotFile(path) as file:
        first = load(snapshots[0])
        model, origin, rules = first.model(ScoringOptions()), first.origin, first.rules
        python = first.python
        for other in map(load, snapshots[1:]):
            if not model.schema.matches(other.contents.schema):
                raise SnapshotError(
                    f"cannot merge snapshots whose fields differ: {model.schema}; "
                    f"{other.contents.schema}"
                )
            if other.origin.offsets:
                if origin.offsets and replace(other.rules, max_classes=rules.max_classes) != rules:
                    raise SnapshotError(
                        "cannot merge snapshots that differ in --label, --format or --classes"
                    )
                rules = other.rules
            origin = origin.merged(other.origin)
            model.merge(other.contents)
            python = saving.merged_extras(python, other.python)
        old = file.existing
        if old and not force and path.resolve() not in paths and not origin.holds(old.origin):
            raise SnapshotError(
                f"{path} was kept, because it holds counts that the merge may not: give it as an "
                "input too, choose another --model, or use --force"
            )
        model.fit_weights()
        file.save(Snapshot(model.export(), rules, origin, model.weights, python))
    log.info("%s has %s records", path, f"{model.records:,}")
