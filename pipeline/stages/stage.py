"""What every stage is: a way to read one record, and a handler for a batch that is safe to repeat."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from pipeline.domain.ids import Id
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.client import Record
from pipeline.stores.kafka.producer import Sender

T = TypeVar("T")


class Stage(ABC, Generic[T]):
    def __init__(self, name: str, backend: Backend, out: Sender, *, replaying: bool = False) -> None:
        self.name, self.backend, self.out, self.replaying = name, backend, out, replaying
        self.settings, self.layout = backend.settings, backend.layout
        self.user_ids, self.post_ids = backend.layout.user_ids, backend.layout.post_ids
        self.set_up()

    def set_up(self) -> None:
        """Make whatever the stage keeps between batches."""

    def forget(self) -> None:
        """Another worker may handle this stage's records next, or has just done so."""

    async def tick(self) -> bool:
        """Do the work that no record brings. Returns whether there is more at once. It runs beside `handle`."""
        return False

    def follower_range(self, first: str | None, last: str | None) -> tuple[Id, Id]:
        """The ends of a message's range of followers. None is an open end."""
        users = self.user_ids
        return (
            users.lowest if first is None else users.parse(first, "first follower"),
            users.highest if last is None else users.parse(last, "last follower"),
        )

    @abstractmethod
    def decode(self, record: Record) -> T:
        """Raises BadRecord or BadInput for a record that can never be processed."""

    @abstractmethod
    async def handle(self, items: Sequence[T]) -> None:
        """Returns once the work is done and the broker has every record that follows from it."""


def seconds_since(at_ms: int) -> float:
    return max(0.0, time.time() - max(0, min(at_ms, 2**53)) / 1000)
