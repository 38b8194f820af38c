"""The `celebrity` stage: a pulled author's post is written once, to their timeline."""

from collections.abc import Sequence

from pipeline import metrics
from pipeline.domain.ids import Id
from pipeline.stages.announcing import News, announce
from pipeline.stages.placing import Placement, place
from pipeline.stages.stage import Stage, seconds_since
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.audiences import Range
from pipeline.stores.redis.keys import Kind
from schemas.messages import Decoder, PostChanged

_decode = Decoder[PostChanged](PostChanged)


class Celebrity(Stage[tuple[Id, PostChanged]]):
    def decode(self, record: Record) -> tuple[Id, PostChanged]:
        message = _decode(record.value)
        return self.post_ids.parse(message.post_id, "post id"), message

    async def handle(self, items: Sequence[tuple[Id, PostChanged]]) -> None:
        nobody = self.user_ids.lowest
        found = await self.backend.audiences.deliveries([Range(post, nobody, nobody) for post, _ in items], 0)
        await place(self.backend, [Placement(Kind.TIMELINE, [post.author], post) for post in found if post])
        for _, message in items:
            metrics.COMMIT_TO_FEED.labels(self.name).observe(seconds_since(message.at))
        news = [News(post, "pulled") for post, message in items if message.cause == "new"]
        await self.out.send(await announce(self.backend, news, replaying=self.replaying))
