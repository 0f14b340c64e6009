"""The commands that bring labels to their inputs, and take them back."""

import json
from typing import Any

import click

from stream_nb.cli import options, terminal, times
from stream_nb.cli.options import ParsedOptions
from stream_nb.cli.terminal import log, printable


def _field_and_value(text: str) -> tuple[str, str]:
    """An empty value is more likely a shell variable that was not set than a wish."""
    field, _, value = text.partition("=")
    if not (field and value):
        raise ValueError(f"{text!r} is not FIELD=VALUE, such as source=import or label=spam")
    return field, value


@click.command()
@click.option(
    "--since",
    type=times.moment,
    metavar="TIME",
    help="From this timestamp on: ISO 8601, or seconds since 1970.",
)
@click.option("--until", type=times.moment, metavar="TIME", help="Before this timestamp.")
@click.option(
    "--where",
    type=_field_and_value,
    multiple=True,
    metavar="FIELD=VALUE",
    help="Repeatable: every field must match, each by any one of its values.",
)
@click.option("--yes", is_flag=True, help="Do it. Without this, nothing is written.")
@options.as_json
@options.model
@options.cluster
@options.fields
def retract(yes: bool, as_json: bool, **shared: Any) -> None:
    """Take back the labeled records that match, in one transaction.

    It prints how many there are in each class. To run it again changes nothing.

    \b
    Examples:
      stream-nb retract --since 2027-01-02T12:00Z --until 2027-01-02T13:00Z
      stream-nb retract --where source=import --where label=spam --yes
    """
    from stream_nb.jobs.retract import Retraction
    from stream_nb.jobs.selection import Condition

    parsed = ParsedOptions(shared)
    condition = Condition(**parsed.pick("since", "until", "where"))
    job = Retraction(parsed.cluster, parsed.names, parsed.store, parsed.overrides, condition)
    classes = job.run(yes, terminal.progress)
    total = classes.total()
    if as_json:
        click.echo(json.dumps({"records": total, "classes": classes, "retracted": yes}))
    else:
        for name, count in classes.most_common():
            click.echo(f"{count:>12,}  {printable(name)}")
    if not total:
        log.info("no record that still counts matches, so nothing is taken back")
    elif yes:
        log.info("took back %s records in %s", f"{total:,}", parsed.names.labeled)
    else:
        log.info("%s records would be taken back: give --yes to do it", f"{total:,}")
