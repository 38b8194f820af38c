"""A lane's place in its consumer group: it fetches batches, and commits only what has been worked on."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import structlog
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from agents.fetching import take_evenly
from pipeline.errors import Unavailable
from pipeline.retry import retry_outages, warn_throttled
from pipeline.stores.kafka.aiokafka_patches import Consumer
from pipeline.stores.kafka.client import LARGEST_RECORD, Record
from pipeline.stores.postgres.offset_backups import OffsetBackups

FINISH_SECONDS = 5  # a batch that takes longer to finish for a rebalance or a stop is left for a retry
SESSION_SECONDS = 6

_BOOKMARK_EVERY = 2
_BOOKMARK_SECONDS = 1
_COMMIT_EVERY = 0.1
_COMMIT_SECONDS = 3
_FETCH_WAIT_MS = 500


@dataclass
class Hooks:
    """What a member needs from the lane that it serves."""

    options: dict[str, Any]
    group: str
    topics: Collection[str]
    most: int
    is_paused: Callable[[], bool]
    before_commit: Callable[[], Awaitable[object]]
    on_lost_records: Callable[[], Awaitable[object]]
    on_rebalance: Callable[[], None]
    bookmarks: OffsetBackups


class Fetched(NamedTuple):
    """`ends` are the positions after it, past any transaction's markers. It is void after its `assignment`."""

    records: dict[TopicPartition, list[Record]]
    ends: dict[TopicPartition, int]
    assignment: object


class Member:
    """Every fetch must be `finish`ed or `put_back` before the next, so a position never passes undone work."""

    def __init__(self, hooks: Hooks, assignor: object) -> None:
        self._hooks = hooks
        self._done: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._bookmarked: dict[TopicPartition, int] = {}
        self._has_done = asyncio.Event()
        self._committing = asyncio.Lock()
        self._answers: list[int | None] = []
        self.answered_at = 0.0  # a broker answers each fetch within `_FETCH_WAIT_MS`, even with nothing
        self.kafka = Consumer(
            group_id=hooks.group,
            partition_assignment_strategy=[assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            fetch_max_bytes=LARGEST_RECORD,
            max_partition_fetch_bytes=256 << 10,
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=(FINISH_SECONDS + _COMMIT_SECONDS + 3) * 1000,
            max_poll_interval_ms=2**31 - 1,
            **hooks.options,
        )

    @property
    def generation(self) -> int:
        return int(self.kafka._coordinator.generation)

    @property
    def is_connected(self) -> bool:
        return getattr(self.kafka._coordinator, "coordinator_id", None) is not None

    @property
    def _assignment(self) -> Any:
        subscription = self.kafka._subscription.subscription
        return subscription and subscription.assignment

    def begin_assignment(self) -> None:
        self._done, self._committed, self._bookmarked = {}, {}, {}
        self._hooks.on_rebalance()

    async def fetch(self, wanted: list[TopicPartition]) -> Fetched:
        records: dict[TopicPartition, list[Record]] = {}
        try:
            await take_evenly(self.kafka, wanted, self._hooks.most, _FETCH_WAIT_MS, records)
        except NoOffsetForPartitionError as error:
            await self._start_over(error.args[0], None)
        except OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                await self._start_over(partition, offset)
        assignment = self._assignment
        states = {each: assignment.state_value(each) for each in wanted if assignment}
        ends = {each: state.position for each, state in states.items() if state and state.has_valid_position}
        answers = [state.timestamp for state in states.values() if state]
        if records or answers != self._answers:
            self._answers, self.answered_at = answers, time.monotonic()
        return Fetched(records, ends, assignment)

    def finish(self, fetched: Fetched) -> None:
        if fetched.assignment is self._assignment:
            self._done |= {each: end for each, end in fetched.ends.items() if each.topic in self._hooks.topics}
            if self._done != self._committed:
                self._has_done.set()

    def put_back(self, fetched: Fetched) -> None:
        if fetched.assignment is self._assignment:
            for partition, records in fetched.records.items():
                self.kafka.seek(partition, records[0].offset)

    async def commit(self) -> None:
        """A failure leaves the offsets for the next try, or their records for the next member."""
        try:
            async with asyncio.timeout(_COMMIT_SECONDS), self._committing:
                committed, offsets = self._committed, dict(self._done.items() - self._committed.items())
                if offsets:
                    await self._hooks.before_commit()
                if offsets and committed is self._committed:
                    await self.kafka.commit(offsets)
                    committed.update(offsets)
        except (KafkaError, Unavailable, TimeoutError) as error:
            structlog.get_logger().debug("could not commit", group=self._hooks.group, error=repr(error))

    async def keep_committing(self) -> None:
        while True:
            await self._has_done.wait()
            await self.commit()
            await asyncio.sleep(_COMMIT_EVERY)
            if self._done == self._committed:
                self._has_done.clear()

    async def bookmark(self) -> None:
        """Copy what Kafka has taken to Postgres. A failure leaves it for the next try."""
        saved, offsets = self._bookmarked, dict(self._committed.items() - self._bookmarked.items())
        try:
            if offsets:
                await asyncio.wait_for(self._hooks.bookmarks.save(offsets), _BOOKMARK_SECONDS)
                saved.update(offsets)
        except (Unavailable, TimeoutError) as error:
            warn_throttled("could not save bookmarks", error=str(error) or "Postgres did not answer")

    async def keep_bookmarking(self) -> None:
        while True:
            await asyncio.sleep(_BOOKMARK_EVERY)
            await self.bookmark()

    async def _start_over(self, partition: TopicPartition, offset: int | None) -> None:
        """The place is chosen before a loss is reported, so that rebuilt feeds cover all that is skipped."""
        assignment, is_lost = self._assignment, False
        place = (await self.kafka.beginning_offsets([partition]))[partition]
        if partition.topic in self._hooks.topics:
            end = (await self.kafka.end_offsets([partition]))[partition]
            bookmark = await retry_outages(lambda: self._hooks.bookmarks.find(partition))
            place, is_lost = _place_to_resume(place, end, offset, bookmark)
        if is_lost:
            await self._hooks.on_lost_records()
        if assignment is self._assignment and partition in self.kafka.assignment():
            self.kafka.seek(partition, place)


def _place_to_resume(start: int, end: int, offset: int | None, bookmark: int | None) -> tuple[int, bool]:
    """Where to go on without a valid offset, and whether records may have been lost."""
    if offset is not None:  # past the end, Kafka lost its tail, and what remains is not read again
        return (end if offset > start else start), True
    if bookmark is not None:  # the offset went with its group, or with a topic that has been made anew
        return (bookmark if start <= bookmark <= end else start), True
    return start, start > 0
