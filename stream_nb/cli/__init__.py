"""The `stream-nb` command. Commands import their jobs when they run, so that help is quick."""

import io
import os
import sys
from itertools import chain
from typing import override

import click

from stream_nb.cli import completion, terminal
from stream_nb.cli.kafka_commands import broker, demo, peek, replay, run, send, tail
from stream_nb.cli.label_commands import join, retract
from stream_nb.cli.offline_commands import evaluate, inspect, merge, predict, train
from stream_nb.errors import StreamNBError, UsageError

_SECTIONS = {
    "To try it out": (demo, broker),
    "With Kafka": (peek, send, run, tail, replay, join, retract),
    "With files alone": (train, predict, evaluate, merge, inspect),
}


class _Commands(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(str(c.name), c.get_short_help_str(80)) for c in commands])

    @override
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, rest)
        return name, command, rest

    @override
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (StreamNBError, OSError) as error:
            terminal.log.error("%s", error)
            sys.exit(2 if isinstance(error, UsageError) else 1)


def _refuse_repeats(command: click.Command, arguments: list[str]) -> None:
    """Click would keep an option's last value, so parse once as if every option could repeat."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    repeatable: list[click.Parameter] = [
        click.Option(
            [*each.opts, *each.secondary_opts, str(each.name)],
            is_flag=each.is_flag,
            multiple=not each.is_flag,
        )
        for each in options
    ]
    lenient = click.Command(command.name, params=repeatable, add_help_option=False)
    given = lenient.make_context(command.name, list(arguments), resilient_parsing=True).params
    for each in options:
        if not (each.multiple or each.is_flag) and len(set(given[str(each.name)] or ())) > 1:
            raise UsageError(f"{each.opts[0]} takes one value, and was given several")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stream-nb")
def cli() -> None:
    """A Naive Bayes classifier that learns from a Kafka stream.

    \b
    Examples:
      stream-nb demo
      stream-nb send words.csv && stream-nb run
      stream-nb train words.csv && stream-nb predict

    Each option can also come from the environment: --max-classes is STREAM_NB_MAX_CLASSES.

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_STREAM_NB_COMPLETE=bash_source stream-nb)"
    """


for command in chain(*_SECTIONS.values()):
    cli.add_command(command)
    for option in command.params:
        if isinstance(option, click.Option):
            option.envvar = "STREAM_NB_" + option.opts[0][2:].upper().replace("-", "_")


def main() -> None:
    # The matrices here are small, and idle BLAS threads would spin on the loops' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # A thread that returns from a kernel would otherwise wait 5 ms for the GIL.
    sys.setswitchinterval(0.0005)
    terminal.set_up_logging("text")
    completion.register()
    cli(prog_name="stream-nb")
