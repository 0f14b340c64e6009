"""The `stream-nb` command. Commands import what they need when they run, so help is quick."""

import difflib
import importlib
import io
import os
import sys

import click

from stream_nb.cli import terminal
from stream_nb.errors import StreamNBError, UsageError

_MODULES = {
    "demo": "demo", "broker": "broker", "send": "topics", "run": "run", "tail": "topics",
    "replay": "replay", "train": "offline", "predict": "predict", "evaluate": "evaluate",
    "merge": "offline", "inspect": "inspect",
}  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}"), cmd_name
        )
        for parameter in command.params:
            if isinstance(parameter, click.Option):
                parameter.envvar = "STREAM_NB_" + parameter.opts[0][2:].upper().replace("-", "_")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # Click suggests only commands that are already loaded, and none of these is.
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            for meant in difflib.get_close_matches(args[0], _MODULES, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {meant!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (StreamNBError, OSError) as error:
            terminal.log.error("%s", error)
            sys.exit(2 if isinstance(error, UsageError) else 1)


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


def main() -> None:
    # The matrices here are small, and idle BLAS threads would spin on the loops' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # A thread that returns from a kernel would otherwise wait 5 ms for the GIL.
    sys.setswitchinterval(0.0005)
    terminal.set_up_logging("text")
    cli(prog_name="stream-nb")
