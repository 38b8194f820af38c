"""A worker process: some lanes, a watch on the shared state, and a status port."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import suppress

import structlog

from agents.runtime import LaneRunner
from pipeline import logs
from pipeline.api.probes import serve_probes
from pipeline.capture.watchdog import keep_connector_running
from pipeline.concurrency import within
from pipeline.config.loading import load_settings
from pipeline.config.settings import Settings
from pipeline.errors import FanlineError, Unavailable
from pipeline.gc_tuning import tune_gc
from pipeline.ops.controls import check_stage
from pipeline.ops.gauges import keep_gauges
from pipeline.ops.wait import keep_delivery_time
from pipeline.priority import Priority
from pipeline.retry import retry_outages, warn_throttled
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.broker import open_broker
from pipeline.topology import Lane, lanes
from schemas.topics import Topic

_WATCH_SECONDS = 0.5


async def work(stages: Sequence[str]) -> None:
    settings = load_settings()
    logs.configure(settings.log_level)
    tune_gc()
    await Worker(settings, stages).run()


class Worker:
    def __init__(self, settings: Settings, stages: Sequence[str]) -> None:
        for name in stages:
            check_stage(name, settings)
        for name in ("postgres_url", "redis_url", "kafka_brokers"):
            settings.address(name)
        self._settings = settings
        self._lanes = [lane for lane in lanes(settings).values() if lane.is_among(stages) or not stages]
        self._runners: dict[str, LaneRunner] = {}
        self._paused: list[str] = []
        self._outage: str | None = "starting"
        self._precedence = Priority()
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        opening = asyncio.ensure_future(retry_outages(self._open))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, opening)
        async with serve_probes(self._settings.worker_host, self._settings.worker_port, self._problems):
            await asyncio.wait([opening])
            if not (opening.cancelled() and self._stopping.is_set()):
                backend = opening.result()
                try:
                    await self._work(backend)
                finally:
                    await backend.close()

    def _stop(self, opening: "asyncio.Future[Backend]") -> None:
        structlog.get_logger().info("draining")
        self._stopping.set()
        opening.cancel()

    async def _open(self) -> Backend:
        settings = self._settings
        backend = await Backend.open(settings, connections=2 * len(self._lanes) + 2)
        try:
            await self._heed_pauses(backend)
            await backend.report_as("worker")
            async with open_broker(settings) as broker:
                own = [topic.under(settings.namespace) for topic in Topic]
                await broker.partitions_of({*own, *(topic for lane in self._lanes for topic in lane.topics)})
        except BaseException:
            await backend.close()
            raise
        return backend

    async def _work(self, backend: Backend) -> None:
        """The first failure stops every lane in good order, and is then raised."""
        self._runners = {lane.name: self._runner(lane, backend) for lane in self._lanes}
        running = [asyncio.ensure_future(runner.run(self._stopping)) for runner in self._runners.values()]
        watching = asyncio.ensure_future(self._watch(backend))
        reviving = asyncio.ensure_future(keep_connector_running(backend))
        measuring = asyncio.ensure_future(keep_gauges(self._settings, backend))
        tracking = asyncio.ensure_future(keep_delivery_time(backend))
        chores = [watching, reviving, measuring, tracking]
        structlog.get_logger().info("started", stages=list(self._runners))
        ended, _ = await asyncio.wait([*running, *chores], return_when=asyncio.FIRST_COMPLETED)
        self._stopping.set()
        for chore in chores:
            chore.cancel()
        await asyncio.wait(running)
        await asyncio.wait([measuring, tracking], timeout=1)
        if watching in ended and type(watching.exception()) is FanlineError:
            with suppress(Unavailable):  # its last batches may have touched windows built under the new rules
                await backend.ledger.raise_epoch("a worker with other rules stopped")
        for task in [*ended, *running]:
            task.result()

    def _runner(self, lane: Lane, backend: Backend) -> LaneRunner:
        return LaneRunner(lane, backend, self._precedence, lambda: lane.is_among(self._paused))

    async def _watch(self, backend: Backend) -> None:
        while not self._stopping.is_set():
            try:
                await self._heed_pauses(backend)
                await backend.capture.mend()
                if self._settings.cdc_slot:  # a team's own connector does not write our heartbeat
                    await backend.ledger.beat()
                await backend.redis.meet_servers()
                await backend.follow_migrations()
                self._outage = None
            except Unavailable as error:
                self._outage = str(error)
                warn_throttled("waiting for a service", error=self._outage)
            await within(_WATCH_SECONDS, self._stopping.wait())

    async def _problems(self) -> list[str]:
        waiting = [each.problem for each in self._runners.values() if each.problem]
        return [self._outage, *waiting] if self._outage else waiting

    async def _heed_pauses(self, backend: Backend) -> None:
        if (paused := (await backend.ledger.state()).paused) != self._paused:
            self._paused = paused
            structlog.get_logger().info("pauses changed", paused=paused)
