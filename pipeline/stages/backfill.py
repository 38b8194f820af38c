"""The `follows` and `backfill` stages, which bring feeds up to date with follows, unfollows and changes of mode.

`follows` turns row changes into jobs, and `backfill` does them. Each cached feed has a pull list: the authors whose
timelines a read merges with it. It holds the pulled authors, and any author whose posts have yet to be copied in.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from pipeline.domain.batches import grouped
from pipeline.domain.cached_list import fill_size
from pipeline.domain.ids import Id, IdCodec
from pipeline.domain.row_history import PreviousRow
from pipeline.priority import yield_to_urgent_work
from pipeline.stages.handler import CacheHandler
from pipeline.stages.row_changes import REMOVALS, WRITES, Captured, RowChangeHandler, id_in
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.rereads import Follow
from pipeline.stores.redis.keys import Kind
from pipeline.stores.redis.writes import Addition, pull_member
from pipeline.topology import Table, topic_name
from schemas.debezium import Op
from schemas.events import FeedChanged
from schemas.messages import AuthorPulled, Decoder, FollowChanged, FollowersChanged
from schemas.topics import Outgoing, Topic

_decode = Decoder[FollowChanged | AuthorPulled](FollowChanged | AuthorPulled)

_Pair = tuple[Id, Id]  # a follower and an author


class _Change(NamedTuple):
    """What one row change says about one follow. An id is None if the event did not carry it.

    `outcomes` lists what would be worth an event, should the follow turn out to be in that state.
    """

    user: Id | None
    author: Id | None
    outcomes: tuple[Literal["follow", "unfollow"], ...]


class Follows(RowChangeHandler, CacheHandler[Captured]):
    """Turns changes to the follows and modes tables into jobs for `backfill`, and into figures for `classify`."""

    name = "follows"

    def set_up(self) -> None:
        self.layout = layout = self.queries.layout
        self.history = self.new_history(layout.follows, layout.watched_follow_columns)
        follows = layout.mapping.follows
        self._id_columns = dict.fromkeys([follows.follower, follows.followee], self.user_ids)
        self._has_a_rule = len(layout.watched_follow_columns) > len(self._id_columns)
        self._modes_topic = topic_name(Table.MODES, self.settings)

    def id_columns(self, topic: str) -> dict[str, IdCodec]:
        return {"author_id": self.user_ids} if topic == self._modes_topic else self._id_columns

    async def translate(self, items: Sequence[Captured], gap_epoch: int) -> list[Outgoing]:
        jobs: list[Outgoing] = []
        changes: list[_Change] = []
        for item in items:
            if item.topic == self._modes_topic:
                # The mode is not read again, because posts routed while it was in force are only in the timeline.
                if item.change.op in WRITES and (item.change.after or {}).get("pulled"):
                    jobs.append(AuthorPulled(author_id=str(item.ids[0]), at=item.at).to(Topic.BACKFILL))
            elif item.change.op in WRITES or item.change.op in REMOVALS:
                for change in self._changes(item, self.history.observe(item.key, item.change, gap_epoch)):
                    changes.append(change)
                    if change.user is not None and change.author is not None:
                        user, author = str(change.user), str(change.author)
                        job = FollowChanged(user_id=user, author_id=author, announce=change.outcomes, at=item.at)
                        jobs.append(job.to(Topic.BACKFILL, user))
        if self.replaying or not changes:
            return jobs
        # A newly followed author is on the pull list until `backfill` has copied their posts.
        await self.cache.push(
            _pull_list_additions(
                (user, author)
                for user, author, outcomes in changes
                if user is not None and author is not None and "follow" in outcomes
            )
        )
        return jobs + await self._tell_classifier(changes, items[-1].at)

    def _changes(self, item: Captured, past: PreviousRow) -> Iterator[_Change]:
        op = item.change.op
        if (op is Op.UPDATE and past.same) or (op is Op.TOMBSTONE and past.deleted):
            return
        old_user, old_author = (id_in(past.row, column, codec) for column, codec in self._id_columns.items())
        if op in REMOVALS or (op is Op.UPDATE and (old_user, old_author) != item.ids):
            yield _Change(old_user, old_author, ("unfollow",))
        if op is Op.CREATE:
            yield _Change(item.ids[0], item.ids[1], ("follow",))
        elif op in WRITES:
            may_have_flipped = op is Op.UPDATE and (past.same is False or self._has_a_rule)
            yield _Change(item.ids[0], item.ids[1], ("follow", "unfollow") if may_have_flipped else ())

    async def _tell_classifier(self, changes: list[_Change], at: int) -> list[Outgoing]:
        """Return how many followers each author that the classifier tracks may have gained and lost."""
        gained = Counter(change.author for change in changes if change.outcomes != ("unfollow",))
        lost = Counter(change.author for change in changes if change.outcomes != ("follow",))
        if lost[None]:
            await self.postgres.modes.add_unattributed_unfollows(lost[None])
        tracked = await self.postgres.modes.tracked_among([author for author in gained | lost if author is not None])
        messages = [
            FollowersChanged(author_id=str(each), gained=gained[each], lost=lost[each], at=at) for each in tracked
        ]
        return [message.to(Topic.NOTABLE, message.author_id) for message in messages]


class Job(NamedTuple):
    """Work on one author's followers from `first` to `last`. For a single follow, both are its follower."""

    author: Id
    first: Id
    last: Id
    message: FollowChanged | AuthorPulled


