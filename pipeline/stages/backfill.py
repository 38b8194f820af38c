"""The `backfill` stage: feeds and pull lists catch up with follows, unfollows and changes of mode."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pipeline.domain.cached_list import fill_size
from pipeline.domain.ids import Id
from pipeline.priority import yield_to_urgent_work
from pipeline.stages.pull_lists import FollowPair, Readers, by_author, listings
from pipeline.stages.stage import Stage
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.rereads import Follow
from pipeline.stores.redis.keys import Kind
from pipeline.stores.redis.writes import Addition, pull_member
from schemas.events import FeedChanged
from schemas.messages import AuthorPulled, Decoder, FollowChanged
from schemas.topics import Outgoing, Topic

_decode = Decoder[FollowChanged | AuthorPulled](FollowChanged | AuthorPulled)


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
                await self.backend.writes.push([Addition(Kind.PULL_LIST, page, pull_member(job.author))])
        return [each.to(Topic.BACKFILL) for each in ranges]

    async def _follows(self, jobs: list[Job]) -> list[Outgoing]:
        if not jobs:
            return []
        pairs = list({(job.first, job.author) for job in jobs})
        active = set(await self.backend.writes.existing(Kind.FEED, list({user for user, _ in pairs})))
        follows: dict[FollowPair, Follow] = {}
        while pairs:
            pairs = await self._settle(pairs, active, follows)
        await yield_to_urgent_work()
        return [event for job in jobs for event in self._events(job, follows[job.first, job.author])]

    async def _settle(
        self, pairs: list[FollowPair], active: set[Id], follows: dict[FollowPair, Follow]
    ) -> list[FollowPair]:
        """Returns the pairs to go over again. An author leaves a pull list only after their posts are copied.

        The look comes before the mode is read, so the job of a later change of mode is never undone.
        """
        writes = self.backend.writes
        members = {(user, pull_member(author)): (user, author) for user, author in pairs if user in active}
        listed = await writes.look(
            Kind.PULL_LIST, [(users, [pull_member(author)]) for author, users in by_author(members.values()).items()]
        )
        follows.update(zip(pairs, await self.backend.rereads.follows(pairs), strict=True))
        followed = {pair for pair in members.values() if follows[pair].counts}
        pulled = {pair for pair in followed if follows[pair].pulled}
        await writes.push(listings(pulled))
        await self._merge(by_author(followed - pulled))
        await self._unmerge(by_author(set(members.values()) - followed))
        unwanted = {member: seen for member, seen in listed.items() if members[member] not in pulled}
        return [members[member] for member in await writes.sweep(Kind.PULL_LIST, unwanted)]

    async def _merge(self, pushed: Readers) -> None:
        """The posts are read after the mode: if it changes between, its own job finds these followers."""
        if pushed:
            recent = await self.backend.candidates.timelines(list(pushed), fill_size(self.settings.feed_cap))
            await self.backend.writes.merge(
                (Kind.FEED, users, built.fill) for users, built in zip(pushed.values(), recent, strict=True)
            )

    async def _unmerge(self, left: Readers) -> None:
        if left:
            recent = await self.backend.candidates.timelines(list(left), self.settings.feed_cap)
            posts = [(users, built.fill.entries) for users, built in zip(left.values(), recent, strict=True)]
            await self.backend.writes.remove(Kind.FEED, posts, self.backend.rereads.held_by_feeds)

    def _events(self, job: Job, follow: Follow) -> list[Outgoing]:
        message = job.message
        if not isinstance(message, FollowChanged) or (follow.counts and not follow.shown):
            return []
        return [
            FeedChanged(message.user_id, message.author_id, reason, message.at).record(self.settings.namespace)
            for reason in message.announce
            if (reason == "follow") == follow.counts
        ]
