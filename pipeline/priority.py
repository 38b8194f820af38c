"""In a process that runs several lanes, the others step aside for those that ordinary posts pass through."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pipeline.concurrency import within

RECORDS_PER_TURN = 32
_LONGEST_WAIT = 0.01  # seconds; and then it goes on for twice as long, so that no lane is starved
_RECENT = 0.25  # seconds

_behind: ContextVar["Precedence | None"] = ContextVar("behind", default=None)


class Priority:
    def __init__(self) -> None:
        self._urgent = 0
        self._clear = asyncio.Event()
        self._next_wait = 0.0
        self.last_urgent = 0.0

    @contextmanager
    def first(self) -> Iterator[None]:
        self._urgent += 1
        self.last_urgent = time.monotonic()
        self._clear.clear()
        try:
            yield
        finally:
            self._urgent -= 1
            if not self._urgent:
                self._clear.set()

    @contextmanager
    def second(self) -> Iterator[None]:
        token = _behind.set(self)
        try:
            yield
        finally:
            _behind.reset(token)

    async def step_aside(self) -> None:
        if not self._urgent or time.monotonic() < self._next_wait:
            await asyncio.sleep(0)
            return
        await within(_LONGEST_WAIT, self._clear.wait())
        if self._urgent:
            self._next_wait = time.monotonic() + 2 * _LONGEST_WAIT


async def yield_to_urgent_work() -> None:
    """Does nothing outside `Priority.second`."""
    if precedence := _behind.get():
        await precedence.step_aside()


def should_hold_back() -> bool:
    """Whether this lane is in second place, and ordinary posts are flowing."""
    precedence = _behind.get()
    return precedence is not None and time.monotonic() - precedence.last_urgent < _RECENT
