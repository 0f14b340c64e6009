"""The `replay` command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click

from stream_nb.cli import options, terminal, unused
from stream_nb.cli.options import ParsedOptions
from stream_nb.errors import SnapshotError, UsageError


def _partitions(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def _time(text: str) -> float:
    """ISO 8601, local unless it names a zone; or seconds or milliseconds since 1970."""
    if text.replace(".", "", 1).isdigit() and len(text) > 8:
        return float(text) / (1000 if float(text) > 1e11 else 1)
    return datetime.fromisoformat(text).timestamp()


@click.command()
@click.option(
    "--check",
    is_flag=True,
    help="Write nothing: recount the snapshot's offsets, and exit 1 if they differ.",
)
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Count in N processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Count on this Dask cluster.")
@click.option("--partitions", type=_partitions, metavar="0,1", help="Count only these.")
@click.option(
    "--until",
    type=_time,
    metavar="TIME",
    help="Stop at the first record from this time, such as 2027-01-02T12:00Z.",
)
@options.accept_gap
@options.force
@options.model
@options.cluster
@options.fields
@options.learning
def replay(check: bool, workers: int | None, scheduler: str | None, **shared: Any) -> None:
    """Rebuild the model from the labeled topic, and print its digest.

    \b
    Examples:
      stream-nb replay --check
      stream-nb replay --workers 4
      stream-nb replay --partitions 0,1 --model first.msgpack
    """
    from stream_nb.service.rebuild import Rebuild
    from stream_nb.service.replay import hire
    from stream_nb.snapshot import SnapshotFile, load

    given = ParsedOptions(shared)
    partitions, until = shared["partitions"] or (), shared["until"]
    if (partitions or until is not None) and (check or not shared["model"]):
        raise UsageError("a partial replay needs its own --model, and cannot be a --check")
    if check:
        unused.warn("with --check, which writes nothing", "force", "accept_gap")
    with hire(workers, scheduler) as hired:
        rebuild = Rebuild(
            given.cluster, given.names.labeled, hired, watch, partitions, until,
            shared["accept_gap"], shared["force"],
        )  # fmt: skip
        if check:
            stored = load(given.path)
            click.echo(digest := rebuild.check(stored, given.choices))
            if digest != (expected := stored.contents.digest()):
                raise SnapshotError(f"the digests differ: {given.path} has {expected}")
            terminal.log.info("the topic gives the same digest as %s", given.path)
            return
        with SnapshotFile(given.path) as file:
            snapshot = rebuild.run(file.existing, given.choices)
            file.save(snapshot)
    click.echo(snapshot.contents.digest())
    terminal.log.info("%s has %s records", given.path, f"{snapshot.contents.records:,}")


@contextmanager
def watch(total: int) -> Iterator[Callable[[int], None]]:
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        show(done / max(total, 1))

    with terminal.progress("replaying") as show:
        yield advance
