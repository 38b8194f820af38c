"""Waiting until the transactions behind some events are visible. Debezium can be ahead of them."""

import asyncio
from collections.abc import Collection

from pipeline.domain.snapshot import Snapshot
from pipeline.stores.postgres.database import Database

_MAX_PAUSE_SECONDS = 0.1


async def wait_until_visible(db: Database, state: str, txids: Collection[int | None]) -> int:
    """Wait until a new snapshot sees these transactions, and return the gap epoch from the table `state`.

    None is for an event that names no transaction, and waits for all that are running now.
    """
    known = {txid for txid in txids if txid is not None}
    snapshot, epoch = await _snapshot(db, state)
    if None in txids:
        known |= {*snapshot.running, *range(snapshot.xmax, snapshot.unused)}
    pause = 0.001
    while not snapshot.sees(known):
        await asyncio.sleep(pause)
        pause = min(pause * 2, _MAX_PAUSE_SECONDS)
        snapshot, epoch = await _snapshot(db, state)
    return epoch


async def _snapshot(db: Database, state: str) -> tuple[Snapshot, int]:
    (row,) = await db.rows(
        f"""SELECT pg_snapshot_xmax(snapshot)::text::int8 AS xmax,
                   ARRAY(SELECT pg_snapshot_xip(snapshot)::text::int8) AS running,
                   age(pg_snapshot_xmax(snapshot)::xid) AS age, (SELECT gap_epoch FROM {state}) AS gap_epoch
            FROM pg_current_snapshot() snapshot"""
    )
    return Snapshot(row["xmax"], frozenset(row["running"]), row["xmax"] + row["age"]), row["gap_epoch"]
