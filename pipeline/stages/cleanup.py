"""The `cleanup` stage: posts that left the feeds are announced, and their entries swept.

Sweeping only saves room and time. Reads hide a post from the moment of its commit.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.domain.batches import slices
from pipeline.domain.entries import is_time
from pipeline.domain.ids import Id
from pipeline.stages.stage import Stage
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.transactions import wait_until_visible
from pipeline.stores.redis.keys import Kind
from schemas.errors import BadRecord
from schemas.events import PostRemoved
from schemas.messages import Decoder, PostGone

_decode = Decoder[PostGone](PostGone)
_MARKS_A_STEP = 20_000


class Job(NamedTuple):
    """Without an author and an entry, the post's copies cannot be found, and are left for reads to filter."""

    post: Id
    author: Id | None
    entry: bytes | None
    message: PostGone


class Cleanup(Stage[Job]):
    def decode(self, record: Record) -> Job:
        message, entries = _decode(record.value), self.backend.layout.entries
        post = self.post_ids.parse(message.post_id, "post id")
        author = None if message.author_id is None else self.user_ids.parse(message.author_id, "author id")
        if not is_time(message.sorted_at or 0):
            raise BadRecord("`sorted_at` is not a time that Postgres can hold")
        placed = message.sorted_at is not None or not entries.timed
        return Job(post, author, entries.encode(message.sorted_at or 0, post) if placed else None, message)

    async def handle(self, items: Sequence[Job]) -> None:
        backend = self.backend
        await self._settle([job.post for job in items if not job.message.settled])
        await self._announce([job for job in items if job.message.announce])
        entries: dict[Id, set[bytes]] = {}
        for job in items:
            if job.author is not None and job.entry is not None:
                entries.setdefault(job.author, set()).add(job.entry)
        newest = await self._within_reach(entries)
        timelines = [([author], found) for author, found in newest.items()]
        await backend.writes.remove(Kind.TIMELINE, timelines, backend.rereads.held_by_timelines)
        for author in newest.keys() - await backend.ledger.pulled_among(list(newest)):
            await self._unpush(author, newest[author])

    async def _settle(self, posts: list[Id]) -> None:
        """If such a post still stands, its deletion may only be invisible as yet."""
        backend = self.backend
        if posts and any(row.candidate for row in (await backend.rereads.posts(posts)).values()):
            await wait_until_visible(backend.db, backend.sql.state, [None])

    async def _within_reach(self, entries: dict[Id, set[bytes]]) -> dict[Id, list[bytes]]:
        """An entry behind a full window of its author's newer posts has been trimmed from every window."""
        cap = self.settings.feed_cap
        recent = await self.backend.candidates.timelines(list(entries), cap)
        reached = {
            author: sorted(entry for entry in found if entry < built.fill.floor)[:cap]
            for (author, found), built in zip(entries.items(), recent, strict=True)
        }
        return {author: found for author, found in reached.items() if found}

    async def _announce(self, jobs: list[Job]) -> None:
        rows = await self.backend.rereads.posts([job.post for job in jobs])
        gone = [job.message for job in jobs if job.post not in rows or not rows[job.post].candidate]
        events = [PostRemoved(each.post_id, each.author_id, each.at) for each in gone]
        await self.out.send([event.record(self.settings.namespace) for event in events])

    async def _unpush(self, author: Id, entries: list[bytes]) -> None:
        backend, users = self.backend, self.user_ids
        async for page in backend.audiences.pages(author, users.lowest, users.highest, self.settings.chunk_size):
            active = await backend.writes.existing(Kind.FEED, page)
            for some in slices(active, max(1, _MARKS_A_STEP // len(entries))):
                await backend.writes.remove(Kind.FEED, [(some, entries)], backend.rereads.held_by_feeds)
