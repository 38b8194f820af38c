"""The statements that apply the feed's rules to posts, and load those that pass as JSON."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import asyncpg

from pipeline.domain.ids import Id
from pipeline.errors import Refused
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed
from pipeline.stores.postgres.layout import Relation
from pipeline.stores.postgres.state import IS_BEHIND
from pipeline.stores.postgres.statements import FENCE, opaque, statement

MAX_PAGE_BYTES = 2**20

# The most that a batch returns for one request, and for one item. A request with more is run again by itself.
_MAX_BATCHED_BYTES = 2**19
_MAX_BATCHED_ITEM_BYTES = 2**15

_FIXED_WIDTH = ("bool", "int2", "int4", "int8", "float4", "float8", "uuid", "date", "timestamp", "timestamptz")
_STRINGS = ("text", "varchar", "bpchar", "bytea")
_PACKED_STATE = struct.Struct(">?qq")  # is_behind, delivered_until, now

Row = tuple[int, bytes, str]


class HydrationRequest(NamedTuple):
    """A request for the first `limit` of these posts that the user may see. It ends on reaching `max_bytes`."""

    user: Id
    posts: list[Id]
    limit: int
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
    """The answer to a request. Each row is a position in its `posts` (from 1), the post's sort key, and its JSON.

    If `is_cut`, the rows reached the request's `max_bytes`, and the posts after the last row were not examined.
    """

    rows: list[Row]
    state: PipelineState
    is_cut: bool = False


class HydrationQueries:
    """Runs the statements that check and load a page's posts. Each also returns the state, from the same snapshot.

    The reader's `Hydrator` decides which requests share a `batch`, and which run as a `single`.
    """

    def __init__(self, db: Database, sql: Fragments, *, ids_only: bool) -> None:
        self._db = FailClosed(db, sql.guards)
        self._state, self._batch, self._single = _state(sql), _batch(sql, ids_only), _single(sql, ids_only)

    async def batch(self, requests: Sequence[HydrationRequest]) -> list[Hydrated | None]:
        """Answer many requests in one statement. One whose items are too large for a batch gets None."""
        posts: list[Id] = []
        firsts, lasts = [], []
        for each in requests:
            firsts.append(len(posts) + 1)
            posts += each.posts
            lasts.append(len(posts))
        users, limits = [each.user for each in requests], [each.limit for each in requests]
        records = await self._db.rows(self._batch, users=users, firsts=firsts, lasts=lasts, limits=limits, posts=posts)
        rows: list[list[Row]] = [[] for _ in range(len(requests) + 1)]  # by request, and the state at 0
        too_large = set()
        for record in records:
            request, item = record["request"], record["item"]
            rows[request].append((record["place"], record["key"], item))
            if item is None:
                too_large.add(request)
        state = _unpack_state(rows[0])
        return [None if n in too_large else Hydrated(sorted(rows[n]), state) for n in range(1, len(rows))]

    async def state(self) -> PipelineState:
        return _unpack_state(_as_rows(await self._db.rows(self._state)))

    async def single(self, request: HydrationRequest) -> Hydrated:
        """Answer one request, however large its items are."""
        records = await self._db.rows(self._single, **request._asdict())
        state = _unpack_state(_as_rows(record for record in records if not record["bytes"]))
        rows = sorted(_as_rows(record for record in records if record["bytes"]))
        return Hydrated(rows, state, max(record["bytes"] for record in records) >= request.max_bytes)


@statement
def _state(sql: Fragments) -> str:
    """Returns the state in the columns of an item, so that the statements that load items can add it as one more row.

    `place` holds the epoch, or NULL on a replica. `key` packs whether the pipeline is behind, how far it has
    delivered, and the time. `item` holds the digest of the rules. Run by the reader, when it has no post to load.
    """
    return f"SELECT {_state_columns(sql)} FROM {sql.state}"


@statement
def _batch(sql: Fragments, ids_only: bool) -> str:
    """Returns the items of many pages, and the state as request 0. An item that is too large for a batch is NULL.

    Request i checks $posts[$firsts[i]:$lasts[i]] for $users[i], and returns at most $limits[i] items.
    Run by the reader, for nearly every page.
    """
    users, posts = opaque(f"$users::{sql.user_type}[]"), opaque(f"$posts::{sql.post_type}[]")
    return f"""
        SELECT 0::int8 AS request, {_state_columns(sql)} FROM {sql.state}
        UNION ALL
        SELECT _request._number, _page._place, _page._key, _page._item
        FROM unnest({users}, {opaque("$firsts::int[]")}, {opaque("$lasts::int[]")}, {opaque("$limits::int[]")})
             WITH ORDINALITY _request (_user, _first, _last, _limit, _number),
        LATERAL (
            SELECT least({_MAX_BATCHED_BYTES} / greatest(_request._limit, 1), {_MAX_BATCHED_ITEM_BYTES}) AS _bytes
        ) _max,
        LATERAL (
            SELECT _entry._place, _shown._key,
                   CASE WHEN octet_length(_shown._item) <= _max._bytes THEN _shown._item END AS _item
            FROM unnest({posts}[_request._first:_request._last]) WITH ORDINALITY _entry (_id, _place),
            LATERAL (
                SELECT {sql.key()} AS _key,
                       CASE WHEN {stored_bytes(sql, ids_only=ids_only)} <= _max._bytes THEN _json._text END AS _item
                FROM {sql.posts_with_authors}, LATERAL ({item_json(sql, ids_only=ids_only)}) _json (_text)
                WHERE {sql.id} = _entry._id AND {sql.shown_to("_request._user")} {FENCE}
            ) _shown
            ORDER BY _entry._place LIMIT _request._limit
        ) _page"""


@statement
def _single(sql: Fragments, ids_only: bool) -> str:
    """Returns the items of up to $limit of $posts that $user may see, ending with the one that reaches $max_bytes.

    The row with 0 bytes is the state. Run by the reader, for a page that is too large or too slow for a batch.
    """
    shown = sql.shown_to(opaque(f"$user::{sql.user_type}"))
    items = items_within(sql, shown, "$posts", "$limit", "$max_bytes", ids_only=ids_only)
    return f"""
        SELECT 0::int8 AS bytes, {_state_columns(sql)} FROM {sql.state}
        UNION ALL
        SELECT bytes, place, key, item FROM ({items}) _items"""


def item_json(sql: Fragments, *, ids_only: bool, keys: Iterable[str] | None = None) -> str:
    """Return a query with one column: the JSON of the post in `posts_with_authors`, or of just these of its keys.

    The item's fields stay inside this query, where they cannot be confused with the columns that a rule names.
    """
    layout, mapping = sql.layout, sql.layout.mapping
    fields = {
        "id": f"{sql.id}::text",
        "author_id": f"{sql.author}::text",
        "created_at": sql.as_text(sql.time, sql.time_type),
    }
    author = ""
    if not ids_only:
        fields |= _field_values(sql, layout.posts, "p", mapping.posts.fields)
        if mapping.users and layout.users:
            author = f"({_select(_field_values(sql, layout.users, 'u', mapping.users.fields))}) _author_fields, "
            fields["author"] = "_author_fields"
    item = _select({key: fields[key] for key in keys or fields})
    return f"SELECT row_to_json(_item_fields)::text FROM {author}LATERAL ({item}) _item_fields"


def stored_bytes(sql: Fragments, *, ids_only: bool) -> str:
    """Return SQL that estimates the size of an item's fields without loading any of them.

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


