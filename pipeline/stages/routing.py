"""What the two stages that choose a post's lane share."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from pipeline import metrics
from pipeline.domain.flood import FloodGate
from pipeline.domain.hysteresis import AuthorStats, Thresholds
from pipeline.domain.ids import Id
from pipeline.stages.stage import Stage
from pipeline.stores.kafka.client import Record
from schemas.messages import Chunk, Decoder, PostChanged
from schemas.topics import Outgoing, Topic

_decode = Decoder[PostChanged](PostChanged)


class Routed(NamedTuple):
    author: Id
    message: PostChanged


class Routing(Stage[Routed]):
    def set_up(self) -> None:
        settings = self.settings
        self.lines = Thresholds(settings.pull_above, settings.push_below, settings.pull_above_daily_writes)
        self._gate = FloodGate()

    def decode(self, record: Record) -> Routed:
        message = _decode(record.value)
        self.post_ids.parse(message.post_id, "post id")
        return Routed(self.user_ids.parse(message.author_id, "author id"), message)

    def push(self, posts: Sequence[tuple[PostChanged, AuthorStats]]) -> list[Outgoing]:
        """The first lane's chunks of one batch share a key, so that they stay one batch downstream."""
        now, together, chunks = time.monotonic(), os.urandom(4).hex(), []
        for post, standing in posts:
            size = standing.followers
            chunk = Chunk(post_id=post.post_id, announce=post.cause == "new", size=size, at=post.at)
            fits = size <= self.settings.chunk_size
            if fits and self._gate.admits(post.author_id, size, now):
                chunks.append(chunk.to(Topic.CHUNKS, together))
            else:
                chunks.append(chunk.to(Topic.BULK))
            metrics.FANOUT_SIZE.observe(size)
        return chunks
