"""The statements with which a stage reads the current state of the rows that an event named."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed
from pipeline.stores.postgres.statements import FENCE, Statement, opaque, statement


class Post(NamedTuple):
    """A post as it is now. Times are in microseconds from 2000.

    `due_at` is when a scheduled candidate will be due. `is_held` says that the post has yet to be announced.
    """

    author: Id | None
    entry: bytes | None
    candidate: bool
    is_due: bool
    due_at: int | None
    dated: int | None
    is_held: bool

    @property
    def is_published(self) -> bool:
        return self.candidate and self.is_due


class Follow(NamedTuple):
    """A follow as it is now. `shown` is false if a block, a mute or a rule about the author hides all their posts."""

    counts: bool
    pulled: bool
    shown: bool


class Rereads:
    """Reads posts and follows again, because an event may be out of date by the time a stage handles it."""

    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._entries = FailClosed(db, sql.guards), sql.layout.entries
        self._posts, self._follows = _posts(sql), _follows(sql)
        self._in_feeds, self._in_timelines = _belonging_in_feeds(sql), _belonging_in_timelines(sql)

    async def posts(self, ids: Sequence[Id]) -> dict[Id, Post]:
        """Return those of these posts that exist."""
        entry_of = self._entries.from_key
        return {
            row["id"]: Post(
                row["author"],
                row["key"] and entry_of(row["key"]),
                row["is_candidate"],
                row["is_due"],
                row["due_at"] if row["is_candidate"] else None,
                row["dated"],
                row["is_held"],
            )
            for row in await self._db.rows(self._posts, posts=ids)
        }

    async def follows(self, pairs: Sequence[tuple[Id, Id]]) -> list[Follow]:
        """Return the state of each (follower, author) pair."""
        users, authors = [user for user, _ in pairs], [author for _, author in pairs]
        rows = await self._db.rows(self._follows, users=users, authors=authors)
        return [Follow(row["counts"], row["pulled"], row["shown"]) for row in rows]

    async def belonging_in_feeds(self, pairs: Sequence[tuple[Id, bytes]]) -> set[tuple[Id, bytes]]:
        """Return, for the posts of these (user, entry) pairs, the entries that belong in the user's feed now."""
        return await self._belonging(self._in_feeds, pairs)

    async def belonging_in_timelines(self, pairs: Sequence[tuple[Id, bytes]]) -> set[tuple[Id, bytes]]:
        """Return, for the posts of these (author, entry) pairs, the entries that belong in that timeline now."""
        return await self._belonging(self._in_timelines, pairs)

    async def _belonging(self, query: Statement, pairs: Sequence[tuple[Id, bytes]]) -> set[tuple[Id, bytes]]:
        posts = self._entries.post_ids(entry for _, entry in pairs)
        rows = await self._db.rows(query, owners=[owner for owner, _ in pairs], posts=posts)
        return {(row["owner"], self._entries.from_key(row["key"])) for row in rows}


@statement
def _posts(sql: Fragments) -> str:
    """Returns the current state of each of $posts. If several rows share an id, it prefers a candidate.

    Run by the `posts` and `cleanup` stages.
    """
    return f"""
        SELECT _wanted._id AS id, _post.* FROM unnest({opaque(f"$posts::{sql.post_type}[]")}) _wanted (_id), LATERAL (
            SELECT {sql.author}::{sql.user_type} AS author, {sql.key()} AS key,
                   ({sql.candidate} AND {sql.author} IS NOT NULL) IS TRUE AS is_candidate,
                   ({sql.due}) IS TRUE AS is_due, {sql.due_at} AS due_at, {sql.instant} AS dated,
                   EXISTS (SELECT FROM {sql.held_posts} _held WHERE _held.post_id = _wanted._id::text {FENCE})
                   AS is_held
            FROM {sql.posts} WHERE {sql.id} = _wanted._id ORDER BY is_candidate DESC LIMIT 1
        ) _post"""


@statement
def _follows(sql: Fragments) -> str:
    """Returns, for each pair from $users and $authors, whether the follow counts and the author is pulled or hidden.

    Run by the `backfill` stage.
    """
    users = f"{sql.user_type}[]"
    return f"""
        SELECT {sql.receives("_pair._user", "_pair._author")} AS counts, {sql.is_pulled("_pair._author")} AS pulled,
               {sql.author_shown("_pair._user", "_pair._author")} AS shown
        FROM unnest({opaque(f"$users::{users}")}, {opaque(f"$authors::{users}")})
             WITH ORDINALITY _pair (_user, _author, _number)
        ORDER BY _number"""


@statement
def _belonging_in_feeds(sql: Fragments) -> str:
    """Returns each pair from $owners and $posts in which the post is a candidate for the owner's feed.

    Run by the `backfill` and `cleanup` stages, before they remove entries.
    """
    return _candidates_among_pairs(sql, lambda owner: sql.receives(owner, sql.author))


@statement
def _belonging_in_timelines(sql: Fragments) -> str:
    """Returns each pair from $owners and $posts in which the post is a candidate by that owner.

    Run by the `cleanup` stage, before it removes entries.
    """
    return _candidates_among_pairs(sql, lambda owner: f"{sql.author} = {owner}")


def _candidates_among_pairs(sql: Fragments, belongs_to: Callable[[str], str]) -> str:
    return f"""
        SELECT _pair._owner AS owner, _post.key
        FROM unnest({opaque(f"$owners::{sql.user_type}[]")}, {opaque(f"$posts::{sql.post_type}[]")})
             _pair (_owner, _id),
        LATERAL (
            SELECT {sql.key()} AS key FROM {sql.posts}
            WHERE {sql.id} = _pair._id AND {sql.candidate} AND {belongs_to("_pair._owner")} {FENCE}
        ) _post"""
