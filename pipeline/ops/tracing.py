"""Finding a post, or the follow that brings it, among the records that Kafka still has."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress

import msgspec

from pipeline.config.settings import Settings
from pipeline.domain.ids import Id
from pipeline.domain.times import format_time
from pipeline.stores.kafka.backlogs import bounds
from pipeline.stores.kafka.broker import Broker, open_broker, partition_of
from pipeline.stores.kafka.client import Record
from pipeline.stores.kafka.groups import committed
from pipeline.stores.kafka.names import TopicNames
from pipeline.topology import Lane, Table, downstream_of, lanes
from schemas import debezium
from schemas.errors import BadRecord

_SEARCHED = 5000  # records of a partition from the post's time, and as many again at its end
_CLOCK_SLACK_MS = 5000


class Hop(msgspec.Struct):
    """The records found in one lane, and how many of them that lane has yet to process."""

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
        return _is_row(record, {settings.mapping.posts.id: post})

    async with open_broker(settings) as broker:
        hops = await asyncio.gather(
            *(_hop(broker, known[stage.name], is_about, created_ms) for stage in downstream_of(Table.POSTS))
        )
    return [hop for hop in hops if hop]


async def waiting_follow(settings: Settings, user: Id, author: Id) -> Hop | None:
    """The lane that has yet to process this follow, or the author's change to being pulled."""
    known, follows, modes = lanes(settings), settings.mapping.follows, TopicNames(settings).modes
    by_author, by_user = f'"author_id":"{author}"'.encode(), f'"user_id":"{user}"'.encode()

    def is_about(record: Record) -> bool:
        if record.topic == modes:
            return _is_row(record, {"author_id": author})
        if record.topic in known["follows"].topics:
            return _is_row(record, {follows.follower: user, follows.followee: author})
        job = record.value or b""
        return by_author in job and (by_user in job or b'"author-pulled"' in job)

    async with open_broker(settings) as broker:
        for lane in (known[stage.name] for stage in downstream_of(Table.FOLLOWS)):
            starts, ends = await bounds(broker, lane.topics)
            waiting = starts | await committed(broker, lane.group, list(ends))
            async with aclosing(broker.read(waiting, ends)) as batches:
                async for batch in batches:
                    if found := list(filter(is_about, batch)):
                        return Hop(lane.name, found[0].topic, format_time(found[0].timestamp), len(found), len(found))
    return None


def _is_row(record: Record, ids: dict[str, Id]) -> bool:
    with suppress(BadRecord):
        change = debezium.decode(record.key, record.value)
        row = {**(change.after or {}), **change.key}
        return all(str(row.get(column)) == str(value) for column, value in ids.items())
    return False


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
    done = await committed(broker, lane.group, list(ends))
    waiting = sum(record.offset >= done.get(partition_of(record), 0) for record in found)
    return Hop(lane.name, found[0].topic, format_time(min(record.timestamp for record in found)), len(found), waiting)
