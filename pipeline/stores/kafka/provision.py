"""Creating, configuring and deleting topics.

Kafka's controller answers before the brokers show a change, so creation and deletion wait for them.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable

from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from pipeline.concurrency import within
from pipeline.errors import FanlineError, Refused
from pipeline.stores.kafka.broker import Broker
from pipeline.stores.kafka.client import RECORD_LIMITS, REJECTED_CONFIG, translate_errors
from pipeline.stores.kafka.names import RECORD_SIZE, TopicNames, TopicSpec

_REPLICAS = 3
_DELETION_SECONDS = 10  # a client that still runs may make a deleted topic again, and then it never goes
_RETENTION = "retention.ms"
_SET_ON_THE_TOPIC = 1  # Kafka's ConfigSource


async def replication(broker: Broker) -> int:
    """Return the replication factor for new topics: the setting, or else three if there are enough brokers."""
    with translate_errors():
        return broker.settings.replication or min(_REPLICAS, len((await broker.admin.describe_cluster())["brokers"]))


async def check_brokers(broker: Broker) -> None:
    """Refuse a cluster on which the topics cannot be made. `init` calls this before it changes anything."""
    names = TopicNames(broker.settings)
    names.check_distinct()
    specs = names.specs()
    existing = await broker.partitions(spec.name for spec in specs)
    if missing := [spec for spec in specs if spec.name not in existing]:
        await _create(broker, missing, validate_only=True)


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
    """Delete topics, and with them every group's offsets on them."""
    with translate_errors():
        for name, code in (await broker.admin.delete_topics(topics)).topic_error_codes if topics else ():
            if code:
                raise FanlineError(f"Kafka did not delete the topic {name}: {for_code(code).__name__}", "kafka")
    await within(_DELETION_SECONDS, _until_shown(broker, topics, lambda seen: not seen))


async def _until_shown(broker: Broker, topics: Collection[str], is_done: Callable[[dict[str, int]], bool]) -> None:
    while not is_done(await broker.partitions(topics)):
        await asyncio.sleep(0.05)


async def _create(broker: Broker, specs: list[TopicSpec], *, validate_only: bool = False) -> None:
    replicas = await replication(broker)
    if (
        broker.settings.replication is None
        and replicas < _REPLICAS
        and await _has_more_brokers(broker, specs[0], replicas)
    ):
        raise Refused(
            f"Kafka has a broker that is down, so new topics would keep a replication factor of {replicas} for good. "
            f"Start it and run `fanline init` again, or set FANLINE_REPLICATION={replicas} to accept that.",
            "kafka",
        )
    for size in RECORD_LIMITS:
        failures = await _request(broker, [spec.limited_to(size) for spec in specs], replicas, validate_only)
        specs = [spec for spec in specs if spec.name in failures]
        if not any(failures[spec.name][0] in REJECTED_CONFIG and RECORD_SIZE in spec.config for spec in specs):
            break
    for name, (code, message) in failures.items():
        if code != TopicAlreadyExistsError.errno:
            raise FanlineError(f"Kafka refused the topic {name}: {message or for_code(code).__name__}", "kafka")


async def _has_more_brokers(broker: Broker, spec: TopicSpec, running: int) -> bool:
    """Return whether the cluster has brokers beyond those that run, which are all that its metadata lists.

    A KRaft controller places replicas on registered brokers even while they are down, so a trial with one copy more
    succeeds only if there is such a broker. Under ZooKeeper, or a strict policy, existing topics give it away.
    """
    with translate_errors():
        topics = await broker.admin.describe_topics()
    holders = {node for topic in topics for partition in topic["partitions"] for node in partition["replicas"]}
    trial = await _request(broker, [spec.limited_to(RECORD_LIMITS[-1])], running + 1, validate_only=True)
    return len(holders) > running or not trial


async def _request(
    broker: Broker, specs: list[TopicSpec], replicas: int, validate_only: bool
) -> dict[str, tuple[int, str | None]]:
    """Ask for topics, and return the error code and message of each that is refused."""
    durable = {"min.insync.replicas": str(max(1, replicas - 1))}
    topics = [NewTopic(spec.name, spec.partitions, replicas, topic_configs=durable | spec.config) for spec in specs]
    with translate_errors():
        answer = await broker.admin.create_topics(topics, validate_only=validate_only)
    return {name: (code, message) for name, code, message in answer.topic_errors if code}


async def update_configs(admin: AIOKafkaAdminClient, specs: Iterable[TopicSpec], *, retention: bool) -> None:
    """Give topics the record size of their spec unless they have their own, and its retention if asked.

    AlterConfigs replaces all of a topic's own settings, so the others are sent back with these.
    """
    wanted = {spec.name: spec for spec in specs}
    if not wanted:
        return
    with translate_errors():
        owns = await own_configs(admin, list(wanted))
        for size in RECORD_LIMITS:
            changed = []
            for name, own in owns.items():
                due = {RECORD_SIZE: RECORD_SIZE not in own, _RETENTION: retention}
                config = own | {
                    key: value for key, value in wanted[name].limited_to(size).config.items() if due.get(key)
                }
                if config != own:
                    changed.append(ConfigResource(ConfigResourceType.TOPIC, name, config))
            responses = await admin.alter_configs(changed) if changed else ()
            results = [result for response in responses for result in response.resources]
            if not any(code in REJECTED_CONFIG for code, *_ in results):
                break
        for code, message, _, name in results:
            _raise_for_code(code, message, f"change the settings of {name}")


async def own_configs(admin: AIOKafkaAdminClient, topics: list[str]) -> dict[str, dict[str, str]]:
    """Return the settings that are set on each topic itself, rather than on the broker."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in topics])
    configs = {}
    for code, message, _, name, entries in response.resources:
        _raise_for_code(code, message, f"show the settings of {name}")
        configs[name] = {key: value for key, value, _, source, *_ in entries if source == _SET_ON_THE_TOPIC}
    return configs


def _raise_for_code(code: int, message: str | None, action: str) -> None:
    if code:
        raise FanlineError(f"Kafka refused to {action}: {message or for_code(code).__name__}", "kafka")
