"""The contract of a stage's handler: `decode` reads one record, and `handle` processes a batch of them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from pipeline.config.settings import Settings
from pipeline.domain.ids import Id
from pipeline.errors import InternalError
from pipeline.stores.kafka.client import Record
from pipeline.stores.kafka.producer import Sender
from pipeline.stores.postgres.store import PostgresStore, Queries
from pipeline.stores.redis.writes import CacheWrites
from pipeline.topology import STAGES
from schemas.topics import Outgoing

T = TypeVar("T")


class Handler(ABC, Generic[T]):
    """The work of the stage that is called `name` in the topology. `replaying` is set by `fanline replay`."""

    name: ClassVar[str]

    def __init__(self, settings: Settings, postgres: PostgresStore, sender: Sender, *, replaying: bool = False) -> None:
        self.settings, self.postgres, self.sender, self.replaying = settings, postgres, sender, replaying
        self.user_ids, self.post_ids = self.queries.layout.user_ids, self.queries.layout.post_ids
        self.set_up()

    def set_up(self) -> None:
        """Create whatever the handler keeps between batches."""

    @abstractmethod
    def decode(self, record: Record) -> T:
        """Read one record. Raises BadRecord or BadInput if it can never be processed."""

    @abstractmethod
    async def handle(self, items: Sequence[T]) -> None:
        """Process a batch, and return once Kafka has every record that follows from it. It must be safe to repeat."""

    @property
    def queries(self) -> Queries:
        return self.postgres.queries

    async def send(self, records: Sequence[Outgoing]) -> None:
        """Send records to the stage's outputs. Any other topic is refused, because `wait` would not cover it."""
        if undeclared := {record.topic for record in records}.difference(STAGES[self.name].outputs):
            raise InternalError(f"the topology does not list `{undeclared.pop()}` as an output of `{self.name}`.")
        await self.sender.send(records)

    def follower_range(self, first: str | None, last: str | None) -> tuple[Id, Id]:
        """Parse the two ends of a message's range of followers. None is an open end."""
        users = self.user_ids
        return (
            users.lowest if first is None else users.parse(first, "first follower"),
            users.highest if last is None else users.parse(last, "last follower"),
        )


class CacheHandler(Handler[T]):
    """A handler that also writes to Redis."""

    def __init__(
        self,
        settings: Settings,
        postgres: PostgresStore,
        cache: CacheWrites,
        sender: Sender,
        *,
        replaying: bool = False,
    ) -> None:
        self.cache = cache
        super().__init__(settings, postgres, sender, replaying=replaying)


def seconds_since(at_ms: int) -> float:
    return max(0.0, time.time() - max(0, min(at_ms, 2**53)) / 1000)
