"""Questions about users that only on-call tools ask."""

from collections.abc import Sequence

from pipeline.domain.batches import slices
from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed

_PERCENTS = (0.01, 0.1, 1, 10, 100)
_USERS_A_STATEMENT = 10_000


async def sample_followers(db: Database, sql: Fragments, count: int) -> list[Id]:
    """Random users who follow somebody, from as little of the table as yields that many."""
    statement = f"""
        SELECT _id FROM (
            SELECT DISTINCT {sql.follower} AS _id FROM {sql.follows} TABLESAMPLE SYSTEM ($1)
            WHERE {sql.counts} AND {sql.follower} IS NOT NULL
        ) _ ORDER BY random() LIMIT $2"""
    for percent in _PERCENTS:
        if len(rows := await FailClosed(db, sql).rows(statement, percent, count)) == count:
            break
    return [row[0] for row in rows]


async def first_unknown(db: Database, sql: Fragments, users: Sequence[Id]) -> Id | None:
    """One of these ids that is no user's. Without a table of users, any id may be."""
    if sql.users is None:
        return None
    statement = f"""
        SELECT _i._id FROM unnest($1::{sql.user_type}[]) _i (_id)
        WHERE NOT EXISTS (SELECT FROM {sql.users} WHERE {sql.user_id} = _i._id) LIMIT 1"""
    for some in slices(users, _USERS_A_STATEMENT):
        unknown: Id | None = await db.value(statement, some)
        if unknown is not None:
            return unknown
    return None


async def may_exist(db: Database, sql: Fragments, user: Id) -> bool:
    return await first_unknown(db, sql, [user]) is None
