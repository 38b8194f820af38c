"""`fanline wait`."""

import click

from pipeline.cli.running import run
from pipeline.ops.wait import connect_and_wait


@click.command()
@click.option("--timeout", type=click.FloatRange(0), default=60, show_default=True, metavar="SECONDS")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def wait(timeout: float, as_json: bool) -> None:
    """Wait until everything committed before now has reached the feeds."""
    seconds = run(lambda settings: connect_and_wait(settings, timeout))
    click.echo(f'{{"ok": true, "seconds": {seconds:.3f}}}' if as_json else f"Caught up in {seconds:.2f} s.")
