"""`fanline wait`: everything committed before the call has reached the feeds."""

import asyncio
import time
from contextlib import AsyncExitStack

from pipeline.errors import FanlineError, Unavailable
from pipeline.settings import Settings
from pipeline.stages.lanes import Lane, lanes
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.broker import Broker, open_broker
from pipeline.stores.kafka.groups import committed
from pipeline.stores.postgres.capture import Slot

FLUSHES = "Kafka Connect confirms its position once per offset.flush.interval.ms, 60 s unless its worker sets less"

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.1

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
        await self.pass_slot(backend)
        for name in _UNTIL_MODES_ARE_SET:
            await self._pass_lane(broker, known[name])
        if await backend.ledger.modes_version() != modes:  # a change of mode goes round through Postgres
            await self.pass_slot(backend)
        for name in _THE_REST:
            await self._pass_lane(broker, known[name])

    async def pass_slot(self, backend: Backend) -> None:
        """The slot trails by a transaction, so heartbeats are committed until it has passed."""
        capture, pause = backend.capture, _FIRST_PAUSE
        position = await capture.wal_position()
        await capture.mend()
        self.behind = "Debezium is behind: the slot has not confirmed the latest changes"
        while True:
            await backend.ledger.beat()
            slot = await capture.slot()
            self.behind = _why_unconfirmed(slot)
            if slot and not slot.lost and ((passed := (slot.confirmed or 0) >= position) or await capture.has_gap()):
                await capture.mend()  # a gap that gets its end early is closed by the same flush of offsets
                if passed and not await capture.has_gap():
                    return
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, _LONGEST_PAUSE)

    async def _pass_lane(self, broker: Broker, lane: Lane) -> None:
        self.behind = f"stage `{lane.name}` could not be checked"
        partitions = await broker.partitions_of(lane.topics)
        ends, pause = await broker.ends(partitions), _FIRST_PAUSE
        while any(ends.values()):
            done = await committed(broker, lane.group, partitions)
            left = sum(max(0, end - done.get(partition, 0)) for partition, end in ends.items())
            if not left:
                return
            self.behind = f"stage `{lane.name}` is behind by {left:,} records on {', '.join(lane.topics)}"
            if lane.name in self._paused:
                self.behind += f", and is paused until `fanline resume {lane.name}`"
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, _LONGEST_PAUSE)


def _why_unconfirmed(slot: Slot | None) -> str:
    if slot is None or slot.lost:
        return "Debezium is behind: its replication slot is gone. Run `fanline init`"
    if not slot.active:
        return "Debezium is behind: it is not reading its replication slot"
    return f"Debezium is behind, or has yet to say how far it is. {FLUSHES}"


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
