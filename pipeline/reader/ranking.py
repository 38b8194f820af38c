"""A ranked page. The feed is cut into pools, newest first, and each is scored once, when it is reached."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import orjson

from pipeline.domain.cursors import RankedPosition, Span
from pipeline.domain.entries import EntryCodec
from pipeline.domain.ids import Id
from pipeline.errors import Overloaded
from pipeline.reader.budget import ByteBudget
from pipeline.reader.page import Source
from pipeline.reader.scoring import Scorer, best_first
from pipeline.reader.walk import Walk
from pipeline.stores.postgres.hydration import MAX_PAGE_BYTES, Hydrated, Wanted

MAX_POOL_BYTES = 4 * MAX_PAGE_BYTES


@dataclass(slots=True)
class RankedWalk:
    """`place` is where to go on, or None at the true end. `newest` is the first pool's `newest_cursor`."""

    pool: Callable[[Span], Awaitable[tuple[Walk, Source, str | None]]]
    hydrate: Callable[[Wanted], Awaitable[Hydrated]]
    memory: ByteBudget
    scorer: Scorer
    entries: EntryCodec
    user: Id
    limit: int
    place: RankedPosition | None
    source: Source = "cache"
    newest: str | None = None
    found: dict[Id, str] = field(default_factory=dict)

    async def run(self) -> None:
        """A pool that came back short of this page has hit a bound on work or bytes, so the page ends with it."""
        bounded = is_cut = False
        while (place := self.place) and len(self.found) < self.limit and not is_cut:
            size = sum(map(len, self.found.values()))
            if size >= MAX_PAGE_BYTES or (bounded and not place.queue):
                return
            try:
                with self.memory.reserve(self.user, size):
                    if place.queue or not place.rest:
                        is_cut = await self._take(place, MAX_PAGE_BYTES - size)
                    else:
                        bounded = await self._rank(place.rest)
            except Overloaded:
                if self.found:
                    return
                raise

    async def _rank(self, span: Span) -> bool:
        """Queues the next pool. Returns whether it was cut short."""
        walk, source, newest = await self.pool(span)
        posts = self.entries.post_ids(walk.found)
        with walk.reserved():
            order = await best_first(self.scorer, str(self.user), [orjson.loads(row) for row in walk.found.values()])
        self.place = (
            RankedPosition([posts[each] for each in order], walk.rest, source == "stale")
            if posts or walk.rest
            else None
        )
        self.newest = self.newest or newest
        if source == "stale" or (self.source in ("cache", "database") and source != "cache"):
            self.source = source
        return len(posts) < walk.limit

    async def _take(self, place: RankedPosition, max_bytes: int) -> bool:
        """Pass queued posts through the rules afresh. Returns whether they have reached `max_bytes`.

        One post more than the page needs shows whether the queue goes on.
        """
        queue, room = [post for post in place.queue if post not in self.found], self.limit - len(self.found)
        rows, state, is_cut = await self.hydrate(Wanted(self.user, queue, room + 1, max_bytes))
        self.found |= {queue[number - 1]: item for number, _, item in rows[:room]}
        left = queue[rows[room][0] - 1 :] if len(rows) > room else queue[rows[-1][0] :] if is_cut else []
        self.place = place._replace(queue=left) if left or place.rest else None
        if place.stale or (state.is_behind and self.source == "cache"):
            self.source = "stale"
        return is_cut
