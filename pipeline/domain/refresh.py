"""What a client must remember so that refreshing brings every new post once, in whatever order posts arrive.

Its `newest_cursor` is a span from the top of the feed down to a bound, less the entries that it has been given.
The bound starts at the end of its first page. It rises past a position once no post can still arrive below it,
which is what keeps the list of entries short.
"""

from bisect import bisect_left
from collections.abc import Sequence

from pipeline.domain.cursor import Span
from pipeline.domain.entries import START, EntryCodec, is_time
from pipeline.domain.ids import INTEGERS

LATE_COMMIT_SECONDS: float = 300  # how long after its date a post may commit


def risen_bound(span: Span, newest: bytes, delivered_until: int, entries: EntryCodec) -> bytes:
    """Return the bound for the next refresh, given the newest entry that the client has.

    It never passes that entry, since whatever is newer is always brought, however late it comes.
    """
    settled = delivered_until - int(LATE_COMMIT_SECONDS * 1e6)
    if settled <= INTEGERS.least or not is_time(settled - 1):
        return span.until
    if entries.timed:
        return min(span.until, max(newest, entries.encode(settled - 1, entries.ids.highest)))
    # An id says nothing of its time. But every id below the checkpoint had been drawn when that was seen.
    return min(span.until, span.checkpoint) if span.checkpoint and span.checkpoint_at < settled else span.until


def next_refresh(span: Span, bound: bytes, given: Sequence[bytes], now: int, entries: EntryCodec) -> Span:
    """Return the span that follows a refresh of `span`. `given` is sorted, and had all been seen by the time `now`."""
    listed = given[: bisect_left(given, bound)]
    if entries.timed or not listed:
        return Span(START, bound, START, listed)
    if START < span.checkpoint < bound:
        return Span(START, bound, START, listed, span.checkpoint, span.checkpoint_at)
    return Span(START, bound, START, listed, listed[0], now)


def continuation(rest: Span, split: bytes, promised: Sequence[bytes]) -> Span | None:
    """Return what is left of a refresh after its first page, or None if nothing is.

    The next refresh takes `promised` as given, so down to `split` the later pages bring exactly those. A post that
    arrives there meanwhile is left to the next refresh.
    """
    if not promised and split >= rest.until:
        return None
    return Span(rest.after, rest.until, split, (*promised, *rest.below(split).listed))
