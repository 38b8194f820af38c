"""The statement that finds which of some users receive which authors' posts."""

from collections.abc import Sequence

from pipeline.domain.batches import grouped
from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments, equals
from pipeline.stores.postgres.guards import FailClosed


class Receivers:
    """Each author costs the lesser of their followers and the users asked about. Rules about posts are not applied."""

    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db = FailClosed(db, sql)
        user, count = sql.user_type, "(SELECT $3::int)"
        own = " || _a._id" if sql.own_posts else ""
        self._statement = f"""
            WITH _c (_me) AS MATERIALIZED (SELECT unnest((SELECT $2::{user}[])))
            SELECT _a._id, _r._me FROM unnest((SELECT $1::{user}[])) _a (_id),
            LATERAL (
                SELECT ARRAY(
                    SELECT {sql.follower}::{user} FROM {sql.follows}
                    WHERE {equals(sql.followee, "_a._id")} AND {sql.counts} ORDER BY {sql.follower} LIMIT {count} + 1
                ){own} AS _some OFFSET 0
            ) _f,
            LATERAL (
                SELECT _s._me FROM unnest(_f._some) _s (_me)
                WHERE cardinality(_f._some) <= {count} AND (_s._me IN (SELECT _c._me FROM _c)) IS TRUE
                UNION
                SELECT _c._me FROM _c WHERE cardinality(_f._some) > {count} AND {sql.receives("_c._me", "_a._id")}
            ) _r"""

    async def among(self, users: Sequence[Id], authors: Sequence[Id]) -> dict[Id, list[Id]]:
        """By author. Those with no receiver are left out."""
        rows = await self._db.rows(self._statement, authors, users, len(users)) if users and authors else []
        return grouped((author, user) for author, user in rows)
