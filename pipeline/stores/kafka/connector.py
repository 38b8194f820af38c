"""The Debezium connector's configuration."""

import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

from pipeline.errors import UsageError
from pipeline.settings import Settings
from pipeline.stores.kafka.client import LARGEST_RECORD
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
    "producer.override.max.request.size": str(LARGEST_RECORD),
    "key.converter": _JSON,
    "key.converter.schemas.enable": "false",
    "value.converter": _JSON,
    "value.converter.schemas.enable": "false",
    "value.converter.replace.null.with.default": "false",
}


def capture_config(
    settings: Settings, post_columns: Iterable[str], follow_columns: Iterable[str], database: str
) -> dict[str, str]:
    """All but the address and the credentials, which `connection_config` has."""
    namespace, names, tables = settings.namespace, TopicNames(settings), published_tables(settings)
    columns = zip(tables, (post_columns, follow_columns, ("author_id", "pulled"), ("single", "beat_at")), strict=True)
    return {
        **_FIXED,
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


def connection_config(settings: Settings) -> dict[str, str]:
    url = connector_url(settings)
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    host, port = _address(unquote(parts.netloc.rpartition("@")[2]) or options.get("host", ""), options.get("port"))
    tls = {f"database.{key}": value for key, value in options.items() if key.startswith("ssl")}
    return {
        "database.hostname": host,
        "database.port": port,
        "database.user": role_in(url) or "postgres",
        "database.password": unquote(parts.password) if parts.password else options.get("password", ""),
        **tls,
    }


def _address(host: str, port: str | None) -> tuple[str, str]:
    if not host.startswith("/") and "," not in f"{host}{port}":
        with suppress(ValueError):
            parts = urlsplit(f"//{host}")
            return parts.hostname or "localhost", str(parts.port or port or 5432)
    raise UsageError(
        "Debezium needs one host and port, not a list of hosts or a Unix socket. "
        "Set FANLINE_POSTGRES_CONNECTOR_URL to an address at which Kafka Connect reaches the primary."
    )


def _pattern(*names: str) -> str:
    """A Java regular expression for a qualified name, with no comma to split the list on."""
    return r"\.".join(re.sub(r"[^A-Za-z0-9_]", lambda found: rf"\x{{{ord(found[0]):x}}}", name) for name in names)
