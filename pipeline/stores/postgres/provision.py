"""The SQL of `init` and `uninstall`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from urllib.parse import parse_qs, unquote, urlsplit

import asyncpg

from pipeline.errors import FanlineError, Unavailable
from pipeline.settings import Settings
from pipeline.stores.postgres import ledger, own_schema
from pipeline.stores.postgres.database import Database, literal, quote


def admin_url(settings: Settings) -> str:
    return settings.address("postgres_admin_url" if settings.postgres_admin_url else "postgres_url")


def connector_url(settings: Settings) -> str:
    return settings.address("postgres_connector_url") if settings.postgres_connector_url else admin_url(settings)


def role_in(url: str) -> str | None:
    parts = urlsplit(url)
    return unquote(parts.username) if parts.username else next(iter(parse_qs(parts.query).get("user", [])), None)


async def starter_statements(db: Database, settings: Settings) -> list[str]:
    """For the starter tables that do not exist. One that does is never touched."""
    runtime, statements = _other_role(settings, settings.address("postgres_url")), []
    for block in (files(__package__) / "starter.sql").read_text().strip().split("\n\n"):
        table = block.split()[2]
        if not await db.value("SELECT to_regclass($1) IS NOT NULL", table):
            statements += [statement for statement in re.split(r";\s*", block) if statement]
            statements += [f"GRANT SELECT ON {table} TO {runtime}"] if runtime else []
    return statements


def own_statements(settings: Settings, user_type: str, rules: str) -> list[str]:
    """Fanline's schema, its grants, and adopting the mapping's rules."""
    schema = quote(settings.namespace)
    statements = own_schema.definition(settings.namespace, user_type)
    for url, tables in (
        (settings.address("postgres_url"), f"ALL TABLES IN SCHEMA {schema}"),
        (connector_url(settings), f"{schema}.heartbeat"),
    ):
        if role := _other_role(settings, url):
            statements.append(f"GRANT USAGE ON SCHEMA {schema} TO {role}")
            statements.append(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {role}")
    adopt = f"rules = {literal(rules)}, {ledger.RAISE_EPOCH}, epoch_reason = 'the rules changed'"
    return [*statements, f"UPDATE {schema}.state SET {adopt} WHERE rules <> {literal(rules)}"]


def _other_role(settings: Settings, url: str) -> str | None:
    """The quoted role of a URL, unless it is the administrator."""
    role = role_in(url)
    return quote(role) if role and role != role_in(admin_url(settings)) else None


@contextmanager
def as_administrator() -> Iterator[None]:
    """Says what the role needs, if Postgres refuses it something."""
    try:
        yield
    except Unavailable as error:
        if not isinstance(error.__cause__, asyncpg.InsufficientPrivilegeError):
            raise
        raise FanlineError(
            f"{error}. `init` needs a role that owns the posts and follows tables, and has CREATE and TEMPORARY "
            "on the database: give one in FANLINE_POSTGRES_ADMIN_URL."
        ) from None


async def execute(db: Database, statements: list[str]) -> None:
    """All or none. It gives way after a few seconds, so that the application never queues behind it for long."""
    async with db.transaction() as connection:
        await connection.execute("SET LOCAL lock_timeout = '10s'")
        for statement in statements:
            await connection.execute(statement)


def slot_statement(settings: Settings) -> str:
    return f"SELECT pg_create_logical_replication_slot('{settings.namespace}', 'pgoutput')"


async def drop_slot(db: Database, name: str) -> None:
    await db.rows("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", name)


async def drop_own(db: Database, namespace: str, *, publication: bool) -> None:
    schema = quote(namespace)
    tables = ", ".join(f"{schema}.{each}" for each in own_schema.TABLES)
    functions = [f"DROP FUNCTION IF EXISTS {schema}.{each}" for each in own_schema.FUNCTIONS]
    statements = [f"DROP TABLE IF EXISTS {tables}", *functions, f"DROP SCHEMA {schema}"]
    await execute(db, [f"DROP PUBLICATION {schema}"] * publication + statements)


async def schema_tables(db: Database, namespace: str) -> list[str]:
    return [row[0] for row in await db.rows("SELECT tablename FROM pg_tables WHERE schemaname = $1", namespace)]


async def is_ours(db: Database, namespace: str) -> bool:
    """Whether `init` made this schema, rather than the application."""
    return set(await schema_tables(db, namespace)) >= set(own_schema.FIRST_TABLES)
