"""The demo: the whole job, on a Kafka of its own. Its word list is model-labelled."""

import json
import random
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.cli import terminal
from stream_nb.cli.output import PredictionPrinter
from stream_nb.errors import StreamNBError
from stream_nb.jobs import tail
from stream_nb.jobs.inputs import Inputs, labeled_batches
from stream_nb.jobs.replay import Replay
from stream_nb.jobs.send import Sender
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.topics import LABELED, Topics
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.localkafka import LocalKafka
from stream_nb.service.loop import ServiceSettings
from stream_nb.service.service import Service
from stream_nb.settings import TopicNames
from stream_nb.state import SnapshotStore

_NEW_WORDS = ["红烧排骨", "分布式数据库", "心肌炎", "黑熊", "银行利率", "noodle soup"]
_NEW_WORDS += ["database server", "lung disease", "arctic fox", "bond market", "ภาษา"]
_ASKED = 10
_CIRCULATING = 20_000


def run_demo(
    inputs: Inputs, hold_out: bool, serve: Callable[[ServiceSettings, threading.Event], None] | None
) -> None:
    """It asks about records that are held out, or else new words. `serve` then keeps it going."""
    schema, options = inputs.configuration()
    checked = labeled_batches(inputs.read(schema, options, "reading"), schema, options)
    if not (taught := [ByteStrings.of_lines(rows.jsonl) for rows, _ in checked]):
        raise inputs.empty_error()
    asked: list[dict[str, object]] = [{"text": word} for word in _NEW_WORDS]
    if hold_out:
        taught, asked = _hold_out(taught, options.label)
        asked += [{name: _NEW_WORDS[-1]} for name in schema.named("text")[:1]]
    _say("Starting Apache Kafka on loopback")
    with (
        tempfile.TemporaryDirectory(prefix="stream-nb-") as folder,
        LocalKafka(Path(folder, "kafka")) as kafka,
    ):
        store = SnapshotStore(Path(folder, "demo.msgpack"))
        overrides = replace(inputs.overrides, fields=schema.fields)
        settings = ServiceSettings(
            Cluster(kafka.bootstrap), TopicNames.of("demo"), store, overrides
        )
        _tour(settings, taught, ByteStrings.of([json.dumps(each).encode() for each in asked]))
        if serve:
            _say("Keeping a stream of the same records running; Ctrl-C ends it")
            stop = terminal.stop_signal()
            producer = threading.Thread(
                target=_circulate, args=(settings, taught, stop), daemon=True
            )
            producer.start()
            try:
                serve(settings, stop)
            finally:
                stop.set()
                producer.join(5)


def _hold_out(
    chunks: list[ByteStrings], label: str
) -> tuple[list[ByteStrings], list[dict[str, object]]]:
    """All but a few records, and those few without their labels."""
    total, first, kept = sum(each.size for each in chunks), 0, []
    asked: list[dict[str, object]] = []
    picks = np.linspace(0, total, min(_ASKED, total // 5) + 2, dtype=int)[1:-1]
    for values in chunks:
        picked = np.isin(np.arange(first, first + values.size), picks)
        asked += map(json.loads, values.take(picked).tolist())
        kept.append(values.take(~picked))
        first += values.size
    return kept, [{key: value for key, value in each.items() if key != label} for each in asked]


def _tour(settings: ServiceSettings, taught: list[ByteStrings], asked: ByteStrings) -> None:
    def send_and_run(topic: str, chunks: list[ByteStrings]) -> str:
        _send(settings, topic, chunks)
        with Service(replace(settings, until_idle=True)) as service:
            service.run()
        return settings.store.load().statistics.digest()

    cluster, names = settings.cluster, settings.names
    _say(f"Sending {sum(each.size for each in taught):,} labeled records, and learning them")
    digests = {"stream": send_and_run(names.labeled, taught)}

    _say("Restarting from the snapshot, and asking about records that it never learned")
    digests["restart"] = send_and_run(names.unlabeled, [asked])
    printer = PredictionPrinter(as_table=True)
    for records in tail.follow(cluster, names, False, True, True, threading.Event()):
        printer.write(tail.as_lines(records.values))

    _say("Replaying the topic from its start")
    replay = Replay(cluster, names.labeled, settings.overrides, progress=terminal.progress)
    digests["replay"] = replay.rebuild(None).model.digest()
    for name, digest in digests.items():
        click.echo(f"{name:<8} {digest}")
    if len(set(digests.values())) > 1:
        raise StreamNBError("the digests differ")
    _say("The digests match")


def _circulate(settings: ServiceSettings, taught: list[ByteStrings], stop: threading.Event) -> None:
    """Send a few records to both topics, ten times a second."""
    each = max(_CIRCULATING // len(taught), 1)
    pool = [line for values in taught for line in random.choices(values.tolist(), k=each)]

    def trickle(most: int) -> Iterator[ByteStrings]:
        while not stop.wait(0.1):
            yield ByteStrings.of(random.choices(pool, k=random.randint(1, most)))

    asking = settings, settings.names.unlabeled, trickle(40)
    threading.Thread(target=_send, args=asking, daemon=True).start()
    _send(settings, settings.names.labeled, trickle(15))


def _send(settings: ServiceSettings, name: str, chunks: Iterable[ByteStrings]) -> None:
    # Whatever a source's records may weigh, this broker is ours to let them through.
    roomy = {"max.message.bytes": str(2 * limits.RECORD_BYTES)}
    with Topics(settings.cluster) as topics:
        topic = topics.ensure(name, roomy | (LABELED if name == settings.names.labeled else {}))
    Sender(settings.cluster, topic).stream(map(ProducerRecords.of_values, chunks))


def _say(step: str) -> None:
    terminal.console().print(f"\n{step}", style="bold")
