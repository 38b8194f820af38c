"""Sharing one event loop between stages: the others yield to those that ordinary posts pass through."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pipeline.concurrency import within

RECORDS_PER_TURN = 32  # decoded or encoded between two chances for urgent work to run

_MAX_WAIT = 0.01  # seconds; a stage that has waited this long then runs for twice as long, so none is starved
_RECENT_SECONDS = 0.25

_yields_to: ContextVar["UrgentWork | None"] = ContextVar("yields_to", default=None)


class UrgentWork:
    """Keeps track of the urgent batches that one process is working on."""

    def __init__(self) -> None:
        self._running = 0
        self._idle = asyncio.Event()
        self._next_wait_at = 0.0
        self.last_started_at = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Mark the block as urgent work."""
        self._running += 1
        self.last_started_at = time.monotonic()
        self._idle.clear()
        try:
            yield
        finally:
            self._running -= 1
            if not self._running:
                self._idle.set()

    @contextmanager
    def yielding(self) -> Iterator[None]:
        """Mark the block as work that waits for urgent work at each `yield_to_urgent_work`."""
        token = _yields_to.set(self)
        try:
            yield
        finally:
            _yields_to.reset(token)

    async def wait(self) -> None:
        if not self._running or time.monotonic() < self._next_wait_at:
            await asyncio.sleep(0)
            return
        await within(_MAX_WAIT, self._idle.wait())
        if self._running:
            self._next_wait_at = time.monotonic() + 2 * _MAX_WAIT


async def yield_to_urgent_work() -> None:
    """Wait briefly for urgent work to finish. It does nothing outside `UrgentWork.yielding`."""
    if urgent := _yields_to.get():
        await urgent.wait()


def should_hold_back() -> bool:
    """Return whether the caller yields to urgent work, and some has run recently."""
    urgent = _yields_to.get()
    return urgent is not None and time.monotonic() - urgent.last_started_at < _RECENT_SECONDS
