"""Questions about users that only on-call tools ask."""

from pipeline.rules.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments

_PERCENTS = (0.01, 0.1, 1, 10, 100)


async def sample_followers(db: Database, sql: Fragments, count: int) -> list[Id]:
    """Random users who follow somebody, from as little of the table as yields that many."""
    statement = f"""
        SELECT _id FROM (
            SELECT DISTINCT {sql.follower} AS _id FROM {sql.follows} TABLESAMPLE SYSTEM ($1)
            WHERE {sql.counts} AND {sql.follower} IS NOT NULL
        ) _ ORDER BY random() LIMIT $2"""
    for percent in _PERCENTS:
        if len(rows := await db.rows(statement, percent, count)) == count:
            break
    return [row[0] for row in rows]


async def may_exist(db: Database, sql: Fragments, user: Id) -> bool:
    """Without a table of users, any id may."""
    if sql.users is None:
        return True
    return bool(await db.value(f"SELECT true FROM {sql.users} WHERE {sql.user_id} = $1::{sql.user_type}", user))
