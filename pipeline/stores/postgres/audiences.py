"""The statements about who receives a post: counting an author's followers, listing them, and who may be told."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.domain.hysteresis import AuthorStats
from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed
from pipeline.stores.postgres.statements import FENCE, equals, opaque, statement

_FIRST_COUNT = 64  # the posts that are read to learn that an author is not busy, if no index leads to their dates
_RANGE_ARRAYS = ("posts", "firsts", "lasts")


class Range(NamedTuple):
    """A post, and its author's followers with ids from `first` to `last`."""

    post: Id
    first: Id
    last: Id


class Delivery(NamedTuple):
    """A candidate as it is now, and its followers in a range. If it has `expires_ms`, it is too far ahead to cache."""

    author: Id
    entry: bytes
    expires_ms: int | None
    is_of_today: bool
    followers: list[Id]


class Shown(NamedTuple):
    """A post that passes the rules common to all readers, and the users of a range from whom it is still hidden."""

    author: Id
    created_at: str | None
    hidden_from: list[Id]


class Audiences:
    """Counts and lists the followers of authors."""

    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._entries = FailClosed(db, sql.guards), sql.layout.entries
        self._author_stats, self._followers = _author_stats(sql), _followers(sql)
        self._deliveries, self._shown = _deliveries(sql), _shown(sql)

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
        rows = await self._db.row_for_each(
            self._author_stats,
            ("authors", "known_followers"),
            [(author, (known_followers or {}).get(author)) for author in authors],
            max_followers=followers,
            max_writes=writes,
            max_posts=posts,
            count_pulled=count_pulled,
        )
        return {
            author: AuthorStats(row["pulled"], row["pinned"], row["followers"], row["posts_a_day"])
            for author, row in zip(authors, rows, strict=True)
        }

    async def deliveries(self, ranges: Sequence[Range], limit: int) -> list[Delivery | None]:
        """Return each range's post with its first `limit` followers, or None if the post is not a candidate."""
        entry_of = self._entries.from_key
        return [
            row and Delivery(row["author"], entry_of(row["key"]), row["expires_ms"], row["is_of_today"], row["users"])
            for row in await self._db.row_for_each(self._deliveries, _RANGE_ARRAYS, ranges, limit=limit)
        ]

    async def shown(self, ranges: Sequence[Range]) -> list[Shown | None]:
        """Return from whom in each range its post is hidden, or None if it is hidden from everyone."""
        rows = await self._db.row_for_each(self._shown, _RANGE_ARRAYS, ranges)
        return [row and Shown(row["author"], row["created_at"], row["hidden_from"]) for row in rows]

    async def followers(self, author: Id, first: Id, last: Id, limit: int) -> list[Id]:
        followers: list[Id] = await self._db.value(self._followers, author=author, first=first, last=last, limit=limit)
        return followers

    async def pages(self, author: Id, first: Id, last: Id, size: int) -> AsyncIterator[list[Id]]:
        """Yield the followers with ids from `first` to `last` in order, `size` at a time. No page is empty."""
        while followers := await self.followers(author, first, last, size + 1):
            yield followers[:size]
            if len(followers) <= size:
                return
            first = followers[size]


@statement
def _author_stats(sql: Fragments) -> str:
    """Returns the mode of each of $authors, and counts their followers and their posts of the last 24 hours.

    The counts stop at $max_followers and $max_posts, or once their product is over $max_writes. Follows are not read
    where $known_followers has a figure, nor for a pulled or tracked author unless $count_pulled.
    Run by the `route`, `classify` and `imports` stages, and by `fanline explain`.
    """
    max_followers, count_pulled = opaque("$max_followers::int8"), opaque("$count_pulled::bool")
    return f"""
        SELECT _author._number AS number, coalesce(_mode.pulled, false) AS pulled,
               coalesce(_mode.pinned, false) AS pinned, _count._followers AS followers,
               {_posts_of_today(sql, "_author._id", "_limit._posts")} AS posts_a_day
        FROM unnest({opaque(f"$authors::{sql.user_type}[]")}, {opaque("$known_followers::int8[]")})
             WITH ORDINALITY _author (_id, _known, _number)
        LEFT JOIN LATERAL (SELECT pulled, pinned FROM {sql.modes} WHERE author_id = _author._id LIMIT 1) _mode ON true,
        LATERAL (
            SELECT coalesce(_author._known, (
                SELECT $max_followers::int8 FROM {sql.counted_authors}
                WHERE author_id = _author._id AND NOT {count_pulled}
            )) AS _followers {FENCE}
        ) _assumed,
        LATERAL (
            SELECT coalesce(_assumed._followers, count(*)) AS _followers FROM (
                SELECT FROM {sql.follows} WHERE {equals(sql.followee, "_author._id")} AND {sql.counts}
                ORDER BY {sql.follower}
                LIMIT CASE WHEN _assumed._followers IS NOT NULL OR _mode.pulled AND NOT {count_pulled}
                           THEN 0 ELSE {max_followers} END
            ) _follows
        ) _count,
        LATERAL (
            SELECT CASE WHEN _count._followers IN (0, {max_followers}) THEN 0
                   ELSE least({opaque("$max_writes::int8")} / _count._followers + 1, {opaque("$max_posts::int8")})
                   END AS _posts
        ) _limit"""


