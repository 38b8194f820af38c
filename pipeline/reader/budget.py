"""Limits on the statements and the memory that reads use at once. Each is shared fairly between users."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager

from pipeline.errors import Overloaded

NORMAL_WAIT = 1.0  # seconds to wait for a slot when the read has nothing else to serve
SHORT_WAIT = 0.2  # when it can serve an outdated list instead

_MAX_WAIT = 12.0  # seconds; longer than one statement may take
_USAGE_SECONDS = 10.0  # for which an owner's use of the slots is remembered
_USAGE_STEP = 0.05  # smaller differences in use do not change the order of the queue
_MAX_HELD_BYTES = 32 * 2**20
_MIN_COUNTED_BYTES = 2**18


class Budget:
    """A fixed number of slots for statements, so that a cold cache cannot overload the database.

    An owner, usually a user, gets a further slot only while more than half of them are free. A slot that comes free
    goes to the waiting owner who has used the least time lately, and among equals to the one who came first.
    """

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, deque[asyncio.Future[None]]] = {}
        self._used: dict[Hashable, float] = {}
        self._forget_at = 0.0
        self._last_grant = 0.0
        self._last_long_hold = 0.0  # when it ended

    @asynccontextmanager
    async def slot(self, timeout: float, owner: Hashable = None) -> AsyncIterator[None]:
        """Hold a slot, or raise Overloaded after waiting `timeout` seconds for one."""
        if self._may_take(owner):
            self._take(owner)
        else:
            await self._wait(owner, timeout)
        started = time.monotonic()
        try:
            yield
        finally:
            self._record(owner, started)
            self._release(owner)

    async def _wait(self, owner: Hashable, timeout: float) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(owner, deque()).append(turn)
        deadline = time.monotonic() + _MAX_WAIT
        try:
            while not (await asyncio.wait([turn], timeout=timeout))[0]:
                if timeout < NORMAL_WAIT or time.monotonic() > deadline or not self._is_monopolised(owner):
                    raise Overloaded("too many feeds are being read from the database at once. Try again.", "postgres")
        except BaseException:
            if turn.done():
                self._release(owner)
            else:
                self._leave_queue(owner, turn)
            raise

    def _is_monopolised(self, owner: Hashable) -> bool:
        """Return whether another owner's slow statement has held the only slot, in which case the wait goes on."""
        if self._size > 1 or owner in self._held:
            return False
        now = time.monotonic()
        return now - self._last_grant > NORMAL_WAIT / 2 or now - self._last_long_hold < NORMAL_WAIT

    def _may_take(self, owner: Hashable) -> bool:
        return self._free > (self._size // 2 if owner in self._held else 0)

    def _take(self, owner: Hashable) -> None:
        self._free -= 1
        self._held[owner] += 1
        self._last_grant = time.monotonic()

    def _record(self, owner: Hashable, started: float) -> None:
        now = time.monotonic()
        if now > self._forget_at:
            self._used, self._forget_at = {}, now + _USAGE_SECONDS
        self._used[owner] = self._used.get(owner, 0) + now - started
        if now - started > NORMAL_WAIT / 2:
            self._last_long_hold = now

    def _release(self, owner: Hashable) -> None:
        self._free += 1
        self._held[owner] -= 1
        if not self._held[owner]:
            del self._held[owner]
        while self._free and (eligible := [each for each in self._waiting if self._may_take(each)]):
            chosen = min(eligible, key=lambda each: self._used.get(each, 0) // _USAGE_STEP)
            turn = self._waiting[chosen][0]
            self._leave_queue(chosen, turn)
            self._take(chosen)
            turn.set_result(None)

    def _leave_queue(self, owner: Hashable, turn: asyncio.Future[None]) -> None:
        """Remove a request from the queue. An owner with more requests waiting goes to the back."""
        turns = self._waiting.pop(owner)
        turns.remove(turn)
        if turns:
            self._waiting[owner] = turns


class ByteBudget:
    """A limit on the bytes of items that reads hold while they wait for a slot or for a scoring function."""

    def __init__(self) -> None:
        self._total = 0
        self._held: Counter[Hashable] = Counter()

    @contextmanager
    def reserve(self, owner: Hashable, size: int) -> Iterator[None]:
        """Count `size` bytes for a while, or raise Overloaded. An ordinary page is too small to count."""
        if size < _MIN_COUNTED_BYTES:
            yield
            return
        if self._total > _MAX_HELD_BYTES or self._held[owner] > _MAX_HELD_BYTES // 4:
            raise Overloaded("too many large posts are being read at once. Try again.", "postgres")
        self._total += size
        self._held[owner] += size
        try:
            yield
        finally:
            self._total -= size
            self._held[owner] -= size
            if not self._held[owner]:
                del self._held[owner]
