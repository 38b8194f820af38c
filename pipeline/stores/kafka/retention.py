"""Changing how long existing topics keep their records."""

from collections.abc import Mapping

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import for_code

from pipeline.errors import FanlineError
from pipeline.stores.kafka.client import sorted_errors

_RETENTION = "retention.ms"
_SET_ON_THE_TOPIC = 1  # Kafka's ConfigSource


async def set_retention(admin: AIOKafkaAdminClient, configs: Mapping[str, Mapping[str, str]]) -> None:
    """AlterConfigs replaces all of a topic's own settings, so the others are sent back with the new retention."""
    wanted = {name: config[_RETENTION] for name, config in configs.items() if _RETENTION in config}
    if not wanted:
        return
    with sorted_errors():
        changed = [
            ConfigResource(ConfigResourceType.TOPIC, name, own | {_RETENTION: wanted[name]})
            for name, own in (await own_configs(admin, list(wanted))).items()
            if own.get(_RETENTION) != wanted[name]
        ]
        for response in await admin.alter_configs(changed) if changed else ():
            for code, message, _, name in response.resources:
                _check(code, message, f"change the retention of {name}")


async def own_configs(admin: AIOKafkaAdminClient, topics: list[str]) -> dict[str, dict[str, str]]:
    """What is set on each topic itself, rather than on the broker."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in topics])
    configs = {}
    for code, message, _, name, entries in response.resources:
        _check(code, message, f"show the settings of {name}")
        configs[name] = {key: value for key, value, _, source, *_ in entries if source == _SET_ON_THE_TOPIC}
    return configs


def _check(code: int, message: str | None, action: str) -> None:
    if code:
        raise FanlineError(f"Kafka refused to {action}: {message or for_code(code).__name__}")
