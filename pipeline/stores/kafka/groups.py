"""Consumer groups, seen from outside: their members and their committed offsets."""

from collections.abc import Iterable

from aiokafka import TopicPartition
from aiokafka.errors import for_code
from aiokafka.protocol.admin import DeleteGroupsRequest

from pipeline.errors import Unavailable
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
    """Partitions without a commit are left out."""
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
    """A group that still has members stays."""
    admin = broker.admin
    with translate_errors():
        for group in set(groups) & {name for name, *_ in await admin.list_consumer_groups()}:
            await admin._send_request(DeleteGroupsRequest([group]), await admin.find_coordinator(group))
