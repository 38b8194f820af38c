"""The full names of the topics that Debezium writes, and of every topic that `init` makes."""

import re
from typing import NamedTuple

from pipeline.mapping import Table
from pipeline.settings import Settings
from pipeline.stores.kafka.client import LARGEST_RECORD
from schemas.topics import Topic

_DEAD_LETTER_HOURS = 30 * 24
_HEARTBEAT_HOURS = 24
_LARGE = {"max.message.bytes": str(LARGEST_RECORD)}


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]


class TopicNames:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        namespace = settings.namespace
        self.prefix = settings.cdc_topic_prefix or f"{namespace}.cdc"
        self.posts = self._of(settings.mapping.posts)
        self.follows = self._of(settings.mapping.follows)
        self.modes = self._of(Table(schema=namespace, table="modes"))
        self.heartbeat = self._of(Table(schema=namespace, table="heartbeat"))
        self.connector_heartbeat_prefix = f"{namespace}.heartbeat"

    def own(self, topic: Topic) -> str:
        return topic.under(self._settings.namespace)

    def specs(self) -> list[TopicSpec]:
        """A team's own Debezium keeps its topics for the application's tables to itself."""
        settings = self._settings
        usual = _kept(settings.retention_hours)
        specs = {self.own(topic): (settings.partitions, usual) for topic in Topic}
        specs[self.own(Topic.STANDINGS)] = (settings.partitions, {"cleanup.policy": "compact"})
        dead_letters = _kept(max(settings.retention_hours, _DEAD_LETTER_HOURS))
        specs[self.own(Topic.DEAD_LETTERS)] = (1, dead_letters | _LARGE)
        specs |= {self.modes: (1, usual), self.heartbeat: (1, _kept(_HEARTBEAT_HOURS))}
        if settings.cdc_topic_prefix is None:
            specs |= dict.fromkeys([self.posts, self.follows], (settings.partitions, usual | _LARGE))
            specs[f"{self.connector_heartbeat_prefix}.{self.prefix}"] = (1, _kept(_HEARTBEAT_HOURS))
        return [TopicSpec(name, *spec) for name, spec in specs.items()]

    def is_ours(self, topic: str) -> bool:
        """Whether `init` made this topic, perhaps under an earlier mapping."""
        captured = f"{self._settings.namespace}.cdc"
        earlier = topic.startswith(f"{captured}.") and self._settings.cdc_topic_prefix != captured
        heartbeats = topic == f"{self.connector_heartbeat_prefix}.{captured}"
        return earlier or heartbeats or any(topic == spec.name for spec in self.specs())

    def _of(self, table: Table) -> str:
        return re.sub(r"[^A-Za-z0-9._-]", "_", f"{self.prefix}.{table.schema_name}.{table.table}")


def _kept(hours: int) -> dict[str, str]:
    return {"cleanup.policy": "delete", "retention.ms": str(hours * 3_600_000)}
