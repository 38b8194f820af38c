"""`fanline rebuild`: building chosen feeds from Postgres now, or every feed when it is next read."""

import asyncio
from collections.abc import Iterable, Sequence

import msgspec

from pipeline.concurrency import for_each
from pipeline.domain.batches import slices
from pipeline.domain.ids import Id
from pipeline.errors import FanlineError, UsageError
from pipeline.ops.rate_limit import Progress, RateLimit
from pipeline.stores.backend import Backend
from pipeline.stores.building import build_feed, build_timelines
from pipeline.stores.postgres.users import first_unknown, sample_followers
from pipeline.stores.redis.cached_lists import MAX_PULLED
from pipeline.stores.redis.writes import pulled_authors

MAX_USERS = 5_000_000
_TIMELINES_AT_ONCE = 100


class Rebuild(msgspec.Struct):
    """`users` is None for every feed. `epoch` is set if it was raised."""

    executed: bool
    users: int | None = None
    feeds: int = 0
    timelines: int = 0
    epoch: int | None = None


async def rebuild_all(backend: Backend, *, execute: bool) -> Rebuild:
    if not execute:
        return Rebuild(execute)
    await backend.postgres.state.raise_epoch("an operator ran `rebuild --all`")
    return Rebuild(execute, epoch=(await backend.postgres.state.read()).epoch)


async def choose(backend: Backend, named: Iterable[tuple[str, str]], sample: int | None) -> list[Id]:
    """`named` has each id as text, and what to call it in an error."""
    users: dict[Id, None] = {}
    for text, what in named:
        users[backend.postgres.queries.layout.user_ids.parse_given(text, what)] = None
        if len(users) > MAX_USERS:
            raise UsageError(f"one rebuild takes at most {MAX_USERS:,} users. Split the list, or use --all.")
    if (unknown := await first_unknown(backend.postgres.db, backend.postgres.queries.sql, list(users))) is not None:
        raise FanlineError(f"there is no user {unknown}, so nothing was rebuilt. Check the id.")
    if sample:
        users |= dict.fromkeys(await sample_followers(backend.postgres.db, backend.postgres.queries.sql, sample))
    return list(users)


async def rebuild(backend: Backend, users: list[Id], progress: Progress, *, rate: int, execute: bool) -> Rebuild:
    """Each timeline that these feeds merge is rebuilt too, once."""
    report, pace = Rebuild(execute, len(users)), RateLimit(rate)
    authors: set[Id] = set()

    async def one(user: Id) -> None:
        await pace.admit()
        new = list(set(await rebuild_feed(backend, user)) - authors)
        authors.update(new)
        await rebuild_timelines(backend, new)
        report.feeds, report.timelines = report.feeds + 1, len(authors)
        progress(report.feeds, len(users))

    try:
        await for_each(users if execute else [], one, backend.settings.database_budget)
    except (asyncio.CancelledError, FanlineError) as error:
        why = str(error).rstrip(".") or "interrupted"
        raise FanlineError(f"{why}, after {report.feeds:,} of {len(users):,} feeds. It is safe to repeat.") from None
    return report


async def rebuild_feed(backend: Backend, user: Id) -> list[Id]:
    """Returns the authors whose timelines the feed merges."""
    await build_feed(backend.postgres, backend.cache.lists, user, (await backend.cache.lists.feeds([user]))[0])
    (feed,) = await backend.cache.lists.feeds([user])
    merged = feed.pulled if feed and len(feed.pulled) <= MAX_PULLED else []
    return pulled_authors(merged, backend.postgres.queries.layout.user_ids)


async def rebuild_timelines(backend: Backend, authors: Sequence[Id]) -> None:
    for some in slices(authors, _TIMELINES_AT_ONCE):
        await build_timelines(
            backend.postgres,
            backend.cache.lists,
            dict(zip(some, await backend.cache.lists.timelines(some), strict=True)),
        )