def items_within(sql: Fragments, condition: str, posts: str, limit: str, max_bytes: str, *, ids_only: bool) -> str:
    """Return a query for the items of up to `limit` of `posts` that meet `condition`, until they reach `max_bytes`.

    Its columns are `place` (in `posts`), `key`, `item` and `bytes` (so far). The recursion takes one post in each
    step, which is what lets Postgres stop early.
    """
    posts = opaque(f"{posts}::{sql.post_type}[]")
    return f"""
        WITH RECURSIVE _step (_place, _key, _item, _bytes, _count) AS (
            SELECT 0, NULL::bytea, NULL::text COLLATE "C", 0::int8, 0
            UNION ALL
            SELECT _step._place + 1, _shown._key, _shown._item COLLATE "C",
                   _step._bytes + coalesce(octet_length(_shown._item), 0), _step._count + (_shown._key IS NOT NULL)::int
            FROM _step LEFT JOIN LATERAL (
                SELECT {sql.key()} AS _key, _json._text AS _item
                FROM {sql.posts_with_authors}, LATERAL ({item_json(sql, ids_only=ids_only)}) _json (_text)
                WHERE {sql.id} = {posts}[_step._place + 1] AND {condition} {FENCE}
            ) _shown ON true
            WHERE _step._place < cardinality({posts}) AND _step._count < {opaque(f"{limit}::int")}
              AND _step._bytes < {opaque(f"{max_bytes}::int8")}
        )
        SELECT _place AS place, _key AS key, _item AS item, _bytes AS bytes FROM _step WHERE _key IS NOT NULL"""


def _field_values(sql: Fragments, relation: Relation, alias: str, fields: dict[str, str]) -> dict[str, str]:
    """Return the SQL for each field. A bigint becomes a string, because JavaScript would round it."""

    def value(name: str) -> str:
        column, kind = f"{alias}.{quote(name)}", relation.columns[name].type
        if kind in ("timestamp", "timestamptz"):
            return sql.as_text(column, kind)
        return column + {"int8": "::text", "_int8": "::text[]"}.get(kind, "")

    return {key: value(name) for key, name in fields.items()}


def _select(values: dict[str, str]) -> str:
    return "SELECT " + ", ".join(f"{value} AS {quote(key)}" for key, value in values.items())


def _state_columns(sql: Fragments) -> str:
    packed = f"boolsend({IS_BEHIND}) || {_delivered_until(sql)} || timestamptz_send(statement_timestamp())"
    return f"CASE WHEN NOT pg_is_in_recovery() THEN epoch END AS place, {packed} AS key, rules AS item"


def _delivered_until(sql: Fragments) -> str:
    """Return `delivered_at` on the clock of the posts' dates, in binary.

    A local clock can go back an hour, after which posts are dated before earlier ones, so it allows for that hour.
    """
    if not (sql.layout.entries.timed and sql.time_type == "timestamp"):
        return "timestamptz_send(delivered_at)"
    hours = int(sql.layout.mapping.posts.time_zone not in (None, "UTC"))
    return f"timestamp_send((delivered_at AT TIME ZONE {sql.zone}) - interval '{hours} hour')"


def _as_rows(records: Iterable[asyncpg.Record]) -> list[Row]:
    return [(record["place"], record["key"], record["item"]) for record in records]


def _unpack_state(rows: Sequence[tuple[int | None, bytes, str]]) -> PipelineState:
    epoch, packed, rules = rows[0] if rows else (None, b"", "")
    if epoch is None:
        raise Refused("Postgres is a replica, or Fanline's `state` table is empty. Run `fanline doctor`.", "postgres")
    return PipelineState(epoch, rules, *_PACKED_STATE.unpack(packed))
