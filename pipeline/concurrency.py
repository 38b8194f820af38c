"""A few coroutines at a time over work that is produced lazily, and work that is given a time limit."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """The first failure cancels the rest, and is raised as it is."""
    rest = iter(items)
    firsts = list(islice(rest, at_once))

    async def run(first: T) -> None:
        for item in chain([first], rest):
            await work(item)

    if len(firsts) == 1:
        await run(firsts[0])
        return
    tasks = [asyncio.ensure_future(run(first)) for first in firsts]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def within(seconds: float, work: Awaitable[object]) -> None:
    """Give `work` so long and then go on, whether it has failed, is still running or ignores cancellation."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
