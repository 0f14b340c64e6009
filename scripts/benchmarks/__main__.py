"""Measure stream-nb beside its peers. docs/performance.md describes each suite."""

import importlib
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from scripts.benchmarks.bench import Bench

SUITES = {
    "kafka": "throughput.headline", "wide": "throughput.wide", "replay": "throughput.replay",
    "latency": "live.latency", "http": "live.http", "idle": "live.idle", "soak": "live.soak",
    "python": "library.beside_peers", "kinds": "library.kinds", "snapshot": "size.snapshot",
    "hash-bits": "size.hash_bits", "start": "commands.start", "sources": "commands.sources",
    "http-kinds": "live.http_kinds", "weighting": "throughput.weighting",
    "accuracy": "accuracy.main", "lengths": "lengths.main", "keyed": "keys.main",
    "formats": "formats.beside_json", "skipping": "formats.skipping", "join": "join.main",
    "window": "windows.learning", "window-pause": "windows.leaving", "window-soak": "windows.soak",
    "in-order": "windows.in_order", "object-store": "objects.memory",
    "frames": "frames.beside_pandas", "tables": "tables.main", "vectors": "accuracy.vectors",
}  # fmt: skip


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option(
    "--data",
    envvar="STREAM_NB_DATA",
    required=True,
    show_envvar=True,
    type=click.Path(exists=True, path_type=Path),
    help="The public data sets.",
)
@click.option("--scale", default=1.0, help="Multiply sizes and durations by this.")
@click.option("--match", default="", help="Run only the cases whose names hold this.")
def main(suites, data, scale, match):
    """Run SUITES; by default, kafka."""
    os.environ.pop("STREAM_NB_DATA", None)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        bench = Bench(data.resolve(), folder, scale, match, stack)
        bench.warm_up()
        for suite in suites or ["kafka"]:
            module, function = SUITES[suite].split(".")
            print(f"\n{suite}", flush=True)
            getattr(importlib.import_module(f"scripts.benchmarks.{module}"), function)(bench)


if __name__ == "__main__":
    main()
