"""The statements with which a stage asks what is true now of the rows that an event pointed at."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed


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
    """`shown` is false if a block, a mute or a rule about the author hides all their posts."""

    counts: bool
    pulled: bool
    shown: bool


class Rereads:
    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._entries = FailClosed(db, sql), sql.layout.entries
        users, posts = f"{sql.user_type}[]", f"{sql.post_type}[]"
        self._posts = f"""
            SELECT _i._id, _p.* FROM unnest((SELECT $1::{posts})) _i (_id), LATERAL (
                SELECT {sql.author}::{sql.user_type}, {sql.key()},
                       ({sql.candidate} AND {sql.author} IS NOT NULL) IS TRUE, ({sql.due}) IS TRUE,
                       {sql.due_at}, {sql.instant},
                       EXISTS (SELECT FROM {sql.held_posts} _h WHERE _h.post_id = _i._id::text OFFSET 0)
                FROM {sql.posts} WHERE {sql.id} = _i._id ORDER BY 3 DESC LIMIT 1
            ) _p"""
        self._follows = f"""
            SELECT {sql.receives("_i._me", "_i._author")}, {sql.is_pulled("_i._author")},
                   {sql.author_shown("_i._me", "_i._author")}
            FROM unnest((SELECT $1::{users}), (SELECT $2::{users})) WITH ORDINALITY _i (_me, _author, _n)
            ORDER BY _n"""

        def held(belongs: str) -> str:
            return f"""
                SELECT _i._owner, _p._key FROM unnest((SELECT $1::{users}), (SELECT $2::{posts})) _i (_owner, _id),
                LATERAL (
                    SELECT {sql.key()} AS _key FROM {sql.posts}
                    WHERE {sql.id} = _i._id AND {sql.candidate} AND {belongs} OFFSET 0
                ) _p"""

        self._in_feeds = held(sql.receives("_i._owner", sql.author))
        self._in_timelines = held(f"{sql.author} = _i._owner")

    async def posts(self, ids: Sequence[Id]) -> dict[Id, Post]:
        rows = await self._db.rows(self._posts, ids)
        from_key = self._entries.from_key
        return {
            post: Post(author, key and from_key(key), candidate, is_due, due_at if candidate else None, *rest)
            for post, author, key, candidate, is_due, due_at, *rest in rows
        }

    async def follows(self, pairs: Sequence[tuple[Id, Id]]) -> list[Follow]:
        rows = await self._db.rows(self._follows, [pair[0] for pair in pairs], [pair[1] for pair in pairs])
        return [Follow(*row) for row in rows]

    async def held_by_feeds(self, pairs: Sequence[tuple[Id, bytes]]) -> set[tuple[Id, bytes]]:
        """Which of these (user, entry) pairs are candidates now."""
        return await self._held(self._in_feeds, pairs)

    async def held_by_timelines(self, pairs: Sequence[tuple[Id, bytes]]) -> set[tuple[Id, bytes]]:
        return await self._held(self._in_timelines, pairs)

    async def _held(self, statement: str, pairs: Sequence[tuple[Id, bytes]]) -> set[tuple[Id, bytes]]:
        posts = self._entries.post_ids(entry for _, entry in pairs)
        rows = await self._db.rows(statement, [owner for owner, _ in pairs], posts)
        return {(owner, self._entries.from_key(key)) for owner, key in rows}
