"""Resetting open streams after events may have been lost, at a pace that the database can bear."""

import asyncio
from collections.abc import Collection

from pipeline.domain.batches import grouped
from pipeline.errors import FanlineError
from pipeline.reader.live.lookups import Lookups
from pipeline.reader.live.stream import Stream
from pipeline.retry import warn_throttled

POLL_SECONDS = 1.0
MAX_RESETS_A_SECOND = 200  # users


async def reset_after_gaps(lookups: Lookups, streams: Collection[Stream]) -> None:
    """Poll the gap epoch, once for all streams, and reset those that are from before it. Runs until cancelled.

    Each reset costs a query here, and makes a client read a feed that must be rebuilt. So users are reset one after
    another, and more slowly when the streams' queries queue up. A stream goes on delivering until its turn comes.
    """
    while True:
        await asyncio.sleep(POLL_SECONDS)
        if not streams:
            continue
        try:
            gap_epoch = await lookups.gap_epoch()
        except FanlineError as error:
            warn_throttled("live feeds cannot check for gaps", error=str(error))
            continue
        for behind in grouped((each.user, each) for each in streams if each.needs_reset(gap_epoch)).values():
            await lookups.wait_for_queries()
            for stream in behind:
                stream.reset(gap_epoch)
            await asyncio.sleep(1 / MAX_RESETS_A_SECOND)
