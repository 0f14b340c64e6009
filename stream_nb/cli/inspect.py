"""The `inspect` command."""

import json
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli import options
from stream_nb.cli.options import ParsedOptions
from stream_nb.cli.terminal import console
from stream_nb.printable import printable

if TYPE_CHECKING:
    from stream_nb.snapshot import Snapshot

_CLASSES_SHOWN = 40


@click.command()
@options.model
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def inspect(as_json: bool, **shared: Any) -> None:
    """Show what a snapshot holds.

    \b
    Example:
      stream-nb inspect --model words.msgpack --json
    """
    from stream_nb.snapshot import load

    facts = describe(load(ParsedOptions(shared).path))
    if as_json:
        click.echo(json.dumps(facts))
    else:
        _show(facts)


def describe(snapshot: Snapshot) -> dict[str, Any]:
    contents, origin, counts = snapshot.contents, snapshot.origin, snapshot.contents.counts
    sizes = zip(contents.classes, contents.sizes[:, 0].tolist(), strict=True)
    return {
        "digest": contents.digest(),
        "records": contents.records,
        "classes": {name: size for name, size in sorted(sizes) if size},
        "features": counts.features(),
        "cells": len(counts.keys),
        "negative_cells": int((counts.occurrences < 0).sum()),
        "fields": dict(contents.schema.fields),
        "hash_bits": contents.schema.hash_bits,
        "label": snapshot.rules.label,
        "format": snapshot.rules.format,
        "self_weighted": bool(snapshot.weights and snapshot.weights.channels),
        "topic": origin.topic,
        "topic_id": origin.topic_id,
        "offsets": {partition: origin.position(partition) for partition in sorted(origin.offsets)},
        "ranges": dict(sorted(origin.offsets.items())),
        "files": origin.files,
    }


def _show(facts: dict[str, Any]) -> None:
    from rich.bar import Bar
    from rich.table import Column, Table

    lines = {
        "digest": facts["digest"],
        "records": f"{facts['records']:,}" + " (some from files)" * facts["files"],
        "fields": ", ".join(f"{name} ({kind})" for name, kind in facts["fields"].items()),
        "label": facts["label"],
        "features": f"{facts['features']:,} in {facts['cells']:,} cells",
        "hash bits": facts["hash_bits"],
        "negative": facts["negative_cells"] and f"{facts['negative_cells']:,} cells",
        "weighting": "fitted" if facts["self_weighted"] else "textbook",
        "topic": facts["topic"] and f"{facts['topic']} ({facts['format']}, id {facts['topic_id']})",
        "offsets": ", ".join(
            f"{partition}: " + " ".join(f"[{start}, {end})" for start, end in ranges)
            for partition, ranges in facts["ranges"].items()
        ),
    }
    out = console()
    for name, value in lines.items():
        if value:
            out.print(f"{name:<10}{printable(value)}", soft_wrap=True)
    ranked = sorted(facts["classes"].items(), key=lambda item: -item[1])
    table = Table("class", Column("records", justify="right"), "", box=None, pad_edge=False)
    for name, size in ranked[:_CLASSES_SHOWN]:
        table.add_row(printable(name), f"{size:,}", Bar(max(ranked[0][1], 1), 0, size, width=30))
    out.print("", table)
    if len(ranked) > _CLASSES_SHOWN:
        out.print(f"and {len(ranked) - _CLASSES_SHOWN:,} more; --json lists all")
