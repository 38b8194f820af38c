"""The `posts` stage, which turns row changes into posts to deliver and posts to clean up."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.domain.ids import Id, IdCodec
from pipeline.domain.row_history import PreviousRow, comparable_form
from pipeline.stages.baseline import Baseline
from pipeline.stages.row_changes import REMOVALS, WRITES, Captured, RowChangeHandler, id_in
from pipeline.stages.scheduler import Scheduler
from pipeline.stores.postgres.rereads import Post
from pipeline.stores.postgres.row_images import PostImages, to_micros, unix_ms
from schemas.debezium import Op, Row, RowChange
from schemas.messages import Cause, PostChanged, PostGone
from schemas.topics import Outgoing, Topic

_RECENT_MS = 360_000  # a change to an older post is not urgent: a refresh waits five minutes for a late commit
_REVIEW_SECONDS = 3600


@dataclass(slots=True)
class _Summary:
    """All that one batch of row changes says about one post."""

    at: int  # the commit time of its first change
    inserted: Row | None = None  # the row as it was inserted
    written: bool = False
    changed: bool = False  # a column that a stored rule reads has certainly changed
    may_have_left: bool = False  # its old entries may have to be removed
    may_have_been_shown: bool = False  # so its removal is worth an event
    settled: bool = True  # every change is known to be visible
    author: Id | None = None  # before the changes
    sorted_at: int | None = None  # before the changes


class Posts(RowChangeHandler):
    """Reads each changed post again, and drops the updates that changed nothing that a stored rule reads."""

    name = "posts"

    def set_up(self) -> None:
        self.layout = layout = self.queries.layout
        self.history = self.new_history(layout.posts, layout.watched_post_columns)
        self._columns, self._entries = layout.mapping.posts, layout.entries
        self._rule_columns = layout.posts.columns_in(self._columns.candidate)
        self._ids = {self._columns.id: self.post_ids}
        self._images = PostImages(self.postgres.db, self.queries.sql)
        self._scheduler = Scheduler(self.queries, self.send)
        self._reviewed_at, self._reviewed_gap_epoch = 0.0, -1
        self._renew_baseline()

    def forget_rows(self) -> None:
        super().forget_rows()
        self._renew_baseline()

    def _renew_baseline(self) -> None:
        self._baseline = Baseline(self._images, self.post_ids.highest) if self.history.lacks_old_rows else None

    async def do_timed_work(self) -> bool:
        """Announce the scheduled posts that are due, or else read more of the baseline. Returns whether work remains.

        Hourly, and after a gap in capture, it also checks whether a held post was published without an event.
        """
        self.follow_migration()
        gap_epoch = (await self.postgres.state.read()).gap_epoch
        if is_after_gap := gap_epoch != self._reviewed_gap_epoch:
            self._renew_baseline()
        if is_after_gap or time.monotonic() > self._reviewed_at + _REVIEW_SECONDS:
            await self.queries.held_posts.review()
            self._reviewed_at, self._reviewed_gap_epoch = time.monotonic(), gap_epoch
        return await self._scheduler.release_due() or bool(self._baseline and await self._baseline.grow())

    def id_columns(self, topic: str) -> dict[str, IdCodec]:
        return self._ids

    def is_awaited_later(self, change: RowChange) -> bool:
        return change.op is Op.DELETE and change.txid is None

    async def translate(self, items: Sequence[Captured], gap_epoch: int) -> list[Outgoing]:
        summaries: dict[Id, _Summary] = {}
        for item in items:
            if item.change.op in WRITES or item.change.op in REMOVALS:
                self._summarise(summaries, item, gap_epoch)
        if not summaries:
            return []
        rows = await self.queries.rereads.posts(list(summaries))
        new = await self._new_posts(summaries, rows)
        released = set[Id]()
        if not self.replaying:
            fresh = {post: rows[post] for post in new if not rows[post].is_held}
            await self.queries.held_posts.hold(
                {post: row.due_at for post, row in fresh.items() if not row.is_published}
            )
            held = [post for post in summaries if post not in rows or rows[post].is_held]
            released, new = await self._scheduler.release_changed(held), set(fresh)
        records = []
        for post, summary in summaries.items():
            row = rows.get(post)
            if row and row.candidate and summary.written and post not in released:
                cause = "new" if post in new and row.is_due else _silent_cause(summary, row)
                author = str(row.author)
                records.append(
                    PostChanged(post_id=str(post), author_id=author, cause=cause, at=summary.at).to(
                        Topic.CHANGES, author
                    )
                )
            records += self._cleanups(post, summary, row)
        return records

    def _summarise(self, summaries: dict[Id, _Summary], item: Captured, gap_epoch: int) -> None:
        change, op = item.change, item.change.op
        past = self.history.observe(item.key, change, gap_epoch)
        post = item.ids[0] if op in WRITES else id_in(past.row, self._columns.id, self.post_ids)
        if post is None:
            return
        same_as_baseline = self._baseline and self._baseline.is_unchanged(post, change.after, change.at, gap_epoch)
        same = same_as_baseline if past.same is None else past.same
        if (op is Op.UPDATE and same) or (op is Op.TOMBSTONE and past.deleted):
            return
        summary = summaries.setdefault(post, _Summary(item.at))
        if op in WRITES:
            summary.written = True
            summary.changed |= op is Op.CREATE or past.same is False or (past.same is None and change.may_be_insert)
        if op is Op.CREATE:
            summary.inserted = {**(change.after or {}), **change.key}
        if op is Op.UPDATE or op in REMOVALS:
            summary.may_have_left = True
            summary.may_have_been_shown |= op in REMOVALS or not self._rule_is_untouched(change, past)
            summary.settled &= op is Op.UPDATE or change.txid is not None
            if summary.author is None:
                summary.author = id_in(past.row, self._columns.author, self.user_ids)
                dated = self.layout.posts.columns[self._columns.created_at]
                summary.sorted_at = to_micros(past.row.get(self._columns.created_at), dated)

    async def _new_posts(self, summaries: dict[Id, _Summary], rows: dict[Id, Post]) -> set[Id]:
        """Return the inserted posts that are not imports. An import is inserted as a candidate, with an old date."""
        inserted = {post: summary.inserted for post, summary in summaries.items() if summary.inserted and post in rows}
        limit = self.settings.announce_within_hours * 3_600_000
        old = [(post, image) for post, image in inserted.items() if _age_ms(summaries[post], rows[post]) > limit]
        return inserted.keys() - (await self._images.inserted_as_candidates(old) if old else ())

    def _rule_is_untouched(self, change: RowChange, past: PreviousRow) -> bool:
        after = change.after or {}
        return past.same is not None and all(
            past.row[name] == comparable_form(after[name]) for name in self._rule_columns
        )

    def _cleanups(self, post: Id, summary: _Summary, row: Post | None) -> Iterator[Outgoing]:
        stands = row is not None and row.candidate
        was_by, was_at = summary.author, summary.sorted_at
        is_at = self._entries.time(row.entry) if row and row.entry else None
        moved = row is not None and (was_by not in (None, row.author) or was_at not in (None, is_at))
        if summary.may_have_left and (not stands or moved or not summary.settled):
            was_by = row.author if row and was_by is None else was_by
            yield PostGone(
                post_id=str(post),
                author_id=None if was_by is None else str(was_by),
                sorted_at=is_at if was_at is None else was_at,
                announce=summary.may_have_been_shown and (not stands or not summary.settled),
                settled=summary.settled,
                at=summary.at,
            ).to(Topic.CLEANUP)


def _age_ms(summary: _Summary, row: Post) -> int:
    """Return how long before the commit the post is dated."""
    return 0 if row.dated is None else summary.at - unix_ms(row.dated)


def _silent_cause(summary: _Summary, row: Post) -> Cause:
    """Return why a post that is not new should be in feeds, which decides the lane that it takes."""
    if not summary.changed:
        return "unsure"
    return "old" if _age_ms(summary, row) > _RECENT_MS else "changed"
