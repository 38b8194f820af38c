"""Reading the top of a feed, together with the cursor for the next refresh. `rules.refresh` has the reasoning."""

from pipeline.domain import cursors, refresh
from pipeline.domain.cursors import Span
from pipeline.domain.entries import END, EntryCodec
from pipeline.domain.ids import Id
from pipeline.reader.page import Source
from pipeline.reader.walk import Walk
from pipeline.reader.walker import Walker


class Refresher:
    """`delivered_until` must be older than every cached list that a read which starts now can be given."""

    def __init__(self, walker: Walker, entries: EntryCodec, delivered_until: int) -> None:
        self._walker, self._entries = walker, entries
        self.delivered_until = delivered_until

    async def walk(
        self, user: Id, span: Span, limit: int, newer_than: str | None, *, ids_only: bool, max_bytes: int
    ) -> tuple[Walk, Source, str | None]:
        """Return the first page of `span`, where it came from, and its `newest_cursor`."""
        delivered_until = self.delivered_until
        walk, source = await self._walker.walk(user, span, limit, ids_only=ids_only, max_bytes=max_bytes)
        if newer_than is None:
            if not walk.found:
                return walk, source, None
            span = Span(until=walk.rest.after if walk.rest else END)
        given, bound, now = [*span.listed, *walk.found], span.until, walk.state.now
        if given and source != "stale":
            bound = refresh.risen_bound(span, min(given), delivered_until, self._entries)
        if newer_than is not None:
            if walk.rest:
                promised, now = await self._promise_the_rest(walk, walk.rest, bound)
                given += promised
            if len(given) == len(span.listed) and not (given and given[-1] >= bound):
                return walk, source, newer_than
        return walk, source, cursors.encode(refresh.next_refresh(span, bound, sorted(given), now, self._entries))

    async def _promise_the_rest(self, walk: Walk, rest: Span, bound: bytes) -> tuple[list[bytes], int]:
        """Fix which posts above `bound` the later pages bring. Returns their entries, and when they were seen."""
        if rest.after >= bound:
            walk.rest = refresh.continuation(rest, rest.after, ())
            return [], walk.state.now
        with walk.reserved():
            ahead, _ = await self._walker.walk(walk.user, rest._replace(until=bound), cursors.MAX_LISTED, ids_only=True)
        if ahead.refusal:
            raise ahead.refusal
        promised = list(ahead.found)
        walk.rest = refresh.continuation(rest, ahead.rest.after if ahead.rest else bound, promised)
        return promised, ahead.state.now
