"""Having Postgres try each of the mapping's rules, so that a wrong one stops start-up with its place."""

import asyncpg

from pipeline.config import nearest
from pipeline.errors import FanlineError, UsageError
from pipeline.rules import sqltext
from pipeline.stores.postgres.catalog import table_names
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.server import hides_rows

_RESPONSE_KEYS = {"id", "author_id", "created_at", "author", "suggested", "score"}
_DEFAULT_RULE = 'The default rule is for the starter schema: set your own, or "true".'
_WRONG_SQL = (asyncpg.SyntaxOrAccessError, asyncpg.FeatureNotSupportedError, asyncpg.DataError)


async def check_rules(db: Database, sql: Fragments) -> None:
    layout, mapping = sql.layout, sql.layout.mapping
    await _refuse_row_security(db, sql)
    post_and_follow = f"{sql.posts_with_authors}, {sql.follows}"
    rules = [
        ("posts.candidate", mapping.posts.candidate, [sql.posts, post_and_follow]),
        ("follows.counts", mapping.follows.counts, [sql.follows, post_and_follow]),
        ("posts.visible", mapping.posts.visible or "true", [post_and_follow]),
        ("posts.time_zone", f"{sql.now} IS NULL OR timestamp 'epoch' AT TIME ZONE {sql.zone} > now()", [sql.posts]),
    ]
    if mapping.users and sql.users:
        rules.append(("users.visible", mapping.users.visible, [sql.users, sql.posts_with_authors]))
    if mapping.blocks and layout.blocks:
        rules.append(("blocks.active", mapping.blocks.active, [f"{layout.blocks.sql} b"]))
    if mapping.mutes and layout.mutes:
        rules.append(("mutes.active", mapping.mutes.active, [f"{layout.mutes.sql} m"]))
    for place, rule, scopes in rules:
        if not sqltext.is_balanced(rule):
            raise UsageError(f"mapping.{place}: its brackets do not match.")
        bound = sqltext.bind(rule, f"NULL::{sql.user_type}")
        if place != "posts.visible" and bound != sqltext.bind(rule):
            raise UsageError(f"mapping.{place}: only mapping.posts.visible may use :me.")
        for scope in scopes:
            await _try(db, sql, place, f"SELECT FROM {scope} WHERE {bound} LIMIT 0")
    for key in mapping.posts.fields.keys() & _RESPONSE_KEYS:
        raise UsageError(f'mapping.posts.fields: Fanline sets `{key}` itself. Rename it: {{ other = "{key}" }}.')


async def check_stored_rules(db: Database, sql: Fragments) -> None:
    """A rule about what is stored may read only its own row, or its result could change with no event.

    Postgres asks the same of an index's predicate, so an index on an empty copy of the table is the test.
    """
    layout = sql.layout
    for place, rule, relation, alias in (
        ("posts.candidate", layout.mapping.posts.candidate, layout.posts, "p"),
        ("follows.counts", layout.mapping.follows.counts, layout.follows, "f"),
    ):
        advice = "Name the row's own columns, and move anything about time or other rows to mapping.posts.visible."
        if alias in sqltext.identifiers(rule):
            raise UsageError(f"mapping.{place} uses the whole row `{alias}`. {advice}")
        async with db.transaction() as connection:
            await connection.execute(f"CREATE TEMP TABLE {alias} (LIKE {relation.sql}) ON COMMIT DROP")
            try:
                await connection.execute(f"CREATE INDEX ON pg_temp.{alias} ((1)) WHERE {sqltext.bind(rule)}")
            except _WRONG_SQL:
                raise UsageError(f"mapping.{place} depends on more than its own row. {advice}") from None


async def _try(db: Database, sql: Fragments, place: str, statement: str) -> None:
    """With `row_security` off, Postgres refuses a rule that reads a table in which it would miss rows."""
    async with db.transaction() as connection:
        await connection.execute("SET LOCAL row_security = off")
        try:
            prepared = await connection.prepare(statement, name="")
            if prepared.get_parameters():
                raise UsageError(f"mapping.{place}: a rule takes no parameter such as $1. The reader is :me.")
            await prepared.fetch()
        except asyncpg.InsufficientPrivilegeError as error:
            need = "Fanline's role must be able to read every row that the rule names"
            raise FanlineError(f"mapping.{place}: {error.args[0]}. {need}.") from None
        except _WRONG_SQL as error:
            section, _, key = place.partition(".")
            given = key in getattr(sql.layout.mapping, section).model_fields_set
            advice = await _advice(db, sql, error) if given else _DEFAULT_RULE
            raise UsageError(f"mapping.{place}: {error.args[0]}. {advice}".strip()) from None


async def _advice(db: Database, sql: Fragments, error: asyncpg.PostgresError) -> str:
    message, hint = error.args[0], error.as_dict().get("hint", "")
    name = message.partition(" ")[2].removesuffix(" does not exist").rpartition(".")[2].strip('"')
    if isinstance(error, asyncpg.UndefinedColumnError):
        return hint or nearest(name, [column for relation in sql.layout.relations for column in relation.columns])
    if isinstance(error, asyncpg.UndefinedTableError) and message.startswith("relation"):
        return nearest(name, await table_names(db))
    return hint


async def _refuse_row_security(db: Database, sql: Fragments) -> None:
    for relation in sql.layout.relations:
        if await hides_rows(db, relation):
            raise FanlineError(
                f"row-level security on {relation.schema}.{relation.name} hides rows from Fanline's role, "
                "which would make feeds wrong. Give the role BYPASSRLS."
            )
