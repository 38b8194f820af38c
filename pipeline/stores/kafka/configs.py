"""Reading and changing the settings of existing topics."""

from collections.abc import Iterable

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import for_code

from pipeline.errors import FanlineError
from pipeline.stores.kafka.client import RECORD_LIMITS, REJECTED_CONFIG, translate_errors
from pipeline.stores.kafka.names import RECORD_SIZE, TopicSpec

_RETENTION = "retention.ms"
_SET_ON_THE_TOPIC = 1  # Kafka's ConfigSource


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
            _check(code, message, f"change the settings of {name}")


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
        raise FanlineError(f"Kafka refused to {action}: {message or for_code(code).__name__}", "kafka")
