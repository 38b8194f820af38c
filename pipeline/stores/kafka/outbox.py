"""Sending records, and returning only when the broker has them all."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Protocol

from aiokafka import AIOKafkaProducer

from pipeline.concurrency import within
from pipeline.precedence import RECORDS_A_TURN, give_way
from pipeline.rules.batches import slices
from pipeline.settings import Settings
from pipeline.stores.kafka.client import LARGEST_RECORD, client_options, sorted_errors
from schemas.topics import Outgoing

_SEND_SECONDS = 30
_STOP_SECONDS = 0.5
_LARGEST_UNCOMPRESSED = 2**31 - 1
_HUGE = 900_000  # bytes; a topic takes a megabyte by default


class Sender(Protocol):
    async def send(self, records: Sequence[Outgoing]) -> None: ...


class Outbox:
    """An idempotent producer does not recover from every error, so any failure starts a new one."""

    def __init__(self, settings: Settings, *, compressing: bool = False) -> None:
        self._settings, self._compressing = settings, compressing
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def send(self, records: Sequence[Outgoing]) -> None:
        namespace = self._settings.namespace
        await self.send_to([(record.topic.under(namespace), record) for record in records])

    async def send_to(self, records: Sequence[tuple[str, Outgoing]]) -> None:
        """Send records to topics given by their full names."""
        if not records:
            return
        if not self._compressing and any(map(_is_huge, records)):
            await self._send_compressed(records)
            return
        with sorted_errors():
            producer = await self._started()
            try:
                async with asyncio.timeout(_SEND_SECONDS):
                    receipts = []
                    for some in slices(records, RECORDS_A_TURN):
                        await give_way()
                        receipts += [await _enqueue(producer, topic, record) for topic, record in some]
                    for receipt in receipts:
                        await receipt
            except Exception:
                if self._producer is producer:
                    await self.close()
                raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await stop_producer(producer)

    async def _send_compressed(self, records: Sequence[tuple[str, Outgoing]]) -> None:
        """A dead letter that arrived compressed can be larger than any topic takes."""
        outbox = Outbox(self._settings, compressing=True)
        try:
            await outbox.send_to(records)
        finally:
            await outbox.close()

    async def _started(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                self._producer = AIOKafkaProducer(
                    enable_idempotence=True,
                    max_batch_size=256 << 10,
                    max_request_size=_LARGEST_UNCOMPRESSED if self._compressing else LARGEST_RECORD,
                    compression_type="gzip" if self._compressing else None,
                    **client_options(self._settings),
                )
                try:
                    await self._producer.start()
                except BaseException:
                    await self.close()
                    raise
            return self._producer


async def stop_producer(producer: AIOKafkaProducer) -> None:
    """An orderly stop waits for sends that may never finish."""
    for step in (producer.stop, producer._sender.close, producer.client.close):
        await within(_STOP_SECONDS, step())


async def _enqueue(producer: AIOKafkaProducer, topic: str, record: Outgoing) -> Awaitable[object]:
    """Returns the receipt. `send` refuses a record with neither key nor value, which a dead letter can be."""
    receipt: Awaitable[object]
    if record.key is None and record.value is None:
        batch = producer.create_batch()
        batch.append(key=None, value=None, timestamp=None, headers=list(record.headers))
        receipt = await producer.send_batch(batch, topic, partition=0)
    else:
        receipt = await producer.send(topic, record.value, record.key, headers=list(record.headers))
    return receipt


def _is_huge(addressed: tuple[str, Outgoing]) -> bool:
    _, record = addressed
    return len(record.key or b"") + len(record.value or b"") + sum(len(v or b"") for _, v in record.headers) > _HUGE
