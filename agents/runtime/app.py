"""The Faust app of one stage, in which its agent, topics, tables and timers are declared."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import faust
import structlog

from agents.runtime.consumer import BatchConsumer
from agents.runtime.stream import AgentFunction, BatchStream
from agents.runtime.workarounds import PatchedApp
from pipeline.config.settings import Settings
from pipeline.errors import Unavailable, UsageError
from pipeline.priority import UrgentWork
from pipeline.retry import retry_outages
from pipeline.stages.processing import Retries
from pipeline.stores.kafka.client import client_options
from pipeline.stores.kafka.producer import Producer
from pipeline.stores.postgres.store import PostgresStore
from pipeline.stores.redis.writes import CacheWrites
from pipeline.topology import Priority, Stage, Table, lane_of, topic_name
from schemas.topics import Outgoing, Topic

Declare = Callable[["StageApp"], None]
TimerFunction = Callable[[], Awaitable[bool | None]]

_BUSY_TIMER_SECONDS = 0.02


class Shared(NamedTuple):
    """What the apps of one process share. `paused` holds the names that `fanline pause` has been given."""

    settings: Settings
    postgres: PostgresStore
    cache: CacheWrites
    urgent_work: UrgentWork
    paused: set[str]


class ConfirmedTopic(faust.Topic):  # type: ignore[misc]
    """A topic whose `send` returns once Kafka has the record, so that no offset is committed before its output."""

    async def send(
        self, *, key: bytes | None = None, value: bytes | None = None, headers: Mapping[str, bytes] | None = None
    ) -> None:
        name = self.get_topic_name()
        await self.app.sender.send_to([(name, Outgoing(name, key, value, tuple((headers or {}).items())))])


class StageApp(PatchedApp):
    """A Faust app with one agent, which consumes in the group `NAMESPACE.STAGE` under Fanline's commit protocol."""

    consumer: BatchConsumer

    def __init__(self, stage: Stage, shared: Shared) -> None:
        self.stage, self._shared = stage, shared
        self.settings, self.postgres, self.cache = shared.settings, shared.postgres, shared.cache
        self.group = lane_of(stage, self.settings).group
        super().__init__(
            self.group, BatchConsumer, client_options(self.settings), Stream=BatchStream, Topic=ConfirmedTopic
        )
        self.sender = Producer(self.settings)
        self.input_topics: frozenset[str] = frozenset()
        self.fatal_error: Exception | None = None
        self._timers: list[tuple[float, TimerFunction]] = []
        self._rebalance_callbacks: list[Callable[[], None]] = []

    # Declaring

    def topic(self, *topics: Topic | Table | str, **options: Any) -> Any:
        """Declare a topic. Fanline's own are given by their constants, and any other by its full name."""
        names = [topic_name(each, self.settings) if isinstance(each, Topic | Table) else each for each in topics]
        return super().topic(*names, **{"allow_empty": True, **options})

    def agent(self, topic: Any) -> Callable[[AgentFunction], None]:
        """Declare the app's one agent, which reads `topic`."""
        if self.input_topics:
            raise UsageError(f"`{self.stage.name}` declares two agents. Run each with a `run_agent` of its own.")
        self.input_topics = frozenset(topic.topics)
        register = super().agent(topic, name=self.group)

        def declare(function: AgentFunction) -> None:
            async def run(stream: BatchStream) -> None:
                await stream.run(function)

            register(run)

        return declare

    def timer(self, interval: float) -> Callable[[TimerFunction], None]:
        """Declare a function to run every `interval` seconds, and again at once whenever it returns True.

        It runs only while the app is in its group and is not paused, and it is retried like a batch.
        """
        return lambda function: self._timers.append((interval, function))

    def after_rebalance(self, callback: Callable[[], None]) -> None:
        """Have `callback` called after each rebalance, before the first batch of the new assignment."""
        self._rebalance_callbacks.append(callback)

    # Running

    async def run(self) -> None:
        """Start the app, and run its timers."""
        await self.start()
        await asyncio.gather(*(self._run_timer(*timer) for timer in self._timers))

    async def drain(self) -> None:
        """Finish the batch in flight, commit, leave the group and stop."""
        self.consumer.halt()
        try:
            await self.consumer.wait_empty()
        finally:
            await self.consumer.kafka.stop()
            await self.stop_promptly()
            await self.sender.close()

    def is_paused(self) -> bool:
        return self.fatal_error is not None or self.stage.is_among(self._shared.paused)

    def priority(self) -> AbstractContextManager[None]:
        """Return the context in which a batch runs, as urgent work or yielding to it."""
        urgent_work = self._shared.urgent_work
        return urgent_work.running() if self.stage.priority is Priority.URGENT else urgent_work.yielding()

    def stop_process(self, error: Exception) -> None:
        """Take no more work, and have the supervisor stop the process with this error."""
        self.fatal_error = self.fatal_error or error

    def notify_rebalance(self) -> None:
        for callback in self._rebalance_callbacks:
            callback()

    async def report_lost_records(self, topic: str) -> None:
        if self.stage.is_built_in:
            await retry_outages(lambda: self.postgres.state.raise_epoch("Kafka no longer has some records"))
        else:
            structlog.get_logger().warning("records may have been missed", stage=self.stage.name, topic=topic)

    async def _run_timer(self, interval: float, function: TimerFunction) -> None:
        retries = Retries(self.stage.name, self.postgres)
        try:
            with self._shared.urgent_work.yielding():
                while True:
                    try:
                        is_running = self.has_joined and self.consumer.kafka.has_coordinator and not self.is_paused()
                        has_more = is_running and await function()
                    except Unavailable as error:
                        await retries.wait_after(error)
                    else:
                        retries = Retries(self.stage.name, self.postgres)
                        await asyncio.sleep(_BUSY_TIMER_SECONDS if has_more else interval)
        except Exception as error:
            self.stop_process(error)
