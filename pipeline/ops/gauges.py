"""The gauges of the whole pipeline, which workers and `fanline status --export` keep fresh."""

import asyncio
import math
from contextlib import aclosing

import structlog

from pipeline import metrics
from pipeline.ops.health import Status
from pipeline.ops.status import Monitor
from pipeline.settings import Settings
from pipeline.stores.backend import Backend

REFRESH_SECONDS = 5


async def keep_gauges(settings: Settings, backend: Backend | None = None) -> None:
    """Runs until it is cancelled. No failure to measure ends it, since a worker's lanes matter more."""
    async with aclosing(Monitor(settings, backend)) as monitor:
        while True:
            try:
                _publish(await monitor.measure())
            except Exception:
                _publish(Status([]))
                structlog.get_logger().warning("could not measure the pipeline", exc_info=True)
            await asyncio.sleep(REFRESH_SECONDS)


def _publish(status: Status) -> None:
    metrics.SERVICE_UP.set_each({service.name: service.error is None for service in status.services})
    metrics.LANE_AGE.set_each({lane.stage: lane.oldest_age_seconds for lane in status.lanes})
    metrics.LANE_BACKLOG.set_each({lane.stage: lane.backlog for lane in status.lanes})
    metrics.LANE_WORKERS.set_each({lane.stage: lane.workers for lane in status.lanes})
    metrics.LANE_PAUSED.set_each({lane.stage: lane.paused for lane in status.lanes})
    never = status.heartbeat_age_seconds is None and status.has_measured("kafka")
    metrics.HEARTBEAT_AGE.set(math.inf if never else status.heartbeat_age_seconds)
    metrics.SLOT_USABLE.set(status.slot.usable if status.slot else None)
    metrics.SLOT_HELD.set(status.slot.held_bytes if status.slot else None)
    metrics.PULLED_AUTHORS.set(status.pulled_authors)
    metrics.DEAD_LETTERS_WAITING.set(status.dead_letters)
