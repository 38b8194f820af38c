"""Every workaround for Faust, and every use of its internals.

Faust's own consumer acknowledges an event whose agent raised an error, commits past unfinished events, drops records
in a rebalance, and spends a thread hop and a task on every record. Fanline replaces it with `BatchConsumer`. The
classes here make Faust accept that consumer, and keep an outage from holding up a rebalance or a stop.

The workarounds for aiokafka are in `pipeline/stores/kafka/aiokafka_patches.py`, since readers need them too.
"""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

import aiokafka
import faust
from aiokafka import TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.transport.consumer import Consumer as FaustConsumer
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode import CrashingSupervisor, Service

from pipeline.concurrency import within
from pipeline.stores.kafka.aiokafka_patches import Consumer, stop_producer
from pipeline.stores.kafka.client import REQUEST_TIMEOUT_MS, Record

_MAX_RECOVERED = 20_000  # changelog records, which take about a second to read
_STOP_SECONDS = 1
_NEVER = 1e6


class PatchedApp(faust.App):  # type: ignore[misc]
    """A Faust app with a consumer class of our own, which creates no topic, folder or web server."""

    def __init__(
        self, group: str, consumer: type["ConsumerAdapter"], kafka_options: dict[str, Any], **conf: Any
    ) -> None:
        super().__init__(
            group,
            loop=asyncio.get_running_loop(),
            broker="kafka://unused",  # both clients are given `kafka_options` instead
            store="memory://",
            env_prefix="FANLINE_FAUST_",  # so that another Faust app's variables do not apply
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            key_serializer="raw",
            value_serializer="raw",
            agent_supervisor=CrashingSupervisor,
            broker_commit_interval=_NEVER,
            broker_request_timeout=REQUEST_TIMEOUT_MS / 1000,
            **conf,
        )
        self.consumer_class, self.kafka_options = consumer, kafka_options
        self.boot_strategy.enable_kafka_producer = False

    def Table(self, name: str, **options: Any) -> Any:
        """Declare a table. A batch spans partitions, so a key's changelog partition must come from the key."""
        self.boot_strategy.enable_kafka_producer = True
        return super().Table(name, use_partitioner=True, **options)

    @property
    def has_joined(self) -> bool:
        """Whether the app has its partitions, and has recovered its tables."""
        return bool(self.rebalancing_count and not self.rebalancing and not self.crashed)

    async def flush_changelogs(self) -> None:
        """Give the tables' writes a moment to reach Kafka. Faust's own commit, which does this, is never used."""
        if self.tables:
            await self.producer.flush()

    async def stop_promptly(self) -> None:
        """Stop the app. Faust's own `stop` can wait for ever on a broker that is down."""
        await within(3 * _STOP_SECONDS, self.stop())

    def _new_transport(self) -> "_Transport":
        return _Transport(self)

    _new_producer_transport = _new_transport

    def _create_directories(self) -> None:
        """Create nothing, since tables live in memory."""


