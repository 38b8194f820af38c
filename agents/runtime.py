"""Running one lane as a Faust app, which is made anew whenever it fails or stands still."""

import asyncio
import time
from collections.abc import Callable

from agents.app import LaneApp
from agents.member import Hooks
from pipeline.concurrency import within
from pipeline.domain.batch_spacing import BatchSpacer
from pipeline.priority import Priority
from pipeline.retry import retry_outages, warn_throttled
from pipeline.stages.classify import Classify
from pipeline.stages.processing import process, retry
from pipeline.stages.stage import Stage
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.client import REQUEST_TIMEOUT_MS, Record, client_options
from pipeline.stores.kafka.producer import Producer
from pipeline.stores.postgres.offset_backups import OffsetBackups
from pipeline.topology import Lane
from schemas.topics import Topic

_TICK_SECONDS, _BUSY_TICK_SECONDS = 0.25, 0.02
_LONGEST_STALL = 60  # seconds; neither Faust nor aiokafka puts a limit on all that it waits for
_LONGEST_READY_STALL = REQUEST_TIMEOUT_MS / 1000


class LaneRunner:
    def __init__(self, lane: Lane, backend: Backend, precedence: Priority, is_paused: Callable[[], bool]) -> None:
        self._lane, self._backend, self._is_paused = lane, backend, is_paused
        self._precedence = precedence
        self._turn = precedence.first if lane.is_urgent else precedence.second
        self._pace = BatchSpacer(lane.pace) if lane.pace else None
        self._outbox = Producer(backend.settings)
        self._stage = lane.stage(lane.name, backend, self._outbox)
        self._app: LaneApp | None = None
        self._fatal: Exception | None = None
        self._moved_at = 0.0

    @property
    def problem(self) -> str | None:
        """Why the lane is not ready."""
        if self._app is None or not self._app.has_joined:
            return f"{self._lane.name} is joining its group"
        if not self._app.consumer.member.is_connected:
            return f"{self._lane.name} cannot reach Kafka"
        return f"{self._lane.name} gets nothing from Kafka" if self._stalled_for > _LONGEST_READY_STALL else None

    @property
    def _stalled_for(self) -> float:
        return time.monotonic() - self._moved_at

    async def run(self, stopping: asyncio.Event) -> None:
        """Returns after `stopping` is set. Raises only for our own bug, or a record or rules it must not touch."""
        ticking = asyncio.ensure_future(self._keep_ticking())
        try:
            while not stopping.is_set():
                await self._run_app(stopping)
                if self._fatal:
                    raise self._fatal
                await within(1, stopping.wait())
        finally:
            ticking.cancel()
            await self._outbox.close()

    async def _keep_ticking(self) -> None:
        """Run the stage's timed work while the lane is in its group and is not paused."""
        try:
            while type(self._stage).tick is not Stage.tick:
                with self._precedence.second():
                    is_running = self.problem is None and not self._is_paused()
                    has_more = is_running and await retry(self._stage, self._stage.tick)
                await asyncio.sleep(_BUSY_TICK_SECONDS if has_more else _TICK_SECONDS)
        except Exception as error:
            self._fatal = error

    async def _run_app(self, stopping: asyncio.Event) -> None:
        app = self._app = self._new_app()
        starting = asyncio.ensure_future(app.start())
        self._moved_at = time.monotonic()
        try:
            while not (stopping.is_set() or self._fatal):
                if app.has_joined and app.consumer.member.is_connected:
                    self._moved_at = max(self._moved_at, app.consumer.moved_at)
                error = app.crash_reason or (starting.done() and starting.exception())
                if error or self._stalled_for > _LONGEST_STALL:
                    reason = f"{type(error).__name__} {error}" if error else f"stalled: {self.problem}"
                    warn_throttled("restarting a lane", error=reason, stage=self._lane.name)
                    return
                await asyncio.sleep(0.2)
        finally:
            self._app = None
            starting.cancel()
            await app.drain()

    def _new_app(self) -> LaneApp:
        app = LaneApp(self._hooks(), self._process)
        if isinstance(self._stage, Classify):
            self._stage.table = app.add_table("standings", Topic.STANDINGS.under(self._backend.settings.namespace))
        return app

    def _hooks(self) -> Hooks:
        ledger = self._backend.ledger
        return Hooks(
            options=client_options(self._backend.settings),
            group=self._lane.group,
            topics=self._lane.topics,
            most=self._lane.most,
            bookmarks=OffsetBackups(self._backend.db, self._backend.settings.namespace),
            is_paused=lambda: self._fatal is not None or self._is_paused(),
            before_commit=ledger.state,  # work done under outdated rules is never committed
            on_lost_records=lambda: retry_outages(lambda: ledger.raise_epoch("Kafka no longer has some records")),
            on_rebalance=self._stage.forget,
        )

    async def _process(self, records: list[Record]) -> bool:
        """An error is kept from Faust, which would log it and carry on. `run` raises it."""
        try:
            with self._turn():
                await process(self._stage, records)
            if self._pace and (pause := self._pace.pause_after(len(records), self._lane.most, time.monotonic())):
                await asyncio.sleep(pause)
        except Exception as error:
            first = records[0]
            error.add_note(f"In the batch from {first.topic} partition {first.partition} offset {first.offset}.")
            self._fatal = error
        return self._fatal is None
