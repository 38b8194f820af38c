"""The `follows` stage: changes to follows and to authors' modes become backfill jobs."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pipeline.domain.ids import Id, IdCodec
from pipeline.domain.row_history import Past
from pipeline.stages.pull_lists import FollowPair, listings
from pipeline.stages.row_changes import REMOVALS, WRITES, Captured, RowChangeStage, id_in
from pipeline.stores.kafka.names import TopicNames
from schemas.debezium import Op, RowChange
from schemas.messages import AuthorPulled, FollowChanged
from schemas.topics import Outgoing, Topic

_News = tuple[Literal["follow", "unfollow"], ...]


class Follows(RowChangeStage):
    def set_up(self) -> None:
        layout = self.backend.layout
        self._pair = dict.fromkeys([layout.mapping.follows.follower, layout.mapping.follows.followee], self.user_ids)
        self._has_a_rule = len(layout.watched_follow_columns) > len(self._pair)
        self._modes_topic = TopicNames(self.settings).modes
        self.history = self.history_of(layout.follows, layout.watched_follow_columns)

    def id_columns(self, topic: str) -> dict[str, IdCodec]:
        return {"author_id": self.user_ids} if topic == self._modes_topic else self._pair

    def may_stay_unsettled(self, change: RowChange) -> bool:
        return False

    async def translate(self, items: Sequence[Captured], gap_epoch: int) -> list[Outgoing]:
        """A newly followed author is pulled until `backfill` has copied their posts."""
        jobs: list[Outgoing] = []
        begun: list[FollowPair] = []
        for item in items:
            change = item.change
            if item.topic == self._modes_topic:
                # The mode is not read again: posts routed while it was in force are only in the timeline.
                if change.op in WRITES and (change.after or {}).get("pulled"):
                    jobs.append(AuthorPulled(author_id=str(item.ids[0]), at=item.at).to(Topic.BACKFILL))
            elif change.op in WRITES or change.op in REMOVALS:
                for (user, author), news in self._pairs(item, self.history.observe(item.key, change, gap_epoch)):
                    if user is not None and author is not None:
                        job = FollowChanged(user_id=str(user), author_id=str(author), announce=news, at=item.at)
                        jobs.append(job.to(Topic.BACKFILL, job.user_id))
                        if "follow" in news and not self.replaying:
                            begun.append((user, author))
        await self.backend.writes.push(listings(begun))
        return jobs

    def _pairs(self, item: Captured, past: Past) -> Iterator[tuple[tuple[Id | None, ...], _News]]:
        op = item.change.op
        if (op is Op.UPDATE and past.same) or (op is Op.TOMBSTONE and past.deleted):
            return
        was = tuple(id_in(past.row, column, codec) for column, codec in self._pair.items())
        if op in REMOVALS or (op is Op.UPDATE and was != item.ids):
            yield was, ("unfollow",)
        if op is Op.CREATE:
            yield item.ids, ("follow",)
        elif op in WRITES:
            is_news = op is Op.UPDATE and (past.same is False or self._has_a_rule)
            yield item.ids, ("follow", "unfollow") if is_news else ()
