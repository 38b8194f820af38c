"""`FeedReader`, the entry point for reading feeds.

It checks the arguments, owns the connections, and hands each read to `Pager`, where the path of a page goes on.
"""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Literal, Self, get_args

from pipeline import metrics
from pipeline.config.loading import load_settings
from pipeline.config.settings import Settings
from pipeline.domain import cursors
from pipeline.domain.cursors import Span
from pipeline.domain.entries import START
from pipeline.domain.ids import Id
from pipeline.errors import BadInput, FanlineError, Overloaded, Unavailable, UsageError
from pipeline.reader.budget import Budget, ByteBudget
from pipeline.reader.hydrator import BATCHES_AT_ONCE, UNBATCHED_AT_ONCE, Hydrator
from pipeline.reader.page import Page, Source
from pipeline.reader.pager import FeedScan, Pager, PageRequest
from pipeline.reader.ranking.pages import MAX_POOL_BYTES, RankedScan
from pipeline.reader.ranking.scoring import Scorer, default_scorer, load_scorer
from pipeline.reader.ranking.suggestions import Suggestions
from pipeline.retry import warn_throttled
from pipeline.stores.cache import Cache
from pipeline.stores.postgres.hydration import MAX_PAGE_BYTES, HydrationQueries
from pipeline.stores.postgres.store import PostgresStore

Order = Literal["newest", "ranked"]

MAX_ITEMS = 200
MAX_CANDIDATES = 1000
_LIVE_CONNECTIONS = 4  # for the statements that live feeds run outside the budget
_WATCH_SECONDS = 1  # longer than `TimelineCache` keeps a timeline
_READS = {source: metrics.READS.labels(source) for source in get_args(Source)}


