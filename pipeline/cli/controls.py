"""`fanline pin`, `unpin`, `pause` and `resume`."""

import click

from pipeline.cli.render import json_option, say, show
from pipeline.cli.running import run_with_postgres
from pipeline.ops import controls


@click.command()
@click.argument("author")
@click.argument("mode", type=click.Choice(["push", "pull"]))
@json_option
def pin(author: str, mode: str, as_json: bool) -> None:
    """Hold AUTHOR at push or pull, whatever their followers and posting rate."""
    show(
        run_with_postgres(lambda settings, postgres: controls.pin(settings, postgres, author, pulled=mode == "pull")),
        as_json,
        _draw_pin,
    )


@click.command()
@click.argument("author")
@json_option
def unpin(author: str, as_json: bool) -> None:
    """Let the thresholds decide AUTHOR's mode again."""
    show(run_with_postgres(lambda settings, postgres: controls.unpin(settings, postgres, author)), as_json, _draw_pin)


@click.command()
@click.argument("stage")
@json_option
def pause(stage: str, as_json: bool) -> None:
    """Stop STAGE in every worker, after its present batch. Its records wait in Kafka."""
    show(
        run_with_postgres(lambda settings, postgres: controls.set_paused(settings, postgres, stage, paused=True)),
        as_json,
        _draw_pause,
    )


@click.command()
@click.argument("stage")
@json_option
def resume(stage: str, as_json: bool) -> None:
    """Let a paused STAGE go on."""
    show(
        run_with_postgres(lambda settings, postgres: controls.set_paused(settings, postgres, stage, paused=False)),
        as_json,
        _draw_pause,
    )


def _draw_pin(report: controls.Pin) -> None:
    author = report.author_id
    if report.pinned:
        say(f"Author {author} is pinned to {report.mode}. To release the pin, run `fanline unpin {author}`.")
    else:
        say(f"Author {author} is not pinned. Their mode is {report.mode} until their next posts are classified.")


def _draw_pause(report: controls.Pause) -> None:
    if report.paused:
        say(f"`{report.stage}` is paused, even across restarts. To go on, run `fanline resume {report.stage}`.")
    else:
        say(f"`{report.stage}` is not paused. To see it catch up, run `fanline status --watch`.")
    if others := [stage for stage in report.all_paused if stage != report.stage]:
        say(f"Paused: {', '.join(others)}.")
