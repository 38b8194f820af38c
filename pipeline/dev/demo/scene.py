"""What the acts and the page work with, once everything is running."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass

from pipeline.dev.demo.application import DemoApp
from pipeline.dev.demo.board import Board
from pipeline.dev.demo.cast import Cast
from pipeline.dev.demo.children import Child
from pipeline.dev.demo.client import PATIENCE, Client
from pipeline.dev.demo.lanes import watch_lanes
from pipeline.ops.wait import wait
from pipeline.reader import FeedReader


@dataclass(frozen=True)
class Scene:
    cast: Cast
    board: Board
    app: DemoApp
    reader: FeedReader
    client: Client
    children: list[Child]

    async def catch_up(self) -> None:
        await wait(self.reader.settings, PATIENCE, self.reader.postgres)

    async def watch(self) -> None:
        """Follows the lanes until it is cancelled, and raises if a worker or the server stops."""
        await alongside(watch_lanes(self.reader.settings, self.board), *(each.watch() for each in self.children))

    async def is_pulled(self, author: int) -> bool:
        return bool(await self.reader.postgres.modes.pulled_among([author]))


async def alongside(work: Awaitable[None], *companions: Awaitable[None]) -> None:
    """Run until the first of them ends or fails, then cancel the rest."""
    tasks = [asyncio.ensure_future(each) for each in (work, *companions)]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
