"""A worker's peak memory as it works off a backlog or an audience, at one size and at four times that size."""

import asyncio

import psutil

from benchmarks.world import Row, check_exact, post_each, users, warm
from pipeline.capture.slot_wait import wait_for_slot

READERS = range(11, 1011)


async def _peak(site):
    """Start a worker, and return its peak memory until it has caught up with all that Kafka holds."""
    await wait_for_slot(site.settings, site.postgres.state, site.capture)
    worker, peak = psutil.Process((await site.start_worker()).pid), 0
    waiting = asyncio.ensure_future(site.wait(600))
    while not waiting.done():
        peak = max(peak, worker.memory_info().rss)
        await asyncio.sleep(0.02)
    await waiting
    await site.stop_workers()
    return f"{peak >> 20} MB"


async def _measure(bench, size):
    everyone = f"generate_series(11, {size + 10})"
    async with bench.site(users(size + 10), pull_above=10**9, push_below=10**8, pull_above_daily_writes=10**12) as site:
        await warm(site, READERS)
        await site.db.execute(f"INSERT INTO follows SELECT {everyone}, 1")
        found = {"a backlog of N follows": await _peak(site)}
        await post_each(site, [1] * 5)
        found["five posts pushed to N followers"] = await _peak(site)
        await site.db.execute(f"INSERT INTO posts (author_id) SELECT {everyone}")
        found["a backlog of N posts"] = await _peak(site)
        await check_exact(site, READERS)
        return found


async def run(bench):
    size = bench.scaled(150_000)
    small, large = await _measure(bench, size), await _measure(bench, 4 * size)
    for label in small:
        yield Row(f"Peak memory, {label}", f"{large[label]} at N = {4 * size:,}", f"{small[label]} at {size:,}")