class FeedReader:
    """Reads users' feeds. Open one for each process, with `async with FeedReader() as reader`.

    Settings default to the environment's. `scorer(user_id, posts)` returns a score for each post, for `order="ranked"`,
    and may be async.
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
        connections = budget + 2 * BATCHES_AT_ONCE + UNBATCHED_AT_ONCE + _LIVE_CONNECTIONS + 1
        self.settings.address("postgres_url")  # a missing address is reported before anything connects
        self.settings.address("redis_url")
        self.postgres = await PostgresStore.open(self.settings, connections=connections, timeout=10)
        self.cache = Cache(self.settings, self.postgres, timeout=1)
        self.budget = Budget(budget)
        self._hydrators: dict[bool, Hydrator] = {}
        self._unbatched, self._memory = Budget(UNBATCHED_AT_ONCE), ByteBudget()
        try:
            self._prepare_statements()
            await self._suggestions.check()
            state = await self._hydrators[True].queries.state()
        except BaseException:
            await self._close()
            raise
        self._pager = Pager(
            self.postgres, self.cache.lists, self.budget, self._memory, self._hydrators, state.delivered_until
        )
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
        """Return a page of a user's feed. Raises BadInput, or Unavailable if a retry may succeed."""
        self._check_loop()
        user = self._check_arguments(user_id, limit, MAX_ITEMS)
        if order == "newest":
            page = await _with_metrics(self._newest(user, limit, cursor, newer_than, ids_only, MAX_PAGE_BYTES))
        elif order == "ranked":
            page = await _with_metrics(self._ranked(user, limit, cursor, newer_than, ids_only))
        else:
            raise BadInput(f"`order` must be newest or ranked, not {order!r:.40}")
        if suggest:
            first = cursor is None and newer_than is None
            return await self._suggestions.top_up(user, page, limit, first=first, ids_only=ids_only)
        return page

    async def candidates(
        self, user_id: Id | str, *, limit: int | None = None, cursor: str | None = None, ids_only: bool = False
    ) -> Page:
        """Return the pool of posts that a ranked read would score, newest first, for a ranker of your own."""
        self._check_loop()
        limit = self._pool_size(cursors.MAX_ID_BYTES) if limit is None else limit
        user = self._check_arguments(user_id, limit, MAX_CANDIDATES)
        return await _with_metrics(self._newest(user, limit, cursor, None, ids_only, MAX_POOL_BYTES))

    def _pool_size(self, id_bytes: int) -> int:
        """Return how many posts are scored together. Their ids must fit in `id_bytes` of a cursor."""
        return min(self.settings.ranking_pool, id_bytes // self.postgres.queries.layout.post_ids.width)

    def _check_loop(self) -> None:
        if self._loop is None:
            raise UsageError("this FeedReader is not open. Use it inside `async with FeedReader() as reader`.")
        if self._loop is not asyncio.get_running_loop():
            raise UsageError(
                "this FeedReader was opened on another event loop, to which its connections belong. Open one for "
                "each loop, or send calls to the first with `asyncio.run_coroutine_threadsafe`."
            )

    def _check_arguments(self, user_id: Id | str, limit: int, max_limit: int) -> Id:
        user = self.postgres.queries.layout.user_ids.parse_given(user_id, "user id")
        if type(limit) is not int or not 1 <= limit <= max_limit:
            raise BadInput(f"the limit must be a whole number from 1 to {max_limit}, not {limit!r:.40}")
        return user

    async def _newest(
        self, user: Id, limit: int, cursor: str | None, newer_than: str | None, ids_only: bool, max_bytes: int
    ) -> Page:
        span = cursors.span_of(cursor, newer_than, self.postgres.queries.layout.entries)
        scan = await self._pager.read(PageRequest(user, span, limit, ids_only, max_bytes), newer_than)
        return Page(list(scan.found.values()), scan.rest and cursors.encode(scan.rest), scan.newest_cursor, scan.source)

    async def _ranked(self, user: Id, limit: int, cursor: str | None, newer_than: str | None, ids_only: bool) -> Page:
        entries = self.postgres.queries.layout.entries
        if cursor is None:
            position = cursors.RankedPosition([], cursors.span_of(None, newer_than, entries))
        else:
            position = cursors.decode_ranked(cursor, entries)
        is_refresh = newer_than is not None or (position.rest is not None and position.rest.split != START)
        size = self._pool_size(cursors.MAX_REFRESH_ID_BYTES if is_refresh else cursors.MAX_ID_BYTES)

        def read_pool(span: Span) -> Awaitable[FeedScan]:
            return self._pager.read(PageRequest(user, span, size, max_bytes=MAX_POOL_BYTES), newer_than)

        scorer = self._default_scorer if self._own_scorer is None else self._own_scorer
        scan = RankedScan(read_pool, self._hydrators[ids_only], self._memory, scorer, entries, user, limit, position)
        await scan.run()
        next_cursor = scan.position and cursors.encode_ranked(scan.position, entries)
        return Page(list(scan.found.values()), next_cursor, scan.newest_cursor, scan.source)

    def _prepare_statements(self) -> None:
        """Make the parts whose SQL depends on the application's tables. This runs again after a migration."""
        for ids_only in (False, True):
            hydration = HydrationQueries(self.postgres.db, self.postgres.queries.sql, ids_only=ids_only)
            self._hydrators[ids_only] = Hydrator(hydration, self._unbatched)
        self._default_scorer = default_scorer(self.settings, self.postgres.queries.layout)
        self._suggestions = Suggestions(
            self.settings, self.postgres, self.budget, self._unbatched, self._memory, self._default_scorer
        )

    async def _watch(self, delivered_until: int) -> None:
        """Follow failovers, migrations and the pipeline's progress, once a second.

        The Redis client can swallow a cancellation, so the loop checks for one itself.
        """
        while not self._watching.cancelling():
            await asyncio.sleep(_WATCH_SECONDS)
            self._pager.delivered_until = delivered_until  # every timeline fetched before it has now expired
            with suppress(Unavailable):
                await self.cache.client.check_servers()
            try:
                if await self.postgres.follow_migrations():
                    self._prepare_statements()
                delivered_until = (await self._hydrators[True].queries.state()).delivered_until
            except FanlineError as error:
                warn_throttled("could not follow the tables", error=str(error))


async def _with_metrics(reading: Awaitable[Page]) -> Page:
    """Record a read in the metrics. A page counts once, however many scans it took."""
    started = time.perf_counter()
    try:
        page = await reading
    except Unavailable as error:
        metrics.READS_REFUSED.labels("overload" if isinstance(error, Overloaded) else "outage").inc()
        raise
    _READS[page.source].inc()
    metrics.READ_SECONDS.observe(time.perf_counter() - started)
    return page
