"""In a process that runs several lanes, the others step aside for those that ordinary posts pass through."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pipeline.concurrency import within

RECORDS_A_TURN = 32
_LONGEST_WAIT = 0.01  # seconds; and then it goes on for twice as long, so that no lane is starved

_behind: ContextVar["Precedence | None"] = ContextVar("behind", default=None)


class Precedence:
    def __init__(self) -> None:
        self._urgent = 0
        self._clear = asyncio.Event()
        self._next_wait = 0.0

    @contextmanager
    def first(self) -> Iterator[None]:
        self._urgent += 1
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
        clock = asyncio.get_running_loop().time
        if not self._urgent or clock() < self._next_wait:
            await asyncio.sleep(0)
            return
        await within(_LONGEST_WAIT, self._clear.wait())
        if self._urgent:
            self._next_wait = clock() + 2 * _LONGEST_WAIT


async def give_way() -> None:
    """Does nothing outside `Precedence.second`."""
    if precedence := _behind.get():
        await precedence.step_aside()
