"""The table of drafts and scheduled posts, from which each is announced when it is published.

Under the default replica identity, publishing a draft looks like any edit, and a date that comes makes no change at
all. So Fanline remembers the posts that it saw and did not announce.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database, literal, quote
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed

_DRAFT_DAYS = 90
_CLAIM_SECONDS = 5  # after which the posts that a dead worker claimed go to another

# The value always changes, so that a claim in progress notices, and never grows, so that `wait` cannot miss the post.
_WAKE = "check_at = least(_h.check_at - interval '1 microsecond', clock_timestamp())"


class Claim(NamedTuple):
    """A held post that one worker may act on. `check_at` and `claimed_until` tell whether it has changed since."""

    post: Id
    check_at: int
    claimed_until: int


class HeldPosts:
    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._sql, self._table = FailClosed(db, sql), sql, sql.held_posts
        self._rules, self._ids = literal(sql.layout.rules), f"{sql.post_type}[]"
        self._insert = f"INSERT INTO {self._table} AS _h (post_id, check_at, rules)"

    async def hold(self, due_at: dict[Id, int | None]) -> None:
        """Remember new posts, each with the time at which it will be due, if it has one."""
        if due_at:
            await self._db.rows(
                f"""{self._insert} SELECT _id::text, _at, {self._rules}
                    FROM unnest($1::{self._ids}, $2::timestamptz[]) _ (_id, _at) ORDER BY 1 ON CONFLICT DO NOTHING""",
                list(due_at),
                list(due_at.values()),
            )

    async def hold_again(self, posts: Sequence[Id]) -> None:
        """Remember posts that were withdrawn or postponed on their way to being announced."""
        sql = self._sql
        if posts:
            await self._db.rows(
                f"""{self._insert} SELECT DISTINCT {sql.id}::text, now(), {self._rules} FROM {sql.posts_with_authors}
                    WHERE {sql.id} = ANY ($1::{self._ids}) AND {sql.user_visible} ORDER BY 1
                    ON CONFLICT (post_id) DO UPDATE SET {_WAKE}, claimed_until = NULL""",
                posts,
            )

    async def wake(self, posts: Sequence[Id]) -> bool:
        """Have these posts looked at again, because they have changed. Returns whether any of them is held."""
        statement = f"""UPDATE {self._table} _h SET {_WAKE}
            WHERE post_id = ANY ($1::{self._ids}::text[]) RETURNING true"""
        return bool(posts and await self._db.value(statement, posts))

    async def claim(self, limit: int, among: Sequence[Id] | None = None) -> list[Claim]:
        """Take the posts whose time has come, so that no other worker announces them meanwhile."""
        chosen = "true" if among is None else f"post_id = ANY ($2::{self._ids}::text[])"
        rows = await self._db.rows(
            f"""UPDATE {self._table} SET claimed_until = now() + interval '{_CLAIM_SECONDS} s'
                WHERE post_id = ANY (ARRAY(
                    SELECT post_id FROM {self._table}
                    WHERE check_at <= now() AND (claimed_until > now()) IS NOT TRUE AND {chosen}
                    ORDER BY check_at LIMIT $1 FOR UPDATE SKIP LOCKED))
                RETURNING post_id::{self._sql.post_type}, check_at, claimed_until""",
            limit,
            *([] if among is None else [among]),
        )
        return [Claim(*row) for row in rows]

    async def finish(self, claims: Sequence[Claim], still_held: dict[Id, int | None]) -> None:
        """Forget the claimed posts, except those still held. A change made since the claim is kept."""
        await self._db.rows(
            f"""WITH _claims AS (
                    SELECT * FROM unnest($1::{self._ids}::text[], $2::timestamptz[], $3::timestamptz[], $4::bool[],
                                         $5::timestamptz[]) _ (post_id, checked, claimed_until, stays, due_at)
                ), _forgotten AS (
                    DELETE FROM {self._table} _h USING _claims _c
                    WHERE (_h.post_id, _h.claimed_until) = (_c.post_id, _c.claimed_until) AND NOT _c.stays
                )
                UPDATE {self._table} _h SET claimed_until = NULL,
                    check_at = CASE WHEN _h.check_at = _c.checked THEN _c.due_at ELSE _h.check_at END
                FROM _claims _c WHERE (_h.post_id, _h.claimed_until) = (_c.post_id, _c.claimed_until) AND _c.stays""",
            *map(list, zip(*claims, strict=True)),
            [claim.post in still_held for claim in claims],
            [still_held.get(claim.post) for claim in claims],
        )

    async def count_due(self, by: int) -> int:
        """Count the posts that were to be looked at by this time, and have not been."""
        return int(await self._db.value(f"SELECT count(*) FROM {self._table} WHERE check_at <= $1", by))

    async def review(self) -> None:
        """Forget old drafts, and wake the posts that were published or deleted without an event.

        A post that only a change of the rules has made a candidate is forgotten, so it enters feeds silently.
        """
        sql, table = self._sql, self._table
        post = f"SELECT FROM {sql.posts} WHERE {sql.id} = _h.post_id::{sql.post_type}"
        for statement in (
            f"DELETE FROM {table} WHERE check_at IS NULL AND held_at < now() - interval '{_DRAFT_DAYS} days'",
            f"""DELETE FROM {table} _h WHERE rules <> {self._rules} AND check_at IS NULL
                AND EXISTS ({post} AND {sql.candidate} AND {sql.due} OFFSET 0)""",
            f"UPDATE {table} SET rules = {self._rules} WHERE rules <> {self._rules}",
            f"""UPDATE {table} _h SET {_WAKE} WHERE NOT EXISTS ({post} OFFSET 0)
                OR EXISTS ({post} AND {sql.candidate} AND _h.check_at IS DISTINCT FROM {sql.due_at} OFFSET 0)""",
        ):
            await self._db.rows(statement)

    async def record_scheduled(self, namespace: str) -> None:
        """Hold every post that is dated in the future. It reads all posts, so it is done again only after a gap."""
        sql, searches = self._sql, f"{quote(namespace)}.scheduled_searches"
        gap_epoch = await self._db.value(f"SELECT gap_epoch FROM {sql.state} EXCEPT TABLE {searches}")
        if gap_epoch is not None and sql.layout.entries.timed:
            await self._db.rows(
                f"""WITH _done AS (INSERT INTO {searches} VALUES ($1) ON CONFLICT DO NOTHING),
                         _earlier AS (DELETE FROM {searches} WHERE gap_epoch <> $1)
                    {self._insert} SELECT {sql.id}::text, now(), {self._rules} FROM {sql.posts}
                    WHERE {sql.time} > {sql.now} ON CONFLICT DO NOTHING""",
                gap_epoch,
            )