class _ChangelogProducer(driver.Producer):  # type: ignore[misc]
    """Faust's producer, which only carries the tables' changelogs."""

    _producer: Any

    def _settings_extra(self) -> dict[str, Any]:
        return {**self.app.kafka_options, "acks": "all", "enable_idempotence": True}

    async def on_start(self) -> None:
        await super().on_start()
        for topic in self.app.tables.changelog_topics:  # a write to a table needs the partitions at once
            await self._producer.partitions_for(topic)

    async def on_stop(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await stop_producer(producer)
        await super().on_stop()

    async def flush(self) -> None:
        """Flush for a second at most. Rebalances and commits wait for this, and a table is not worth an outage."""
        await within(_STOP_SECONDS, super().flush())


class _Transport(driver.Transport):  # type: ignore[misc]
    Producer = _ChangelogProducer

    def __init__(self, app: PatchedApp) -> None:
        super().__init__(app.conf.broker, app)
        self.Consumer = app.consumer_class


class _RebalanceListener(aiokafka.ConsumerRebalanceListener):  # type: ignore[misc]
    """Tells Faust of a rebalance. Both halves stop the flow, since an earlier recovery can resume it between them."""

    def __init__(self, consumer: "ConsumerAdapter") -> None:
        self._consumer = consumer

    async def on_partitions_revoked(self, revoked: Iterable[TP]) -> None:
        self._stop_flow()
        await self._consumer.on_partitions_revoked({TP(*each) for each in revoked})

    async def on_partitions_assigned(self, assigned: Iterable[TP]) -> None:
        consumer = self._consumer
        self._stop_flow()
        consumer.app.consumer_generation_id = generation = consumer.kafka.generation
        consumer.begin_assignment()
        await consumer.on_partitions_assigned({TP(*each) for each in assigned}, generation)

    def _stop_flow(self) -> None:
        self._consumer.stop_flow()
        self._consumer.app.on_rebalance_start()


class ConsumerAdapter(FaustConsumer):  # type: ignore[misc]
    """Answers the calls that Faust makes on a consumer, using one aiokafka consumer on the app's own event loop."""

    consumer_stopped_errors = (aiokafka.ConsumerStoppedError,)
    kafka: Consumer
    __abstractmethods__: frozenset[str]

    def __new__(cls, *_: Any, **__: Any) -> Any:
        cls.__abstractmethods__ = frozenset()  # Faust declares more than it calls on a consumer that fetches for itself
        return super().__new__(cls)

    # What the subclass provides

    async def consume_batch(self) -> None:
        raise NotImplementedError

    def begin_assignment(self) -> None:
        raise NotImplementedError

    # What the subclass uses

    @property
    def assignor(self) -> object:
        """Faust's assignor keeps a table with its topic's partition, but needs a table to work."""
        return self.app.assignor if self.app.tables else RoundRobinPartitionAssignor

    @property
    def active_partitions(self) -> list[TopicPartition]:
        """The partitions that Faust wants records from. While a table recovers, those are only its changelog's."""
        return [TopicPartition(*tp) for tp in self._active_partitions or ()] if self.flow_active else []

    async def put_on_stream(self, partition: TopicPartition, offset: int, value: object, key: bytes = b"") -> None:
        tp = TP(*partition)
        fields = (*tp, offset, 0.0, 0, (), key, value, None, 0, 0, tp)
        await self.callback(ConsumerMessage(*fields, generation_id=self.app.consumer_generation_id))

    async def recover_table(self, partition: TopicPartition, records: list[Record], end: int) -> None:
        """Give Faust a changelog's records. It fails on one without a key, and waits for the last offset to arrive."""
        for record in records:
            await self.put_on_stream(partition, record.offset, record.value, record.key or b"")
        if end > (records[-1].offset + 1 if records else 0):  # the last offset holds a transaction marker
            await self.put_on_stream(partition, end - 1, None)

    # What Faust calls

    async def on_start(self) -> None:
        await self.kafka.start()

    async def on_stop(self) -> None:
        """Do nothing, since the app has left its group already."""

    async def _drain_messages(self, fetcher: Service) -> None:
        while not (self.should_stop or fetcher.should_stop):
            await self.consume_batch()

    async def subscribe(self, topics: Iterable[str]) -> None:
        self.kafka.subscribe(list(topics), listener=_RebalanceListener(self))

    def assignment(self) -> set[TP]:
        return {TP(*each) for each in self.kafka.assignment()}

    def pause_partitions(self, tps: Iterable[TP]) -> None:
        super().pause_partitions(tps)
        self.kafka.pause(*self._assigned_among(tps))

    def resume_partitions(self, tps: Iterable[TP]) -> None:
        super().resume_partitions(tps)
        self.kafka.resume(*self._assigned_among(tps))

    def highwater(self, tp: TP) -> Any:
        return self.kafka.highwater(TopicPartition(*tp))

    async def highwaters(self, *partitions: TP) -> Any:
        return await self.kafka.end_offsets(list(partitions)) if partitions else {}

    async def earliest_offsets(self, *partitions: TP) -> Any:
        """Return where a table's recovery begins. It skips old records, since Kafka may leave a week uncompacted."""
        starts = await self.kafka.beginning_offsets(list(partitions)) if partitions else {}
        ends = await self.highwaters(*partitions)
        return {tp: max(start, ends[tp] - _MAX_RECOVERED // len(partitions)) for tp, start in starts.items()}

    async def position(self, tp: TP) -> Any:
        return await self.kafka.position(TopicPartition(*tp))

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        for tp, offset in partitions.items():
            self.kafka.seek(TopicPartition(*tp), offset)

    async def seek_to_committed(self) -> dict[TP, int]:
        """Do nothing, since aiokafka starts each assignment at the committed offsets."""
        return {}

    def topic_partitions(self, topic: str) -> int | None:
        return len(self.kafka.partitions_for_topic(topic) or ()) or None

    def ack(self, message: object) -> bool:
        """Ignore Faust's acknowledgement, which it also gives after an error."""
        return True

    def _assigned_among(self, tps: Iterable[TP]) -> set[TopicPartition]:
        return {TopicPartition(*tp) for tp in tps} & set(self.kafka.assignment())

    def _new_topicpartition(self, topic: str, partition: int) -> TP:
        return TP(topic, partition)
