"""One lane as one Faust app, with one agent. The app is made anew whenever Kafka makes it fail."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import faust
import structlog
from mode import CrashingSupervisor

from agents.transport import Hooks, Transport
from pipeline.errors import FanlineError
from pipeline.patience import patiently
from pipeline.stages.classify import Classify
from pipeline.stages.lanes import Lane
from pipeline.stages.processing import process
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.client import REQUEST_TIMEOUT_MS, Record, client_options
from pipeline.stores.kafka.outbox import Outbox
from schemas.topics import Topic

_LONGEST_REBALANCE = 60  # seconds; Faust's table recovery has no timeout of its own
_STOP_SECONDS = 15
_NEVER = 1e6


class _App(faust.App):  # type: ignore[misc]
    hooks: Hooks

    def _new_transport(self) -> Transport:
        return Transport(self.hooks, self.conf.broker, self)

    _new_producer_transport = _new_transport

    def _create_directories(self) -> None:
        """The table lives in memory."""


class LaneRunner:
    def __init__(self, lane: Lane, backend: Backend, is_paused: Callable[[], bool]) -> None:
        self._lane, self._backend, self._is_paused = lane, backend, is_paused
        self._outbox = Outbox(backend.settings)
        self._stage = lane.stage(lane.name, backend, self._outbox)
        self._app: _App | None = None
        self._fatal: Exception | None = None

    @property
    def is_ready(self) -> bool:
        """It has its partitions, and has recovered its table."""
        app = self._app
        return app is not None and not app.rebalancing and app.rebalancing_count > 0 and not app.crashed

    async def run(self, stopping: asyncio.Event) -> None:
        """Returns after `stopping` is set. Raises only for our own bug, or a record or rules it must not touch."""
        try:
            while not stopping.is_set():
                await self._run_app(stopping)
                if self._fatal:
                    raise self._fatal
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), 1)
        finally:
            await self._outbox.close()

    async def _run_app(self, stopping: asyncio.Event) -> None:
        app = self._app = self._new_app()
        starting = asyncio.ensure_future(app.start())
        ready_at = time.monotonic()
        try:
            while not (stopping.is_set() or self._fatal):
                ready_at = time.monotonic() if self.is_ready else ready_at
                error = app.crash_reason or (starting.done() and starting.exception())
                if error or time.monotonic() - ready_at > _LONGEST_REBALANCE:
                    reason = repr(error) if error else "it could not join its group"
                    structlog.get_logger().warning("restarting a lane", stage=self._lane.name, reason=reason)
                    return
                await asyncio.sleep(0.2)
        finally:
            self._app = None
            starting.cancel()
            await _stop(app)

    def _new_app(self) -> _App:
        lane, settings = self._lane, self._backend.settings
        app = _App(
            lane.group,
            loop=asyncio.get_running_loop(),
            broker="kafka://unused",
            store="memory://",
            env_prefix="FANLINE_FAUST_",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            key_serializer="raw",
            value_serializer="raw",
            agent_supervisor=CrashingSupervisor,
            broker_commit_interval=_NEVER,
            broker_request_timeout=REQUEST_TIMEOUT_MS / 1000,
        )
        app.hooks = self._hooks()
        if isinstance(self._stage, Classify):
            changelog = app.topic(Topic.STANDINGS.under(settings.namespace), allow_empty=True)
            self._stage.table = app.Table("standings", changelog_topic=changelog, use_partitioner=True)
        else:
            app.boot_strategy.enable_kafka_producer = False

        async def agent(stream: Any) -> None:
            async for event in stream.noack().events():
                await app.consumer.work_on_batch(self._process)
                event.ack()

        app.agent(app.topic(*lane.topics, allow_empty=True), name=lane.name, concurrency=1)(agent)
        return app

    def _hooks(self) -> Hooks:
        ledger = self._backend.ledger
        return Hooks(
            options=client_options(self._backend.settings),
            group=self._lane.group,
            most=self._lane.most,
            is_paused=self._is_paused,
            before_commit=ledger.state,  # work done under outdated rules is never committed
            on_lost_records=lambda: patiently(lambda: ledger.raise_epoch("records were lost to retention")),
            on_rebalance=self._stage.forget,
        )

    async def _process(self, records: list[Record]) -> None:
        try:
            await process(self._stage, records)
        except Exception as error:
            self._fatal = error
            if isinstance(error, FanlineError):
                raise asyncio.CancelledError from None  # its message says all, and Faust would add a traceback
            raise


async def _stop(app: _App) -> None:
    """Faust's orderly stop waits on Kafka, which may be down."""
    consumer = app.consumer
    consumer.stop_flow()
    with suppress(Exception):
        await consumer.wait_empty()
    with suppress(Exception):
        await asyncio.wait_for(consumer.kafka.stop(), 3)
    with suppress(Exception):
        await asyncio.wait_for(app.stop(), _STOP_SECONDS)
    await consumer.kafka._client.close()
