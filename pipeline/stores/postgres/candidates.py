"""The statements that list candidates newest first, to fill a cached list or to serve a page below its end."""

from collections.abc import Sequence

from pipeline.domain.cached_list import Built, fill_from
from pipeline.domain.entries import START
from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed
from pipeline.stores.postgres.statements import equals, opaque, statement


class Candidates:
    """Lists the entries of feeds and timelines as Postgres has them."""

    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._entries = FailClosed(db, sql.guards), sql.layout.entries
        self._feed, self._timelines, self._page = _feed(sql), _timelines(sql), _page(sql)

    async def feed(self, user: Id, size: int) -> Built:
        """Return the newest `size` entries of the pushed authors whom a user follows, and the pulled authors."""
        (row,) = await self._db.rows(self._feed, user=user, limit=size + 1)
        return Built(fill_from(self._sorted(row["keys"]), size, row["expires_ms"]), row["epoch"], row["pulled"])

    async def timelines(self, authors: Sequence[Id], size: int) -> list[Built]:
        """Return the newest `size` entries of each author."""
        rows = await self._db.rows(self._timelines, authors=authors, limit=size + 1)
        return [Built(fill_from(self._sorted(row["keys"]), size, row["expires_ms"]), row["epoch"]) for row in rows]

    async def page(self, user: Id, after: bytes, count: int) -> list[bytes]:
        """Return the next `count` entries of a feed, without the authors who are hidden from its reader."""
        names = ("time", "post") if self._entries.timed else ("post",)
        position = dict(zip(names, self._entries.sort_values(after), strict=True))
        keys = await self._db.value(self._page, user=user, limit=count + (after != START), **position)
        return [entry for entry in self._sorted(keys) if entry > after][:count]

    def _sorted(self, keys: list[bytes]) -> list[bytes]:
        return sorted(map(self._entries.from_key, keys))


@statement
def _feed(sql: Fragments) -> str:
    """Returns the newest $limit candidates of the pushed authors whom $user follows, and lists the pulled authors.

    Run whenever a feed is rebuilt, and by `fanline audit`.
    """
    followees = sql.followees(opaque(f"$user::{sql.user_type}"))
    return f"""
        WITH _followed AS MATERIALIZED (
            SELECT _id, {sql.is_pulled("_followee._id")} AS _pulled FROM ({followees}) _followee (_id)
        ), _pushed AS MATERIALIZED (
            SELECT _id FROM _followed WHERE NOT _pulled
        ), {_newest_keys(sql, "_newest", "_pushed", _is_cacheable(sql), opaque("$limit::int"))}
        SELECT ARRAY(TABLE _newest) AS keys,
               (SELECT min({_expiry_ms(sql, "_pushed._id")}) FROM _pushed) AS expires_ms,
               {sql.build_epoch} AS epoch, ARRAY(SELECT _id FROM _followed WHERE _pulled) AS pulled"""


@statement
def _timelines(sql: Fragments) -> str:
    """Returns the newest $limit candidates of each of $authors.

    Run whenever a timeline is rebuilt, by the `backfill`, `cleanup` and `imports` stages, and by `fanline audit`.
    """
    keys = _posts_by(sql, "_author._id", sql.key(), _is_cacheable(sql), opaque("$limit::int"))
    return f"""
        SELECT ARRAY({keys}) AS keys, {_expiry_ms(sql, "_author._id")} AS expires_ms,
               {sql.build_epoch} AS epoch
        FROM unnest({opaque(f"$authors::{sql.user_type}[]")}) WITH ORDINALITY _author (_id, _number) ORDER BY _number"""


@statement
def _page(sql: Fragments) -> str:
    """Returns $limit candidates of the feed of $user, from the position of $post and, if feeds go by date, its $time.

    Run by the reader, for a page that the cache cannot serve and when a live feed catches up.
    """
    me = opaque(f"$user::{sql.user_type}")
    return f"""
        WITH _followed AS MATERIALIZED (
            SELECT _id FROM ({sql.followees(me)}) _followee (_id) WHERE {sql.author_shown(me, "_followee._id")}
        ), {_newest_keys(sql, "_newest", "_followed", _from_position(sql, "$time", "$post"), opaque("$limit::int"))}
        SELECT ARRAY(TABLE _newest) AS keys"""


def _posts_by(sql: Fragments, author: str, columns: str, condition: str, limit: str) -> str:
    return f"""SELECT {columns} FROM {sql.posts}
        WHERE {equals(sql.author, author)} AND {sql.candidate} AND {condition}
        ORDER BY {sql.newest_first} LIMIT {limit}"""


def _newest_keys(sql: Fragments, name: str, authors: str, condition: str, limit: str) -> str:
    """Return WITH clauses that define `name` as the sort keys of the newest posts of the ids in the table `authors`.

    They read about `authors + 3 x limit` rows instead of `authors x limit`. A few posts of each author make a sample.
    Only the authors in the top of the sample can be in the true top, and nothing older than its last post can be.
    """
    columns, order = sql.named_sort_columns()
    leading_name, leading_column = next(iter(sql.sort_columns.items()))
    per_author = f"(SELECT {limit} / greatest(count(*), 1) + 1 FROM {authors})"
    lowest = "'-infinity'" if sql.layout.entries.timed else f"'{sql.layout.post_ids.lowest}'"
    oldest = f"(SELECT {leading_name} FROM _sample ORDER BY {order} OFFSET {limit} - 1)"
    is_recent = f"{condition} AND {leading_column} >= coalesce({oldest}, {lowest}::{sql.sort_types[0]})"
    return f"""_sample AS MATERIALIZED (
            SELECT _author._id, _post.* FROM {authors} _author (_id),
            LATERAL ({_posts_by(sql, "_author._id", columns, condition, per_author)}) _post
            ORDER BY {order} LIMIT {limit}
        ), {name} AS (
            SELECT {sql.key(list(sql.sort_columns))} AS _key FROM (
                SELECT _post.* FROM (SELECT DISTINCT _id FROM _sample) _author,
                LATERAL ({_posts_by(sql, "_author._id", columns, is_recent, limit)}) _post
                ORDER BY {order} LIMIT {limit}
            ) _top
        )"""


def _from_position(sql: Fragments, time: str, post: str) -> str:
    """Return the condition that `p` is due and not above a position, as one bound at which an index scan can start."""
    post = f"{post}::{sql.post_type}"
    if not sql.layout.entries.timed:
        return f"{sql.id} <= {opaque(post)}"
    time, highest = f"{time}::{sql.time_type}", f"'{sql.layout.post_ids.highest}'::{sql.post_type}"
    post = f"CASE WHEN {time} > {sql.now} THEN {highest} ELSE {post} END"
    return f"({sql.time}, {sql.id}) <= ({opaque(f'least({time}, {sql.now})')}, {opaque(post)})"


def _is_cacheable(sql: Fragments) -> str:
    return f"{sql.time} <= {sql.horizon}" if sql.layout.entries.timed else "true"


def _expiry_ms(sql: Fragments, author: str) -> str:
    """Return when a list must expire because of the author's next post that is too far ahead to cache, or NULL."""
    if not sql.layout.entries.timed:
        return "NULL::int8"
    return f"""(SELECT {sql.expiry_ms(sql.time)} FROM {sql.posts}
        WHERE {equals(sql.author, author)} AND {sql.candidate} AND {sql.time} > {sql.horizon}
        ORDER BY {sql.time} LIMIT 1)"""
