"""Postgres and Redis, opened together."""

from typing import Self

from pipeline.capture.gaps import Capture
from pipeline.config.settings import Settings
from pipeline.stores.cache import Cache
from pipeline.stores.postgres.store import PostgresStore


class Backend:
    def __init__(self, settings: Settings, postgres: PostgresStore, redis_timeout: float) -> None:
        self.settings, self.postgres = settings, postgres
        self.cache = Cache(settings, postgres, timeout=redis_timeout)
        self.capture = Capture(settings, postgres.db, postgres.queries.layout)

    @classmethod
    async def open(
        cls, settings: Settings, *, connections: int = 12, postgres_timeout: float = 60, redis_timeout: float = 5
    ) -> Self:
        settings.address("postgres_url")
        settings.address("redis_url")
        postgres = await PostgresStore.open(settings, connections=connections, timeout=postgres_timeout)
        return cls(settings, postgres, redis_timeout)

    async def close(self) -> None:
        await self.postgres.aclose()
        await self.cache.aclose()
