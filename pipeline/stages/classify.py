"""The `route` and `classify` stages, which decide whether each post is pushed or pulled.

`route` sees every post, and never counts more than one chunk of followers, so no account's size can hold up an
ordinary post. It passes the posts of large, very busy or pulled authors to `classify`, which sets their mode. Once
`classify` knows such an author, neither stage reads their follows until a threshold may have been crossed.
"""

import os
import time
from collections import Counter
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec
import structlog
from msgspec.structs import replace

from pipeline import metrics
from pipeline.domain.hysteresis import AuthorStats, Estimate, Thresholds, mode_holds, should_pull
from pipeline.domain.ids import Id
from pipeline.domain.rate_limits import FloodGate
from pipeline.domain.times import now_ms
from pipeline.stages.handler import Handler
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.modes import ModesInForce
from schemas.errors import BadRecord, NewerFormat
from schemas.messages import AuthorCounted, Chunk, Decoder, FollowersChanged, PostChanged
from schemas.topics import Outgoing, Topic

T = TypeVar("T")

_decode_post = Decoder[PostChanged](PostChanged)
_decode_notable = Decoder[PostChanged | FollowersChanged](PostChanged | FollowersChanged)
_decode_count = Decoder[AuthorCounted](AuthorCounted)

_IMPORT_CAUSES = ("old", "unsure")
_MAX_POSTS_COUNTED = 10_000  # by `route`, of an author's last 24 hours
_MAX_COUNT_AGE_MS = 3_600_000


class _Routing(Handler[T]):
    """What the two stages share: the thresholds, and sending a pushed post on to fan-out."""

    def set_up(self) -> None:
        settings = self.settings
        self.thresholds = Thresholds(settings.pull_above, settings.push_below, settings.pull_above_daily_writes)
        self._flood_gate = FloodGate()

    def author_of(self, message: PostChanged | FollowersChanged) -> Id:
        if isinstance(message, PostChanged):
            self.post_ids.parse(message.post_id, "post id")
        return self.user_ids.parse(message.author_id, "author id")

    def chunks(self, posts: Sequence[tuple[PostChanged, int]]) -> list[Outgoing]:
        """Return a chunk for each post and its number of followers. Large audiences and floods go to `bulk`.

        The other chunks share a key, so that they reach `deliver` as one batch.
        """
        now, batch_key, records = time.monotonic(), os.urandom(4).hex(), []
        for post, followers in posts:
            chunk = Chunk(post_id=post.post_id, announce=post.cause == "new", size=followers, at=post.at)
            if followers <= self.settings.chunk_size and self._flood_gate.admits(post.author_id, followers, now):
                records.append(chunk.to(Topic.CHUNKS, batch_key))
            else:
                records.append(chunk.to(Topic.BULK))
            metrics.FANOUT_SIZE.observe(followers)
        return records


class Route(_Routing[tuple[Id, PostChanged]]):
    """Sends an ordinary post to fan-out, an old post or a possible edit to `imports`, and any other to `classify`."""

    name = "route"

    def decode(self, record: Record) -> tuple[Id, PostChanged]:
        message = _decode_post(record.value)
        return self.author_of(message), message

    async def handle(self, items: Sequence[tuple[Id, PostChanged]]) -> None:
        imports = [post.to(Topic.IMPORTS, post.author_id) for _, post in items if post.cause in _IMPORT_CAUSES]
        recent = [(author, post) for author, post in items if post.cause not in _IMPORT_CAUSES]
        stats = await self.queries.audiences.author_stats(
            list({author for author, _ in recent}),
            followers=self.settings.chunk_size + 1,
            writes=self.thresholds.pull_above_daily_writes,
            posts=_MAX_POSTS_COUNTED,
            count_pulled=False,
        )
        ordinary = {author for author in stats if self._is_ordinary(stats[author])}
        chunks = self.chunks([(post, stats[author].followers) for author, post in recent if author in ordinary])
        others = [post.to(Topic.NOTABLE, post.author_id) for author, post in recent if author not in ordinary]
        await self.send(chunks + others + imports)

    def _is_ordinary(self, stats: AuthorStats) -> bool:
        is_fully_counted = stats.followers <= self.settings.chunk_size and stats.posts_a_day < _MAX_POSTS_COUNTED
        return is_fully_counted and not stats.pulled and not should_pull(stats, self.thresholds)


class Notable(NamedTuple):
    """A record of the `notable` topic: a large author's post, or a change to their followers."""

    author: Id
    message: PostChanged | FollowersChanged


