"""`fanline explain`: why a post is, or is not, in a feed. It changes nothing, and needs only Postgres."""

import asyncio
from contextlib import suppress
from typing import Literal

import msgspec

from pipeline.errors import BadInput, FanlineError, Unavailable
from pipeline.ops.tracing import Hop, trace
from pipeline.rules.holes import is_trusted
from pipeline.rules.ids import Id
from pipeline.rules.times import parse_time
from pipeline.rules.window import Window
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.verdicts import verdicts
from pipeline.stores.redis.windows import MOST_PULLED
from pipeline.stores.redis.writes import pull_member

Holding = Literal["holds it", "lacks it", "does not reach back to it", "is outdated", "is not cached"]

_TRACE_SECONDS = 15


class Author(msgspec.Struct):
    """`followers` are counted up to just past the pull line."""

    id: str
    mode: Literal["push", "pull"]
    pinned: bool
    followers: int


class Storage(msgspec.Struct):
    """`merged` says that the reader's pull list has the author, so that reads take in their timeline."""

    feed: Holding
    timeline: Holding
    merged: bool
    from_sql: bool

    @property
    def loses_it(self) -> bool:
        return not self.from_sql and self.feed == "lacks it" and (not self.merged or self.timeline == "lacks it")


class Explanation(msgspec.Struct):
    """A `missing` post should be shown, and the cache does not have it. An `in flight` one is in a lane."""

    user_id: str
    post_id: str
    verdict: Literal["shown", "hidden", "in flight", "missing"]
    hidden_by: list[str] = []
    created_at: str | None = None
    columns: dict[str, str | None] = {}
    author: Author | None = None
    route: list[Hop] | None = None
    storage: Storage | None = None
    unchecked: list[str] = []


async def explain(backend: Backend, user_id: str, post_id: str) -> Explanation:
    user = backend.layout.user_ids.parse_given(user_id, "user id")
    post = backend.layout.post_ids.parse_given(post_id, "post id")
    found = await verdicts(backend.db, backend.sql, user, post)
    if found is None:
        return Explanation(str(user), str(post), "hidden", ["there is no such post"])
    hidden_by = [rule for rule, passes in found.rules.items() if not passes]
    verdict: Literal["shown", "hidden"] = "shown" if found.shown else "hidden"
    report = Explanation(str(user), str(post), verdict, hidden_by, found.created_at, found.values)
    await _add_route(backend, post, report)
    if found.author is not None and found.entry is not None:
        report.author = await _author(backend, found.author)
        try:
            report.storage = await _storage(backend, user, found.author, found.entry)
        except Unavailable as error:
            report.unchecked.append(f"where it is stored ({error})")
    if found.shown and report.storage and report.storage.loses_it:
        report.verdict = "in flight" if any(hop.waiting for hop in report.route or ()) else "missing"
    return report


async def _add_route(backend: Backend, post: Id, report: Explanation) -> None:
    created_ms = None
    with suppress(BadInput):
        created_ms = parse_time(report.created_at or "", 0, "the post's time")
    try:
        report.route = await asyncio.wait_for(trace(backend.settings, post, created_ms), _TRACE_SECONDS)
    except (FanlineError, TimeoutError) as error:
        report.unchecked.append(f"how it was routed ({str(error) or 'Kafka did not answer'})")


async def _author(backend: Backend, author: Id) -> Author:
    most = backend.settings.pull_above + 1
    standing = (await backend.audiences.standings([author], followers=most, writes=0, posts=0, count_pulled=True))[
        author
    ]
    return Author(str(author), "pull" if standing.pulled else "push", standing.pinned, standing.followers)


async def _storage(backend: Backend, user: Id, author: Id, entry: bytes) -> Storage:
    (feed,), (timeline,) = await backend.windows.feeds([user]), await backend.windows.timelines([author])
    epoch, pulled = (await backend.ledger.state()).epoch, feed.pulled if feed else []
    in_feed, in_timeline = _holding(feed.window if feed else None, entry, epoch), _holding(timeline, entry, epoch)
    return Storage(in_feed, in_timeline, pull_member(author) in pulled, len(pulled) > MOST_PULLED)


def _holding(window: Window | None, entry: bytes, epoch: int) -> Holding:
    if window is None or not window.complete:
        return "is not cached"
    if not is_trusted(window, epoch):
        return "is outdated"
    if entry >= window.floor:
        return "does not reach back to it"
    return "holds it" if entry in window.entries else "lacks it"
