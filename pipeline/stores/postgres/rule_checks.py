"""Having Postgres try each of the mapping's rules, so that a wrong one stops start-up with its place."""

import asyncpg

from pipeline.config import nearest
from pipeline.errors import BadData, FanlineError, Unavailable, UsageError
from pipeline.rules import sqltext
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments

_RESPONSE_KEYS = {"id", "author_id", "created_at", "author", "suggested", "score"}
_WRONG_SQL = (asyncpg.SyntaxOrAccessError, asyncpg.FeatureNotSupportedError, asyncpg.DataError)


async def check_rules(db: Database, sql: Fragments) -> None:
    layout, mapping = sql.layout, sql.layout.mapping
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
        bound = sqltext.bind(rule, f"NULL::{sql.user_type}") if place == "posts.visible" else sqltext.bind(rule)
        for scope in scopes:
            await _try(db, sql, place, f"SELECT FROM {scope} WHERE {bound} LIMIT 0")
    for key in mapping.posts.fields.keys() & _RESPONSE_KEYS:
        raise UsageError(f'mapping.posts.fields: Fanline sets `{key}` itself. Rename it: {{ other = "{key}" }}.')
    await _refuse_row_security(db, sql)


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
    try:
        await db.rows(statement)
    except (Unavailable, BadData) as failure:
        error = failure.__cause__
        if not isinstance(error, _WRONG_SQL):
            raise
        message = f"mapping.{place}: {error.args[0]}."
        if isinstance(error, asyncpg.UndefinedColumnError):
            name = error.args[0].removeprefix("column ").removesuffix(" does not exist").rpartition(".")[2]
            known = [column for relation in sql.layout.relations for column in relation.columns]
            message += " " + (error.as_dict().get("hint") or nearest(name.strip('"'), known))
        raise UsageError(message) from None


async def _refuse_row_security(db: Database, sql: Fragments) -> None:
    for relation in sql.layout.relations:
        if await db.value("SELECT row_security_active($1::oid)", relation.oid):
            raise FanlineError(
                f"row-level security on {relation.schema}.{relation.name} hides rows from Fanline's role, "
                "which would make feeds wrong. Give the role BYPASSRLS."
            )
