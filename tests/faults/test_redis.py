"""A Redis that dies, forgets, goes back in time and runs out of memory."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from pipeline.stores.redis.keys import Kind
from tests.faults import looking
from tests.faults.traffic import PROBE_AUTHOR, PROBE_READER, PULLED, READERS, delivery, drill
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def site(open_site):
    async with open_site(own=["redis"]) as site:
        yield site


@asynccontextmanager
async def memory_limit(site, limit, policy):
    await site.redis.config_set("maxmemory-policy", policy, "maxmemory", limit)
    try:
        yield
    finally:
        await site.redis.config_set("maxmemory", 0)


async def test_killed_and_restarted_with_a_worker_and_a_server_started_meanwhile(site):
    epoch, started = await site.epoch(), time.monotonic()
    async with drill(site) as traffic:
        site.stack.kill("redis")
        late, server = await asyncio.gather(late_worker(site), site.start_server())
        await eventually(lambda: looking.complains_of(site, late, "Redis"))
        async with site.http.get(f"{server.url}/v1/users/1/feed") as response:
            assert (await response.json())["source"] == "database"
        await traffic.flow()
        await eventually(lambda: looking.backlog(site, "deliver", "bulk", "celebrity"))
        assert await site.workers.pop(0).stop() == 0
        await asyncio.to_thread(site.stack.start, "redis")
        await delivery(site, "Redis came back")
        await eventually(lambda: looking.is_ready(site, late))
    assert await server.stop() == 0
    assert traffic.counts["database"] and not traffic.counts["refused"]
    assert await site.epoch() > epoch
    for process in site.processes:
        looking.assert_quiet(process, time.monotonic() - started)


async def late_worker(site):
    worker = await site.adopt_worker(site.spawn("worker"))
    await worker.until_logged("started")
    return worker


async def test_emptied(site):
    epoch = await site.epoch()
    async with drill(site, seed=1) as traffic:
        for _ in range(3):
            await site.redis.flushall()
            await traffic.flow(8)
        await eventually(lambda: traffic.counts["rebuilt"])
    assert await site.epoch() == epoch


async def test_restored_from_an_old_snapshot(site):
    async with drill(site, seed=2) as traffic:
        await site.redis.save()
        (post,) = await site.post(PROBE_AUTHOR)
        await traffic.flow()
        await site.wait()
        assert post in await site.stored(PROBE_READER)
        site.stack.kill("redis")
        await asyncio.to_thread(site.stack.start, "redis")
        assert post not in await site.stored(PROBE_READER)
    assert await looking.epoch_reason(site) == "Redis restarted or failed over"


async def test_out_of_memory_and_refusing_writes(site):
    async with drill(site, seed=3) as traffic, memory_limit(site, 1, "noeviction"):
        await site.post(PROBE_AUTHOR)
        await traffic.flow()
        await site.settle()
        assert await site.stored(PROBE_READER) is None
        await site.assert_exact(PROBE_READER, cached=False)
    assert (await site.redis.info("errorstats"))["errorstat_OOM"]["count"]
    assert not traffic.counts["refused"]


async def test_out_of_memory_and_evicting(site):
    async with drill(site, seed=4) as traffic:
        for _ in range(4):
            used = (await site.redis.info("memory"))["used_memory"]
            async with memory_limit(site, used - 20_000, "allkeys-lru"):
                await traffic.flow(8)
            await traffic.flow(4)
    assert (await site.redis.info("stats"))["evicted_keys"]


async def test_losing_single_keys(site):
    keys = [site.key(READERS[0]), site.key(READERS[1], Kind.PULL_LIST), site.key(PULLED, Kind.TIMELINE)]
    async with drill(site, seed=5) as traffic:
        for key in keys:
            assert await site.redis.delete(key) == 1
            await site.post(PULLED)
            await traffic.flow(5)