@statement
def _deliveries(sql: Fragments) -> str:
    """Returns each of $posts that is a candidate, with up to $limit followers whose ids run from $firsts to $lasts.

    Run by the `deliver`, `bulk` and `celebrity` stages, and for a post's audience in the HTTP API.
    """
    followers = _followers_between(sql, sql.author, "_range._first", "_range._last", opaque("$limit::int"))
    return f"""
        SELECT _range._number AS number, _delivery.*
        FROM {_ranges(sql)} WITH ORDINALITY _range (_post, _first, _last, _number), LATERAL (
            SELECT {sql.author}::{sql.user_type} AS author, {sql.key()} AS key, {sql.expiry_ms(sql.time)} AS expires_ms,
                   ({sql.time} > {sql.now} - interval '24 hours') IS TRUE AS is_of_today,
                   ARRAY({followers})::{sql.user_type}[] AS users
            FROM {sql.posts} WHERE {sql.id} = _range._post AND {sql.candidate} AND {sql.author} IS NOT NULL LIMIT 1
        ) _delivery"""


@statement
def _shown(sql: Fragments) -> str:
    """Returns each of $posts that may be shown, with the users from $firsts to $lasts from whom it is hidden.

    Run by every stage that announces a post, for a post's audience in the HTTP API, and by `fanline audit`.
    """
    return f"""
        SELECT _range._number AS number, _shown.*
        FROM {_ranges(sql)} WITH ORDINALITY _range (_post, _first, _last, _number), LATERAL (
            SELECT {sql.author}::{sql.user_type} AS author, {sql.as_text(sql.time, sql.time_type)} AS created_at,
                   {_hidden_from(sql, "_range._first", "_range._last")}::{sql.user_type}[] AS hidden_from
            FROM {sql.posts_with_authors} WHERE {sql.id} = _range._post AND {sql.shown} LIMIT 1
        ) _shown"""


@statement
def _followers(sql: Fragments) -> str:
    """Returns up to $limit followers of $author, with ids from $first to $last.

    Run by the `bulk`, `backfill`, `cleanup` and `imports` stages.
    """
    author, first, last = (opaque(f"{name}::{sql.user_type}") for name in ("$author", "$first", "$last"))
    followers = _followers_between(sql, author, first, last, opaque("$limit::int"))
    return f"SELECT ARRAY({followers})::{sql.user_type}[] AS followers"


def _ranges(sql: Fragments) -> str:
    """Return a table with a row for each `Range`, from the parameters in `_RANGE_ARRAYS`."""
    posts, users = f"{sql.post_type}[]", f"{sql.user_type}[]"
    return f"unnest({opaque(f'$posts::{posts}')}, {opaque(f'$firsts::{users}')}, {opaque(f'$lasts::{users}')})"


def _followers_between(sql: Fragments, author: str, first: str, last: str, limit: str) -> str:
    """Return a query for an author's followers in order. With `own_posts`, the author is one of them."""
    ordered = f"ORDER BY _follower LIMIT {limit}"
    followers = f"""SELECT DISTINCT {sql.follower} AS _follower FROM {sql.follows}
        WHERE {equals(sql.followee, author)} AND {sql.follower} BETWEEN {first} AND {last} AND {sql.counts} {ordered}"""
    if not sql.own_posts:
        return followers
    return f"({followers}) UNION SELECT {author} WHERE {author} BETWEEN {first} AND {last} {ordered}"


def _hidden_from(sql: Fragments, first: str, last: str) -> str:
    """Return an array of the users in a range from whom the post `p` is hidden.

    Blocks and mutes are read from the author's side, so their cost does not grow with the range.
    """
    parts = [
        f"""SELECT {each.reader} FROM {each.table} WHERE {equals(each.author, sql.author)}
            AND {each.reader} BETWEEN {first} AND {last} AND {each.active}"""
        for each in sql.exclusions
    ]
    if not sql.layout.mapping.posts.visible:
        return f"ARRAY({' UNION ALL '.join(parts)})" if parts else "ARRAY[]"
    everyone = _followers_between(sql, sql.author, first, last, "ALL")
    for_all, for_reader = sql.split_reader_rule("_reader._id")
    if for_reader:
        receives = sql.receives("_reader._id", sql.author, for_reader)
        parts.append(f"SELECT _reader._id FROM ({everyone}) _reader (_id) WHERE NOT {receives}")
    some = f"ARRAY({' UNION ALL '.join(parts)})" if parts else "ARRAY[]"
    users = f"{sql.user_type}[]"
    return f"(CASE WHEN {for_all} THEN {some}::{users} ELSE ARRAY({everyone})::{users} END)"


def _posts_of_today(sql: Fragments, author: str, limit: str) -> str:
    """Return a count, which stops at `limit`, of an author's candidates of the last 24 hours."""
    today = f"BETWEEN {sql.now} - interval '24 hours' AND {sql.now}"
    posts = f"SELECT {sql.time} AS _dated FROM {sql.posts} WHERE {equals(sql.author, author)} AND {sql.candidate}"

    def count(up_to: str, condition: str = "true") -> str:
        newest = f"{posts} AND {condition} ORDER BY {sql.newest_first} LIMIT {up_to}"
        return f"(SELECT count(*) FROM ({newest}) _newest WHERE _dated {today})"

    if sql.layout.entries.timed:
        return count(limit, f"{sql.time} {today}")
    first_count = count(f"least({limit}, {_FIRST_COUNT})")
    return f"coalesce(nullif({first_count}, {_FIRST_COUNT}), {count(limit)})"
