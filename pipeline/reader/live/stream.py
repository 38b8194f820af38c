"""One client's live feed. An event only prompts a query, so a stream sends exactly what a read would show."""

import asyncio
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from pipeline import metrics
from pipeline.domain.ids import Id
from pipeline.errors import Unavailable
from pipeline.reader.live.buffers import WRITE_BYTES
from pipeline.reader.live.event_log import Event
from pipeline.reader.live.loader import Items
from pipeline.reader.live.queries import NEWEST, LiveQueries
from pipeline.reader.live.resume_tokens import Position, ResumeToken, later, offset_in
from pipeline.reader.live.seen import SeenPosts

MAX_WAITING = 10_000  # events; a stream that is further behind is ended, and its client resumes
MAX_SEEN = 2 * NEWEST
_AT_ONCE = 50
_NOTHING_SEEN, _NOT_SAVED = 0, -1


class Update(NamedTuple):
    """One server-sent event, with the token from which a client resumes after it."""

    name: Literal["post", "removed", "reset"]
    data: bytes
    token: ResumeToken


class Stream:
    """Turns the events that wait for one client into updates.

    It reports a removal only for a post in `seen`, which are those that the user was found to be allowed to see. Once a
    post is gone, nothing else can tell whether the user ever was.
    """

    def __init__(self, queries: LiveQueries, user: Id, position: Position, *, ids_only: bool) -> None:
        self.user, self.position = user, position
        self.gap_epoch = 0  # of the latest gap that the client knows of
        self._due_gap_epoch = 0  # of the latest gap that it must be told of
        self.seen = SeenPosts(queries.post_ids)
        self.waiting: deque[Event] = deque()
        self.busy = self.opening = True
        self.ended = False
        self.on_end: Callable[[], None] = lambda: None
        self.wake = asyncio.Event()
        self._queries, self._ids_only, self._seen_digest = queries, ids_only, _NOTHING_SEEN
        self._post_limit = 1  # for one load; it grows while posts turn out to be small

    @property
    def token(self) -> ResumeToken:
        return ResumeToken(self._seen_digest, self.position, self.gap_epoch)

    @property
    def has_work(self) -> bool:
        return bool(self.waiting) or self._due_gap_epoch > self.gap_epoch

    def needs_reset(self, gap_epoch: int) -> bool:
        """Return whether the stream has yet to learn of this gap."""
        return not self.opening and gap_epoch > max(self.gap_epoch, self._due_gap_epoch)

    def reset(self, gap_epoch: int) -> None:
        """Make `reset` the next update, unless the client already knows of this gap."""
        self._due_gap_epoch = max(self._due_gap_epoch, gap_epoch)
        self.offer(())

    def offer(self, events: Sequence[Event]) -> None:
        self.waiting.extend(events)
        self.busy = True
        self.wake.set()

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self.on_end()

    def drop(self) -> None:
        """End the stream because its client is too slow."""
        if not self.ended:
            metrics.STREAMS_DROPPED.inc()
            self.end()

    async def restore_seen(self, seen_digest: int) -> bool:
        """Load the user's saved seen posts. Return whether they include those that a resume token's digest covers."""
        self.seen = SeenPosts(self._queries.post_ids, await self._queries.load_seen(self.user))
        return seen_digest == _NOTHING_SEEN or seen_digest in map(_digest_of, self.seen)

    async def see_newest(self) -> None:
        """Add the feed's newest posts to `seen`, since the client may have read them in a page."""
        for post in await self._queries.newest(self.user):
            self.seen.add(post)
        await self._save()

    async def next_updates(self) -> list[Update]:
        """Return the next few updates. During an outage it returns none, and the client stays connected."""
        try:
            if (due := self._due_gap_epoch) > self.gap_epoch:
                await self.see_newest()  # the client is about to read posts for which no event came
                self.gap_epoch = due
                return [Update("reset", b"{}", self.token)]
            events, posts = self._peek()
            if any(each.kind == "follow" for each in events):
                await self.see_newest()
                events, posts = self._peek(len(events))
            items = await self._queries.items(self, list(posts), ids_only=self._ids_only)
        except Unavailable:
            await asyncio.sleep(1)
            return []
        updates = []
        for event in events[: min((index for post, index in posts.items() if post not in items), default=None)]:
            self.waiting.popleft()
            if not self._has_passed(event):
                updates.append((self._update_for(event, items), self._pass(event)))
        if largest := max((len(item) for item in items.values() if item), default=0):
            await self._save()
        self._post_limit = max(1, min(2 * self._post_limit, _AT_ONCE, WRITE_BYTES // (largest or 1)))
        return [
            Update(*what, ResumeToken(self._seen_digest, position, self.gap_epoch))
            for what, position in updates
            if what
        ]

    def _peek(self, limit: int = _AT_ONCE) -> tuple[list[Event], dict[Id, int]]:
        """Return the next events, and the posts to check, each with the index of the first event that needs it."""
        events: list[Event] = []
        posts: dict[Id, int] = {}
        for event in islice(self.waiting, limit):
            matters = event.kind == "post" or (event.kind == "removed" and event.subject in self.seen)
            if matters and event.subject not in posts and not self._has_passed(event):
                if len(posts) == self._post_limit:
                    break
                posts[event.subject] = len(events)
            events.append(event)
        return events, posts

    def _update_for(self, event: Event, items: Items) -> tuple[Literal["post", "removed"], bytes] | None:
        post, item = event.subject, items.get(event.subject)
        if event.kind == "post" and item and not self.seen.was_sent(post):
            self.seen.add(post, sent=True)
            return "post", item
        if event.kind == "removed" and not item and post in self.seen:
            self.seen.mark_unsent(post)
            return "removed", f'{{"id":"{post}"}}'.encode()
        return None

    def _has_passed(self, event: Event) -> bool:
        return event.offset < offset_in(self.position, event.partition)

    def _pass(self, event: Event) -> Position:
        self.position = later(self.position, (0,) * event.partition + (event.offset + 1,))
        return self.position

    async def _save(self) -> None:
        if len(self.seen) > MAX_SEEN + (_AT_ONCE if self.waiting else 0):
            self.seen.trim(MAX_SEEN, {each.subject for each in self.waiting if each.kind == "removed"})
        if self.seen:
            is_saved = await self._queries.save_seen(self.user, self.seen.pack(MAX_SEEN))
            self._seen_digest = _digest_of(self.seen.newest()) if is_saved else _NOT_SAVED


def _digest_of(post: Id) -> int:
    return zlib.crc32(str(post).encode()) + 1
