"""Walking a feed over windows of the present epoch, and saying where the page came from."""

from pipeline import metrics
from pipeline.reader.budget import Budget
from pipeline.reader.hydrator import Hydrator
from pipeline.reader.page import Source
from pipeline.reader.sources import SourceCache, Sources
from pipeline.reader.walk import Walk
from pipeline.rules.cursor import Span
from pipeline.rules.entries import START
from pipeline.rules.ids import Id
from pipeline.stores.backend import Backend


class Walker:
    """`hydrators` is keyed by whether only ids are wanted."""

    def __init__(self, backend: Backend, budget: Budget, hydrators: dict[bool, Hydrator]) -> None:
        self._backend, self._budget, self._hydrators = backend, budget, hydrators
        self._sources = SourceCache(backend, budget)

    async def walk(self, user: Id, span: Span, limit: int, *, ids_only: bool = False) -> tuple[Walk, Source]:
        """Hydration returns the epoch, so a window is found to be outdated only after its first use."""
        wanted = limit if span.after == START else -1
        sources = await self._sources.open(user, wanted=wanted)
        walk, rebuilt = await self._over(sources, user, span, limit, ids_only), sources.rebuilt
        if epoch := _missed_epoch(walk):
            sources = await self._sources.open(user, wanted=wanted, epoch=epoch)
            walk, rebuilt = await self._over(sources, user, span, limit, ids_only), rebuilt or sources.rebuilt
            epoch = _missed_epoch(walk)
        if walk.used_sql and walk.windows:
            metrics.PAGES_PAST_CAP.inc()
        if walk.used_cache and walk.last and (epoch or walk.last.state.is_behind):
            return walk, "stale"
        return walk, "rebuilt" if rebuilt else "database" if walk.used_sql else "cache"

    async def _over(self, sources: Sources, user: Id, span: Span, limit: int, ids_only: bool) -> Walk:
        walk = Walk(self._backend, self._budget, self._hydrators[ids_only].ask, user, limit, sources.windows, span)
        await walk.run()
        if walk.last:
            self._sources.rules_match = walk.last.state.rules == self._backend.layout.rules
        return walk


def _missed_epoch(walk: Walk) -> int:
    """The present epoch, if any of the walk's windows is from before it."""
    if walk.last and walk.windows and min([window.epoch for window in walk.windows]) < walk.last.state.epoch:
        return walk.last.state.epoch
    return 0
