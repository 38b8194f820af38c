from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pipeline.stores.kafka.provision import own_configs
from tests.support.waiting import eventually


async def until_configured(broker, topic, config):
    """Kafka's controller answers before brokers show a change."""

    async def is_shown():
        return (await own_configs(broker.admin, [topic]))[topic] == config

    await eventually(is_shown)


async def configure_by_hand(broker, topic, config):
    """Replaces all that is set on the topic."""
    await broker.admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, config)])
    await until_configured(broker, topic, config)
