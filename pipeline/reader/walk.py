"""Filling one page: take entries from the windows or from SQL, filter them, and go round again if short."""

from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from pipeline.domain.cached_list import CachedList, merge
from pipeline.domain.cursors import Span
from pipeline.domain.ids import Id
from pipeline.errors import Overloaded
from pipeline.reader.budget import PATIENT, Budget, ByteBudget
from pipeline.stores.postgres.hydration import Hydrated, PipelineState, Wanted
from pipeline.stores.postgres.store import PostgresStore

MAX_EXAMINED = 5000  # entries; a page that has hidden this many ends short, with a cursor
_MAX_A_ROUND = 1501


@dataclass(slots=True)
class Walk:
    """`found` maps entries to their items, in order. `rest` is where to go on, or None at the true end."""

    postgres: PostgresStore
    budget: Budget
    memory: ByteBudget
    hydrate: Callable[[Wanted], Awaitable[Hydrated]]
    user: Id
    limit: int
    max_bytes: int
    windows: list[CachedList]
    rest: Span | None
    found: dict[bytes, str] = field(default_factory=dict)
    state: PipelineState = field(init=False)
    examined: int = 0
    found_in_cache: int = 0
    hidden_in_cache: int = 0  # cached entries that were examined and did not pass
    used_cache: bool = False
    used_sql: bool = False
    refusal: Overloaded | None = None  # what cut the page short

    async def run(self, span: Span, expect_hidden: int = 0) -> None:
        """One item more than the page is asked for, to learn whether the page is the last."""
        count = min(self.limit + self.limit // 2 + 1 + expect_hidden, _MAX_A_ROUND)
        is_full = await self._round(span, count, self.max_bytes)
        while self.rest and not is_full and self.examined < MAX_EXAMINED and (room := self.max_bytes - self.size) > 0:
            count = min(count * 3, _MAX_A_ROUND)
            try:
                with self.reserved():
                    is_full = await self._round(self.rest, count, room)
            except Overloaded as error:
                if not self.found:
                    raise
                self.refusal = error
                return

    @property
    def size(self) -> int:
        return sum(map(len, self.found.values()))

    def reserved(self) -> AbstractContextManager[None]:
        """Count the items against the process's memory while the read waits for something else."""
        return self.memory.reserve(self.user, self.size)

    async def _round(self, span: Span, count: int, max_bytes: int) -> bool:
        """Return whether the page is full."""
        entries, end = await self._next(span, count)
        position, is_cut = await self._filter(entries, max_bytes)
        self.examined += bisect_right(entries, position) if position else len(entries)
        if not self.used_sql:
            self.found_in_cache, self.hidden_in_cache = len(self.found), self.examined - len(self.found)
        position = position or end
        self.rest = span.below(position) if position else None
        return is_cut or len(self.found) == self.limit

    async def _next(self, span: Span, count: int) -> tuple[list[bytes], bytes | None]:
        """Return the span's next entries, and the position that they reach, or None if the span has no more."""
        after, until, split, listed = span[:4]
        if split > after:
            if promised := bisect_right(listed, split):
                self.used_cache = bool(self.windows)
                entries = list(listed[: min(promised, count)])
                return entries, None if promised <= count and split >= until else entries[-1]
            if split >= until:
                return [], None
            after = split
        if not listed:
            return await self._between(after, until, count)
        entries, end = await self._between(after, until, count + len(listed))
        known = set(listed)
        entries = [entry for entry in entries if entry not in known]
        return entries[:count], entries[count - 1] if len(entries) > count else end

    async def _between(self, after: bytes, until: bytes, count: int) -> tuple[list[bytes], bytes | None]:
        if self.windows and not self.used_sql:
            entries, no_more = merge(self.windows, after, until, count)
            if entries or no_more:
                self.used_cache = True
                return entries, None if no_more else entries[-1]
        async with self.budget.slot(PATIENT, self.user):
            entries = await self.postgres.queries.candidates.page(self.user, after, count)
        self.used_sql = True
        del entries[bisect_left(entries, until) :]
        return entries, None if len(entries) < count else entries[-1]

    async def _filter(self, entries: list[bytes], max_bytes: int) -> tuple[bytes | None, bool]:
        """Return the last entry examined, unless all were, and whether the items have reached `max_bytes`."""
        codec, found = self.postgres.queries.layout.entries, self.found
        most = self.limit + 1 - len(found)
        posts = codec.post_ids(entries)
        rows, self.state, is_cut = await self.hydrate(Wanted(self.user, posts, most, max_bytes))
        earlier = set(codec.post_ids(found)) if found else ()  # a post's time can change between rounds
        for place, key, item in rows:
            entry = entries[place - 1]
            if codec.from_key(key) == entry and posts[place - 1] not in earlier:
                if len(found) == self.limit:
                    return next(reversed(found)), is_cut
                found[entry] = item
        stopped_early = len(rows) == most or (is_cut and rows[-1][0] < len(entries))
        return entries[rows[-1][0] - 1] if stopped_early else None, is_cut
