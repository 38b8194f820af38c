"""Keeps the board's lanes current, by the measure that `fanline status` uses."""

import asyncio
from contextlib import suppress

from pipeline.config.settings import Settings
from pipeline.dev.demo.board import Board, LaneLoad
from pipeline.errors import Unavailable
from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.groups import backlogs
from pipeline.topology import lanes

_PAUSE_SECONDS = 0.4


async def watch_lanes(settings: Settings, board: Board) -> None:
    """Until it is cancelled. While Kafka does not answer, the board has no lanes rather than old ones."""
    known = lanes(settings).values()
    while True:
        with suppress(Unavailable):
            async with open_broker(settings) as broker:
                while True:
                    found = await backlogs(broker, {lane.group: lane.topics for lane in known})
                    board.lanes = [LaneLoad(lane.name, *found[lane.group][:2]) for lane in known]
                    await asyncio.sleep(_PAUSE_SECONDS)
        board.lanes = []
        await asyncio.sleep(_PAUSE_SECONDS)
