"""The statement that checks posts for many live feeds at once, and loads each post once for all of them."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.domain.ids import Id
from pipeline.errors import Refused
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed
from pipeline.stores.postgres.hydration import item_json, stored_bytes

LARGE_BYTES = 16 << 10


class Check(NamedTuple):
    """Asks whether a user may see a post. A post over `LARGE_BYTES` is loaded only if some check allows that."""

    user: Id
    post: Id
    allow_large: bool = False


class Checked(NamedTuple):
    """The indexes of the checks that passed, and the JSON of as many of their posts as fitted."""

    passed: set[int]
    items: dict[Id, bytes]


class LiveItems:
    """Checks and loads in one snapshot. Small posts are loaded first, and otherwise in the order of the checks."""

    def __init__(self, db: Database, sql: Fragments, *, ids_only: bool) -> None:
        self._db = FailClosed(db, sql)
        # The recursion loads one post in each step, so that Postgres never builds JSON beyond the limit.
        self._statement = f"""
            WITH RECURSIVE _passed AS MATERIALIZED (
                SELECT _c._n, _c._id, _c._allow_large, _s._large
                FROM unnest((SELECT $1::{sql.user_type}[]), (SELECT $2::{sql.post_type}[]), (SELECT $3::bool[]))
                     WITH ORDINALITY _c (_me, _id, _allow_large, _n),
                LATERAL (
                    SELECT {stored_bytes(sql, ids_only=ids_only)} > {LARGE_BYTES} AS _large
                    FROM {sql.posts_with_authors} WHERE {sql.id} = _c._id AND {sql.shown_to("_c._me")} OFFSET 0
                ) _s
            ), _queue AS MATERIALIZED (
                SELECT ARRAY(
                    SELECT _id FROM _passed WHERE _allow_large OR NOT _large
                    GROUP BY _id ORDER BY bool_or(_large), min(_n)
                ) AS _ids
            ), _loaded (_count, _bytes, _id, _item) AS (
                SELECT 0, 0::int8, NULL::{sql.post_type}, NULL::bytea
                UNION ALL
                SELECT _l._count + 1, _l._bytes + octet_length(_s._item), _q._ids[_l._count + 1], _s._item
                FROM (SELECT _count, _bytes FROM _loaded WHERE _bytes < (SELECT $4::int8) OFFSET 0) _l, _queue _q,
                LATERAL (
                    SELECT convert_to(row_to_json(_j)::text, 'UTF8') AS _item
                    FROM {sql.posts_with_authors}, {item_json(sql, ids_only=ids_only)}
                    WHERE {sql.id} = _q._ids[_l._count + 1] OFFSET 0
                ) _s
            )
            SELECT _id, _item, NULL::int8[] FROM _loaded WHERE _count > 0
            UNION ALL
            SELECT NULL, NULL, ARRAY(SELECT _n - 1 FROM _passed) WHERE NOT pg_is_in_recovery()"""

    async def load(self, checks: Sequence[Check], max_bytes: int) -> Checked:
        """Loading stops with the post that reaches `max_bytes`."""
        rows = await self._db.rows(self._statement, *zip(*checks, strict=True), max_bytes)
        passed = next((indexes for post, _, indexes in rows if post is None), None)
        if passed is None:
            raise Refused("Postgres is a replica, which may miss blocks. Run `fanline doctor`.", "postgres")
        return Checked(set(passed), {post: item for post, item, _ in rows if post is not None})
