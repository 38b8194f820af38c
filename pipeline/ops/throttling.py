"""Slowing a long job down: to a fixed rate, and while live traffic, which shares Postgres and Redis, is late."""

import asyncio
import time

from pipeline.config.settings import Settings
from pipeline.stores.kafka.broker import Broker
from pipeline.stores.kafka.groups import backlogs
from pipeline.stores.postgres.state import StateTable
from pipeline.topology import Priority, lanes

_CHECK_SECONDS = 1  # how often it looks at the urgent lanes, and how late they may be


class RateLimit:
    """Spaces work out to a rate. Time lost to a stall is not made up for with a burst."""

    def __init__(self, per_second: int | None) -> None:
        self._each = 1 / per_second if per_second else 0.0
        self._next = 0.0

    async def admit(self, count: int = 1) -> None:
        now = time.monotonic()
        start = max(self._next, now)
        self._next = start + count * self._each
        await asyncio.sleep(start - now)


class Backpressure:
    """Holds a job back while the lanes of ordinary posts are late."""

    def __init__(self, settings: Settings, state: StateTable, broker: Broker) -> None:
        self._settings, self._state, self._broker = settings, state, broker
        self._clear_until = 0.0
        self._checking = asyncio.Lock()

    async def wait_for_live_traffic(self) -> None:
        """Wait until ordinary posts are on time.

        A lane that is paused or has no worker is ignored, since waiting would not help it.
        """
        async with self._checking:
            if time.monotonic() < self._clear_until:
                return
            while await self._posts_are_late():
                await asyncio.sleep(_CHECK_SECONDS)
            self._clear_until = time.monotonic() + _CHECK_SECONDS

    async def _posts_are_late(self) -> bool:
        known, paused = lanes(self._settings), (await self._state.read()).paused
        live = {
            lane.group: lane.topics
            for lane in known.values()
            if lane.stage.priority is Priority.URGENT and lane.name not in paused
        }
        found = await backlogs(self._broker, live) if live else {}
        return any(lane.members and lane.age > _CHECK_SECONDS for lane in found.values())
