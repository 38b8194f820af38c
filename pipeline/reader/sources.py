"""Getting hold of the windows that a page is merged from, and building those that are missing."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from pipeline import metrics
from pipeline.domain.cached_list import CachedList
from pipeline.domain.ids import Id
from pipeline.errors import Overloaded, Unavailable
from pipeline.reader.batcher import Batcher
from pipeline.reader.budget import BRIEF, PATIENT, Budget
from pipeline.reader.timelines import Timelines
from pipeline.stores.building import build_feed
from pipeline.stores.postgres.store import PostgresStore
from pipeline.stores.redis.cached_lists import MAX_PULLED, CachedLists, Feed
from pipeline.stores.redis.errors import NoRoom

_SLOW_FAILURE = 0.5  # seconds; after one, reads do not wait for Redis again for _AVOID_SECONDS
_AVOID_SECONDS = 2


class Sources(NamedTuple):
    """The feed first, then timelines. With none, the page comes from SQL."""

    windows: list[CachedList]
    rebuilt: bool = False


class SourceCache:
    def __init__(self, postgres: PostgresStore, lists: CachedLists, budget: Budget) -> None:
        self._postgres, self._lists, self._budget = postgres, lists, budget
        self._feeds = Batcher(self._lists.feeds, at_once=1)
        self._timelines = Timelines(self._postgres, self._lists, budget)
        self._building: dict[tuple[Id, int], asyncio.Task[None]] = {}
        self._avoid_until = 0.0
        self.rules_match = True  # while other rules are in force, this process neither trusts nor builds a window

    async def open(self, user: Id, *, wanted: int, epoch: int = 0) -> Sources:
        """Windows from before `epoch` are rebuilt, as is a thin feed with no more than `wanted` entries."""
        started = time.monotonic()
        if started < self._avoid_until or not self.rules_match:
            return Sources([])
        try:
            return await self._open(user, wanted, epoch)
        except Overloaded:
            raise
        except NoRoom:  # Redis still serves every feed that it holds
            return Sources([])
        except Unavailable as error:
            if error.service == "redis" and time.monotonic() - started > _SLOW_FAILURE:
                self._avoid_until = time.monotonic() + _AVOID_SECONDS
            return Sources([])

    async def deepen(self, user: Id, position: bytes) -> None:
        """Rebuild deep those of a feed's windows that end above `position`, if Redis and the budget allow."""
        with suppress(Unavailable):
            if (feed := await self._feeds.ask(user, owner=user)) and feed.cached.complete:
                await self._timelines.deepen(feed.pulled, position)
                if feed.cached.floor <= position and feed.cached.can_deepen(self._lists.cap):
                    await self._build(user, feed, 0, BRIEF, deep=True)

    async def _open(self, user: Id, wanted: int, epoch: int) -> Sources:
        feed, rebuilt = await self._feeds.ask(user, owner=user), False
        if feed is None or not feed.cached.complete:
            feed, rebuilt = await self._build(user, feed, epoch, PATIENT), True
        elif feed.cached.epoch < epoch or (len(feed.cached.entries) <= wanted and self._is_thin(feed)):
            with suppress(Overloaded):
                feed, rebuilt = await self._build(user, feed, epoch, BRIEF), True
        if feed is None or not feed.cached.complete or len(feed.pulled) > MAX_PULLED:
            return Sources([])
        metrics.PULLED_PER_READ.observe(len(feed.pulled))
        timelines = await self._timelines.get(feed.pulled, epoch) if feed.pulled else []
        return Sources([feed.cached, *timelines], rebuilt)

    def _is_thin(self, feed: Feed) -> bool:
        return feed.cached.is_thin(self._lists.cap)

    async def _build(
        self, user: Id, seen: Feed | None, epoch: int, patience: float, *, deep: bool = False
    ) -> Feed | None:
        """Concurrent reads of a feed share one build. One begun for another epoch may give an older window."""

        async def build() -> None:
            try:
                async with self._budget.slot(patience, user):
                    await build_feed(self._postgres, self._lists, user, seen, deep=deep)
            finally:
                del self._building[user, epoch]

        if (task := self._building.get((user, epoch))) is None:
            task = self._building[user, epoch] = asyncio.create_task(build())
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(task)
        return await self._feeds.ask(user, owner=user)
