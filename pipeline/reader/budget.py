"""The bound on rebuilds and SQL pages in flight, so that a cold cache cannot flatten the database."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pipeline.errors import Overloaded

PATIENT = 1.0  # seconds to wait with nothing else to serve
BRIEF = 0.2  # with an outdated window in hand


class Budget:
    def __init__(self, size: int) -> None:
        self._slots = asyncio.Semaphore(size)

    @asynccontextmanager
    async def slot(self, patience: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(patience):
                await self._slots.acquire()
        except TimeoutError:
            raise Overloaded("too many feeds are being read from the database at once. Try again.") from None
        try:
            yield
        finally:
            self._slots.release()
