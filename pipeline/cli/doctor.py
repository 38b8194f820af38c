"""`fanline doctor`."""

import click

from pipeline.cli import render
from pipeline.cli.options import timeout_option
from pipeline.cli.running import run
from pipeline.ops.doctor import Diagnosis, examine


@click.command()
@timeout_option(10, 1, 600, "How long a change may take to reach Kafka.")
@render.json_option
def doctor(timeout: float, as_json: bool) -> None:
    """Check everything that can silently go wrong, and print each fix. Exits 1 on a problem."""
    diagnosis = run(lambda settings: examine(settings, timeout))
    render.show(diagnosis, as_json, _draw, ok=diagnosis.healthy)


def _draw(diagnosis: Diagnosis) -> None:
    render.table((), [(each.level, each.check, each.detail) for each in diagnosis.checks])
    said: set[str] = set()
    for level, heading in (("problem", "To fix the problems:"), ("warning", "Optional:")):
        fixes = [fix for fix in diagnosis.fixes(level) if fix not in said]
        said.update(fixes)
        if fixes:
            render.say(f"\n{heading}", "bold")
            for fix in fixes:
                render.say(f"  {fix}")
    problems = sum(each.level == "problem" for each in diagnosis.checks)
    render.say(f"\n{problems or 'No'} problem{'' if problems == 1 else 's'} found.")
