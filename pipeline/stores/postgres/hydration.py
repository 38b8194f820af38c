"""The statement that filters and hydrates entries, for many readers at once."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.errors import Unavailable
from pipeline.rules.ids import Id
from pipeline.stores.postgres.database import Database, literal, quote
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed
from pipeline.stores.postgres.layout import Relation


class Wanted(NamedTuple):
    """The first `most` of these posts that the user may see."""

    user: Id
    posts: list[Id]
    most: int


class Hydrated(NamedTuple):
    """Each row is a place in `Wanted.posts` (from 1), the post's present sort key, and its JSON."""

    rows: list[tuple[int, bytes, str]]
    epoch: int
    rules: str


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


class Hydration:
    """Parameters sit in subqueries, so that Postgres settles on one plan instead of planning each call."""

    def __init__(self, db: Database, sql: Fragments, *, ids_only: bool) -> None:
        self._db = FailClosed(db, sql)
        secured = " OR ".join(f"row_security_active({literal(each.sql)}::regclass)" for each in sql.layout.relations)
        self._statement = f"""
            SELECT 0::int8, CASE WHEN NOT (pg_is_in_recovery() OR {secured}) THEN epoch END, NULL::bytea, rules
            FROM {sql.state}
            UNION ALL
            SELECT _r._n, _h._place, _h._key, _h._item
            FROM unnest((SELECT $1::{sql.user_type}[]), (SELECT $2::int[]), (SELECT $3::int[]), (SELECT $4::int[]))
                 WITH ORDINALITY _r (_me, _first, _last, _count, _n),
            LATERAL (
                SELECT _e._place, _s._key, _s._item
                FROM unnest((SELECT $5::{sql.post_type}[])[_r._first:_r._last]) WITH ORDINALITY _e (_id, _place),
                LATERAL (
                    SELECT {sql.key()} AS _key, row_to_json(_j)::text AS _item
                    FROM {sql.posts_with_authors}, {item_json(sql, ids_only=ids_only)}
                    WHERE {sql.id} = _e._id AND {sql.shown_to("_r._me")} OFFSET 0
                ) _s
                ORDER BY _e._place LIMIT _r._count
            ) _h"""

    async def __call__(self, wanted: Sequence[Wanted]) -> list[Hydrated]:
        posts: list[Id] = []
        firsts, lasts = [], []
        for each in wanted:
            firsts.append(len(posts) + 1)
            posts += each.posts
            lasts.append(len(posts))
        users, counts = [each.user for each in wanted], [each.most for each in wanted]
        groups: list[list[tuple[int, bytes, str]]] = [[] for _ in range(len(wanted) + 1)]
        for number, place, key, item in await self._db.rows(self._statement, users, firsts, lasts, counts, posts):
            groups[number].append((place, key, item))
        if not groups[0] or groups[0][0][0] is None:
            raise Unavailable(
                "Postgres is a replica, or row-level security hides rows from Fanline. Run `fanline doctor`."
            )
        epoch, _, rules = groups[0][0]
        return [Hydrated(sorted(rows), epoch, rules) for rows in groups[1:]]
