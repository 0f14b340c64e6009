"""Commands that write to topics and read from them: `send` and `tail`."""

from typing import Any

import click

from stream_nb.cli import options, terminal
from stream_nb.cli.options import ParsedOptions


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("--unlabeled", is_flag=True, help="Send records to be classified.")
@options.model
@options.cluster
@options.fields
@options.learning
@options.reading
@options.keeping
def send(sources: tuple[str, ...], unlabeled: bool, **shared: Any) -> None:
    """Send files or a query to a topic.

    Files go whole or not at all, so a retry counts nothing twice. Stdin (-) goes as it comes.

    \b
    Examples:
      stream-nb send words.csv
      stream-nb send lists/*.txt --columns text,count --label-from file
      echo 红烧排骨 | stream-nb send --unlabeled -
    """
    from stream_nb.cli.sending import send_sources

    sent, topic = send_sources(ParsedOptions(shared), sources, labeled=not unlabeled)
    terminal.log.info("sent %s records to %s", f"{sent:,}", topic)


@click.command()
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
    from stream_nb.cli import tables
    from stream_nb.service import tailing

    given, output = ParsedOptions(shared), tables.Output()
    topic = given.names.rejected if rejected else given.names.predictions
    for records in tailing.follow(given.cluster, topic, rejected, from_start, until_idle, stop):
        if rejected:
            output.write_rejections(tailing.rejections(records))
        else:
            output.write(tailing.as_lines(records.values))
