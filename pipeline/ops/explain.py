"""`fanline explain`: why a post is, or is not, in a feed. It changes nothing, and needs only Postgres."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Literal, TypeVar

import msgspec

from pipeline.domain.cached_list import CachedList
from pipeline.domain.holes import is_trusted
from pipeline.domain.ids import Id
from pipeline.domain.times import parse_time
from pipeline.errors import BadInput, FanlineError
from pipeline.ops.tracing import Hop, trace, waiting_follow
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.explain_query import verdicts
from pipeline.stores.redis.cached_lists import MAX_PULLED
from pipeline.stores.redis.writes import pull_member

T = TypeVar("T")
Holding = Literal["holds it", "lacks it", "does not reach back to it", "is outdated", "is not cached"]

_LOOK_SECONDS = 15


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
    """A `missing` post should be shown, and the cache lacks it. An `in flight` one, or its follow, is in a lane."""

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

    @property
    def is_lacking(self) -> bool:
        return self.verdict == "shown" and self.storage is not None and self.storage.loses_it


async def explain(backend: Backend, user_id: str, post_id: str) -> Explanation:
    user = backend.postgres.queries.layout.user_ids.parse_given(user_id, "user id")
    post = backend.postgres.queries.layout.post_ids.parse_given(post_id, "post id")
    found = await verdicts(backend.postgres.db, backend.postgres.queries.sql, user, post)
    if found is None:
        return Explanation(str(user), str(post), "hidden", ["there is no such post"])
    hidden_by = [rule for rule, passes in found.rules.items() if not passes]
    hidden_by += [
        f"`{each.rule}` raises an error on {each.row}: {each.error}" for each in found.errors if not found.shown
    ]
    verdict: Literal["shown", "hidden"] = "shown" if found.shown else "hidden"
    report = Explanation(str(user), str(post), verdict, hidden_by, found.created_at, found.values)
    report.route = await _check(report, "how it was routed", trace(backend.settings, post, _ms(found.created_at)))
    if found.author is None or found.entry is None:
        return report
    report.author = await _author(backend, found.author)
    look = partial(_storage, backend, user, found.author, found.entry)
    report.storage = await _check(report, "where it is stored", look())
    if report.is_lacking and report.route is not None:
        if hop := await _check(report, "the follow", waiting_follow(backend.settings, user, found.author)):
            report.route.append(hop)
        report.storage = await _check(report, "where it is stored", look())  # the follow may have arrived meanwhile
    if report.is_lacking:
        report.verdict = "in flight" if any(hop.waiting for hop in report.route or ()) else "missing"
    return report


async def _check(report: Explanation, what: str, looking: Awaitable[T]) -> T | None:
    try:
        return await asyncio.wait_for(looking, _LOOK_SECONDS)
    except (FanlineError, TimeoutError) as error:
        report.unchecked.append(f"{what} ({str(error) or f'no answer in {_LOOK_SECONDS} s'})")
        return None


def _ms(time: str | None) -> int | None:
    with suppress(BadInput):
        return parse_time(time or "", 0, "the post's time")
    return None


async def _author(backend: Backend, author: Id) -> Author:
    most = backend.settings.pull_above + 1
    standings = await backend.postgres.queries.audiences.author_stats(
        [author], followers=most, writes=0, posts=0, count_pulled=True
    )
    standing = standings[author]
    return Author(str(author), "pull" if standing.pulled else "push", standing.pinned, standing.followers)


async def _storage(backend: Backend, user: Id, author: Id, entry: bytes) -> Storage:
    (feed,), (timeline,) = await backend.cache.lists.feeds([user]), await backend.cache.lists.timelines([author])
    epoch, pulled = (await backend.postgres.state.read()).epoch, feed.pulled if feed else []
    in_feed, in_timeline = _holding(feed.window if feed else None, entry, epoch), _holding(timeline, entry, epoch)
    return Storage(in_feed, in_timeline, pull_member(author) in pulled, len(pulled) > MAX_PULLED)


def _holding(window: CachedList | None, entry: bytes, epoch: int) -> Holding:
    if window is None or not window.complete:
        return "is not cached"
    if not is_trusted(window, epoch):
        return "is outdated"
    if entry >= window.floor:
        return "does not reach back to it"
    return "holds it" if entry in window.entries else "lacks it"
