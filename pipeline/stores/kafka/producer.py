"""Producing records to Kafka, and waiting until the broker has acknowledged them all."""

import asyncio
import random
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

from aiokafka import AIOKafkaProducer
from aiokafka.errors import InvalidTopicError
from aiokafka.partitioner import murmur2

from pipeline.config.settings import Settings
from pipeline.priority import RECORDS_PER_TURN, yield_to_urgent_work
from pipeline.stores.kafka.aiokafka_patches import stop_producer
from pipeline.stores.kafka.client import MAX_RECORD_BYTES, client_options, translate_errors
from schemas.topics import Outgoing

_SEND_SECONDS = 30
_MAX_UNCOMPRESSED_BYTES = 2**31 - 1
_COMPRESS_ABOVE = 900_000  # bytes; a topic takes a megabyte by default
_hash = lru_cache(4096)(murmur2)


class Sender(Protocol):
    """Where a stage sends its output: Kafka in a worker, or the next stage in a replay."""

    async def send(self, records: Sequence[Outgoing]) -> None: ...


class Producer:
    """An idempotent producer that connects on first use.

    aiokafka's does not recover from every error, so it is replaced after any failure.
    """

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
                    batches = await _into_batches(producer, records)
                    if not self._compressing and any(batch.size() > _COMPRESS_ABOVE for _, _, batch in batches):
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
        """Send with gzip. A dead letter that arrived compressed can otherwise be larger than any topic accepts."""
        compressing = Producer(self._settings, compressing=True)
        try:
            await compressing.send_to(records)
        finally:
            await compressing.close()

    async def _started(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                self._producer = AIOKafkaProducer(
                    enable_idempotence=True,
                    max_batch_size=256 << 10,
                    max_request_size=_MAX_UNCOMPRESSED_BYTES if self._compressing else MAX_RECORD_BYTES,
                    compression_type="gzip" if self._compressing else None,
                    **client_options(self._settings),
                )
                try:
                    await self._producer.start()
                except BaseException:
                    await self.close()
                    raise
            return self._producer


async def _into_batches(
    producer: AIOKafkaProducer, records: Sequence[tuple[str, Outgoing]]
) -> list[tuple[str, int, Any]]:
    """Pack records into (topic, partition, batch) triples, in the order of sending.

    aiokafka's own `send` costs several times as much for each record. A keyed record goes to the partition that Java's
    producer would choose, and the others go round robin.
    """
    counts = {topic: await _partition_count(producer, topic) for topic in {topic for topic, _ in records}}
    batches = []
    filling: dict[tuple[str, int], Any] = {}
    for turn, (topic, (_, key, value, headers)) in enumerate(records, random.randrange(2**20)):
        if turn % RECORDS_PER_TURN == 0:
            await yield_to_urgent_work()
        place = topic, (turn if key is None else _hash(key) & 0x7FFFFFFF) % counts[topic]
        batch = filling.get(place)
        while not (batch and batch.append(timestamp=None, key=key, value=value, headers=list(headers))):
            batch = filling[place] = producer.create_batch()
            batches.append((*place, batch))
    return batches


async def _partition_count(producer: AIOKafkaProducer, topic: str) -> int:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):  # aiokafka would wait for it, as for a topic that is missing
        raise InvalidTopicError(topic)
    return len(await producer.partitions_for(topic))
