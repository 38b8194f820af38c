"""What every Kafka client of ours shares: its connection options, and what its errors mean."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from aiokafka.errors import KafkaError

from pipeline.errors import Unavailable
from pipeline.settings import Settings
from pipeline.stores.kafka.mended import mend_connections

LARGEST_RECORD = 16 << 20
REQUEST_TIMEOUT_MS = 15_000

mend_connections()


class Record(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Any


class _Password(str):
    """Keeps it out of the repr of whatever holds the options."""

    def __repr__(self) -> str:
        return "'********'"


def client_options(settings: Settings) -> dict[str, Any]:
    protocol = "SSL" if settings.kafka_tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": [broker.strip() for broker in settings.address("kafka_brokers").split(",")],
        "client_id": settings.namespace,
        "request_timeout_ms": REQUEST_TIMEOUT_MS,
        "metadata_max_age_ms": 10_000,
        "security_protocol": f"SASL_{protocol}" if settings.kafka_sasl_mechanism else protocol,
    }
    if settings.kafka_tls:
        options["ssl_context"] = ssl.create_default_context(cafile=settings.kafka_ca_file)
    if settings.kafka_sasl_mechanism:
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = _Password(settings.address("kafka_password"))
    return options


@contextmanager
def sorted_errors() -> Iterator[None]:
    try:
        yield
    except (KafkaError, OSError) as error:
        raise Unavailable(f"Kafka: {str(error) or type(error).__name__}") from error
