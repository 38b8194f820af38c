"""A semaphore and a queue in which users take turns, however many streams each has open."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from pipeline.domain.ids import Id

T = TypeVar("T")


class FairSemaphore:
    """A semaphore that each user holds, or queues for, only once at a time."""

    def __init__(self, size: int) -> None:
        self._slots = asyncio.Semaphore(size)
        self._users: WeakValueDictionary[Id | None, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def slot(self, user: Id | None) -> AsyncIterator[None]:
        lock = self._users.setdefault(user, asyncio.Lock())
        async with lock, self._slots:
            yield


class FairQueue(Generic[T]):
    """A queue that is first in, first out for each user, and round-robin between users."""

    def __init__(self) -> None:
        self._users: OrderedDict[Id, deque[T]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._users)

    def put(self, user: Id, entry: T) -> None:
        self._users.setdefault(user, deque()).append(entry)

    def drain(self, is_eligible: Callable[[Id], bool] = lambda user: True) -> Iterator[T]:
        """Remove and yield the entries of eligible users, for as long as the caller iterates."""
        skipped = 0
        while skipped < len(self._users):
            user, entries = next(iter(self._users.items()))
            self._users.move_to_end(user)
            if not is_eligible(user):
                skipped += 1
                continue
            skipped = 0
            if len(entries) == 1:
                del self._users[user]
            yield entries.popleft()
