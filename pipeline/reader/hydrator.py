"""Hydrating for many users at once, so that one user's large posts or slow rules hold up nobody else.

Questions share batches. One that is too large for a batch, or whose batch failed or ran late, is asked by itself,
in slots that users share fairly. A user whose question was slow stays out of batches until one is quick again.
"""

import asyncio
import time
from collections.abc import Sequence

from pipeline.domain.ids import Id
from pipeline.errors import BadData, Unavailable
from pipeline.reader.batcher import Batcher
from pipeline.reader.budget import Budget
from pipeline.stores.postgres.errors import sqlstate
from pipeline.stores.postgres.hydration import Hydrated, Hydration, Wanted

BATCHES_AT_ONCE = 2
SINGLES_AT_ONCE = 3

_MAX_BATCH_POSTS = 1000
_MAX_SLOW_USERS = 10_000
_SINGLE_WAIT = 10.0  # seconds
_STATEMENT_TIMEOUT = "57014"

# A statement is slow past both this many seconds and this many times the median batch, so that a distant or busy
# database does not make every user slow. A batch is given up at `_GIVE_UP_FACTOR` times that.
_SLOW_SECONDS = 0.05
_SLOW_FACTOR = 10
_GIVE_UP_FACTOR = 4
_MEDIAN_STEP = 1.1


class Hydrator:
    def __init__(self, hydration: Hydration, singles: Budget) -> None:
        self.hydration, self._singles = hydration, singles
        self._batcher = Batcher(self._batch, BATCHES_AT_ONCE, lambda wanted: len(wanted.posts) / _MAX_BATCH_POSTS)
        self._slow_users: dict[Id, None] = {}  # oldest first
        self._median = _SLOW_SECONDS / _SLOW_FACTOR

    async def ask(self, wanted: Wanted) -> Hydrated:
        if wanted.user not in self._slow_users and (hydrated := await self._batcher.ask(wanted, wanted.user)):
            return hydrated
        async with self._singles.slot(_SINGLE_WAIT, wanted.user):
            started = time.monotonic()
            hydrated = await self.hydration.single(wanted)
        if time.monotonic() - started < self._slow_after:
            self._slow_users.pop(wanted.user, None)
        return hydrated

    @property
    def _slow_after(self) -> float:
        return max(_SLOW_SECONDS, _SLOW_FACTOR * self._median)

    async def _batch(self, questions: Sequence[Wanted]) -> Sequence[Hydrated | None]:
        """None tells the asker to go alone."""
        started, slow_after = time.monotonic(), self._slow_after
        try:
            async with asyncio.timeout(_GIVE_UP_FACTOR * slow_after):
                answers = await self.hydration(questions)
        except (TimeoutError, BadData, Unavailable) as error:
            if isinstance(error, Unavailable) and sqlstate(error) != _STATEMENT_TIMEOUT:
                raise
            answers, slow_after = [None] * len(questions), 0
        seconds = time.monotonic() - started
        self._median *= _MEDIAN_STEP if seconds > self._median else 1 / _MEDIAN_STEP
        if seconds >= slow_after:
            self._slow_users.update(dict.fromkeys(question.user for question in questions))
            while len(self._slow_users) > _MAX_SLOW_USERS:
                del self._slow_users[next(iter(self._slow_users))]
        return answers
