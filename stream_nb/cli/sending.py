"""From sources to a topic: each record is checked as the service will read it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from stream_nb import sources
from stream_nb.cli import inputs, terminal, unused
from stream_nb.cli.options import ParsedOptions
from stream_nb.errors import InputError
from stream_nb.features.cells import NESTED
from stream_nb.features.featuriser import Featuriser
from stream_nb.kafka.outgoing import Outgoing
from stream_nb.kafka.topics import LABELED, Topic, Topics
from stream_nb.records import strict
from stream_nb.records.labeled import LabeledReader
from stream_nb.records.parser import to_msgpack
from stream_nb.records.unlabeled import Answerer
from stream_nb.records.values import ByteStrings
from stream_nb.service.instance import name_for
from stream_nb.service.sending import Sender
from stream_nb.settings import PredictionOptions, ReadOptions, Schema
from stream_nb.snapshot import Snapshot, load
from stream_nb.sources import Rows


def send_sources(given: ParsedOptions, names: Sequence[str], labeled: bool) -> tuple[int, str]:
    """Returns how many records were sent, and to which topic."""
    stored = load(given.path) if given.path.exists() else None
    schema, rules = inputs.settle(given.choices, stored, names)
    unused.warn_for_sources(names, labeled)
    if rules.format == "text":
        unused.warn("with --format text, whose lines hold only the fields and the label", "keep")
    if stored and stored.contents.records:
        _compare(stored, given.path, schema, rules.label if labeled else stored.rules.label)
    with Topics(given.cluster) as topics:
        if labeled:
            topic = topics.ensure(given.names.labeled, LABELED)
            topics.warn_of_loss(topic.name)
        else:
            topic = topics.ensure(given.names.unlabeled)
    read = inputs.read(names, given.reading(schema, rules, labeled), "checking")
    chunks = (
        _for_topic(rows, values, topic, schema, rules, labeled)
        for rows, values in _checked(read, schema, rules, labeled)
    )
    sender = Sender(given.cluster, topic)
    if list(names) == ["-"]:
        return sender.stream(chunks), topic.name
    work = [topic.name, Path.cwd(), given.options["query"], *map(sources.shown, names)]
    transactional_id = f"{given.names.name}-send-{name_for(repr(work))}"
    sent = sender.whole(chunks, transactional_id, lambda: terminal.progress("sending"))
    if not sent:
        raise inputs.nothing_in(names)
    return sent, topic.name


def _compare(stored: Snapshot, path: Path, schema: Schema, label: str) -> None:
    """Warn of names that a service with this snapshot would not look for."""
    own = stored.contents.schema
    if label != stored.rules.label or not set(schema.names) <= set(own.names):
        terminal.log.warning(
            "%s reads %s --label %s; a service that runs on it will ignore other fields, and "
            "reject records that lack its own", path, own, stored.rules.label,
        )  # fmt: skip


def _checked(
    chunks: Iterable[Rows], schema: Schema, rules: ReadOptions, labeled: bool
) -> Iterator[tuple[Rows, ByteStrings]]:
    if labeled:
        yield from ((rows, values) for rows, values, _ in strict.examples(chunks, schema, rules))
        return
    answerer, featurise = Answerer(schema, PredictionOptions()), Featuriser(schema)
    for rows in chunks:
        values = ByteStrings.of_lines(rows.jsonl)
        featurise(cells := answerer.parse(values))
        strict.check_unlabeled(rows, cells.problems, answerer.message, schema)
        yield rows, values


def _for_topic(
    rows: Rows, values: ByteStrings, topic: Topic, schema: Schema, rules: ReadOptions, labeled: bool
) -> ByteStrings:
    found = np.zeros(values.records, np.int32)
    if rules.format == "msgpack":
        values = to_msgpack(values, found)
        strict.check(rows, found, lambda _: "msgpack cannot hold one of its numbers")
    elif rules.format == "text":
        values = _to_lines(rows, values, schema, rules, labeled)
    found[Outgoing.of_values(values).too_large(topic)] = 1
    limit = f"it is larger than {topic.name} accepts (max.message.bytes is {topic.batch_bytes:,})"
    strict.check(rows, found, lambda _: limit)
    return values


def _to_lines(
    rows: Rows, values: ByteStrings, schema: Schema, rules: ReadOptions, labeled: bool
) -> ByteStrings:
    reader = LabeledReader(schema, ReadOptions(rules.label))
    cells = reader.parse(values)
    names = [*schema.names, rules.label] if labeled else schema.names
    columns = [cells.values(reader.columns.index(name)) for name in names]
    lines = list(map(b"\t".join, zip(*columns, strict=True)))
    unfit = (cells.spans[-2:, :, 2] > cells.spans[-2:, :, 1]).any(axis=0)
    unfit |= (cells.spans[: len(schema.names), :, 0] == NESTED).any(axis=0)
    unfit |= [line.count(b"\t") != len(names) - 1 for line in lines]
    for row in unfit.nonzero()[0][:1].tolist():
        raise InputError(
            f"{rows.where(row)}: a bare line cannot hold a tab, a list, _weight or _was: "
            "use --format json"
        )
    return ByteStrings.of(lines)
