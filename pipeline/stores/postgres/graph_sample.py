"""A weighted sample of authors and readers. Every statement reads a bounded number of rows.

Accounts are drawn from a sample of the follows table's pages by priority sampling: the largest are certain
to be taken, each of the others stands for several, and a small graph is taken whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import asyncpg

from pipeline.domain.batches import slices
from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.follow_sample import tally
from pipeline.stores.postgres.fragments import Fragments, equals
from pipeline.stores.postgres.guards import FailClosed

_MAX_POSTS = 200
_MAX_FOLLOWED = 5000
_A_STATEMENT = 100


class Drawn(NamedTuple):
    """`seen` is the account's own follows, scaled up from the pages read. It stands for `stands_for` follows."""

    id: Id
    seen: float
    stands_for: float


class Posting(NamedTuple):
    """`posts` were dated in the period, the oldest `days` ago. If `cut_short`, there were more."""

    posts: int
    days: float
    cut_short: bool


class GraphSample:
    def __init__(self, db: Database, sql: Fragments, percent: float) -> None:
        self._db, self._sql, self._percent = FailClosed(db, sql), sql, percent
        self._accounts = f"unnest($1::{sql.user_type}[]) WITH ORDINALITY _a (_id, _n)"

    async def draw(self, column: str, count: int) -> list[Drawn]:
        uniform = "((hashtextextended(_id::text, 1) & 2147483647) + 1) / 2147483648.0::float8"
        statement = (
            f"SELECT _id, _hits, _hits / ({uniform}) FROM ({tally(self._sql, column)}) _ ORDER BY 3 DESC LIMIT $2"
        )
        rows = await self._db.rows(statement, self._percent, count + 1)
        least, scale = rows[count][2] if len(rows) > count else 0, 100 / self._percent
        return [Drawn(account, hits * scale, max(hits, least) * scale) for account, hits, _ in rows[:count]]

    async def followers(self, authors: Sequence[Id], most: int) -> list[int]:
        sql = self._sql
        listing = f"""SELECT FROM {sql.follows} WHERE {equals(sql.followee, "_a._id")} AND {sql.counts}
            ORDER BY {sql.follower} LIMIT $2"""
        return [row[0] for row in await self._each(f"SELECT count(*) FROM ({listing}) _", authors, most)]

    async def posting(self, authors: Sequence[Id], days: int) -> list[Posting]:
        sql = self._sql
        newest = f"""SELECT extract(epoch FROM {sql.now}) - extract(epoch FROM {sql.time}) AS _age FROM {sql.posts}
            WHERE {equals(sql.author, "_a._id")} AND {sql.candidate} AND {sql.due}
            ORDER BY {sql.newest_first} LIMIT {_MAX_POSTS}"""
        counted = f"""SELECT count(*), coalesce(max(_age) / 86400, 0)::float8 FROM ({newest}) _
            WHERE _age BETWEEN 0 AND $2::int * 86400"""
        return [Posting(posts, age, posts == _MAX_POSTS) for posts, age in await self._each(counted, authors, days)]

    async def followed(self, readers: Sequence[Id], among: Sequence[Id]) -> list[tuple[int, list[Id]]]:
        """How many authors each reader follows, and which of `among`."""
        sql = self._sql
        listing = f"""SELECT {sql.followee}::{sql.user_type} AS _id FROM {sql.follows}
            WHERE {equals(sql.follower, "_a._id")} AND {sql.counts} LIMIT {_MAX_FOLLOWED}"""
        known = f"array_agg(_id) FILTER (WHERE _id IN (SELECT unnest($2::{sql.user_type}[])))"
        rows = await self._each(f"SELECT count(*), {known} FROM ({listing}) _", readers, among)
        return [(count, authors or []) for count, authors in rows]

    async def _each(self, query: str, accounts: Sequence[Id], argument: object) -> list[asyncpg.Record]:
        """One row for each account `_a._id`, in order."""
        statement = f"SELECT _q.* FROM {self._accounts}, LATERAL ({query}) _q ORDER BY _a._n"
        return [
            row for some in slices(accounts, _A_STATEMENT) for row in await self._db.rows(statement, some, argument)
        ]
