"""Retrying through an outage, however long it lasts, without flooding the log."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import stamina
import structlog

from pipeline.errors import Unavailable

T = TypeVar("T")

FIRST_WAIT, MAX_WAIT = 0.05, 1  # seconds between tries

_QUIET_SECONDS = 10
_quiet_until: dict[tuple[str, str], float] = {}


async def retry_outages(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work` again for as long as it raises Unavailable."""
    async for attempt in stamina.retry_context(
        on=Unavailable,
        attempts=None,
        timeout=None,
        wait_initial=FIRST_WAIT,
        wait_max=MAX_WAIT,
        wait_jitter=FIRST_WAIT,
    ):
        with attempt:
            try:
                return await work()
            except Unavailable as error:
                log_outage(error)
                raise
    raise AssertionError("retries have no end")


def log_outage(error: Unavailable) -> None:
    warn_throttled("waiting for a service", error=str(error))


def warn_throttled(event: str, *, error: str, key: str = "", **fields: object) -> None:
    """Log a warning at most once in ten seconds for each event and `key`, by default the error's first word."""
    kind, now = (event, key or error.partition(" ")[0]), time.monotonic()
    if now >= _quiet_until.get(kind, now):
        _quiet_until[kind] = now + _QUIET_SECONDS
        structlog.get_logger().warning(event, error=error, **fields)
