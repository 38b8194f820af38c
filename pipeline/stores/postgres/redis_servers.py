"""The record of which Redis servers hold the cache, by which a restart, a failover or a second primary is noticed."""

from collections.abc import Awaitable, Callable

from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.state import RAISE_EPOCH, note_epoch


class RedisServers:
    """Keeps each epoch to one set of Redis primaries.

    A cached list is complete only if every write of its epoch went to its server. So a process claims a server before
    each write to it, and a claim that displaces another server raises the epoch. Completing a list is a write too, so
    a server that is not claimed has no list of the present epoch, and reading from it needs no check.
    """

    def __init__(self, db: Database, namespace: str) -> None:
        self._db, self._schema = db, quote(namespace)

    async def register(self, replid: str, primaries: Callable[[], Awaitable[set[str]]] | None = None) -> None:
        """Record a server. Before a write, `primaries` finds all those that the writer uses, this one included."""
        if primaries is None:
            await self._record(replid)
        elif not await self._db.value(f"SELECT $1 = ANY (replids) FROM {self._schema}.redis_claim", replid):
            await self._claim(await primaries())

    async def _record(self, replid: str) -> None:
        """Raise the epoch for a new replication id. It means a restart or a failover, so entries may be missing."""
        schema, reason = self._schema, "Redis restarted or failed over"
        if await self._db.value(f"SELECT true FROM {schema}.redis_servers WHERE replid = $1", replid):
            return
        statement = f"""
            WITH added AS (INSERT INTO {schema}.redis_servers VALUES ($replid) ON CONFLICT DO NOTHING RETURNING 1),
            released AS (UPDATE {schema}.redis_claim SET replids = '{{}}' FROM added RETURNING 1)
            UPDATE {schema}.state SET {RAISE_EPOCH}, epoch_reason = $reason FROM released RETURNING epoch"""
        note_epoch(reason, await self._db.value(statement, reason=reason, replid=replid))

    async def _claim(self, replids: set[str]) -> None:
        """Make these the primaries of the epoch, and raise the epoch if that displaces another."""
        schema, reason, epoch = self._schema, "processes wrote to different Redis primaries", None
        async with self._db.transaction() as connection:
            before = await connection.fetchval(f"SELECT replids FROM {schema}.redis_claim FOR UPDATE")
            await connection.execute(f"UPDATE {schema}.redis_claim SET replids = $1", sorted(replids))
            if not replids.issuperset(before):
                statement = f"UPDATE {schema}.state SET {RAISE_EPOCH}, epoch_reason = $1 RETURNING epoch"
                epoch = await connection.fetchval(statement, reason)
        note_epoch(reason, epoch)
