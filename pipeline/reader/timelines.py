"""The process's cache of pulled authors' timelines, which every one of their followers reads."""

import asyncio
import time
from contextlib import suppress

from pipeline.domain.batches import slices
from pipeline.domain.cached_list import CachedList
from pipeline.domain.entries import END
from pipeline.domain.ids import Id
from pipeline.errors import Overloaded
from pipeline.reader.budget import BRIEF, PATIENT, Budget
from pipeline.stores.building import build_timelines
from pipeline.stores.postgres.store import PostgresStore
from pipeline.stores.redis.cached_lists import CachedLists
from pipeline.stores.redis.writes import pulled_authors

_FRESH_SECONDS = 0.9  # from the start of the fetch
_BUILT_AT_ONCE = 100
_DEEPENED_AT_ONCE = 4

# Stands in for a timeline that there was no budget to build. Its epoch makes the page `stale`.
_MISSING = CachedList(b"", complete=True, epoch=0, floor=END, entries=[])


class Timelines:
    """Everything cached expires together, so a read checks one clock however many authors it merges."""

    def __init__(self, postgres: PostgresStore, lists: CachedLists, budget: Budget) -> None:
        self._postgres, self._lists, self._budget = postgres, lists, budget
        self._cached: dict[bytes, CachedList] = {}
        self._loading: dict[int, dict[bytes, asyncio.Task[dict[bytes, CachedList]]]] = {}  # by epoch
        self._expires = 0.0

    async def get(self, authors: list[bytes], epoch: int) -> list[CachedList]:
        """Timelines from before `epoch` are rebuilt, budget permitting."""
        now = time.monotonic()
        if now >= self._expires:
            self._cached, self._loading, self._expires = {}, {}, now + _FRESH_SECONDS
        cached = self._cached
        if not epoch:
            with suppress(KeyError):
                return [cached[author] for author in authors]
        found = {author: cached[author] for author in authors if author in cached and cached[author].epoch >= epoch}
        for task in self._loads([author for author in authors if author not in found], epoch):
            found |= await asyncio.shield(task)
        return [found[author] for author in authors]

    async def deepen(self, members: list[bytes], position: bytes) -> None:
        """Rebuild deep the few timelines that end furthest above `position`."""
        cap, windows = self._lists.cap, await self.get(members, 0)
        short = sorted(
            (window.floor, member)
            for member, window in zip(members, windows, strict=True)
            if window.floor <= position and window.can_deepen(cap)
        )
        for _, member in short[:_DEEPENED_AT_ONCE]:
            (author,) = pulled_authors([member], self._postgres.queries.layout.user_ids)
            if (seen := (await self._fetch([author]))[author]) and seen.can_deepen(cap):
                await self._build({author: seen}, deep=True)
            self._cached.pop(member, None)

    def _loads(self, authors: list[bytes], epoch: int) -> set[asyncio.Task[dict[bytes, CachedList]]]:
        """One load in flight for each author. One that was begun for another epoch may bring an older window."""
        cached, loading = self._cached, self._loading.setdefault(epoch, {})

        async def load(new: list[bytes]) -> dict[bytes, CachedList]:
            try:
                windows = await self._load(new, epoch)
                cached.update(windows)
                return windows
            finally:
                for author in new:
                    del loading[author]

        if new := [author for author in authors if author not in loading]:
            task = asyncio.ensure_future(load(new))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            loading.update(dict.fromkeys(new, task))
        return {loading[author] for author in authors}

    async def _load(self, members: list[bytes], epoch: int) -> dict[bytes, CachedList]:
        authors = pulled_authors(members, self._postgres.queries.layout.user_ids)
        windows = await self._fetch(authors)
        wanting = [
            author
            for author, window in windows.items()
            if not (window and window.complete) or window.epoch < epoch or window.is_thin(self._lists.cap)
        ]
        with suppress(Overloaded):
            for some in slices(wanting, _BUILT_AT_ONCE):
                await self._build({author: windows[author] for author in some})
                windows |= await self._fetch(list(some))
        usable = [window if window and window.complete else _MISSING for window in windows.values()]
        return dict(zip(members, usable, strict=True))

    async def _fetch(self, authors: list[Id]) -> dict[Id, CachedList | None]:
        return dict(zip(authors, await self._lists.timelines(authors), strict=True))

    async def _build(self, seen: dict[Id, CachedList | None], *, deep: bool = False) -> None:
        async with self._budget.slot(BRIEF if all(seen.values()) else PATIENT, ("timelines", *seen)):
            await build_timelines(self._postgres, self._lists, seen, deep=deep)
