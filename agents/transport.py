"""Faust's Kafka transport, replaced so that an offset is committed only after its work.

Faust's own consumer acknowledges on errors, commits past unfinished events, drops records in a
rebalance, and spends a thread hop and a task on every record. This one fetches a batch on the event
loop, wakes the agent with the batch's first record, and fetches again when the agent has finished.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiokafka
import structlog
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.transport import consumer
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode import Service

from pipeline.errors import Unavailable
from pipeline.stores.kafka.client import LARGEST_RECORD, Record

_COMMIT_SECONDS = 0.1
_FETCH_WAIT_MS = 500
_FINISH_SECONDS = 10  # a batch that takes longer to finish for a rebalance or a stop is left for a retry
_SESSION_MS = 6000


@dataclass
class Hooks:
    """What the transport needs from the lane that it serves."""

    options: dict[str, Any]
    group: str
    most: int
    is_paused: Callable[[], bool]
    before_commit: Callable[[], Awaitable[object]]
    on_lost_records: Callable[[], Awaitable[object]]
    on_rebalance: Callable[[], None]


@dataclass
class Batch:
    records: list[Record]
    ends: dict[TP, int]
    work: asyncio.Task[None] | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)


class _Listener(aiokafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, owner: "BatchConsumer") -> None:
        self._owner = owner

    async def on_partitions_revoked(self, revoked: Iterable[TP]) -> None:
        self._owner.app.on_rebalance_start()
        await self._owner.on_partitions_revoked({TP(*each) for each in revoked})

    async def on_partitions_assigned(self, assigned: Iterable[TP]) -> None:
        owner = self._owner
        owner.app.consumer_generation_id = generation = owner.kafka._coordinator.generation
        owner.reset()
        await owner.on_partitions_assigned({TP(*each) for each in assigned}, generation)


class BatchConsumer(consumer.Consumer):  # type: ignore[misc]
    consumer_stopped_errors = (aiokafka.ConsumerStoppedError,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.hooks: Hooks = self.transport.hooks
        self.batch: Batch | None = None
        self._done: dict[TP, int] = {}
        self._has_done = asyncio.Event()
        self._committing = asyncio.Lock()
        self.kafka = aiokafka.AIOKafkaConsumer(
            group_id=self.hooks.group,
            partition_assignment_strategy=[self.app.assignor if self.app.tables else RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            fetch_max_bytes=LARGEST_RECORD,
            max_partition_fetch_bytes=256 << 10,
            session_timeout_ms=_SESSION_MS,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=_FINISH_SECONDS * 1000 + 3000,
            max_poll_interval_ms=2**31 - 1,
            **self.hooks.options,
        )

    async def on_start(self) -> None:
        await self.kafka.start()

    async def on_stop(self) -> None:
        await self.kafka.stop()

    def reset(self) -> None:
        self._done.clear()
        self.hooks.on_rebalance()

    async def work_on_batch(self, process: Callable[[list[Record]], Awaitable[None]]) -> None:
        """The agent's half. A batch counts as done only if `process` returns."""
        batch = self.batch
        if batch is None or batch.work is not None or batch.over.is_set():
            return
        batch.work = asyncio.ensure_future(process(batch.records))
        try:
            await asyncio.wait([batch.work])
            if not batch.work.cancelled():
                batch.work.result()
                self._finished(batch.ends)
                batch.over.set()
        finally:
            batch.work.cancel()

    async def wait_empty(self) -> None:
        """Before partitions are given up: finish or abandon the batch in hand, and commit."""
        if batch := self.batch:
            if batch.work is not None and not batch.work.done():
                await asyncio.wait([batch.work], timeout=_FINISH_SECONDS)
                await asyncio.sleep(0)
                batch.work.cancel()
            batch.over.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.commit(), 2)

    async def commit(self, *_: object, **__: object) -> bool:
        async with self._committing:
            offsets = dict(self._done)
            if not offsets:
                return False
            try:
                await self.hooks.before_commit()
                await self.kafka.commit({aiokafka.TopicPartition(*tp): end for tp, end in offsets.items()})
            except (KafkaError, Unavailable) as error:
                structlog.get_logger().debug("could not commit", group=self.hooks.group, error=str(error))
                return False
            self._done = {tp: end for tp, end in self._done.items() if end != offsets.get(tp)}
            return True

    @Service.task  # type: ignore[untyped-decorator]
    async def _keep_committing(self) -> None:
        while not self.should_stop:
            await self._has_done.wait()
            await self.commit()
            await asyncio.sleep(_COMMIT_SECONDS)
            if not self._done:
                self._has_done.clear()

    def _finished(self, ends: Mapping[TP, int]) -> None:
        self._done.update(ends)
        self._has_done.set()

    async def _drain_messages(self, fetcher: Service) -> None:
        passed: dict[TP, int] = {}
        while not (self.should_stop or fetcher.should_stop):
            if not self.flow_active or not self._active_partitions or self.hooks.is_paused():
                await asyncio.sleep(0.05)
                continue
            wanted = [aiokafka.TopicPartition(*tp) for tp in self._active_partitions]
            try:
                fetched = await self.kafka.getmany(*wanted, timeout_ms=_FETCH_WAIT_MS, max_records=self.hooks.most)
            except NoOffsetForPartitionError as error:
                await self._start_over(error.args[0], had_offset=False)
            except OffsetOutOfRangeError as error:
                for partition in error.args[0]:
                    await self._start_over(partition, had_offset=True)
            else:
                await self._hand_over(fetched) if fetched else self._pass_markers(passed)

    async def _hand_over(self, fetched: dict[aiokafka.TopicPartition, list[Record]]) -> None:
        batch, changelog = Batch([], {}), []
        for partition, records in fetched.items():
            tp = TP(*partition)
            if not self.flow_active or tp not in self._active_partitions or self.hooks.is_paused():
                if partition in self.kafka.assignment():
                    self.kafka.seek(partition, records[0].offset)
            elif self._is_changelog_tp(tp):
                changelog += records
            else:
                batch.records += records
                batch.ends[tp] = records[-1].offset + 1
        if batch.records:
            self.batch = batch
            await self._wake_agent(batch)
            self.batch = None
        for record in changelog:
            await self.callback(self._to_message(TP(record.topic, record.partition), record))

    async def _wake_agent(self, batch: Batch) -> None:
        first = batch.records[0]
        await self.callback(self._to_message(TP(first.topic, first.partition), first))
        await batch.over.wait()

    def _pass_markers(self, passed: dict[TP, int]) -> None:
        """A transactional topic ends in markers that are never delivered, and `wait` needs them committed."""
        if not self.flow_active:
            return
        assignment = self.kafka._subscription.subscription.assignment
        for tp in self._active_partitions:
            state = assignment.state_value(aiokafka.TopicPartition(*tp))
            if state and state.has_valid_position and state.position != passed.get(tp):
                passed[tp] = state.position
                self._finished({} if self._is_changelog_tp(tp) else {tp: state.position})

    async def _start_over(self, partition: aiokafka.TopicPartition, *, had_offset: bool) -> None:
        start = (await self.kafka.beginning_offsets([partition]))[partition]
        if (had_offset or start > 0) and not self._is_changelog_tp(partition):
            await self.hooks.on_lost_records()
        if partition in self.kafka.assignment():
            self.kafka.seek(partition, start)

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        return ConsumerMessage(
            *(record.topic, record.partition, record.offset, record.timestamp / 1000, record.timestamp_type),
            *(record.headers, record.key, record.value, record.checksum, 0, 0, tp),
            generation_id=self.app.consumer_generation_id,
        )

    def pause_partitions(self, tps: Iterable[TP]) -> None:
        super().pause_partitions(tps)
        self.kafka.pause(*self._assigned_among(tps))

    def resume_partitions(self, tps: Iterable[TP]) -> None:
        super().resume_partitions(tps)
        self.kafka.resume(*self._assigned_among(tps))

    def _assigned_among(self, tps: Iterable[TP]) -> set[aiokafka.TopicPartition]:
        return {aiokafka.TopicPartition(*tp) for tp in tps} & set(self.kafka.assignment())

    # The rest is what Faust's conductor and table recovery ask of any consumer.

    async def subscribe(self, topics: Iterable[str]) -> None:
        self.kafka.subscribe(list(topics), listener=_Listener(self))

    def assignment(self) -> set[TP]:
        return {TP(*each) for each in self.kafka.assignment()}

    def highwater(self, tp: TP) -> Any:
        return self.kafka.highwater(aiokafka.TopicPartition(*tp))

    async def highwaters(self, *partitions: TP) -> Any:
        return await self.kafka.end_offsets(list(partitions)) if partitions else {}

    async def earliest_offsets(self, *partitions: TP) -> Any:
        return await self.kafka.beginning_offsets(list(partitions)) if partitions else {}

    async def position(self, tp: TP) -> Any:
        return await self.kafka.position(aiokafka.TopicPartition(*tp))

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        for tp, offset in partitions.items():
            self.kafka.seek(aiokafka.TopicPartition(*tp), offset)

    async def seek_to_committed(self) -> dict[TP, int]:
        """aiokafka starts each assignment at the committed offsets already."""
        return {}

    def topic_partitions(self, topic: str) -> int | None:
        return len(self.kafka.partitions_for_topic(topic) or ()) or None

    def ack(self, message: object) -> bool:
        """Offsets follow batches, not events."""
        return True

    def _new_topicpartition(self, topic: str, partition: int) -> TP:
        return TP(topic, partition)


# Faust declares more than it calls on a consumer that fetches and commits for itself.
BatchConsumer.__abstractmethods__ = frozenset()


class ChangelogProducer(driver.Producer):  # type: ignore[misc]
    """Only the table's changelog goes through Faust's producer."""

    def _settings_extra(self) -> dict[str, Any]:
        return {**self.transport.hooks.options, "acks": "all", "enable_idempotence": True}

    async def on_start(self) -> None:
        await super().on_start()
        for topic in self.app.tables.changelog_topics:  # a table write needs its partitions at once
            await self._producer.partitions_for(topic)


class Transport(driver.Transport):  # type: ignore[misc]
    Consumer = BatchConsumer
    Producer = ChangelogProducer

    def __init__(self, hooks: Hooks, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.hooks = hooks
