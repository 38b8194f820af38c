"""The checks that `init` makes before it changes anything. Each refusal says what to run."""

from pipeline.errors import FanlineError, UsageError
from pipeline.settings import Settings
from pipeline.stores.postgres import provision, server
from pipeline.stores.postgres.capture import find_slot
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.layout import Layout
from pipeline.stores.postgres.publications import own_publication

_UNLOGGED = """
SELECT oid::regclass::text FROM pg_class
WHERE (oid = $1 OR oid IN (SELECT relid FROM pg_partition_tree($1))) AND (relpersistence <> 'p' OR relkind = 'f')"""

_VIRTUAL_IN_IDENTITY = """
SELECT c.oid::regclass::text, a.attname FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
WHERE (c.oid = $1 OR c.oid IN (SELECT relid FROM pg_partition_tree($1)))
  AND c.relkind = 'r' AND c.relreplident = 'f' AND a.attgenerated = 'v' AND NOT a.attisdropped"""


async def check_server(db: Database, settings: Settings, *, allow_unlimited_wal: bool) -> None:
    facts = await server.describe_server(db)
    if facts.version < server.OLDEST_POSTGRES:
        raise FanlineError(f"Fanline needs Postgres {server.OLDEST_POSTGRES} or later, and this is {facts.version}.")
    if facts.wal_level != "logical":
        raise FanlineError(f"wal_level is {facts.wal_level}. Run `{server.SET_WAL_LEVEL}` and restart Postgres.")
    await check_namespace(db, settings)
    if settings.cdc_slot:
        if await find_slot(db, settings.cdc_slot) is None:
            raise UsageError(f"there is no replication slot `{settings.cdc_slot}`. Check cdc_slot against slot.name.")
        return
    if facts.wal_limit is None and not allow_unlimited_wal:
        raise FanlineError(
            "max_slot_wal_keep_size is unlimited, so a dead connector would fill Postgres's disk. "
            f"Run `{server.LIMIT_WAL}`, or pass --allow-unlimited-wal."
        )
    if facts.any_standby:
        raise FanlineError(f"{server.ANY_STANDBY}.")
    for role in (facts.role, provision.role_in(provision.connector_url(settings))):
        if role and not await server.may_replicate(db, role):
            raise FanlineError(
                f"the role {role} may not use a replication slot. Run `ALTER ROLE {quote(role)} REPLICATION`."
            )


async def check_namespace(db: Database, settings: Settings) -> None:
    """Topics, keys and slots are shared by every database, so one name cannot serve two."""
    name = settings.namespace
    if (slot := await find_slot(db, settings.slot)) and not slot.here:
        raise UsageError(
            f"another database has the slot `{settings.slot}`. Check FANLINE_POSTGRES_URL, "
            "or choose another FANLINE_NAMESPACE."
        )
    slot_taken = slot and settings.cdc_slot is None
    taken = slot_taken or await provision.schema_tables(db, name) or await own_publication(db, settings)
    if taken and not await provision.is_ours(db, name):
        raise UsageError(
            f"the database has its own schema, publication or slot `{name}`. Choose another FANLINE_NAMESPACE."
        )


async def check_tables(db: Database, layout: Layout) -> None:
    """Publishing must not break the application's writes, and must carry all of them."""
    posts, follows = layout.mapping.posts, layout.mapping.follows
    for table, ids in ((layout.posts, [posts.id]), (layout.follows, [follows.follower, follows.followee])):
        name = f"{table.schema}.{table.name}"
        inherited = await db.value("SELECT true FROM pg_inherits WHERE inhparent = $1", table.oid)
        if table.kind not in "rp" or (table.kind == "r" and inherited):
            raise UsageError(f"{name} must be a table or a partitioned table, not a view or an inheritance parent.")
        if unlogged := await db.value(_UNLOGGED, table.oid):
            raise UsageError(f"{unlogged} is unlogged or foreign, so its changes never reach the WAL or a feed.")
        if not table.identity:
            raise FanlineError(
                f"{name} has no primary key or replica identity, so Postgres would refuse the application's "
                "updates and deletes once it is published. Add a primary key that is not deferrable first."
            )
        for holder, column in await db.rows(_VIRTUAL_IN_IDENTITY, table.oid):
            raise FanlineError(
                f"{holder} has REPLICA IDENTITY FULL and the virtual column `{column}`, so Postgres refuses its "
                f"updates and deletes while it is published. Run `ALTER TABLE {holder} REPLICA IDENTITY DEFAULT`."
            )
        for column in ids:
            if table.columns[column].generated:
                raise UsageError(f"{name}.{column} is a generated column, which changes do not carry. Map another.")


async def check_user_type(db: Database, namespace: str, user_type: str) -> None:
    stored = await db.value(
        """SELECT t.typname FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
           WHERE a.attrelid = to_regclass($1) AND a.attname = 'author_id' AND NOT a.attisdropped""",
        f"{quote(namespace)}.modes",
    )
    if stored not in (None, user_type):
        raise UsageError(
            f"`{namespace}` was set up for {stored} user ids, and the mapping's are {user_type}. "
            "Choose another FANLINE_NAMESPACE, or run `fanline uninstall --execute` first."
        )
