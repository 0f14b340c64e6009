"""The commands that talk to Kafka."""

import gc
import json
import signal
import sys
import threading
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli import options, terminal, times
from stream_nb.cli.help import Command
from stream_nb.cli.options import ParsedOptions, warn_unused
from stream_nb.cli.terminal import log
from stream_nb.errors import SnapshotError, UsageError

if TYPE_CHECKING:
    from stream_nb.service.loop import ServiceSettings

_DEMO_WORDS = str(Path(__file__).with_name("demo-words.tsv"))
_COMPACTED_SINCE = (
    "Since it was written, compaction may have removed records that later ones replace: "
    "check a snapshot that has caught up"
)
_http_learn = click.option(
    "--http-learn", is_flag=True, help="Take labeled records at /learn, and on the page."
)


@click.command(cls=Command)
@click.argument("sources", nargs=-1, type=click.Path())
@options.http
@_http_learn
@options.fields
@options.learning
@options.source
def demo(sources: tuple[str, ...], http: str | None, http_token: str | None, **shared: Any) -> None:
    """See it all work on a local Kafka.

    \b
    Examples:
      stream-nb demo
      stream-nb demo --http 8080
      stream-nb demo lists/*.txt --columns text,count --label-from file

    It streams labeled words, shows predictions, restarts from the snapshot, replays the topic
    and compares digests. With --http it then keeps a stream running until stopped.
    """
    from stream_nb.cli.demo import run_demo

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinds, and so cleans up
    inputs = ParsedOptions(shared).inputs(sources or [_DEMO_WORDS])
    if not http:
        warn_unused("without --http", "http_token", "http_learn")
    serve = partial(_serve, http, http_token, shared["http_learn"])
    run_demo(inputs, bool(sources), serve if http else None)


@click.command(cls=Command)
@click.option(
    "--port", type=click.IntRange(1, 65535), default=9092, show_default=True, help="On loopback."
)
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where topics are kept.  [default: ~/.local/share/stream-nb/kafka-PORT]",
)
def broker(port: int, directory: Path | None) -> None:
    """Run a real single-node Apache Kafka until stopped.

    \b
    Example:
      stream-nb broker --port 9092 --dir kafka-data

    It needs Java 25 or later, and fetches Kafka once. Its data is kept between starts.
    """
    import platformdirs

    from stream_nb.localkafka import LocalKafka

    directory = directory or platformdirs.user_data_path("stream-nb") / f"kafka-{port}"
    with LocalKafka(directory, port) as kafka:
        stop = terminal.stop_signal()
        click.echo(kafka.bootstrap)
        log.info("Kafka is ready, with its data in %s. Ctrl-C stops it.", directory)
        kafka.watch(stop)


@click.command(cls=Command)
@click.argument("topic")
@options.as_json
@options.connection
def peek(topic: str, as_json: bool, **shared: Any) -> None:
    """Show a topic's format and fields, and a run command that fits them.

    \b
    Examples:
      stream-nb peek tickets
      stream-nb peek tickets --schema-registry http://localhost:8081 --json

    It reads a few hundred records, commits nothing and creates nothing.
    """
    from stream_nb.cli.output import show_topic
    from stream_nb.jobs.peek import peek

    parsed = ParsedOptions(shared)
    cluster, url = parsed.cluster, parsed.overrides.read_options().schema_registry
    given = [(f"--{name.replace('_', '-')}", value) for name, value in shared.items() if value]
    summary = peek(cluster, topic, cluster.registry(url), [str(w) for pair in given for w in pair])
    if as_json:
        click.echo(json.dumps(summary.as_json()))
    else:
        show_topic(summary.as_json())


@click.command(cls=Command)
@click.argument("sources", nargs=-1, required=True, type=options.SOURCE)
@click.option("--unlabeled", is_flag=True, help="Send records to be classified.")
@click.option("--key", metavar="FIELD", help="Give each record this field's value as its key.")
@options.model
@options.cluster
@options.fields
@options.learning
@options.window
@options.source
@options.keep
def send(sources: tuple[str, ...], unlabeled: bool, key: str | None, **shared: Any) -> None:
    """Send files or a query to a topic.

    \b
    Examples:
      stream-nb send words.csv
      stream-nb send tickets.csv --key id
      stream-nb send lists/*.txt --columns text,count --label-from file
      echo 红烧排骨 | stream-nb send --unlabeled -

    Files go whole or not at all, so a retry counts nothing twice. Stdin (-) goes as it comes.
    """
    from stream_nb.jobs.send import send

    parsed = ParsedOptions(shared)
    inputs = parsed.inputs(sources, labeled=not unlabeled)
    if parsed["format"] == "text":
        warn_unused("with --format text, whose lines hold only the fields and the label", "keep")
    sent, topic = send(parsed.cluster, parsed.names, parsed.store, inputs, key)
    log.info("sent %s records to %s", f"{sent:,}", topic)


