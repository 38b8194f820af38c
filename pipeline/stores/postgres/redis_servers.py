"""The record of which Redis servers hold the cache, by which a restart or a failover is noticed."""

from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.ledger import RAISE_EPOCH, note_epoch


class RedisServers:
    def __init__(self, db: Database, namespace: str) -> None:
        self._db, self._schema = db, quote(namespace)

    async def meet(self, replid: str) -> None:
        """Raise the epoch for a new replication id. It means a restart or a failover, so entries may be missing."""
        servers, reason = f"{self._schema}.redis_servers", "Redis restarted or failed over"
        if not await self._db.value(f"SELECT true FROM {servers} WHERE replid = $1", replid):
            statement = f"""
                WITH met AS (INSERT INTO {servers} VALUES ($2) ON CONFLICT DO NOTHING RETURNING 1)
                UPDATE {self._schema}.state SET {RAISE_EPOCH}, epoch_reason = $1 FROM met RETURNING epoch"""
            note_epoch(reason, await self._db.value(statement, reason, replid))
