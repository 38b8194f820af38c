"""`fanline wait`: everything committed before the call has reached the feeds."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress

from pipeline.capture.slot_wait import FIRST_PAUSE, LONGEST_PAUSE, pass_slot
from pipeline.config.settings import Settings
from pipeline.errors import FanlineError, Unavailable
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.broker import Broker, open_broker
from pipeline.stores.kafka.groups import committed
from pipeline.stores.postgres.held_posts import HeldPosts
from pipeline.topology import Lane, lanes

_TRACK_SECONDS, _TRACK_PAUSE = 15, 1
# A stage is listed again if it cuts work into pieces for itself.
_UNTIL_MODES_ARE_SET = ("route", "classify")
_THE_REST = ("deliver", "celebrity", "bulk", "bulk", "follows", "backfill", "backfill", "cleanup")


class Waiter:
    """`behind` says, at any moment, what it is waiting for."""

    def __init__(self, pause: float = FIRST_PAUSE) -> None:
        self.behind = "Fanline could not connect"
        self._paused: list[str] = []
        self._pause = pause

    async def catch_up(self, backend: Backend, broker: Broker, *, imports: bool = True) -> None:
        """Each stage's end offsets are taken only after all that feeds it has passed."""
        known, started = lanes(backend.settings), await backend.ledger.now()
        self._paused = (await backend.ledger.state()).paused
        await backend.notice_rule_changes()
        modes = await backend.ledger.modes_version()
        await pass_slot(backend, self._report, pause=self._pause)
        await self._pass_lane(broker, known["posts"])
        await self._pass_scheduler(backend)
        for name in _UNTIL_MODES_ARE_SET:
            await self._pass_lane(broker, known[name])
        if await backend.ledger.modes_version() != modes:  # a change of mode goes round through Postgres
            await pass_slot(backend, self._report, pause=self._pause)
        for name in _THE_REST:
            await self._pass_lane(broker, known[name])
        await backend.ledger.set_delivered(started)
        for name in ("imports", "imports") if imports else ():
            await self._pass_lane(broker, known[name])

    async def _pass_scheduler(self, backend: Backend) -> None:
        now = await backend.ledger.now()
        while count := await HeldPosts(backend.db, backend.sql).count_due(now):
            self.behind = f"stage `posts` has yet to announce {count:,} scheduled posts"
            await asyncio.sleep(max(self._pause, LONGEST_PAUSE))

    def _report(self, why: str) -> None:
        self.behind = why

    async def _pass_lane(self, broker: Broker, lane: Lane) -> None:
        self.behind = f"stage `{lane.name}` could not be checked"
        partitions = await broker.partitions_of(lane.topics)
        ends, pause = await broker.ends(partitions), self._pause
        while any(ends.values()):
            done = await committed(broker, lane.group, partitions)
            left = sum(max(0, end - done.get(partition, 0)) for partition, end in ends.items())
            if not left:
                return
            self.behind = f"stage `{lane.name}` is behind by {left:,} records on {', '.join(lane.topics)}"
            if paused := next((name for name in self._paused if lane.is_among([name])), None):
                self.behind += f", and is paused until `fanline resume {paused}`"
            await asyncio.sleep(pause)
            pause = max(self._pause, min(pause * 1.2, LONGEST_PAUSE))


async def keep_delivery_time(backend: Backend) -> None:
    """Keep recording the time up to which every new post has been delivered. A refresh cursor advances by it."""
    while True:
        await asyncio.sleep(_TRACK_SECONDS)
        with suppress(FanlineError):  # the lanes and the worker's own checks report the same faults
            if not await backend.ledger.delivered_within(_TRACK_SECONDS):  # another worker may have done it
                async with open_broker(backend.settings) as broker:
                    await Waiter(_TRACK_PAUSE).catch_up(backend, broker, imports=False)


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
