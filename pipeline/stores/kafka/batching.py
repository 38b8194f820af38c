"""Records as Kafka's batches. The producer's own `send` costs several times as much for each record."""

import random
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import InvalidTopicError
from aiokafka.partitioner import murmur2

from pipeline.priority import RECORDS_PER_TURN, yield_to_urgent_work
from schemas.topics import Outgoing

_hash = lru_cache(4096)(murmur2)


async def into_batches(
    producer: AIOKafkaProducer, records: Sequence[tuple[str, Outgoing]]
) -> list[tuple[str, int, Any]]:
    """Topic, partition and batch, in the order of sending. Keys go where Java's producer puts them; no key, in turn."""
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
