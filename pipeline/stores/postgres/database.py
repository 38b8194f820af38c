"""A connection pool that runs single statements without session state, and sorts errors by reaction."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import asyncpg

from pipeline.errors import Refused
from pipeline.stores.postgres.errors import translate_connection_errors, translate_errors
from pipeline.stores.postgres.urls import connect_arguments

_CANCEL_SECONDS = 1  # for Postgres to confirm that it has given up a statement

# A pooler refuses these settings. At a stricter level, a statement that waits for a migration sees its table empty.
_READ_COMMITTED = {"default_transaction_isolation": "read committed"}
# A plan made while a table is tiny scans it, and is kept while the table grows.
_FOR_KEPT_PLANS = {"enable_seqscan": "off", "jit": "off"}


class Database:
    """Timestamps travel as Postgres holds them, in microseconds from 2000, so that every value is exact."""

    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", timeout: float) -> None:
        self._pool = pool
        self._timeout = timeout

    @classmethod
    async def open(cls, url: str, *, size: int, timeout: float, prepare: bool | None = None) -> Self:
        with translate_connection_errors():
            arguments = connect_arguments(url)
            direct = await _is_direct(arguments)
            prepare = direct if prepare is None else prepare
            session = _READ_COMMITTED | (_FOR_KEPT_PLANS if prepare else {}) if direct else {}
            pool = await asyncpg.create_pool(
                **arguments,
                min_size=1,
                max_size=size,
                max_queries=2**62,
                statement_cache_size=100 if prepare else 0,
                max_cached_statement_lifetime=0,
                max_cacheable_statement_size=0,
                init=_set_up,
                reset=_leave_as_is,
                server_settings={"application_name": "fanline", **session},
            )
        return cls(pool, timeout)

    async def rows(self, sql: str, *args: object) -> list[asyncpg.Record]:
        with translate_errors():
            async with asyncio.timeout(self._timeout):  # the pool's own timeout costs a task for each statement
                connection = await self._pool.acquire()
            try:
                return await connection.fetch(sql, *args, timeout=self._timeout)
            finally:
                with suppress(Exception):  # asyncpg drops the connection, and the error would hide a cancellation
                    await self._pool.release(connection, timeout=_CANCEL_SECONDS)

    async def value(self, sql: str, *args: object) -> Any:
        """The first column of the first row, or None."""
        rows = await self.rows(sql, *args)
        return rows[0][0] if rows else None

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator["asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"]:
        with translate_errors():
            async with self._pool.acquire(timeout=self._timeout) as connection, connection.transaction():
                yield connection

    def close(self) -> None:
        self._pool.terminate()


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


async def _is_direct(arguments: dict[str, Any]) -> bool:
    """A pooler invents the process id that it reports, and may not keep prepared statements."""
    connection = await asyncpg.connect(**arguments, statement_cache_size=0)
    try:
        return bool(await connection.fetchval("SELECT pg_backend_pid()") == connection.get_server_pid())
    finally:
        await connection.close()


async def _set_up(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    if await connection.fetchval("SELECT pg_is_in_recovery()"):
        raise Refused(
            "Postgres is a replica. A lagging replica misses blocks and posts: point Fanline at the primary.",
            "postgres",
        )
    for name in ("timestamp", "timestamptz"):
        await connection.set_type_codec(
            name, schema="pg_catalog", format="tuple", encoder=lambda at: (at,), decoder=lambda at: at[0]
        )


async def _leave_as_is(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    """There is no session state to reset, so a release costs no round trip."""
