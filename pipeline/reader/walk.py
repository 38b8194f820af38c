"""Filling one page: take entries from the windows or from SQL, filter them, and go round again if short."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from pipeline.errors import Overloaded
from pipeline.reader.budget import PATIENT, Budget
from pipeline.rules.cursor import Span
from pipeline.rules.ids import Id
from pipeline.rules.window import Window, merge
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.hydration import Hydrated, Wanted

MOST_EXAMINED = 5000  # entries; a page that has hidden this many ends short, with a cursor
_MOST_A_ROUND = 1000


@dataclass(slots=True)
class Walk:
    """`found` maps entries to their items, in order. `rest` is where to go on, or None at the true end."""

    backend: Backend
    budget: Budget
    hydrate: Callable[[Wanted], Awaitable[Hydrated]]
    user: Id
    limit: int
    windows: list[Window]
    rest: Span | None
    found: dict[bytes, str] = field(default_factory=dict)
    last: Hydrated | None = None
    used_cache: bool = False
    used_sql: bool = False

    async def run(self) -> None:
        """One item more than the page is asked for, to learn whether the page is the last."""
        count, examined = self.limit + self.limit // 2 + 1, 0
        while (span := self.rest) and len(self.found) < self.limit and examined < MOST_EXAMINED:
            try:
                entries, no_more = await self._next(span, count)
            except Overloaded:
                if self.found:
                    return
                raise
            position = await self._filter(entries, again=examined > 0)
            self.rest = None if no_more and position is None else Span(position or entries[-1], span.until)
            examined += len(entries)
            count = min(count * 3, _MOST_A_ROUND)

    async def _next(self, span: Span, count: int) -> tuple[list[bytes], bool]:
        if self.windows and not self.used_sql:
            entries, no_more = merge(self.windows, span.after, span.until, count)
            if entries or no_more:
                self.used_cache = True
                return entries, no_more
        async with self.budget.slot(PATIENT, self.user):
            found = await self.backend.candidates.page(self.user, span.after, count)
        self.used_sql = True
        entries = [entry for entry in found if entry < span.until]
        return entries, len(entries) < count

    async def _filter(self, entries: list[bytes], *, again: bool) -> bytes | None:
        """Returns the last entry examined, if that is not the last of `entries`."""
        codec, found = self.backend.layout.entries, self.found
        most = self.limit + 1 - len(found)
        posts = codec.post_ids(entries)
        self.last = await self.hydrate(Wanted(self.user, posts, most))
        earlier = set(codec.post_ids(found)) if again else ()  # a post's time can change between rounds
        for place, key, item in self.last.rows:
            entry = entries[place - 1]
            if codec.from_key(key) == entry and posts[place - 1] not in earlier:
                if len(found) == self.limit:
                    return next(reversed(found))
                found[entry] = item
        return entries[self.last.rows[-1][0] - 1] if len(self.last.rows) == most else None
