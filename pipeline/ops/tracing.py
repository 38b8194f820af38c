"""Finding the lanes that a post went through, from the records that Kafka still has."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from pipeline.rules.ids import Id
from pipeline.rules.times import format_time
from pipeline.settings import Settings
from pipeline.stages.lanes import Lane, lanes
from pipeline.stores.kafka.backlogs import bounds
from pipeline.stores.kafka.broker import Broker, open_broker, partition_of
from pipeline.stores.kafka.client import Record
from schemas import debezium
from schemas.errors import BadRecord

_LANES = ("posts", "route", "classify", "deliver", "bulk", "celebrity", "cleanup")
_SEARCHED = 5000  # records of a partition from the post's time, and as many again at its end
_CLOCK_SLACK_MS = 5000


class Hop(msgspec.Struct):
    """A post's records in one lane, and how many of them that lane has yet to process."""

    stage: str
    topic: str
    first_at: str
    records: int
    waiting: int


async def trace(settings: Settings, post: Id, created_ms: int | None) -> list[Hop]:
    known, mention = lanes(settings), f'"post_id":"{post}"'.encode()

    def is_about(record: Record) -> bool:
        if record.topic not in known["posts"].topics:
            return mention in (record.value or b"")
        with suppress(BadRecord):
            change = debezium.decode(record.key, record.value)
            return str({**(change.after or {}), **change.key}.get(settings.mapping.posts.id)) == str(post)
        return False

    async with open_broker(settings) as broker:
        hops = await asyncio.gather(*(_hop(broker, known[name], is_about, created_ms) for name in _LANES))
    return [hop for hop in hops if hop]


async def _hop(broker: Broker, lane: Lane, is_about: Callable[[Record], bool], created_ms: int | None) -> Hop | None:
    starts, ends = await bounds(broker, lane.topics)
    tails = {each: max(start, ends[each] - _SEARCHED) for each, start in starts.items()}
    ranges = [(tails, ends)]
    if created_ms is not None:
        then = await broker.offsets_at(created_ms - _CLOCK_SLACK_MS, ends)
        ranges.append((then, {each: min(tails[each], start + _SEARCHED) for each, start in then.items()}))
    found = [
        record
        for first, last in ranges
        async for batch in broker.read(first, last)
        for record in batch
        if is_about(record)
    ]
    if not found:
        return None
    done = await broker.committed(lane.group, list(ends))
    waiting = sum(record.offset >= done.get(partition_of(record), 0) for record in found)
    return Hop(lane.name, found[0].topic, format_time(min(record.timestamp for record in found)), len(found), waiting)
