"""The `celebrity` stage, which writes a pulled author's post once, to their timeline."""

from collections.abc import Sequence

from pipeline import metrics
from pipeline.domain.ids import Id
from pipeline.stages.announcing import Announcement, announce
from pipeline.stages.fanout import Placement, place
from pipeline.stages.handler import CacheHandler, seconds_since
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.audiences import Range
from pipeline.stores.redis.keys import Kind
from schemas.messages import Decoder, PostChanged

_decode = Decoder[PostChanged](PostChanged)


class Celebrity(CacheHandler[tuple[Id, PostChanged]]):
    name = "celebrity"

    def decode(self, record: Record) -> tuple[Id, PostChanged]:
        message = _decode(record.value)
        return self.post_ids.parse(message.post_id, "post id"), message

    async def handle(self, items: Sequence[tuple[Id, PostChanged]]) -> None:
        nobody = self.user_ids.lowest
        posts = await self.queries.audiences.deliveries([Range(post, nobody, nobody) for post, _ in items], 0)
        await place(self.cache, [Placement(Kind.TIMELINE, [post.author], post) for post in posts if post])
        for _, message in items:
            metrics.COMMIT_TO_FEED.labels(self.name).observe(seconds_since(message.at))
        new = [Announcement(post, "pulled") for post, message in items if message.cause == "new"]
        await self.send(await announce(self.queries, self.settings.namespace, new, replaying=self.replaying))
