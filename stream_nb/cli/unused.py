"""Warnings of options that were typed, and that this use of a command leaves unread.

The environment's are passed over, since one set of variables serves every command.
"""

from collections.abc import Sequence

import click
from click.core import ParameterSource

from stream_nb.cli.terminal import log

_SOURCE_NEEDED = {
    "query": "a database URL",
    "columns": "a table, plain lines or a query",
    "encoding": "text",
}


def warn(when: str, *names: str) -> None:
    """`names` are those of the command's arguments, such as `accept_gap`."""
    context = click.get_current_context()
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in names and source is ParameterSource.COMMANDLINE:
            log.warning("%s has no effect %s", option.opts[0], when)


def warn_for_sources(names: Sequence[str], labeled: bool = True) -> None:
    from stream_nb import sources

    read = {option for name in names for option in sources.options_for(name)}
    for option, needs in _SOURCE_NEEDED.items():
        if option not in read:
            warn(f"unless a source is {needs}", option)
    if not labeled:
        warn("on unlabeled records", "label_from", "classes", "max_classes")
