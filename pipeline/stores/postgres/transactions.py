"""Waiting until the transactions behind some events are visible. Debezium can be ahead of them."""

import asyncio
from collections.abc import Collection

from pipeline.domain.snapshot import Snapshot
from pipeline.stores.postgres.database import Database

_LONGEST_PAUSE = 0.1


async def wait_until_visible(db: Database, state: str, txids: Collection[int | None]) -> int:
    """None stands for an event that names no transaction: it waits out all that are running now.

    Returns the gap epoch, from the `state` table.
    """
    known = {txid for txid in txids if txid is not None}
    snapshot, epoch = await _snapshot(db, state)
    if None in txids:
        known |= {*snapshot.running, *range(snapshot.xmax, snapshot.unused)}
    pause = 0.001
    while not snapshot.sees(known):
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)
        snapshot, epoch = await _snapshot(db, state)
    return epoch


async def _snapshot(db: Database, state: str) -> tuple[Snapshot, int]:
    rows = await db.rows(
        f"""SELECT pg_snapshot_xmax(s)::text::int8, ARRAY(SELECT pg_snapshot_xip(s)::text::int8),
                   age(pg_snapshot_xmax(s)::xid), (SELECT gap_epoch FROM {state})
            FROM pg_current_snapshot() s"""
    )
    xmax, running, age, epoch = rows[0]
    return Snapshot(xmax, frozenset(running), xmax + age), epoch
