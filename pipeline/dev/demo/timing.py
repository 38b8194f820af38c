"""Ordinary posts, written at a steady rate and timed until a follower sees each over HTTP."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable

from pipeline.dev.demo.board import spread
from pipeline.dev.demo.cast import AUTHORS, WATCHERS
from pipeline.dev.demo.scene import Scene, alongside

_POSTS_A_SECOND = 10


async def ticks(a_second: float) -> AsyncIterator[int]:
    """Counts from 0 by the clock, so a slow turn does not lower the rate."""
    started = time.monotonic()
    for number in itertools.count():
        await asyncio.sleep(started + number / a_second - time.monotonic())
        yield number


async def time_posts_during(scene: Scene, label: str, work: Awaitable[None]) -> None:
    """A late post holds back no other, and every post that was written is waited for and counted."""
    delays = scene.board.delays[label] = []
    timings: list[asyncio.Task[None]] = []

    async def time_one(number: int) -> None:
        place, started = number % len(WATCHERS), time.monotonic()
        post = await scene.app.post(AUTHORS[place], f"An ordinary post, number {number + 1} ({label})")
        delays.append(await scene.client.seconds_until_shown(WATCHERS[place], post, started))

    async def keep_posting() -> None:
        async for number in ticks(_POSTS_A_SECOND):
            timings.append(asyncio.create_task(time_one(number)))

    try:
        await alongside(work, keep_posting())
        await asyncio.gather(*timings)
    finally:
        for timing in timings:
            timing.cancel()
        await asyncio.gather(*timings, return_exceptions=True)
    scene.board.note(f"ordinary posts: {spread(delays)}")
