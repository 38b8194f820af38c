"""The `posts` stage: row changes become posts to deliver and posts to clean up."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from pipeline.rules.entries import is_time
from pipeline.rules.history import Past
from pipeline.rules.ids import Id, IdCodec
from pipeline.stages.normalising import REMOVALS, WRITES, Captured, Normalising, id_in
from pipeline.stores.postgres.rereads import Post
from schemas.debezium import Op, RowChange
from schemas.messages import PostChanged, PostGone
from schemas.topics import Outgoing, Topic

_POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_POSTGRES_EPOCH_MICROS = 946_684_800_000_000
_CAUSES: tuple[Literal["unsure", "changed", "new"], ...] = ("unsure", "changed", "new")


@dataclass(slots=True)
class _Touched:
    """All that one batch says of one post."""

    at: int
    cause: int = -1  # a place in _CAUSES
    may_have_left: bool = False
    is_news: bool = False  # it may have been a candidate before
    settled: bool = True
    author: Id | None = None
    sorted_at: int | None = None


class Posts(Normalising):
    def set_up(self) -> None:
        layout = self.backend.layout
        self._columns, self._entries = layout.mapping.posts, layout.entries
        self._rule_columns = layout.posts.columns_in(self._columns.candidate)
        self._ids = {self._columns.id: self.post_ids}
        self.history = self.history_of(layout.posts, layout.watched_post_columns)

    def id_columns(self, topic: str) -> dict[str, IdCodec]:
        return self._ids

    def may_stay_unsettled(self, change: RowChange) -> bool:
        return change.op is Op.DELETE and change.txid is None

    async def translate(self, items: Sequence[Captured], epoch: int) -> list[Outgoing]:
        touched: dict[Id, _Touched] = {}
        for item in items:
            if item.change.op in WRITES or item.change.op in REMOVALS:
                self._note(touched, item, self.history.observe(item.key, item.change, epoch))
        rows = await self.backend.rereads.posts(list(touched)) if touched else {}
        return [record for post, what in touched.items() for record in self._jobs(post, what, rows.get(post))]

    def _note(self, touched: dict[Id, _Touched], item: Captured, past: Past) -> None:
        op = item.change.op
        post = item.ids[0] if op in WRITES else id_in(past.row, self._columns.id, self.post_ids)
        if post is None or (op is Op.UPDATE and past.same) or (op is Op.TOMBSTONE and past.deleted):
            return
        what = touched.setdefault(post, _Touched(item.at))
        if op in WRITES:
            cause = "new" if op is Op.CREATE else "changed" if past.same is False else "unsure"
            what.cause = max(what.cause, _CAUSES.index(cause))
        if op is Op.UPDATE or op in REMOVALS:
            what.may_have_left = True
            what.is_news |= op in REMOVALS or not self._rule_is_untouched(item.change, past)
            what.settled &= op is Op.UPDATE or item.change.txid is not None
            if what.author is None:
                what.author = id_in(past.row, self._columns.author, self.user_ids)
                what.sorted_at = self._micros(past.row.get(self._columns.created_at))

    def _rule_is_untouched(self, change: RowChange, past: Past) -> bool:
        after = change.after or {}
        return past.same is not None and all(past.row[name] == after[name] for name in self._rule_columns)

    def _jobs(self, post: Id, what: _Touched, row: Post | None) -> Iterator[Outgoing]:
        stands = row is not None and row.candidate
        if row and stands and what.cause >= 0:
            author = str(row.author)
            changed = PostChanged(post_id=str(post), author_id=author, cause=_CAUSES[what.cause], at=what.at)
            yield changed.to(Topic.CHANGES, author)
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

    def _micros(self, value: object) -> int | None:
        """A wrong guess only leaves an entry for reads to filter."""
        micros = None
        if isinstance(value, int):
            precision = self.backend.layout.posts.columns[self._columns.created_at].precision
            micros = value * (1000 if 0 <= precision <= 3 else 1) - _POSTGRES_EPOCH_MICROS
        elif isinstance(value, str):
            with suppress(ValueError, TypeError):
                micros = (datetime.fromisoformat(value) - _POSTGRES_EPOCH) // timedelta(microseconds=1)
        return micros if micros is not None and is_time(micros) else None
