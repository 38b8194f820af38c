"""The connector's watchdog. It restarts a failed task, and resets an offset that no longer fits the database."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

from pipeline.capture.connect import Connect
from pipeline.capture.monitor import CaptureMonitor, Fault
from pipeline.config.settings import Settings
from pipeline.errors import FanlineError, Unavailable
from pipeline.retry import warn_throttled

OFFSET_AHEAD = "the database went back in time, and the connector's offset is ahead of its WAL"
_CHECK_SECONDS = 3
LEASE_SECONDS = 15
_RESET_SECONDS = 120


async def keep_connector_running(settings: Settings, capture: CaptureMonitor) -> None:
    """Check and repair the connector every few seconds, until cancelled.

    It leaves alone an external connector, and one that was stopped or paused on purpose.
    """
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        try:
            if fault := (await capture.health()).fault:
                warn_throttled("changes are not flowing", error=f"{fault}.")
            if settings.connect_url and settings.cdc_slot is None:
                await _repair_connector(capture, Connect(settings))
        except (FanlineError, TimeoutError) as error:
            warn_throttled("could not check the connector", error=str(error) or "it did not stop in time")


async def is_offset_ahead(capture: CaptureMonitor, connect: Connect) -> bool:
    """Whether the connector would resume past the end of the WAL, and so skip every change up to there."""
    return await connect.position() > await capture.wal_position()


async def offset_fault(capture: CaptureMonitor, settings: Settings) -> Fault | None:
    """Report an offset of Fanline's connector that is ahead of the WAL. A service that is down reports nothing."""
    with suppress(FanlineError):
        if settings.connect_url and not settings.cdc_slot and await is_offset_ahead(capture, Connect(settings)):
            return Fault(OFFSET_AHEAD)
    return None


@asynccontextmanager
async def holding_reset_lease(capture: CaptureMonitor) -> AsyncIterator[None]:
    """Keep renewing the reset lease during the block. If the block fails, the lease expires and a worker takes over."""

    async def extend() -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 5)
            with suppress(Unavailable):
                await capture.extend_reset_lease(LEASE_SECONDS)

    extending = asyncio.ensure_future(extend())
    try:
        yield
    finally:
        extending.cancel()
        await asyncio.wait([extending])
    await capture.extend_reset_lease(None)


async def _repair_connector(capture: CaptureMonitor, connect: Connect) -> None:
    """Finish an interrupted reset, reset a bad offset, or restart a failed task, whichever is needed."""
    if await capture.has_unfinished_reset():
        if await connect.config():
            await _reset(capture, connect, "a reset of the connector was interrupted")
        return
    slot = await capture.slot()
    if slot is None or slot.lost or not slot.here:
        return
    if slot.active and not await capture.has_gap():
        return
    status = await connect.status()
    if status is None or status.state not in ("RUNNING", "FAILED"):
        return
    if slot.ahead or await is_offset_ahead(capture, connect):
        await _reset(capture, connect, OFFSET_AHEAD)
    elif status.has_expired_offset:
        await _reset(capture, connect, "the replication slot begins after the connector's offset")
    elif status.has_oversized_record:
        await capture.open_gap("a row change is too large for Kafka")
        warn_throttled("changes are not flowing", error=status.reason, advice="run `fanline init` to skip the change")
    elif status.state == "FAILED":
        warn_throttled("restarting the connector", error=status.reason, advice="if this repeats, run `fanline init`")
        await connect.restart_failed()


async def _reset(capture: CaptureMonitor, connect: Connect, reason: str) -> None:
    """Make the connector resume from the slot's own position, unless another process is already doing so."""
    if not await capture.acquire_reset_lease(LEASE_SECONDS):
        return
    structlog.get_logger().warning("resetting the connector", reason=reason)
    async with asyncio.timeout(_RESET_SECONDS), holding_reset_lease(capture):
        await capture.open_gap(reason)
        await connect.stop_and_delete_offsets()
        while (slot := await capture.slot()) and slot.active:
            await asyncio.sleep(0.1)
        await capture.repair_slot()
        await capture.open_gap()  # the gap must end after the new slot begins
        await connect.resume()
