"""Rows that no event tells of, and events whose rows cannot be seen yet."""

import asyncio
import time

import pytest

from pipeline.capture.slot_wait import wait_for_slot
from pipeline.dev.stack import Stack
from tests.support.starter_sites import STARTER, open_site
from tests.support.waiting import assert_wait_fails, eventually

PARTITIONED = f"""{STARTER}
    ALTER TABLE posts RENAME TO template;
    CREATE TABLE posts (LIKE template INCLUDING DEFAULTS, PRIMARY KEY (id)) PARTITION BY RANGE (id);
    CREATE INDEX ON posts (author_id, created_at, id);
    CREATE TABLE early PARTITION OF posts FOR VALUES FROM (0) TO (100);"""


async def test_rows_that_arrive_without_events_raise_the_epoch(new_site):
    site = await new_site(schema=PARTITIONED)
    await site.follow(1, 2)
    await site.db.execute("INSERT INTO posts (id, author_id, is_private) VALUES (1, 2, false), (2, 2, true)")
    await site.wait()
    await site.assert_exact(1)
    for change in [
        """CREATE TABLE late (LIKE posts INCLUDING DEFAULTS); INSERT INTO late (id, author_id) VALUES (100, 2);
           ALTER TABLE posts ATTACH PARTITION late FOR VALUES FROM (100) TO (200)""",
        """ALTER TABLE posts DETACH PARTITION late; INSERT INTO late (id, author_id) VALUES (101, 2);
           ALTER TABLE posts ATTACH PARTITION late FOR VALUES FROM (100) TO (200)""",
        "ALTER TABLE posts ALTER is_private TYPE boolean USING false",
        "ALTER TABLE follows ALTER follower_id TYPE bigint USING follower_id + 1",
    ]:
        epoch = await site.epoch()
        await site.assert_exact(2)
        await site.db.execute(change)
        await site.wait()
        assert await site.epoch() > epoch, change
        await site.assert_exact(1, 2)
    assert len(await site.walk(2)) == 4


async def test_no_attached_partition_is_taken_for_a_known_one(new_site):
    """Postgres numbers both its files and its transactions in sequence, so a weak mix of the two soon repeats."""
    site = await new_site(schema=PARTITIONED, workers=0)
    await site.capture.reconcile()
    for post in range(100, 200):
        epoch = await site.epoch()
        await site.db.execute(
            f"""CREATE TABLE part{post} (LIKE posts INCLUDING DEFAULTS);
                INSERT INTO part{post} (id, author_id) VALUES ({post}, 2);
                ALTER TABLE posts ATTACH PARTITION part{post} FOR VALUES FROM ({post}) TO ({post + 1})"""
        )
        await site.capture.reconcile()
        assert await site.epoch() > epoch, post


@pytest.fixture
def private_postgres(stack, tmp_path):
    own = Stack(tmp_path / "postgres")
    try:
        own.up(only=["postgres"])
        yield stack.env() | {"FANLINE_POSTGRES_URL": own.env()["FANLINE_POSTGRES_URL"]}
    finally:
        own.down()


async def require_standby(site, name):
    await site.on_server(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
    await site.on_server("SELECT pg_reload_conf()")


async def test_an_event_that_arrives_before_its_row_is_visible_waits_for_it(private_postgres, tmp_path):
    async with open_site(private_postgres, tmp_path) as site:
        await site.follow(1, 2)
        await site.add_users([3])
        (hidden,), (backfilled,) = await site.post(2), await site.post(3)
        await site.db.execute("UPDATE posts SET is_private = true WHERE author_id = 2")
        await site.wait()
        await site.assert_exact(1)
        try:
            await require_standby(site, "absent")
            await eventually(lambda: commits_stall(site))
            writing = asyncio.ensure_future(
                site.db.execute(
                    """INSERT INTO posts (id, author_id) VALUES (50, 2); INSERT INTO follows VALUES (1, 3);
                       UPDATE posts SET is_private = false WHERE is_private"""
                )
            )
            await eventually(lambda: has_key(site, "posts", b'{"id":50}'))
            await eventually(lambda: has_key(site, "follows", b'{"follower_id":1,"followee_id":3}'))
            await assert_wait_fails(site, "stage `posts` is behind", await ample_timeout(site))
            assert not writing.done() and await site.walk(1) == await site.expected(1) == []
        finally:
            await require_standby(site, "")
        await writing
        await site.wait()
        assert await site.stored(1) == ["50", backfilled, hidden]


async def has_key(site, table, key):
    return key in [record.key for record in await site.records(f"cdc.public.{table}")]


async def ample_timeout(site):
    """Several times what `wait` takes to get as far as the first stage on this machine."""
    started = time.monotonic()
    await wait_for_slot(site.settings, site.postgres.state, site.capture)
    return 2 + 4 * (time.monotonic() - started)


async def commits_stall(site):
    """The setting takes hold a moment after the reload. A cancelled wait for the standby still commits."""
    probe = asyncio.ensure_future(site.db.execute("UPDATE users SET handle = handle"))
    while not probe.done():
        if await site.db.fetch("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"):
            return await probe
    return False
