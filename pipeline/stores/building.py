"""Building cached feeds and timelines from Postgres.

A list is created in Redis before its query runs, so that it receives the workers' writes in the meantime.
"""

from pipeline import metrics
from pipeline.domain.cached_list import CachedList, cap_of, fill_size
from pipeline.domain.ids import Id
from pipeline.stores.postgres.store import PostgresStore
from pipeline.stores.redis.cached_lists import CachedLists, Feed
from pipeline.stores.redis.keys import Kind


async def build_feed(
    postgres: PostgresStore, lists: CachedLists, user: Id, seen: Feed | None, *, deep: bool = False
) -> None:
    """Replace the feed that the caller has `seen`, unless another builder has done so since."""
    tokens = await lists.begin(Kind.FEED, {user: seen.cached if seen else None}, deep=deep)
    if token := tokens.get(user):
        built = await postgres.queries.candidates.feed(user, fill_size(cap_of(token, lists.cap)))
        await lists.seal(Kind.FEED, user, token, built)
        metrics.REBUILDS.labels("feed").inc()


async def build_timelines(
    postgres: PostgresStore, lists: CachedLists, seen: dict[Id, CachedList | None], *, deep: bool = False
) -> None:
    """Replace each author's timeline that the caller has `seen`, unless another builder has done so since."""
    tokens = await lists.begin(Kind.TIMELINE, seen, deep=deep)
    cap = max((cap_of(token, lists.cap) for token in tokens.values()), default=0)
    built = await postgres.queries.candidates.timelines(list(tokens), fill_size(cap))
    for (author, token), contents in zip(tokens.items(), built, strict=True):
        await lists.seal(Kind.TIMELINE, author, token, contents)
    metrics.REBUILDS.labels("timeline").inc(len(tokens))
