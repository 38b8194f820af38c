"""The statements about who receives a post: counting followers, listing them, and who may be told."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.domain.hysteresis import AuthorStats
from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments, equals
from pipeline.stores.postgres.guards import FailClosed

_FIRST_LOOK = 64  # posts read to learn that an author is not busy, where no index leads to their times


class Range(NamedTuple):
    """A post, and its author's followers with ids from `first` to `last`."""

    post: Id
    first: Id
    last: Id


class Delivery(NamedTuple):
    """A candidate as it stands. One with `expires_ms` is dated too far ahead to be stored."""

    author: Id
    entry: bytes
    expires_ms: int | None
    is_of_today: bool
    followers: list[Id]


class Shown(NamedTuple):
    """A post that the query shows, and the users of a range from whom it does not."""

    author: Id
    created_at: str | None
    hidden_from: list[Id]


class Audiences:
    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._sql = FailClosed(db, sql), sql
        user, post = sql.user_type, sql.post_type
        ranges = f"""unnest((SELECT $1::{post}[]), (SELECT $2::{user}[]), (SELECT $3::{user}[]))
            WITH ORDINALITY _r (_post, _first, _last, _n)"""
        listing = self._listing(sql.author, "_r._first", "_r._last", "(SELECT $4::int)")
        self._deliveries = f"""
            SELECT _r._n, _p.* FROM {ranges}, LATERAL (
                SELECT {sql.author}::{user}, {sql.key()}, {sql.expiry_ms(sql.time)},
                       ({sql.time} > {sql.now} - interval '24 hours') IS TRUE, ARRAY({listing})::{user}[]
                FROM {sql.posts} WHERE {sql.id} = _r._post AND {sql.candidate} AND {sql.author} IS NOT NULL LIMIT 1
            ) _p"""
        self._shown = f"""
            SELECT _r._n, _p.* FROM {ranges}, LATERAL (
                SELECT {sql.author}::{user}, {sql.as_text(sql.time, sql.time_type)},
                       {self._hidden("_r._first", "_r._last")}::{user}[]
                FROM {sql.posts_with_authors} WHERE {sql.id} = _r._post AND {sql.shown} LIMIT 1
            ) _p"""
        bounds = [f"(SELECT ${n}::{user})" for n in (1, 2, 3)]
        page = self._listing(bounds[0], bounds[1], bounds[2], "(SELECT $4::int)")
        self._followers = f"SELECT ARRAY({page})::{user}[]"
        self._author_stats = f"""
            SELECT _a._n, coalesce(_m.pulled, false), coalesce(_m.pinned, false), _c._followers, {self._rate()}
            FROM unnest((SELECT $1::{user}[]), (SELECT $2::int8[])) WITH ORDINALITY _a (_id, _known, _n)
            LEFT JOIN LATERAL (SELECT pulled, pinned FROM {sql.modes} WHERE author_id = _a._id LIMIT 1) _m ON true,
            LATERAL (
                SELECT coalesce(_a._known, (
                    SELECT $3::int8 FROM {sql.counted_authors} WHERE author_id = _a._id AND NOT (SELECT $6::bool)
                )) AS _known OFFSET 0
            ) _k,
            LATERAL (
                SELECT coalesce(_k._known, count(*)) AS _followers FROM (
                    SELECT FROM {sql.follows} WHERE {equals(sql.followee, "_a._id")} AND {sql.counts}
                    ORDER BY {sql.follower}
                    LIMIT CASE WHEN _k._known IS NOT NULL OR _m.pulled AND NOT (SELECT $6::bool) THEN 0
                               ELSE (SELECT $3::int8) END
                ) _
            ) _c,
            LATERAL (
                SELECT CASE WHEN _c._followers IN (0, (SELECT $3::int8)) THEN 0
                       ELSE least((SELECT $4::int8) / _c._followers + 1, (SELECT $5::int8)) END AS _most
            ) _b"""

    async def author_stats(
        self,
        authors: Sequence[Id],
        *,
        followers: int,
        writes: int,
        posts: int,
        count_pulled: bool,
        known_followers: Mapping[Id, int] | None = None,
    ) -> dict[Id, AuthorStats]:
        """Return each author's mode, their followers, and their posts of the last 24 hours.

        The counts stop at `followers` and at `posts`, or as soon as their product is over `writes`. The follows of an
        author in `known_followers` are not read. Unless `count_pulled`, neither are those of a pulled author, nor of
        one whom the classifier tracks, who is reported as having `followers`.
        """
        items = [(author, (known_followers or {}).get(author)) for author in authors]
        rows = await self._db.row_for_each(self._author_stats, items, followers, writes, posts, count_pulled)
        return {author: AuthorStats(*row) for author, row in zip(authors, rows, strict=True)}

    async def deliveries(self, ranges: Sequence[Range], count: int) -> list[Delivery | None]:
        """For each range, its first `count` followers, or None if the post is no candidate."""
        entry_for = self._sql.layout.entries.from_key
        rows = await self._db.row_for_each(self._deliveries, ranges, count)
        return [row and Delivery(row[0], entry_for(row[1]), *row[2:]) for row in rows]

    async def shown(self, ranges: Sequence[Range]) -> list[Shown | None]:
        return [row and Shown(*row) for row in await self._db.row_for_each(self._shown, ranges)]

    async def followers(self, author: Id, first: Id, last: Id, count: int) -> list[Id]:
        followers: list[Id] = await self._db.value(self._followers, author, first, last, count)
        return followers

    async def pages(self, author: Id, first: Id, last: Id, size: int) -> AsyncIterator[list[Id]]:
        """The followers of a range in order, `size` at a time. No page is empty."""
        while followers := await self.followers(author, first, last, size + 1):
            yield followers[:size]
            if len(followers) <= size:
                return
            first = followers[size]

    def _listing(self, author: str, first: str, last: str, count: str) -> str:
        sql = self._sql
        listing = f"""SELECT DISTINCT {sql.follower} FROM {sql.follows}
            WHERE {equals(sql.followee, author)} AND {sql.follower} BETWEEN {first} AND {last} AND {sql.counts}
            ORDER BY 1 LIMIT {count}"""
        if not sql.own_posts:
            return listing
        return f"({listing}) UNION SELECT {author} WHERE {author} BETWEEN {first} AND {last} ORDER BY 1 LIMIT {count}"

    def _hidden(self, first: str, last: str) -> str:
        """Blocks and mutes are read from the author's side, so their cost does not grow with the range."""
        sql = self._sql
        parts = [
            f"""SELECT {hider.reader} FROM {hider.table} WHERE {equals(hider.author, sql.author)}
                AND {hider.reader} BETWEEN {first} AND {last} AND {hider.active}"""
            for hider in sql.hiders
        ]
        if not sql.layout.mapping.posts.visible:
            return f"ARRAY({' UNION ALL '.join(parts)})" if parts else "ARRAY[]"
        listing, (for_all, for_reader) = self._listing(sql.author, first, last, "ALL"), sql.split_reader_rule("_v._me")
        if for_reader:
            parts.append(
                f"SELECT _v._me FROM ({listing}) _v (_me) WHERE NOT {sql.receives('_v._me', sql.author, for_reader)}"
            )
        some = f"ARRAY({' UNION ALL '.join(parts)})" if parts else "ARRAY[]"
        users = f"{sql.user_type}[]"
        return f"(CASE WHEN {for_all} THEN {some}::{users} ELSE ARRAY({listing})::{users} END)"

    def _rate(self) -> str:
        sql = self._sql
        today = f"BETWEEN {sql.now} - interval '24 hours' AND {sql.now}"
        posts = f"SELECT {sql.time} AS _at FROM {sql.posts} WHERE {equals(sql.author, '_a._id')} AND {sql.candidate}"

        def count(most: str, condition: str = "true") -> str:
            newest = f"{posts} AND {condition} ORDER BY {sql.newest_first} LIMIT {most}"
            return f"(SELECT count(*) FROM ({newest}) _ WHERE _at {today})"

        if sql.layout.entries.timed:
            return count("_b._most", f"{sql.time} {today}")
        first_look = count(f"least(_b._most, {_FIRST_LOOK})")
        return f"coalesce(nullif({first_look}, {_FIRST_LOOK}), {count('_b._most')})"
