"""How topics are set up, and what was last written to them."""

from collections.abc import Iterable
from typing import NamedTuple

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pipeline.stores.kafka.broker import Broker
from pipeline.stores.kafka.client import Record, translate_errors

_LATEST = 4  # offsets of each partition: enough to pass a tombstone and a transaction's marker


class TopicFacts(NamedTuple):
    partitions: int
    copies: int
    config: dict[str, str]


async def topic_names(broker: Broker) -> list[str]:
    with translate_errors():
        return list(await broker.admin.list_topics())


async def describe_topics(broker: Broker, topics: Iterable[str]) -> dict[str, TopicFacts]:
    """Topics that do not exist are left out."""
    existing = list(await broker.partitions(topics))
    if not existing:
        return {}
    keys = dict.fromkeys(["cleanup.policy", "retention.ms"])
    with translate_errors():
        described = await broker.admin.describe_topics(existing)
        answers = await broker.admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name, keys) for name in existing]
        )
    configs = {name: {e[0]: e[1] for e in entries} for answer in answers for *_, name, entries in answer.resources}
    return {
        each["topic"]: TopicFacts(
            len(each["partitions"]), min(len(part["replicas"]) for part in each["partitions"]), configs[each["topic"]]
        )
        for each in described
    }


async def latest_records(broker: Broker, topics: Iterable[str]) -> list[Record]:
    partitions = await broker.partitions_of(topics)
    starts, ends = await broker.starts(partitions), await broker.ends(partitions)
    lasts = {each: max(starts[each], end - _LATEST) for each, end in ends.items()}
    return [record async for batch in broker.read(lasts, ends) for record in batch]
