"""The last act: feeds walked over HTTP to their ends must equal the promised query."""

import asyncio
from itertools import zip_longest

from pipeline.concurrency import for_each
from pipeline.dev.demo.scene import Scene
from pipeline.errors import FanlineError

_READER_CACHE_SECONDS = 1
_MISMATCHES_SHOWN = 5


async def check(scene: Scene) -> None:
    readers, mismatches, rows = scene.cast.sample(), [], 0

    async def compare(reader: int) -> None:
        nonlocal rows
        walked, promised = await scene.client.walk(reader), await scene.app.promised_feed(reader)
        for place, (got, wanted) in enumerate(zip_longest(walked, promised, fillvalue="nothing"), 1):
            if got != wanted:
                mismatches.append(f"  user {reader}, item {place}: the feed has {got} and the query has {wanted}")
                break
        rows += len(promised)
        step.done += 1

    with scene.board.step(f"Walk {len(readers)} feeds to the end and compare with SQL", len(readers)) as step:
        await scene.catch_up()
        await asyncio.sleep(_READER_CACHE_SECONDS)
        await for_each(readers, compare, 2)
    if mismatches:
        summary = f"{len(mismatches)} of {len(readers)} feeds differ from the SQL query. Please report this:"
        raise FanlineError("\n".join([summary, *mismatches[:_MISMATCHES_SHOWN]]))
    scene.board.figures["Against SQL"] = f"all {len(readers)} feeds match, row for row ({rows:,} rows)"
