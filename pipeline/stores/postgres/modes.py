"""Fanline's tables about authors: whether each is pushed or pulled, and whose followers the classifier has counted."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.domain.hysteresis import Mode
from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.statements import ASYNC_COMMIT


class ModesInForce(NamedTuple):
    """Some authors' modes, with the two figures that say how far an earlier count of followers still holds."""

    modes: dict[Id, Mode]
    epoch: int
    unattributed_unfollows: int


class Modes:
    """Reads and writes the `modes`, `counted_authors` and `unattributed_unfollows` tables."""

    def __init__(self, db: Database, namespace: str, user_type: str) -> None:
        self._db, self._schema, self._user_type = db, quote(namespace), user_type

    async def in_force(self, authors: Sequence[Id]) -> ModesInForce:
        rows = await self._db.rows(
            f"""SELECT modes.author_id, modes.pulled, modes.pinned, state.epoch, unfollows.total
                FROM {self._schema}.state CROSS JOIN {self._schema}.unattributed_unfollows unfollows
                LEFT JOIN {self._schema}.modes ON modes.author_id = ANY ($1)""",
            authors,
        )
        stored = {row["author_id"]: Mode(row["pulled"], row["pinned"]) for row in rows}
        modes = {author: stored.get(author, Mode(pulled=False, pinned=False)) for author in authors}
        return ModesInForce(modes, rows[0]["epoch"], rows[0]["total"])

    async def change_mode(self, author: Id, *, pulled: bool) -> bool:
        """Set an author's mode unless it is pinned, and return whether they are then pulled."""
        await self._db.rows(
            f"""INSERT INTO {self._schema}.modes (author_id, pulled) VALUES ($author, $pulled)
                ON CONFLICT (author_id) DO UPDATE SET pulled = $pulled, changed_at = clock_timestamp()
                WHERE NOT modes.pinned AND modes.pulled <> $pulled""",
            author=author,
            pulled=pulled,
        )
        return author in await self.pulled_among([author])

    async def pulled_among(self, authors: Sequence[Id]) -> set[Id]:
        statement = f"SELECT author_id FROM {self._schema}.modes WHERE author_id = ANY ($1) AND pulled"
        return {row["author_id"] for row in await self._db.rows(statement, authors)}

    async def version(self) -> object:
        """Return a value that differs after any change of mode."""
        return await self._db.value(f"SELECT sum(extract(epoch FROM changed_at)) FROM {self._schema}.modes")

    async def track(self, authors: Sequence[Id]) -> None:
        """Have the `follows` stage report every later change to these authors' followers."""
        await self._db.rows(
            f"""INSERT INTO {self._schema}.counted_authors
                SELECT unnest($1::{self._user_type}[]) AS author ORDER BY author ON CONFLICT DO NOTHING""",
            authors,
        )

    async def untrack(self, authors: Sequence[Id]) -> None:
        await self._db.rows(f"DELETE FROM {self._schema}.counted_authors WHERE author_id = ANY ($1)", authors)

    async def tracked_among(self, authors: Sequence[Id]) -> set[Id]:
        statement = f"SELECT author_id FROM {self._schema}.counted_authors WHERE author_id = ANY ($1)"
        return {row["author_id"] for row in await self._db.rows(statement, authors)}

    async def add_unattributed_unfollows(self, count: int) -> None:
        statement = f"UPDATE {self._schema}.unattributed_unfollows SET total = total + $1 WHERE {ASYNC_COMMIT}"
        await self._db.rows(statement, count)
