"""Accounting for the bytes that are on their way to clients, and dropping stalled clients to make room."""

import asyncio
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from pipeline.domain.ids import Id
from pipeline.reader.live.fairness import FairSemaphore

WRITE_BYTES = 32 << 10  # in one write, and in the items that a stream holds unless it holds only one
MAX_USER_BYTES = 8 << 20  # past this, the user's large posts wait
SOFT_MAX_BYTES = 48 << 20  # past this, everybody's large posts wait
MAX_BYTES = 80 << 20  # past this, all posts wait, and a blocked client is dropped without delay
STALLED_SECONDS = 1.0


class Client(Protocol):
    user: Id

    def drop(self) -> None: ...


class _Usage:
    """The size of some items. One that several streams share is counted once."""

    def __init__(self) -> None:
        self.size = 0
        self._holders: Counter[int] = Counter()

    def add(self, items: list[bytes]) -> None:
        for item in items:
            self._holders[id(item)] += 1
            if self._holders[id(item)] == 1:
                self.size += len(item)

    def remove(self, items: list[bytes]) -> None:
        for item in items:
            self._holders[id(item)] -= 1
            if not self._holders[id(item)]:
                del self._holders[id(item)]
                self.size -= len(item)


class Buffers:
    """Counts the items that streams hold, and the writes that their sockets have not yet accepted."""

    def __init__(self) -> None:
        self._held: dict[Client, list[bytes]] = {}
        self._items, self._by_user = _Usage(), defaultdict[Id, _Usage](_Usage)
        self._writes: OrderedDict[Client, tuple[float, int]] = OrderedDict()  # start and size, oldest first
        self._write_bytes = 0
        self._turns = FairSemaphore(1)

    @property
    def size(self) -> int:
        return self._items.size + self._write_bytes

    @property
    def is_full(self) -> bool:
        return self.size >= MAX_BYTES

    @property
    def is_tight(self) -> bool:
        return self.size >= SOFT_MAX_BYTES

    def has_room(self, user: Id) -> bool:
        """Return whether a large post may be loaded for this user."""
        return not self.is_tight and (user not in self._by_user or self._by_user[user].size < MAX_USER_BYTES)

    def hold(self, client: Client, items: list[bytes]) -> None:
        """Count `items` in place of whatever the client held."""
        self.release(client)
        if items:
            self._held[client] = items
            self._items.add(items)
            self._by_user[client.user].add(items)

    def release(self, client: Client) -> None:
        if items := self._held.pop(client, None):
            self._items.remove(items)
            self._by_user[client.user].remove(items)
            if not self._by_user[client.user].size:
                del self._by_user[client.user]

    @contextmanager
    def writing(self, client: Client, size: int) -> Iterator[None]:
        """Count a write until the socket has accepted all of it."""
        while self.is_full and self._writes:
            self._drop(next(iter(self._writes)))
        self._writes[client] = time.monotonic(), size
        self._write_bytes += size
        try:
            yield
        finally:
            self._end_write(client)

    async def wait_for_turn(self, user: Id) -> None:
        """Let one caller through in each pass of the event loop, so that long writes do not hold up pages."""
        async with self._turns.slot(user):
            await asyncio.sleep(0)

    def drop_stalled(self) -> None:
        """Drop the clients that have accepted nothing for longest, while their bytes keep other posts waiting."""
        stalled_before = time.monotonic() - STALLED_SECONDS
        for client, (started, _) in list(self._writes.items()):
            if started > stalled_before:
                break
            if not self.has_room(client.user):
                self._drop(client)

    def _drop(self, client: Client) -> None:
        self._end_write(client)
        self.release(client)
        client.drop()

    def _end_write(self, client: Client) -> None:
        self._write_bytes -= self._writes.pop(client, (0, 0))[1]
