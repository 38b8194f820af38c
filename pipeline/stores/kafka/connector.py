"""The Debezium connector's configuration."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote, urlsplit

from pipeline.settings import Settings
from pipeline.stores.kafka.names import TopicNames
from pipeline.stores.postgres import ledger
from pipeline.stores.postgres.provision import connector_url, role_in
from pipeline.stores.postgres.publications import published_tables

HIDDEN = "********"
_JSON = "org.apache.kafka.connect.json.JsonConverter"

_FIXED = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "plugin.name": "pgoutput",
    "publication.autocreate.mode": "disabled",
    "snapshot.mode": "no_data",
    "skipped.operations": "none",
    "message.prefix.exclude.list": ".*",
    "include.unknown.datatypes": "true",
    "poll.interval.ms": "15",
    "heartbeat.interval.ms": "1000",
    "retriable.restart.connector.wait.ms": "1000",
    "extended.headers.enabled": "false",
    "statistics.metrics.enabled": "false",
    "producer.override.linger.ms": "0",
    "key.converter": _JSON,
    "key.converter.schemas.enable": "false",
    "value.converter": _JSON,
    "value.converter.schemas.enable": "false",
    "value.converter.replace.null.with.default": "false",
}


def connector_config(
    settings: Settings, post_columns: Iterable[str], follow_columns: Iterable[str], database: str
) -> dict[str, str]:
    namespace, names, tables = settings.namespace, TopicNames(settings), published_tables(settings)
    columns = zip(tables, (post_columns, follow_columns, ("author_id", "pulled"), ("single", "beat_at")), strict=True)
    return {
        **_FIXED,
        **_connection(connector_url(settings)),
        "database.dbname": database,
        "slot.name": namespace,
        "publication.name": namespace,
        "topic.prefix": names.prefix,
        "topic.heartbeat.prefix": names.connector_heartbeat_prefix,
        "heartbeat.action.query": ledger.heartbeat_statement(namespace),
        "table.include.list": ",".join(_pattern(*table) for table in tables),
        "column.include.list": ",".join(_pattern(*table, name) for table, some in columns for name in some),
    }


def without_secrets(config: dict[str, str]) -> dict[str, str]:
    return {key: HIDDEN if key.endswith("password") else value for key, value in config.items()}


def _connection(url: str) -> dict[str, str]:
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    tls = {f"database.{key}": value for key, value in options.items() if key.startswith("ssl")}
    return {
        "database.hostname": parts.hostname or "localhost",
        "database.port": str(parts.port or options.get("port", 5432)),
        "database.user": role_in(url) or "postgres",
        "database.password": unquote(parts.password) if parts.password else options.get("password", ""),
        **tls,
    }


def _pattern(*names: str) -> str:
    """A Java regular expression for a qualified name, with no comma to split the list on."""
    return r"\.".join(re.sub(r"[^A-Za-z0-9_]", lambda found: rf"\x{{{ord(found[0]):x}}}", name) for name in names)
