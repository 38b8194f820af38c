"""The application alters its tables while a reader and a worker run, and neither is restarted."""

import asyncio
from contextlib import closing

import pytest

from pipeline.errors import Unavailable
from pipeline.stores.postgres.store import PostgresStore
from pipeline.stores.postgres.users import may_exist
from tests.faults.looking import is_ready
from tests.integration.ops.setup.test_install import STARTER
from tests.support.waiting import assert_wait_fails, eventually

SCHEMA = f"""{STARTER.replace("bigint", "integer").replace("created_at timestamptz", "created_at timestamp")}
    ALTER TABLE posts ADD likes integer DEFAULT 7, ALTER created_at SET DEFAULT timezone('Asia/Tokyo', now());
    ALTER TABLE posts ADD words tsvector GENERATED ALWAYS AS (to_tsvector('simple', body)) STORED;
    DO $$ BEGIN
        EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database());
    END $$"""

CONFIG = """
[mapping.posts]
time_zone = "Asia/Tokyo"
fields = ["body", "likes"]"""

QUERY = """
SELECT id FROM posts JOIN follows ON followee_id = author_id AND follower_id = $1
WHERE deleted_at IS NULL AND NOT is_private AND body <> 'scheduled' ORDER BY created_at DESC, id DESC"""


@pytest.fixture(scope="module")
async def site(module_site):
    site = await module_site(SCHEMA, config=CONFIG, query=QUERY)
    await site.init()
    await site.start_worker()
    await site.follow(1, 2)
    await assert_delivers(site)
    return site


async def post(site, author=2):
    return str(await site.db.fetchval("INSERT INTO posts (author_id) VALUES ($1) RETURNING id", author))


async def assert_delivers(site):
    await site.wait()
    await site.assert_exact(1)
    new = await post(site)
    await site.wait()
    assert new in await site.stored(1)
    await site.assert_exact(1)
    assert not await site.records("dead-letters")


async def newest(site):
    return (await site.reader.read(1, limit=1)).items[0]


async def test_columns_that_the_mapping_does_not_name_cost_no_rebuild(site):
    epoch = await site.epoch()
    with closing((fresh := await PostgresStore.open(site.settings)).db):
        assert not await fresh.follow_migrations()
    await site.db.execute(
        """ALTER TABLE posts ADD old text DEFAULT 'x', ADD gone int; ALTER TABLE users ADD _id text;
           UPDATE posts SET gone = 1; ALTER TABLE posts RENAME old TO new; ALTER TABLE posts DROP gone"""
    )
    await assert_delivers(site)
    assert await site.epoch() == epoch
    assert await may_exist(site.postgres.db, site.postgres.queries.sql, 1)


async def test_ids_and_a_field_grow_to_bigint(site):
    assert (await newest(site))["likes"] == 7
    await site.db.execute(
        """ALTER TABLE users ALTER id TYPE bigint;
           ALTER TABLE posts ALTER id TYPE bigint, ALTER author_id TYPE bigint, ALTER likes TYPE bigint;
           ALTER TABLE follows ALTER follower_id TYPE bigint, ALTER followee_id TYPE bigint;
           ALTER TABLE posts ALTER id RESTART WITH 9007199254740993"""
    )
    await assert_delivers(site)

    async def is_a_string():
        return (await newest(site))["likes"] == "7"

    await eventually(is_a_string)


async def test_times_gain_a_zone(site):
    before, followed = await newest(site), site.workers[0].log.count("followed a migration")
    await site.db.execute(
        """ALTER TABLE posts ALTER created_at TYPE timestamptz USING timezone('Asia/Tokyo', created_at),
                             ALTER created_at SET DEFAULT now();
           INSERT INTO posts (author_id, body, created_at) VALUES (2, 'scheduled', now() + interval '1 hour')"""
    )

    async def is_as_before():
        return (await site.reader.read(1, limit=1)).items == [before]

    await eventually(is_as_before)
    await eventually(lambda: site.workers[0].log.count("followed a migration") > followed)
    await assert_delivers(site)


async def test_a_column_takes_the_place_of_one_that_a_rule_reads(site):
    await site.db.execute("UPDATE posts SET is_private = true WHERE id = 1")
    await site.wait()
    assert "1" not in await site.stored(1)
    await site.db.execute("ALTER TABLE posts DROP is_private, ADD is_private boolean NOT NULL DEFAULT false")
    await site.wait()
    assert "1" in await site.walk(1)


async def test_a_renamed_column_stops_reads_and_loses_nothing(site):
    (worker,) = site.workers
    await site.db.execute("ALTER TABLE posts RENAME deleted_at TO removed_at")
    meanwhile = await post(site)
    with pytest.raises(Unavailable, match="deleted_at does not exist"):
        await site.reader.read(1)
    await eventually(lambda: "the tables no longer fit the mapping. mapping.posts.candidate" in worker.log)
    await site.db.execute("ALTER TABLE posts RENAME removed_at TO deleted_at")
    await site.wait()
    assert meanwhile in await site.walk(1)
    await eventually(lambda: is_ready(site, worker))


async def test_a_read_that_waits_for_a_rewrite_of_blocks_still_sees_them(site):
    await assert_delivers(site)
    await site.db.execute("INSERT INTO blocks VALUES (2, 1)")
    assert await site.walk(1) == []
    async with site.db.acquire() as migration, migration.transaction():
        await migration.execute("ALTER TABLE blocks ALTER blocker_id TYPE bigint")
        reading = asyncio.ensure_future(site.walk(1))
        blocked = "SELECT pid FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))"
        await eventually(lambda: site.db.fetch(blocked, migration.get_server_pid()))
    assert await reading == []
    await site.db.execute("DELETE FROM blocks")


async def test_a_table_that_takes_the_place_of_posts_asks_for_init(site):
    await site.db.execute(
        """CREATE TABLE copy (LIKE posts INCLUDING ALL); ALTER TABLE copy ALTER id RESTART WITH 1000;
           INSERT INTO copy (id, author_id, body, created_at, is_private)
           SELECT id, author_id, body, created_at, is_private FROM posts;
           ALTER TABLE posts RENAME TO former; ALTER TABLE copy RENAME TO posts"""
    )
    await assert_wait_fails(site, r'the publication lacks "public"."posts".*fanline init', 1)
    await site.assert_exact(1)
    await post(site)
    await site.init()
    await assert_delivers(site)
