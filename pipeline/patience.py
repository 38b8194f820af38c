"""Waiting out an outage, however long it lasts."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import stamina
import structlog

from pipeline.errors import Unavailable

T = TypeVar("T")

_LOG_EVERY = 10  # attempts


async def patiently(work: Callable[[], Awaitable[T]], on_outage: Callable[[], None] = lambda: None) -> T:
    async for attempt in stamina.retry_context(
        on=Unavailable, attempts=None, timeout=None, wait_initial=0.05, wait_max=1, wait_jitter=0.05
    ):
        with attempt:
            try:
                return await work()
            except Unavailable as error:
                on_outage()
                if attempt.num % _LOG_EVERY == 1:
                    structlog.get_logger().warning("waiting for a service", error=str(error))
                raise
    raise AssertionError("retries have no end")
