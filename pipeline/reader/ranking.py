"""A ranked page. The feed is cut into pools, newest first, and each is scored once, when it is reached."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import orjson

from pipeline.errors import Overloaded
from pipeline.reader.page import Source
from pipeline.reader.scoring import Scorer, best_first
from pipeline.reader.walk import Walk
from pipeline.rules.cursor import Span
from pipeline.rules.entries import EntryCodec
from pipeline.rules.ids import Id
from pipeline.rules.ranked_cursor import Place
from pipeline.stores.postgres.hydration import Hydrated, Row, Wanted


@dataclass(slots=True)
class RankedWalk:
    """`place` is where to go on, or None at the true end. `newest` is the first entry of the first pool."""

    pool: Callable[[Span], Awaitable[tuple[Walk, Source]]]
    hydrate: Callable[[Wanted], Awaitable[Hydrated]]
    scorer: Scorer
    entries: EntryCodec
    user: Id
    limit: int
    place: Place | None
    source: Source = "cache"
    newest: bytes | None = None
    found: dict[Id, str] = field(default_factory=dict)

    async def run(self) -> None:
        """A pool that came back short of this page has hit the bound on work, so the page ends with it."""
        bounded = False
        while (place := self.place) and len(self.found) < self.limit:
            if place.queue or not place.rest:
                await self._take(place)
            elif bounded:
                return
            else:
                try:
                    bounded = await self._rank(place.rest)
                except Overloaded:
                    if self.found:
                        return
                    raise

    async def _rank(self, span: Span) -> bool:
        """Queues the next pool. Returns whether it was cut short."""
        walk, source = await self.pool(span)
        posts = self.entries.post_ids(walk.found)
        order = await best_first(self.scorer, str(self.user), [orjson.loads(row) for row in walk.found.values()])
        self.place = Place([posts[each] for each in order], walk.rest, stale=source == "stale")
        self.newest = self.newest or next(iter(walk.found), None)
        if self.source in ("cache", "database") and source != "cache":
            self.source = source
        return len(posts) < walk.limit

    async def _take(self, place: Place) -> None:
        """Every page passes the rules afresh. One post more than it needs shows whether the queue goes on."""
        queue, room = [post for post in place.queue if post not in self.found], self.limit - len(self.found)
        rows: list[Row] = []
        if queue:
            rows, state, _ = await self.hydrate(Wanted(self.user, queue, room + 1))
            if state.is_behind and self.source == "cache":
                self.source = "stale"
        self.found |= {queue[number - 1]: item for number, _, item in rows[:room]}
        left = queue[rows[room][0] - 1 :] if len(rows) > room else []
        self.place = place._replace(queue=left) if left or place.rest else None
        if place.stale:
            self.source = "stale"
