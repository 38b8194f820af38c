"""Each page counts once in the read metrics, however many walks it took."""

import time
from collections.abc import Awaitable
from typing import get_args

from pipeline import metrics
from pipeline.errors import Overloaded, Unavailable
from pipeline.reader.page import Page, Source

_READS = {source: metrics.READS.labels(source) for source in get_args(Source)}


async def counted(reading: Awaitable[Page]) -> Page:
    started = time.perf_counter()
    try:
        page = await reading
    except Unavailable as error:
        metrics.READS_REFUSED.labels("overload" if isinstance(error, Overloaded) else "outage").inc()
        raise
    _READS[page.source].inc()
    metrics.READ_SECONDS.observe(time.perf_counter() - started)
    return page
