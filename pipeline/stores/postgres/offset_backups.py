"""A copy of the lanes' committed offsets. Kafka forgets those of a group that is deleted, or empty for a week."""

from collections.abc import Iterable, Mapping

from pipeline.stores.postgres.database import Database, quote

Partition = tuple[str, int]


class OffsetBackups:
    """One lane reads each topic, so a topic and a partition name a place."""

    def __init__(self, db: Database, namespace: str) -> None:
        self._db, self._table = db, f"{quote(namespace)}.bookmarks"

    async def find(self, partition: Partition) -> int | None:
        statement = f"SELECT position FROM {self._table} WHERE topic = $1 AND part = $2"
        position: int | None = await self._db.value(statement, *partition)
        return position

    async def save(self, offsets: Mapping[Partition, int]) -> None:
        """It waits for neither the disk nor a standby: a bookmark that is a little old only repeats some work."""
        await self._db.rows(
            f"""INSERT INTO {self._table} (topic, part, position)
                SELECT * FROM unnest($1::text[], $2::int4[], $3::int8[])
                WHERE set_config('synchronous_commit', 'off', true) IS NOT NULL ORDER BY 1, 2
                ON CONFLICT (topic, part) DO UPDATE SET position = excluded.position""",
            [topic for topic, _ in offsets],
            [number for _, number in offsets],
            list(offsets.values()),
        )

    async def forget(self, topics: Iterable[str]) -> None:
        await self._db.rows(f"DELETE FROM {self._table} WHERE topic = ANY ($1)", list(topics))
