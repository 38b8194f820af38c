"""`fanline explain`."""

from collections.abc import Iterator

import click

from pipeline.cli.render import json_option, say, show, table
from pipeline.cli.running import run_with_postgres, with_cache
from pipeline.ops import explain as explaining
from pipeline.ops.explain import Explanation


@click.command()
@click.argument("user")
@click.argument("post")
@json_option
def explain(user: str, post: str, as_json: bool) -> None:
    """Say why POST is, or is not, in USER's feed: the rules, the route, and where it is stored."""
    report = run_with_postgres(
        with_cache(lambda settings, postgres, cache: explaining.explain(settings, postgres, cache, user, post))
    )
    show(report, as_json, _draw, ok=report.verdict in ("shown", "hidden"))


def _draw(report: Explanation) -> None:
    post, feed = f"Post {report.post_id}", f"user {report.user_id}'s feed"
    if report.verdict == "shown":
        say(f"{post} is in {feed}.", "green")
    elif report.verdict == "hidden":
        say(f"{post} is rightly not in {feed}: {'; '.join(report.hidden_by)}.")
    elif report.verdict == "in flight":
        say(f"{post} is on its way to {feed}. To see what holds it up, run `fanline status`.", "yellow")
    else:
        say(f"{post} belongs in {feed}, and the cache lacks it.", "red")
        say("Run `fanline wait`, in case Debezium has yet to deliver the post or the follow, and ask again.")
        say(f"If it is still missing, run `fanline rebuild {report.user_id} --execute`, then `fanline audit`.")
    if facts := list(_facts(report)):
        say()
        table([], facts)


def _facts(report: Explanation) -> Iterator[tuple[str, str | None]]:
    if report.created_at:
        yield "Dated", report.created_at
    for column, value in report.columns.items():
        yield f"Column {column}", "NULL" if value is None else value
    if author := report.author:
        pin = "pinned to " if author.pinned else ""
        yield "Author", f"{author.id}: {pin}{author.mode}, followers counted: {author.followers:,}"
    if report.route == []:
        yield "Route", "no record found near the post's time, nor among the newest"
    for hop in report.route or ():
        state = f"{hop.waiting} of {hop.records} records waiting" if hop.waiting else "processed"
        yield f"Lane {hop.stage}", f"{hop.first_at}, {state}"
    if storage := report.storage:
        yield "Cached feed", storage.feed
        yield "Author's timeline", f"{storage.timeline}; {'merged' if storage.merged else 'not merged'} into this feed"
        if storage.from_sql:
            yield "Reads", "come from SQL, since this reader follows too many pulled authors"
    for what in report.unchecked:
        yield "Not checked", what
