"""One client's live feed. An event only says where to look: what is sent is what a read would show."""

import asyncio
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from pipeline.errors import Unavailable
from pipeline.live.journal import Notice
from pipeline.live.lookups import NEWEST, Lookups
from pipeline.live.marks import Mark, Position, later, offset_in
from pipeline.rules.ids import Id

MOST_WAITING = 10_000  # notices; a stream further behind is ended, and resumes
MOST_SIGHTINGS = 2 * NEWEST
_AT_ONCE = 50
_NOTHING_SEEN, _NOT_SAVED = 0, -1


class Update(NamedTuple):
    name: Literal["post", "removed", "reset"]
    data: str
    mark: Mark


class Stream:
    """A removal is reported only for a sighting, a post that this user was seen to be allowed.

    Once a post is gone nothing else can tell whether it was ever theirs to see.
    """

    def __init__(self, lookups: Lookups, user: Id, position: Position, *, ids_only: bool) -> None:
        self.user, self.position = user, position
        self.sightings: dict[Id, bool] = {}  # oldest first; true if this stream sent the post
        self.waiting: deque[Notice] = deque()
        self.busy = True
        self.ended = False
        self.on_end: Callable[[], None] = lambda: None
        self.wake = asyncio.Event()
        self._lookups, self._ids_only, self._witness = lookups, ids_only, _NOTHING_SEEN

    @property
    def mark(self) -> Mark:
        return Mark(self._witness, self.position)

    def offer(self, notices: Sequence[Notice]) -> None:
        self.waiting.extend(notices)
        self.busy = True
        self.wake.set()

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self.on_end()

    async def recall(self, witness: int) -> bool:
        """Take over the user's earlier sightings. Returns whether those behind `witness` are among them."""
        self.sightings = dict.fromkeys(await self._lookups.load(self.user), False)
        return witness == _NOTHING_SEEN or witness in map(_witness_of, self.sightings)

    async def look(self) -> None:
        newest = await self._lookups.newest(self.user)
        for post in newest:
            self.sightings[post] = self.sightings.pop(post, False)
        await self._save()

    async def take(self) -> list[Update]:
        """The updates for the next few notices. An outage is waited out, with the client still connected."""
        notices = [self.waiting.popleft() for _ in range(min(_AT_ONCE, len(self.waiting)))]
        notices = [each for each in notices if each.offset >= offset_in(self.position, each.partition)]
        try:
            if any(each.kind == "follow" for each in notices):
                await self.look()
            posts = {each.subject for each in notices if each.kind == "post"}
            posts |= {each.subject for each in notices if each.kind == "removed" and each.subject in self.sightings}
            items = await self._lookups.items(self.user, list(posts), ids_only=self._ids_only)
        except Unavailable:
            self.waiting.extendleft(reversed(notices))
            await asyncio.sleep(1)
            return []
        told = [(self._tell(each, items.get(each.subject)), self._pass(each)) for each in notices]
        if items:
            await self._save()
        return [Update(*what, Mark(self._witness, position)) for what, position in told if what]

    def _tell(self, notice: Notice, item: str | None) -> tuple[Literal["post", "removed"], str] | None:
        post = notice.subject
        if notice.kind == "post" and item and not self.sightings.get(post):
            self.sightings.pop(post, None)
            self.sightings[post] = True
            return "post", item
        if notice.kind == "removed" and not item and post in self.sightings:
            self.sightings[post] = False
            return "removed", f'{{"id":"{post}"}}'
        return None

    def _pass(self, notice: Notice) -> Position:
        self.position = later(self.position, (0,) * notice.partition + (notice.offset + 1,))
        return self.position

    async def _save(self) -> None:
        if posts := list(self.sightings)[-MOST_SIGHTINGS:]:
            if not self.waiting:  # a removal that is waiting may be of the oldest
                self.sightings = {post: self.sightings[post] for post in posts}
            self._witness = _witness_of(posts[-1]) if await self._lookups.save(self.user, posts) else _NOT_SAVED


def _witness_of(post: Id) -> int:
    return zlib.crc32(str(post).encode()) + 1
