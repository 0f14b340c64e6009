"""The `broker` command."""

import os
from pathlib import Path

import click

from stream_nb.cli import terminal


@click.command()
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

    It needs Java 17 or later, and fetches Kafka once. Its data is kept between starts.

    \b
    Example:
      stream-nb broker --port 9092 --dir kafka-data
    """
    from stream_nb.localkafka import LocalKafka

    home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    directory = directory or home / "stream-nb" / f"kafka-{port}"
    with LocalKafka(directory, port) as kafka:
        stop = terminal.stop_signal()
        click.echo(kafka.bootstrap)
        terminal.log.info("Kafka is ready, with its data in %s. Ctrl-C stops it.", directory)
        kafka.watch(stop)
