"""The replication slot: reading its state, creating it, and making it survive a failover."""

from typing import NamedTuple

import asyncpg

from pipeline.stores.postgres.database import Database, literal, quote
from pipeline.stores.postgres.errors import translate_errors
from pipeline.stores.postgres.urls import connect_arguments

FAILOVER_VERSION = 17  # from which standbys can keep a copy of a slot

_SLOT = """
SELECT active, wal_status IS NOT DISTINCT FROM 'lost', database IS NOT DISTINCT FROM current_database(),
       confirmed_flush_lsn, (pg_current_wal_lsn() - restart_lsn)::int8,
       active_pid || '@' || extract(epoch FROM pg_postmaster_start_time()), coalesce(total_txns, 0),
       coalesce(confirmed_flush_lsn > pg_current_wal_insert_lsn(), false), (to_jsonb(s) ->> 'failover')::boolean
FROM pg_replication_slots s LEFT JOIN pg_stat_replication_slots USING (slot_name) WHERE slot_name = $1"""

_STANDBYS = """
SELECT ARRAY(SELECT slot_name::text FROM pg_replication_slots WHERE slot_type = 'physical' ORDER BY 1),
       ARRAY(SELECT slot_name::text FROM pg_replication_slots
             WHERE slot_type = 'physical' AND active AND catalog_xmin IS NULL ORDER BY 1),
       (SELECT count(*) FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid) WHERE a.datid IS NULL
        AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = r.pid)),
       string_to_array(translate(coalesce(current_setting('synchronized_standby_slots', true), ''), '" ', ''), ','),
       ARRAY(SELECT slot_name::text FROM pg_replication_slots WHERE slot_type = 'physical' AND active)"""


class Slot(NamedTuple):
    """A slot's state. `confirmed` is a WAL position up to which Kafka has every change, and `held` is in bytes.

    `reader` names the connection that has it, and `decoded` counts transactions since it was made. It is `ahead` if it
    is confirmed past the end of the WAL. `failover` is None where Postgres is too old for it.
    """

    active: bool
    lost: bool
    here: bool
    confirmed: int | None
    held: int | None
    reader: str | None
    decoded: int
    ahead: bool
    failover: bool | None


class Standbys(NamedTuple):
    """What a primary knows of its standbys. The lists hold names of physical slots."""

    slots: list[str]
    without_feedback: list[str]
    without_slot: int
    awaited: list[str]
    connected: list[str]


async def find_slot(db: Database, name: str) -> Slot | None:
    rows = await db.rows(_SLOT, name)
    return Slot(*rows[0]) if rows else None


async def describe_standbys(db: Database) -> Standbys:
    return Standbys(*(await db.rows(_STANDBYS))[0])


def slot_statement(name: str, version: int) -> str:
    """Return the statement that makes the slot on a server of this major version."""
    failover = ", failover => true" if version >= FAILOVER_VERSION else ""
    return f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput'{failover})"


async def enable_failover(url: str, name: str) -> None:
    """Let standbys copy a slot that nothing is reading. Only the replication protocol can alter a slot."""
    with translate_errors():
        arguments = connect_arguments(url)
        arguments["server_settings"] = {"replication": "database"}
        connection = await asyncpg.connect(**arguments)
        try:
            await connection.execute(f"ALTER_REPLICATION_SLOT {quote(name)} (FAILOVER true)")
        finally:
            connection.terminate()


async def allows_unlimited_wal(db: Database, namespace: str) -> bool:
    """Whether an earlier `init` accepted that the slot may hold any amount of WAL."""
    is_readable = f"""
        SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE n.nspname = {literal(namespace)} AND c.relname = 'capture' AND a.attname = 'allows_unlimited_wal'"""
    statement = f"SELECT allows_unlimited_wal FROM {quote(namespace)}.capture"
    return bool(await db.value(is_readable) and await db.value(statement))


async def record_unlimited_wal(db: Database, namespace: str, *, allowed: bool) -> None:
    statement = f"UPDATE {quote(namespace)}.capture SET allows_unlimited_wal = $1 WHERE allows_unlimited_wal <> $1"
    await db.rows(statement, allowed)
