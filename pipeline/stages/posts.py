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

# A restored or changed post that is older than this is `old`, and takes the slow `imports` lane. It is the five minutes
# for which a refresh waits for a late commit, plus one minute of slack.
_RECENT_MS = 360_000
_REVIEW_SECONDS = 3600


@dataclass(slots=True)
class _Summary:
    """All that one batch of row changes says about one post."""

    at: int  # the commit time of its first change, in Unix milliseconds
    inserted: Row | None = None  # the row as it was inserted
    written: bool = False  # it was inserted or updated
    changed: bool = False  # a column that a stored rule reads has certainly changed
    may_have_left: bool = False  # its old entries may have to be removed
    may_have_been_shown: bool = False  # so its removal is worth an event
    settled: bool = True  # every change is known to be visible
    old_author: Id | None = None  # before the changes, if known
    old_time: int | None = None  # its sort time before the changes, if known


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
        """Return a `PostChanged` for each post that belongs in feeds, and a `PostGone` for each that may have left."""
        # 1. Reduce the batch to one summary for each post. Updates that changed nothing of interest drop out here.
        summaries: dict[Id, _Summary] = {}
        for item in items:
            if item.change.op in WRITES or item.change.op in REMOVALS:
                self._summarise(summaries, item, gap_epoch)
        if not summaries:
            return []

        # 2. Read the posts as they are now, and find the new ones. A post that was deleted has no row.
        rows = await self.queries.rereads.posts(list(summaries))
        new = await self._new_posts(summaries, rows)

        # 3. Hold the new drafts and scheduled posts. The scheduler announces held posts, so it checks those that have
        #    changed, and sends on the published ones itself. A post with no row may have been held too.
        released = set[Id]()
        if not self.replaying:
            new = {post for post in new if not rows[post].is_held}
            unpublished = {post: rows[post].due_at for post in new if not rows[post].is_published}
            await self.queries.held_posts.hold(unpublished)
            held_or_deleted = [post for post in summaries if post not in rows or rows[post].is_held]
            released = await self._scheduler.release_changed(held_or_deleted)

        # 4. Send on the other candidates, and clean up after each post that has left the feeds or moved within them.
        records = []
        for post, summary in summaries.items():
            row = rows.get(post)
            if row and row.candidate and summary.written and post not in released:
                cause = "new" if post in new and row.is_due else _silent_cause(summary, row)
                author = str(row.author)
                message = PostChanged(post_id=str(post), author_id=author, cause=cause, at=summary.at)
                records.append(message.to(Topic.CHANGES, author))
            records += self._cleanups(post, summary, row)
        return records

    def _summarise(self, summaries: dict[Id, _Summary], item: Captured, gap_epoch: int) -> None:
        """Add one row change to its post's summary, unless the change is known to make no difference to any feed."""
        change, op = item.change, item.change.op
        past = self.history.observe(item.key, change, gap_epoch)
        post = item.ids[0] if op in WRITES else id_in(past.row, self._columns.id, self.post_ids)
        if post is None:
            return

        # 1. Drop an update that left the watched columns as they were, and the tombstone that follows a delete.
        #    `past.same` is None if there is no old row to compare with, and then the baseline may know.
        same_as_baseline = self._baseline and self._baseline.is_unchanged(post, change.after, change.at, gap_epoch)
        is_unchanged = same_as_baseline if past.same is None else past.same
        if (op is Op.UPDATE and is_unchanged) or (op is Op.TOMBSTONE and past.deleted):
            return

        # 2. Note what may put the post into feeds.
        summary = summaries.setdefault(post, _Summary(item.at))
        if op in WRITES:
            summary.written = True
            summary.changed |= op is Op.CREATE or past.same is False or (past.same is None and change.may_be_insert)
        if op is Op.CREATE:
            summary.inserted = {**(change.after or {}), **change.key}

        # 3. Note what may take it out of feeds, and where its entries were.
        if op is Op.UPDATE or op in REMOVALS:
            summary.may_have_left = True
            summary.may_have_been_shown |= op in REMOVALS or not self._rule_is_untouched(change, past)
            summary.settled &= op is Op.UPDATE or change.txid is not None
            if summary.old_author is None:
                summary.old_author = id_in(past.row, self._columns.author, self.user_ids)
                time_column = self.layout.posts.columns[self._columns.created_at]
                summary.old_time = to_micros(past.row.get(self._columns.created_at), time_column)

    async def _new_posts(self, summaries: dict[Id, _Summary], rows: dict[Id, Post]) -> set[Id]:
        """Return the inserted posts that are not imports.

        An import is dated more than `announce_within_hours` before its commit, and was a candidate when inserted.
        A draft with such a date is not an import, so it is still announced when it is published.
        """
        inserted = {post: summary.inserted for post, summary in summaries.items() if summary.inserted and post in rows}
        max_age_ms = self.settings.announce_within_hours * 3_600_000
        backdated = [
            (post, image) for post, image in inserted.items() if _age_ms(summaries[post], rows[post]) > max_age_ms
        ]
        imports = await self._images.inserted_as_candidates(backdated) if backdated else set()
        return {post for post in inserted if post not in imports}

    def _rule_is_untouched(self, change: RowChange, past: PreviousRow) -> bool:
        """Return whether an update is known to have changed no column that the `candidate` rule reads."""
        after = change.after or {}
        return past.same is not None and all(
            past.row[name] == comparable_form(after[name]) for name in self._rule_columns
        )

    def _cleanups(self, post: Id, summary: _Summary, row: Post | None) -> Iterator[Outgoing]:
        """Yield a `PostGone` if the post may be a candidate no longer, or if its author or its time has changed.

        A delete that is not known to be visible counts even though the row is still there. `cleanup` waits for it.
        """
        may_be_gone = row is None or not row.candidate or not summary.settled
        old_author, old_time = summary.old_author, summary.old_time
        time_now = self._entries.time(row.entry) if row and row.entry else None
        has_moved = row is not None and (old_author not in (None, row.author) or old_time not in (None, time_now))
        if summary.may_have_left and (may_be_gone or has_moved):
            author = row.author if row and old_author is None else old_author
            message = PostGone(
                post_id=str(post),
                author_id=None if author is None else str(author),
                sorted_at=time_now if old_time is None else old_time,
                announce=summary.may_have_been_shown and may_be_gone,
                settled=summary.settled,
                at=summary.at,
            )
            yield message.to(Topic.CLEANUP, message.author_id)


def _age_ms(summary: _Summary, row: Post) -> int:
    """Return how long before the commit the post is dated."""
    return 0 if row.dated is None else summary.at - unix_ms(row.dated)


def _silent_cause(summary: _Summary, row: Post) -> Cause:
    """Return why a post that is not new should be in feeds, which decides the lane that it takes."""
    if not summary.changed:
        return "unsure"
    return "old" if _age_ms(summary, row) > _RECENT_MS else "changed"
