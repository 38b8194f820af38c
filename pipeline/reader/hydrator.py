"""Hydration for many users at once: applying the rules to their posts in Postgres, and loading those that pass."""

import asyncio
import time
from collections.abc import Sequence

from pipeline.domain.ids import Id
from pipeline.errors import BadData, Unavailable
from pipeline.reader.batcher import Batcher
from pipeline.reader.budget import Budget
from pipeline.stores.postgres.errors import sqlstate
from pipeline.stores.postgres.hydration import Hydrated, HydrationQueries, HydrationRequest

BATCHES_AT_ONCE = 2
UNBATCHED_AT_ONCE = 3

_MAX_BATCH_POSTS = 1000
_MAX_SLOW_USERS = 10_000
_UNBATCHED_WAIT = 10.0  # seconds
_STATEMENT_TIMEOUT = "57014"

# A statement is slow past both this many seconds and this many times the median batch, so that a distant or busy
# database does not make every user slow. A batch is given up at `_GIVE_UP_FACTOR` times that.
_SLOW_SECONDS = 0.05
_SLOW_FACTOR = 10
_GIVE_UP_FACTOR = 4
_MEDIAN_STEP = 1.1


class Hydrator:
    """Batches users' requests, without letting one user's large posts or slow rules hold up the others.

    A request that is too large for a batch, or whose batch failed or ran late, runs by itself in one of the `unbatched`
    slots. A user whose request was slow stays out of batches until one of theirs is quick again.
    """

    def __init__(self, queries: HydrationQueries, unbatched: Budget) -> None:
        self.queries, self._unbatched = queries, unbatched
        self._batcher = Batcher(self._batch, BATCHES_AT_ONCE, lambda request: len(request.posts) / _MAX_BATCH_POSTS)
        self._slow_users: dict[Id, None] = {}  # oldest first
        self._median = _SLOW_SECONDS / _SLOW_FACTOR

    async def hydrate(self, request: HydrationRequest) -> Hydrated:
        if request.user not in self._slow_users and (hydrated := await self._batcher.submit(request, request.user)):
            return hydrated
        async with self._unbatched.slot(_UNBATCHED_WAIT, request.user):
            started = time.monotonic()
            hydrated = await self.queries.single(request)
        if time.monotonic() - started < self._slow_after:
            self._slow_users.pop(request.user, None)
        return hydrated

    @property
    def _slow_after(self) -> float:
        return max(_SLOW_SECONDS, _SLOW_FACTOR * self._median)

    async def _batch(self, requests: Sequence[HydrationRequest]) -> Sequence[Hydrated | None]:
        """Run one batch. A result of None means that the request must run by itself."""
        started, slow_after = time.monotonic(), self._slow_after
        try:
            async with asyncio.timeout(_GIVE_UP_FACTOR * slow_after):
                results = await self.queries.batch(requests)
        except (TimeoutError, BadData, Unavailable) as error:
            if isinstance(error, Unavailable) and sqlstate(error) != _STATEMENT_TIMEOUT:
                raise
            results, slow_after = [None] * len(requests), 0
        seconds = time.monotonic() - started
        self._median *= _MEDIAN_STEP if seconds > self._median else 1 / _MEDIAN_STEP
        if seconds >= slow_after:
            self._slow_users.update(dict.fromkeys(request.user for request in requests))
            while len(self._slow_users) > _MAX_SLOW_USERS:
                del self._slow_users[next(iter(self._slow_users))]
        return results
