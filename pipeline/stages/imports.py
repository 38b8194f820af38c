"""The `imports` stage, which adds old posts to feeds without announcing them, and behind every live post.

It also takes the updates that may be mere edits, since Debezium sent no old row to compare with. Many posts by one
author become one job, which copies that author's newest posts into the followers' feeds as a follow does. A few posts
are delivered one by one, which is cheaper for Redis.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.domain.batches import grouped
from pipeline.domain.cached_list import fill_size
from pipeline.domain.ids import Id
from pipeline.stages import fanout
from pipeline.stages.handler import CacheHandler
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.audiences import Range
from pipeline.stores.redis.keys import Kind
from schemas.messages import AuthorImported, Chunk, Decoder, PostChanged
from schemas.topics import Topic

_decode = Decoder[PostChanged | Chunk | AuthorImported](PostChanged | Chunk | AuthorImported)

_MAX_DELIVERED_SINGLY = 8


class _Post(NamedTuple):
    author: Id
    post: Id
    at: int


class _Copy(NamedTuple):
    """A job that copies an author's newest posts to the followers from `first` to `last`."""

    author: Id
    first: Id
    last: Id
    message: AuthorImported


Job = _Post | _Copy | fanout.Job


class _SlowFanOut(fanout.Bulk):
    name = "imports"
    topic = Topic.IMPORTS

    def steps_at_once(self) -> int:
        return 1


class Imports(CacheHandler[Job]):
    name = "imports"

    def set_up(self) -> None:
        self._fan_out = _SlowFanOut(self.settings, self.postgres, self.cache, self.sender, replaying=self.replaying)

    def decode(self, record: Record) -> Job:
        message = _decode(record.value)
        if isinstance(message, Chunk):
            return self._fan_out.decode(record)
        author = self.user_ids.parse(message.author_id, "author id")
        if isinstance(message, AuthorImported):
            return _Copy(author, *self.follower_range(message.first, message.last), message)
        return _Post(author, self.post_ids.parse(message.post_id, "post id"), message.at)

    async def handle(self, items: Sequence[Job]) -> None:
        chunks, everyone = [job for job in items if isinstance(job, fanout.Job)], self.follower_range(None, None)
        by_author = grouped((job.author, job) for job in items if isinstance(job, _Post))
        # Modes are read before posts, so a feed that is built after a change of mode finds the posts either way.
        stats = await self.queries.audiences.author_stats(
            list(by_author), followers=self.settings.chunk_size + 1, writes=0, posts=0, count_pulled=False
        )
        for author, jobs in by_author.items():
            posts, pulled = {job.post: job.at for job in jobs}, stats[author].pulled
            if pulled or len(posts) > _MAX_DELIVERED_SINGLY:
                message = AuthorImported(author_id=str(author), at=jobs[0].at)
                await self._copy(_Copy(author, *everyone, message), timeline_only=pulled)
                continue
            for post, at in posts.items():
                chunk = Chunk(post_id=str(post), announce=False, size=stats[author].followers, at=at)
                chunks.append(fanout.Job(Range(post, *everyone), chunk))
        await self._fan_out.handle(chunks)
        for job in items:
            if isinstance(job, _Copy):
                await self._copy(job, timeline_only=False)

    async def _copy(self, job: _Copy, *, timeline_only: bool) -> None:
        """Copy an author's newest posts. An audience of several chunks is cut into ranges for all workers to share."""
        is_whole_audience = job.message.last is None
        (newest,) = await self.queries.candidates.timelines([job.author], fill_size(self.settings.feed_cap))
        if is_whole_audience:
            await self.cache.merge([(Kind.TIMELINE, [job.author], newest.fill)])
        if timeline_only:
            return
        ranges, is_first = [], True
        async for page in self.queries.audiences.pages(job.author, job.first, job.last, self.settings.chunk_size):
            if is_whole_audience and not is_first:
                ranges.append(replace(job.message, first=str(page[0]), last=str(page[-1])))
            else:
                await self.cache.merge([(Kind.FEED, await self.cache.existing(Kind.FEED, page), newest.fill)])
            is_first = False
        await self.send([each.to(Topic.IMPORTS) for each in ranges])
