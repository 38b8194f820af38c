"""Sending records, and returning only when the broker has them all."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from aiokafka import AIOKafkaProducer

from pipeline.settings import Settings
from pipeline.stores.kafka.client import LARGEST_RECORD, client_options, sorted_errors
from schemas.topics import Outgoing

_SEND_SECONDS = 30
_STOP_SECONDS = 1


class Sender(Protocol):
    async def send(self, records: Sequence[Outgoing]) -> None: ...


class Outbox:
    """An idempotent producer does not recover from every error, so any failure starts a new one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def send(self, records: Sequence[Outgoing]) -> None:
        namespace = self._settings.namespace
        await self.send_to([(record.topic.under(namespace), record) for record in records])

    async def send_to(self, records: Sequence[tuple[str, Outgoing]]) -> None:
        """Send records to topics given by their full names."""
        if not records:
            return
        with sorted_errors():
            producer = await self._started()
            try:
                async with asyncio.timeout(_SEND_SECONDS):
                    receipts = [
                        await producer.send(topic, record.value, record.key, headers=list(record.headers))
                        for topic, record in records
                    ]
                    for receipt in receipts:
                        await receipt
            except Exception:
                if self._producer is producer:
                    await self.close()
                raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            with suppress(Exception):  # stopping waits for sends that may never finish
                await asyncio.wait_for(producer.stop(), _STOP_SECONDS)
            await producer.client.close()

    async def _started(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                self._producer = AIOKafkaProducer(
                    enable_idempotence=True,
                    max_batch_size=256 << 10,
                    max_request_size=LARGEST_RECORD,
                    **client_options(self._settings),
                )
                try:
                    await self._producer.start()
                except BaseException:
                    await self.close()
                    raise
            return self._producer
