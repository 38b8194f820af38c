"""`fanline rebuild`."""

from collections.abc import Iterator
from typing import TextIO

import click

from pipeline.cli.render import json_option, progress, say, show
from pipeline.cli.running import run_job, with_cache
from pipeline.config.settings import Settings
from pipeline.errors import UsageError
from pipeline.ops import rebuild as rebuilding
from pipeline.stores.cache import Cache
from pipeline.stores.postgres.store import PostgresStore

_MAX_LINE_LENGTH = 200
_LIST = click.File(encoding="utf-8-sig", errors="replace")


@click.command()
@click.argument("users", nargs=-1, metavar="[USER]...")
@click.option("--file", type=_LIST, help="User ids, one a line; - for standard input.")
@click.option("--sample", type=click.IntRange(1, rebuilding.MAX_USERS), metavar="N", help="N random followers.")
@click.option("--rate", type=click.IntRange(1), default=100, show_default=True, metavar="N", help="Feeds a second.")
@click.option("--all", "everyone", is_flag=True, help="Raise the epoch: each feed is rebuilt when next read.")
@click.option("--execute", is_flag=True, help="Do it. Without this, only say what would be rebuilt.")
@json_option
def rebuild(
    users: tuple[str, ...],
    file: TextIO | None,
    sample: int | None,
    rate: int,
    everyone: bool,
    execute: bool,
    as_json: bool,
) -> None:
    """Build some feeds from Postgres now, to repair or warm them, or have all rebuilt."""
    if everyone == bool(users or file or sample):
        raise UsageError("give either --all, or which feeds to rebuild: USER..., --file or --sample.")

    async def rebuild_chosen(settings: Settings, postgres: PostgresStore, cache: Cache) -> rebuilding.Rebuild:
        chosen = await rebuilding.choose(postgres, _named(users, file), sample)
        with progress("Rebuilt") as advance:
            return await rebuilding.rebuild(settings, postgres, cache, chosen, advance, rate=rate, execute=execute)

    if everyone:
        report = run_job(lambda _, postgres: rebuilding.rebuild_all(postgres, execute=execute))
    else:
        report = run_job(with_cache(rebuild_chosen))
    show(report, as_json, _draw)


def _named(users: tuple[str, ...], file: TextIO | None) -> Iterator[tuple[str, str]]:
    yield from ((user, "user id") for user in users)
    if file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_LENGTH), ""), 1):
            if line.strip():
                yield line.strip(), f"user id on line {number} of {file.name}"


def _draw(report: rebuilding.Rebuild) -> None:
    if not report.executed:
        what = "raise the epoch, outdating every feed" if report.users is None else f"rebuild {report.users:,} feeds"
        say(f"A dry run: this would {what}. Add --execute to do it.")
    elif report.users is None:
        say("Raised the epoch. Each feed is rebuilt when next read, within the readers' database budget.")
        say("To warm some ahead of their readers, run `fanline rebuild --sample 10000 --execute`.")
    else:
        say(f"Rebuilt {report.feeds:,} feeds and {report.timelines:,} timelines. To check, run `fanline audit`.")
