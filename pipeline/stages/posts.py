"""The `posts` stage: row changes become posts to deliver and posts to clean up."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.domain.ids import Id, IdCodec
from pipeline.domain.row_history import Past
from pipeline.stages.baseline import Baseline
from pipeline.stages.row_changes import REMOVALS, WRITES, Captured, RowChangeStage, id_in
from pipeline.stages.scheduler import Scheduler
from pipeline.stores.postgres.rereads import Post
from pipeline.stores.postgres.row_images import PostImages, to_micros, unix_ms
from schemas.debezium import Op, Row, RowChange
from schemas.messages import Cause, PostChanged, PostGone
from schemas.topics import Outgoing, Topic

_RECENT_MS = 360_000  # a change to an older post is not urgent: a refresh waits five minutes for a late commit
_REVIEW_SECONDS = 3600


@dataclass(slots=True)
class _Touched:
    """All that one batch says of one post. `author` and `sorted_at` are from before the changes."""

    at: int
    inserted: Row | None = None
    written: bool = False
    changed: bool = False  # a watched column certainly has
    may_have_left: bool = False
    is_news: bool = False  # it may have been a candidate before
    settled: bool = True
    author: Id | None = None
    sorted_at: int | None = None


class Posts(RowChangeStage):
    def set_up(self) -> None:
        layout = self.backend.layout
        self._columns, self._entries = layout.mapping.posts, layout.entries
        self._rule_columns = layout.posts.columns_in(self._columns.candidate)
        self._ids = {self._columns.id: self.post_ids}
        self._images = PostImages(self.backend.db, self.backend.sql)
        self._scheduler = Scheduler(self.backend, self.out)
        self._reviewed = (0.0, -1)  # when the held posts were last reviewed, and the gap epoch then
        self.history = self.history_of(layout.posts, layout.watched_post_columns)
        self.forget()

    def forget(self) -> None:
        super().forget()
        self._renew_baseline()

    def _renew_baseline(self) -> None:
        self._baseline = Baseline(self._images, self.post_ids.highest) if self.history.lacks_old_rows else None

    async def tick(self) -> bool:
        self.follow_migration()
        reviewed_at, reviewed_gap = self._reviewed
        gap = (await self.backend.ledger.state()).gap_epoch
        if gap != reviewed_gap:
            self._renew_baseline()
        if gap != reviewed_gap or time.monotonic() > reviewed_at + _REVIEW_SECONDS:
            await self._scheduler.held.review()
            self._reviewed = (time.monotonic(), gap)
        return await self._scheduler.release_due() or bool(self._baseline and await self._baseline.grow())

    def id_columns(self, topic: str) -> dict[str, IdCodec]:
        return self._ids

    def may_stay_unsettled(self, change: RowChange) -> bool:
        return change.op is Op.DELETE and change.txid is None

    async def translate(self, items: Sequence[Captured], gap_epoch: int) -> list[Outgoing]:
        touched: dict[Id, _Touched] = {}
        for item in items:
            if item.change.op in WRITES or item.change.op in REMOVALS:
                self._note(touched, item, gap_epoch)
        if not touched:
            return []
        rows = await self.backend.rereads.posts(list(touched))
        news = await self._news(touched, rows)
        released = set[Id]()
        if not self.replaying:
            fresh = {post: rows[post] for post in news if not rows[post].is_held}
            await self._scheduler.held.hold({post: row.due_at for post, row in fresh.items() if not row.is_published})
            held = [post for post in touched if post not in rows or rows[post].is_held]
            released, news = await self._scheduler.release_changed(held), set(fresh)
        records = []
        for post, what in touched.items():
            row = rows.get(post)
            if row and row.candidate and what.written and post not in released:
                cause = "new" if post in news and row.is_due else _silent_cause(what, row)
                author = str(row.author)
                records.append(
                    PostChanged(post_id=str(post), author_id=author, cause=cause, at=what.at).to(Topic.CHANGES, author)
                )
            records += self._cleanups(post, what, row)
        return records

    def _note(self, touched: dict[Id, _Touched], item: Captured, gap_epoch: int) -> None:
        change, op = item.change, item.change.op
        past = self.history.observe(item.key, change, gap_epoch)
        post = item.ids[0] if op in WRITES else id_in(past.row, self._columns.id, self.post_ids)
        if post is None:
            return
        as_at_start = self._baseline and self._baseline.is_unchanged(post, change.after, change.at, gap_epoch)
        same = as_at_start if past.same is None else past.same
        if (op is Op.UPDATE and same) or (op is Op.TOMBSTONE and past.deleted):
            return
        what = touched.setdefault(post, _Touched(item.at))
        if op in WRITES:
            what.written = True
            what.changed |= op is Op.CREATE or past.same is False or (past.same is None and change.may_be_insert)
        if op is Op.CREATE:
            what.inserted = {**(change.after or {}), **change.key}
        if op is Op.UPDATE or op in REMOVALS:
            what.may_have_left = True
            what.is_news |= op in REMOVALS or not self._rule_is_untouched(change, past)
            what.settled &= op is Op.UPDATE or change.txid is not None
            if what.author is None:
                what.author = id_in(past.row, self._columns.author, self.user_ids)
                dated = self.layout.posts.columns[self._columns.created_at]
                what.sorted_at = to_micros(past.row.get(self._columns.created_at), dated)

    async def _news(self, touched: dict[Id, _Touched], rows: dict[Id, Post]) -> set[Id]:
        """Return the inserted posts that are not imports. An import is inserted as a candidate, with an old date."""
        inserted = {post: what.inserted for post, what in touched.items() if what.inserted and post in rows}
        limit = self.settings.announce_within_hours * 3_600_000
        old = [(post, image) for post, image in inserted.items() if _age_ms(touched[post], rows[post]) > limit]
        return inserted.keys() - (await self._images.inserted_as_candidates(old) if old else ())

    def _rule_is_untouched(self, change: RowChange, past: Past) -> bool:
        after = change.after or {}
        return past.same is not None and all(past.row[name] == after[name] for name in self._rule_columns)

    def _cleanups(self, post: Id, what: _Touched, row: Post | None) -> Iterator[Outgoing]:
        stands = row is not None and row.candidate
        was_by, was_at = what.author, what.sorted_at
        is_at = self._entries.time(row.entry) if row and row.entry else None
        moved = row is not None and (was_by not in (None, row.author) or was_at not in (None, is_at))
        if what.may_have_left and (not stands or moved or not what.settled):
            was_by = row.author if row and was_by is None else was_by
            yield PostGone(
                post_id=str(post),
                author_id=None if was_by is None else str(was_by),
                sorted_at=is_at if was_at is None else was_at,
                announce=what.is_news and (not stands or not what.settled),
                settled=what.settled,
                at=what.at,
            ).to(Topic.CLEANUP)


def _age_ms(what: _Touched, row: Post) -> int:
    """Return how long before the commit the post is dated."""
    return 0 if row.dated is None else what.at - unix_ms(row.dated)


def _silent_cause(what: _Touched, row: Post) -> Cause:
    if not what.changed:
        return "unsure"
    return "old" if _age_ms(what, row) > _RECENT_MS else "changed"
