"""Following the feed-update events as they arrive, outside any consumer group."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import TopicPartition

from pipeline.config.settings import Settings
from pipeline.stores.kafka.aiokafka_patches import Consumer
from pipeline.stores.kafka.broker import Broker, Offsets, open_broker
from pipeline.stores.kafka.client import Record, client_options, translate_errors
from schemas.topics import Topic

_MAX_RECORDS = 500
_POLL_MS = 5000


class Tail:
    """Follows a topic, keeping each partition's next offset in `offsets`.

    Falling behind retention raises an error, so no record is silently skipped.
    """

    def __init__(self, broker: Broker, consumer: Consumer, topic: str, offsets: Offsets) -> None:
        self.broker, self.topic, self.offsets = broker, topic, offsets
        self._consumer = consumer
        self._assign()

    async def next(self) -> list[Record]:
        """Wait for at least one record, and return those that have arrived."""
        with translate_errors():
            while True:
                known = {TopicPartition(self.topic, n) for n in self._consumer.partitions_for_topic(self.topic) or ()}
                if added := known - self.offsets.keys():
                    self.offsets |= dict.fromkeys(added, 0)
                    self._assign()
                if fetched := await self._consumer.getmany(timeout_ms=_POLL_MS, max_records=_MAX_RECORDS):
                    self.offsets |= {partition: records[-1].offset + 1 for partition, records in fetched.items()}
                    return [record for records in fetched.values() for record in records]

    async def batches(self) -> AsyncIterator[list[Record]]:
        while True:
            yield await self.next()

    def _assign(self) -> None:
        self._consumer.assign(list(self.offsets))
        for partition, offset in self.offsets.items():
            self._consumer.seek(partition, offset)


@asynccontextmanager
async def open_tail(settings: Settings, *, from_start: bool = False) -> AsyncIterator[Tail]:
    topic = Topic.FEED_UPDATES.under(settings.namespace)
    async with open_broker(settings) as broker:
        offsets = await (broker.starts if from_start else broker.ends)(await broker.partitions_of([topic]))
        consumer = Consumer(enable_auto_commit=False, auto_offset_reset="none", **client_options(settings))
        try:
            with translate_errors():
                await consumer.start()
            yield Tail(broker, consumer, topic, offsets)
        finally:
            await consumer.stop()
