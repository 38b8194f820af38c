"""How far behind a consumer group is, by the broker's account alone."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.stores.kafka.broker import MARKERS_IN_A_ROW, Broker, Offsets
from pipeline.stores.kafka.client import Record
from pipeline.stores.kafka.groups import committed, count_members


class Backlog(NamedTuple):
    """`age` is that of the oldest unprocessed record, in seconds, and 0 with none."""

    records: int
    age: float
    members: int


async def backlogs(broker: Broker, topics_by_group: dict[str, tuple[str, ...]]) -> dict[str, Backlog]:
    """The ends are taken first, so that a record which came and went meanwhile is not counted."""
    partitions = await broker.partitions_of(topic for topics in topics_by_group.values() for topic in topics)
    ends, next_up = await broker.ends(partitions), await broker.starts(partitions)
    owned = {group: [each for each in partitions if each.topic in topics] for group, topics in topics_by_group.items()}
    for group, own in owned.items():
        next_up |= {each: max(at, next_up[each]) for each, at in (await committed(broker, group, own)).items()}
    oldest = await broker.firsts(next_up, ends)
    ages = {each: age_of(record.timestamp) for each, record in oldest.items()}
    return {
        group: Backlog(
            sum(max(0, ends[each] - next_up[each]) for each in own),
            max(ages.get(each, 0.0) for each in own),
            await count_members(broker, group),
        )
        for group, own in owned.items()
    }


async def bounds(broker: Broker, topics: Iterable[str]) -> tuple[Offsets, Offsets]:
    """The starts and ends of all that these topics hold."""
    partitions = await broker.partitions_of(topics)
    return await broker.starts(partitions), await broker.ends(partitions)


async def newest(broker: Broker, topic: str) -> Record | None:
    starts, ends = await bounds(broker, [topic])
    near = {each: max(start, ends[each] - MARKERS_IN_A_ROW) for each, start in starts.items()}
    records = [record async for batch in broker.read(near, ends) for record in batch]
    return max(reversed(records), key=lambda record: record.timestamp, default=None)


def age_of(at_ms: int) -> float:
    return round(max(0.0, time.time() - at_ms / 1000), 3)
