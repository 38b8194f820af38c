"""The statements that list candidates newest first: for windows, and for pages below them."""

from collections.abc import Sequence

from pipeline.domain.cached_list import Built, fill_from
from pipeline.domain.entries import START
from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments, equals
from pipeline.stores.postgres.guards import FailClosed


class Candidates:
    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._sql, self._entries = FailClosed(db, sql), sql, sql.layout.entries
        me, count = f"(SELECT $1::{sql.user_type})", "(SELECT $2::int)"
        stored = f"{sql.time} <= {sql.horizon}" if self._entries.timed else "true"
        self._feed = f"""
            WITH _followed AS MATERIALIZED (
                SELECT _id, {sql.is_pulled("_f._id")} AS _pulled FROM ({sql.followees(me)}) _f
            ), _authors AS MATERIALIZED (SELECT _id FROM _followed WHERE NOT _pulled), {self._newest(stored, count)}
            SELECT ARRAY(SELECT _key FROM _newest),
                   (SELECT min({self._expiry("_a._id")}) FROM _authors _a),
                   (SELECT epoch FROM {sql.state}), ARRAY(SELECT _id FROM _followed WHERE _pulled)"""
        self._timelines = f"""
            SELECT ARRAY({self._by(sql.key(), "_a._id", stored, count)}), {self._expiry("_a._id")},
                   (SELECT epoch FROM {sql.state})
            FROM unnest((SELECT $1::{sql.user_type}[])) WITH ORDINALITY _a (_id, _n) ORDER BY _n"""
        self._page = f"""
            WITH _authors AS MATERIALIZED (
                SELECT _id FROM ({sql.followees(me)}) _f WHERE {sql.author_shown(me, "_f._id")}
            ), {self._newest(self._from_position(), count)}
            SELECT ARRAY(SELECT _key FROM _newest)"""

    async def feed(self, user: Id, size: int) -> Built:
        keys, expiry, epoch, pulled = (await self._db.rows(self._feed, user, size + 1))[0]
        return Built(fill_from(self._sorted(keys), size, expiry), epoch, pulled)

    async def timelines(self, authors: Sequence[Id], size: int) -> list[Built]:
        rows = await self._db.rows(self._timelines, authors, size + 1)
        return [Built(fill_from(self._sorted(keys), size, expiry), epoch) for keys, expiry, epoch in rows]

    async def page(self, user: Id, after: bytes, count: int) -> list[bytes]:
        """The next `count` entries of a feed, without the authors who are hidden from its reader."""
        keys = await self._db.value(self._page, user, count + (after != START), *self._entries.sort_values(after))
        return [entry for entry in self._sorted(keys) if entry > after][:count]

    def _sorted(self, keys: list[bytes]) -> list[bytes]:
        return sorted(map(self._entries.from_key, keys))

    def _by(self, columns: str, author: str, condition: str, count: str) -> str:
        sql = self._sql
        return f"""SELECT {columns} FROM {sql.posts}
            WHERE {equals(sql.author, author)} AND {sql.candidate} AND {condition}
            ORDER BY {sql.newest_first} LIMIT {count}"""

    def _newest(self, condition: str, count: str) -> str:
        """The newest posts of `_authors`, reading about `authors + 3 x count` rows instead of their product.

        A few posts of each author make a sample. Only authors in the sample's top can be in the true top,
        and nothing older than the last of the sample's top can be.
        """
        sql = self._sql
        names = [f"_s{n}" for n in range(len(sql.sort_columns))]
        columns = ", ".join(f"{column} AS {name}" for column, name in zip(sql.sort_columns, names, strict=True))
        order = ", ".join(f"{name} DESC" for name in names)
        each = f"(SELECT {count} / greatest(count(*), 1) + 1 FROM _authors)"
        lowest = "'-infinity'" if self._entries.timed else f"'{sql.layout.post_ids.lowest}'"
        oldest = f"(SELECT _s0 FROM _sample ORDER BY {order} OFFSET {count} - 1)"
        recent = f"{condition} AND {sql.sort_columns[0]} >= coalesce({oldest}, {lowest}::{sql.sort_types[0]})"
        return f"""_sample AS MATERIALIZED (
                SELECT _a._id, _p.* FROM _authors _a, LATERAL ({self._by(columns, "_a._id", condition, each)}) _p
                ORDER BY {order} LIMIT {count}
            ), _newest AS (
                SELECT {sql.key(names)} AS _key FROM (
                    SELECT _p.* FROM (SELECT DISTINCT _id FROM _sample) _a,
                    LATERAL ({self._by(columns, "_a._id", recent, count)}) _p ORDER BY {order} LIMIT {count}
                ) _top
            )"""

    def _from_position(self) -> str:
        """At or after the position in $3 and $4, and due, as one bound where an index scan can start."""
        sql = self._sql
        if not self._entries.timed:
            return f"{sql.id} <= (SELECT $3::{sql.post_type})"
        time, highest = f"$3::{sql.time_type}", f"'{sql.layout.post_ids.highest}'::{sql.post_type}"
        post = f"CASE WHEN {time} > {sql.now} THEN {highest} ELSE $4::{sql.post_type} END"
        return f"({sql.time}, {sql.id}) <= ((SELECT least({time}, {sql.now})), (SELECT {post}))"

    def _expiry(self, author: str) -> str:
        sql = self._sql
        if not self._entries.timed:
            return "NULL::int8"
        return f"""(SELECT {sql.expiry_ms(sql.time)} FROM {sql.posts}
            WHERE {equals(sql.author, author)} AND {sql.candidate} AND {sql.time} > {sql.horizon}
            ORDER BY {sql.time} LIMIT 1)"""
