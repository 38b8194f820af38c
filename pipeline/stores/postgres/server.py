"""What the Postgres server and its roles allow: the facts behind the checks of `init` and `doctor`."""

from datetime import UTC, datetime
from typing import NamedTuple

from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.layout import Relation

OLDEST_POSTGRES = 14
GUARDS_GENERATED = 18  # from this version, updates fail if the replica identity has an unpublished generated column
SET_WAL_LEVEL = "ALTER SYSTEM SET wal_level = logical"
LIMIT_WAL = "ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf()"
ANY_STANDBY = (
    "synchronous_standby_names has `*`, so Debezium would count as a standby, and commits could wait for it. "
    "Name the standbys instead"
)


class Server(NamedTuple):
    """The server's settings. `wal_limit` is in bytes, and None if a slot may hold any amount."""

    version: int
    database: str
    role: str
    wal_level: str
    wal_limit: int | None
    free_slots: int
    jit: bool
    has_required_defaults: bool  # without them, a pooler makes each statement need a transaction
    any_standby: bool


async def describe_server(db: Database) -> Server:
    (row,) = await db.rows(
        """SELECT current_setting('server_version_num')::int / 10000 AS version,
                  current_database() AS database, current_user AS role, current_setting('wal_level') AS wal_level,
                  nullif(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1) AS wal_limit,
                  current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots)
                      AS free_slots,
                  pg_jit_available() AS jit,
                  current_setting('default_transaction_isolation') = 'read committed'
                      AND (SELECT reset_val = 'off' FROM pg_settings WHERE name = 'row_security')
                      AS has_required_defaults,
                  strpos(current_setting('synchronous_standby_names'), '*') > 0 AS any_standby"""
    )
    return Server(**row)


async def clock(db: Database) -> datetime:
    return datetime.fromtimestamp(await db.value("SELECT floor(extract(epoch FROM now()) * 1000)::int8") / 1000, UTC)


async def may_replicate(db: Database, role: str) -> bool:
    """Return whether a role may use replication. Amazon RDS grants that through a role of its own."""
    statement = """
        SELECT r.rolsuper OR r.rolreplication OR EXISTS (
            SELECT FROM pg_roles g WHERE g.rolname = 'rds_replication' AND pg_has_role(r.oid, g.oid, 'MEMBER'))
        FROM pg_roles r WHERE r.rolname = $1"""
    return bool(await db.value(statement, role))


async def tables_hiding_rows(db: Database, schema: str) -> list[str]:
    """Return the tables of a schema on which row-level security applies to this connection."""
    statement = """SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = $1 AND c.relrowsecurity AND row_security_active(c.oid) ORDER BY c.relname"""
    return [row["relname"] for row in await db.rows(statement, schema)]


async def hides_rows(db: Database, relation: Relation) -> bool:
    """Return whether row-level security applies to this connection's reads of the table."""
    return bool(await db.value("SELECT row_security_active($1::oid)", relation.oid))
