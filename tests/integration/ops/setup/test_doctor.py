"""Each fault is made for real, found by `doctor`, and cured by the fix that it prints."""

import asyncio
import socket

import pytest
from redis.asyncio import Redis

from pipeline.capture.connect import Connect
from pipeline.ops.doctor import examine
from pipeline.ops.doctor.redis import check_redis
from pipeline.ops.doctor.tables import check_indexes
from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.provision import delete_topics
from pipeline.stores.postgres.catalog import resolve
from tests.integration.ops.setup import test_shapes
from tests.integration.ops.setup.footprint import connect, footprint, until_unread
from tests.integration.ops.setup.test_install import STARTER, password_of
from tests.support.topics import configure_by_hand
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def site(module_site):
    site = await module_site()
    await site.init(starter_schema=True)
    return site


async def problems(site, timeout=30, **changed):
    checks = (await examine(type(site.settings)(**site.values | changed), timeout)).checks
    return {each.check: each for each in checks if each.level == "problem"}


async def test_a_healthy_site_exits_0_and_a_missing_index_exits_1_with_its_statement(site):
    healthy = await site.fanline("doctor", "--json", "--timeout", 30)
    assert (healthy.code, healthy.json["ok"]) == (0, True), healthy
    passed = {each["check"] for each in healthy.json["checks"] if each["level"] == "ok"}
    assert passed >= {"postgres", "slot", "publication", "privileges", "mapping", "replica identity", "index"}
    assert passed >= {"connector", "connector config", "heartbeat", "topics"}

    await site.db.execute("DROP INDEX follows_by_followee")
    sick = await site.fanline("doctor", "--timeout", 30)
    (fix,) = [line.strip() for line in sick.out.splitlines() if "CREATE INDEX" in line]
    assert (sick.code, fix) == (1, 'CREATE INDEX CONCURRENTLY ON "public"."follows" ("followee_id", "follower_id");')
    assert password_of(site) not in sick.out + healthy.out
    await site.db.execute(fix)


@pytest.mark.parametrize(
    ("index", "serves"),
    [
        ("(author_id, created_at)", True),
        ("(author_id, created_at DESC, id DESC) WHERE deleted_at IS NULL", True),
        ("(author_id, created_at, id) WHERE is_private = false AND deleted_at IS NULL", True),
        ("(author_id, created_at, id) WHERE body <> ''", False),
        ("(author_id, created_at DESC NULLS LAST)", False),
        ("(created_at, author_id)", False),
        ("(author_id) INCLUDE (created_at)", False),
        ("USING brin (author_id, created_at)", False),
    ],
)
async def test_which_indexes_serve(site, index, serves):
    await site.db.execute(f"DROP INDEX posts_by_author; CREATE INDEX posts_by_author ON posts {index}")
    try:
        (finding,) = await check_indexes(site.postgres.db, site.postgres.queries.layout)
    finally:
        (usual,) = [line for line in STARTER.splitlines() if "posts_by_author" in line]
        await site.db.execute(f"DROP INDEX posts_by_author; {usual}")
    assert finding.level == ("ok" if serves else "problem")


async def test_every_partition_needs_its_index(site, monkeypatch):
    await site.db.execute(f'{test_shapes.SCHEMA} CREATE INDEX ON even ("to", "from")')
    monkeypatch.setattr(site, "config", test_shapes.CONFIG)
    layout = await resolve(site.postgres.db, site.settings.mapping)
    found = await check_indexes(site.postgres.db, layout)
    assert [each.detail.partition(",")[0] for each in found] == [
        "none for posts by author",
        "none for follows by followee",
    ]
    for each in found:
        await site.db.execute(*each.fixes)
    assert [each.level for each in await check_indexes(site.postgres.db, layout)] == ["ok"]


async def test_drift_is_found_and_init_mends_it(site):
    name, epoch = site.name, await site.epoch()
    await site.db.execute(f"ALTER PUBLICATION {name} DROP TABLE posts; ALTER PUBLICATION {name} SET (publish='insert')")
    await Connect(site.settings).configure(await Connect(site.settings).config() | {"column.include.list": ".*"})
    async with open_broker(site.settings) as broker:
        await delete_topics(broker, [f"{name}.cleanup"])
    found = await problems(site, 1)
    assert 'lacks "public"."posts"; it leaves out some kinds of write' in found["publication"].detail
    assert "column.include.list" in found["connector config"].detail
    assert f"{name}.cleanup" in found["topics"].detail
    assert {fix for check in ("publication", "connector config", "topics") for fix in found[check].fixes} == {
        "fanline init"
    }
    await site.init()

    async def is_healthy():
        """Connect takes a new configuration first, and restarts the task afterwards."""
        return not await problems(site)

    await eventually(is_healthy, 60)
    assert await site.epoch() > epoch


async def test_a_connector_that_carries_nothing(site):
    await connect(site, "PUT", f"/{site.name}/stop")

    async def has_stopped():
        return (await Connect(site.settings).status()).state == "STOPPED"

    await eventually(has_stopped)
    await until_unread(site)
    assert (await problems(site)).keys() == {"connector", "slot"}
    await site.init()
    await site.db.execute(f"ALTER PUBLICATION {site.name} DROP TABLE {site.name}.heartbeat")
    await eventually(lambda: _has(site, "heartbeat"))
    assert (await Connect(site.settings).status()).state == "RUNNING"
    await site.init()


async def _has(site, check):
    return check in await problems(site, 0.5)


async def test_a_compacted_topic_and_a_foreign_format(site):
    async with open_broker(site.settings) as broker:
        await configure_by_hand(broker, f"{site.name}.changes", {"cleanup.policy": "compact"})
    await site.produce("cdc.public.posts", (b"key", b"\0\0\0\0\x07\x02\x04"))
    found = await problems(site)
    assert found["topics"].fixes[0].endswith(f"--topic {site.name}.changes --add-config cleanup.policy=delete")
    assert "Avro or Protobuf" in found["wire format"].detail


async def test_each_service_that_is_down_is_one_finding(site):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unserved.getsockname()[1]}"
        others = {"redis_url": f"redis://{address}", "kafka_brokers": address, "connect_url": f"http://{address}"}
        assert (await problems(site, **others)).keys() == {"redis", "kafka", "connect"}
        found = await problems(site, **others, postgres_url=f"postgresql://me:hunter2@{address}/db")
    assert found.keys() == {"postgres", "redis", "kafka", "connect"}
    assert "hunter2" not in str(found)


async def test_before_init_it_says_to_run_init_and_makes_nothing(new_site):
    site = await new_site(schema=STARTER, init=False)
    found = await problems(site)
    assert {check: each.fixes for check, each in found.items()} == {
        check: ["fanline init"] for check in ("slot", "publication", "mapping", "connector", "topics")
    }
    assert await footprint(site) == set()


async def test_redis_limits(site, private_stack):
    await asyncio.to_thread(private_stack.up, only=["redis"])
    url = private_stack.env()["FANLINE_REDIS_URL"]
    settings = type(site.settings)(**site.values | {"redis_url": url, "redis_cluster": False})
    async with Redis.from_url(url) as redis:
        await redis.config_set("maxmemory", "100mb", "maxmemory-policy", "noeviction")
        found = await check_redis(settings)
        assert [(each.check, each.level) for each in found] == [("redis memory", "problem")]
        for each in found:
            await redis.execute_command(*each.fixes[0].split())
        await redis.execute_command("ACL", "SETUSER", "default", "-config")  # as hosted services do
        assert [each.level for each in await check_redis(settings)] == ["ok"]
