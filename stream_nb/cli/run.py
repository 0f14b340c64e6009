"""The `run` command."""

import gc
import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli import options, terminal, unused
from stream_nb.cli.options import ParsedOptions

if TYPE_CHECKING:
    from stream_nb.service.loop import Settings

http = click.option(
    "--http",
    metavar="[HOST:]PORT",
    help="Serve /predict, /metrics, health checks and a status page.",
)
http_token = click.option(
    "--http-token", metavar="TOKEN", help="A bearer token; needed for any host but loopback."
)


@click.command()
@click.option(
    "--only",
    type=click.Choice(["learn", "score"]),
    help="Run one loop. A scorer serves the snapshot, and reloads it.",
)
@click.option("--until-idle", is_flag=True, help="Exit, checkpointed, once caught up.")
@http
@http_token
@click.option("--instance", help="This replica's name: its own, and the same after a restart.")
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(0),
    default=30.0,
    show_default=True,
    metavar="SECONDS",
    help="Time between snapshots.",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="Of the lines on stderr.",
)
@options.accept_gap
@options.model
@options.cluster
@options.fields
@options.learning
@options.scoring
@options.answering
def run(http: str | None, http_token: str | None, log_format: str, **shared: Any) -> None:
    """Learn labeled records and answer unlabeled ones.

    SIGTERM or Ctrl-C commits, checkpoints and exits 0.

    \b
    Examples:
      stream-nb run --http 8080
      stream-nb run --text word --label type --until-idle
      stream-nb run --only score --model /shared/words.msgpack
    """
    stop = terminal.stop_signal()
    terminal.set_up_logging("json" if log_format == "json" else "stamped")
    from stream_nb.service.loop import Settings

    given = ParsedOptions(shared)
    own = ("only", "until_idle", "accept_gap", "instance", "checkpoint_every")
    settings = Settings(
        given.cluster, given.names, given.path, given.choices, given.scoring, given.answering,
        **{key: shared[key] for key in own},
    )  # fmt: skip
    _warn_of_unused(settings.only, http)
    serve(settings, stop, http, http_token)


def _warn_of_unused(only: str | None, http: str | None) -> None:
    if only == "score":
        learning = "accept_gap", "checkpoint_every", "classes", "max_classes"
        unused.warn("with --only score", *learning)
    if only == "learn":
        answering = () if http else ("top", "min_probability", "explain", "keep")
        unused.warn("with --only learn", "instance", *answering)
    if not http:
        unused.warn("without --http", "http_token")


def serve(
    settings: Settings, stop: threading.Event, http: str | None = None, token: str | None = None
) -> None:
    from stream_nb.service.service import Service

    with ExitStack() as stack:
        service = stack.enter_context(Service(settings, stop))
        if http:
            from stream_nb import web

            url = stack.enter_context(web.serve(service.status, settings.answering, http, token))
            terminal.log.info("serving %s", url)
        if not settings.until_idle:
            terminal.log.info(
                "started, with %s records in the model", f"{service.status.model.records:,}"
            )
        gc.freeze()  # numba's many objects would make each full collection a long pause
        service.run()
