"""Keeping one stage's Faust app running, by building it anew whenever Faust crashes or its consumer stalls."""

import asyncio
import time

from agents.runtime.app import Declare, Shared, StageApp
from pipeline.concurrency import within
from pipeline.errors import InternalError, UsageError
from pipeline.retry import warn_throttled
from pipeline.stores.kafka.client import REQUEST_TIMEOUT_MS
from pipeline.topology import Stage, lane_of

# Neither Faust nor aiokafka puts a time limit on everything that it waits for.
_UNREADY_AFTER_SECONDS = REQUEST_TIMEOUT_MS / 1000
_RESTART_AFTER_SECONDS = 60


class Supervisor:
    def __init__(self, stage: Stage, declare: Declare, shared: Shared) -> None:
        self._stage, self._declare, self._shared = stage, declare, shared
        self._app: StageApp | None = None
        self._progressed_at = 0.0

    @property
    def problem(self) -> str | None:
        """Why the stage is not ready, or None if it is."""
        name = self._stage.name
        if self._app is None or not self._app.has_joined:
            return f"{name} is joining its group"
        if not self._app.consumer.kafka.has_coordinator:
            return f"{name} cannot reach Kafka"
        return f"{name} gets nothing from Kafka" if self._stalled_for > _UNREADY_AFTER_SECONDS else None

    async def run(self, stopping: asyncio.Event) -> None:
        """Run the stage until `stopping` is set. Raises the agent's error if it is one that a retry cannot fix."""
        while not stopping.is_set():
            app = StageApp(self._stage, self._shared)
            self._declare(app)
            if not app.input_topics:
                raise UsageError(f"`{self._stage.name}` declares no agent. Decorate one with `@app.agent(topic)`.")
            if self._stage.is_built_in and app.input_topics != set(lane_of(self._stage, app.settings).topics):
                raise InternalError(f"the agent of `{self._stage.name}` reads other topics than the topology lists.")
            await self._watch(app, stopping)
            if app.fatal_error:
                raise app.fatal_error
            await within(1, stopping.wait())

    async def _watch(self, app: StageApp, stopping: asyncio.Event) -> None:
        """Run the app, and return once its agent has a fatal error, or it has crashed, stalled or been stopped."""
        running = asyncio.ensure_future(app.run())
        self._app, self._progressed_at = app, time.monotonic()
        try:
            while not (stopping.is_set() or app.fatal_error):
                if app.is_in_group:
                    self._progressed_at = max(self._progressed_at, app.consumer.progressed_at)
                error = app.crash_reason or (running.done() and running.exception())
                if error or self._stalled_for > _RESTART_AFTER_SECONDS:
                    reason = f"{type(error).__name__} {error}" if error else f"stalled: {self.problem}"
                    warn_throttled("restarting a lane", error=reason, stage=self._stage.name)
                    return
                await asyncio.sleep(0.2)
        finally:
            self._app = None
            running.cancel()
            await app.drain()

    @property
    def _stalled_for(self) -> float:
        return time.monotonic() - self._progressed_at
