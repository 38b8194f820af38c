"""What an operator sets and counts in Fanline's own tables: pins, pauses and settled dead letters."""

from typing import NamedTuple

from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database, quote


class Span(NamedTuple):
    """The dead letters that a partition still has. Its first was written at `since_ms`.

    Whatever was settled before then was a letter of an earlier topic with the same name.
    """

    partition: int
    start: int
    end: int
    since_ms: int


class Controls:
    def __init__(self, db: Database, namespace: str) -> None:
        self._db, self._schema = db, quote(namespace)
        self._settled = f"""FROM {self._schema}.settled_letters
            WHERE part = $1 AND position >= $2 AND position < $3 AND settled_at >= to_timestamp($4::int8 / 1000.0)"""

    async def pin(self, author: Id, *, pulled: bool) -> None:
        await self._db.rows(
            f"""INSERT INTO {self._schema}.modes (author_id, pulled, pinned) VALUES ($1, $2, true)
                ON CONFLICT (author_id) DO UPDATE SET pulled = $2, pinned = true, changed_at = clock_timestamp()""",
            author,
            pulled,
        )

    async def unpin(self, author: Id) -> None:
        statement = f"""UPDATE {self._schema}.modes SET pinned = false, changed_at = clock_timestamp()
            WHERE author_id = $1 AND pinned"""
        await self._db.rows(statement, author)

    async def count_modes(self) -> tuple[int, int]:
        """How many authors are pulled, and how many pinned."""
        counts = "count(*) FILTER (WHERE pulled), count(*) FILTER (WHERE pinned)"
        pulled, pinned = (await self._db.rows(f"SELECT {counts} FROM {self._schema}.modes"))[0]
        return pulled, pinned

    async def set_paused(self, stage: str, *, paused: bool) -> list[str]:
        """Returns every stage that is then paused."""
        statement = f"UPDATE {self._schema}.state SET paused = array_remove(paused, $1) || $2::text[] RETURNING paused"
        return list(await self._db.value(statement, stage, [stage] if paused else []))

    async def settle(self, partition: int, offset: int, outcome: str) -> None:
        await self._db.rows(
            f"""INSERT INTO {self._schema}.settled_letters (part, position, outcome) VALUES ($1, $2, $3)
                ON CONFLICT (part, position) DO UPDATE SET outcome = $3, settled_at = clock_timestamp()""",
            partition,
            offset,
            outcome,
        )

    async def outcomes(self, span: Span) -> dict[int, str]:
        """By offset."""
        return {row[0]: row[1] for row in await self._db.rows(f"SELECT position, outcome {self._settled}", *span)}

    async def count_waiting(self, spans: list[Span]) -> int:
        settled = [await self._db.value(f"SELECT count(*) {self._settled}", *span) for span in spans]
        return sum(span.end - span.start for span in spans) - int(sum(settled))