class Backfill(CacheHandler[Job]):
    """Copies an author's newest posts into a follower's feed or takes them out, and keeps the pull lists."""

    name = "backfill"

    def decode(self, record: Record) -> Job:
        message = _decode(record.value)
        author = self.user_ids.parse(message.author_id, "author id")
        if isinstance(message, FollowChanged):
            user = self.user_ids.parse(message.user_id, "user id")
            return Job(author, user, user, message)
        return Job(author, *self.follower_range(message.first, message.last), message)

    async def handle(self, items: Sequence[Job]) -> None:
        records = await self._apply_follows([job for job in items if isinstance(job.message, FollowChanged)])
        for job in items:
            if isinstance(job.message, AuthorPulled):
                records += await self._add_to_pull_lists(job, job.message)
        await self.send(records)

    async def _add_to_pull_lists(self, job: Job, message: AuthorPulled) -> list[Outgoing]:
        """Put an author on a range of followers' pull lists. A whole audience is first cut into ranges."""
        ranges = []
        async for page in self.queries.audiences.pages(job.author, job.first, job.last, self.settings.chunk_size):
            if message.last is None:
                ranges.append(replace(message, first=str(page[0]), last=str(page[-1])))
            else:
                await self.cache.push([Addition(Kind.PULL_LIST, page, pull_member(job.author))])
        return [each.to(Topic.BACKFILL) for each in ranges]

    async def _apply_follows(self, jobs: list[Job]) -> list[Outgoing]:
        """Make the cached feeds agree with these follows as they are now, and return the events."""
        if not jobs:
            return []
        pairs = list({(job.first, job.author) for job in jobs})
        has_feed = set(await self.cache.existing(Kind.FEED, list({user for user, _ in pairs})))
        follows: dict[_Pair, Follow] = {}
        while pairs:
            pairs = await self._reconcile(pairs, has_feed, follows)
        await yield_to_urgent_work()
        return [event for job in jobs for event in self._events(job, follows[job.first, job.author])]

    async def _reconcile(self, pairs: list[_Pair], has_feed: set[Id], follows: dict[_Pair, Follow]) -> list[_Pair]:
        """Read these follows into `follows` and update Redis. Returns the pairs whose pull list changed meanwhile.

        The pull lists are read before the modes, so this never undoes the work of a later change of mode. An author
        leaves a pull list only after their posts have been copied into the feed.
        """
        members = {(user, pull_member(author)): (user, author) for user, author in pairs if user in has_feed}
        listed = await self.cache.find(
            Kind.PULL_LIST, [(users, [pull_member(author)]) for author, users in _by_author(members.values()).items()]
        )
        follows.update(zip(pairs, await self.queries.rereads.follows(pairs), strict=True))
        followed = {pair for pair in members.values() if follows[pair].counts}
        pulled = {pair for pair in followed if follows[pair].pulled}
        await self.cache.push(_pull_list_additions(pulled))
        await self._copy_posts(_by_author(followed - pulled))
        await self._remove_posts(_by_author(set(members.values()) - followed))
        unwanted = {member: seen for member, seen in listed.items() if members[member] not in pulled}
        return [members[member] for member in await self.cache.remove_found(Kind.PULL_LIST, unwanted)]

    async def _copy_posts(self, followers: dict[Id, list[Id]]) -> None:
        """Copy pushed authors' newest posts into feeds. If one becomes pulled meanwhile, that job finds these feeds."""
        if followers:
            newest = await self.queries.candidates.timelines(list(followers), fill_size(self.settings.feed_cap))
            await self.cache.merge(
                (Kind.FEED, users, built.fill) for users, built in zip(followers.values(), newest, strict=True)
            )

    async def _remove_posts(self, former_followers: dict[Id, list[Id]]) -> None:
        if former_followers:
            newest = await self.queries.candidates.timelines(list(former_followers), self.settings.feed_cap)
            posts = [
                (users, built.fill.entries) for users, built in zip(former_followers.values(), newest, strict=True)
            ]
            await self.cache.remove(Kind.FEED, posts, self.queries.rereads.belonging_in_feeds)

    def _events(self, job: Job, follow: Follow) -> list[Outgoing]:
        message = job.message
        if not isinstance(message, FollowChanged) or (follow.counts and not follow.shown):
            return []
        return [
            FeedChanged(message.user_id, message.author_id, reason, message.at).record(self.settings.namespace)
            for reason in message.announce
            if (reason == "follow") == follow.counts
        ]


def _by_author(pairs: Iterable[_Pair]) -> dict[Id, list[Id]]:
    return grouped((author, user) for user, author in pairs)


def _pull_list_additions(pairs: Iterable[_Pair]) -> list[Addition]:
    return [Addition(Kind.PULL_LIST, users, pull_member(author)) for author, users in _by_author(pairs).items()]
