"""The replication slot, and noticing when rows may have changed without an event."""

import asyncio
import time
from typing import NamedTuple

from pipeline.errors import Unavailable
from pipeline.settings import Settings
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.layout import Layout
from pipeline.stores.postgres.ledger import Ledger

_NO_END = "'FFFFFFFF/FFFFFFFF'::pg_lsn"
_TIME_TO_VOUCH = 1.5  # seconds; a running worker looks at the slot several times in that
_LONGEST_BLINK = 5  # seconds between two looks at the slot, for the second to vouch that it is the same one

# The files that hold a table's rows, found by its name, so that a swapped table shows. A file is hashed with the
# transactions that attached its partition and that last altered the watched columns, so that those show too.
_FILES = """
SELECT file, pg_relation_size(c.oid) > 0
FROM to_regclass($1) root, pg_class c, LATERAL (
    SELECT hashtext(concat(c.relfilenode, ' ', sum(xmin::text::int8)))::oid AS file FROM (
        SELECT xmin FROM pg_inherits WHERE inhrelid IN (SELECT pg_partition_ancestors(c.oid))
        UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = root AND attname = ANY ($2::name[])
    ) changes
) f
WHERE c.relkind = 'r' AND NOT file = ANY ($3::oid[])
  AND c.oid = ANY (root::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(root)))"""

# A publication holds a table, not its name, so one that takes another's place is not in it.
_UNPUBLISHED = """
SELECT name FROM unnest($2::text[]) name WHERE NOT EXISTS (
    SELECT FROM pg_publication p LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid
    WHERE p.pubname = $1 AND (p.puballtables OR r.prrelid = to_regclass(name)))"""


class Slot(NamedTuple):
    """`confirmed` is a WAL position up to which Kafka has every change. `held` is in bytes.

    `reader` names the connection that has it, and `decoded` counts transactions since it was made.
    """

    active: bool
    lost: bool
    here: bool
    confirmed: int | None
    held: int | None
    reader: str | None
    decoded: int


class Capture:
    def __init__(self, db: Database, ledger: Ledger, layout: Layout, settings: Settings) -> None:
        self._db, self._ledger, self._slot = db, ledger, settings.slot
        self._publication = None if settings.cdc_slot else settings.namespace
        self._state = f"{quote(settings.namespace)}.state"
        self._opening_a_gap = gap_statement(settings.namespace)
        self._watched = {
            layout.posts.sql: layout.watched_post_columns,
            layout.follows.sql: layout.watched_follow_columns,
        }
        self._last_look = (0.0, 0)  # when, and how much had been decoded
        self._watched_since: str | None = None  # the slot's last reader, if it has been in view ever since

    async def slot(self) -> Slot | None:
        return await find_slot(self._db, self._slot)

    async def wal_position(self) -> int:
        return int(await self._db.value("SELECT pg_current_wal_insert_lsn()"))

    async def open_gap(self) -> None:
        """Record that changes are being missed. `mend` raises the epoch once they flow again."""
        await self._db.rows(self._opening_a_gap)

    async def mend(self) -> None:
        """Raise the epoch after a gap in the slot, and for rows that arrived without passing through it."""
        gap, files, reader = (await self._db.rows(f"SELECT gap_lsn, files, slot_reader FROM {self._state}"))[0]
        slot = await self.slot()
        watched_since = self._look_at(slot)
        if table := await self.unpublished():
            await self.open_gap()
            raise Unavailable(f"the publication lacks {table}, so its changes reach no feed. Run `fanline init`.")
        if slot is None or slot.lost:
            await self.open_gap()
        elif slot.reader not in (None, reader):
            if watched_since != reader and reader and gap is None:
                await asyncio.sleep(_TIME_TO_VOUCH)  # another process may have had it in view
            await self._meet_reader(slot, reader, is_same_slot=watched_since == reader)
        elif gap is not None and slot.active:
            await self._close_gap(gap, slot)
        await self._notice_new_files(files)

    async def unpublished(self) -> str | None:
        """A mapped table that Fanline's own publication does not carry."""
        return self._publication and await self._db.value(_UNPUBLISHED, self._publication, list(self._watched))

    async def has_gap(self) -> bool:
        return bool(await self._db.value(f"SELECT gap_lsn IS NOT NULL FROM {self._state}"))

    async def predates_publication(self) -> bool:
        """Postgres can never decode a change made while the slot's publication did not exist."""
        statement = """SELECT age(p.xmin) <= age(s.catalog_xmin) FROM pg_publication p, pg_replication_slots s
                       WHERE p.pubname = s.slot_name AND s.slot_name = $1"""
        return bool(await self._db.value(statement, self._slot))

    def _look_at(self, slot: Slot | None) -> str | None:
        """Returns the reader since whose time this is known to be one and the same slot."""
        (then, decoded), now = self._last_look, time.monotonic()
        unbroken = slot is not None and 0 < decoded <= slot.decoded and now - then < _LONGEST_BLINK
        since = self._watched_since if unbroken else None
        self._last_look, self._watched_since = (now, slot.decoded if slot else 0), (slot and slot.reader) or since
        return since

    async def _meet_reader(self, slot: Slot, known: str, *, is_same_slot: bool) -> None:
        """Postgres does not say when a slot was made, so one that was out of sight between readers may be new."""
        await self._db.rows(
            f"""UPDATE {self._state} SET slot_reader = $1, gap_lsn = CASE WHEN $3 THEN gap_lsn ELSE {_NO_END} END
                WHERE slot_reader = $2""",
            slot.reader,
            known,
            is_same_slot,
        )

    async def _close_gap(self, gap: int, slot: Slot) -> None:
        ending = f"UPDATE {self._state} SET gap_lsn = pg_current_wal_insert_lsn() WHERE gap_lsn = {_NO_END}"
        await self._db.rows(ending)
        if (slot.confirmed or 0) > gap:
            await self._ledger.raise_epoch("changes flow after a gap", "gap_lsn = $2", gap)
            await self._db.rows(f"UPDATE {self._state} SET gap_lsn = NULL WHERE gap_lsn = $1", gap)

    async def _notice_new_files(self, known: list[int]) -> None:
        """An attached partition, a rewritten table and a replaced column hold values that no event has told of."""
        if new := [row for table in self._watched.items() for row in await self._db.rows(_FILES, *table, known)]:
            files = [row[0] for row in new]
            if any(has_rows for _, has_rows in new):
                await self._ledger.raise_epoch("a table was attached or altered", "NOT files @> $2", files)
            await self._db.rows(f"UPDATE {self._state} SET files = files || $1::oid[] WHERE NOT files @> $1", files)


def gap_statement(namespace: str) -> str:
    return f"UPDATE {quote(namespace)}.state SET gap_lsn = {_NO_END} WHERE gap_lsn IS DISTINCT FROM {_NO_END}"


async def find_slot(db: Database, name: str) -> Slot | None:
    rows = await db.rows(
        """SELECT active, wal_status IS NOT DISTINCT FROM 'lost', database IS NOT DISTINCT FROM current_database(),
                  confirmed_flush_lsn, (pg_current_wal_lsn() - restart_lsn)::int8,
                  active_pid || '@' || extract(epoch FROM pg_postmaster_start_time()), coalesce(total_txns, 0)
           FROM pg_replication_slots LEFT JOIN pg_stat_replication_slots USING (slot_name) WHERE slot_name = $1""",
        name,
    )
    return Slot(*rows[0]) if rows else None
