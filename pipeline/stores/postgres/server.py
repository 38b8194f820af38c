"""What the Postgres server and its roles allow: the facts behind `init`'s refusals and `doctor`'s checks."""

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
    """`wal_limit` is in bytes, and None if a slot may hold any amount."""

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
    rows = await db.rows(
        """SELECT current_setting('server_version_num')::int / 10000, current_database(), current_user,
                  current_setting('wal_level'), nullif(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1),
                  current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots),
                  pg_jit_available(), current_setting('default_transaction_isolation') = 'read committed'
                      AND (SELECT reset_val = 'off' FROM pg_settings WHERE name = 'row_security'),
                  strpos(current_setting('synchronous_standby_names'), '*') > 0"""
    )
    return Server(*rows[0])


async def clock(db: Database) -> datetime:
    return datetime.fromtimestamp(await db.value("SELECT floor(extract(epoch FROM now()) * 1000)::int8") / 1000, UTC)


async def may_replicate(db: Database, role: str) -> bool:
    """Amazon RDS grants the right through a role of its own."""
    statement = """
        SELECT r.rolsuper OR r.rolreplication OR EXISTS (
            SELECT FROM pg_roles g WHERE g.rolname = 'rds_replication' AND pg_has_role(r.oid, g.oid, 'MEMBER'))
        FROM pg_roles r WHERE r.rolname = $1"""
    return bool(await db.value(statement, role))


async def hides_rows(db: Database, relation: Relation) -> bool:
    return bool(await db.value("SELECT row_security_active($1::oid)", relation.oid))
