"""The `backfill` stage: feeds and pull lists catch up with follows, unfollows and changes of mode."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pipeline.precedence import give_way
from pipeline.rules.ids import Id
from pipeline.rules.window import fill_size
from pipeline.stages.stage import Stage
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.rereads import Follow
from pipeline.stores.redis.keys import Kind
from pipeline.stores.redis.writes import Pair, pull_member
from schemas.events import FeedChanged
from schemas.messages import AuthorPulled, Decoder, FollowChanged
from schemas.topics import Outgoing, Topic

_decode = Decoder[FollowChanged | AuthorPulled](FollowChanged | AuthorPulled)

Readers = dict[Id, list[Id]]  # by author


class Job(NamedTuple):
    """For a follow, `first` and `last` are both its user."""

    author: Id
    first: Id
    last: Id
    message: FollowChanged | AuthorPulled


class Backfill(Stage[Job]):
    def decode(self, record: Record) -> Job:
        message, users = _decode(record.value), self.user_ids
        author = users.parse(message.author_id, "author id")
        if isinstance(message, FollowChanged):
            user = users.parse(message.user_id, "user id")
            return Job(author, user, user, message)
        first, last = self.follower_range(message.first, message.last)
        return Job(author, first, last, message)

    async def handle(self, items: Sequence[Job]) -> None:
        records = await self._follows([job for job in items if isinstance(job.message, FollowChanged)])
        for job in items:
            if isinstance(job.message, AuthorPulled):
                records += await self._list_as_pulled(job, job.message)
        await self.out.send(records)

    async def _list_as_pulled(self, job: Job, message: AuthorPulled) -> list[Outgoing]:
        """A whole audience is cut into ranges for every worker to share, as in the bulk lane."""
        ranges = []
        async for page in self.backend.audiences.pages(job.author, job.first, job.last, self.settings.chunk_size):
            if message.last is None:
                ranges.append(msgspec.structs.replace(message, first=str(page[0]), last=str(page[-1])))
            else:
                await self.backend.writes.push([(Kind.PULL_LIST, page, pull_member(job.author))])
        return [each.to(Topic.BACKFILL) for each in ranges]

    async def _follows(self, jobs: list[Job]) -> list[Outgoing]:
        if not jobs:
            return []
        pairs = list({(job.first, job.author) for job in jobs})
        follows = dict(zip(pairs, await self.backend.rereads.follows(pairs), strict=True))
        active = set(await self.backend.writes.existing(Kind.FEED, list({user for user, _ in pairs})))
        pushed: Readers = {}
        pulled: Readers = {}
        left: Readers = {}
        for (user, author), follow in follows.items():
            if user in active:
                group = left if not follow.counts else pulled if follow.pulled else pushed
                group.setdefault(author, []).append(user)
        await self._merge(pushed, pulled)
        await self._unmerge(left)
        await give_way()
        return [event for job in jobs for event in self._events(job, follows[job.first, job.author])]

    async def _merge(self, pushed: Readers, pulled: Readers) -> None:
        """The posts are read after the mode: if it changes between, its own job finds these followers."""
        writes = self.backend.writes
        await writes.push([(Kind.PULL_LIST, users, pull_member(author)) for author, users in pulled.items()])
        if pushed:
            recent = await self.backend.candidates.timelines(list(pushed), fill_size(self.settings.feed_cap))
            await writes.merge(
                (Kind.FEED, users, built.fill) for users, built in zip(pushed.values(), recent, strict=True)
            )

    async def _unmerge(self, left: Readers) -> None:
        if not left:
            return
        backend = self.backend
        recent = await backend.candidates.timelines(list(left), self.settings.feed_cap)
        posts = [(users, built.fill.entries) for users, built in zip(left.values(), recent, strict=True)]
        await backend.writes.remove(Kind.FEED, posts, backend.rereads.held_by_feeds)
        authors = [(users, [pull_member(author)]) for author, users in left.items()]
        await backend.writes.remove(Kind.PULL_LIST, authors, self._still_followed)

    async def _still_followed(self, marked: list[Pair]) -> set[Pair]:
        pairs = [(user, self.user_ids.parse(member.decode())) for user, member in marked]
        follows = await self.backend.rereads.follows(pairs)
        return {pair for pair, follow in zip(marked, follows, strict=True) if follow.counts}

    def _events(self, job: Job, follow: Follow) -> list[Outgoing]:
        message = job.message
        if not isinstance(message, FollowChanged) or (follow.counts and not follow.shown):
            return []
        return [
            FeedChanged(message.user_id, message.author_id, reason, message.at).record(self.settings.namespace)
            for reason in message.announce
            if (reason == "follow") == follow.counts
        ]
