"""Holding a long job to a rate."""

import asyncio
import time
from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Is told how much is done so far, and how much there is in all."""


class RateLimit:
    """Time lost to a stall is not made up for with a burst."""

    def __init__(self, per_second: int | None) -> None:
        self._each = 1 / per_second if per_second else 0.0
        self._next = 0.0

    async def admit(self, count: int = 1) -> None:
        now = time.monotonic()
        start = max(self._next, now)
        self._next = start + count * self._each
        await asyncio.sleep(start - now)