class Classify(_Routing[Notable]):
    """Sets the mode of large authors before their posts fan out, and counts their followers as seldom as it can.

    `table` is the hysteresis table. It holds an `AuthorCounted` for each author: their last counts, which stop at the
    thresholds, and the follows and unfollows seen since. Together they bound the true figure. Postgres counts again
    when the bounds straddle a threshold, the count is an hour old, or the epoch, pin, mode or thresholds have changed.
    A repeated event only widens the bounds. The mode in force is a row in Postgres, so a lost table only costs counts.
    """

    name = "classify"

    def set_up(self) -> None:
        super().set_up()
        self.table: MutableMapping[bytes, bytes] = {}  # the agent replaces it with its Faust table

    def decode(self, record: Record) -> Notable:
        message = _decode_notable(record.value)
        if isinstance(message, FollowersChanged) and min(message.gained, message.lost) < 0:
            raise BadRecord("`gained` and `lost` must not be negative")
        return Notable(self.author_of(message), message)

    async def handle(self, items: Sequence[Notable]) -> None:
        posts = [(author, message) for author, message in items if isinstance(message, PostChanged)]
        counts = {author: count for author, _ in items if (count := self._load(author))}
        for author, message in items:
            if isinstance(message, FollowersChanged) and (count := counts.get(author)):
                counts[author] = replace(count, gained=count.gained + message.gained, lost=count.lost + message.lost)
        if posts:
            counts |= await self._classify(Counter(author for author, _ in posts), counts)
        pulled = [post.to(Topic.CELEBRITY, post.author_id) for author, post in posts if counts[author].pulled]
        pushed = [(post, _likely_followers(counts[author])) for author, post in posts if not counts[author].pulled]
        await self.send(pulled + self.chunks(pushed))
        for author, count in counts.items():
            self.table[str(author).encode()] = msgspec.json.encode(count)

    async def _classify(self, new_posts: Counter[Id], counts: dict[Id, AuthorCounted]) -> dict[Id, AuthorCounted]:
        """Bring the mode of each author who has posted up to date, by the cheapest step that decides it."""
        in_force = await self.postgres.modes.in_force(list(new_posts))
        decided: dict[Id, AuthorCounted] = {}

        # 1. The table alone. Posts may have left the last 24 hours, so their number has no lower bound.
        undecided: dict[Id, Estimate] = {}
        for author, posts in new_posts.items():
            followers = _estimate(author, counts[author], in_force) if author in counts else None
            if followers and self._is_worth_tracking(counts[author].pulled, followers.low):
                count = replace(counts[author], posts_a_day=counts[author].posts_a_day + posts)
                if mode_holds(in_force.modes[author], followers, Estimate(0, count.posts_a_day), self.thresholds):
                    decided[author] = count
                elif 0 < followers.low <= self.thresholds.pull_above:
                    undecided[author] = followers

        # 2. A count of the author's posts, which reads no follows.
        lowest = {author: followers.low for author, followers in undecided.items()}
        for author, stats in (await self._count(list(undecided), lowest)).items():
            posts_a_day = Estimate(stats.posts_a_day, stats.posts_a_day)
            if mode_holds(in_force.modes[author], undecided[author], posts_a_day, self.thresholds):
                decided[author] = replace(counts[author], posts_a_day=stats.posts_a_day)

        # 3. A count of both. Tracking begins first, so each follow is in the count or in a later message.
        if uncounted := [author for author in new_posts if author not in decided]:
            if not self.replaying:
                await self.postgres.modes.track(uncounted)
            for author, stats in (await self._count(uncounted)).items():
                decided[author] = AuthorCounted(
                    pulled=await self._update_mode(author, stats),
                    pinned=stats.pinned,
                    followers=stats.followers,
                    posts_a_day=stats.posts_a_day,
                    thresholds=tuple(self.thresholds),
                    epoch=in_force.epoch,
                    unattributed_unfollows=in_force.unattributed_unfollows,
                    at=now_ms(),
                )
            small = [
                each for each in uncounted if not self._is_worth_tracking(decided[each].pulled, decided[each].followers)
            ]
            if small and not self.replaying:
                await self.postgres.modes.untrack(small)
        return decided

    def _is_worth_tracking(self, pulled: bool, followers: int) -> bool:
        """Return whether an author belongs in the table. `route` sends a tracked author's posts here uncounted."""
        return pulled or followers > self.settings.chunk_size

    async def _count(self, authors: list[Id], known_followers: dict[Id, int] | None = None) -> dict[Id, AuthorStats]:
        return await self.queries.audiences.author_stats(
            authors,
            followers=self.thresholds.pull_above + 1,
            writes=self.thresholds.pull_above_daily_writes,
            posts=self.thresholds.pull_above_daily_writes + 1,
            count_pulled=True,
            known_followers=known_followers,
        )

    async def _update_mode(self, author: Id, stats: AuthorStats) -> bool:
        """Change the author's mode if the counts call for it, and return whether they are then pulled."""
        wanted = should_pull(stats, self.thresholds)
        if wanted == stats.pulled:
            return wanted
        pulled = await self.postgres.modes.change_mode(author, pulled=wanted)
        if pulled == wanted:
            mode = "pulled" if pulled else "pushed"
            metrics.MODE_CHANGES.labels(mode).inc()
            structlog.get_logger().info("changed mode", author=str(author), to=mode, followers=stats.followers)
        return pulled

    def _load(self, author: Id) -> AuthorCounted | None:
        """Return the author's value in the table. One that is unreadable, or from other settings, counts as missing."""
        with suppress(BadRecord, NewerFormat):
            count = _decode_count(self.table.get(str(author).encode()))
            return count if count.thresholds == tuple(self.thresholds) else None
        return None


def _estimate(author: Id, count: AuthorCounted, in_force: ModesInForce) -> Estimate | None:
    """Return the bounds of an author's followers, or None if the count is too old or events may have been lost."""
    is_recent = 0 <= now_ms() - count.at < _MAX_COUNT_AGE_MS
    if not is_recent or count.epoch != in_force.epoch or (count.pulled, count.pinned) != in_force.modes[author]:
        return None
    lost = count.lost + max(0, in_force.unattributed_unfollows - count.unattributed_unfollows)
    return Estimate(max(0, count.followers - lost), count.followers + count.gained)


def _likely_followers(count: AuthorCounted) -> int:
    return max(0, count.followers + count.gained - count.lost)
