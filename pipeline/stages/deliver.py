"""The `deliver` and `bulk` stages: chunks go into followers' feeds.

A post starts as one chunk with open ends. What does not fit goes to the bulk lane, which cuts it into
closed ranges for every worker to share. A closed range is never cut again, so `wait` has an end.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pipeline import metrics
from pipeline.concurrency import for_each
from pipeline.domain.batches import by_weight
from pipeline.domain.ids import Id
from pipeline.priority import should_hold_back, yield_to_urgent_work
from pipeline.stages.announcing import News, announce
from pipeline.stages.placing import Placement, place
from pipeline.stages.stage import Stage, seconds_since
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.audiences import Delivery, Range
from pipeline.stores.redis.keys import Kind
from schemas.messages import Chunk, Decoder
from schemas.topics import Outgoing, Topic

_decode = Decoder[Chunk](Chunk)
_FOLLOWERS_A_STEP = 5000
_STEPS_AT_ONCE = 5  # some wait on Postgres or Kafka while another keeps Redis busy
_STEPS_HOLDING_BACK = 2  # an ordinary post's Redis call waits behind one of each step


class Job(NamedTuple):
    range: Range
    chunk: Chunk


class Deliver(Stage[Job]):
    def decode(self, record: Record) -> Job:
        chunk = _decode(record.value)
        first, last = self.follower_range(chunk.first, chunk.last)
        return Job(Range(self.post_ids.parse(chunk.post_id, "post id"), first, last), chunk)

    async def handle(self, items: Sequence[Job]) -> None:
        size = self.settings.chunk_size
        steps = by_weight(items, lambda job: min(max(job.chunk.size, 10), size), _FOLLOWERS_A_STEP)
        await for_each(steps, self._deliver, self.steps_at_once())

    def steps_at_once(self) -> int:
        return _STEPS_HOLDING_BACK if should_hold_back() else _STEPS_AT_ONCE

    async def pass_on(self, job: Job, author: Id) -> list[Outgoing]:
        """Hand over the rest of an audience that has outgrown one chunk."""
        return [job.chunk.to(Topic.BULK)]

    async def _deliver(self, jobs: list[Job]) -> None:
        size = self.settings.chunk_size
        while jobs:
            await yield_to_urgent_work()
            found = await self.backend.audiences.deliveries([job.range for job in jobs], size + 1)
            standing = [(job, post) for job, post in zip(jobs, found, strict=True) if post]
            missed = [job for job, post in zip(jobs, found, strict=True) if not post]
            news = await self._write(standing)
            news += [News(job.range.post, "pushed") for job in missed if job.chunk.announce and job.chunk.first is None]
            records = await announce(self.backend, news, replaying=self.replaying)
            jobs = []
            for job, post in standing:
                if len(post.followers) > size:
                    start = post.followers[size]
                    rest = Job(job.range._replace(first=start), msgspec.structs.replace(job.chunk, first=str(start)))
                    if job.chunk.last is None:
                        records += await self.pass_on(rest, post.author)
                    else:
                        jobs.append(rest)
            await self.out.send(records)

    async def _write(self, standing: list[tuple[Job, Delivery]]) -> list[News]:
        size = self.settings.chunk_size
        feeds = [
            Placement(Kind.FEED, post.followers[:size], post, job.chunk.announce and not self.replaying)
            for job, post in standing
        ]
        timelines = [Placement(Kind.TIMELINE, [post.author], post) for job, post in standing if job.chunk.first is None]
        reached = (await place(self.backend, feeds + timelines))[: len(feeds)]
        metrics.FEED_INSERTS.labels(self.name).inc(sum(map(len, reached)))
        delay, news = metrics.COMMIT_TO_FEED.labels(self.name), []
        for (job, _), users in zip(standing, reached, strict=True):
            delay.observe(seconds_since(job.chunk.at))
            if job.chunk.announce:
                news.append(News(job.range.post, "pushed" if job.chunk.first is None else None, users))
        return news


class Bulk(Deliver):
    topic = Topic.BULK

    async def pass_on(self, job: Job, author: Id) -> list[Outgoing]:
        pages = self.backend.audiences.pages(author, job.range.first, job.range.last, self.settings.chunk_size)
        return [
            msgspec.structs.replace(job.chunk, first=str(page[0]), last=str(page[-1]), size=len(page)).to(self.topic)
            async for page in pages
        ]
