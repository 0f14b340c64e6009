"""`--help`, with a command's options under headings that say what they are for."""

from typing import override

import click

from stream_nb.settings import KINDS

# An option that is not here is its command's own, and comes first.
SECTIONS = {
    "The model": "name model",
    "Fields": " ".join([*KINDS, "label"]),
    "What is counted": "classes max-classes hash-bits pairs keyed window event-time",
    "Reading files": "columns label-from encoding query",
    "Scoring": "event-model alpha weighting priors",
    "Predictions": "top min-probability threshold explain keep predictions-format",
    "Connecting to Kafka": "bootstrap kafka-config schema-registry",
    "Topics": "labeled-topic unlabeled-topic labels-topic predictions-topic rejected-topic group "
    "format envelope",
    "HTTP and logs": "http http-token http-learn log-format",
}
_OWN = "Options"
_HEADINGS = {f"--{name}": title for title, names in SECTIONS.items() for name in names.split()}


class Command(click.Command):
    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in (_OWN, *SECTIONS)}
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (row := each.get_help_record(ctx)):
                rows[_HEADINGS.get(each.opts[0], _OWN)].append(row)
        for title in filter(rows.get, rows):
            with formatter.section(title):
                formatter.write_dl(rows[title], col_max=26)