@click.command(cls=Command)
@click.option(
    "--only",
    type=click.Choice(["learn", "score"]),
    help="Run one loop. A scorer serves the snapshot, and reloads it.",
)
@click.option("--until-idle", is_flag=True, help="Exit, checkpointed, once caught up.")
@options.http
@_http_learn
@click.option("--instance", help="This replica's name: its own, and the same after a restart.")
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(0),
    default=30.0,
    show_default=True,
    metavar="SECONDS",
    help="Time between snapshots.",
)
@options.log_format
@options.accept_gap
@options.model
@options.cluster
@options.fields
@options.learning
@options.window
@options.scoring
@options.prediction
@options.predictions_format
def run(http: str | None, http_token: str | None, log_format: str, **shared: Any) -> None:
    """Learn labeled records and answer unlabeled ones.

    \b
    Examples:
      stream-nb run --http 8080
      stream-nb run --text word --label type --until-idle
      stream-nb run --only score --model /shared/words.msgpack

    SIGTERM or Ctrl-C commits, checkpoints and exits 0.
    """
    stop = terminal.stop_signal()
    terminal.set_up_logging("json" if log_format == "json" else "stamped")
    from stream_nb.service.loop import ServiceSettings

    parsed = ParsedOptions(shared)
    settings = ServiceSettings(
        parsed.cluster,
        parsed.names,
        parsed.store,
        parsed.overrides,
        parsed.scoring,
        parsed.prediction,
        **parsed.pick("only", "until_idle", "accept_gap", "instance", "checkpoint_every"),
        predictions_format=parsed["predictions_format"],
    )
    if settings.only == "score":
        warn_unused("with --only score", "checkpoint_every", "classes", "max_classes")
        warn_unused("with --only score, which serves the snapshot's", "window", "event_time")
    if settings.only == "learn":
        of_predictions = () if http else vars(settings.prediction)
        warn_unused("with --only learn", "instance", "predictions_format", *of_predictions)
    if not http:
        warn_unused("without --http", "http_token", "http_learn")
    _serve(http, http_token, parsed["http_learn"], settings, stop)


def _serve(
    http: str | None,
    token: str | None,
    learns: bool,
    settings: ServiceSettings,
    stop: threading.Event,
) -> None:
    from stream_nb import web
    from stream_nb.jobs.teach import Teacher
    from stream_nb.service.service import Service

    with Service(settings, stop) as service, ExitStack() as stack:
        if http:
            state = service.state
            teacher = Teacher(settings.cluster, settings.names, state) if learns else None
            server = web.serve(state, service.status, settings.prediction, http, token, teacher)
            log.info("serving %s", stack.enter_context(server))
        if not settings.until_idle:
            log.info("started, with %s records in the model", f"{service.state.records:,}")
        gc.freeze()  # numba's many objects would make each full collection a long pause
        service.run()


@click.command(cls=Command)
@click.option("--from-start", is_flag=True, help="Begin with the oldest, not with the next.")
@click.option("--until-idle", is_flag=True, help="Exit at the end of the topic.")
@click.option("--rejected", is_flag=True, help="Show rejected records, with their reasons.")
@options.model
@options.cluster
def tail(from_start: bool, until_idle: bool, rejected: bool, **shared: Any) -> None:
    """Print committed predictions: a table on a terminal, otherwise JSON Lines.

    \b
    Examples:
      stream-nb tail
      stream-nb tail --rejected --from-start --until-idle
    """
    stop = terminal.stop_signal()
    from stream_nb.cli.output import PredictionPrinter
    from stream_nb.jobs import tail

    parsed, printer = ParsedOptions(shared), PredictionPrinter()
    decoder = cache(partial(tail.registry_decoder, parsed.cluster, parsed.overrides, parsed.store))
    for records in tail.follow(
        parsed.cluster, parsed.names, rejected, from_start, until_idle, stop
    ):
        if rejected:
            printer.write_rejections(tail.rejections(records))
        else:
            printer.write(tail.as_lines(records.values, decoder))


def _partitions(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


@click.command(cls=Command)
@click.option(
    "--check",
    is_flag=True,
    help="Write nothing: recount the snapshot's offsets, and exit 1 if they differ.",
)
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Count in N processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Count on this Dask cluster.")
@click.option("--partitions", type=_partitions, metavar="0,1", help="Count only these.")
@click.option(
    "--until",
    type=times.moment,
    metavar="TIME",
    help="Stop at the first record from this time, such as 2027-01-02T12:00Z.",
)
@options.accept_gap
@options.force
@options.model
@options.cluster
@options.fields
@options.learning
@options.window
def replay(check: bool, workers: int | None, scheduler: str | None, **shared: Any) -> None:
    """Rebuild the model from the labeled topic, and print its digest.

    \b
    Examples:
      stream-nb replay --check
      stream-nb replay --workers 4
      stream-nb replay --partitions 0,1 --model first.msgpack
    """
    from stream_nb.jobs.replay import Replay, start_workers

    parsed = ParsedOptions(shared)
    if (parsed["partitions"] or parsed["until"] is not None) and (check or not parsed["model"]):
        raise UsageError("a partial replay needs its own --model, and cannot be a --check")
    if check:
        warn_unused("with --check, which writes nothing", "force", "accept_gap")
    store, own = parsed.store, parsed.pick("partitions", "until", "accept_gap", "force")
    with start_workers(workers, scheduler) as pool:
        topic = parsed.names.labeled
        job = Replay(parsed.cluster, topic, parsed.overrides, pool, terminal.progress, **own)
        if check:
            click.echo(digest := job.check(stored := store.load()))
            if digest != (expected := stored.statistics.digest()):
                cause = f". {_COMPACTED_SINCE}" * stored.options.keyed
                raise SnapshotError(f"the digests differ: {store} has {expected}{cause}")
            log.info("the topic gives the same digest as %s", store)
        else:
            click.echo((statistics := job.save(store).statistics).digest())
            log.info("%s has %s records", store, f"{statistics.records:,}")
