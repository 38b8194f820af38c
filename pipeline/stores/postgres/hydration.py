"""The statements that apply the feed's rules to posts and load those that pass as JSON."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import asyncpg

from pipeline.domain.ids import Id
from pipeline.errors import Refused
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed
from pipeline.stores.postgres.layout import Relation
from pipeline.stores.postgres.state import IS_BEHIND

MAX_PAGE_BYTES = 2**20

# What a batch returns for one question, and for one item. A question with more is asked again by itself.
_MAX_BATCHED_BYTES = 2**19
_MAX_BATCHED_ITEM_BYTES = 2**15

_FIXED_WIDTH = ("bool", "int2", "int4", "int8", "float4", "float8", "uuid", "date", "timestamp", "timestamptz")
_STRINGS = ("text", "varchar", "bpchar", "bytea")
_STATE = struct.Struct(">?qq")

Row = tuple[int, bytes, str]


class Wanted(NamedTuple):
    """The first `most` of these posts that the user may see. The item that reaches `max_bytes` is the last."""

    user: Id
    posts: list[Id]
    most: int
    max_bytes: int = MAX_PAGE_BYTES


class PipelineState(NamedTuple):
    """Fanline's `state` row, as the statement that checked a page saw it.

    Every post committed before `delivered_until` has reached Redis. In a feed that is ordered by time, that is on
    the clock of the posts' own column. Times are Postgres's microseconds.
    """

    epoch: int
    rules: str
    is_behind: bool
    delivered_until: int
    now: int


class Hydrated(NamedTuple):
    """Each row is a place in `Wanted.posts` (from 1), the post's present sort key, and its JSON.

    If `is_cut`, the rows reached `Wanted.max_bytes`, and the posts after the last row were not examined.
    """

    rows: list[Row]
    state: PipelineState
    is_cut: bool = False


def item_json(sql: Fragments, *, ids_only: bool) -> str:
    """A join for `posts_with_authors` whose row `_j` is a response item."""
    layout, mapping = sql.layout, sql.layout.mapping
    columns = [
        f"{sql.id}::text AS id",
        f"{sql.author}::text AS author_id",
        f"{sql.as_text(sql.time, sql.time_type)} AS created_at",
    ]
    author = ""
    if not ids_only:
        columns += _fields(sql, layout.posts, "p", mapping.posts.fields)
        if mapping.users and layout.users:
            author = f"LATERAL (SELECT {', '.join(_fields(sql, layout.users, 'u', mapping.users.fields))}) _a, "
            columns.append("_a AS author")
    return f"{author}LATERAL (SELECT {', '.join(columns)}) _j"


def _fields(sql: Fragments, relation: Relation, alias: str, fields: dict[str, str]) -> list[str]:
    def value(name: str) -> str:
        column, kind = f"{alias}.{quote(name)}", relation.columns[name].type
        if kind in ("timestamp", "timestamptz"):
            return sql.as_text(column, kind)
        return column + {"int8": "::text", "_int8": "::text[]"}.get(kind, "")

    return [f"{value(name)} AS {quote(key)}" for key, name in fields.items()]


def stored_bytes(sql: Fragments, *, ids_only: bool) -> str:
    """SQL for about the size of an item's fields, which loads none of them.

    Postgres keeps the full length of a string. A compressed value of any other type counts as too large.
    """
    layout, mapping = sql.layout, sql.layout.mapping
    tables = [(layout.posts, "p", mapping.posts.fields)]
    if mapping.users and layout.users:
        tables.append((layout.users, "u", mapping.users.fields))
    sizes = ["0::int8"]
    for relation, alias, fields in [] if ids_only else tables:
        for name in fields.values():
            column, kind = f"{alias}.{quote(name)}", relation.columns[name].type
            if kind in _STRINGS:
                sizes.append(f"coalesce(octet_length({column}), 0)")
            elif kind not in _FIXED_WIDTH:
                sizes.append(f"coalesce(pg_column_size({column}), 0)")
                sizes.append(f"(pg_column_compression({column}) IS NOT NULL)::int * {_MAX_BATCHED_BYTES}")
    return " + ".join(sizes)


def items_within(sql: Fragments, condition: str, *, ids_only: bool) -> str:
    """A query for the items of the posts in $2 that meet `condition`: at most $3, ending once they reach $4 bytes.

    Its rows are a place, a sort key, the item and the bytes so far. The recursion is what lets Postgres stop early.
    """
    posts = f"(SELECT $2::{sql.post_type}[])"
    return f"""
        WITH RECURSIVE _w (_place, _key, _item, _bytes, _count) AS (
            SELECT 0, NULL::bytea, NULL::text COLLATE "C", 0::int8, 0
            UNION ALL
            SELECT _w._place + 1, _s._key, _s._item COLLATE "C", _w._bytes + coalesce(octet_length(_s._item), 0),
                   _w._count + (_s._key IS NOT NULL)::int
            FROM _w LEFT JOIN LATERAL (
                SELECT {sql.key()} AS _key, row_to_json(_j)::text AS _item
                FROM {sql.posts_with_authors}, {item_json(sql, ids_only=ids_only)}
                WHERE {sql.id} = {posts}[_w._place + 1] AND {condition} OFFSET 0
            ) _s ON true
            WHERE _w._place < cardinality({posts}) AND _w._count < (SELECT $3::int) AND _w._bytes < (SELECT $4::int8)
        ) SELECT _place, _key, _item, _bytes FROM _w WHERE _key IS NOT NULL"""


class Hydration:
    """Parameters sit in subqueries, so that Postgres settles on one plan instead of planning each call."""

    def __init__(self, db: Database, sql: Fragments, *, ids_only: bool) -> None:
        self._db = FailClosed(db, sql)
        self._state = state = f"""
            SELECT 0::int8, CASE WHEN NOT pg_is_in_recovery() THEN epoch END,
                   boolsend({IS_BEHIND}) || {_delivered_until(sql)}
                       || timestamptz_send(statement_timestamp()), rules
            FROM {sql.state}"""
        self._batch = f"""{state}
            UNION ALL
            SELECT _r._n, _h._place, _h._key, _h._item
            FROM unnest((SELECT $1::{sql.user_type}[]), (SELECT $2::int[]), (SELECT $3::int[]), (SELECT $4::int[]))
                 WITH ORDINALITY _r (_me, _first, _last, _count, _n),
            LATERAL (SELECT least({_MAX_BATCHED_BYTES} / greatest(_r._count, 1), {_MAX_BATCHED_ITEM_BYTES})) _l (_max),
            LATERAL (
                SELECT _e._place, _s._key, CASE WHEN octet_length(_s._item) <= _l._max THEN _s._item END AS _item
                FROM unnest((SELECT $5::{sql.post_type}[])[_r._first:_r._last]) WITH ORDINALITY _e (_id, _place),
                LATERAL (
                    SELECT {sql.key()} AS _key,
                           CASE WHEN {stored_bytes(sql, ids_only=ids_only)} <= _l._max
                                THEN row_to_json(_j)::text END AS _item
                    FROM {sql.posts_with_authors}, {item_json(sql, ids_only=ids_only)}
                    WHERE {sql.id} = _e._id AND {sql.shown_to("_r._me")} OFFSET 0
                ) _s
                ORDER BY _e._place LIMIT _r._count
            ) _h"""
        items = items_within(sql, sql.shown_to(f"(SELECT $1::{sql.user_type})"), ids_only=ids_only)
        self._single = f"{state} UNION ALL SELECT _bytes, _place, _key, _item FROM ({items}) _i"

    async def __call__(self, wanted: Sequence[Wanted]) -> list[Hydrated | None]:
        """Answer many questions in one statement. One whose items are too large for a batch gets None."""
        posts: list[Id] = []
        firsts, lasts = [], []
        for each in wanted:
            firsts.append(len(posts) + 1)
            posts += each.posts
            lasts.append(len(posts))
        users, counts = [each.user for each in wanted], [each.most for each in wanted]
        groups: list[list[Row]] = [[] for _ in range(len(wanted) + 1)]
        too_large = set()
        for number, place, key, item in await self._db.rows(self._batch, users, firsts, lasts, counts, posts):
            groups[number].append((place, key, item))
            if item is None:
                too_large.add(number)
        state = _state(*groups[0][:1])
        return [None if n in too_large else Hydrated(sorted(groups[n]), state) for n in range(1, len(groups))]

    async def state(self) -> PipelineState:
        return _state(*[record[1:] for record in await self._db.rows(self._state)])

    async def single(self, wanted: Wanted) -> Hydrated:
        """Answer one question, however large its items are."""
        records: list[asyncpg.Record] = await self._db.rows(self._single, *wanted)
        state = _state(*[record[1:] for record in records if not record[0]])
        rows = sorted(record[1:] for record in records if record[0])
        return Hydrated(rows, state, max(record[0] for record in records) >= wanted.max_bytes)


def _delivered_until(sql: Fragments) -> str:
    """A zone's clock can go back an hour, after which posts are dated before earlier ones."""
    if not (sql.layout.entries.timed and sql.time_type == "timestamp"):
        return "timestamptz_send(delivered_at)"
    hours = int(sql.layout.mapping.posts.time_zone not in (None, "UTC"))
    return f"timestamp_send((delivered_at AT TIME ZONE {sql.zone}) - interval '{hours} hour')"


def _state(row: tuple[int | None, bytes, str] = (None, b"", "")) -> PipelineState:
    epoch, packed, rules = row
    if epoch is None:
        raise Refused("Postgres is a replica, or Fanline's `state` table is empty. Run `fanline doctor`.", "postgres")
    return PipelineState(epoch, rules, *_STATE.unpack(packed))
