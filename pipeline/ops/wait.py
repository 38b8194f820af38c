"""`fanline wait`: everything committed before the call has reached the feeds."""

import asyncio
import time
from contextlib import AsyncExitStack

from pipeline.errors import FanlineError, Unavailable
from pipeline.ops.slot_wait import FIRST_PAUSE, LONGEST_PAUSE, pass_slot
from pipeline.settings import Settings
from pipeline.stages.lanes import Lane, lanes
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.broker import Broker, open_broker
from pipeline.stores.kafka.groups import committed

# A stage is listed again if it cuts work into pieces for itself.
_UNTIL_MODES_ARE_SET = ("posts", "route", "classify")
_THE_REST = ("deliver", "celebrity", "bulk", "bulk", "follows", "backfill", "backfill", "cleanup")


class Waiter:
    """`behind` says, at any moment, what it is waiting for."""

    def __init__(self) -> None:
        self.behind = "Fanline could not connect"
        self._paused: list[str] = []

    async def catch_up(self, backend: Backend, broker: Broker) -> None:
        """Each stage's end offsets are taken only after all that feeds it has passed."""
        known = lanes(backend.settings)
        self._paused = (await backend.ledger.state()).paused
        modes = await backend.ledger.modes_version()
        await pass_slot(backend, self._report)
        for name in _UNTIL_MODES_ARE_SET:
            await self._pass_lane(broker, known[name])
        if await backend.ledger.modes_version() != modes:  # a change of mode goes round through Postgres
            await pass_slot(backend, self._report)
        for name in _THE_REST:
            await self._pass_lane(broker, known[name])

    def _report(self, why: str) -> None:
        self.behind = why

    async def _pass_lane(self, broker: Broker, lane: Lane) -> None:
        self.behind = f"stage `{lane.name}` could not be checked"
        partitions = await broker.partitions_of(lane.topics)
        ends, pause = await broker.ends(partitions), FIRST_PAUSE
        while any(ends.values()):
            done = await committed(broker, lane.group, partitions)
            left = sum(max(0, end - done.get(partition, 0)) for partition, end in ends.items())
            if not left:
                return
            self.behind = f"stage `{lane.name}` is behind by {left:,} records on {', '.join(lane.topics)}"
            if lane.name in self._paused:
                self.behind += f", and is paused until `fanline resume {lane.name}`"
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, LONGEST_PAUSE)


async def wait(backend: Backend, timeout: float) -> float:
    """Returns the seconds that it took."""
    return await _wait(backend.settings, backend, timeout)


async def connect_and_wait(settings: Settings, timeout: float) -> float:
    return await _wait(settings, None, timeout)


async def _wait(settings: Settings, backend: Backend | None, timeout: float) -> float:
    waiter, started = Waiter(), time.monotonic()
    try:
        async with asyncio.timeout(timeout):
            while not await _try(waiter, settings, backend):
                await asyncio.sleep(0.2)
    except TimeoutError:
        raise FanlineError(f"not caught up after {timeout:g} s: {waiter.behind}. Run `fanline status`.") from None
    return time.monotonic() - started


async def _try(waiter: Waiter, settings: Settings, backend: Backend | None) -> bool:
    try:
        async with AsyncExitStack() as stack:
            if backend is None:
                backend = await Backend.open(settings)
                stack.push_async_callback(backend.close)
            await waiter.catch_up(backend, await stack.enter_async_context(open_broker(settings)))
    except Unavailable as error:
        waiter.behind = str(error).rstrip(".")
        return False
    return True
