"""`FeedReader`: the promised query, answered from the cache."""

import asyncio
import time
from contextlib import suppress
from typing import Self, get_args

from pipeline import metrics
from pipeline.config import load_settings
from pipeline.errors import BadInput, Overloaded, Unavailable
from pipeline.reader.batcher import Batcher
from pipeline.reader.budget import Budget
from pipeline.reader.page import Page, Source
from pipeline.reader.sources import SourceCache, Sources
from pipeline.reader.walk import Walk
from pipeline.rules import cursor as cursors
from pipeline.rules.cursor import Span
from pipeline.rules.entries import START
from pipeline.rules.ids import Id
from pipeline.settings import Settings
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.hydration import Hydration

MOST_ITEMS = 200
_HYDRATIONS_AT_ONCE = 2
_READS = {source: metrics.READS.labels(source) for source in get_args(Source)}


class FeedReader:
    """Use as `async with FeedReader() as reader`, one for each process. Settings default to the environment's."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()

    async def __aenter__(self) -> Self:
        budget = self.settings.database_budget
        connections = budget + 2 * _HYDRATIONS_AT_ONCE + 1
        backend = await Backend.open(self.settings, connections=connections, postgres_timeout=10, redis_timeout=1)
        self.backend, self.budget = backend, Budget(budget)
        self._sources = SourceCache(backend, self.budget)
        self.hydrators = {
            ids_only: Batcher(Hydration(backend.db, backend.sql, ids_only=ids_only), _HYDRATIONS_AT_ONCE)
            for ids_only in (False, True)
        }
        self._watching = asyncio.ensure_future(self._watch_redis())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        await asyncio.wait([self._watching])
        await self.backend.close()

    async def read(
        self,
        user_id: Id | str,
        *,
        limit: int = 20,
        cursor: str | None = None,
        newer_than: str | None = None,
        ids_only: bool = False,
    ) -> Page:
        """A page of a user's feed, newest first. Raises BadInput, or Unavailable if it is worth a retry."""
        layout = self.backend.layout
        user = layout.user_ids.parse_given(user_id, "user id")
        if type(limit) is not int or not 1 <= limit <= MOST_ITEMS:
            raise BadInput(f"the limit must be a whole number from 1 to {MOST_ITEMS}, not {limit!r:.40}")
        span = cursors.span_of(cursor, newer_than, layout.entries)
        walk, source = await self.walk(user, span, limit, ids_only=ids_only)
        first = next(iter(walk.found), None) if span.after == START else None
        newest = cursors.encode(Span(first)) if first else newer_than if span.after == START else None
        return Page(list(walk.found.values()), walk.rest and cursors.encode(walk.rest), newest, source)

    async def walk(self, user: Id, span: Span, limit: int, *, ids_only: bool = False) -> tuple[Walk, Source]:
        """`read` for arguments that are already checked, with no bound on `limit`."""
        started = time.perf_counter()
        try:
            walk, source = await self._walk_fresh(user, span, limit, ids_only)
        except Unavailable as error:
            metrics.READS_REFUSED.labels("overload" if isinstance(error, Overloaded) else "outage").inc()
            raise
        if walk.used_sql and walk.windows:
            metrics.PAGES_PAST_CAP.inc()
        _READS[source].inc()
        metrics.READ_SECONDS.observe(time.perf_counter() - started)
        return walk, source

    async def _walk_fresh(self, user: Id, span: Span, limit: int, ids_only: bool) -> tuple[Walk, Source]:
        """Hydration returns the epoch, so a window is found to be outdated only after its first use."""

        async def walk_over(sources: Sources) -> Walk:
            walk = Walk(self.backend, self.budget, self.hydrators[ids_only].ask, user, limit, sources.windows, span)
            await walk.run()
            if walk.last and walk.last.rules != self.backend.layout.rules:
                self._sources.give_up()
            return walk

        wanted = limit if span.after == START else -1
        sources = await self._sources.open(user, wanted=wanted)
        walk = await walk_over(sources)
        if epoch := _missed_epoch(walk):
            renewed = await self._sources.open(user, wanted=wanted, epoch=epoch)
            sources = renewed._replace(rebuilt=sources.rebuilt or renewed.rebuilt)
            walk = await walk_over(sources)
            if _missed_epoch(walk):
                return walk, "stale"
        return walk, "rebuilt" if sources.rebuilt else "database" if walk.used_sql else "cache"

    async def _watch_redis(self) -> None:
        while True:
            await asyncio.sleep(1)
            with suppress(Unavailable):
                await self.backend.redis.meet_servers()


def _missed_epoch(walk: Walk) -> int:
    """The present epoch, if any of the walk's windows is from before it."""
    if walk.last and walk.windows and min([window.epoch for window in walk.windows]) < walk.last.epoch:
        return walk.last.epoch
    return 0
