"""The commands that bring labels to their inputs, and take them back."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from stream_nb.cli import options, terminal, times
from stream_nb.cli.help import Command
from stream_nb.cli.options import ParsedOptions, warn_unused
from stream_nb.cli.terminal import log, printable


@click.command(cls=Command)
@click.option("--labels-topic", metavar="TOPIC", help="[default: NAME.labels]")
@click.option(
    "--id",
    "id_field",
    default="id",
    show_default=True,
    metavar="FIELD",
    help="What an input and its label share: a field, a path or _key.",
)
@click.option("--label", metavar="FIELD", help="A label record's class.  [default: label]")
@click.option(
    "--label-wait",
    type=times.duration,
    default="7d",
    show_default=True,
    metavar="DURATION",
    help="How far apart an input and its label may be, in s, m, h or d.",
)
@click.option(
    "--state",
    type=options.FILE,
    help="Where records wait; a cache of the two topics.  [default: NAME.join.sqlite]",
)
@click.option("--until-idle", is_flag=True, help="Exit once caught up.")
@click.option("--http", metavar="[HOST:]PORT", help="Serve /metrics, /healthz and /readyz.")
@options.http_token
@options.log_format
@options.model
@options.cluster
def join(http: str | None, http_token: str | None, log_format: str, **shared: Any) -> None:
    """Join labels that come later to their inputs, by id.

    \b
    Examples:
      stream-nb join --http 8081
      stream-nb join --id _key --label-wait 30d --until-idle

    For a label such as {"id": "a1", "label": "spam"}, the input with that id goes to the labeled
    topic. A later label replaces it, and a null one erases it.
    """
    stop = terminal.stop_signal()
    terminal.set_up_logging("json" if log_format == "json" else "stamped")
    from stream_nb import web
    from stream_nb.jobs.join.loop import JoinLoop
    from stream_nb.jobs.join.settings import JoinNames, JoinSettings
    from stream_nb.jobs.join.status import JoinStatus
    from stream_nb.jobs.join.store import Store

    parsed, status = ParsedOptions(shared), JoinStatus()
    stored = parsed.store.load_if_present()
    reading = parsed.overrides.read_options(stored.options if stored else None)
    settings = JoinSettings(
        parsed.cluster,
        JoinNames.beside(parsed.names, parsed["labels_topic"]),
        replace(reading, label=parsed["label"] or "label"),  # the model's is a field of its inputs
        state=parsed["state"] or Path(f"{parsed['name']}.join.sqlite"),
        **parsed.pick("id_field", "label_wait", "until_idle"),
    )
    if stored and not stored.options.keyed:
        log.warning(
            "%s is not keyed, and would count each relabeling: run it --keyed", parsed.store
        )
    del stored  # a model can be larger than all that join holds
    warn_unused("on join, whose pairs are always keyed", "keyed")
    with ExitStack() as stack:
        if http:
            log.info("serving %s", stack.enter_context(web.serve_join(status, http, http_token)))
        else:
            warn_unused("without --http", "http_token")
        JoinLoop(settings, stack.enter_context(Store(settings.state)), status, stop).run()


def _field_and_value(text: str) -> tuple[str, str]:
    """An empty value is more likely a shell variable that was not set than a wish."""
    field, _, value = text.partition("=")
    if not (field and value):
        raise ValueError(f"{text!r} is not FIELD=VALUE, such as source=import or label=spam")
    return field, value


@click.command(cls=Command)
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

    \b
    Examples:
      stream-nb retract --since 2027-01-02T12:00Z --until 2027-01-02T13:00Z
      stream-nb retract --where source=import --where label=spam --yes

    It prints how many there are in each class. To run it again changes nothing.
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
