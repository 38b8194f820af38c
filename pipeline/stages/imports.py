"""The `imports` stage: old posts and doubtful edits enter feeds silently, behind every live post.

Many posts by one author are one job, which copies that author's newest posts into the followers' feeds, as a follow
does. A few are delivered one by one, which is cheaper for Redis.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pipeline.domain.batches import grouped
from pipeline.domain.cached_list import fill_size
from pipeline.domain.ids import Id
from pipeline.stages import deliver
from pipeline.stages.stage import Stage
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
    author: Id
    first: Id
    last: Id
    message: AuthorImported


Job = _Post | _Copy | deliver.Job


class _SlowFanOut(deliver.Bulk):
    topic = Topic.IMPORTS

    def steps_at_once(self) -> int:
        return 1


class Imports(Stage[Job]):
    def set_up(self) -> None:
        self._fan_out = _SlowFanOut(self.name, self.backend, self.out, replaying=self.replaying)

    def decode(self, record: Record) -> Job:
        message = _decode(record.value)
        if isinstance(message, Chunk):
            return self._fan_out.decode(record)
        author = self.user_ids.parse(message.author_id, "author id")
        if isinstance(message, AuthorImported):
            return _Copy(author, *self.follower_range(message.first, message.last), message)
        return _Post(author, self.post_ids.parse(message.post_id, "post id"), message.at)

    async def handle(self, items: Sequence[Job]) -> None:
        """Modes are read before posts, so a feed that is built after a change of mode finds the posts either way."""
        chunks, everyone = [job for job in items if isinstance(job, deliver.Job)], self.follower_range(None, None)
        copies = [job for job in items if isinstance(job, _Copy)]
        by_author = grouped((job.author, job) for job in items if isinstance(job, _Post))
        standings = await self.backend.audiences.standings(
            list(by_author), followers=self.settings.chunk_size + 1, writes=0, posts=0, count_pulled=False
        )
        for author, jobs in by_author.items():
            posts, (pulled, _, size, _) = {job.post: job.at for job in jobs}, standings[author]
            if pulled or len(posts) > _MAX_DELIVERED_SINGLY:
                await self._copy(_Copy(author, *everyone, AuthorImported(author_id=str(author), at=jobs[0].at)), pulled)
                continue
            for post, at in posts.items():
                chunk = Chunk(post_id=str(post), announce=False, size=size, at=at)
                chunks.append(deliver.Job(Range(post, *everyone), chunk))
        await self._fan_out.handle(chunks)
        for copy in copies:
            await self._copy(copy, timeline_only=False)

    async def _copy(self, job: _Copy, timeline_only: bool) -> None:
        """An audience of several chunks is cut into ranges for every worker to share, as in the bulk lane."""
        backend, is_whole = self.backend, job.message.last is None
        (newest,) = await backend.candidates.timelines([job.author], fill_size(self.settings.feed_cap))
        if is_whole:
            await backend.writes.merge([(Kind.TIMELINE, [job.author], newest.fill)])
        if timeline_only:
            return
        ranges, is_first = [], True
        async for page in backend.audiences.pages(job.author, job.first, job.last, self.settings.chunk_size):
            if is_whole and not is_first:
                ranges.append(msgspec.structs.replace(job.message, first=str(page[0]), last=str(page[-1])))
            else:
                await backend.writes.merge([(Kind.FEED, await backend.writes.existing(Kind.FEED, page), newest.fill)])
            is_first = False
        await self.out.send([each.to(Topic.IMPORTS) for each in ranges])
