"""One client's live feed. An event only says where to look: what is sent is what a read would show."""

import asyncio
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from pipeline import metrics
from pipeline.domain.ids import Id
from pipeline.errors import Unavailable
from pipeline.reader.live.buffers import WRITE_BYTES
from pipeline.reader.live.journal import Notice
from pipeline.reader.live.loader import Items
from pipeline.reader.live.lookups import NEWEST, Lookups
from pipeline.reader.live.resume_tokens import Position, ResumeToken, later, offset_in
from pipeline.reader.live.seen import SeenPosts

MAX_WAITING = 10_000  # notices; a stream further behind is ended, and resumes
MAX_SIGHTINGS = 2 * NEWEST
_AT_ONCE = 50
_NOTHING_SEEN, _NOT_SAVED = 0, -1


class Update(NamedTuple):
    name: Literal["post", "removed", "reset"]
    data: bytes
    mark: ResumeToken


class Stream:
    """A removal is reported only for a sighting, a post that this user was seen to be allowed.

    Once a post is gone nothing else can tell whether it was ever theirs to see.
    """

    def __init__(self, lookups: Lookups, user: Id, position: Position, *, ids_only: bool) -> None:
        self.user, self.position = user, position
        self.gap_epoch = self._due_gap_epoch = 0  # the latest gap that the client knows of, and that it must hear of
        self.sightings = SeenPosts(lookups.post_ids)
        self.waiting: deque[Notice] = deque()
        self.busy = self.opening = True
        self.ended = False
        self.on_end: Callable[[], None] = lambda: None
        self.wake = asyncio.Event()
        self._lookups, self._ids_only, self._witness = lookups, ids_only, _NOTHING_SEEN
        self._post_limit = 1  # for one load; it grows while posts turn out to be small

    @property
    def mark(self) -> ResumeToken:
        return ResumeToken(self._witness, self.position, self.gap_epoch)

    @property
    def has_work(self) -> bool:
        return bool(self.waiting) or self._due_gap_epoch > self.gap_epoch

    def needs_reset(self, gap_epoch: int) -> bool:
        """Whether this gap is news to the stream."""
        return not self.opening and gap_epoch > max(self.gap_epoch, self._due_gap_epoch)

    def reset(self, gap_epoch: int) -> None:
        """Have `reset` sent next, unless the client knows of this gap."""
        self._due_gap_epoch = max(self._due_gap_epoch, gap_epoch)
        self.offer(())

    def offer(self, notices: Sequence[Notice]) -> None:
        self.waiting.extend(notices)
        self.busy = True
        self.wake.set()

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self.on_end()

    def drop(self) -> None:
        """End the stream because its client is too slow."""
        if not self.ended:
            metrics.STREAMS_DROPPED.inc()
            self.end()

    async def recall(self, witness: int) -> bool:
        """Take over the user's earlier sightings. Returns whether those behind `witness` are among them."""
        self.sightings = SeenPosts(self._lookups.post_ids, await self._lookups.load(self.user))
        return witness == _NOTHING_SEEN or witness in map(_witness_of, self.sightings)

    async def look(self) -> None:
        for post in await self._lookups.newest(self.user):
            self.sightings.add(post)
        await self._save()

    async def take(self) -> list[Update]:
        """The next few updates. An outage is waited out, with the client still connected."""
        try:
            if (due := self._due_gap_epoch) > self.gap_epoch:
                await self.look()  # the client is about to read posts for which no event came
                self.gap_epoch = due
                return [Update("reset", b"{}", self.mark)]
            notices, posts = self._peek()
            if any(each.kind == "follow" for each in notices):
                await self.look()
                notices, posts = self._peek(len(notices))
            items = await self._lookups.items(self, list(posts), ids_only=self._ids_only)
        except Unavailable:
            await asyncio.sleep(1)
            return []
        told = []
        for notice in notices[: min((index for post, index in posts.items() if post not in items), default=None)]:
            self.waiting.popleft()
            if not self._has_passed(notice):
                told.append((self._tell(notice, items), self._pass(notice)))
        if largest := max((len(item) for item in items.values() if item), default=0):
            await self._save()
        self._post_limit = max(1, min(2 * self._post_limit, _AT_ONCE, WRITE_BYTES // (largest or 1)))
        return [Update(*what, ResumeToken(self._witness, position, self.gap_epoch)) for what, position in told if what]

    def _peek(self, limit: int = _AT_ONCE) -> tuple[list[Notice], dict[Id, int]]:
        """The next notices, and the posts that must be checked, each with the index of the first that needs it."""
        notices: list[Notice] = []
        posts: dict[Id, int] = {}
        for notice in islice(self.waiting, limit):
            matters = notice.kind == "post" or (notice.kind == "removed" and notice.subject in self.sightings)
            if matters and notice.subject not in posts and not self._has_passed(notice):
                if len(posts) == self._post_limit:
                    break
                posts[notice.subject] = len(notices)
            notices.append(notice)
        return notices, posts

    def _tell(self, notice: Notice, items: Items) -> tuple[Literal["post", "removed"], bytes] | None:
        post, item = notice.subject, items.get(notice.subject)
        if notice.kind == "post" and item and not self.sightings.was_sent(post):
            self.sightings.add(post, sent=True)
            return "post", item
        if notice.kind == "removed" and not item and post in self.sightings:
            self.sightings.mark_unsent(post)
            return "removed", f'{{"id":"{post}"}}'.encode()
        return None

    def _has_passed(self, notice: Notice) -> bool:
        return notice.offset < offset_in(self.position, notice.partition)

    def _pass(self, notice: Notice) -> Position:
        self.position = later(self.position, (0,) * notice.partition + (notice.offset + 1,))
        return self.position

    async def _save(self) -> None:
        if len(self.sightings) > MAX_SIGHTINGS + (_AT_ONCE if self.waiting else 0):
            self.sightings.trim(MAX_SIGHTINGS, {each.subject for each in self.waiting if each.kind == "removed"})
        if self.sightings:
            is_saved = await self._lookups.save(self.user, self.sightings.pack(MAX_SIGHTINGS))
            self._witness = _witness_of(self.sightings.newest()) if is_saved else _NOT_SAVED


def _witness_of(post: Id) -> int:
    return zlib.crc32(str(post).encode()) + 1
