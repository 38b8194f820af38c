"""Faust's consumer, replaced so that an offset is committed only after its work.

Faust's own acknowledges on errors, commits past unfinished events, drops records in a rebalance,
and spends a thread hop and a task on every record. This one fetches a batch on the event loop, wakes
the agent with one event, and fetches again when the agent has finished the batch.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from aiokafka import TopicPartition
from faust.types import TP, ConsumerMessage
from mode import Service

from agents.adapter import MemberAdapter
from agents.member import FINISH_SECONDS, Fetched
from pipeline.stores.kafka.client import Record


@dataclass
class _Batch:
    records: list[Record]
    work: asyncio.Future[bool] | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)
    accounted_for: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def succeeded(self) -> bool:
        work = self.work
        return work is not None and work.done() and not work.cancelled() and work.result()


class BatchConsumer(MemberAdapter):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._batch: _Batch | None = None
        self._halted = False

    @property
    def moved_at(self) -> float:
        """When a fetch was last answered. It is now while a batch is being worked on, or none is to be fetched."""
        work = self._batch and self._batch.work
        stands_by = not any(each.topic in self.hooks.topics for each in self.assignment())
        if (work and not work.done()) or self.hooks.is_paused() or stands_by:
            return time.monotonic()
        return self.member.answered_at

    def halt(self) -> None:
        """Start no further batch. Unlike `stop_flow`, no rebalance undoes it."""
        self._halted = True

    async def work_on_batch(self, process: Callable[[list[Record]], Awaitable[bool]]) -> None:
        """The agent's half. A batch counts as done only if `process` returns True."""
        batch = self._batch
        if batch is None or batch.work is not None or batch.over.is_set():
            return
        batch.work = asyncio.ensure_future(process(batch.records))
        try:
            await asyncio.wait([batch.work])
        finally:
            batch.work.cancel()
            batch.over.set()

    async def wait_empty(self) -> None:
        """Before partitions are given up: finish or abandon the batch in hand, and commit."""
        can_commit = self.member.is_connected
        if batch := self._batch:
            if batch.work is not None:
                await asyncio.wait([batch.work], timeout=FINISH_SECONDS if can_commit else 0)
                batch.work.cancel()
            if batch.succeeded:
                await batch.accounted_for.wait()
            batch.over.set()
        if can_commit:
            await self.member.commit()
            await self.member.bookmark()

    @Service.task  # type: ignore[untyped-decorator]
    async def _keep_committing(self) -> None:
        await self.member.keep_committing()

    @Service.task  # type: ignore[untyped-decorator]
    async def _keep_bookmarking(self) -> None:
        await self.member.keep_bookmarking()

    async def _drain_messages(self, fetcher: Service) -> None:
        while not (self.should_stop or fetcher.should_stop):
            if wanted := self._wanted():
                await self._hand_over(await self.member.fetch(wanted))
            else:
                await asyncio.sleep(0.05)

    def _wanted(self) -> list[TopicPartition]:
        """While a table recovers, only its changelog is active."""
        if self._halted or not self.flow_active:
            return []
        active = [TopicPartition(*tp) for tp in self._active_partitions or ()]
        return [each for each in active if each.topic not in self.hooks.topics] if self.hooks.is_paused() else active

    async def _hand_over(self, fetched: Fetched) -> None:
        if not fetched.ends.keys() | fetched.records.keys() <= set(self._wanted()):  # a rebalance or a pause began
            self.member.put_back(fetched)
            return
        records = [each for some in fetched.records.values() for each in some if each.topic in self.hooks.topics]
        if records:
            await self._have_worked_on(_Batch(records), fetched)
        else:
            self.member.finish(fetched)
        for partition, end in fetched.ends.items():
            if partition.topic not in self.hooks.topics:
                await self._restore(partition, fetched.records.get(partition, []), end)

    async def _have_worked_on(self, batch: _Batch, fetched: Fetched) -> None:
        self._batch, first = batch, batch.records[0]
        try:
            await self._deliver(TP(first.topic, first.partition), first.offset)
            await batch.over.wait()
        finally:
            self._batch = None
            batch.accounted_for.set()
            (self.member.finish if batch.succeeded else self.member.put_back)(fetched)

    async def _restore(self, partition: TopicPartition, records: list[Record], end: int) -> None:
        """Recovery fails on a record without a key, and waits for the last offset even if that holds no record."""
        for record in records:
            await self._deliver(TP(*partition), record.offset, record.key or b"", record.value)
        if end > (records[-1].offset + 1 if records else 0):
            await self._deliver(TP(*partition), end - 1)

    async def _deliver(self, tp: TP, offset: int, key: bytes = b"", value: bytes | None = None) -> None:
        fields = (*tp, offset, 0.0, 0, (), key, value, None, 0, 0, tp)
        await self.callback(ConsumerMessage(*fields, generation_id=self.app.consumer_generation_id))


# Faust declares more than it calls on a consumer that fetches and commits for itself.
BatchConsumer.__abstractmethods__ = frozenset()
