"""What streams ask of Postgres and Redis, a few at a time, so that thousands of them cannot crowd out pages."""

import asyncio
from contextlib import suppress

from pipeline.errors import Unavailable
from pipeline.reader import FeedReader
from pipeline.reader.batcher import Batcher
from pipeline.reader.budget import PATIENT
from pipeline.rules.entries import START
from pipeline.rules.ids import Id
from pipeline.stores.postgres.hydration import Wanted
from pipeline.stores.postgres.receivers import Receivers
from pipeline.stores.redis.sightings import Sightings

NEWEST = 200  # posts of a feed whose removal a new stream reports
_HYDRATING = 64
_QUERYING = 2


class Lookups:
    def __init__(self, reader: FeedReader) -> None:
        self._reader, backend = reader, reader.backend
        self.receivers = Receivers(backend.db, backend.sql)
        sightings = Sightings(backend.redis, backend.keys, backend.layout.post_ids)
        self._loads, self._saves = Batcher(sightings.load, at_once=1), Batcher(sightings.save, at_once=1)
        self._hydrating, self._querying = asyncio.Semaphore(_HYDRATING), asyncio.Semaphore(_QUERYING)

    async def items(self, user: Id, posts: list[Id], *, ids_only: bool) -> dict[Id, str]:
        """The JSON of those posts that a read would show now."""
        if not posts:
            return {}
        async with self._hydrating:
            hydrated = await self._reader.hydrators[ids_only].ask(Wanted(user, posts, len(posts)))
        return {posts[place - 1]: item for place, _, item in hydrated.rows}

    async def newest(self, user: Id) -> list[Id]:
        """Oldest first. It comes from SQL, since the cache may trail the events by a second."""
        backend = self._reader.backend
        async with self._querying, self._reader.budget.slot(10 * PATIENT):
            entries = await backend.candidates.page(user, START, NEWEST)
        return list(await self.items(user, backend.layout.entries.post_ids(reversed(entries)), ids_only=True))

    async def followed(self, user: Id, authors: list[Id]) -> set[Id]:
        async with self._querying:
            return set(await self.receivers.among([user], authors))

    async def load(self, user: Id) -> list[Id]:
        with suppress(Unavailable):
            return await self._loads.ask(user)
        return []

    async def save(self, user: Id, posts: list[Id]) -> bool:
        with suppress(Unavailable):
            await self._saves.ask((user, posts))
            return True
        return False
