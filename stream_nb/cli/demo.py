"""The `demo` command: the whole job, on a Kafka of its own. Its word list is model-labelled."""

import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb import limits
from stream_nb.cli import options, run, terminal, unused
from stream_nb.cli.options import ParsedOptions
from stream_nb.errors import StreamNBError

if TYPE_CHECKING:
    from stream_nb.records.values import ByteStrings
    from stream_nb.service.loop import Settings

_WORDS = Path(__file__).with_name("demo-words.tsv")
_NEVER_LEARNED = (
    "红烧排骨", "分布式数据库", "心肌炎", "黑熊", "银行利率",
    "noodle soup", "database server", "lung disease", "arctic fox", "bond market", "ภาษา",
)  # fmt: skip
_ASKED = 10
_CIRCULATING = 20_000


@click.command()
@click.argument("sources", nargs=-1, type=click.Path())
@run.http
@run.http_token
@options.fields
@options.learning
@options.reading
def demo(sources: tuple[str, ...], http: str | None, http_token: str | None, **shared: Any) -> None:
    """See it all work on a local Kafka.

    It streams labeled words, shows predictions, restarts from the snapshot, replays the topic
    and compares digests. With --http it then keeps a stream running until stopped.

    \b
    Examples:
      stream-nb demo
      stream-nb demo --http 8080
      stream-nb demo lists/*.txt --columns text,count --label-from file
    """
    from stream_nb.cli import inputs
    from stream_nb.kafka.cluster import Cluster
    from stream_nb.localkafka import LocalKafka
    from stream_nb.records import strict
    from stream_nb.service.loop import Settings
    from stream_nb.settings import Overrides, TopicNames

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinds, and so cleans up
    given, names = ParsedOptions(shared), sources or (str(_WORDS),)
    unused.warn_for_sources(names)
    if not http:
        unused.warn("without --http", "http_token")
    schema, rules = inputs.settle(given.choices, None, sources)
    rows = inputs.read(names, given.reading(schema, rules), "reading")
    chunks = [values for _, values, _ in strict.examples(rows, schema, rules)]
    if not chunks:
        raise inputs.nothing_in(names)
    choices = Overrides(
        schema.fields, schema.hash_bits, rules.label, None, rules.classes, rules.max_classes
    )
    taught, asked = _set_aside(chunks, choices.schema().named("text"), rules.label, bool(sources))
    _say("Starting Apache Kafka on loopback")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stream-nb-")))
        kafka = stack.enter_context(LocalKafka(folder / "kafka"))
        settings = Settings(
            Cluster(kafka.bootstrap), TopicNames.of("demo"), folder / "demo.msgpack", choices,
            until_idle=True,
        )  # fmt: skip
        _tour(settings, taught, asked)
        if http:
            _say("Keeping a stream of the same records running; Ctrl-C ends it")
            stop = terminal.stop_signal()
            feeder = threading.Thread(target=_circulate, args=(settings, taught, stop), daemon=True)
            feeder.start()
            try:
                run.serve(replace(settings, until_idle=False), stop, http, http_token)
            finally:
                stop.set()
                feeder.join(5)


def _set_aside(
    chunks: list[ByteStrings], texts: tuple[str, ...], label: str, own: bool
) -> tuple[list[ByteStrings], ByteStrings]:
    """What to teach and what to ask. From a user's own sources, a few records are kept back."""
    import json

    import numpy as np

    from stream_nb.records.values import ByteStrings

    records: list[dict[str, object]] = [{"text": word} for word in _NEVER_LEARNED]
    if own:
        total, first, records, kept = sum(each.records for each in chunks), 0, [], []
        picks = np.linspace(0, total, min(_ASKED, total // 5) + 2, dtype=int)[1:-1]
        for values in chunks:
            picked = np.isin(np.arange(first, first + values.records), picks)
            records += map(json.loads, values.take(picked).tolist())
            kept.append(values.take(~picked))
            first += values.records
        for record in records:
            record.pop(label, None)
        chunks, records = kept, records + [{name: _NEVER_LEARNED[-1]} for name in texts[:1]]
    return chunks, ByteStrings.of([json.dumps(record).encode() for record in records])


def _tour(settings: Settings, taught: list[ByteStrings], asked: ByteStrings) -> None:
    from stream_nb.cli import tables
    from stream_nb.cli.replay import watch
    from stream_nb.service import tailing
    from stream_nb.service.rebuild import Rebuild
    from stream_nb.service.replay import Workers
    from stream_nb.snapshot import load

    cluster, names, stop = settings.cluster, settings.names, threading.Event()
    _say(f"Sending {sum(each.records for each in taught):,} labeled records, and learning them")
    _send(settings, names.labeled, iter(taught))
    run.serve(settings, threading.Event())
    streamed = load(settings.path).contents.digest()

    _say("Restarting from the snapshot, and asking about records that it never learned")
    _send(settings, names.unlabeled, iter([asked]))
    run.serve(settings, threading.Event())
    output = tables.Output(as_table=True)
    for records in tailing.follow(cluster, names.predictions, False, True, True, stop):
        output.write(tailing.as_lines(records.values))

    _say("Replaying the topic from its start")
    rebuilt = Rebuild(cluster, names.labeled, Workers(), watch).run(None, settings.choices)
    digests = {
        "stream": streamed,
        "restart": load(settings.path).contents.digest(),
        "replay": rebuilt.contents.digest(),
    }
    for name, digest in digests.items():
        click.echo(f"{name:<8} {digest}")
    if len(set(digests.values())) > 1:
        raise StreamNBError("the digests differ")
    _say("The digests match")


def _circulate(settings: Settings, taught: list[ByteStrings], stop: threading.Event) -> None:
    """Send a few records to both topics, ten times a second."""
    import random

    from stream_nb.records.values import ByteStrings

    each = max(_CIRCULATING // len(taught), 1)
    pool = [line for values in taught for line in random.choices(values.tolist(), k=each)]

    def trickle(most: int) -> Iterator[ByteStrings]:
        while not stop.wait(0.1):
            yield ByteStrings.of(random.choices(pool, k=random.randint(1, most)))

    asking = settings, settings.names.unlabeled, trickle(40)
    threading.Thread(target=_send, args=asking, daemon=True).start()
    _send(settings, settings.names.labeled, trickle(15))


def _send(settings: Settings, name: str, chunks: Iterator[ByteStrings]) -> None:
    from stream_nb.kafka.topics import LABELED, Topics
    from stream_nb.service.sending import Sender

    # Whatever a source's records may weigh, this broker is ours to let them through.
    roomy = {"max.message.bytes": str(2 * limits.RECORD_BYTES)}
    with Topics(settings.cluster) as topics:
        topic = topics.ensure(name, roomy | (LABELED if name == settings.names.labeled else {}))
    Sender(settings.cluster, topic).stream(chunks)


def _say(step: str) -> None:
    terminal.console().print(f"\n{step}", style="bold")
