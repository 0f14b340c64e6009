"""The command behind scripts/chaos."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from tests.chaos import join
from tests.chaos.run import run


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Of the records and the faults; timing still varies.")
@click.option("--faults", type=click.IntRange(1), default=100, help="At least so many.")
@click.option("--records", type=click.IntRange(1000), default=5_000_000, help="At least so many.")
@click.option("--join", "of_join", is_flag=True, help="Break two joins, under a load of their own.")
def chaos(seed, faults, records, of_join):
    """Break three brokers and two replicas under load, and audit what they committed."""
    folder = Path(tempfile.mkdtemp(prefix="stream-nb-chaos-"))
    click.echo(f"logs and data are in {folder}, which stays if the run fails", err=True)
    say = partial(click.echo, err=True)
    report = (
        join.run(folder, seed, faults, say) if of_join else run(folder, seed, faults, records, say)
    )
    for section in (report.faults, report.figures, report.findings, report.digests):
        for name, value in section.items():
            click.echo(f"{name:<38}{value if isinstance(value, str) else format(value, ',')}")
        click.echo()
    click.echo("passed" if report.passed else "FAILED")
    if not report.passed:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    chaos(prog_name="scripts/chaos")
