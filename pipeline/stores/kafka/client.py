"""What every Kafka client of ours shares: its connection options, and what its errors mean."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from aiokafka import errors

from pipeline.config.settings import Settings
from pipeline.errors import FanlineError, InternalError, Refused, Unavailable
from pipeline.stores.kafka.aiokafka_patches import patch_connections

LARGEST_RECORD = 16 << 20
# Hosted brokers cap `max.message.bytes` by policy, so `init` gives a topic the first of these that is accepted.
RECORD_LIMITS = (LARGEST_RECORD, 8 << 20, 4 << 20, 2 << 20, 1 << 20, 1_000_000)
REQUEST_TIMEOUT_MS = 15_000

# These pass by themselves or with a new client, though aiokafka does not mark them as retriable.
_TRANSIENT = (
    OSError,
    errors.BrokerNotAvailableError,
    errors.CommitFailedError,
    errors.DuplicateSequenceNumber,
    errors.IllegalGenerationError,
    errors.InvalidProducerEpoch,
    errors.KafkaTimeoutError,
    errors.KafkaUnavailableError,
    errors.OffsetOutOfRangeError,
    errors.OutOfOrderSequenceNumber,
    errors.ProducerClosed,
    errors.ProducerFenced,
    errors.ReassignmentInProgress,
    errors.RebalanceInProgressError,
    errors.ReplicaNotAvailableError,
    errors.UnknownError,  # the broker's own failure, or a code that is newer than aiokafka
    errors.UnknownMemberIdError,
    errors.UnknownProducerId,
    errors.UnrecognizedBrokerVersion,
)
_OWN_FAULT = (
    errors.IllegalArgumentError,
    errors.IllegalStateError,
    errors.InvalidFetchRequestError,
    errors.InvalidGroupIdError,
    errors.InvalidRequestError,
    errors.InvalidRequiredAcksError,
    errors.InvalidTopicError,
    errors.KafkaConfigurationError,
)

REJECTED_CONFIG = (errors.PolicyViolationError.errno, errors.InvalidConfigurationError.errno)

patch_connections()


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
def translate_errors() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise _translate(error) from error


def _translate(error: Exception) -> FanlineError:
    message = f"Kafka: {str(error) or type(error).__name__}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return Refused(f"{message}. Check FANLINE_KAFKA_CA_FILE.", "kafka")
    # A bare KafkaError is how aiokafka reports that one of its own tasks has ended, which a new client mends.
    if isinstance(error, _TRANSIENT) or type(error) is errors.KafkaError or getattr(error, "retriable", False):
        return Unavailable(message, "kafka")
    if isinstance(error, _OWN_FAULT):
        return InternalError(f"{message}. This is a bug in Fanline", "kafka")
    return Refused(f"{message}. Check the ACLs and the settings of the brokers and topics.", "kafka")
