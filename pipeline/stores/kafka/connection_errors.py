"""Saying why no broker would take a connection. aiokafka logs the cause and raises only "Unable to bootstrap"."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn

from pipeline.config.settings import Settings
from pipeline.errors import Refused, Unavailable
from pipeline.stores.kafka.client import client_options

_PROBE_MS = 3000
_ADVICE: tuple[tuple[type[Exception], str], ...] = (
    (ssl.SSLCertVerificationError, "has a certificate that is not trusted ({}). Check FANLINE_KAFKA_CA_FILE."),
    (
        errors.SaslAuthenticationFailed,
        "refused the credentials. Check FANLINE_KAFKA_USERNAME and FANLINE_KAFKA_PASSWORD.",
    ),
    (errors.UnsupportedSaslMechanismError, "does not offer this mechanism. Check FANLINE_KAFKA_SASL_MECHANISM."),
    (errors.IllegalSaslStateError, "does not use SASL on this port. Check FANLINE_KAFKA_SASL_MECHANISM."),
    (ConnectionRefusedError, "refuses connections. Check that it runs, and FANLINE_KAFKA_BROKERS."),
)
_LASTING = tuple(cause for cause, _ in _ADVICE if cause is not ConnectionRefusedError)
_SECURITY = "Check FANLINE_KAFKA_BROKERS, FANLINE_KAFKA_TLS and FANLINE_KAFKA_SASL_MECHANISM."


@asynccontextmanager
async def explained_refusal(settings: Settings) -> AsyncIterator[None]:
    """Goes round the start of a client."""
    try:
        yield
    except errors.KafkaConnectionError as error:
        hosts = sorted(collect_hosts(client_options(settings)["bootstrap_servers"]))
        reasons = await asyncio.gather(*(_reason(settings, host, port) for host, port, _ in hosts))
        kind = Refused if any(isinstance(each, Refused) for each in reasons) else Unavailable
        raise kind(" ".join(map(str, reasons)), "kafka") from error


async def _reason(settings: Settings, host: str, port: int) -> Unavailable:
    options = client_options(settings) | {"request_timeout_ms": _PROBE_MS}
    del options["bootstrap_servers"], options["metadata_max_age_ms"]
    kind = Unavailable
    try:
        (await create_conn(host, port, **options)).close()
        advice = f"took a connection but answered no request. {_SECURITY}"
    except (errors.KafkaError, OSError) as error:
        known = (text for cause, text in _ADVICE if isinstance(error, cause))
        advice = next(known, f"does not answer ({{}}). {_SECURITY}").format(str(error) or type(error).__name__)
        kind = Refused if isinstance(error, _LASTING) else Unavailable
    return kind(f"Kafka at {host}:{port} {advice}", "kafka")
