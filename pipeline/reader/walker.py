"""Walking a feed over windows of the present epoch, and saying where the page came from."""

import time
from typing import NamedTuple

from pipeline import metrics
from pipeline.domain.cursors import Span
from pipeline.domain.entries import END, START
from pipeline.domain.ids import Id
from pipeline.reader.budget import Budget, ByteBudget
from pipeline.reader.hydrator import Hydrator
from pipeline.reader.page import Source
from pipeline.reader.sources import SourceCache, Sources
from pipeline.reader.walk import Walk
from pipeline.stores.postgres.hydration import MAX_PAGE_BYTES
from pipeline.stores.postgres.store import PostgresStore
from pipeline.stores.redis.cached_lists import CachedLists

_MAX_HINTS = 10_000
_SKIP_CACHE_SECONDS = 10
_NO_WINDOWS = Sources([])


class Hint(NamedTuple):
    """How a user's last first page went, if many of its entries were hidden. It affects only the next one's cost."""

    hidden: int = 0
    skip_cache_until: float = 0  # set when even a deep window held too little that the user may see
    max_cached_limit: int = 0  # the largest page that it could fill


_NO_HINT = Hint()


class Walker:
    """`hydrators` is keyed by whether only ids are wanted."""

    def __init__(
        self,
        postgres: PostgresStore,
        lists: CachedLists,
        budget: Budget,
        memory: ByteBudget,
        hydrators: dict[bool, Hydrator],
    ) -> None:
        self._postgres, self._lists, self._budget, self._memory, self._hydrators = (
            postgres,
            lists,
            budget,
            memory,
            hydrators,
        )
        self._sources = SourceCache(self._postgres, self._lists, budget)
        self._hints: dict[Id, Hint] = {}  # least recently used first

    async def walk(
        self, user: Id, span: Span, limit: int, *, ids_only: bool = False, max_bytes: int = MAX_PAGE_BYTES
    ) -> tuple[Walk, Source]:
        """Hydration returns the epoch, so a window is found to be outdated only after its first use."""
        at_top = span.after == START
        is_first_page = at_top and span.until == END
        hint = self._hints.get(user, _NO_HINT) if is_first_page else _NO_HINT
        wanted = limit if at_top else -1
        if span.needs_sql or (time.monotonic() < hint.skip_cache_until and limit > hint.max_cached_limit):
            sources = _NO_WINDOWS
        else:
            sources = await self._sources.open(user, wanted=wanted)
        rebuilt, tries = sources.rebuilt, 0
        while True:
            hydrate = self._hydrators[ids_only].ask
            walk = Walk(
                self._postgres, self._budget, self._memory, hydrate, user, limit, max_bytes, sources.windows, span
            )
            await walk.run(span, hint.hidden)
            self._sources.rules_match = walk.state.rules == self._postgres.queries.layout.rules
            is_outdated = bool(walk.windows) and min([window.epoch for window in walk.windows]) < walk.state.epoch
            tries += 1
            # No later refresh brings what the continuation of one leaves out, so that is never served stale.
            if not is_outdated or (tries > 1 and span.split == START):
                break
            walk.found.clear()
            sources = (
                await self._sources.open(user, wanted=wanted, epoch=walk.state.epoch) if tries == 1 else _NO_WINDOWS
            )
            rebuilt |= sources.rebuilt
        if is_first_page and (hint is not _NO_HINT or walk.examined - len(walk.found) > limit // 2):
            self._remember(user, hint._replace(hidden=walk.examined - len(walk.found)))
        if walk.used_sql and walk.windows:
            metrics.PAGES_PAST_CAP.inc()
            if at_top and not is_outdated:
                await self._make_room(walk)
        if walk.used_cache and (is_outdated or walk.state.is_behind):
            return walk, "stale"
        return walk, "rebuilt" if rebuilt else "database" if walk.used_sql else "cache"

    async def _make_room(self, walk: Walk) -> None:
        """If hidden entries are what sent the top of a feed to SQL, have the windows that ran out rebuilt deep."""
        cap = self._lists.cap
        if walk.hidden_in_cache < cap // 2:
            return
        if min(walk.windows, key=lambda window: window.floor).can_deepen(cap):
            await self._sources.deepen(walk.user, walk.rest.after if walk.rest else END)
        else:
            self._remember(walk.user, Hint(0, time.monotonic() + _SKIP_CACHE_SECONDS, walk.found_in_cache))

    def _remember(self, user: Id, hint: Hint) -> None:
        self._hints.pop(user, None)
        if hint.hidden or hint.skip_cache_until > time.monotonic():
            self._hints[user] = hint
            if len(self._hints) > _MAX_HINTS:
                del self._hints[next(iter(self._hints))]
