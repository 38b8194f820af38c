"""A Faust app for one lane, with safe settings, our consumer, and a stop that an outage cannot hold up."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import faust
from faust.transport.drivers import aiokafka as driver
from mode import CrashingSupervisor

from agents.consumer import BatchConsumer
from agents.member import Hooks
from pipeline.concurrency import within
from pipeline.stores.kafka.aiokafka_patches import stop_producer
from pipeline.stores.kafka.client import REQUEST_TIMEOUT_MS, Record

_STOP_SECONDS = 1
_NEVER = 1e6


class _ChangelogProducer(driver.Producer):  # type: ignore[misc]
    """Only the table's changelog goes through Faust's producer."""

    _producer: Any

    def _settings_extra(self) -> dict[str, Any]:
        return {**self.transport.hooks.options, "acks": "all", "enable_idempotence": True}

    async def on_start(self) -> None:
        await super().on_start()
        for topic in self.app.tables.changelog_topics:  # a table write needs its partitions at once
            await self._producer.partitions_for(topic)

    async def on_stop(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await stop_producer(producer)
        await super().on_stop()

    async def flush(self) -> None:
        """A rebalance waits for this, and the table is not worth one that outlasts an outage."""
        await within(_STOP_SECONDS, super().flush())


class _Transport(driver.Transport):  # type: ignore[misc]
    Consumer = BatchConsumer
    Producer = _ChangelogProducer

    def __init__(self, app: "LaneApp") -> None:
        super().__init__(app.conf.broker, app)
        self.hooks = app.hooks


class LaneApp(faust.App):  # type: ignore[misc]
    def __init__(self, hooks: Hooks, process: Callable[[list[Record]], Awaitable[bool]]) -> None:
        super().__init__(
            hooks.group,
            loop=asyncio.get_running_loop(),
            broker="kafka://unused",
            store="memory://",
            env_prefix="FANLINE_FAUST_",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            key_serializer="raw",
            value_serializer="raw",
            agent_supervisor=CrashingSupervisor,
            broker_commit_interval=_NEVER,
            broker_request_timeout=REQUEST_TIMEOUT_MS / 1000,
        )
        self.hooks = hooks
        self.boot_strategy.enable_kafka_producer = False

        async def agent(stream: Any) -> None:
            async for event in stream.noack().events():
                await self.consumer.work_on_batch(process)
                event.ack()

        self.agent(self.topic(*hooks.topics, allow_empty=True), name=hooks.group, concurrency=1)(agent)

    def add_table(self, name: str, changelog: str) -> Any:
        self.boot_strategy.enable_kafka_producer = True
        return self.Table(name, changelog_topic=self.topic(changelog, allow_empty=True), use_partitioner=True)

    @property
    def has_joined(self) -> bool:
        """It has its partitions, and has recovered its table."""
        return bool(self.rebalancing_count and not self.rebalancing and not self.crashed)

    async def drain(self) -> None:
        self.consumer.halt()
        try:
            await self.consumer.wait_empty()
        finally:
            await self.consumer.member.kafka.stop()
            await within(3 * _STOP_SECONDS, self.stop())

    def _new_transport(self) -> _Transport:
        return _Transport(self)

    _new_producer_transport = _new_transport

    def _create_directories(self) -> None:
        """The table lives in memory."""
