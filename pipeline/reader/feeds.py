"""`FeedReader`: the promised query, answered from the cache."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Literal, Self

from pipeline.config import load_settings
from pipeline.errors import BadInput, FanlineError, Unavailable
from pipeline.patience import warn_seldom
from pipeline.reader.budget import Budget
from pipeline.reader.counting import counted
from pipeline.reader.hydrator import BATCHES_AT_ONCE, SINGLES_AT_ONCE, Hydrator
from pipeline.reader.page import Page
from pipeline.reader.ranking import RankedWalk
from pipeline.reader.scoring import Scorer, default_scorer, load_scorer
from pipeline.reader.suggestions import Suggestions
from pipeline.reader.walker import Walker
from pipeline.rules import cursor as cursors
from pipeline.rules import ranked_cursor
from pipeline.rules.cursor import Span
from pipeline.rules.entries import START
from pipeline.rules.ids import Id
from pipeline.settings import Settings
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.hydration import Hydration

Order = Literal["newest", "ranked"]

MOST_ITEMS = 200
MOST_CANDIDATES = 1000


class FeedReader:
    """Use as `async with FeedReader() as reader`, one for each process. Settings default to the environment's.

    `scorer(user_id, posts)` returns a score for each post, for `order="ranked"`. It may be async.
    """

    def __init__(self, settings: Settings | None = None, *, scorer: Scorer | None = None) -> None:
        self.settings = settings or load_settings()
        named = self.settings.ranking_function
        self._own_scorer = load_scorer(named) if named and scorer is None else scorer

    async def __aenter__(self) -> Self:
        budget = self.settings.database_budget
        connections = budget + 2 * BATCHES_AT_ONCE + SINGLES_AT_ONCE + 1
        backend = await Backend.open(self.settings, connections=connections, postgres_timeout=10, redis_timeout=1)
        self.backend, self.budget = backend, Budget(budget)
        self.hydrators: dict[bool, Hydrator] = {}
        self._singles = Budget(SINGLES_AT_ONCE)
        try:
            self._fit_the_tables()
            await self._suggestions.check()
        except BaseException:
            await backend.close()
            raise
        self.walk = Walker(backend, self.budget, self.hydrators).walk
        self._watching = asyncio.create_task(self._watch())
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
        order: Order = "newest",
        suggest: bool = False,
    ) -> Page:
        """A page of a user's feed. Raises BadInput, or Unavailable if it is worth a retry."""
        user = self._checked(user_id, limit, MOST_ITEMS)
        if order == "newest":
            page = await counted(self._newest(user, limit, cursor, newer_than, ids_only))
        elif order == "ranked":
            page = await counted(self._ranked(user, limit, cursor, newer_than, ids_only))
        else:
            raise BadInput(f"`order` must be newest or ranked, not {order!r:.40}")
        if suggest:
            first = cursor is None and newer_than is None
            return await self._suggestions.top_up(user, page, limit, first=first, ids_only=ids_only)
        return page

    async def candidates(
        self, user_id: Id | str, *, limit: int | None = None, cursor: str | None = None, ids_only: bool = False
    ) -> Page:
        """The pool that a ranked read would score, newest first, for a ranker of your own."""
        limit = self._pool_size if limit is None else limit
        user = self._checked(user_id, limit, MOST_CANDIDATES)
        return await counted(self._newest(user, limit, cursor, None, ids_only))

    @property
    def _pool_size(self) -> int:
        return min(self.settings.ranking_pool, ranked_cursor.MOST_ID_BYTES // self.backend.layout.post_ids.width)

    def _checked(self, user_id: Id | str, limit: int, most: int) -> Id:
        user = self.backend.layout.user_ids.parse_given(user_id, "user id")
        if type(limit) is not int or not 1 <= limit <= most:
            raise BadInput(f"the limit must be a whole number from 1 to {most}, not {limit!r:.40}")
        return user

    async def _newest(self, user: Id, limit: int, cursor: str | None, newer_than: str | None, ids_only: bool) -> Page:
        span = cursors.span_of(cursor, newer_than, self.backend.layout.entries)
        walk, source = await self.walk(user, span, limit, ids_only=ids_only)
        newest = _newest_cursor(next(iter(walk.found), None), newer_than) if span.after == START else None
        return Page(list(walk.found.values()), walk.rest and cursors.encode(walk.rest), newest, source)

    async def _ranked(self, user: Id, limit: int, cursor: str | None, newer_than: str | None, ids_only: bool) -> Page:
        entries = self.backend.layout.entries
        if cursor is None:
            place = ranked_cursor.Place([], cursors.span_of(None, newer_than, entries))
        else:
            place = ranked_cursor.decode(cursor, entries)
        at_top = cursor is None and place.rest is not None and place.rest.after == START
        scorer = self._scorer if self._own_scorer is None else self._own_scorer
        pool = partial(self.walk, user, limit=self._pool_size)
        walk = RankedWalk(pool, self.hydrators[ids_only].ask, scorer, entries, user, limit, place)
        await walk.run()
        following = walk.place and ranked_cursor.encode(walk.place, entries)
        newest = _newest_cursor(walk.newest, newer_than) if at_top else None
        return Page(list(walk.found.values()), following, newest, walk.source)

    def _fit_the_tables(self) -> None:
        backend = self.backend
        for ids_only in (False, True):
            hydration = Hydration(backend.db, backend.sql, ids_only=ids_only)
            self.hydrators[ids_only] = Hydrator(hydration, self._singles)
        self._scorer = default_scorer(self.settings, backend.layout)
        self._suggestions = Suggestions(backend, self.budget, self._scorer)

    async def _watch(self) -> None:
        """The Redis client can swallow a cancellation, so the loop looks for one itself."""
        while not self._watching.cancelling():
            await asyncio.sleep(1)
            with suppress(Unavailable):
                await self.backend.redis.meet_servers()
            try:
                if await self.backend.follow_migrations():
                    self._fit_the_tables()
            except FanlineError as error:
                warn_seldom("could not follow the tables", error=str(error))


def _newest_cursor(first: bytes | None, newer_than: str | None) -> str | None:
    return cursors.encode(Span(first)) if first else newer_than
