"""Inspecting Kafka's topics: their partitions, offsets and settings, and ranges of their records."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pipeline.config.settings import Settings
from pipeline.errors import FanlineError
from pipeline.stores.kafka.aiokafka_patches import Consumer
from pipeline.stores.kafka.client import Record, client_options, explain_connection_errors, translate_errors

Offsets = dict[TopicPartition, int]

MAX_CONSECUTIVE_MARKERS = 8  # offsets to look through for a record, since transactions' markers take some
_MAX_NAMED = 3
_LATEST = 4  # offsets of each partition: enough to pass a tombstone and a transaction's marker


class Broker:
    """A connection to the cluster, with an admin client and a consumer that belongs to no group."""

    def __init__(self, settings: Settings, admin: AIOKafkaAdminClient, consumer: Consumer) -> None:
        self.settings, self.admin, self._consumer = settings, admin, consumer

    async def partitions(self, topics: Iterable[str]) -> dict[str, int]:
        """Return the partition count of each of these topics that exists."""
        with translate_errors():
            described = await self.admin.describe_topics()  # naming a topic could create it
        wanted = set(topics)
        return {each["topic"]: len(each["partitions"]) for each in described if each["topic"] in wanted}

    async def partitions_of(self, topics: Iterable[str]) -> list[TopicPartition]:
        """Return every partition of these topics, or raise an error if one of the topics is missing."""
        wanted = list(topics)
        counts = await self.partitions(wanted)
        if missing := [topic for topic in wanted if topic not in counts]:
            more = f", nor {len(missing) - _MAX_NAMED} more" if len(missing) > _MAX_NAMED else ""
            raise FanlineError(
                f"Kafka has no topic {', '.join(missing[:_MAX_NAMED])}{more}. Run `fanline init`.", "kafka"
            )
        with translate_errors():  # the consumer would otherwise learn of each topic by failing once and backing off
            await self._consumer.load_metadata(wanted)
        return [TopicPartition(topic, n) for topic, count in counts.items() for n in range(count)]

    async def starts(self, partitions: list[TopicPartition]) -> Offsets:
        with translate_errors():
            return dict(await self._consumer.beginning_offsets(partitions))

    async def ends(self, partitions: list[TopicPartition]) -> Offsets:
        with translate_errors():
            return dict(await self._consumer.end_offsets(partitions))

    async def offsets_at(self, at_ms: int, ends: Offsets) -> Offsets:
        """Return each partition's first offset at or after a time, or its end if it has no such record."""
        with translate_errors():
            found = await self._consumer.offsets_for_times(dict.fromkeys(ends, max(0, at_ms)))
        return {each: min(found[each].offset, end) if found[each] else end for each, end in ends.items()}

    async def firsts(self, starts: Offsets, ends: Offsets) -> dict[TopicPartition, Record]:
        """Return the first record at or after `starts` in each partition that has one."""
        near = {each: min(ends[each], start + MAX_CONSECUTIVE_MARKERS) for each, start in starts.items()}
        records = [record async for batch in self.read(starts, near) for record in batch]
        return {partition_of(record): record for record in reversed(records)}

    async def read(self, starts: Offsets, ends: Offsets, limit: int = 500) -> AsyncGenerator[list[Record], None]:
        """Yield the records from `starts` up to `ends`, in batches of at most `limit`."""
        left = {partition for partition, start in starts.items() if start < ends[partition]}
        if not left:
            return
        with translate_errors():
            async with open_consumer(self.settings) as consumer:
                consumer.assign(list(left))
                for partition in left:
                    consumer.seek(partition, starts[partition])
                while left:
                    fetched = await consumer.getmany(*left, timeout_ms=500, max_records=limit)
                    done = {each for each in left if await consumer.position(each) >= ends[each]}
                    consumer.pause(*done)
                    left -= done
                    if batch := [r for each, records in fetched.items() for r in records if r.offset < ends[each]]:
                        yield batch


def partition_of(record: Record) -> TopicPartition:
    return TopicPartition(record.topic, record.partition)


@asynccontextmanager
async def open_broker(settings: Settings) -> AsyncIterator[Broker]:
    async with AsyncExitStack() as stack:
        with translate_errors():
            admin = AIOKafkaAdminClient(**client_options(settings))
            stack.push_async_callback(admin.close)
            async with explain_connection_errors(settings):
                await admin.start()
            consumer = await stack.enter_async_context(open_consumer(settings))
        yield Broker(settings, admin, consumer)


@asynccontextmanager
async def open_consumer(settings: Settings, group: str | None = None) -> AsyncIterator[Consumer]:
    consumer = Consumer(
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        **client_options(settings),
    )
    try:
        await consumer.start()
        yield consumer
    finally:
        await consumer.stop()


class TopicFacts(NamedTuple):
    """A topic's partition count, lowest replica count, and cleanup settings."""

    partitions: int
    copies: int
    config: dict[str, str]


async def topic_names(broker: Broker) -> list[str]:
    with translate_errors():
        return list(await broker.admin.list_topics())


async def describe_topics(broker: Broker, topics: Iterable[str]) -> dict[str, TopicFacts]:
    """Describe each of these topics that exists."""
    existing = list(await broker.partitions(topics))
    if not existing:
        return {}
    keys = dict.fromkeys(["cleanup.policy", "retention.ms"])
    with translate_errors():
        described = await broker.admin.describe_topics(existing)
        answers = await broker.admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name, keys) for name in existing]
        )
    configs = {name: {e[0]: e[1] for e in entries} for answer in answers for *_, name, entries in answer.resources}
    return {
        each["topic"]: TopicFacts(
            len(each["partitions"]), min(len(part["replicas"]) for part in each["partitions"]), configs[each["topic"]]
        )
        for each in described
    }


async def latest_records(broker: Broker, topics: Iterable[str]) -> list[Record]:
    """Return the last few records of every partition of these topics."""
    starts, ends = await bounds(broker, topics)
    lasts = {each: max(starts[each], end - _LATEST) for each, end in ends.items()}
    return [record async for batch in broker.read(lasts, ends) for record in batch]


async def bounds(broker: Broker, topics: Iterable[str]) -> tuple[Offsets, Offsets]:
    """Return the start and end offsets of every partition of these topics."""
    partitions = await broker.partitions_of(topics)
    return await broker.starts(partitions), await broker.ends(partitions)


async def newest(broker: Broker, topic: str) -> Record | None:
    """Return the topic's record with the latest timestamp, or None if the topic is empty."""
    starts, ends = await bounds(broker, [topic])
    near = {each: max(start, ends[each] - MAX_CONSECUTIVE_MARKERS) for each, start in starts.items()}
    records = [record async for batch in broker.read(near, ends) for record in batch]
    return max(reversed(records), key=lambda record: record.timestamp, default=None)
