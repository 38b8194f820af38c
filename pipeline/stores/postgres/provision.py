"""The SQL of `init` and `uninstall`, and the checks that come before it."""

import re
from importlib.resources import files
from urllib.parse import parse_qs, unquote, urlsplit

from pipeline.errors import FanlineError, UsageError
from pipeline.settings import Settings
from pipeline.stores.postgres import ledger
from pipeline.stores.postgres.database import Database, literal, quote
from pipeline.stores.postgres.layout import Layout

_OLDEST_POSTGRES = 14


def admin_url(settings: Settings) -> str:
    return settings.address("postgres_admin_url" if settings.postgres_admin_url else "postgres_url")


def connector_url(settings: Settings) -> str:
    return settings.address("postgres_connector_url") if settings.postgres_connector_url else admin_url(settings)


def role_in(url: str) -> str | None:
    parts = urlsplit(url)
    return unquote(parts.username) if parts.username else next(iter(parse_qs(parts.query).get("user", [])), None)


async def starter_statements(db: Database) -> list[str]:
    """For the starter tables that do not exist. One that does is never touched."""
    blocks = (files(__package__) / "starter.sql").read_text().strip().split("\n\n")
    missing = [each for each in blocks if not await db.value("SELECT to_regclass($1) IS NOT NULL", each.split()[2])]
    return [statement for block in missing for statement in re.split(r";\s*", block) if statement]


def own_statements(settings: Settings, user_type: str, rules: str) -> list[str]:
    """Fanline's schema, its grants, and adopting the mapping's rules."""
    schema = quote(settings.namespace)
    statements = ledger.definition(settings.namespace, user_type)
    admin, runtime = role_in(admin_url(settings)), role_in(settings.address("postgres_url"))
    connector = role_in(connector_url(settings))
    for role, tables in ((runtime, f"ALL TABLES IN SCHEMA {schema}"), (connector, f"{schema}.heartbeat")):
        if role not in (None, admin):
            statements.append(f"GRANT USAGE ON SCHEMA {schema} TO {quote(str(role))}")
            statements.append(f"GRANT SELECT, INSERT, UPDATE ON {tables} TO {quote(str(role))}")
    adopt = f"rules = {literal(rules)}, {ledger.RAISE_EPOCH}, epoch_reason = 'the rules changed'"
    return [*statements, f"UPDATE {schema}.state SET {adopt} WHERE rules <> {literal(rules)}"]


def published_tables(settings: Settings) -> list[tuple[str, str]]:
    mapped = [(each.schema_name, each.table) for each in (settings.mapping.posts, settings.mapping.follows)]
    return [*mapped, *((settings.namespace, table) for table in ledger.PUBLISHED_TABLES)]


async def unpublished_tables(db: Database, settings: Settings) -> list[tuple[str, str]]:
    rows = await db.rows(
        "SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname = $1", settings.namespace
    )
    return [table for table in published_tables(settings) if table not in {tuple(row) for row in rows}]


async def publication_statements(db: Database, settings: Settings) -> list[str]:
    """It lists no columns: with REPLICA IDENTITY FULL that would make the application's updates fail."""
    name = quote(settings.namespace)
    tables = ", ".join(f"{quote(schema)}.{quote(table)}" for schema, table in published_tables(settings))
    if not await has_publication(db, settings):
        return [f"CREATE PUBLICATION {name} FOR TABLE {tables} WITH (publish_via_partition_root = true)"]
    return [f"ALTER PUBLICATION {name} SET TABLE {tables}"] if await unpublished_tables(db, settings) else []


async def has_publication(db: Database, settings: Settings) -> bool:
    return bool(await db.value("SELECT true FROM pg_publication WHERE pubname = $1", settings.namespace))


def slot_statement(settings: Settings) -> str:
    return f"SELECT pg_create_logical_replication_slot('{settings.namespace}', 'pgoutput')"


async def drop_slot(db: Database, name: str) -> None:
    await db.rows("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", name)


async def schema_tables(db: Database, namespace: str) -> list[str]:
    return [row[0] for row in await db.rows("SELECT tablename FROM pg_tables WHERE schemaname = $1", namespace)]


async def is_ours(db: Database, namespace: str) -> bool:
    """Whether `init` made this schema, rather than the application."""
    return set(await schema_tables(db, namespace)) >= set(ledger.TABLES)


async def check_server(db: Database, settings: Settings, *, allow_unlimited_wal: bool) -> None:
    version, wal_level, wal_limit = (
        await db.rows(
            """SELECT current_setting('server_version_num')::int / 10000, current_setting('wal_level'),
                      current_setting('max_slot_wal_keep_size')"""
        )
    )[0]
    if version < _OLDEST_POSTGRES:
        raise FanlineError(f"Fanline needs Postgres {_OLDEST_POSTGRES} or later, and this is {version}.")
    if wal_level != "logical":
        raise FanlineError(
            f"wal_level is {wal_level}. Run `ALTER SYSTEM SET wal_level = logical` and restart Postgres."
        )
    if wal_limit == "-1" and not allow_unlimited_wal and settings.cdc_slot is None:
        raise FanlineError(
            "max_slot_wal_keep_size is unlimited, so a dead connector would fill Postgres's disk. Run "
            "`ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf()`, "
            "or pass --allow-unlimited-wal."
        )
    name = settings.namespace
    taken = await schema_tables(db, name) or await has_publication(db, settings)
    if taken and not await is_ours(db, name):
        raise UsageError(f"the database has its own schema or publication `{name}`. Choose another FANLINE_NAMESPACE.")


async def check_tables(db: Database, layout: Layout) -> None:
    """Publishing must not break the application's writes, and must carry all of them."""
    for table in (layout.posts, layout.follows):
        name = f"{table.schema}.{table.name}"
        inherited = await db.value("SELECT true FROM pg_inherits WHERE inhparent = $1", table.oid)
        if table.kind not in "rp" or (table.kind == "r" and inherited):
            raise UsageError(f"{name} must be a table or a partitioned table, not a view or an inheritance parent.")
        if not table.identity:
            raise FanlineError(
                f"{name} has no primary key or replica identity, so Postgres would refuse the application's "
                "updates and deletes once it is published. Add a primary key first."
            )
