"""`fanline wait`."""

import click

from pipeline.cli.options import timeout_option
from pipeline.cli.render import json_option, show
from pipeline.cli.running import run
from pipeline.ops.wait import wait as wait_for_pipeline


@click.command()
@timeout_option(180, 0)
@json_option
def wait(timeout: float, as_json: bool) -> None:
    """Wait until everything committed before now has reached the feeds."""
    seconds = run(lambda settings: wait_for_pipeline(settings, timeout))
    show({"seconds": round(seconds, 3)}, as_json, lambda _: click.echo(f"Caught up in {seconds:.2f} s."))
