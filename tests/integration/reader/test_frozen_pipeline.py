"""Pages become `stale` when the real pipeline stops, and not because a lane is paused."""

import asyncio
from contextlib import suppress

import asyncpg
import pytest

from pipeline.capture.connect import Connect
from pipeline.ops import gauges
from tests.support.starter_sites import frozen_workers
from tests.support.waiting import eventually


@pytest.fixture
async def site(new_site):
    site = await new_site(workers=0)
    await site.follow(1, 2)
    await site.post(2)
    await site.assert_exact(1)
    return site


async def until_source_is(site, source, timeout=30):
    async def has_source():
        return (await site.reader.read(1)).source == source

    await eventually(has_source, timeout)


async def let_a_minute_pass(site):
    earlier = "fresh_until = fresh_until - interval '1 min', delivered_at = delivered_at - interval '1 min'"
    await site.db.execute(f"UPDATE {site.name}.state SET {earlier}")


async def test_pages_are_stale_without_workers_and_not_during_a_pause(site):
    await let_a_minute_pass(site)
    assert (await site.reader.read(1)).source == "stale"
    for lane in ("bulk", "imports"):
        assert (await site.fanline("pause", lane)).code == 0
    await site.db.execute("INSERT INTO posts (author_id, created_at) VALUES (2, now() - interval '3 years')")
    await site.start_worker()
    await until_source_is(site, "cache")
    await site.stop_workers()
    await let_a_minute_pass(site)
    assert (await site.reader.read(1)).source == "stale"


async def test_pages_are_stale_while_connect_is_stopped(site, monkeypatch):
    """The test measures in place of a worker, with a shorter age limit for the heartbeat."""
    monkeypatch.setattr(gauges, "MAX_HEARTBEAT_AGE", 4)
    monkeypatch.setattr(gauges, "REFRESH_SECONDS", 0.5)
    await let_a_minute_pass(site)
    measuring = asyncio.ensure_future(gauges.keep_gauges(site.settings, site.postgres))
    try:
        await until_source_is(site, "cache")
        await Connect(site.settings).stop()
        await until_source_is(site, "stale")
        await Connect(site.settings).resume()
        await until_source_is(site, "cache", 60)
    finally:
        measuring.cancel()
        await asyncio.wait([measuring])


async def test_pages_are_stale_once_the_slot_is_dropped(site):
    async def is_dropped():
        with suppress(asyncpg.ObjectInUseError):
            return await site.db.execute("SELECT pg_drop_replication_slot($1)", site.name)

    await site.start_worker()
    await site.wait()
    await until_source_is(site, "cache")
    with frozen_workers(site):
        await Connect(site.settings).stop()
        await eventually(is_dropped)
    await until_source_is(site, "stale", 45)
