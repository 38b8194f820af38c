"""Creating, growing and deleting topics. Kafka's controller answers before brokers show a change, so each waits."""

import asyncio
from collections.abc import Callable, Collection, Iterable

from aiokafka.admin import NewPartitions, NewTopic
from aiokafka.errors import TopicAlreadyExistsError, for_code

from pipeline.concurrency import within
from pipeline.errors import FanlineError
from pipeline.stores.kafka.broker import Broker
from pipeline.stores.kafka.client import translate_errors
from pipeline.stores.kafka.configs import update_configs
from pipeline.stores.kafka.names import TopicSpec

_GOING_SECONDS = 10  # a client that still runs may make a deleted topic again, and then it never goes


async def replication(broker: Broker) -> int:
    """The setting, or else three copies where there are brokers enough."""
    with translate_errors():
        return broker.settings.replication or min(3, len((await broker.admin.describe_cluster())["brokers"]))


async def check_brokers(broker: Broker) -> None:
    """Refuse a cluster on which the topics cannot be made. `init` calls this before it changes anything."""
    await replication(broker)


async def create_topics(broker: Broker, specs: Iterable[TopicSpec]) -> None:
    """Create what is missing, and add partitions to what has too few."""
    wanted = {spec.name: spec for spec in specs}
    existing = await broker.partitions(wanted)
    if missing := [spec for name, spec in wanted.items() if name not in existing]:
        await _create(broker, missing)
    if few := [name for name, count in existing.items() if count < wanted[name].partitions]:
        with translate_errors():
            await broker.admin.create_partitions({name: NewPartitions(wanted[name].partitions) for name in few})
    is_set = "retention_hours" in broker.settings.model_fields_set  # the default never undoes an administrator's choice
    await update_configs(broker.admin, [wanted[name] for name in existing], retention=is_set)
    await _until_shown(broker, wanted, lambda seen: all(seen.get(n, 0) >= s.partitions for n, s in wanted.items()))


async def delete_topics(broker: Broker, topics: list[str]) -> None:
    """Groups lose their offsets with the topics."""
    with translate_errors():
        for name, code in (await broker.admin.delete_topics(topics)).topic_error_codes if topics else ():
            if code:
                raise FanlineError(f"Kafka did not delete the topic {name}: {for_code(code).__name__}", "kafka")
    await within(_GOING_SECONDS, _until_shown(broker, topics, lambda seen: not seen))


async def _until_shown(broker: Broker, topics: Collection[str], is_done: Callable[[dict[str, int]], bool]) -> None:
    while not is_done(await broker.partitions(topics)):
        await asyncio.sleep(0.05)


async def _create(broker: Broker, specs: list[TopicSpec]) -> None:
    copies = await replication(broker)
    durable = {"min.insync.replicas": str(max(1, copies - 1))}
    topics = [NewTopic(spec.name, spec.partitions, copies, topic_configs=durable | spec.config) for spec in specs]
    with translate_errors():
        answer = await broker.admin.create_topics(topics)
    for name, code, message in answer.topic_errors:
        if code not in (0, TopicAlreadyExistsError.errno):
            raise FanlineError(f"Kafka refused the topic {name}: {message or for_code(code).__name__}")
