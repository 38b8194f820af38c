"""Building windows from Postgres. Each is begun first, so that it receives writes while its query runs."""

from pipeline import metrics
from pipeline.domain.cached_list import CachedList, cap_of, fill_size
from pipeline.domain.ids import Id
from pipeline.stores.backend import Backend
from pipeline.stores.redis.cached_lists import Feed
from pipeline.stores.redis.keys import Kind


async def build_feed(backend: Backend, user: Id, seen: Feed | None, *, deep: bool = False) -> None:
    """Replace the feed as it was `seen`, unless another builder has done so since."""
    for token in (
        await backend.cache.lists.begin(Kind.FEED, {user: seen.window if seen else None}, deep=deep)
    ).values():
        built = await backend.postgres.queries.candidates.feed(
            user, fill_size(cap_of(token, backend.settings.feed_cap))
        )
        await backend.cache.lists.seal(Kind.FEED, user, token, built)
        metrics.REBUILDS.labels("feed").inc()


async def build_timelines(backend: Backend, seen: dict[Id, CachedList | None], *, deep: bool = False) -> None:
    tokens = await backend.cache.lists.begin(Kind.TIMELINE, seen, deep=deep)
    cap = max((cap_of(token, backend.settings.feed_cap) for token in tokens.values()), default=0)
    built = await backend.postgres.queries.candidates.timelines(list(tokens), fill_size(cap))
    for (author, token), contents in zip(tokens.items(), built, strict=True):
        await backend.cache.lists.seal(Kind.TIMELINE, author, token, contents)
    metrics.REBUILDS.labels("timeline").inc(len(tokens))
