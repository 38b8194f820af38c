"""Consumer groups as the broker reports them: their members, committed offsets and backlog."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import for_code

from pipeline.errors import Unavailable
from pipeline.stores.kafka.aiokafka_patches import delete_group
from pipeline.stores.kafka.broker import Broker, Offsets, open_consumer
from pipeline.stores.kafka.client import translate_errors


async def count_members(broker: Broker, group: str) -> int:
    with translate_errors():
        (answer,) = await broker.admin.describe_consumer_groups([group])
        code, _, _, _, _, members, *_ = answer.groups[0]
        if code:
            raise for_code(code)(group)
    return len(members)


async def committed(broker: Broker, group: str, partitions: list[TopicPartition]) -> Offsets:
    """Return a group's committed offsets. Partitions without a commit are left out."""
    with translate_errors():
        offsets = await broker.admin.list_consumer_group_offsets(group, partitions=partitions)
    if len(offsets) < len(partitions):  # aiokafka ignores an error that concerns the whole group
        raise Unavailable(f"Kafka: the coordinator of {group} is moving or starting", "kafka")
    return {partition: each.offset for partition, each in offsets.items() if each.offset >= 0}


async def commit(broker: Broker, group: str, offsets: Offsets) -> None:
    """Set the offsets of a group that has no members."""
    with translate_errors():
        async with open_consumer(broker.settings, group) as consumer:
            consumer.assign(list(offsets))
            await consumer.commit(offsets)


async def delete_groups(broker: Broker, groups: Iterable[str]) -> None:
    """Delete these consumer groups, except any that still has members."""
    admin = broker.admin
    with translate_errors():
        for group in set(groups) & {name for name, *_ in await admin.list_consumer_groups()}:
            await delete_group(admin, group)


class Backlog(NamedTuple):
    """A group's unprocessed records, the age in seconds of the oldest (0 if there is none), and its members."""

    records: int
    age: float
    members: int


async def backlogs(broker: Broker, topics_by_group: dict[str, tuple[str, ...]]) -> dict[str, Backlog]:
    """Return each group's backlog.

    End offsets are read first, so a record that came and went meanwhile is not counted.
    """
    partitions = await broker.partitions_of(topic for topics in topics_by_group.values() for topic in topics)
    ends, next_offsets = await broker.ends(partitions), await broker.starts(partitions)
    owned = {group: [each for each in partitions if each.topic in topics] for group, topics in topics_by_group.items()}
    for group, own in owned.items():
        # A group goes on from its committed offset, or from the partition's start if that is later or it has none.
        commits = await committed(broker, group, own)
        next_offsets |= {each: max(offset, next_offsets[each]) for each, offset in commits.items()}
    oldest = await broker.firsts(next_offsets, ends)
    ages = {each: age_of(record.timestamp) for each, record in oldest.items()}
    return {
        group: Backlog(
            sum(max(0, ends[each] - next_offsets[each]) for each in own),
            max(ages.get(each, 0.0) for each in own),
            await count_members(broker, group),
        )
        for group, own in owned.items()
    }


def age_of(at_ms: int) -> float:
    """Return the seconds since a time in Unix milliseconds."""
    return round(max(0.0, time.time() - at_ms / 1000), 3)
