"""A team's own agent gets the same commits, retries and dead letters as Fanline's stages."""

import sqlite3
from contextlib import closing

from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.groups import committed, delete_groups
from schemas.topics import Topic
from tests.integration.agents import forwarder, misuses
from tests.support import ROOT
from tests.support.waiting import eventually


async def backlog(site, agent, topic):
    async with open_broker(site.settings) as broker:
        ends = await broker.ends(await broker.partitions_of([topic.under(site.name)]))
        done = await committed(broker, f"{site.name}.{agent}", list(ends))
    return sum(ends.values()) - sum(done.values())


async def until_caught_up(site, agent, topic):
    async def is_caught_up():
        return await backlog(site, agent, topic) == 0

    await eventually(is_caught_up)


async def test_the_example_rides_out_an_outage_a_bad_record_and_a_restart(site, tmp_path):
    def start():
        return site.spawn(str(tmp_path / "posts.db"), module="own_agent", PYTHONPATH=str(ROOT / "docs/examples"))

    agent, epoch = start(), await site.epoch()
    await until_caught_up(site, "post-log", Topic.FEED_UPDATES)
    with closing(sqlite3.connect(tmp_path / "posts.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        await site.post(2, 3)
        assert "SQLite" in (await agent.until_logged("waiting for a service"))["error"]
        await site.wait()
        assert await backlog(site, "post-log", Topic.FEED_UPDATES)
        database.rollback()
        await until_caught_up(site, "post-log", Topic.FEED_UPDATES)

        await site.produce(Topic.FEED_UPDATES, (b"2", b"not an event"))
        await until_caught_up(site, "post-log", Topic.FEED_UPDATES)
        assert await agent.stop() == 0
        await site.post(3)
        await site.wait()
        start()
        await until_caught_up(site, "post-log", Topic.FEED_UPDATES)
        logged = {int(post) for (post,) in database.execute("SELECT post_id FROM posts")}
    assert logged == {row["id"] for row in await site.db.fetch("SELECT id FROM posts")}

    (letter,) = (await site.fanline("dlq", "list", "--json")).json["letters"]
    assert (letter["origin"]["stage"], await site.epoch()) == ("post-log", epoch)
    assert "`post-log`" in (await site.fanline("dlq", "redrive", "--json")).json["failures"][letter["id"]]


async def test_a_bad_record_is_set_aside_alone_and_a_bug_commits_nothing(new_site):
    site = await new_site(workers=0)
    values = [b"%d" % number for number in range(20)]
    await site.produce(Topic.CLEANUP, *((b"key", value) for value in [*values[:7], b"bad", *values[7:]]))
    agent = site.spawn("first", module=forwarder.__name__)
    await until_caught_up(site, "forwarder", Topic.CLEANUP)
    assert await agent.stop() == 0
    assert [record.value for record in await site.records(Topic.DEAD_LETTERS)] == [b"bad"]

    async with open_broker(site.settings) as broker:
        await delete_groups(broker, [f"{site.name}.forwarder"])  # it goes on from its offsets in Postgres
    await site.produce(Topic.CLEANUP, (b"key", b"bug"))
    agent = site.spawn("second", module=forwarder.__name__)
    assert await agent.exit_code() == 1
    assert "ZeroDivisionError" in agent.log
    assert "offset 21" in agent.log
    forwarded = sorted(await site.records(Topic.FEED_UPDATES), key=lambda record: record.offset)
    assert [record.value for record in forwarded] == values


async def test_what_faust_offers_and_the_runtime_cannot_honour_is_refused_by_name(new_site):
    site = await new_site(workers=0)
    await site.produce(Topic.CLEANUP, (b"key", b"value"))
    for habit, advice in {
        "missing topic": "Kafka has no topic no-such-topic",
        "narrow changelog": "as many partitions",
        "events": "stream.batches(decode)",
        "take": "stream.batches(decode)",
        "send_soon": "await topic.send",
        "table of numbers": "must be bytes",
        "send a dict": "given a dict",
    }.items():
        agent = site.spawn(habit, module=misuses.__name__)
        assert (await agent.exit_code(), advice in agent.log) == (2, True), (habit, agent.log)
    assert await backlog(site, "misuses", Topic.CLEANUP) == 1
