"""Running statements that apply the mapping's rules."""

from typing import Any

import asyncpg

from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments


class FailClosed:
    """Runs statements that were built from `Fragments`."""

    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._sql = db, sql

    async def rows(self, statement: str, *args: object) -> list[asyncpg.Record]:
        return await self._db.rows(statement, *args)

    async def value(self, statement: str, *args: object) -> Any:
        """Return the first column of the first row, or None."""
        rows = await self.rows(statement, *args)
        return rows[0][0] if rows else None
