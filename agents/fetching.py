"""Taking a batch from all partitions alike, so that a backlog is worked off in about the order of its times.

aiokafka empties one partition's buffer before the next, and posts that far out of order make Redis sort whole feeds.
"""

import random

from aiokafka import AIOKafkaConsumer, TopicPartition

from pipeline.stores.kafka.client import Record


async def take_evenly(
    kafka: AIOKafkaConsumer,
    wanted: list[TopicPartition],
    most: int,
    wait_ms: int,
    taken: dict[TopicPartition, list[Record]],
) -> None:
    """Adds to `taken`, which keeps its records after an error. Only the first call waits, so none spans a rebalance."""
    share = max(1, most // len(wanted))
    taken |= await kafka.getmany(*wanted, timeout_ms=wait_ms, max_records=share)
    room = most - sum(map(len, taken.values()))
    may_have_more = room == most - share
    turns = sorted(wanted, key=lambda each: len(taken.get(each, ())) + random.random()) if may_have_more else []
    for partition in turns:
        if room and (more := (await kafka.getmany(partition, max_records=min(share, room))).get(partition)):
            taken.setdefault(partition, []).extend(more)
            room -= len(more)
            turns.append(partition)
