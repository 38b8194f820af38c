"""Keeping a long job behind live traffic, with which it shares Postgres and Redis."""

import asyncio
import time

from pipeline.stores.backend import Backend
from pipeline.stores.kafka.backlogs import backlogs
from pipeline.stores.kafka.broker import Broker
from pipeline.topology import Priority, lanes

_SECONDS = 1  # how often it looks at the urgent lanes, and how late they may be


class Backpressure:
    def __init__(self, backend: Backend, broker: Broker) -> None:
        self._backend, self._broker = backend, broker
        self._clear_until = 0.0
        self._looking = asyncio.Lock()

    async def wait_for_live_traffic(self) -> None:
        """Returns once ordinary posts are on time. A lane that is paused or has no worker gains nothing from a wait."""
        async with self._looking:
            if time.monotonic() < self._clear_until:
                return
            while await self._posts_are_late():
                await asyncio.sleep(_SECONDS)
            self._clear_until = time.monotonic() + _SECONDS

    async def _posts_are_late(self) -> bool:
        known, paused = lanes(self._backend.settings), (await self._backend.postgres.state.read()).paused
        live = {
            lane.group: lane.topics
            for lane in known.values()
            if lane.stage.priority is Priority.URGENT and lane.name not in paused
        }
        found = await backlogs(self._broker, live) if live else {}
        return any(lane.members and lane.age > _SECONDS for lane in found.values())
