"""`FeedReader`: the promised query, answered from the cache."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Literal, Self

from pipeline.config.loading import load_settings
from pipeline.config.settings import Settings
from pipeline.domain import cursors
from pipeline.domain.cursors import Span
from pipeline.domain.entries import START
from pipeline.domain.ids import Id
from pipeline.errors import BadInput, FanlineError, Unavailable, UsageError
from pipeline.reader.budget import Budget, ByteBudget
from pipeline.reader.counting import counted
from pipeline.reader.hydrator import BATCHES_AT_ONCE, SINGLES_AT_ONCE, Hydrator
from pipeline.reader.page import Page, Source
from pipeline.reader.ranking import MAX_POOL_BYTES, RankedWalk
from pipeline.reader.refresher import Refresher
from pipeline.reader.scoring import Scorer, default_scorer, load_scorer
from pipeline.reader.suggestions import Suggestions
from pipeline.reader.walk import Walk
from pipeline.reader.walker import Walker
from pipeline.retry import warn_throttled
from pipeline.stores.cache import Cache
from pipeline.stores.postgres.hydration import MAX_PAGE_BYTES, Hydration
from pipeline.stores.postgres.store import PostgresStore

Order = Literal["newest", "ranked"]

MAX_ITEMS = 200
MAX_CANDIDATES = 1000
_LIVE_CONNECTIONS = 4  # the statements that live feeds run outside the budget
_WATCH_SECONDS = 1  # longer than a timeline is cached


class FeedReader:
    """Use as `async with FeedReader() as reader`, one for each process. Settings default to the environment's.

    `scorer(user_id, posts)` returns a score for each post, for `order="ranked"`. It may be async.
    """

    def __init__(self, settings: Settings | None = None, *, scorer: Scorer | None = None) -> None:
        self.settings = settings or load_settings()
        named = self.settings.ranking_function
        self._own_scorer = load_scorer(named) if named and scorer is None else scorer
        self._loop: asyncio.AbstractEventLoop | None = None

    async def __aenter__(self) -> Self:
        if self._loop is not None:
            raise UsageError("this FeedReader is already open. Share it as it is, or make another.")
        budget = self.settings.database_budget
        connections = budget + 2 * BATCHES_AT_ONCE + SINGLES_AT_ONCE + _LIVE_CONNECTIONS + 1
        self.settings.address("postgres_url")  # a missing address is reported before anything connects
        self.settings.address("redis_url")
        self.postgres = await PostgresStore.open(self.settings, connections=connections, timeout=10)
        self.cache = Cache(self.settings, self.postgres, timeout=1)
        self.budget = Budget(budget)
        self.hydrators: dict[bool, Hydrator] = {}
        self._singles, self._memory = Budget(SINGLES_AT_ONCE), ByteBudget()
        try:
            self._fit_the_tables()
            await self._suggestions.check()
            state = await self.hydrators[True].hydration.state()
        except BaseException:
            await self._close()
            raise
        self._walker = Walker(self.postgres, self.cache.lists, self.budget, self._memory, self.hydrators)
        self._refresher = Refresher(self._walker, self.postgres.queries.layout.entries, state.delivered_until)
        self._loop = asyncio.get_running_loop()
        self._watching = asyncio.create_task(self._watch(state.delivered_until))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._check_loop()
        self._loop = None
        self._watching.cancel()
        await asyncio.wait([self._watching])
        await self._close()

    async def _close(self) -> None:
        await self.postgres.aclose()
        await self.cache.aclose()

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
        self._check_loop()
        user = self._checked(user_id, limit, MAX_ITEMS)
        if order == "newest":
            page = await counted(self._newest(user, limit, cursor, newer_than, ids_only, MAX_PAGE_BYTES))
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
        self._check_loop()
        limit = self._pool_size(cursors.MAX_ID_BYTES) if limit is None else limit
        user = self._checked(user_id, limit, MAX_CANDIDATES)
        return await counted(self._newest(user, limit, cursor, None, ids_only, MAX_POOL_BYTES))

    def _pool_size(self, id_bytes: int) -> int:
        return min(self.settings.ranking_pool, id_bytes // self.postgres.queries.layout.post_ids.width)

    def _check_loop(self) -> None:
        if self._loop is None:
            raise UsageError("this FeedReader is not open. Use it inside `async with FeedReader() as reader`.")
        if self._loop is not asyncio.get_running_loop():
            raise UsageError(
                "this FeedReader was opened on another event loop, to which its connections belong. Open one for "
                "each loop, or send calls to the first with `asyncio.run_coroutine_threadsafe`."
            )

    def _checked(self, user_id: Id | str, limit: int, most: int) -> Id:
        user = self.postgres.queries.layout.user_ids.parse_given(user_id, "user id")
        if type(limit) is not int or not 1 <= limit <= most:
            raise BadInput(f"the limit must be a whole number from 1 to {most}, not {limit!r:.40}")
        return user

    async def _walk(
        self, user: Id, span: Span, limit: int, newer_than: str | None, ids_only: bool, max_bytes: int
    ) -> tuple[Walk, Source, str | None]:
        """Only the top of a feed has a `newest_cursor`."""
        if span.after == START:
            return await self._refresher.walk(user, span, limit, newer_than, ids_only=ids_only, max_bytes=max_bytes)
        return *await self._walker.walk(user, span, limit, ids_only=ids_only, max_bytes=max_bytes), None

    async def _newest(
        self, user: Id, limit: int, cursor: str | None, newer_than: str | None, ids_only: bool, max_bytes: int
    ) -> Page:
        span = cursors.span_of(cursor, newer_than, self.postgres.queries.layout.entries)
        walk, source, newest = await self._walk(user, span, limit, newer_than, ids_only, max_bytes)
        return Page(list(walk.found.values()), walk.rest and cursors.encode(walk.rest), newest, source)

    async def _ranked(self, user: Id, limit: int, cursor: str | None, newer_than: str | None, ids_only: bool) -> Page:
        entries = self.postgres.queries.layout.entries
        if cursor is None:
            place = cursors.RankedPosition([], cursors.span_of(None, newer_than, entries))
        else:
            place = cursors.decode_ranked(cursor, entries)
        is_refresh = newer_than is not None or (place.rest is not None and place.rest.split != START)
        size = self._pool_size(cursors.MAX_REFRESH_ID_BYTES if is_refresh else cursors.MAX_ID_BYTES)
        pool = partial(self._walk, user, limit=size, newer_than=newer_than, ids_only=False, max_bytes=MAX_POOL_BYTES)
        scorer = self._scorer if self._own_scorer is None else self._own_scorer
        walk = RankedWalk(pool, self.hydrators[ids_only].ask, self._memory, scorer, entries, user, limit, place)
        await walk.run()
        following = walk.place and cursors.encode_ranked(walk.place, entries)
        return Page(list(walk.found.values()), following, walk.newest, walk.source)

    def _fit_the_tables(self) -> None:
        for ids_only in (False, True):
            hydration = Hydration(self.postgres.db, self.postgres.queries.sql, ids_only=ids_only)
            self.hydrators[ids_only] = Hydrator(hydration, self._singles)
        self._scorer = default_scorer(self.settings, self.postgres.queries.layout)
        self._suggestions = Suggestions(
            self.settings, self.postgres, self.budget, self._singles, self._memory, self._scorer
        )

    async def _watch(self, delivered_until: int) -> None:
        """Follow failovers, migrations and the pipeline's progress.

        The Redis client can swallow a cancellation, so the loop looks for one itself.
        """
        while not self._watching.cancelling():
            await asyncio.sleep(_WATCH_SECONDS)
            self._refresher.delivered_until = delivered_until  # every timeline fetched before it has now expired
            with suppress(Unavailable):
                await self.cache.client.check_servers()
            try:
                if await self.postgres.follow_migrations():
                    self._fit_the_tables()
                delivered_until = (await self.hydrators[True].hydration.state()).delivered_until
            except FanlineError as error:
                warn_throttled("could not follow the tables", error=str(error))
