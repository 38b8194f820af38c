"""Waiting until Kafka has every change that Postgres has committed so far."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from pipeline.capture.monitor import CaptureMonitor
from pipeline.capture.slots import Slot
from pipeline.capture.watchdog import offset_fault
from pipeline.config.settings import Settings
from pipeline.stores.postgres.state import StateTable

FLUSH_INTERVAL_HINT = (
    "Kafka Connect confirms its position once per offset.flush.interval.ms, 60 s unless its worker sets less"
)
FIRST_POLL_SECONDS, MAX_POLL_SECONDS = 0.01, 0.1
_EXPLAIN_SECONDS = 1  # between two searches for the cause of a gap, which ask Kafka Connect


async def wait_for_slot(
    settings: Settings,
    state: StateTable,
    capture: CaptureMonitor,
    report: Callable[[str], None] = lambda why: None,
    *,
    pause: float = FIRST_POLL_SECONDS,
) -> None:
    """Wait for the slot to confirm the present WAL position. `report` is told what is being waited for.

    The slot trails by a transaction, so heartbeats are committed until it has passed.
    """
    longest = max(pause, MAX_POLL_SECONDS)
    position = await capture.wal_position()
    fault = await capture.reconcile()
    report(str(fault or "Debezium is behind: the slot has not confirmed the latest changes"))
    gap, explain_at = "", time.monotonic() + _EXPLAIN_SECONDS
    while True:
        await state.beat()
        slot = await capture.slot()
        passed = slot is not None and (slot.confirmed or 0) >= position
        if passed or slot is None or slot.lost or await capture.has_gap():
            fault = await capture.reconcile()  # a gap that gets its end early is closed by the same flush of offsets
            if passed and not await capture.has_gap():
                return
            if not fault and time.monotonic() >= explain_at:
                gap, explain_at = await _explain_gap(settings, capture), time.monotonic() + _EXPLAIN_SECONDS
        report(str(fault or _why_unconfirmed(slot) + gap))
        await asyncio.sleep(pause)
        pause = min(pause * 1.2, longest)


async def _explain_gap(settings: Settings, capture: CaptureMonitor) -> str:
    """Return a sentence about the open gap to append to the report, or an empty string."""
    with suppress(TimeoutError):
        if fault := await asyncio.wait_for(offset_fault(capture, settings), _EXPLAIN_SECONDS):
            return f". Capture has a gap: {fault}"
    gap = (await capture.health()).gap
    return f". Capture has a gap: {gap}" if gap else ""


def _why_unconfirmed(slot: Slot | None) -> str:
    if slot is None or not slot.active:
        return "Debezium is behind: it is not reading its replication slot"
    return f"Debezium is behind, or has yet to say how far it is. {FLUSH_INTERVAL_HINT}"
