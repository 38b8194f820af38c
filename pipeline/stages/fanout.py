"""The `deliver` and `bulk` stages, which write pushed posts into followers' feeds.

A chunk is a post and a range of its author's followers. A post starts as one chunk whose range has open ends. Whatever
does not fit in that chunk goes to `bulk`, which cuts it into closed ranges for all workers to share. A closed range is
never cut again, so `wait` knows when the work ends.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pipeline import metrics
from pipeline.concurrency import for_each
from pipeline.domain.batches import by_weight
from pipeline.domain.cached_list import Fill
from pipeline.domain.entries import END
from pipeline.domain.ids import Id
from pipeline.priority import should_hold_back, yield_to_urgent_work
from pipeline.stages.announcing import Announcement, announce
from pipeline.stages.handler import CacheHandler, seconds_since
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.audiences import Delivery, Range
from pipeline.stores.redis.keys import Kind
from pipeline.stores.redis.writes import Addition, CacheWrites
from schemas.messages import Chunk, Decoder
from schemas.topics import Outgoing, Topic

_decode = Decoder[Chunk](Chunk)

_FOLLOWERS_PER_STEP = 5000
_STEPS_AT_ONCE = 5  # some wait on Postgres or Kafka while another keeps Redis busy
_STEPS_WHILE_HOLDING_BACK = 2  # an ordinary post's Redis call waits behind one call of each step


class Job(NamedTuple):
    range: Range
    chunk: Chunk


class Placement(NamedTuple):
    """A post to be added to some feeds or timelines. `is_new` says that none of them can hold it yet."""

    kind: Kind
    owners: Sequence[Id]
    post: Delivery
    is_new: bool = False


class Deliver(CacheHandler[Job]):
    """Writes a post to the first chunk of its audience, which for an ordinary author is all of it."""

    name = "deliver"

    def decode(self, record: Record) -> Job:
        chunk = _decode(record.value)
        first, last = self.follower_range(chunk.first, chunk.last)
        return Job(Range(self.post_ids.parse(chunk.post_id, "post id"), first, last), chunk)

    async def handle(self, items: Sequence[Job]) -> None:
        size = self.settings.chunk_size
        steps = by_weight(items, lambda job: min(max(job.chunk.size, 10), size), _FOLLOWERS_PER_STEP)
        await for_each(steps, self._deliver, self.steps_at_once())

    def steps_at_once(self) -> int:
        return _STEPS_WHILE_HOLDING_BACK if should_hold_back() else _STEPS_AT_ONCE

    async def pass_on(self, job: Job, author: Id) -> list[Outgoing]:
        """Return the records that hand over the rest of an audience that does not fit in one chunk."""
        return [job.chunk.to(Topic.BULK)]

    async def _deliver(self, jobs: list[Job]) -> None:
        size = self.settings.chunk_size
        while jobs:
            await yield_to_urgent_work()
            posts = await self.queries.audiences.deliveries([job.range for job in jobs], size + 1)
            found = [(job, post) for job, post in zip(jobs, posts, strict=True) if post]
            announcements = await self._write(found)
            announcements += [  # a new post that was withdrawn on its way, which `announce` holds until it returns
                Announcement(job.range.post, "pushed")
                for job, post in zip(jobs, posts, strict=True)
                if not post and job.chunk.announce and job.chunk.first is None
            ]
            records = await announce(self.queries, self.settings.namespace, announcements, replaying=self.replaying)
            jobs = []
            for job, post in found:
                if len(post.followers) > size:
                    start = post.followers[size]
                    rest = Job(job.range._replace(first=start), replace(job.chunk, first=str(start)))
                    if job.chunk.last is None:
                        records += await self.pass_on(rest, post.author)
                    else:  # a closed range that has gained followers since it was cut
                        jobs.append(rest)
            await self.send(records)

    async def _write(self, found: list[tuple[Job, Delivery]]) -> list[Announcement]:
        size = self.settings.chunk_size
        feeds = [
            Placement(Kind.FEED, post.followers[:size], post, job.chunk.announce and not self.replaying)
            for job, post in found
        ]
        timelines = [Placement(Kind.TIMELINE, [post.author], post) for job, post in found if job.chunk.first is None]
        reached = (await place(self.cache, feeds + timelines))[: len(feeds)]
        metrics.FEED_INSERTS.labels(self.name).inc(sum(map(len, reached)))
        delay, announcements = metrics.COMMIT_TO_FEED.labels(self.name), []
        for (job, _), users in zip(found, reached, strict=True):
            delay.observe(seconds_since(job.chunk.at))
            if job.chunk.announce:
                announcements.append(Announcement(job.range.post, "pushed" if job.chunk.first is None else None, users))
        return announcements


class Bulk(Deliver):
    """Cuts a large audience into ranges, sends them to its own topic, and writes each range as it comes back."""

    name = "bulk"
    topic = Topic.BULK

    async def pass_on(self, job: Job, author: Id) -> list[Outgoing]:
        pages = self.queries.audiences.pages(author, job.range.first, job.range.last, self.settings.chunk_size)
        return [
            replace(job.chunk, first=str(page[0]), last=str(page[-1]), size=len(page)).to(self.topic)
            async for page in pages
        ]


async def place(cache: CacheWrites, placements: Sequence[Placement]) -> list[list[Id]]:
    """Add posts to cached lists, and return for each placement the owners whose list now holds the post.

    A post that is dated far ahead is not stored. Its lists expire early instead, and are rebuilt before it is due.
    A new post with an old date mostly falls below the lists' floors, so it is added like an old one.
    """
    await cache.merge(
        (kind, owners, Fill([], END, post.expires_ms)) for kind, owners, post, _ in placements if post.expires_ms
    )
    return await cache.push(
        [
            Addition(kind, () if post.expires_ms else owners, post.entry, is_new and post.is_of_today)
            for kind, owners, post, is_new in placements
        ]
    )
