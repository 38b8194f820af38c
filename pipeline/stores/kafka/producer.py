"""Sending records, and returning only when the broker has them all."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from aiokafka import AIOKafkaProducer

from pipeline.config.settings import Settings
from pipeline.stores.kafka.aiokafka_patches import stop_producer
from pipeline.stores.kafka.batching import into_batches
from pipeline.stores.kafka.client import LARGEST_RECORD, client_options, translate_errors
from schemas.topics import Outgoing

_SEND_SECONDS = 30
_LARGEST_UNCOMPRESSED = 2**31 - 1
_HUGE = 900_000  # bytes; a topic takes a megabyte by default


class Sender(Protocol):
    async def send(self, records: Sequence[Outgoing]) -> None: ...


class Producer:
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
        with translate_errors():
            producer = await self._started()
            try:
                async with asyncio.timeout(_SEND_SECONDS):
                    batches = await into_batches(producer, records)
                    if not self._compressing and any(batch.size() > _HUGE for _, _, batch in batches):
                        await self._send_compressed(records)
                        return
                    receipts = [await producer.send_batch(batch, topic, partition=n) for topic, n, batch in batches]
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
        outbox = Producer(self._settings, compressing=True)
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
